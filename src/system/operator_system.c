#include "src/system/operator_system.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/elements/basis.h"
#include "src/matrix/elements/operator.h"
#include "src/system/system_impl.h"

#include <inttypes.h>

static Status check_mesh(const MeshShape *shape, Error *err)
{
    if (shape->basis.nodes < 2)
        return fail(err, STATUS_BAD_INPUT, "an operator's elements need at least P = 2 nodes along a direction");
    if (shape->elements < 1 || shape->elements >= INT32_MAX)
        return fail(err, STATUS_BAD_INPUT, "the number of elements is %" PRId64 "; it can be 1 to %d", shape->elements,
                    INT32_MAX - 1);
    if (shape->nodes < 1)
        return fail(err, STATUS_BAD_INPUT, "the number of nodes is %" PRId64 "; it must be positive", shape->nodes);
    if (shape->dirichlet_count < 0 || shape->dirichlet_count >= INT32_MAX)
        return fail(err, STATUS_BAD_INPUT, "the number of Dirichlet nodes is %" PRId64 "; it can be 0 to %d",
                    shape->dirichlet_count, INT32_MAX - 1);
    return STATUS_OK;
}

static MatrixShape as_matrix(const MeshShape *shape)
{
    return (MatrixShape){.rows = shape->nodes, .block_size = 1, .entry_size = 1, .index_base = shape->index_base};
}

static Status check_size(const RankDevice *device, const MeshShape *shape, const TermCoefficient terms[TERMS],
                         SystemPlan *plan, Error *err)
{
    const TensorBasis *basis = &shape->basis;
    const double elements = (double)shape->elements / plan->ranks, nodes = (double)shape->nodes / plan->ranks;
    const double element_dofs = elements * element_nodes(basis);
    const int factors =
        (terms[TERM_MASS].scale != 0) + (terms[TERM_DIFFUSION].scale != 0) * symmetric_entries(basis->dimension);
    /* The factors; indices and results for each node of each element; coordinates, diagonal and vectors. */
    plan->device_bytes =
        8 * factors * elements * element_points(basis) + 16 * element_dofs + 8 * (basis->dimension + 5) * nodes;
    plan->host_bytes = 32 * element_dofs + 16 * (basis->dimension + 4) * nodes;
    if (element_dofs + nodes >= INT32_MAX)
        return fail(err, STATUS_NO_MEMORY,
                    "%" PRId64 " elements of %d nodes are too many for %d ranks, whose elements can have %d nodes each",
                    shape->elements, element_nodes(basis), plan->ranks, INT32_MAX / 2);
    if (plan->on_gpu == device->is_gpu && plan->device_bytes > (double)device->memory_bytes)
        return fail(err, STATUS_NO_MEMORY,
                    "%" PRId64 " elements of %d points are too many for %d ranks: each needs at least %.1f GB, and has "
                    "%.1f GB",
                    shape->elements, element_points(basis), plan->ranks, plan->device_bytes / 1e9,
                    (double)device->memory_bytes / 1e9);
    return STATUS_OK;
}

Status system_plan_operator(const Platform *platform, const MeshShape *shape, const TermCoefficient terms[TERMS],
                            const char *options, SystemPlan *plan, Error *err)
{
    Status rc = STATUS_OK;
    const MatrixShape square = as_matrix(shape);
    TRY(basis_check_sizes(&shape->basis, err));
    TRY(check_mesh(shape, err));
    TRY(operator_check_scales(terms, err));
    TRY(system_plan(platform, &square, options, plan, err));
    TRY(check_size(platform_device(platform, 0), shape, terms, plan, err));
done:
    return rc;
}

Status system_create_operator(Platform *platform, const MeshShape *shape, const char *options, const MeshShare *share,
                              const TermCoefficient terms[TERMS], System **out, Error *err)
{
    Status rc = STATUS_OK;
    const MatrixShape square = as_matrix(shape);
    System *system = NULL;
    Destination to;
    TRY(system_begin(platform, &square, options, &system, &to, err));
    TRY(operator_create(&to, shape, share, &system->rows, &system->plain.a, err));
    TRY(operator_set_coefficients(system->plain.a, terms, err));
    memcpy(system->vector_offsets, share->node_offsets, sizeof(int64_t) * (size_t)(to.team->size + 1));
    *out = system;
    system = NULL;
done:
    system_destroy(&system);
    return rc;
}

Status system_set_coefficients(System *system, const TermCoefficient terms[TERMS], Error *err)
{
    const Status rc = operator_check_scales(terms, err);
    system->version++;
    return rc == STATUS_OK ? operator_set_coefficients(system->plain.a, terms, err) : rc;
}

Status system_apply(System *system, int64_t columns, const double *x, double *y, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *a = system->plain.a;
    const Distribution *rows = system->rows;
    const int64_t stride = home_rows(rows);
    Arena scratch = arena_on(a->backend);
    double *in = DEVICE_ARRAY(&scratch, double, rows->rows), *out = DEVICE_ARRAY(&scratch, double, rows->rows);
    TRY(team_check(a->team, a->backend, err));
    for (int64_t column = 0; column < columns; column++) {
        TRY(vector_import(rows, stride ? x + column * stride : NULL, in, err));
        matrix_apply(a, KERNELS_NATIVE, in, out);
        TRY(vector_export(rows, out, stride ? y + column * stride : NULL, err));
    }
done:
    arena_free(&scratch);
    return rc;
}
