/* Tensor-product elements, a few at a time, so that the innermost loops fill the vector registers. */
#include "kernels/cancellation.h"
#include "kernels/tensor_arithmetic.h"

struct Tensor {
    Arena arena;
    ThreadGroup group;
};

static void destroy(Tensor *tensor)
{
    if (tensor)
        arena_free(&tensor->arena);
}

static Tensor *create(Backend *backend, const TensorBasis *basis)
{
    Tensor *tensor = arena_object(backend, sizeof *tensor);
    if (!tensor)
        return NULL;
    tensor->group = (ThreadGroup){.basis = basis_upload(&tensor->arena, basis), .threads = 1, .lanes = CPU_LANES};
    tensor->group.workspace =
        DEVICE_ARRAY(&tensor->arena, double, lane_workspace(basis, basis->dimension * basis->dimension) * CPU_LANES);
    if (!tensor->arena.failed)
        return tensor;
    destroy(tensor);
    return NULL;
}

/* Moves on to the next elements; false after the last. */
static bool take_elements(ThreadGroup *group, int64_t count)
{
    group->first += group->filled;
    group->filled = count - group->first < CPU_LANES ? (int)(count - group->first) : CPU_LANES;
    return group->filled > 0;
}

static void basis(Tensor *tensor, const BasisBatch *batch)
{
    for (ThreadGroup group = tensor->group; take_elements(&group, batch->count);)
        basis_of_lanes(&group, batch);
}

static void geometry(Tensor *tensor, const GeometryBatch *batch)
{
    for (ThreadGroup group = tensor->group; take_elements(&group, batch->count);)
        geometry_of_lanes(&group, batch);
}

static void apply(Tensor *tensor, const OperatorBatch *batch)
{
    for (ThreadGroup group = tensor->group; take_elements(&group, batch->count) && not_cancelled(group.first);)
        operator_of_lanes(&group, batch);
}

static void moments(Tensor *tensor, const MomentBatch *batch)
{
    for (ThreadGroup group = tensor->group; take_elements(&group, batch->count);)
        moments_of_lanes(&group, batch);
}

static void sum(Backend *backend, const NodeSums *sums, const double *of_elements, const double *otherwise, double *out)
{
    (void)backend;
    for (int32_t node = 0; node < sums->nodes; node++) {
        double total = 0;
        for (int32_t k = sums->start[node]; k < sums->start[node + 1]; k++)
            total += of_elements[sums->source[k]];
        if (sums->start[node] == sums->start[node + 1])
            total = otherwise ? otherwise[node] : 1;
        out[node] = total;
    }
}

static void low_order(Backend *backend, const LowOrderBatch *batch)
{
    (void)backend;
    for (int32_t row = 0; row < batch->sums.nodes; row++)
        low_order_row(batch, row);
}

const TensorOps cpu_tensor_ops = {create, basis, geometry, apply, moments, sum, low_order, destroy};
