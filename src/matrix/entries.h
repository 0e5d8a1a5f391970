/* Private copies of a client's indices. Nothing here is collective. */
#ifndef MATRIX_ENTRIES_H
#define MATRIX_ENTRIES_H

#include "kernels/arena.h"
#include "kernels/assembly.h"
#include "src/base/error.h"
#include "src/matrix/input.h"

/* The entries that one thread of an assembly kernel takes: few on a GPU, so that its loads stay close together. */
static inline int32_t segment_length(const Backend *backend) { return backend->is_gpu ? 8 : 4096; }

/* Copies the indices to the device, and checks the row pointers. The columns go to an arena of their own, since a
 * matrix may keep them as they are. */
Status entries_copy(Arena *of_rows, Arena *of_columns, const MatrixShape *shape, const MatrixEntries *given,
                    EntryIndices *copy, Error *err);

/* One index of the copy's `row`, `column` or `row_start`. Synchronises. */
int64_t entries_fetch_index(Backend *backend, const EntryIndices *copy, const void *indices, int32_t at);

/* COO on the host, in 64 bits and from the client's base. The indices are not checked. */
typedef struct {
    int64_t count;
    const int64_t *row, *column;
} Coo;

/* Both give arrays in `arena`. */
Status entries_expand(Arena *arena, const EntryIndices *copy, Coo *coo, Error *err);
Status entries_to_coo(Arena *arena, const MatrixShape *shape, const MatrixEntries *given, Coo *coo, Error *err);

#endif
