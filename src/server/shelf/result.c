#include "src/server/shelf/result.h"

#include "src/server/jobs/job_journal.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static int write_result_to(int file, Activity *activity)
{
    const int error =
        write_at(file, zmq_msg_data(&activity->mailbox.payload), activity->payload_bytes, STATE_HEAD_BYTES);
    return error ? error : state_seal(file, activity->payload_bytes, activity->result);
}

/* A result that does not fit on the disk stays in memory, and the job on the disk. */
static void write_result(Errand *errand)
{
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    item_close_file(item);
    if (activity->folder->path) {
        item->file = folder_create(activity->folder, item_file(item), activity->payload_bytes);
        activity->error = item->file < 0 ? errno : write_result_to(item->file, activity);
        if (!activity->error)
            activity->error = folder_publish(activity->folder, item_file(item), item->file);
        folder_discard(activity->folder, item_file(item));
        item_close_file(item);
        if ((activity->succeeded = !activity->error))
            return;
    }
    item->file = memory_file();
    activity->succeeded = item->file >= 0 && write_result_to(item->file, activity) == 0;
}

/* For a result that fitted neither on the disk nor in memory. */
static void turn_into_failure(Kd__JobInfo *info)
{
    static const Fault no_room = {KD__STATUS__MEMORY, "the daemon had no room for the job's result"};
    const Kd__Failure failure = fault_to_wire(&no_room);
    info->failure = message_copy(&failure.base);
    info->state = KD__JOB_STATE__FAILED;
    info->converged = false;
    info->result_bytes = 0;
}

/* The matrices that a restart would run the job with. */
static void move_sources(Kd__Stored *from, Kd__Stored *to)
{
    to->n_sources = from->n_sources;
    to->sources = from->sources;
    from->n_sources = 0;
    from->sources = NULL;
}

static void finish_job(void *registry, Errand *errand)
{
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    if (!activity->succeeded && activity->result->done && is_descriptor_shortage(activity->error)) {
        item_rest(registry, item); /* it stays queued, and runs again */
        return;
    }
    if (activity->error)
        log_line("cannot store the result of job %" PRIu64
                 " in the state directory: %s; until there is room, after a restart the job %s",
                 item->stored->id, strerror(activity->error),
                 item->cancellation_is_stored ? "is cancelled" : "runs again");
    else
        item_forget_crashes(registry, item);
    if (!activity->succeeded)
        item_close_file(item);
    if (!activity->succeeded && activity->result->done)
        turn_into_failure(activity->result->job);
    item_set_listed(registry, item, false);
    if (activity->error)
        move_sources(item->stored, activity->result);
    kd__stored__free_unpacked(item->stored, NULL);
    item->stored = activity->result;
    activity->result = NULL;
    kd__done__free_unpacked(item->stored->done, NULL);
    item->stored->done = NULL;
    item_set_listed(registry, item, true);
    item->waits_for_disk = activity->error && activity->succeeded;
    item_set_bytes(registry, item, item->stored->job->result_bytes);
    item_rest(registry, item);
}

/* The reason is the first that is not a success, or else "rounding" if any right-hand side has it. */
static void summarise(const Kd__Report *report, Kd__JobInfo *info)
{
    info->converged = true;
    for (size_t i = 0; report && i < report->n_results; i++) {
        const Kd__Result *result = report->results[i];
        if (info->converged && (i == 0 || strcmp(result->reason, "converged") != 0))
            info->reason = result->reason;
        info->converged = info->converged && result->converged;
        if (result->iterations > info->iterations)
            info->iterations = result->iterations;
        if (!(result->relative_residual <= info->relative_residual) && !isnan(info->relative_residual))
            info->relative_residual = result->relative_residual;
    }
}

/* A job that the daemon's end has broken off stays queued. */
void result_record(Registry *registry, Item *item, const Fault *fault)
{
    if (!item->activity && !item_begin(registry, item))
        return;
    Activity *activity = item->activity;
    if (item->step != STEP_REPLAYING)
        journal_unstarted_job(item->stored, fault);
    Kd__JobInfo info = *item->stored->job;
    Kd__Stored result = KD__STORED__INIT;
    Kd__Failure failure = fault_to_wire(fault);
    result.id = item->stored->id;
    result.user = item->stored->user;
    result.job = &info;
    result.done = activity->mailbox.done;
    info.ended_time = wall_clock();
    info.state = result.done ? KD__JOB_STATE__DONE : KD__JOB_STATE__FAILED;
    info.failure = result.done ? NULL : &failure;
    info.result_bytes = activity->payload_bytes = (int64_t)zmq_msg_size(&activity->mailbox.payload);
    if (result.done)
        summarise(result.done->report, &info);
    if ((result.done || !registry->shelf->stopping) && (activity->result = stored_copy(&result)))
        item_send_errand(registry, item, STEP_WRITING, write_result, finish_job);
    else
        item_rest(registry, item);
}
