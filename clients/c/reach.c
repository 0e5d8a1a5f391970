#include "clients/c/reach.h"

#include "clients/c/now.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static int look_up(const Address *address, int flags, struct addrinfo **found)
{
    char host[sizeof address->host], port[8];
    const int brackets = address->host[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)strlen(address->host) - 2 * brackets, address->host + brackets);
    snprintf(port, sizeof port, "%hu", (unsigned short)address->port);
    return getaddrinfo(host, port, &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, found);
}

static void add_candidate(Candidates *candidates, const Address *address)
{
    for (int i = 0; i < candidates->count; i++)
        if (strcmp(candidates->items[i].host, address->host) == 0)
            return;
    if (candidates->count < MAX_CANDIDATES)
        candidates->items[candidates->count++] = *address;
}

bool reach_resolve(const Address *address, Candidates *candidates, Fault *fault)
{
    struct addrinfo *found;
    candidates->count = 0;
    if (address->is_ipc) {
        add_candidate(candidates, address);
        return true;
    }
    const int error = look_up(address, 0, &found);
    if (error)
        return refuse(fault, UNREACHABLE,
                      "cannot resolve the host name %s: %s; give a name or an IP address that this host knows",
                      address->host, error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        Address numeric = {.port = address->port};
        char host[INET6_ADDRSTRLEN + 32];
        if (getnameinfo(each->ai_addr, each->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0)
            continue;
        snprintf(numeric.host, sizeof numeric.host, each->ai_family == AF_INET6 ? "[%s]" : "%s", host);
        add_candidate(candidates, &numeric);
    }
    freeaddrinfo(found);
    if (address->is_localhost)
        add_candidate(candidates, &(Address){.host = "[::1]", .port = address->port});
    return candidates->count > 0 || refuse(fault, UNREACHABLE, "the host name %s has no IP address", address->host);
}

static int begin_connecting(const struct sockaddr *name, socklen_t size)
{
    const int descriptor = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 || connect(descriptor, name, size) == 0 || errno == EINPROGRESS)
        return descriptor;
    const int error = errno;
    close(descriptor);
    errno = error;
    return -1;
}

int reach_begin(const Address *address)
{
    if (address->is_ipc) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        const size_t length = strnlen(address->host, sizeof name.sun_path);
        const bool is_abstract = *address->host == '@';
        memcpy(name.sun_path + is_abstract, address->host + is_abstract, length - is_abstract);
        return begin_connecting((struct sockaddr *)&name, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    }
    struct addrinfo *found;
    if (look_up(address, AI_NUMERICHOST, &found) != 0) {
        errno = EINVAL;
        return -1;
    }
    const int descriptor = begin_connecting(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return descriptor;
}

static const char *cause_of(int error)
{
    switch (error) {
    case ECONNREFUSED: return "nothing listens there (connection refused)";
    case ENOENT: return "there is no such socket file";
    case EAGAIN: return "it accepts no more connections";
    case EHOSTUNREACH: return "there is no route to the host, or it is down";
    case ENETUNREACH: return "the network is unreachable";
    case ETIMEDOUT: return "the host does not respond: it is down, or a firewall drops the connection";
    default: return strerror(error);
    }
}

/* The first that has connected, or -1. Each that has failed is closed. */
static int await_any(struct pollfd *pending, int *errors, int count, double deadline)
{
    for (bool waiting = true; waiting;) {
        waiting = false;
        for (int i = 0; i < count; i++)
            waiting |= pending[i].fd >= 0;
        if (waiting && poll(pending, (nfds_t)count, milliseconds_until(deadline, 1000)) <= 0) {
            waiting = now() < deadline;
            continue;
        }
        for (int i = 0; i < count; i++) {
            if (pending[i].fd < 0 || !pending[i].revents)
                continue;
            getsockopt(pending[i].fd, SOL_SOCKET, SO_ERROR, &errors[i], &(socklen_t){sizeof errors[i]});
            if (!errors[i])
                return i;
            close(pending[i].fd);
            pending[i].fd = -1;
        }
    }
    return -1;
}

const Address *reach_any(const Candidates *candidates, double deadline, char *causes, size_t size)
{
    const int count = candidates->count;
    struct pollfd pending[MAX_CANDIDATES];
    int errors[MAX_CANDIDATES];
    for (int i = 0; i < count; i++) {
        pending[i] = (struct pollfd){reach_begin(&candidates->items[i]), POLLOUT, 0};
        errors[i] = pending[i].fd < 0 ? errno : ETIMEDOUT;
    }
    const int accepted = await_any(pending, errors, count, deadline);
    *causes = '\0';
    for (int i = 0; i < count; i++) {
        const size_t used = strlen(causes);
        if (count == 1)
            snprintf(causes, size, "%s", cause_of(errors[i]));
        else
            snprintf(causes + used, size - used, "%sat %s %s", i ? "; " : "", candidates->items[i].host,
                     cause_of(errors[i]));
        if (pending[i].fd >= 0)
            close(pending[i].fd);
    }
    return accepted < 0 ? NULL : &candidates->items[accepted];
}
