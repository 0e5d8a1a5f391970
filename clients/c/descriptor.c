#include "clients/c/descriptor.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MORE_THAN_PINGS = 512 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Descriptor) tracked;

static void lock_tracked(void) { pthread_mutex_lock(&lock); }
static void unlock_tracked(void) { pthread_mutex_unlock(&lock); }

static ino_t socket_inode(int number)
{
    struct stat file;
    return fstat(number, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void close_in_child(void)
{
    Descriptor *descriptor;
    LIST_FOREACH (descriptor, &tracked, in_process) {
        if (descriptor->inode && socket_inode(descriptor->number) == descriptor->inode)
            close(descriptor->number);
        descriptor->is_tracked = false;
    }
    LIST_INIT(&tracked);
    unlock_tracked();
}

static void watch_forks(void) { pthread_atfork(lock_tracked, unlock_tracked, close_in_child); }

void descriptor_track(Descriptor *descriptor, int number)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (number < 0 || (descriptor->is_tracked && descriptor->number == number))
        return;
    pthread_once(&once, watch_forks);
    descriptor_forget(descriptor);
    lock_tracked();
    *descriptor = (Descriptor){.is_tracked = true, .number = number, .inode = socket_inode(number)};
    LIST_INSERT_HEAD(&tracked, descriptor, in_process);
    unlock_tracked();
}

void descriptor_forget(Descriptor *descriptor)
{
    if (!descriptor->is_tracked)
        return;
    lock_tracked();
    LIST_REMOVE(descriptor, in_process);
    descriptor->is_tracked = false;
    unlock_tracked();
}

bool descriptor_has_progressed(Descriptor *descriptor)
{
    struct tcp_info info = {0};
    if (!descriptor->is_tracked ||
        getsockopt(descriptor->number, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return false;
    const bool progressed = info.tcpi_bytes_received > descriptor->received ||
                            info.tcpi_bytes_acked >= descriptor->acknowledged + MORE_THAN_PINGS;
    descriptor->received = info.tcpi_bytes_received;
    descriptor->acknowledged = info.tcpi_bytes_acked;
    return progressed;
}
