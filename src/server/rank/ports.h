/* A rank's own sockets for chunks, each with a thread, so that bulk data need not pass through rank 0 and goes on
 * arriving while the rank solves. */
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

/* The ports are as exposed as `widest`, the most exposed of the daemon's addresses, and no more. Where user ids
 * decide who may connect, they are ipc sockets. */
typedef struct {
    int count;
    Address widest;
    bool has_ipc;           /* among the daemon's addresses */
    const char *other_host; /* this rank's host, if that is not rank 0's */
    uint64_t instance;
    const Admission *admission;
} PortOptions;

/* Writes `count` addresses, as clients should be told them. */
Status ports_start(Store *store, const PortOptions *options, PortAddress *addresses, Ports **out, Error *err);
void ports_stop(Ports **ports);

#endif
