/* Passes a shared buffer's file descriptor to a rank on the same host. ZeroMQ cannot carry one, so each rank listens on
 * a Unix socket. The rank replies with one byte, 1 if it has mapped the buffer, and keeps the mapping until the
 * connection closes. Meanwhile it takes puts and gets on that connection, whose bytes are in the buffer. */
#ifndef PROTO_HANDOVER_H
#define PROTO_HANDOVER_H

#include <stdbool.h>
#include <stdint.h>

enum { HANDOVER_PACKET_BYTES = 2048 }; /* the most in a later request or reply */

typedef struct {
    uint64_t key, owner; /* from the welcome */
    uint64_t buffer;     /* the client's id for the buffer */
} Handover;

/* Names this run of the host's kernel, and so tells whether two processes share it. Empty if it cannot be read. */
const char *host_boot_id(void);

/* Return a non-blocking socket, or -1. */
int handover_listen(uint64_t instance, int rank);
int handover_connect(uint64_t instance, int rank);

bool handover_send(int connection, Handover handover, int memory);

/* The buffer's descriptor, or -1. */
int handover_receive(int connection, Handover *handover);

#endif
