#include "src/krylov/krylov.h"

#include "kernels/cancellation.h"

#include <math.h>
#include <stdlib.h>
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
    space->vectors = DEVICE_ARRAY(&space->arena, double, (3 + needs.vectors) * space->stride);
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

void krylov_apply(Krylov *k, const double *v, double *z, double *w)
{
    if (k->in_split_form) {
        k->pc->ops->split(k->pc, v, z, w);
        return;
    }
    k->pc->ops->apply(k->pc, v, z);
    krylov_multiply(k, z, w);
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

void krylov_orthogonalise(Krylov *k, const Basis *basis, double *w, int slot)
{
    k->backend->ops->project(k->backend, k->n, basis, w, device_scalar(k, slot + 1));
    krylov_sum_over_ranks(k, slot + 1, basis->count);
    k->backend->ops->expand(k->backend, k->n, basis, -1, device_scalar(k, slot + 1), w, device_scalar(k, slot));
}

void krylov_repeat(Krylov *k, void (*step)(void *krylov))
{
    /* Between ranks a step waits for messages; and the vendor's calls are not all fit for recording. */
    if (k->a->team->size > 1 || k->options->pc.kernels == KERNELS_VENDOR || k->pc->unrecordable)
        step(k);
    else
        k->backend->ops->repeat(k->backend, &k->recording, step, k);
}

void krylov_record(Krylov *k, double residual_norm)
{
    ColumnResult *result = k->result;
    const int64_t length = result->history_length;
    if (!k->options->history || length != result->iterations)
        return;
    if ((length & (length - 1)) == 0) {
        double *longer = reallocarray(result->history, length ? 2 * (size_t)length : 1, sizeof *longer);
        if (!longer) {
            backend_fail(k->backend, BACKEND_NO_MEMORY, "out of host memory for the residual history");
            return;
        }
        result->history = longer;
    }
    result->history[result->history_length++] = k->b_norm > 0 ? residual_norm / k->b_norm : 0;
}

static void watch_progress(Krylov *k, double residual_norm)
{
    Progress *progress = &k->progress;
    progress->lowest = fmin(progress->lowest, residual_norm);
    if (!k->patience || k->result->iterations < progress->next_check)
        return;
    if (10 * progress->lowest > progress->lowest_at_last_check)
        k->limit = k->result->iterations;
    progress->lowest_at_last_check = progress->lowest;
    progress->next_check += k->patience;
}

bool krylov_goes_on(Krylov *k, double residual_norm)
{
    const SolveRequest *request = k->request;
    k->result->iterations++;
    krylov_record(k, residual_norm);
    watch_progress(k, residual_norm);
    if (request->monitor)
        request->monitor(request->monitor_context, k->column, k->result->iterations, residual_norm / k->b_norm);
    if (residual_norm <= k->target)
        k->why = REASON_CONVERGED;
    else if (!isfinite(residual_norm))
        k->why = REASON_NOT_FINITE;
    else if (residual_norm > k->diverged)
        k->why = REASON_DIVERGED;
    else if (k->interrupted || k->result->iterations >= k->limit)
        k->why = REASON_MAX_ITERATIONS;
    else
        return true;
    return false;
}
