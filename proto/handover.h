/* Passing a shared buffer to a rank on the same host. ZeroMQ cannot carry a descriptor, so each rank listens on a
 * Unix socket of its own. The rank answers with one byte, 1 if it has mapped the buffer, and keeps it for as long
 * as the connection lasts. */
#ifndef PROTO_HANDOVER_H
#define PROTO_HANDOVER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t key, owner; /* from the welcome */
    uint64_t buffer;     /* the client's number for it */
} Handover;

/* Descriptors that do not block, or -1. */
int handover_listen(uint64_t instance, int rank);
int handover_connect(uint64_t instance, int rank);

bool handover_send(int connection, Handover handover, int memory);

/* The buffer's descriptor, or -1. */
int handover_receive(int connection, Handover *handover);

#endif
