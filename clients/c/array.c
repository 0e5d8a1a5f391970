#include "clients/c/array.h"

#include <string.h>
#include <sys/param.h>

static int64_t row_start(const Array *array, int64_t row)
{
    return index_at(array->data, array->item_bytes, row) - array->index_base;
}

static int64_t row_of_entry(const Array *array, int64_t entry)
{
    int64_t low = 0, high = array->rows - 1;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (row_start(array, middle + 1) <= entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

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
    if (array->rows == 0) {
        for (int64_t done = 0, piece; (piece = bytes - done) > 0; done += piece) {
            const char *place = locate(array, offset + done, &piece);
            memcpy(out + done, place, (size_t)piece);
        }
        return;
    }
    const int64_t first = offset / array->item_bytes, end = first + bytes / array->item_bytes;
    for (int64_t entry = first, row = row_of_entry(array, first); entry < end; entry++, out += array->item_bytes) {
        while (row < array->rows - 1 && row_start(array, row + 1) <= entry)
            row++;
        const int64_t index = array->first_row + row + array->index_base;
        if (array->item_bytes == sizeof(int32_t))
            memcpy(out, &(int32_t){(int32_t)index}, sizeof(int32_t));
        else
            memcpy(out, &index, sizeof index);
    }
}
