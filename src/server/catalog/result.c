#include "src/server/catalog/result.h"

#include "src/server/jobs/job_journal.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static int write_result_to(int file, EntryOperation *operation)
{
    const int error =
        write_at(file, zmq_msg_data(&operation->local_reply.payload), operation->payload_bytes, STATE_HEAD_BYTES);
    return error ? error : state_seal(file, operation->payload_bytes, operation->result);
}

/* If the disk is full, the result stays in memory, and the job's file on the disk. */
static void write_result(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    entry_close_file(entry);
    if (operation->dir->path) {
        entry->file = state_dir_create(operation->dir, entry_file(entry), operation->payload_bytes);
        operation->error = entry->file < 0 ? errno : write_result_to(entry->file, operation);
        if (!operation->error)
            operation->error = state_dir_publish(operation->dir, entry_file(entry), entry->file);
        state_dir_discard(operation->dir, entry_file(entry));
        entry_close_file(entry);
        if ((operation->succeeded = !operation->error))
            return;
    }
    entry->file = memory_file();
    operation->succeeded = entry->file >= 0 && write_result_to(entry->file, operation) == 0;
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

/* Keeps the list of matrices that the job would need again after a restart. */
static void move_sources(Kd__Stored *from, Kd__Stored *to)
{
    to->n_sources = from->n_sources;
    to->sources = from->sources;
    from->n_sources = 0;
    from->sources = NULL;
}

static void finish_job(void *registry, IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    if (!operation->succeeded && operation->result->done && is_descriptor_shortage(operation->error)) {
        entry_end_operation(registry, entry); /* it stays queued, and runs again */
        return;
    }
    if (operation->error)
        log_line("cannot store the result of job %" PRIu64
                 " in the state directory: %s; until there is room, after a restart the job %s",
                 entry->stored->id, strerror(operation->error),
                 entry->cancellation_is_stored ? "is cancelled" : "runs again");
    else
        entry_clear_crashes(registry, entry);
    if (!operation->succeeded)
        entry_close_file(entry);
    if (!operation->succeeded && operation->result->done)
        turn_into_failure(operation->result->job);
    entry_set_listed(registry, entry, false);
    if (operation->error)
        move_sources(entry->stored, operation->result);
    kd__stored__free_unpacked(entry->stored, NULL);
    entry->stored = operation->result;
    operation->result = NULL;
    kd__done__free_unpacked(entry->stored->done, NULL);
    entry->stored->done = NULL;
    entry_set_listed(registry, entry, true);
    entry->waits_for_disk = operation->error && operation->succeeded;
    entry_set_bytes(registry, entry, entry->stored->job->result_bytes);
    entry_end_operation(registry, entry);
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

/* A job that was aborted by shutdown stays queued. */
void result_record(Registry *registry, CatalogEntry *entry, const Fault *fault)
{
    if (!entry->operation && !entry_begin_operation(registry, entry))
        return;
    EntryOperation *operation = entry->operation;
    if (entry->state != ENTRY_REPLAYING)
        journal_unstarted_job(entry->stored, fault);
    Kd__JobInfo info = *entry->stored->job;
    Kd__Stored result = KD__STORED__INIT;
    Kd__Failure failure = fault_to_wire(fault);
    result.id = entry->stored->id;
    result.user = entry->stored->user;
    result.job = &info;
    result.done = operation->local_reply.done;
    info.ended_time = wall_clock();
    info.state = result.done ? KD__JOB_STATE__DONE : KD__JOB_STATE__FAILED;
    info.failure = result.done ? NULL : &failure;
    info.result_bytes = operation->payload_bytes = (int64_t)zmq_msg_size(&operation->local_reply.payload);
    if (result.done)
        summarise(result.done->report, &info);
    if ((result.done || !registry->catalog->stopping) && (operation->result = stored_copy(&result)))
        entry_submit_io(registry, entry, ENTRY_WRITING, write_result, finish_job);
    else
        entry_end_operation(registry, entry);
}
