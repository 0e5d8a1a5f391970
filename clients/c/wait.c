#include "clients/c/wait.h"

#include "clients/c/changes.h"
#include "clients/c/device_arrays.h"
#include "clients/c/now.h"
#include "clients/c/pump.h"
#include "clients/c/report.h"
#include "clients/c/request.h"
#include "clients/c/shared_memory.h"
#include "clients/c/thread.h"

#include <math.h>
#include <sys/param.h>

static const double PROGRESS_SECONDS = 0.1;

kd_status request_submit(kd_request *request, bool background, kd_request **out)
{
    Fault fault;
    *out = NULL;
    if (!request)
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for a request");
    kd_client *client = request->client;
    device_arrays_find(request); /* before the lock, so that earlier calls go on meanwhile */
    if (!client_lock(client, &fault)) {
        request_free(request);
        return publish(&fault);
    }
    if (background && !client_start_thread(client, &fault)) {
        client_unlock(client);
        request_free(request);
        return publish(&fault);
    }
    request_enqueue(*out = request);
    if (background)
        client_unlock(client);
    else
        client_unlock_no_wake(client);
    return KD_OK;
}

kd_status request_start(const kd_matrix *matrix, kd_request *request, kd_request **out)
{
    if (matrix && out)
        return request_submit(request, true, out);
    if (out)
        *out = NULL;
    if (request)
        request_free(request);
    return refuse_null(matrix ? "place for the request" : "matrix");
}

kd_status request_run(const kd_matrix *matrix, kd_request *request, kd_report **report)
{
    if (report)
        *report = NULL;
    const kd_status status = matrix ? request_submit(request, false, &request) : refuse_null("matrix");
    return status == KD_OK ? kd_request_finish(&request, report) : status;
}

static void report_progress(kd_request *request)
{
    kd_client *client = request->client;
    const kd_progress progress = request->progress;
    client->in_callback = true;
    const int cancel = client->progress(client->progress_context, &progress);
    client->in_callback = false;
    if (cancel)
        request_cancel(request);
}

static void await(kd_request *request, double seconds)
{
    kd_client *client = request->client;
    const double deadline = now() + seconds;
    for (bool first = true; request->state != REQUEST_ENDED && (first || now() < deadline); first = false) {
        if (client->next_progress < now() - PROGRESS_SECONDS) /* a quick call makes no callback */
            client->next_progress = now() + PROGRESS_SECONDS;
        pump(client, client->progress ? MIN(deadline, client->next_progress) : deadline);
        if (client->progress && request->state != REQUEST_ENDED && now() >= client->next_progress) {
            report_progress(request);
            client->next_progress = now() + PROGRESS_SECONDS;
        }
    }
}

/* Returns the last request that has been cancelled and has yet to end. They end in order. */
static const kd_request *cancel_after(const kd_request *last, kd_request *request)
{
    request_cancel(request);
    return request->state == REQUEST_ENDED ? last : request;
}

static void pump_until_ended(kd_client *client, const kd_request *request)
{
    while (request && request->state != REQUEST_ENDED)
        pump(client, INFINITY);
}

void client_cancel_requests(kd_client *client)
{
    const kd_request *last = NULL;
    for (kd_request *request = client_first_request(client), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_client);
        last = cancel_after(last, request);
    }
    pump_until_ended(client, last);
}

void matrix_cancel_requests(kd_matrix *matrix)
{
    const kd_request *last = NULL;
    for (Use *use = TAILQ_FIRST(&matrix->uses), *next; use; use = next) {
        next = TAILQ_NEXT(use, in_matrix);
        last = cancel_after(last, use->request);
    }
    pump_until_ended(matrix->client, last);
}

void buffer_cancel_requests(kd_buffer *buffer)
{
    const kd_request *last = NULL;
    for (Array *array = TAILQ_FIRST(&buffer->arrays); array;) {
        kd_request *request = array->request;
        while (array && array->request == request)
            array = TAILQ_NEXT(array, in_buffer);
        last = cancel_after(last, request);
    }
    pump_until_ended(buffer->client, last);
}

int kd_request_wait(kd_request *request, double seconds)
{
    Fault fault;
    if (!request || !request->client)
        return 1;
    if (!client_lock(request->client, &fault))
        return 1; /* kd_request_finish tells why */
    await(request, seconds >= 0 ? seconds : INFINITY);
    const bool ended = request->state == REQUEST_ENDED;
    client_unlock(request->client);
    return ended;
}

int kd_request_poll(kd_request *request) { return kd_request_wait(request, 0); }

void kd_request_cancel(kd_request *request)
{
    Fault fault;
    if (!request || !request->client || !client_lock(request->client, &fault))
        return;
    request_cancel(request);
    client_unlock(request->client);
}

bool request_await(kd_request *request, Fault *fault)
{
    kd_client *client = request->client;
    if (!client)
        return true;
    if (!client_lock(client, fault))
        return false;
    await(request, INFINITY);
    request_take_ended(request);
    changes_record_reported(request);
    client_unlock(client);
    return true;
}

kd_status kd_request_finish(kd_request **request, kd_report **report)
{
    Fault fault;
    if (report)
        *report = NULL;
    if (!request || !*request)
        return kd_set_last_error(KD_ERR_INPUT, "the request is NULL");
    kd_request *self = *request;
    if (!request_await(self, &fault))
        return publish(&fault);
    const kd_status status = self->fault.status                       ? publish(&self->fault)
                             : self->done && self->done->done->report ? report_new(self, report)
                                                                      : KD_OK;
    request_free(self);
    *request = NULL;
    return status;
}
