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

Status exchange_plan_create(Arena *arena, const Team *team, int64_t count, const int *destination, ExchangePlan *route,
                            Error *err)
{
    Status rc = STATUS_OK;
    int64_t leaving = 0;
    for (int64_t i = 0; destination && i < count; i++)
        leaving += destination[i] != team->rank;
    *route = (ExchangePlan){.team = team, .sent = count, .received = count, .stays = team_total(team, leaving) == 0};
    TRY(team_agree(team, check_share(team, count, err), err));
    route->send_start = HOST_ARRAY(arena, int64_t, team->size + 1);
    route->receive_start = HOST_ARRAY(arena, int64_t, team->size + 1);
    route->order = route->stays ? NULL : HOST_ARRAY(arena, int32_t, count);
    int64_t *next = HOST_ARRAY(arena, int64_t, team->size);
    TRY(team_check(team, arena->backend, err));
    if (route->stays)
        goto done;

    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        route->send_start[1 + (destination ? destination[i] : team->rank)]++;
    MPI_Alltoall(route->send_start + 1, 1, MPI_INT64_T, route->receive_start + 1, 1, MPI_INT64_T, team->comm);
    for (int rank = 0; rank < team->size; rank++) {
        next[rank] = route->send_start[rank];
        route->send_start[rank + 1] += route->send_start[rank];
        route->receive_start[rank + 1] += route->receive_start[rank];
    }
    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        route->order[next[destination ? destination[i] : team->rank]++] = (int32_t)i;
    route->received = route->receive_start[team->size];
    TRY(team_agree(team, check_share(team, route->received, err), err));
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

const void *exchange_forward(const ExchangePlan *route, Arena *arena, const void *items, size_t item_size, Error *err)
{
    static const int64_t nothing;
    if (route->stays)
        return items ? items : &nothing;
    char *arrived = arena_host(arena, route->received, item_size), *sorted = arena_host(arena, route->sent, item_size);
    for (int64_t i = 0; sorted && i < route->sent && not_cancelled(i); i++)
        memcpy(sorted + i * item_size, (const char *)items + route->order[i] * item_size, item_size);
    if (team_check(route->team, arena->backend, err) != STATUS_OK)
        return NULL;
    exchange(route->team, item_size, sorted, route->send_start, arrived, route->receive_start);
    arena_drop(arena, sorted);
    return arrived;
}

Status exchange_back(const ExchangePlan *route, Backend *backend, const void *answers, size_t item_size, void *out,
                     Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(backend);
    if (route->stays) {
        if (route->sent)
            memcpy(out, answers, (size_t)route->sent * item_size);
        return STATUS_OK;
    }
    char *sorted = arena_host(&scratch, route->sent, item_size);
    TRY(team_check(route->team, backend, err));
    exchange(route->team, item_size, answers, route->receive_start, sorted, route->send_start);
    for (int64_t i = 0; i < route->sent; i++)
        memcpy((char *)out + route->order[i] * item_size, sorted + i * item_size, item_size);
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
    *answers = look_up_items(arena, team, offsets, table, sizeof *table, count, keys, err);
    return *answers ? STATUS_OK : err->status;
}

void *look_up_items(Arena *arena, const Team *team, const int64_t *offsets, const void *table, size_t item_size,
                    int64_t count, const int64_t *keys, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    void *answers = arena_host(arena, count, item_size);
    int *holder = HOST_ARRAY(&scratch, int, count);
    TRY(team_check(team, arena->backend, err));
    for (int64_t i = 0; i < count && not_cancelled(i); i++)
        holder[i] = rank_holding(offsets, team->size, keys[i]);
    ExchangePlan route;
    TRY(exchange_plan_create(&scratch, team, count, holder, &route, err));
    arena_drop(&scratch, holder);
    const int64_t *asked = exchange_forward(&route, &scratch, keys, sizeof *keys, err);
    TRY(asked ? STATUS_OK : err->status);
    char *found = arena_host(&scratch, route.received, item_size);
    TRY(team_check(team, arena->backend, err));
    for (int64_t i = 0; i < route.received; i++)
        memcpy(found + i * item_size, (const char *)table + (asked[i] - offsets[team->rank]) * item_size, item_size);
    TRY(exchange_back(&route, arena->backend, found, item_size, answers, err));
done:
    arena_free(&scratch);
    return rc == STATUS_OK ? answers : NULL;
}
