#include "src/server/rank/port_probe.h"

#include "src/server/settings/addresses.h"

#include <errno.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

PortProbe port_probe_create(const char *port)
{
    PortProbe probe = {.connection = -1};
    Address address;
    Fault ignored;
    struct addrinfo *found;
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    /* A port on this host is published as "*". */
    if (!address_parse(port, &address, &ignored) || address_is_local(&address) || *address.host == '*' ||
        getaddrinfo(address.host, NULL, &hints, &found) != 0)
        return probe;
    probe.address = *(const struct sockaddr_in *)found->ai_addr;
    probe.address.sin_port = htons((uint16_t)address.port);
    freeaddrinfo(found);
    return probe;
}

void port_probe_close(PortProbe *probe)
{
    if (probe->connection >= 0)
        close(probe->connection);
    probe->connection = -1;
}

static ProbeResult read_greeting(int connection)
{
    char first;
    struct sockaddr_in peer;
    if (getpeername(connection, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        return PROBE_UNKNOWN;
    const ssize_t count = recv(connection, &first, 1, 0);
    if (count == 1)
        return PROBE_ALIVE;
    return count < 0 && errno == EAGAIN ? PROBE_PENDING : PROBE_UNKNOWN;
}

ProbeResult port_probe_poll(PortProbe *probe)
{
    if (!probe->address.sin_port)
        return PROBE_UNKNOWN;
    const ProbeResult result = read_greeting(probe->connection);
    if (result == PROBE_PENDING) /* more connections would only fill the port's backlog */
        return result;
    port_probe_close(probe);
    probe->connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Close with a reset, which avoids TIME_WAIT. */
    setsockopt(probe->connection, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    (void)connect(probe->connection, (const struct sockaddr *)&probe->address, sizeof probe->address);
    return result;
}
