#include "src/krylov/krylov.h"

#include "kernels/cancellation.h"
#include "kernels/multigrid.h"

#include <string.h>

Status workspace_reserve(Workspace *space, const Matrix *a, Needs needs, Error *err)
{
    enum { ALIGNMENT = 32 };
    if (space->vectors && needs.vectors <= space->size.vectors && needs.scalars <= space->size.scalars &&
        needs.host_numbers <= space->size.host_numbers)
        return STATUS_OK;
    arena_free(&space->arena);
    *space = (Workspace){.arena = arena_on(a->backend), .size = needs};
    space->stride = (scalar_rows(a->rows) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    space->vectors = DEVICE_ARRAY(&space->arena, double, (FIRST_VECTOR + needs.vectors) * space->stride);
    const int64_t slots = FIRST_SCALAR + needs.scalars;
    space->scalars = arena_device(&space->arena, slots, sizeof(Number));
    space->known = HOST_ARRAY(&space->arena, Number, slots);
    space->exchange = arena_pinned(&space->arena, slots + 1, sizeof(Number));
    space->outgoing = arena_pinned(&space->arena, slots, sizeof(Number));
    space->dense = HOST_ARRAY(&space->arena, Number, needs.host_numbers);
    static const double one = 1;
    if (!space->arena.failed)
        a->backend->ops->copy(a->backend, space->scalars + SCALAR_ONE, &one, sizeof one);
    const Status rc = team_check(a->team, a->backend, err);
    if (rc != STATUS_OK) {
        arena_free(&space->arena);
        space->vectors = NULL;
    }
    return rc;
}

void krylov_operator(Krylov *k, const double *x, double *y)
{
    matrix_apply(k->a, k->options->pc.kernels, x, y);
    if (k->wells)
        wells_subtract(k->wells, k->options->transpose, x, y);
}

void krylov_multiply(Krylov *k, const double *x, double *y)
{
    krylov_operator(k, x, y);
    if (k->null.left)
        krylov_orthogonalise(k, k->null.left, y, k->null_slot);
}

void krylov_residual(Krylov *k, double *r)
{
    krylov_operator(k, k->x, r);
    krylov_combine(k, &(Combination){.out = r,
                                     .terms = {{k->b, TIMES(k->scale)}, {r, TIMES(-k->scale)}},
                                     .dots = {{SCALAR_NORM, NULL}}});
}

static void apply_row_scaling(const Krylov *k, bool inverse, const double *in, double *out)
{
    RESIDUAL_STEP(k->backend, scale_rows, (int32_t)k->n,
                  &(RowScaling){k->row_norms->values, k->row_norms->smallest, k->row_factor, inverse, in, out});
}

void krylov_scale_rows(const Krylov *k, const double *in, double *out) { apply_row_scaling(k, false, in, out); }
void krylov_unscale_rows(const Krylov *k, const double *in, double *out) { apply_row_scaling(k, true, in, out); }

void krylov_precondition(Krylov *k, const double *v, double *z)
{
    if (!k->run.scales_rows) {
        k->pc->ops->apply(k->pc, v, z);
    } else if (k->pc->ops == &precond_none) { /* the identity suits D A, and D does not */
        krylov_combine(k, &(Combination){.out = z, .terms = {{v, TIMES(1 / k->row_factor)}}});
    } else {
        krylov_unscale_rows(k, v, k->scratch);
        k->pc->ops->apply(k->pc, k->scratch, z);
    }
}

void krylov_apply(Krylov *k, const double *v, double *z, double *w)
{
    if (k->uses_eisenstat) {
        k->pc->ops->split(k->pc, v, z, w);
        return;
    }
    krylov_precondition(k, v, z);
    krylov_multiply(k, z, w);
    if (k->run.scales_rows)
        krylov_scale_rows(k, w, w);
}

/* Copies scalars to the host, and returns whether this rank has cause to stop. */
static bool fetch(Krylov *k, int first, int count)
{
    Backend *backend = k->backend;
    backend->ops->copy(backend, k->space->exchange, device_scalar(k, first), (size_t)count * scalar_size(k));
    backend->ops->wait(backend);
    k->stalled |= k->pc && k->pc->ops->stalled && k->pc->ops->stalled(k->pc);
    return k->stalled || is_cancelled() || backend->failure != BACKEND_OK;
}

static void remember_fetched(const Krylov *k, int first, int count)
{
    const double *fetched = k->space->exchange;
    for (int64_t i = 0; i < count; i++)
        k->space->known[first + i] = k->is_complex ? ((const Number *)fetched)[i] : fetched[i];
}

void krylov_sum_over_ranks(Krylov *k, int first, int count)
{
    const Workspace *space = k->space;
    if (k->a->team->size == 1)
        return;
    /* The wish to stop rides along, so that agreeing on it costs no message. */
    const int numbers = count * k->a->rows->parts;
    space->exchange[numbers] = fetch(k, first, count);
    MPI_Allreduce(MPI_IN_PLACE, space->exchange, numbers + 1, MPI_DOUBLE, MPI_SUM, k->a->team->comm);
    k->interrupted |= space->exchange[numbers] > 0;
    remember_fetched(k, first, count);
    k->backend->ops->copy(k->backend, device_scalar(k, first), space->exchange, (size_t)count * scalar_size(k));
}

void krylov_combine(Krylov *k, const Combination *combination)
{
    Combination typed = *combination;
    typed.is_complex = k->is_complex;
    k->backend->ops->combine(k->backend, k->n, &typed, k->space->scalars);
    if (combination->dots[0].slot)
        krylov_sum_over_ranks(k, combination->dots[0].slot, combination->dots[1].slot ? 2 : 1);
}

void krylov_dot(Krylov *k, const double *x, const double *y, int slot)
{
    krylov_combine(k, &(Combination){.terms = {{x, TIMES(1)}}, .dots = {{slot, x == y ? NULL : y}}});
}

void krylov_write(Krylov *k, int first, int count, const Number *values)
{
    for (int i = 0; i < count; i++)
        memcpy((char *)k->space->outgoing + i * scalar_size(k), &values[i], scalar_size(k));
    k->backend->ops->copy(k->backend, device_scalar(k, first), k->space->outgoing, (size_t)count * scalar_size(k));
    k->backend->ops->wait(k->backend);
}

const Number *krylov_read(Krylov *k, int end)
{
    if (k->a->team->size == 1) {
        k->interrupted |= fetch(k, 0, end);
        remember_fetched(k, 0, end);
    }
    return k->space->known;
}

double krylov_norm(Krylov *k, int slot) { return sqrt(creal(krylov_read(k, slot + 1)[slot])); }

static double norm_of_scratch(Krylov *k)
{
    krylov_dot(k, k->scratch, k->scratch, SCALAR_NORM);
    return krylov_norm(k, SCALAR_NORM);
}

double krylov_scaled_norm(Krylov *k, const double *vector)
{
    krylov_scale_rows(k, vector, k->scratch);
    return norm_of_scratch(k);
}

double krylov_unscaled_norm(Krylov *k, const double *vector)
{
    krylov_unscale_rows(k, vector, k->scratch);
    return norm_of_scratch(k);
}

double krylov_largest(const Krylov *k, const double *vector)
{
    return team_max(k->a->team, k->backend->ops->check_finite(k->backend, vector, false, k->n).largest);
}

void krylov_orthogonalise(Krylov *k, const Basis *basis, double *w, int slot)
{
    k->backend->ops->multi_dot(k->backend, k->n, basis, w, device_scalar(k, slot + 1));
    krylov_sum_over_ranks(k, slot + 1, basis->count);
    k->backend->ops->multi_axpy(k->backend, k->n, basis, -1, device_scalar(k, slot + 1), w, device_scalar(k, slot));
}

void krylov_run_captured(Krylov *k, void (*step)(void *krylov))
{
    /* Between ranks a step waits for messages; and the vendor's calls are not all fit for recording. */
    if (k->a->team->size > 1 || k->options->pc.kernels == KERNELS_VENDOR || k->pc->unrecordable)
        step(k);
    else
        k->backend->ops->run_captured(k->backend, &k->recording, step, k);
}
