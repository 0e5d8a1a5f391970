#include "src/server/catalog/result.h"

#include "src/server/jobs/job_journal.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Enough for an error, or for a report without a history or many notes. */
enum { REPORT_BYTES = 2048, REPORT_BYTES_PER_COLUMN = 64 };

static int64_t file_bytes(int64_t payload_bytes, const Kd__Stored *stored)
{
    return STATE_HEAD_BYTES + payload_bytes + (int64_t)kd__stored__get_packed_size(stored);
}

int result_reserve(const StateDir *dir, const CatalogEntry *entry)
{
    const Kd__JobInfo *job = entry->stored->job;
    if (!dir->path || !job)
        return 0;
    const int64_t estimate = file_bytes(job->result_bytes, entry->stored) + REPORT_BYTES +
                             REPORT_BYTES_PER_COLUMN * MIN(job->result_columns, WIRE_MAX_COLUMNS);
    const int file = state_dir_reserve_result(dir, entry->stored->id, MAX(estimate, entry->result_file_bytes));
    if (file < 0)
        return errno;
    close(file);
    return 0;
}

static int write_contents(int file, EntryOperation *operation)
{
    const int error =
        write_at(file, zmq_msg_data(&operation->local_reply.payload), operation->payload_bytes, STATE_HEAD_BYTES);
    return error ? error : state_seal(file, operation->payload_bytes, operation->result);
}

/* In memory, a result overwrites its job's file; an error needs no file. */
static void write_to_memory(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    if (!operation->result->done || (operation->error = write_contents(operation->entry->file, operation)))
        entry_close_file(operation->entry);
}

static void write_to_disk(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    const uint64_t id = operation->result->id;
    const int file =
        state_dir_reserve_result(operation->dir, id, file_bytes(operation->payload_bytes, operation->result));
    operation->error = file < 0 ? errno : write_contents(file, operation);
    if (!operation->error)
        operation->error = state_dir_publish_result(operation->dir, id, file);
    if (file >= 0)
        close(file);
}

static void turn_into_failure(Kd__JobInfo *info, int error)
{
    Fault fault;
    fault_set(&fault, KD__STATUS__MEMORY, "the daemon had no room for the job's result: %s", strerror(error));
    const Kd__Failure failure = fault_to_wire(&fault);
    info->failure = message_copy(&failure.base);
    info->state = KD__JOB_STATE__FAILED;
    info->converged = false;
    info->result_bytes = 0;
}

/* A job is done only once its result is stored. If the reserved space has not sufficed, it stays queued. */
static void finish_job(void *registry, IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    if (operation->dir->path && operation->result->done && is_shortage(operation->error)) {
        Fault fault;
        fault_set(&fault, KD__STATUS__REFUSED, "cannot store its result: %s", strerror(operation->error));
        entry->result_file_bytes = file_bytes(operation->payload_bytes, operation->result);
        entry_postpone(registry, entry, fault.message);
        return;
    }
    if (!operation->local_reply.is_ready) { /* a replay has its own line in the log */
        fault_from_wire(&operation->fault, operation->result->job->failure);
        journal_unstarted_job(entry->stored, &operation->fault);
    }
    entry->cancellation_is_stored |= !operation->error;
    if (!operation->error)
        entry_clear_crashes(registry, entry);
    else if (operation->dir->path)
        log_line("cannot store the outcome of job %" PRIu64 " in the state directory: %s; after a restart the job %s",
                 entry->stored->id, strerror(operation->error),
                 entry->cancellation_is_stored ? "is cancelled" : "runs again");
    if (operation->error && operation->result->done)
        turn_into_failure(operation->result->job, operation->error);
    entry_set_listed(registry, entry, false);
    kd__stored__free_unpacked(entry->stored, NULL);
    entry->stored = operation->result;
    operation->result = NULL;
    kd__done__free_unpacked(entry->stored->done, NULL);
    entry->stored->done = NULL;
    entry_set_listed(registry, entry, true);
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
        entry_submit_io(registry, entry, ENTRY_WRITING, operation->dir->path ? write_to_disk : write_to_memory,
                        finish_job);
    else
        entry_end_operation(registry, entry);
}
