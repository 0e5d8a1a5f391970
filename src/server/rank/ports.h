/* A rank's own sockets for chunks, each with a thread, so that bulk data bypasses rank 0 and can arrive during a solve.
 */
#ifndef SERVER_RANK_PORTS_H
#define SERVER_RANK_PORTS_H

#include "src/server/access/admission.h"
#include "src/server/rank/store.h"

typedef struct Ports Ports;

typedef struct {
    char text[ADDRESS_BYTES]; /* over TCP, or empty */
    char ipc[64];             /* over ipc, or empty */
    Key key;
} PortAddress;

/* The ports are reachable like `widest`, the daemon's most exposed address, and no further. If clients are identified
 * by user id, they are ipc sockets. */
typedef struct {
    int count;
    Address widest;
    bool has_ipc;           /* among the daemon's addresses */
    const char *other_host; /* this rank's host, if that is not rank 0's */
    uint64_t instance;
    const Admission *admission;
} PortOptions;

/* Writes the `count` addresses to publish to clients. */
Status ports_start(Store *store, const PortOptions *options, PortAddress *addresses, Ports **out, Error *err);
void ports_stop(Ports **ports);

#endif
