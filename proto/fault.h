/* A failure as it crosses the wire. */
#ifndef PROTO_FAULT_H
#define PROTO_FAULT_H

#include "proto/krylovd.pb-c.h"

#include <stdbool.h>

typedef struct {
    Kd__Status status;
    char message[1020];
} Fault;

void fault_set(Fault *fault, Kd__Status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Records the failure and is false: refuse(fault, INPUT, "..."). */
#define refuse(fault, status, ...) (fault_set(fault, KD__STATUS__##status, __VA_ARGS__), false)

/* A message may quote a client's text, cut anywhere, and a protobuf string must be valid UTF-8. */
Fault fault_printable(const Fault *fault);

/* It points into the fault. */
Kd__Failure fault_to_wire(const Fault *fault);

/* Takes over a peer's failure, whose status may be one that this build lacks. */
void fault_from_wire(Fault *fault, const Kd__Failure *failure);

/* "ok", "not_converged", "preconditioner", ... */
const char *fault_status_name(Kd__Status status);

#endif
