#include "src/server/shelf/result.h"

#include "src/server/jobs/job_journal.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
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

static void finish_job(void *registry, Errand *errand)
{
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    if (activity->error)
        log_line("cannot store the result of job %" PRIu64
                 " in the state directory: %s; until there is room, after a restart the job runs again",
                 item->stored->id, strerror(activity->error));
    else
        item_forget_crashes(registry, item);
    if (!activity->succeeded)
        item_close_file(item);
    item_set_listed(registry, item, false);
    kd__stored__free_unpacked(item->stored, NULL);
    item->stored = activity->result;
    activity->result = NULL;
    kd__done__free_unpacked(item->stored->done, NULL);
    item->stored->done = NULL;
    item_set_listed(registry, item, true);
    item->waits_for_disk = activity->error && activity->succeeded;
    item_set_bytes(registry, item, activity->payload_bytes);
    item_rest(registry, item);
}

static void summarise(const Kd__Report *report, Kd__JobInfo *info)
{
    info->converged = true;
    for (size_t i = 0; report && i < report->n_results; i++) {
        const Kd__Result *result = report->results[i];
        if (info->converged)
            info->reason = result->reason;
        info->converged = info->converged && result->converged;
        if (result->iterations > info->iterations)
            info->iterations = result->iterations;
        if (!(result->relative_residual <= info->relative_residual))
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
