#include "src/system/mirror.h"

#include "src/system/system_impl.h"

#include <string.h>
#include <sys/param.h>

enum { TAG_MIRROR = 73, MESSAGE_BYTES = 1 << 30 };

static void pass_bytes(const Team *team, int peer, bool sending, void *bytes, int64_t count)
{
    for (int64_t done = 0; done < count; done += MESSAGE_BYTES) {
        const int part = (int)MIN(count - done, MESSAGE_BYTES);
        if (sending)
            MPI_Send((char *)bytes + done, part, MPI_BYTE, peer, TAG_MIRROR, team->comm);
        else
            MPI_Recv((char *)bytes + done, part, MPI_BYTE, peer, TAG_MIRROR, team->comm, MPI_STATUS_IGNORE);
    }
}

/* One rank's blocks, as system_export_blocks writes them; and room for their indices. */
typedef struct {
    int64_t count, item_bytes;
    char *items;
    int64_t *row, *column;
} ExportedBlocks;

/* Leaves only the values in `items`, without gaps. */
static void take_indices(const ExportedBlocks *blocks)
{
    const size_t indices = 2 * sizeof(int64_t), values = (size_t)blocks->item_bytes - indices;
    for (int64_t k = 0; k < blocks->count; k++) {
        const char *item = blocks->items + k * blocks->item_bytes;
        memcpy(&blocks->row[k], item, sizeof(int64_t));
        memcpy(&blocks->column[k], item + sizeof(int64_t), sizeof(int64_t));
        memmove(blocks->items + (size_t)k * values, item + indices, values);
    }
}

/* Collective over the mirror's ranks. */
static Status assemble(Platform *platform, const MirrorPlan *plan, const ExportedBlocks *blocks, Mirror *mirror,
                       Error *err)
{
    const MatrixValues values = {blocks->items, VALUES_FP64, .on_gpu = false};
    take_indices(blocks);
    if (mirror->system)
        return system_update(mirror->system, values, err);
    const Team *team = platform_team(platform, plan->ranks);
    const MatrixShape shape = {.rows = plan->shape.rows,
                               .entries = team_total(team, blocks->count),
                               .block_size = plan->shape.block_size,
                               .entry_size = plan->shape.block_size,
                               .is_complex = plan->shape.is_complex};
    const MatrixEntries entries = {.count = blocks->count,
                                   .first = team_total_before(team, blocks->count),
                                   .row = blocks->row,
                                   .column = blocks->column};
    char options[64];
    snprintf(options, sizeof options, "ranks=%d partition=rows device=%s", plan->ranks, plan->on_gpu ? "gpu" : "cpu");
    return system_create(platform, &shape, options, &entries, values, &mirror->system, err);
}

Status mirror_update(Platform *platform, const Team *team, const MirrorPlan *plan, const System *original,
                     Mirror *mirror, Error *err)
{
    const int64_t version = (int64_t)team_max(team, original ? (double)original->plain.a->version : 0);
    if (mirror && mirror->source != plan->source)
        system_destroy(&mirror->system);
    if (team_total(team, mirror && (!mirror->system || mirror->version != version)) == 0)
        return STATUS_OK;

    const int shift = plan->mirror_first - plan->source_first, peer = team->rank + (original ? shift : -shift);
    ExportedBlocks blocks = {original ? system_stored_blocks(original) : 0,
                             .item_bytes = exported_block_bytes(plan->shape.block_size, shape_parts(&plan->shape))};
    Backend *cpu;
    Status rc;
    platform_backend(platform, false, &cpu, err);
    Arena arena = arena_on(cpu);
    if (original || mirror)
        pass_bytes(team, peer, original, &blocks.count, sizeof blocks.count);
    blocks.items = arena_host(&arena, blocks.count, (size_t)blocks.item_bytes);
    blocks.row = HOST_ARRAY(&arena, int64_t, mirror ? blocks.count : 0);
    blocks.column = HOST_ARRAY(&arena, int64_t, mirror ? blocks.count : 0);
    TRY(team_check(team, cpu, err));
    TRY(team_agree(team, original ? system_export_blocks(original, blocks.items, err) : STATUS_OK, err));
    pass_bytes(team, peer, original, blocks.items, blocks.count * blocks.item_bytes);
    if (!mirror) /* the host may be the mirror's too */
        arena_free(&arena);
    TRY(team_agree(team, mirror ? assemble(platform, plan, &blocks, mirror, err) : STATUS_OK, err));
    if (mirror)
        *mirror = (Mirror){mirror->system, plan->source, version};
done:
    arena_free(&arena);
    return rc;
}
