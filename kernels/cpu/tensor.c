/* Tensor-product elements, a few at a time, so that the innermost loops fill the vector registers. */
#include "kernels/tensor_arithmetic.h"

struct Tensor {
    Arena arena;
    Crew crew;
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
    tensor->crew = (Crew){.basis = basis_upload(&tensor->arena, basis), .members = 1, .lanes = CPU_LANES};
    tensor->crew.room =
        DEVICE_ARRAY(&tensor->arena, double, lane_room(basis, basis->dimension * basis->dimension) * CPU_LANES);
    if (!tensor->arena.failed)
        return tensor;
    destroy(tensor);
    return NULL;
}

/* Moves on to the next elements; false after the last. */
static bool take_elements(Crew *crew, int64_t count)
{
    crew->first += crew->filled;
    crew->filled = count - crew->first < CPU_LANES ? (int)(count - crew->first) : CPU_LANES;
    return crew->filled > 0;
}

static void basis(Tensor *tensor, const BasisBatch *batch)
{
    for (Crew crew = tensor->crew; take_elements(&crew, batch->count);)
        basis_of_lanes(&crew, batch);
}

static void geometry(Tensor *tensor, const GeometryBatch *batch)
{
    for (Crew crew = tensor->crew; take_elements(&crew, batch->count);)
        geometry_of_lanes(&crew, batch);
}

static void apply(Tensor *tensor, const OperatorBatch *batch)
{
    for (Crew crew = tensor->crew; take_elements(&crew, batch->count);)
        operator_of_lanes(&crew, batch);
}

static void moments(Tensor *tensor, const MomentBatch *batch)
{
    for (Crew crew = tensor->crew; take_elements(&crew, batch->count);)
        moments_of_lanes(&crew, batch);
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

static void tie(Backend *backend, const TieBatch *batch)
{
    (void)backend;
    for (int32_t row = 0; row < batch->sums.nodes; row++)
        tie_row(batch, row);
}

const TensorOps cpu_tensor_ops = {create, basis, geometry, apply, moments, sum, tie, destroy};
