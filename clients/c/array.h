/* One of a call's arrays, in the caller's memory. */
#ifndef CLIENT_ARRAY_H
#define CLIENT_ARRAY_H

#include "proto/krylovd.pb-c.h"

#include <stdbool.h>
#include <sys/queue.h>

typedef struct Array {
    char *data;
    int64_t items, item_bytes, columns; /* all 0 where the call has no such array */

    /* With a leading dimension, a gap follows each run of bytes. Offsets leave the gaps out. */
    int64_t run_bytes, gap_bytes;

    /* If it is in device memory and has been copied, `data` is the copy: in `staged_in`, or else on the host. */
    bool on_device;
    char *callers_data;
    int64_t callers_gap_bytes;
    struct kd_buffer *staged_in;

    Kd__Array wire;

    /* Until its request has ended, if it starts in one of the client's buffers. */
    struct kd_buffer *buffer;
    struct kd_request *request;
    TAILQ_ENTRY(Array) in_buffer;
} Array;

static inline int64_t array_bytes(const Array *array) { return array->items * array->item_bytes * array->columns; }

/* Of an array of indices, which have 32 or 64 bits. */
static inline int64_t array_index_at(const Array *array, int64_t k)
{
    return array->item_bytes == sizeof(int32_t) ? ((const int32_t *)array->data)[k] : ((const int64_t *)array->data)[k];
}

/* Whether the caller's memory already has the wire layout. */
static inline bool array_is_plain(const Array *array) { return array->gap_bytes == 0; }

/* Writes that many of the array's bytes to `out`, which need not be aligned. */
void array_read(const Array *array, int64_t offset, int64_t bytes, char *out);
void array_write(const Array *array, int64_t offset, int64_t bytes, const char *in);

#endif
