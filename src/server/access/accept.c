/* libzmq 4.3 aborts the process if accepting on a Unix socket fails with EMFILE, so a burst of connections could end
 * the daemon before any of them is closed. It does tolerate ENFILE. A program's own symbol comes before the C
 * library's, so libzmq calls this one. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    const int connection = (int)syscall(SYS_accept4, listener, address, length, flags);
    if (connection < 0 && errno == EMFILE)
        errno = ENFILE;
    return connection;
}
