#include "src/matrix/elements/operator.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/elements/low_order.h"
#include "src/matrix/elements/owners.h"
#include "src/matrix/elements/weights.h"

#include <inttypes.h>

static const char *const term_names[TERMS] = {"mass", "diffusion"};

static const TensorOps *kernels_of(const ElementOperator *op) { return op->matrix.backend->ops->tensor; }
static int64_t all_nodes(const ElementOperator *op) { return (int64_t)op->mesh.elements * element_nodes(&op->basis); }
static int64_t all_points(const ElementOperator *op) { return (int64_t)op->mesh.elements * element_points(&op->basis); }

static int64_t factor_count(const ElementOperator *op, int term)
{
    return all_points(op) * (term == TERM_MASS ? 1 : symmetric_entries(op->basis.dimension));
}

/* ---- As a matrix ---- */

static void apply_elements(const ElementOperator *op, int64_t first, int64_t end, const double *x)
{
    const int64_t nodes = first * element_nodes(&op->basis), points = first * element_points(&op->basis);
    const Factors all = op->factors;
    const OperatorBatch batch = {
        .count = end - first,
        .nodes = op->mesh.device.nodes + nodes,
        .factors = {all.mass ? all.mass + points : NULL,
                    all.diffusion ? all.diffusion + points * symmetric_entries(op->basis.dimension) : NULL},
        .owned = op->matrix.rows->rows,
        .x = x,
        .ghosts = op->matrix.halo.incoming,
        .out = op->of_elements + nodes};
    kernels_of(op)->apply(op->tensor, &batch);
}

static void apply(Matrix *a, const double *x, double *y)
{
    const ElementOperator *op = operator_of(a);
    halo_begin(&a->halo, x);
    apply_elements(op, 0, op->mesh.inner_elements, x);
    halo_end(&a->halo);
    apply_elements(op, op->mesh.inner_elements, op->mesh.elements, x);
    kernels_of(op)->sum(a->backend, &op->mesh.device.sums, op->of_elements, x, y);
}

static void fix(const Matrix *a, const double *b, double *x)
{
    const ElementOperator *op = operator_of(a);
    a->backend->ops->gather(a->backend, &op->dirichlet, b, false, op->at_dirichlet);
    a->backend->ops->scatter(a->backend, &op->dirichlet, op->at_dirichlet, x);
}

static void release(Matrix *a) { kernels_of(operator_of(a))->destroy(operator_of(a)->tensor); }

static const MatrixFreeOps element_ops = {apply, fix, low_order_matrix, release};

double operator_bytes(const Matrix *a)
{
    const ElementOperator *op = operator_of(a);
    const int64_t factors = (op->factors.mass ? factor_count(op, TERM_MASS) : 0) +
                            (op->factors.diffusion ? factor_count(op, TERM_DIFFUSION) : 0);
    return (double)(factors + 2 * scalar_rows(a->rows)) * sizeof(double) + (double)all_nodes(op) * sizeof(int32_t);
}

static double *fetch(Arena *arena, Backend *from, const double *numbers, int64_t count)
{
    double *copy = numbers ? HOST_ARRAY(arena, double, count) : NULL;
    if (copy)
        from->ops->copy(from, copy, numbers, (size_t)count * sizeof *copy);
    from->ops->wait(from);
    return copy;
}

void operator_apply_on_cpu(const Matrix *a, Backend *cpu, const double *x, double *y)
{
    const ElementOperator *op = operator_of(a);
    Arena scratch = arena_on(cpu);
    Tensor *tensor = cpu->ops->tensor->create(cpu, &op->basis);
    OperatorBatch batch = {.count = op->mesh.elements, .nodes = op->mesh.nodes, .owned = a->rows->rows, .x = x};
    batch.factors.mass = fetch(&scratch, a->backend, op->factors.mass, factor_count(op, TERM_MASS));
    batch.factors.diffusion = fetch(&scratch, a->backend, op->factors.diffusion, factor_count(op, TERM_DIFFUSION));
    batch.ghosts = fetch(&scratch, a->backend, a->halo.incoming, a->halo.ghosts);
    batch.out = HOST_ARRAY(&scratch, double, all_nodes(op));
    if (tensor && !scratch.failed) {
        cpu->ops->tensor->apply(tensor, &batch);
        cpu->ops->tensor->sum(cpu, &op->mesh.sums, batch.out, x, y);
    }
    cpu->ops->tensor->destroy(tensor);
    arena_free(&scratch);
}

/* ---- Creating ---- */

static void keep_basis(ElementOperator *op, const TensorBasis *given)
{
    const size_t entries = (size_t)given->points * given->nodes;
    double *tables = HOST_ARRAY(&op->matrix.arena, double, 2 * entries + given->points);
    if (!tables)
        return;
    op->basis = *given;
    op->basis.interpolation = memcpy(tables, given->interpolation, entries * sizeof *tables);
    op->basis.gradient = memcpy(tables + entries, given->gradient, entries * sizeof *tables);
    op->basis.weights = memcpy(tables + 2 * entries, given->weights, given->points * sizeof *tables);
    op->tensor = kernels_of(op)->create(op->matrix.backend, given);
    op->line_tables = weights_line_tables(&op->matrix.arena, given);
}

static void make_diagonal(Matrix *a)
{
    const int32_t rows = a->rows->rows;
    /* Both arrays of a diagonal's pattern count up from 0. */
    int32_t *counting = HOST_ARRAY(&a->arena, int32_t, (int64_t)rows + 1);
    for (int32_t row = 0; counting && row <= rows; row++)
        counting[row] = row;
    const int32_t *on_device = arena_share(&a->arena, counting, (int64_t)rows + 1, sizeof *counting);
    a->local.interior = (LocalMatrix){.host = {rows, 1, counting, counting},
                                      .device = {rows, 1, on_device, on_device},
                                      .values = DEVICE_ARRAY(&a->arena, double, rows)};
    a->local.interior_blocks = a->local.blocks = rows;
}

static void list_dirichlet_rows(ElementOperator *op)
{
    Arena *arena = &op->matrix.arena;
    int64_t count = 0;
    for (int32_t row = 0; row < op->matrix.rows->rows; row++)
        count += op->mesh.dirichlet[row];
    int32_t *list = HOST_ARRAY(arena, int32_t, count);
    for (int32_t row = 0, listed = 0; list && listed < count; row++)
        if (op->mesh.dirichlet[row])
            list[listed++] = row;
    op->dirichlet = (GatherMap){.count = count, .width = 1, .source = arena_share(arena, list, count, sizeof *list)};
    op->at_dirichlet = DEVICE_ARRAY(arena, double, count);
}

static GeometryBatch geometry_of(const ElementOperator *op)
{
    return (GeometryBatch){
        .count = op->mesh.elements, .nodes = op->mesh.device.nodes, .coordinates = op->mesh.device.coordinates};
}

static Status check_orientation(const ElementOperator *op, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = &op->matrix;
    Arena scratch = arena_on(a->backend);
    GeometryBatch batch = geometry_of(op);
    batch.mass.scale = 1;
    batch.out.mass = DEVICE_ARRAY(&scratch, double, all_points(op));
    TRY(team_check(a->team, a->backend, err));
    kernels_of(op)->geometry(op->tensor, &batch);
    const int64_t bad =
        a->backend->ops->check_finite(a->backend, batch.out.mass, false, all_points(op)).first_not_finite;
    TRY(team_check(a->team, a->backend, err));
    if (bad >= 0)
        rc = fail(err, STATUS_BAD_INPUT,
                  "element %" PRId64 " is inverted or flat: its Jacobian's determinant is not positive at every "
                  "quadrature point. Its nodes must run in tensor order, with right-handed directions",
                  op->mesh.numbers[op->mesh.arrival[bad / element_points(&op->basis)]] + a->rows->index_base);
    TRY(team_agree(a->team, rc, err));
done:
    arena_free(&scratch);
    return rc;
}

Status operator_create(const Destination *to, const MeshShape *shape, const MeshShare *share, Distribution **rows,
                       Matrix **a, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(to->cpu);
    MeshShare checked = *share;
    TRY(mesh_check_share(&scratch, to->team, shape, &checked, err));
    TRY(distribute_nodes(to, shape, &checked, rows, err));
    ElementOperator *op = matrix_object(to->backend, *rows, sizeof *op);
    if (op) {
        *a = &op->matrix;
        op->matrix.matrix_free = &element_ops;
        keep_basis(op, &shape->basis);
    }
    TRY(team_check(to->team, to->backend, err));
    TRY(mesh_create(&op->matrix.arena, *rows, shape, &checked, &op->mesh, &op->matrix.halo, err));
    TRY(check_orientation(op, err));
    make_diagonal(&op->matrix);
    list_dirichlet_rows(op);
    op->of_elements = DEVICE_ARRAY(&op->matrix.arena, double, all_nodes(op));
    TRY(team_check(to->team, to->backend, err));
done:
    arena_free(&scratch);
    return rc;
}

/* ---- Coefficients ---- */

Status operator_check_scales(const TermCoefficient terms[TERMS], Error *err)
{
    for (int term = 0; term < TERMS; term++) {
        if (!isfinite(terms[term].scale))
            return fail(err, STATUS_NOT_FINITE, "the %s coefficient is not finite (NaN or infinity)", term_names[term]);
        if (terms[term].varies && terms[term].scale == 0)
            return fail(err, STATUS_BAD_INPUT,
                        "the %s coefficient has values at the quadrature points, but the number that multiplies them "
                        "is 0",
                        term_names[term]);
    }
    if (terms[TERM_MASS].scale == 0 && terms[TERM_DIFFUSION].scale == 0)
        return fail(err, STATUS_BAD_INPUT, "the mass and diffusion coefficients are both 0");
    return STATUS_OK;
}

/* Brings a term's numbers to the device, in `arena` and in the order of the elements. */
static Status stage(const ElementOperator *op, int term, const double *given, Arena *arena, const double **staged,
                    Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = &op->matrix;
    const Mesh *mesh = &op->mesh;
    const int points = element_points(&op->basis);
    const double *arrived = mesh_deliver(mesh, arena, given, points * sizeof *given, err);
    TRY(arrived ? STATUS_OK : err->status);
    *staged = arena_upload(arena, arrived, all_points(op), sizeof *arrived);
    TRY(team_check(a->team, a->backend, err));
    const int64_t bad = a->backend->ops->check_finite(a->backend, *staged, false, all_points(op)).first_not_finite;
    if (bad >= 0)
        rc = fail(err, STATUS_NOT_FINITE,
                  "the %s coefficient is not finite (NaN or infinity) at point %" PRId64 " of element %" PRId64,
                  term_names[term], bad % points + a->rows->index_base,
                  mesh->numbers[bad / points] + a->rows->index_base);
    TRY(team_agree(a->team, rc, err));
    if (mesh->inner_elements == mesh->elements)
        goto done;
    const GatherMap order = {.count = mesh->elements,
                             .width = points,
                             .source = arena_share(arena, mesh->arrival, mesh->elements, sizeof *mesh->arrival)};
    double *ordered = DEVICE_ARRAY(arena, double, all_points(op));
    if (ordered)
        a->backend->ops->gather(a->backend, &order, *staged, false, ordered);
    *staged = ordered;
done:
    return rc;
}

/* Allocates the factors of the nonzero terms, and frees the others. A failure changes nothing. */
static Status fit_factors(ElementOperator *op, const TermCoefficient terms[TERMS], Error *err)
{
    Arena *arena = &op->matrix.arena;
    double **kept[TERMS] = {&op->factors.mass, &op->factors.diffusion}, *wanted[TERMS] = {NULL, NULL};
    for (int term = 0; term < TERMS; term++)
        if (terms[term].scale != 0)
            wanted[term] = *kept[term] ? *kept[term] : DEVICE_ARRAY(arena, double, factor_count(op, term));
    const Status rc = team_check(op->matrix.team, op->matrix.backend, err);
    arena->failed = false;
    for (int term = 0; term < TERMS; term++) {
        if (wanted[term] != *kept[term])
            arena_drop(arena, rc == STATUS_OK ? *kept[term] : wanted[term]);
        if (rc == STATUS_OK)
            *kept[term] = wanted[term];
    }
    return rc;
}

Status operator_set_coefficients(Matrix *a, const TermCoefficient terms[TERMS], Error *err)
{
    Status rc = STATUS_OK;
    ElementOperator *op = operator_of(a);
    Arena scratch = arena_on(a->backend);
    GeometryBatch batch = geometry_of(op);
    PointCoefficient *staged[TERMS] = {&batch.mass, &batch.diffusion};
    for (int term = 0; term < TERMS; term++) {
        staged[term]->scale = terms[term].scale;
        if (terms[term].varies)
            TRY(stage(op, term, terms[term].at_points, &scratch, &staged[term]->at_points, err));
    }
    TRY(fit_factors(op, terms, err));
    batch.out = op->factors;
    kernels_of(op)->geometry(op->tensor, &batch);
    weights_of_diagonal(op);
    kernels_of(op)->sum(a->backend, &op->mesh.device.sums, op->of_elements, NULL, a->local.interior.values);
    a->version++;
    TRY(team_check(a->team, a->backend, err));
done:
    arena_free(&scratch);
    return rc;
}
