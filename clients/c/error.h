#ifndef CLIENT_ERROR_H
#define CLIENT_ERROR_H

#include "clients/c/krylovd.h"
#include "proto/fault.h"

/* Makes it this thread's last error, and returns its status. */
kd_status publish(const Fault *fault);
kd_status refuse_null(const char *name);

/* Copies a caller's struct, which an older or a newer header may have made shorter or longer than ours. */
bool read_struct(const void *given, void *ours, size_t our_size, const char *name, Fault *fault);

#endif
