#include "clients/c/array.h"

#include <string.h>
#include <sys/param.h>

/* Where the byte at `offset` is; `*bytes` shrinks to those that follow it without a gap. */
static char *locate(const Array *array, int64_t offset, int64_t *bytes)
{
    if (array->gap_bytes == 0)
        return array->data + offset;
    *bytes = MIN(*bytes, array->run_bytes - offset % array->run_bytes);
    return array->data + offset + offset / array->run_bytes * array->gap_bytes;
}

void array_write(const Array *array, int64_t offset, int64_t bytes, const char *in)
{
    for (int64_t done = 0, piece; (piece = bytes - done) > 0; done += piece) {
        char *place = locate(array, offset + done, &piece);
        memcpy(place, in + done, (size_t)piece);
    }
}

void array_read(const Array *array, int64_t offset, int64_t bytes, char *out)
{
    for (int64_t done = 0, piece; (piece = bytes - done) > 0; done += piece) {
        const char *place = locate(array, offset + done, &piece);
        memcpy(out + done, place, (size_t)piece);
    }
}
