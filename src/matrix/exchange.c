#include "src/matrix/exchange.h"

#include "kernels/cancellation.h"

#include <inttypes.h>
#include <string.h>

static Status check_share(const Team *team, int64_t count, Error *err)
{
    if (count < INT32_MAX)
        return STATUS_OK;
    return fail(err, STATUS_NO_MEMORY, "rank %d would hold %" PRId64 " entries, and the limit is %d; use more ranks",
                team->rank, count, INT32_MAX - 1);
}

Status exchange_plan_create(Arena *arena, const Team *team, int64_t count, const int *destination, ExchangePlan *plan,
                            Error *err)
{
    Status rc = STATUS_OK;
    int64_t leaving = 0;
    for (int64_t i = 0; destination && i < count; i++)
        leaving += destination[i] != team->rank;
    *plan = (ExchangePlan){.team = team, .sent = count, .received = count, .is_local = team_total(team, leaving) == 0};
    TRY(team_agree(team, check_share(team, count, err), err));
    plan->send_start = HOST_ARRAY(arena, int64_t, team->size + 1);
    plan->receive_start = HOST_ARRAY(arena, int64_t, team->size + 1);
    plan->order = plan->is_local ? NULL : HOST_ARRAY(arena, int32_t, count);
    int64_t *next = HOST_ARRAY(arena, int64_t, team->size);
    TRY(team_check(team, arena->backend, err));
    if (plan->is_local)
        goto done;

    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        plan->send_start[1 + (destination ? destination[i] : team->rank)]++;
    MPI_Alltoall(plan->send_start + 1, 1, MPI_INT64_T, plan->receive_start + 1, 1, MPI_INT64_T, team->comm);
    for (int rank = 0; rank < team->size; rank++) {
        next[rank] = plan->send_start[rank];
        plan->send_start[rank + 1] += plan->send_start[rank];
        plan->receive_start[rank + 1] += plan->receive_start[rank];
    }
    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        plan->order[next[destination ? destination[i] : team->rank]++] = (int32_t)i;
    plan->received = plan->receive_start[team->size];
    TRY(team_agree(team, check_share(team, plan->received, err), err));
done:
    return rc;
}

/* Pairwise, in pieces, since MPI counts in int. */
static void exchange(const Team *team, size_t item_size, const char *out, const int64_t *out_start, char *in,
                     const int64_t *in_start)
{
    const int64_t piece = 1 << 30, size = (int64_t)item_size;
    for (int shift = 0; shift < team->size; shift++) {
        const int to = (team->rank + shift) % team->size, from = (team->rank - shift + team->size) % team->size;
        int64_t sent = out_start[to] * size, received = in_start[from] * size;
        const int64_t send_end = out_start[to + 1] * size, receive_end = in_start[from + 1] * size;
        while (sent < send_end || received < receive_end) {
            const int sending = (int)(send_end - sent < piece ? send_end - sent : piece);
            const int receiving = (int)(receive_end - received < piece ? receive_end - received : piece);
            MPI_Sendrecv(out + sent, sending, MPI_BYTE, sending ? to : MPI_PROC_NULL, 0, in + received, receiving,
                         MPI_BYTE, receiving ? from : MPI_PROC_NULL, 0, team->comm, MPI_STATUS_IGNORE);
            sent += sending;
            received += receiving;
        }
    }
}

const void *exchange_forward(const ExchangePlan *plan, Arena *arena, const void *items, size_t item_size, Error *err)
{
    static const int64_t nothing;
    if (plan->is_local)
        return items ? items : &nothing;
    char *arrived = arena_host(arena, plan->received, item_size), *sorted = arena_host(arena, plan->sent, item_size);
    for (int64_t i = 0; sorted && i < plan->sent && not_cancelled(i); i++)
        memcpy(sorted + i * item_size, (const char *)items + plan->order[i] * item_size, item_size);
    if (team_check(plan->team, arena->backend, err) != STATUS_OK)
        return NULL;
    exchange(plan->team, item_size, sorted, plan->send_start, arrived, plan->receive_start);
    arena_drop(arena, sorted);
    return arrived;
}

Status exchange_back(const ExchangePlan *plan, Backend *backend, const void *answers, size_t item_size, void *out,
                     Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(backend);
    if (plan->is_local) {
        if (plan->sent)
            memcpy(out, answers, (size_t)plan->sent * item_size);
        return STATUS_OK;
    }
    char *sorted = arena_host(&scratch, plan->sent, item_size);
    TRY(team_check(plan->team, backend, err));
    exchange(plan->team, item_size, answers, plan->receive_start, sorted, plan->send_start);
    for (int64_t i = 0; i < plan->sent; i++)
        memcpy((char *)out + plan->order[i] * item_size, sorted + i * item_size, item_size);
done:
    arena_free(&scratch);
    return rc;
}

Status offsets_create(Arena *arena, const Team *team, int64_t count, int64_t **offsets, Error *err)
{
    *offsets = HOST_ARRAY(arena, int64_t, team->size + 1);
    const Status rc = team_check(team, arena->backend, err);
    if (rc != STATUS_OK)
        return rc;
    MPI_Allgather(&count, 1, MPI_INT64_T, *offsets + 1, 1, MPI_INT64_T, team->comm);
    for (int rank = 0; rank < team->size; rank++)
        (*offsets)[rank + 1] += (*offsets)[rank];
    return STATUS_OK;
}

int rank_holding(const int64_t *offsets, int ranks, int64_t index)
{
    int low = 0, high = ranks - 1;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (index < offsets[middle + 1])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

Status distributed_lookup(Arena *arena, const Team *team, const int64_t *offsets, const int *table, int64_t count,
                          const int64_t *keys, int **answers, Error *err)
{
    *answers = distributed_lookup_items(arena, team, offsets, table, sizeof *table, count, keys, err);
    return *answers ? STATUS_OK : err->status;
}

void *distributed_lookup_items(Arena *arena, const Team *team, const int64_t *offsets, const void *table,
                               size_t item_size, int64_t count, const int64_t *keys, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    void *answers = arena_host(arena, count, item_size);
    int *holder = HOST_ARRAY(&scratch, int, count);
    TRY(team_check(team, arena->backend, err));
    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        holder[i] = rank_holding(offsets, team->size, keys[i]);
    ExchangePlan plan;
    TRY(exchange_plan_create(&scratch, team, count, holder, &plan, err));
    arena_drop(&scratch, holder);
    const int64_t *asked = exchange_forward(&plan, &scratch, keys, sizeof *keys, err);
    TRY(asked ? STATUS_OK : err->status);
    char *found = arena_host(&scratch, plan.received, item_size);
    TRY(team_check(team, arena->backend, err));
    for (int64_t i = 0; i < plan.received; i++)
        memcpy(found + i * item_size, (const char *)table + (asked[i] - offsets[team->rank]) * item_size, item_size);
    TRY(exchange_back(&plan, arena->backend, found, item_size, answers, err));
done:
    arena_free(&scratch);
    return rc == STATUS_OK ? answers : NULL;
}
