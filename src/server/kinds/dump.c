/* The job that downloads a resident system: its blocks, or the right-hand side of its last solve. */
#include "src/server/jobs/declaration.h"

#include <string.h>

typedef struct {
    bool right_hand_side;
} DumpDetails;

static bool declare(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry, (void)fault;
    const MatrixShape *shape = &job->record->shape;
    const bool vector = DETAILS(DumpDetails, &head->details)->right_hand_side =
        member_job(job, 0)->dump->right_hand_side;
    head->arrays[KD__ROLE__SOLUTION] =
        (ArrayShape){.item_bytes = vector ? shape_parts(shape) * (int64_t)sizeof(double)
                                          : exported_block_bytes(shape->block_size, shape_parts(shape)),
                     .columns = 1};
    return true;
}

static void lay_out(const Job *job, Kd__Role role)
{
    const Command *command = job->task.command;
    lay_out_by_rows(job, role);
    if (member_job(job, 0)->dump->right_hand_side)
        return;
    memcpy(command_rank_offsets(command, role), job->record->block_offsets,
           sizeof(int64_t) * (size_t)(command->ranks + 1));
    command_parts(command, role)->items = (Range){0, all_items(command, role)};
}

static Status dump(Work *work)
{
    const ResidentMatrix *resident = work->resident;
    char *out = work->shares.array[KD__ROLE__SOLUTION];
    if (!DETAILS(const DumpDetails, &work->command->details)->right_hand_side)
        return system_export_blocks(resident->system, out, work->err);
    if (resident->last_b == LAST_B_IN_SYSTEM)
        return system_export_last_b(resident->system, (double *)out, work->err);
    if (resident->last_b == LAST_B_COPIED && resident->b_copy.bytes > 0)
        memcpy(out, resident->b_copy.memory, (size_t)resident->b_copy.bytes);
    const Status rc = resident->last_b == LAST_B_NONE
                          ? fail(work->err, STATUS_BAD_INPUT, "the matrix has no right-hand side from an earlier solve")
                          : STATUS_OK;
    return team_agree(work->team, rc, work->err);
}

const JobKind kind_dump = {.objects = OBJECT_SPARSE, .declare = declare, .lay_out = lay_out, .run = dump};
