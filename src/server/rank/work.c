#include "src/server/rank/work.h"

#include <string.h>

Status work_operand(const Work *work, const Resident **operand)
{
    *operand = store_find(&work->rank->store, work->order->operand);
    return *operand ? STATUS_OK : fail(work->err, STATUS_BAD_INPUT, "the job's second matrix has been released");
}

void work_drop(Work *work, Kd__Role role) { store_clear(&work->rank->store, &work->shares.stage->areas[role]); }

Status widen_indices(Work *work, Kd__Role role, int64_t **wide)
{
    const int64_t count = my_share(work, role).count;
    const void *given = work->shares.array[role];
    if (NEW_ARRAY(*wide, count, work->err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    if (work->order->arrays[role].item_bytes == sizeof(int64_t))
        memcpy(*wide, given, (size_t)count * sizeof(int64_t));
    else
        for (int64_t i = 0; i < count; i++)
            (*wide)[i] = ((const int32_t *)given)[i];
    work_drop(work, role);
    return STATUS_OK;
}

void share_with_all(const Work *work, Kd__Role role, void *whole)
{
    for (int holder = 0; holder < work->team->size; holder++) {
        const Range share = order_share(work->order, role, holder);
        const int64_t bytes = order_bytes(work->order, role, share);
        char *place = (char *)whole + share.first * work->order->arrays[role].item_bytes;
        if (holder == work->team->rank)
            memcpy(place, work->shares.array[role], (size_t)bytes);
        MPI_Bcast(place, (int)bytes, MPI_BYTE, holder, work->team->comm);
    }
}
