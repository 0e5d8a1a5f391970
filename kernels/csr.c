#include "kernels/csr.h"

#include "kernels/primitives.h"

#include <inttypes.h>

Csr csr_begin_blocks(Arena *arena, int32_t rows, int height, int width)
{
    return (Csr){
        .rows = rows, .start = DEVICE_ARRAY(arena, int32_t, (int64_t)rows + 1), .height = height, .width = width};
}

Csr csr_begin(Arena *arena, int32_t rows) { return csr_begin_blocks(arena, rows, 0, 0); }

void csr_reserve(Arena *arena, Csr *m, int64_t nnz)
{
    if (nnz >= INT32_MAX)
        backend_fail(arena->backend, BACKEND_NO_MEMORY,
                     "multigrid needs %" PRId64 " entries in one matrix of a rank, and the limit is %d; use more ranks",
                     nnz, INT32_MAX - 1);
    m->nnz = nnz < INT32_MAX ? (int32_t)nnz : 0;
    m->column = DEVICE_UNINIT(arena, int32_t, m->nnz);
    m->values = DEVICE_UNINIT(arena, double, csr_numbers(m));
}

int64_t scan_lengths(Backend *backend, int32_t count, int32_t *lengths)
{
    Arena scratch = arena_on(backend);
    int64_t total = 0, *on_device = DEVICE_UNINIT(&scratch, int64_t, 1);
    backend->ops->primitives->scan(backend, count, lengths, on_device);
    if (backend->failure == BACKEND_OK)
        backend->ops->copy(backend, &total, on_device, sizeof total);
    backend->ops->wait(backend);
    arena_free(&scratch);
    return backend->failure == BACKEND_OK ? total : 0;
}

void csr_allocate(Arena *arena, Csr *m) { csr_reserve(arena, m, scan_lengths(arena->backend, m->rows, m->start)); }
