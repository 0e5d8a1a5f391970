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

enum { HANDOVER_BUS_ID_BYTES = 32 };

/* In place of a descriptor: asks rank 0 for a buffer on a GPU. It answers with a grant, or closes the connection. */
typedef struct {
    Handover name;
    int64_t bytes;                      /* 0 from another rank, which borrows the buffer of that name */
    char bus_id[HANDOVER_BUS_ID_BYTES]; /* PCI */
} DeviceRequest;

typedef struct {
    int64_t bytes;
    char bus_id[HANDOVER_BUS_ID_BYTES];
    char handle[64]; /* CUDA's or HIP's, for IPC */
} DeviceGrant;

/* Names this run of the host's kernel, and so tells whether two processes share it. Empty if it cannot be read. */
const char *host_boot_id(void);

/* Return a non-blocking socket, or -1. */
int handover_listen(uint64_t instance, int rank);
int handover_connect(uint64_t instance, int rank);

bool handover_send(int connection, Handover handover, int memory);

/* Reads a connection's first packet: a name with the buffer's descriptor, or a whole request with `*memory` -1. */
bool handover_receive(int connection, DeviceRequest *request, int *memory);

/* Waits that long for the grant. */
bool handover_ask(int connection, const DeviceRequest *request, double seconds, DeviceGrant *grant);

#endif
