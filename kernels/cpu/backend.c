#include "kernels/batch.h"
#include "kernels/clock.h"
#include "kernels/cpu/cpu.h"
#include "kernels/tensor.h"

#include <stdlib.h>
#include <string.h>

static void copy(Backend *backend, void *to, const void *from, size_t bytes)
{
    (void)backend;
    if (bytes)
        memcpy(to, from, bytes);
}

static void clear(Backend *backend, void *memory, size_t bytes)
{
    (void)backend;
    if (bytes)
        memset(memory, 0, bytes);
}

/* Every call has ended by the time it returns. */
static void count_wait(Backend *backend) { backend->synchronisations++; }
static void nothing_queued(Backend *backend) { (void)backend; }

static void run_captured(Backend *backend, CapturedGraph **captured, void (*body)(void *), void *context)
{
    (void)backend, (void)captured;
    body(context);
}

static void graph_release(Backend *backend, CapturedGraph *captured) { (void)backend, (void)captured; }

static double time_body(Backend *backend, void (*body)(void *), void *context)
{
    (void)backend;
    const double start = clock_seconds();
    body(context);
    return clock_seconds() - start;
}

static void close_backend(Backend *backend) { free(backend); }

static const SparseOps sparse_ops = {
    .spmv_create = cpu_spmv_create,
    .spmv = cpu_spmv,
    .spmv_destroy = cpu_spmv_destroy,
    .ilu_create = cpu_ilu_create,
    .ilu_factor = cpu_ilu_factor,
    .ilu_apply = cpu_ilu_apply,
    .ilu_destroy = cpu_ilu_destroy,
    .ilu_left = cpu_ilu_left,
    .ilu_eisenstat = cpu_ilu_eisenstat,
};

static const BatchOps batch_ops = {.spmm = cpu_spmm, .ilu_apply = cpu_ilu_apply_batch, .spmm_axpby = cpu_spmm_axpby};

static const BackendOps ops = {
    .copy = copy,
    .clear = clear,
    .wait = count_wait,
    .event_record = nothing_queued,
    .event_wait = count_wait,
    .run_captured = run_captured,
    .graph_release = graph_release,
    .time = time_body,
    .gather = cpu_gather,
    .scatter = cpu_scatter,
    .scale_diagonal = cpu_scale_diagonal,
    .check_finite = cpu_check_finite,
    .combine = cpu_combine,
    .multi_dot = cpu_multi_dot,
    .multi_axpy = cpu_multi_axpy,
    .blocks_create = cpu_blocks_create,
    .blocks_invert = cpu_blocks_invert,
    .blocks_apply = cpu_blocks_apply,
    .blocks_destroy = cpu_blocks_destroy,
    .native = &sparse_ops,
    .tensor = &cpu_tensor_ops,
    .multigrid = &cpu_multigrid_ops,
    .residual = &cpu_residual_ops,
    .assembly = &cpu_assembly_ops,
    .primitives = &cpu_primitive_ops,
    .batch = &batch_ops,
    .close = close_backend,
};

Backend *cpu_backend_open(void)
{
    Backend *backend = calloc(1, sizeof *backend);
    if (backend)
        backend->ops = &ops;
    return backend;
}
