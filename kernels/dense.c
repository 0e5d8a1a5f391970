#include "config.h"

#include "kernels/dense.h"

void *scratch_reserve(Scratch *scratch, Backend *backend, size_t bytes)
{
    if (scratch->memory && bytes <= scratch->bytes)
        return scratch->memory;
    scratch_free(scratch);
    scratch->arena = arena_on(backend);
    scratch->bytes = bytes;
    return scratch->memory = arena_device(&scratch->arena, (int64_t)bytes, 1);
}

void scratch_free(Scratch *scratch)
{
    arena_free(&scratch->arena);
    scratch->memory = NULL;
}

#ifndef HAVE_GPU_DENSE
const DenseOps *gpu_dense_ops(void) { return NULL; }
#endif

const DenseOps *dense_ops(const Backend *backend) { return backend->is_gpu ? gpu_dense_ops() : cpu_dense_ops(); }
