#include "proto/handover.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static char boot_id[37];

static void read_boot_id(void)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file && !fgets(boot_id, sizeof boot_id, file))
        *boot_id = '\0';
    if (file)
        fclose(file);
}

const char *host_boot_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_boot_id);
    return boot_id;
}

static int open_socket(uint64_t instance, int rank, bool listening)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length =
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "krylovd-%016" PRIx64 "-%d-buffers", instance, rank);
    const socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    const struct sockaddr *address = (const struct sockaddr *)&name;
    const int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0)
        return -1;
    if (listening ? bind(descriptor, address, size) == 0 && listen(descriptor, SOMAXCONN) == 0
                  : connect(descriptor, address, size) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

int handover_listen(uint64_t instance, int rank) { return open_socket(instance, rank, true); }
int handover_connect(uint64_t instance, int rank) { return open_socket(instance, rank, false); }

typedef struct {
    struct iovec body;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} Packet;

static void packet_init(Packet *packet, void *body, size_t size)
{
    *packet = (Packet){.body = {body, size}};
    /* CMSG_LEN fits exactly one descriptor, so the kernel closes any others that a peer sends. */
    packet->message = (struct msghdr){.msg_iov = &packet->body,
                                      .msg_iovlen = 1,
                                      .msg_control = packet->control,
                                      .msg_controllen = CMSG_LEN(sizeof(int))};
}

bool handover_send(int connection, Handover handover, int memory)
{
    Packet packet;
    packet_init(&packet, &handover, sizeof handover);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory, sizeof memory);
    return sendmsg(connection, &packet.message, MSG_NOSIGNAL) == sizeof handover;
}

bool handover_receive(int connection, DeviceRequest *request, int *memory)
{
    Packet packet;
    packet_init(&packet, request, sizeof *request);
    const ssize_t size = recvmsg(connection, &packet.message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&packet.message);
    *memory = -1;
    request->bus_id[sizeof request->bus_id - 1] = '\0';
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *memory))
        memcpy(memory, CMSG_DATA(rights), sizeof *memory);
    if ((size_t)size == (*memory < 0 ? sizeof *request : sizeof request->name))
        return true;
    if (*memory >= 0)
        close(*memory);
    return false;
}

bool handover_ask(int connection, const DeviceRequest *request, double seconds, DeviceGrant *grant)
{
    enum { POLL_MILLISECONDS = 20 };
    if (send(connection, request, sizeof *request, MSG_NOSIGNAL) != sizeof *request)
        return false;
    for (int polls = 0; poll(&(struct pollfd){connection, POLLIN, 0}, 1, POLL_MILLISECONDS) != 1; polls++)
        if (1e-3 * POLL_MILLISECONDS * polls > seconds)
            return false;
    return recv(connection, grant, sizeof *grant, 0) == sizeof *grant;
}
