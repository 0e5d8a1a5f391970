#include "src/server/rank/work.h"

#include <string.h>

Status work_operand(const Work *work, const ResidentMatrix **operand)
{
    *operand = store_find(&work->rank->store, work->command->operand);
    return *operand ? STATUS_OK : fail(work->err, STATUS_BAD_INPUT, "the job's second matrix has been released");
}

Arena work_arena(const Work *work)
{
    Backend *cpu;
    platform_backend(work->rank->platform, false, &cpu, work->err);
    return arena_on(cpu);
}

void work_free_input(Work *work, Kd__Role role) { store_clear(&work->rank->store, &work->shares.stage->areas[role]); }

Status widen_indices(Work *work, Kd__Role role, int64_t **wide)
{
    const int64_t count = my_share(work, role).count;
    const void *given = work->shares.array[role];
    if (NEW_ARRAY(*wide, count, work->err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    if (work->command->arrays[role].item_bytes == sizeof(int64_t))
        memcpy(*wide, given, (size_t)count * sizeof(int64_t));
    else
        for (int64_t i = 0; i < count; i++)
            (*wide)[i] = ((const int32_t *)given)[i];
    work_free_input(work, role);
    return STATUS_OK;
}

void allgather_array(const Work *work, Kd__Role role, void *whole)
{
    for (int holder = 0; holder < work->team->size; holder++) {
        const Range share = command_share(work->command, role, holder);
        const int64_t bytes = command_bytes(work->command, role, share);
        char *place = (char *)whole + share.first * work->command->arrays[role].item_bytes;
        if (holder == work->team->rank)
            memcpy(place, work->shares.array[role], (size_t)bytes);
        MPI_Bcast(place, (int)bytes, MPI_BYTE, holder, work->team->comm);
    }
}
