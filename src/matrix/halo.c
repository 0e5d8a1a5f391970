#include "src/matrix/halo.h"

#include "src/base/cancel_broadcast.h"
#include "src/base/stream_comm.h"

enum { HALO_TAG = 1 };

/* Needs halo->plan. `source` has the position of each item that this rank sends. */
static Status make_buffers(Arena *arena, const int32_t *source, Halo *halo, Error *err)
{
    Backend *backend = arena->backend;
    const Team *team = halo->plan.team;
    const int64_t sent = halo->plan.received, count = halo->ghosts, n = halo->block_size;
    if (halo->plan.is_local)
        return STATUS_OK;
    halo->requests = arena_host(arena, 2 * (int64_t)team->size, sizeof(MPI_Request));
    halo->pack =
        (GatherMap){.count = sent, .width = (int)n, .source = arena_upload(arena, source, sent, sizeof *source)};
    halo->outgoing = DEVICE_ARRAY(arena, double, sent *n);
    halo->incoming = DEVICE_ARRAY(arena, double, count *n);
    halo->outgoing_mpi = mpi_reaches(backend) ? halo->outgoing : arena_pinned(arena, sent * n, sizeof(double));
    halo->incoming_mpi = mpi_reaches(backend) ? halo->incoming : arena_pinned(arena, count * n, sizeof(double));
    return team_check(team, backend, err);
}

Status halo_create(Arena *arena, const Distribution *d, int32_t count, const int64_t *wanted, int32_t *place,
                   Halo *halo, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    Arena scratch = arena_on(backend);
    *halo = (Halo){.backend = backend, .block_size = d->block_size, .ghosts = count};
    int *owner;
    TRY(row_owners(&scratch, d, count, wanted, &owner, err));
    TRY(exchange_plan_create(arena, d->team, count, owner, &halo->plan, err));
    const int64_t *asked = exchange_forward(&halo->plan, &scratch, wanted, sizeof *wanted, err);
    TRY(asked ? STATUS_OK : err->status);

    const int64_t sent = halo->plan.received;
    int32_t *source = HOST_ARRAY(&scratch, int32_t, sent);
    halo->global = HOST_ARRAY(arena, int64_t, count);
    TRY(team_check(d->team, backend, err));
    if (halo->plan.is_local)
        goto done;
    for (int32_t ghost = 0; ghost < count; ghost++) {
        place[halo->plan.order[ghost]] = ghost;
        halo->global[ghost] = wanted[halo->plan.order[ghost]];
    }
    for (int64_t k = 0; k < sent; k++)
        source[k] = local_row(d, asked[k]);
    TRY(make_buffers(arena, source, halo, err));
done:
    arena_free(&scratch);
    return rc;
}

Status halo_of_items(Arena *arena, const Team *team, int width, int32_t count, const int *owner,
                     const int32_t *position, Halo *halo, const int32_t **send_indices, Error *err)
{
    Status rc = STATUS_OK;
    *halo = (Halo){.backend = arena->backend, .block_size = width, .ghosts = count};
    TRY(exchange_plan_create(arena, team, count, owner, &halo->plan, err));
    const int32_t *asked = exchange_forward(&halo->plan, arena, position, sizeof *position, err);
    TRY(asked ? make_buffers(arena, asked, halo, err) : err->status);
    if (send_indices)
        *send_indices = asked;
done:
    return rc;
}

int halo_neighbours(const Halo *halo)
{
    const ExchangePlan *plan = &halo->plan;
    int count = 0;
    for (int rank = 0; !plan->is_local && rank < plan->team->size; rank++)
        count += plan->send_start[rank + 1] > plan->send_start[rank];
    return count;
}

static void start_messages(Halo *halo)
{
    const ExchangePlan *plan = &halo->plan;
    const int64_t n = halo->block_size;
    halo->request_count = 0;
    for (int rank = 0; rank < plan->team->size; rank++) {
        const int64_t *in = plan->send_start + rank, *out = plan->receive_start + rank;
        if (in[1] > in[0])
            MPI_Irecv(halo->incoming_mpi + in[0] * n, (int)((in[1] - in[0]) * n), MPI_DOUBLE, rank, HALO_TAG,
                      plan->team->comm, &halo->requests[halo->request_count++]);
        if (out[1] > out[0])
            MPI_Isend(halo->outgoing_mpi + out[0] * n, (int)((out[1] - out[0]) * n), MPI_DOUBLE, rank, HALO_TAG,
                      plan->team->comm, &halo->requests[halo->request_count++]);
    }
}

void halo_begin(Halo *halo, const double *x)
{
    Backend *backend = halo->backend;
    if (halo->plan.is_local)
        return;
    backend->ops->gather(backend, &halo->pack, x, false, halo->outgoing);
    if (in_stream_section(halo->plan.team)) {
        const StreamComm *comm = halo->plan.team->stream;
        comm->ops->exchange_begin(comm->gpu, &(GpuExchange){halo->block_size, halo->plan.receive_start,
                                                            halo->plan.send_start, halo->outgoing, halo->incoming});
        return;
    }
    if (halo->outgoing_mpi != halo->outgoing)
        backend->ops->copy(backend, halo->outgoing_mpi, halo->outgoing,
                           (size_t)halo->pack.count * halo->block_size * sizeof(double));
    backend->ops->event_record(backend);
    /* A GPU gets its overlapping work queued first; on the CPU that work keeps this thread busy. */
    if (!backend->is_gpu)
        start_messages(halo);
}

void halo_end(Halo *halo)
{
    Backend *backend = halo->backend;
    if (halo->plan.is_local)
        return;
    if (in_stream_section(halo->plan.team)) {
        halo->plan.team->stream->ops->exchange_end(halo->plan.team->stream->gpu);
        return;
    }
    backend->ops->event_wait(backend);
    if (backend->is_gpu)
        start_messages(halo);
    cancellable_waitall(halo->request_count, halo->requests);
    if (halo->incoming_mpi != halo->incoming)
        backend->ops->copy(backend, halo->incoming, halo->incoming_mpi,
                           (size_t)halo->ghosts * halo->block_size * sizeof(double));
}
