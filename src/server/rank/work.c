#include "src/server/rank/work.h"

#include "src/server/jobs/kind.h"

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

Status work_run(Rank *rank, Task *task)
{
    const Order *order = task->order;
    const JobKind *kind = job_kind(order->job);
    Work work = {rank, platform_team(rank->platform, order->ranks), task, order, .err = &task->outcome};
    Status rc = staging_collect(rank, task, &work.shares);
    if (rc != STATUS_OK)
        return rc;
    work.resident = store_find(&rank->store, order->matrix);
    team_obey(kind->changes ? NULL : &task->cancelled);
    rc = kind->run(&work);
    team_obey(NULL);
    /* Many matrices are never updated, so room for values is kept only from the first update on. */
    for (Kd__Role role = 0; kind_creates(kind) && role < ROLE_END; role++)
        if (!role_is_output(role))
            work_drop(&work, role);
    if (rc == STATUS_OK && order_has(order, KD__ROLE__SOLUTION))
        staging_deliver(rank, task, &work.shares);
    return rc;
}
