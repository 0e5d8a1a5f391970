/* An error as it is sent over the wire. */
#ifndef PROTO_FAULT_H
#define PROTO_FAULT_H

#include "proto/krylovd.pb-c.h"

#include <stdbool.h>

typedef struct {
    Kd__Status status;
    char message[1020];
} Fault;

/* The message becomes one line of valid UTF-8, even if it quotes user input or is truncated. */
void fault_set(Fault *fault, Kd__Status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Sets the fault and evaluates to false: refuse(fault, INPUT, "..."). */
#define refuse(fault, status, ...) (fault_set(fault, KD__STATUS__##status, __VA_ARGS__), false)

/* Appends text that may have several lines, such as a log. */
void fault_add_lines(Fault *fault, const char *lines);

/* The result points into the fault. */
Kd__Failure fault_to_wire(const Fault *fault);

/* Copies a peer's failure. An unknown status becomes REFUSED. */
void fault_from_wire(Fault *fault, const Kd__Failure *failure);

/* "ok", "not_converged", "preconditioner", ... */
const char *fault_status_name(Kd__Status status);

#endif
