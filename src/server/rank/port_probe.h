/* A non-blocking TCP liveness probe of a rank on another host. The kernel accepts a connection even for a frozen
 * process, but only a running one sends ZeroMQ's greeting. That precedes authentication, so the probe sends nothing. */
#ifndef SERVER_RANK_PORT_PROBE_H
#define SERVER_RANK_PORT_PROBE_H

#include <netinet/in.h>

typedef struct {
    struct sockaddr_in address; /* port 0: this rank cannot be probed */
    int connection;
} PortProbe;

/* An unreachable port gives PROBE_UNKNOWN, since its rank may still be alive. */
typedef enum { PROBE_UNKNOWN, PROBE_ALIVE, PROBE_PENDING } ProbeResult;

/* Takes a port's published address. May block on DNS. */
PortProbe port_probe_create(const char *port);
void port_probe_close(PortProbe *probe);

/* Returns the result of the last probe and, unless that is pending, starts the next. Never blocks. */
ProbeResult port_probe_poll(PortProbe *probe);

#endif
