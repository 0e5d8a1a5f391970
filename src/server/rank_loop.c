#include "src/server/rank_loop.h"

#include "src/base/cancel_broadcast.h"
#include "src/server/jobs/kind.h"
#include "src/server/rank/crash_notes.h"

static const double CHORE_SECONDS = 0.1;

static void do_chores(Rank *rank)
{
    int unused;
    /* A send may return while MPI still holds its last bytes, which move only inside MPI calls. */
    MPI_Iprobe(MPI_ANY_SOURCE, TAG_ORDER, rank->world.comm, &unused, MPI_STATUS_IGNORE);
    buffers_sweep(rank->buffers);
}

static void send_order(Rank *rank, const Order *order, int to)
{
    doorbell_ring(&rank->doorbell, to);
    MPI_Send(order, (int)order->size, MPI_BYTE, to, TAG_ORDER, rank->world.comm);
}

static Status lead_relay(Rank *rank, Task *task)
{
    const Order *order = task->order;
    const int to = order->chunk.rank, bytes = (int)order->chunk.bytes;
    MPI_Comm comm = rank->world.comm;
    send_order(rank, order, to);
    if (order->kind == ORDER_PUT)
        MPI_Send(task->payloads->in, bytes, MPI_BYTE, to, TAG_BYTES, comm);
    MPI_Recv(&task->outcome, sizeof task->outcome, MPI_BYTE, to, TAG_OUTCOME, comm, MPI_STATUS_IGNORE);
    if (order->kind == ORDER_GET && task->outcome.status == STATUS_OK)
        MPI_Recv(task->payloads->out, bytes, MPI_BYTE, to, TAG_BYTES, comm, MPI_STATUS_IGNORE);
    return task->outcome.status;
}

static void follow_relay(Rank *rank, const Order *order)
{
    const int bytes = (int)order->chunk.bytes;
    MPI_Comm comm = rank->world.comm;
    Error outcome = {0};
    if (order->kind == ORDER_PUT)
        MPI_Recv(rank->chunk, bytes, MPI_BYTE, 0, TAG_BYTES, comm, MPI_STATUS_IGNORE);
    store_copy(&rank->store, &order->chunk, order->kind == ORDER_PUT ? ACCESS_PUT : ACCESS_GET, rank->chunk, &outcome);
    MPI_Send(&outcome, sizeof outcome, MPI_BYTE, 0, TAG_OUTCOME, comm);
    if (order->kind == ORDER_GET && outcome.status == STATUS_OK)
        MPI_Send(rank->chunk, bytes, MPI_BYTE, 0, TAG_BYTES, comm);
}

static bool is_relay(const Order *order) { return order->kind == ORDER_PUT || order->kind == ORDER_GET; }

static Status run_until_cancelled(const JobKind *kind, Work *work)
{
    cancel_broadcast_begin(work->team->comm, &work->task->cancelled);
    Status rc = kind->run(work);
    if (!kind_creates(kind)) /* the last steps towards its result may have been left out */
        rc = team_agree(work->team, rc, work->err);
    cancel_broadcast_end();
    if (rc == STATUS_CANCELLED)
        platform_forget_failures(work->rank->platform);
    return rc;
}

static Status run_job(Rank *rank, Task *task)
{
    const Order *order = task->order;
    const JobKind *kind = job_kind(order->job);
    Work work = {rank, platform_team(rank->platform, order->ranks), task, order, .err = &task->outcome};
    Status rc = staging_collect(rank, task, &work.shares);
    if (rc != STATUS_OK)
        return rc;
    work.resident = store_find(&rank->store, order->matrix);
    rc = kind->changes ? kind->run(&work) : run_until_cancelled(kind, &work);
    /* Many matrices are never updated, so room for values is kept only from the first update on. */
    for (Kd__Role role = 0; kind_creates(kind) && role < ROLE_END; role++)
        if (!role_is_output(role))
            work_drop(&work, role);
    if (rc == STATUS_OK && order_has(order, KD__ROLE__SOLUTION))
        staging_deliver(rank, task, &work.shares);
    return rc;
}

static Status obey(Rank *rank, Task *task)
{
    const Order *order = task->order;
    Resident *resident;
    buffers_sweep(rank->buffers);
    switch (order->kind) {
    case ORDER_PREPARE: return staging_prepare(rank, order, &resident, &task->outcome);
    case ORDER_RUN: return run_job(rank, task);
    case ORDER_RELEASE: store_remove(&rank->store, order->matrix); return STATUS_OK;
    case ORDER_EVICT: buffers_evict(rank->buffers, order->owner); return STATUS_OK;
    default: return STATUS_OK;
    }
}

/* Whatever the ranks have taken or freed meanwhile is the task's user's. */
static Status carry_out(Rank *rank, Task *task)
{
    const Order *order = task->order;
    const Usage before = meter_read();
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_allow(kind, &order->allowances[kind]);
    const Status rc = obey(rank, task);
    Usage change = meter_read();
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        change.bytes[kind] -= before.bytes[kind];
    MPI_Gather(&change, MEMORY_KINDS, MPI_INT64_T, rank->changes, MEMORY_KINDS, MPI_INT64_T, 0,
               platform_team(rank->platform, order->ranks)->comm);
    if (task->account)
        ledger_charge(rank->ledger, task->account, rank->changes, order->ranks);
    return rc;
}

static Status lead(Rank *rank, Task *task)
{
    Order *order = task->order;
    if (is_relay(order))
        return lead_relay(rank, task);
    if (task->account && task_check_need(rank->ledger, task, 0, true, &task->outcome) != STATUS_OK)
        return task->outcome.status;
    for (MemoryKind kind = 0; task->account && kind < MEMORY_KINDS; kind++)
        order->allowances[kind] = ledger_allowance(rank->ledger, task->account, kind, need_ranks(&task->need, order));
    for (int to = 1; to < order->ranks; to++)
        send_order(rank, order, to);
    return carry_out(rank, task);
}

void rank_lead_task(Rank *rank, Queue *queue, Task *task)
{
    crash_notes_suspect(task->order->stored);
    task->outcome.status = lead(rank, task);
    crash_notes_suspect(0);
    task->device_bytes = platform_bytes_in_use(rank->platform);
    queue_finish(queue, task);
}

void rank_lead(Rank *rank, Queue *queue)
{
    for (bool stopped = false; !stopped;) {
        Task *task = queue_start_next(queue, CHORE_SECONDS);
        if (!task) {
            do_chores(rank);
            continue;
        }
        stopped = task->order->kind == ORDER_STOP;
        rank_lead_task(rank, queue, task);
    }
}

void rank_follow(Rank *rank)
{
    const int room = (int)order_largest_size(rank->world.size);
    do {
        while (!doorbell_wait(&rank->doorbell, TAG_ORDER, CHORE_SECONDS))
            do_chores(rank);
        MPI_Recv(rank->inbox, room, MPI_BYTE, 0, TAG_ORDER, rank->world.comm, MPI_STATUS_IGNORE);
        Task task = {.order = rank->inbox};
        crash_notes_suspect(task.order->stored);
        if (is_relay(task.order))
            follow_relay(rank, task.order);
        else
            carry_out(rank, &task);
        crash_notes_suspect(0);
        report_clear(&task.report);
    } while (rank->inbox->kind != ORDER_STOP);
}
