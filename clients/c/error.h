#ifndef CLIENT_ERROR_H
#define CLIENT_ERROR_H

#include "clients/c/krylovd.h"
#include "proto/fault.h"

/* Makes it this thread's last error, and returns its status. */
kd_status publish(const Fault *fault);
kd_status refuse_null(const char *name);

/* Copies a caller's struct, whose struct_size must equal `size`. */
bool read_struct(const void *given, void *copy, size_t size, const char *name, Fault *fault);

#endif
