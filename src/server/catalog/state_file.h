/* The format of a state file: a 32-byte header, the payload with the arrays, and a Stored message. */
#ifndef SERVER_CATALOG_STATE_FILE_H
#define SERVER_CATALOG_STATE_FILE_H

#include "proto/fault.h"

#include <stdint.h>

enum { STATE_VERSION = 1, STATE_HEAD_BYTES = 32 };

typedef enum { STATE_SOUND, STATE_DAMAGED, STATE_NEWER } StateVerdict;

typedef struct {
    Kd__Stored *stored; /* the caller frees it */
    const char *payload;
    int64_t payload_bytes;
} StateContents;

/* Validates and parses a whole file, without side effects. Sets the fault unless the result is STATE_SOUND. */
StateVerdict state_parse(const void *bytes, size_t size, StateContents *contents, Fault *fault);

/* Writes the message and the header to a file that holds its payload, and cuts off the rest. Returns 0 or an errno. */
int state_seal(int file, int64_t payload_bytes, const Kd__Stored *stored);

/* Whether a matrix may be kept under this name. */
bool check_name(const char *name, Fault *fault);

#endif
