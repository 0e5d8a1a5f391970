/* Host names and plain connections, for what ZeroMQ does not do: trying each address of a name, and telling why none
 * answers. */
#ifndef CLIENT_REACH_H
#define CLIENT_REACH_H

#include "proto/address.h"

enum { MAX_CANDIDATES = 8 };

/* Addresses whose hosts are numeric. */
typedef struct {
    int count;
    Address items[MAX_CANDIDATES];
} Candidates;

bool reach_resolve(const Address *address, Candidates *candidates, Fault *fault);

/* Connects to all at once, and hangs up. Returns one that has accepted by the deadline; or NULL, with their causes in
 * words. */
const Address *reach_any(const Candidates *candidates, double deadline, char *causes, size_t size);

/* A non-blocking socket that has begun to connect to an ipc address or a numeric one; or -1, with errno set. */
int reach_begin(const Address *address);

#endif
