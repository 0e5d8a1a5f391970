#include "src/matrix/elements/basis.h"

#include "kernels/cancellation.h"
#include "kernels/tensor_arithmetic.h"
#include "src/base/platform.h"

#include <sys/param.h>

Status basis_check_sizes(const TensorBasis *basis, Error *err)
{
    if (basis->dimension < 1 || basis->dimension > MAX_DIMENSIONS)
        return fail(err, STATUS_BAD_INPUT, "the basis's dimension is %d; it can be 1 to %d", basis->dimension,
                    MAX_DIMENSIONS);
    if (basis->nodes < 1 || basis->nodes > MAX_TENSOR_SIDE)
        return fail(err, STATUS_BAD_INPUT, "the basis has P = %d nodes along a direction; it can have 1 to %d",
                    basis->nodes, MAX_TENSOR_SIDE);
    if (basis->points < 1 || basis->points > MAX_TENSOR_SIDE)
        return fail(err, STATUS_BAD_INPUT,
                    "the basis has Q = %d quadrature points along a direction; it can have 1 to %d", basis->points,
                    MAX_TENSOR_SIDE);
    return STATUS_OK;
}

Status basis_set_tables(TensorBasis *basis, const double *numbers, Error *err)
{
    basis->weights = numbers;
    basis->interpolation = basis->weights + basis->points;
    basis->gradient = basis->interpolation + basis->points * basis->nodes;
    for (const double *at = numbers; at < numbers + basis_numbers(basis); at++)
        if (!isfinite(*at))
            return fail(err, STATUS_NOT_FINITE, "the basis's %s not finite (NaN or infinity)",
                        at < basis->interpolation ? "weights are"
                        : at < basis->gradient    ? "interpolation matrix is"
                                                  : "gradient matrix is");
    return STATUS_OK;
}

int64_t basis_field_at(const TensorBasis *basis, bool points)
{
    return points ? element_points(basis) : element_nodes(basis);
}

int64_t basis_field_size(const TensorBasis *basis, const BasisBatch *batch, bool output)
{
    if (output != batch->transposed)
        return (int64_t)element_points(basis) * (batch->action == BASIS_GRADIENT ? basis->dimension : 1);
    return batch->action == BASIS_WEIGHTS ? 0 : element_nodes(basis);
}

Status basis_apply(Backend *backend, const TensorBasis *basis, const BasisBatch *batch, Error *err)
{
    enum { PIECE_NUMBERS = 1 << 22 };
    const BackendOps *ops = backend->ops;
    const int64_t in_size = basis_field_size(basis, batch, false), out_size = basis_field_size(basis, batch, true);
    const int64_t max_count = MIN(batch->count, PIECE_NUMBERS / (in_size + out_size));
    Arena scratch = arena_on(backend);
    Tensor *tensor = ops->tensor->create(backend, basis);
    double *in = DEVICE_ARRAY(&scratch, double, max_count *in_size),
           *out = DEVICE_ARRAY(&scratch, double, max_count *out_size);
    for (int64_t first = 0; first < batch->count && backend->failure == BACKEND_OK && !is_cancelled();
         first += max_count) {
        const BasisBatch piece = {batch->action, batch->transposed, MIN(max_count, batch->count - first), in, out};
        if (in_size)
            ops->copy(backend, in, batch->in + first * in_size, (size_t)(piece.count * in_size) * sizeof *in);
        ops->tensor->basis(tensor, &piece);
        ops->copy(backend, batch->out + first * out_size, out, (size_t)(piece.count * out_size) * sizeof *out);
    }
    const Status rc = backend_status(backend, err);
    ops->tensor->destroy(tensor);
    arena_free(&scratch);
    return rc;
}
