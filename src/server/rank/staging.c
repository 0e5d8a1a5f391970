#include "src/server/rank/staging.h"

#include <inttypes.h>
#include <string.h>

/* The member whose shared buffer holds this rank's whole share contiguously, so that no copy is needed; or -1. */
static int sole_buffer_member(const Command *command, Kd__Role role, int rank, Span *span)
{
    const int64_t share = command_bytes(command, role, command_share(command, role, rank));
    for (int member = 0; member < command->members; member++) {
        const Overlap overlap = command_overlap(command, role, member, rank);
        int64_t done = 0;
        if (command_parts(command, role)[member].place == KD__PLACE__BUFFER &&
            overlap_next(&overlap, share, &done, span) && span->bytes == share)
            return member;
    }
    return -1;
}

static Status allocate_area(Rank *rank, const Command *command, Kd__Role role, Area *area, Error *err)
{
    const int me = rank->world.rank;
    Span span;
    if (command_stages_on_gpu(command, role))
        return store_allocate_on_gpu(&rank->store, area, command_bytes(command, role, command_share(command, role, me)),
                                     err);
    const bool in_place = sole_buffer_member(command, role, me, &span) >= 0;
    const int64_t bytes = in_place ? 0 : command_bytes(command, role, command_share(command, role, me));
    /* A creation's areas are read once, so pinning them would not pay. */
    return store_resize(&rank->store, area, bytes, command->on_gpu && !command->creates, err);
}

static Status allocate_areas(Rank *rank, const Command *command, ResidentMatrix **out, Error *err)
{
    Status rc = STATUS_OK;
    ResidentMatrix *resident = store_find(&rank->store, command->stage);
    if (!command->creates && !store_find(&rank->store, command->matrix))
        return fail(err, STATUS_BAD_INPUT, "the matrix has been released");
    if (!resident)
        TRY(store_add(&rank->store, command->stage, &resident, err));
    store_set_access(&rank->store, resident, 0, ACCESS_NONE);
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        Area *area = &resident->areas[role];
        if (area_is_on_gpu(area))
            store_clear(&rank->store, area);
        area->bytes = 0;
        if (command_has(command, role))
            TRY(allocate_area(rank, command, role, area, err));
    }
    store_set_access(&rank->store, resident, command->ticket, ACCESS_PUT);
    *out = resident;
done:
    return rc;
}

Status staging_prepare(Rank *rank, const Command *command, ResidentMatrix **resident, Error *err)
{
    return team_agree(platform_team(rank->platform, command->ranks), allocate_areas(rank, command, resident, err), err);
}

static void copy_span(Kd__Role role, char *share, char *part, const Span *span)
{
    if (role_is_output(role))
        memcpy(part + span->client_offset, share + span->rank_offset, (size_t)span->bytes);
    else
        memcpy(share + span->rank_offset, part + span->client_offset, (size_t)span->bytes);
}

static Status find_part(Rank *rank, const Command *command, Kd__Role role, int member, bool pin, char **memory,
                        Error *err)
{
    const Part *part = &command_parts(command, role)[member];
    return buffers_find(rank->buffers, part, command_bytes(command, role, part->items), pin, memory, err);
}

/* Copies between the staging area and the members' shared buffers. If `share` is NULL, only validates the buffers. */
static Status copy_shared_parts(Rank *rank, const Command *command, Kd__Role role, char *share, Error *err)
{
    Status rc = STATUS_OK;
    for (int member = 0; member < command->members; member++) {
        const Overlap overlap = command_overlap(command, role, member, rank->world.rank);
        if (command_parts(command, role)[member].place != KD__PLACE__BUFFER || overlap_bytes(&overlap) == 0)
            continue;
        char *part;
        Span span;
        TRY(find_part(rank, command, role, member, false, &part, err));
        for (int64_t done = 0; share && overlap_next(&overlap, INT64_MAX, &done, &span);)
            copy_span(role, share, part, &span);
    }
done:
    return rc;
}

static Status check_streams(const Command *command, Kd__Role role, int rank, const Area *area, Error *err)
{
    int64_t expected = 0;
    for (int member = 0; member < command->members; member++) {
        const Overlap overlap = command_overlap(command, role, member, rank);
        expected += command_parts(command, role)[member].place == KD__PLACE__STREAM ? overlap_bytes(&overlap) : 0;
    }
    const int64_t received = area->received;
    if (received != expected)
        return fail(err, STATUS_BAD_INPUT, "rank %d received %" PRId64 " bytes of the %s, not %" PRId64, rank, received,
                    role_name(role), expected);
    return STATUS_OK;
}

static Status find_share(Rank *rank, const Command *command, Kd__Role role, Shares *shares, Error *err)
{
    Status rc = STATUS_OK;
    const Area *area = &shares->stage->areas[role];
    Span span;
    const int member = sole_buffer_member(command, role, rank->world.rank, &span);
    if (member >= 0) {
        TRY(find_part(rank, command, role, member, command->on_gpu, &shares->array[role], err));
        shares->array[role] += span.client_offset;
        return STATUS_OK;
    }
    /* A rank without rows still passes a pointer, since NULL would mean that the job has no such array. */
    shares->array[role] = area->memory ? area->memory : rank->chunk;
    if (!role_is_output(role))
        TRY(check_streams(command, role, rank->world.rank, area, err));
    TRY(copy_shared_parts(rank, command, role, role_is_output(role) ? NULL : area->memory, err));
done:
    return rc;
}

static void transfer_span(const Rank *rank, char *bytes, const Span *span, int peer, bool sending)
{
    if (sending)
        MPI_Send(bytes, (int)span->bytes, MPI_BYTE, peer, TAG_BYTES, rank->world.comm);
    else
        MPI_Recv(bytes, (int)span->bytes, MPI_BYTE, peer, TAG_BYTES, rank->world.comm, MPI_STATUS_IGNORE);
}

/* Inline parts are on rank 0, which exchanges them with each rank in turn. */
static void move_inline_part(const Rank *rank, const Task *task, Kd__Role role, int member, char *share)
{
    const Command *command = task->command;
    const int me = rank->world.rank;
    const bool output = role_is_output(role);
    char *part = NULL;
    if (me == 0)
        part = output ? task->payloads[member].out
                      : task->payloads[member].in + command_parts(command, role)[member].offset;
    for (int holder = me; holder < (me == 0 ? command->ranks : me + 1); holder++) {
        const Overlap overlap = command_overlap(command, role, member, holder);
        Span span;
        for (int64_t done = 0; overlap_next(&overlap, WIRE_CHUNK_BYTES, &done, &span);) {
            if (me != 0)
                transfer_span(rank, share + span.rank_offset, &span, 0, output);
            else if (holder != 0)
                transfer_span(rank, part + span.client_offset, &span, holder, !output);
            else
                copy_span(role, share, part, &span);
        }
    }
}

static void move_inline_parts(const Rank *rank, const Task *task, Kd__Role role, char *share)
{
    for (int member = 0; member < task->command->members; member++) {
        const Part *part = &command_parts(task->command, role)[member];
        if (part->place == KD__PLACE__INLINE && part->items.count > 0)
            move_inline_part(rank, task, role, member, share);
    }
}

static Status find_shares(Rank *rank, const Command *command, Shares *shares, Error *err)
{
    Status rc = STATUS_OK;
    shares->stage = store_find(&rank->store, command->stage);
    if (!shares->stage || shares->stage->ticket != command->ticket)
        TRY(allocate_areas(rank, command, &shares->stage, err));
    store_set_access(&rank->store, shares->stage, 0, ACCESS_NONE);
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (command_has(command, role))
            TRY(find_share(rank, command, role, shares, err));
done:
    return rc;
}

Status staging_collect(Rank *rank, Task *task, Shares *shares)
{
    const Command *command = task->command;
    *shares = (Shares){0};
    const Status mine = find_shares(rank, command, shares, &task->outcome);
    const Status rc = team_agree(platform_team(rank->platform, command->ranks), mine, &task->outcome);
    for (Kd__Role role = 0; role < ROLE_END && rc == STATUS_OK; role++)
        if (command_has(command, role) && !role_is_output(role))
            move_inline_parts(rank, task, role, shares->array[role]);
    return rc;
}

/* Many matrices are never updated, so areas on the host are kept only from the first update on. */
void staging_free_inputs(Rank *rank, const Command *command, const Shares *shares)
{
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        Area *area = &shares->stage->areas[role];
        if (!role_is_output(role) && (command->creates || area_is_on_gpu(area)))
            store_clear(&rank->store, area);
    }
}

void staging_deliver(Rank *rank, Task *task, const Shares *shares)
{
    const Command *command = task->command;
    const Kd__Role role = KD__ROLE__SOLUTION;
    const Area *area = &shares->stage->areas[role];
    move_inline_parts(rank, task, role, shares->array[role]);
    if (area->bytes > 0) /* staging_collect has found the buffers, and none is unmapped during a job */
        copy_shared_parts(rank, command, role, area->memory, &task->outcome);
    store_set_access(&rank->store, shares->stage, command->ticket, ACCESS_GET);
    /* No member may get its reply before every rank has written its share. */
    MPI_Barrier(platform_team(rank->platform, command->ranks)->comm);
}
