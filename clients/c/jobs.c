/* Detached jobs. */
#include "clients/c/catalog.h"
#include "clients/c/matrix.h"
#include "clients/c/request.h"
#include "clients/c/wait.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static kd_status refuse_number(int64_t job)
{
    Fault fault;
    fault_set(&fault, KD__STATUS__INPUT, "jobs are numbered from 1, so there is no job %" PRId64, job);
    return publish(&fault);
}

kd_status kd_job_submit(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, int64_t *job)
{
    if (job)
        *job = 0;
    if (!matrix || !job)
        return refuse_null(matrix ? "place for the job's number" : "matrix");
    kd_request *request = request_new(matrix, KD__JOB__KIND_SOLVE, options);
    if (request) {
        request->job.detach = true;
        request->detached_job = job;
        describe_solve(desc, request, &request->fault);
    }
    return request_run(matrix, request, NULL);
}

static bool has_ended(const Kd__JobInfo *job)
{
    return job->state != KD__JOB_STATE__QUEUED && job->state != KD__JOB_STATE__RUNNING;
}

static kd_job_info describe_job(const Kd__JobInfo *job)
{
    kd_job_info info = {.id = (int64_t)job->id,
                        .kind = job->kind,
                        .matrix = job->matrix,
                        .options = job->options,
                        .state = job->state == KD__JOB_STATE__RUNNING ? "running" : "queued",
                        .ended = has_ended(job),
                        .reason = job->reason,
                        .message = "",
                        .iterations = job->iterations,
                        .relative_residual = job->relative_residual,
                        .accepted_time = job->accepted_time,
                        .ended_time = job->ended_time,
                        .result_rows = job->result_rows,
                        .result_columns = job->result_columns,
                        .result_bytes = job->result_bytes,
                        .value_type = value_type_from(job->value_bytes, job->is_complex)};
    Fault fault;
    if (job->failure) {
        fault_from_wire(&fault, job->failure);
        info.status = (kd_status)fault.status;
        info.state = info.status == KD_ERR_CANCELLED ? "cancelled" : "failed";
        info.message = job->failure->message;
    } else if (job->state == KD__JOB_STATE__FAILED) { /* the daemon had no memory for its message */
        info.status = KD_ERR_MEMORY;
        info.state = "failed";
    } else if (info.ended) {
        info.status = job->converged ? KD_OK : KD_NOT_CONVERGED;
        info.state = "done";
    }
    return info;
}

/* Takes over the reply, which may be NULL. */
static kd_status take_list(Kd__Reply *reply, const Fault *fault, OwnedList **out)
{
    if (!reply)
        return publish(fault);
    const size_t count = reply->listing->n_jobs;
    const kd_status status = owned_list_new(reply, count, sizeof(kd_job_info), out);
    if (status != KD_OK)
        return status;
    kd_job_info *items = (kd_job_info *)(*out)->items;
    const kd_job_info **pointers = (*out)->pointers;
    for (size_t i = 0; i < count; i++) {
        items[i] = describe_job(reply->listing->jobs[i]);
        pointers[i] = &items[i];
    }
    (*out)->jobs = (kd_job_list){(int64_t)count, pointers, reply->listing->damaged_files};
    return KD_OK;
}

kd_status kd_list_jobs(kd_client *client, kd_job_list **jobs)
{
    Fault fault;
    OwnedList *owned = NULL;
    if (!jobs)
        return refuse_null("place for the list");
    const kd_status status =
        take_list(catalog_query(client, KD__REQUEST__KIND_LIST_JOBS, subject_of(NULL, 0, 0), &fault), &fault, &owned);
    *jobs = owned ? &owned->jobs : NULL;
    return status;
}

void kd_job_list_free(kd_job_list **jobs)
{
    if (!jobs)
        return;
    owned_list_free(*jobs);
    *jobs = NULL;
}

static bool is_over(const Kd__Listing *listing) { return listing->n_jobs != 1 || has_ended(listing->jobs[0]); }

kd_status kd_job_wait(kd_client *client, int64_t job, double seconds, kd_job_info **info)
{
    Fault fault;
    OwnedList *owned = NULL;
    if (!info)
        return refuse_null("place for the job's state");
    *info = NULL;
    if (job < 1)
        return refuse_number(job);
    Kd__Reply *reply = catalog_poll(client, KD__REQUEST__KIND_LIST_JOBS, subject_of(NULL, job, 0), is_over,
                                    seconds >= 0 ? seconds : INFINITY, &fault);
    const kd_status status = take_list(reply, &fault, &owned);
    *info = owned ? (kd_job_info *)owned->items : NULL;
    return status;
}

void kd_job_info_free(kd_job_info **info)
{
    if (!info)
        return;
    owned_item_free(*info);
    *info = NULL;
}

kd_status kd_job_cancel(kd_client *client, int64_t job)
{
    Fault fault;
    if (job < 1)
        return refuse_number(job);
    return catalog_status(
        catalog_poll(client, KD__REQUEST__KIND_CANCEL_JOB, subject_of(NULL, job, 0), is_over, INFINITY, &fault),
        &fault);
}

kd_status kd_job_remove(kd_client *client, int64_t job)
{
    Fault fault;
    if (job < 1)
        return refuse_number(job);
    return catalog_status(catalog_query(client, KD__REQUEST__KIND_REMOVE, subject_of(NULL, job, 0), &fault), &fault);
}

static kd_status fetch(kd_client *client, int64_t job, bool peek, void *x, size_t bytes, kd_report **report)
{
    if (report)
        *report = NULL;
    if (!client || (!x && bytes > 0))
        return refuse_null(client ? "array x" : "client");
    if (job < 1)
        return refuse_number(job);
    /* A fetch runs as a job on a placeholder matrix, with an array of bytes as its result. */
    kd_matrix nothing = {.client = client};
    matrix_init_lists(&nothing);
    kd_request *request = request_new(&nothing, KD__JOB__KIND__NOT_SET, NULL);
    if (request) {
        request->fetched_job = (uint64_t)job;
        request->peek = peek;
        request->arrays[KD__ROLE__SOLUTION] =
            (Array){.data = x, .items = (int64_t)bytes, .item_bytes = 1, .columns = 1};
    }
    return request_run(&nothing, request, report);
}

kd_status kd_job_fetch(kd_client *client, int64_t job, void *x, size_t bytes, kd_report **report)
{
    return fetch(client, job, false, x, bytes, report);
}

kd_status kd_job_peek(kd_client *client, int64_t job, void *x, size_t bytes, kd_report **report)
{
    return fetch(client, job, true, x, bytes, report);
}

kd_status kd_job_acknowledge(kd_client *client, int64_t job)
{
    Fault fault;
    if (job < 1)
        return refuse_number(job);
    Kd__Subject subject = subject_of(NULL, job, 0);
    subject.acknowledge = true;
    return catalog_status(catalog_query(client, KD__REQUEST__KIND_LIST_JOBS, subject, &fault), &fault);
}
