#include "src/server/access/listener.h"

#include "proto/wire.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static bool is_file(const Address *address) { return address->is_ipc && address->host[0] != '@'; }

/* ZeroMQ deletes whatever is at the path, so allow only a stale socket there. */
static Status check_path_is_free(const char *path, Error *err)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return STATUS_OK;
    if (!S_ISSOCK(file.st_mode))
        return fail(err, STATUS_BAD_INPUT, "cannot listen on ipc://%s: a file that is not a socket is there", path);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    memcpy(name.sun_path, path, strlen(path) + 1);
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool abandoned = connect(probe, (const struct sockaddr *)&name, sizeof name) != 0 && errno == ECONNREFUSED;
    close(probe);
    return abandoned ? STATUS_OK
                     : fail(err, STATUS_BAD_INPUT, "cannot listen on ipc://%s: another process listens there", path);
}

/* ZeroMQ binds interface names and IP addresses, but not host names. IPv4 comes first. */
static Address resolved(const Address *address)
{
    Address numeric = *address;
    struct addrinfo *found;
    char host[INET6_ADDRSTRLEN];
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    if (address->is_ipc || strchr("*[", address->host[0]) || getaddrinfo(address->host, NULL, &hints, &found) != 0)
        return numeric;
    const struct addrinfo *chosen = found;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    chosen = chosen ? chosen : found;
    if (getnameinfo(chosen->ai_addr, chosen->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST) == 0)
        snprintf(numeric.host, sizeof numeric.host, chosen->ai_family == AF_INET6 ? "[%s]" : "%s", host);
    freeaddrinfo(found);
    return numeric;
}

Status listener_bind(void *socket, const Admission *admission, Address *address, Error *err)
{
    char text[ADDRESS_BYTES];
    size_t size = sizeof text;
    const mode_t mode = admission->local_count > 1 ? DEFFILEMODE : S_IRUSR | S_IWUSR;
    const Address numeric = resolved(address);
    address_format(address, text);
    if (is_file(address) && check_path_is_free(address->host, err) != STATUS_OK)
        return err->status;
    if (!admission_configure_socket(admission, socket, address->is_ipc) ||
        !address_attach(&numeric, socket, zmq_bind) || (is_file(address) && chmod(address->host, mode) != 0) ||
        zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, text, &size) != 0)
        return fail(err, STATUS_BAD_INPUT, "cannot listen on %s: %s", text, zmq_strerror(errno));
    if (!address->is_ipc)
        address->port = (int)strtol(strrchr(text, ':') + 1, NULL, 10);
    return STATUS_OK;
}

void listener_unlink(const Address *address)
{
    if (is_file(address))
        unlink(address->host);
}
