#include "src/server/rank/staging.h"

#include "src/server/rank/link.h"

#include <inttypes.h>
#include <string.h>

static int team_rank(const Rank *rank, const Command *command) { return rank->world.rank - command->first; }

/* The member whose shared buffer holds this rank's whole share contiguously, so that no copy is needed; or -1. */
static int sole_buffer_member(const Command *command, Kd__Role role, int rank, Span *span)
{
    const int64_t share = command_bytes(command, role, command_share(command, role, rank));
    for (int member = 0; member < command->members; member++) {
        const Overlap overlap = command_overlap(command, role, member, rank);
        int64_t done = 0;
        if (place_is_buffer(command_parts(command, role)[member].place) && overlap_next(&overlap, share, &done, span) &&
            span->bytes == share)
            return member;
    }
    return -1;
}

static Status find_part(Rank *rank, const Command *command, Kd__Role role, int member, bool pin, PartMemory *found,
                        Error *err)
{
    const Part *part = &command_parts(command, role)[member];
    return buffers_find(rank->buffers, part, command_bytes(command, role, part->items), pin, found, err);
}

/* Gives the rank's share in a client's buffer, or NULL if it needs a staging area. Kernels may read device memory in
 * place, so that must be on the rank's own GPU, and aligned as its allocations are. */
static Status find_in_place(Rank *rank, const Command *command, Kd__Role role, char **share, Error *err)
{
    enum { GPU_ALIGNMENT = 256 };
    Span span;
    PartMemory part;
    const int member = sole_buffer_member(command, role, team_rank(rank, command), &span);
    *share = NULL;
    if (member < 0)
        return STATUS_OK;
    if (find_part(rank, command, role, member, command->on_gpu, &part, err) != STATUS_OK)
        return err->status;
    char *first = part.memory + span.client_offset;
    if (command_parts(command, role)[member].place == KD__PLACE__BUFFER ||
        (part.on_own_gpu && command_stages_on_gpu(command, role) && (uintptr_t)first % GPU_ALIGNMENT == 0))
        *share = first;
    return STATUS_OK;
}

static Status allocate_area(Rank *rank, const Command *command, Kd__Role role, Area *area, Error *err)
{
    char *in_place;
    if (find_in_place(rank, command, role, &in_place, err) != STATUS_OK)
        return err->status;
    const int64_t bytes =
        in_place ? 0 : command_bytes(command, role, command_share(command, role, team_rank(rank, command)));
    if (!in_place && command_stages_on_gpu(command, role))
        return store_allocate_on_gpu(&rank->store, area, bytes, err);
    /* A creation's areas are read once, so pinning them would not pay. */
    return store_resize(&rank->store, area, bytes, command->on_gpu && !command->creates, err);
}

static Status allocate_areas(Rank *rank, const Command *command, ResidentMatrix **out, Error *err)
{
    Status rc = STATUS_OK;
    ResidentMatrix *resident = store_find(&rank->store, command->stage);
    if (!command->creates && !command->exceeds_matrix && !store_find(&rank->store, command->matrix))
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
    return team_agree(platform_span_team(rank->platform, command_span(command)),
                      allocate_areas(rank, command, resident, err), err);
}

static void copy_span(Kd__Role role, char *share, char *part, const Span *span)
{
    if (role_is_output(role))
        memcpy(part + span->client_offset, share + span->rank_offset, (size_t)span->bytes);
    else
        memcpy(share + span->rank_offset, part + span->client_offset, (size_t)span->bytes);
}

static Status copy_device_span(const Rank *rank, Kd__Role role, char *share, char *part, const Span *span, Error *err)
{
    Backend *gpu;
    char *own = share + span->rank_offset, *clients = part + span->client_offset;
    const bool output = role_is_output(role);
    if (platform_backend(rank->platform, true, &gpu, err) != STATUS_OK)
        return err->status;
    gpu->ops->copy(gpu, output ? clients : own, output ? own : clients, (size_t)span->bytes);
    return backend_status(gpu, err);
}

/* Copies between the staging area and the members' shared buffers. If `share` is NULL, only validates the buffers. */
static Status copy_shared_parts(Rank *rank, const Command *command, Kd__Role role, char *share, Error *err)
{
    Status rc = STATUS_OK;
    for (int member = 0; member < command->members; member++) {
        const Overlap overlap = command_overlap(command, role, member, team_rank(rank, command));
        const Kd__Place place = command_parts(command, role)[member].place;
        if (!place_is_buffer(place) || overlap_bytes(&overlap) == 0)
            continue;
        PartMemory part;
        Span span;
        TRY(find_part(rank, command, role, member, false, &part, err));
        for (int64_t done = 0; share && overlap_next(&overlap, INT64_MAX, &done, &span);)
            if (place == KD__PLACE__BUFFER)
                copy_span(role, share, part.memory, &span);
            else
                TRY(copy_device_span(rank, role, share, part.memory, &span, err));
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
        return fail(err, STATUS_BAD_INPUT, "rank %d received %" PRId64 " bytes of the %s, not %" PRId64,
                    command->first + rank, received, role_name(role), expected);
    return STATUS_OK;
}

static Status find_share(Rank *rank, const Command *command, Kd__Role role, Shares *shares, Error *err)
{
    Status rc = STATUS_OK;
    const Area *area = &shares->stage->areas[role];
    TRY(find_in_place(rank, command, role, &shares->array[role], err));
    if (area->bytes != (shares->array[role]
                            ? 0
                            : command_bytes(command, role, command_share(command, role, team_rank(rank, command)))))
        return fail(err, STATUS_BAD_INPUT, "the buffer of the %s has been replaced during its job", role_name(role));
    if (shares->array[role])
        return STATUS_OK;
    /* A rank without rows still passes a pointer, since NULL would mean that the job has no such array. */
    shares->array[role] = area->memory ? area->memory : rank->chunk;
    if (!role_is_output(role))
        TRY(check_streams(command, role, team_rank(rank, command), area, err));
    TRY(copy_shared_parts(rank, command, role, role_is_output(role) ? NULL : area->memory, err));
done:
    return rc;
}

static void transfer_span(const Rank *rank, char *bytes, const Span *span, int peer, bool sending)
{
    if (sending)
        link_send(rank, bytes, span->bytes, peer, TAG_BYTES);
    else
        link_receive(rank, bytes, span->bytes, peer, TAG_BYTES);
}

/* Inline parts are on rank 0, which exchanges them with each rank in turn. It sends inputs without asking, so a job
 * that has failed drops them: its `share` is NULL. */
static void move_inline_part(const Rank *rank, const Task *task, Kd__Role role, int member, char *share)
{
    const Command *command = task->command;
    const int me = rank->world.rank;
    const bool output = role_is_output(role);
    char *part = NULL;
    if (me == 0)
        part = output ? task->payloads[member].out
                      : task->payloads[member].in + command_parts(command, role)[member].offset;
    const RankSpan holders = me == 0 ? command_span(command) : (RankSpan){me, me + 1};
    for (int holder = holders.first; holder < holders.end; holder++) {
        const Overlap overlap = command_overlap(command, role, member, holder - command->first);
        Span span;
        for (int64_t done = 0; overlap_next(&overlap, WIRE_CHUNK_BYTES, &done, &span);) {
            if (me != 0)
                transfer_span(rank, share ? share + span.rank_offset : rank->chunk, &span, 0, output);
            else if (holder != 0)
                transfer_span(rank, part + span.client_offset, &span, holder, !output);
            else if (share)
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

void staging_serve_inline(const Rank *rank, const Task *task, bool output)
{
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (command_has(task->command, role) && role_is_output(role) == output)
            move_inline_parts(rank, task, role, NULL);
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

Status staging_collect(Rank *rank, Task *task, Status earlier, Shares *shares)
{
    const Command *command = task->command;
    *shares = (Shares){0};
    const Status mine = earlier == STATUS_OK ? find_shares(rank, command, shares, &task->outcome) : earlier;
    const Status rc = team_agree(platform_span_team(rank->platform, command_span(command)), mine, &task->outcome);
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (command_has(command, role) && !role_is_output(role))
            move_inline_parts(rank, task, role, rc == STATUS_OK ? shares->array[role] : NULL);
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

/* Only a copy to a device buffer can fail, so only then must the ranks agree. */
static bool delivers_to_device(const Command *command)
{
    bool any = false;
    for (int member = 0; member < command->members; member++)
        any |= command_parts(command, KD__ROLE__SOLUTION)[member].place == KD__PLACE__DEVICE_BUFFER;
    return any;
}

Status staging_deliver(Rank *rank, Task *task, const Shares *shares)
{
    const Command *command = task->command;
    const Kd__Role role = KD__ROLE__SOLUTION;
    const Area *area = &shares->stage->areas[role];
    if (command->first > 0 && rank->world.rank == command->first)
        link_send_notice(rank, task, NOTICE_OUTPUT);
    move_inline_parts(rank, task, role, shares->array[role]);
    /* staging_collect has found the buffers, and none is unmapped during a job. */
    Status rc = area->bytes > 0 ? copy_shared_parts(rank, command, role, area->memory, &task->outcome) : STATUS_OK;
    if (delivers_to_device(command))
        rc = team_agree(platform_span_team(rank->platform, command_span(command)), rc, &task->outcome);
    store_set_access(&rank->store, shares->stage, command->ticket, ACCESS_GET);
    return rc;
}
