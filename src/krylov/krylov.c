#include "src/krylov/krylov.h"

#include "kernels/cancellation.h"
#include "src/base/stream_comm.h"

#include <string.h>

#define METHOD_ENTRY(name, method) {name, &(method)},

/* In the order of METHOD_CHOICES. */
static const struct {
    const char *name;
    const Method *method;
} methods[] = {{"auto", NULL}, METHODS(METHOD_ENTRY)};

const char *method_name(int method) { return methods[method].name; }
const Method *method_at(int method) { return methods[method].method; }

Status workspace_reserve(Workspace *space, const Distribution *rows, Backend *backend, WorkspaceSize size, Error *err)
{
    enum { ALIGNMENT = 32 };
    if (space->vectors && size.vectors <= space->size.vectors && size.scalars <= space->size.scalars &&
        size.host_numbers <= space->size.host_numbers)
        return STATUS_OK;
    arena_free(&space->arena);
    *space = (Workspace){.arena = arena_on(backend), .size = size};
    space->stride = (scalar_rows(rows) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    space->vectors = DEVICE_ARRAY(&space->arena, double, size.vectors * space->stride);
    const int64_t slots = FIRST_SCALAR + size.scalars;
    space->scalars = arena_device(&space->arena, slots, sizeof(Number));
    space->known = HOST_ARRAY(&space->arena, Number, slots);
    space->exchange = arena_pinned(&space->arena, slots + 1, sizeof(Number));
    space->outgoing = arena_pinned(&space->arena, slots, sizeof(Number));
    space->dense = HOST_ARRAY(&space->arena, Number, size.host_numbers);
    static const double one = 1;
    if (!space->arena.failed)
        backend->ops->copy(backend, space->scalars + SCALAR_ONE, &one, sizeof one);
    const Status rc = team_check(rows->team, backend, err);
    if (rc != STATUS_OK) {
        arena_free(&space->arena);
        space->vectors = NULL;
    }
    return rc;
}

Krylov krylov_on(const Distribution *rows, Workspace *space, int own_vectors, const KrylovOptions *options)
{
    return (Krylov){.options = options,
                    .team = rows->team,
                    .backend = space->arena.backend,
                    .space = space,
                    .n = scalar_rows(rows),
                    .is_complex = rows->parts == 2,
                    .work = space->vectors + own_vectors * space->stride,
                    .limit = options->max_iter};
}

StopReason krylov_run(Krylov *k)
{
    const StopReason reason = method_at(k->options->method)->run(k);
    k->backend->ops->graph_release(k->backend, k->graph);
    k->graph = NULL;
    k->ahead = 0;
    return reason;
}

void krylov_residual(Krylov *k, LinearOperator a, double *r)
{
    linear_operator_apply(a, k->x, r);
    krylov_combine(k, &(Combination){.out = r,
                                     .terms = {{k->b, TIMES(k->scale)}, {r, TIMES(-k->scale)}},
                                     .dots = {{SCALAR_NORM, NULL}}});
}

void krylov_apply(Krylov *k, const double *v, double *z, double *w)
{
    if (k->uses_eisenstat) {
        k->eisenstat->apply(k->m.context, v, z, w);
        return;
    }
    linear_operator_apply(k->m, v, z);
    linear_operator_apply(k->a, z, w);
}

bool krylov_must_stop(const Krylov *k) { return k->stalled || is_cancelled() || k->backend->failure != BACKEND_OK; }

bool krylov_begin_section(Krylov *k)
{
    return stream_section_begin(k->team, k->backend, k->capturable && !krylov_must_stop(k));
}

/* Copies scalars to the host. */
static void fetch(Krylov *k, int first, int count)
{
    Backend *backend = k->backend;
    backend->ops->copy(backend, k->space->exchange, device_scalar(k, first), (size_t)count * scalar_size(k));
    if (in_stream_section(k->team))
        stream_section_end(k->team, backend);
    else if (k->wait)
        k->wait(k);
    else
        backend->ops->wait(backend);
    k->stalled |= k->m.stalled && k->m.stalled(k->m.context);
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
    if (k->team->size == 1)
        return;
    const int numbers = count * (k->is_complex ? 2 : 1);
    if (in_stream_section(k->team)) {
        stream_sum(k->team, device_scalar(k, first), numbers);
        return;
    }
    fetch(k, first, count);
    /* The stop flag is summed with the scalars, so that agreeing on it costs no message. */
    space->exchange[numbers] = krylov_must_stop(k);
    MPI_Allreduce(MPI_IN_PLACE, space->exchange, numbers + 1, MPI_DOUBLE, MPI_SUM, k->team->comm);
    k->interrupted |= space->exchange[numbers] > 0;
    remember_fetched(k, first, count);
    k->backend->ops->copy(k->backend, device_scalar(k, first), space->exchange, (size_t)count * scalar_size(k));
}

void krylov_combine(Krylov *k, const Combination *combination)
{
    Combination typed = *combination;
    typed.is_complex = k->is_complex;
    typed.skip_slot = k->skip_slot;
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

Number *krylov_fetch(Krylov *k, int end)
{
    fetch(k, 0, end);
    remember_fetched(k, 0, end);
    return k->space->known;
}

const Number *krylov_read(Krylov *k, int end)
{
    if (k->team->size == 1 || in_stream_section(k->team))
        krylov_fetch(k, end);
    if (k->team->size == 1)
        k->interrupted |= krylov_must_stop(k);
    return k->space->known;
}

double krylov_norm(Krylov *k, int slot) { return sqrt(creal(krylov_read(k, slot + 1)[slot])); }

double krylov_largest(const Krylov *k, const double *vector)
{
    return team_max(k->team, k->backend->ops->check_finite(k->backend, vector, false, k->n).largest);
}

void krylov_orthogonalise(Krylov *k, const Basis *basis, double *w, int slot)
{
    k->backend->ops->multi_dot(k->backend, k->n, basis, w, device_scalar(k, slot + 1));
    krylov_sum_over_ranks(k, slot + 1, basis->count);
    k->backend->ops->multi_axpy(k->backend, k->n, basis, -1, device_scalar(k, slot + 1), w, device_scalar(k, slot));
}

bool krylov_continue(Krylov *k, double residual_norm, const double *r)
{
    k->iterations++;
    if (k->has_converged ? k->has_converged(k, residual_norm, r) : residual_norm <= k->target)
        k->why = REASON_CONVERGED;
    else if (!isfinite(residual_norm))
        k->why = REASON_NOT_FINITE;
    else if (residual_norm > k->diverged)
        k->why = REASON_DIVERGED;
    else if (!k->ahead && (k->interrupted || k->iterations >= k->limit))
        k->why = REASON_MAX_ITERATIONS;
    else
        return true;
    return false;
}
