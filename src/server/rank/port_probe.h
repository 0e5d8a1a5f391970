/* Whether a rank on another host still runs, as its port shows. The kernel accepts a connection even for a frozen
 * process, but only one that runs sends ZeroMQ's greeting. That comes before any keys, and nothing is sent back. */
#ifndef SERVER_RANK_PORT_PROBE_H
#define SERVER_RANK_PORT_PROBE_H

#include <netinet/in.h>

typedef struct {
    struct sockaddr_in address; /* port 0: there is no way to it */
    int connection;
} PortProbe;

/* Unknown is also a port that cannot be reached, which says nothing of its rank. */
typedef enum { PROBE_UNKNOWN, PROBE_ALIVE, PROBE_PENDING } ProbeResult;

/* From a port's address as clients are told it. May wait for the name service. */
PortProbe port_probe_create(const char *port);
void port_probe_close(PortProbe *probe);

/* Gives the answer to the last knock and, unless that is still awaited, knocks again. Never waits. */
ProbeResult port_probe_poll(PortProbe *probe);

#endif
