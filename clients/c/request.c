#include "clients/c/request.h"

#include "clients/c/changes.h"
#include "clients/c/copiers.h"
#include "clients/c/device_arrays.h"
#include "clients/c/now.h"
#include "clients/c/send.h"
#include "clients/c/shared_memory.h"
#include "proto/options_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Up to this size, arrays are faster inline in the job or its reply than streamed. */
enum { MAX_INLINE_BYTES = 512 << 10 };
/* After its timeout, how long a call waits to hear whether it took effect. */
static const double CANCEL_GRACE_SECONDS = 1;
/* Lets the daemon's error for a missing member, which is the same for all, arrive before a member's own timeout. */
static const double GROUP_MARGIN_SECONDS = 0.3;

static bool job_creates(Kd__Job__KindCase kind)
{
    return kind == KD__JOB__KIND_CREATE || kind == KD__JOB__KIND_CREATE_DENSE ||
           kind == KD__JOB__KIND_CREATE_RECTANGULAR || kind == KD__JOB__KIND_CREATE_OPERATOR ||
           kind == KD__JOB__KIND_APPLY_BASIS;
}

bool request_set_name(kd_request *request, const char *name, Fault *fault)
{
    if (!*name || snprintf(request->name, sizeof request->name, "%s", name) > WIRE_NAME_BYTES)
        return refuse(fault, INPUT, "a matrix's name has from 1 to %d bytes", WIRE_NAME_BYTES);
    request->job.name = request->name;
    return true;
}

/* The library handles keep=NAME, not the daemon. */
static void take_keep_option(kd_request *request)
{
    char name[2 * WIRE_NAME_BYTES];
    if (options_text_take(request->job.options, "keep", name, sizeof name))
        request_set_name(request, name, &request->fault);
}

static bool is_stored(const kd_request *request) { return *request->job.name || request->job.detach; }

kd_request *request_new(kd_matrix *matrix, Kd__Job__KindCase kind, const char *options)
{
    kd_request *request = matrix ? malloc(sizeof *request) : NULL;
    if (!request)
        return NULL;
    const char *device = job_creates(kind) ? matrix->client->settings.device : NULL;
    *request = (kd_request){.client = matrix->client,
                            .matrix = matrix,
                            .job = KD__JOB__INIT,
                            .create = KD__CREATE__INIT,
                            .member = KD__MEMBER__INIT,
                            .deadline = INFINITY,
                            .progress.phase = "waiting"};
    request->job.kind_case = kind;
    request->member.group = NULL;
    if (options && strnlen(options, WIRE_OPTIONS_BYTES + 1) > WIRE_OPTIONS_BYTES)
        fault_set(&request->fault, KD__STATUS__INPUT, "the options are longer than %d bytes", WIRE_OPTIONS_BYTES);
    if (asprintf(&request->job.options, "%s%s%s%s", device ? "device=" : "", device ? device : "", device ? " " : "",
                 options && !request->fault.status ? options : "") < 0) {
        free(request);
        return NULL;
    }
    take_keep_option(request);
    return request;
}

void request_free(kd_request *request)
{
    if (request->ready)
        kd__reply__free_unpacked(request->ready, NULL);
    if (request->done)
        kd__reply__free_unpacked(request->done, NULL);
    free(request->job.options);
    free(request->tensor.tables);
    free(request->member.group);
    free(request->global_rows);
    free(request->global_columns);
    free(request->create.row_ranges);
    free(request->create.row_cuts);
    free(request->create.entry_cuts);
    free(request);
}

void matrix_init_lists(kd_matrix *matrix)
{
    TAILQ_INIT(&matrix->uses);
    for (int kind = 0; kind <= CHANGE_KINDS; kind++)
        TAILQ_INIT(&matrix->failed[kind]);
}

static void add_use(kd_request *request, kd_matrix *matrix)
{
    for (int i = 0; i < request->use_count; i++)
        if (request->uses[i].matrix == matrix)
            return;
    if (!matrix || matrix->client != request->client)
        return;
    Use *use = &request->uses[request->use_count++];
    *use = (Use){.request = request, .matrix = matrix};
    TAILQ_INSERT_TAIL(&matrix->uses, use, in_matrix);
}

void request_enqueue(kd_request *request)
{
    const DenseCall *dense = &request->dense;
    kd_matrix *named[MAX_USES] = {request->matrix, request->source, dense->a, dense->in.resident, dense->out.resident};
    for (int i = 0; i < MAX_USES; i++)
        add_use(request, named[i]);
    buffers_attach_arrays(request);
    TAILQ_INSERT_TAIL(&request->client->requests, request, in_client);
    request->position = ++request->client->submitted;
}

static void move_to_ended(kd_request *request)
{
    kd_client *client = request->client;
    for (Use *use = request->uses; use < request->uses + request->use_count; use++)
        TAILQ_REMOVE(&use->matrix->uses, use, in_matrix);
    buffers_detach_arrays(request);
    TAILQ_REMOVE(&client->requests, request, in_client);
    TAILQ_INSERT_TAIL(&client->ended, request, in_client);
    if (request->fault.status && *request->name)
        hash_insert(&client->failed_uploads, &request->by_name, hash_text(0, request->name));
}

void request_take_ended(kd_request *request)
{
    TAILQ_REMOVE(&request->client->ended, request, in_client);
    hash_remove(&request->client->failed_uploads, &request->by_name);
}

static void end_transfer(kd_client *client)
{
    Fault ignored;
    copiers_stop(client, &ignored);
    streams_end(&client->streams);
}

/* `fault` is NULL on success. */
static void request_end(kd_request *request, const Fault *fault)
{
    kd_client *client = request->client;
    if (request->state != REQUEST_QUEUED)
        end_transfer(client);
    if (fault)
        request->fault = *fault;
    else if (device_arrays_deliver(request, &request->fault))
        request->fault.status = KD__STATUS__OK;
    free(request->host_copies);
    request->state = REQUEST_ENDED;
    request->seconds = now() - request->start_time;
    move_to_ended(request);
    changes_record_end(request);
}

void request_abandon(kd_request *request, const Fault *fault)
{
    if (request->state != REQUEST_QUEUED) {
        request->matrix->unconfirmed |= change_made_by(request);
        buffers_reclaim(&request->arrays[KD__ROLE__SOLUTION]);
        buffer_free(&request->client->staging); /* the job may yet write to it */
    }
    request_end(request, fault);
}

static void send_cancel(kd_request *request, const Fault *fault)
{
    Kd__Failure failure = fault_to_wire(fault);
    Kd__Cancel cancel = KD__CANCEL__INIT;
    Kd__Request message = KD__REQUEST__INIT;
    cancel.failure = &failure;
    message.id = request->id;
    message.kind_case = KD__REQUEST__KIND_CANCEL;
    message.cancel = &cancel;
    client_send(request->client, &message, NULL);
}

/* Once a job is sent, the daemon decides its outcome: it may have run already, or have failed for another reason. */
void request_interrupt(kd_request *request, const Fault *fault)
{
    if (request->state == REQUEST_ENDED)
        return;
    if (request->state == REQUEST_DOWNLOADING || (request->state == REQUEST_QUEUED && !request->matrix->in_group)) {
        request_end(request, fault);
    } else if (request->state == REQUEST_QUEUED) {
        request->fault = *fault; /* it is still sent, so that the other members fail too */
    } else if (!request->interrupted) {
        end_transfer(request->client);
        request->state = REQUEST_WAITING;
        send_cancel(request, fault);
    }
    request->interrupted = true;
}

void request_cancel(kd_request *request)
{
    request_interrupt(request, &(Fault){KD__STATUS__CANCELLED, "the call has been cancelled"});
}

/* ---- Starting ---- */

static bool name_operand(const kd_matrix *operand, uint64_t *id, Fault *fault)
{
    if (!operand)
        return true;
    *id = operand->id;
    return operand->id || refuse(fault, INPUT, "one of the matrices does not exist, because its creation failed");
}

static bool name_dense_operands(DenseCall *call, Fault *fault)
{
    return name_operand(call->a, &call->multiply.a, fault) &&
           name_operand(call->in.resident, &call->in.wire.matrix, fault) &&
           name_operand(call->out.resident, &call->out.wire.matrix, fault);
}

static bool check_matrices(kd_request *request, Fault *fault)
{
    const kd_matrix *matrix = request->matrix, *source = request->source;
    const Kd__Job__KindCase kind = request->job.kind_case;
    if ((!job_creates(kind) && !request->fetched_job && !matrix->id) || (source && !source->id))
        return refuse(fault, INPUT, "the matrix does not exist, because its creation failed");
    request->job.matrix = matrix->id;
    if (source)
        request->solve.preconditioner_source = source->id;
    return name_dense_operands(&request->dense, fault) && changes_check(request, fault);
}

/* Stored jobs go through a file, not the ranks. */
static bool may_share(const kd_request *request) { return !is_stored(request) && !request->fetched_job; }

/* Lists the arrays in the job, and returns the size of its payload. */
static int64_t place_arrays(kd_request *request)
{
    const int64_t capacity = MIN(MAX_INLINE_BYTES, request->client->greeting->welcome->chunk_bytes);
    int64_t payload = 0;
    for (Kd__Role role = 0; role < (Kd__Role)WIRE_ROLES; role++) {
        Array *array = &request->arrays[role];
        const int64_t bytes = array_bytes(array), before = role == KD__ROLE__SOLUTION ? 0 : payload;
        if (bytes == 0)
            continue;
        kd__array__init(&array->wire);
        array->wire.role = role;
        array->wire.place = KD__PLACE__STREAM;
        request->job.arrays[request->job.n_arrays++] = &array->wire;
        if ((may_share(request) && buffers_place(array)) || bytes > capacity - before)
            continue;
        array->wire.place = KD__PLACE__INLINE;
        array->wire.offset = before;
        payload += role == KD__ROLE__SOLUTION ? 0 : bytes;
    }
    return payload;
}

static bool fill_payload(kd_request *request, zmq_msg_t *payload, Fault *fault)
{
    if (!device_arrays_stage(request, may_share(request), fault))
        return false;
    if (zmq_msg_init_size(payload, (size_t)place_arrays(request)) != 0)
        return refuse(fault, MEMORY, "out of memory for a request");
    for (size_t i = 0; i < request->job.n_arrays; i++) {
        const Kd__Array *wire = request->job.arrays[i];
        const Array *array = &request->arrays[wire->role];
        if (wire->place == KD__PLACE__INLINE && wire->role != KD__ROLE__SOLUTION)
            array_read(array, 0, array_bytes(array), (char *)zmq_msg_data(payload) + wire->offset);
    }
    return true;
}

/* A member that cannot take part says so through the daemon, which gives its whole group the one error. */
static void start(kd_request *request)
{
    kd_client *client = request->client;
    const Settings *settings = &client->settings;
    const bool in_group = request->matrix->in_group;
    Kd__Array *arrays[WIRE_ROLES];
    zmq_msg_t payload;
    request->job.arrays = arrays;
    request->start_time = client->last_ping = now();
    const bool valid = !request->fault.status && check_matrices(request, &request->fault) &&
                       fill_payload(request, &payload, &request->fault);
    Kd__Job job = request->job;
    request->job.arrays = NULL;
    if (!valid && !(in_group && (job_creates(job.kind_case) || request->matrix->id))) {
        request_end(request, &request->fault);
        return;
    }
    Kd__Failure failure = fault_to_wire(&request->fault);
    job.failure = valid ? NULL : &failure;
    job.matrix = request->matrix->id;
    job.gather_seconds = MIN(settings->group_timeout, settings->timeout);
    Kd__Request message = KD__REQUEST__INIT;
    message.id = request->id = ++client->last_id;
    message.kind_case = KD__REQUEST__KIND_JOB;
    message.job = &job;
    Kd__Fetch fetch = KD__FETCH__INIT;
    if (request->fetched_job) {
        fetch.job = request->fetched_job;
        fetch.peek = request->peek;
        fetch.bytes = array_bytes(&request->arrays[KD__ROLE__SOLUTION]);
        fetch.place = request->arrays[KD__ROLE__SOLUTION].wire.place;
        message.kind_case = KD__REQUEST__KIND_FETCH;
        message.fetch = &fetch;
    }
    request->state = REQUEST_WAITING;
    request->deadline = request->start_time + settings->timeout + (in_group ? GROUP_MARGIN_SECONDS : 0);
    client_send(client, &message, valid ? &payload : NULL);
    if (request->interrupted)
        send_cancel(request, &request->fault);
}

/* ---- Running ---- */

static void time_out(kd_request *request)
{
    Fault fault;
    fault_set(&fault, KD__STATUS__TIMEOUT, "the call has not ended within its timeout of %g s",
              request->client->settings.timeout);
    if (request->timed_out) {
        request_abandon(request, &fault);
    } else {
        request->timed_out = true;
        request->deadline = now() + CANCEL_GRACE_SECONDS;
        request_interrupt(request, &fault);
    }
}

static void move_chunks(kd_request *request)
{
    Streams *streams = &request->client->streams;
    const bool uploading = request->state == REQUEST_UPLOADING;
    Fault fault;
    if (uploading)
        request->progress = (kd_progress){.phase = "upload", .done = streams->moved, .total = streams->total};
    if (copiers_busy(request->client))
        return;
    if (!copiers_stop(request->client, &fault)) {
        request_interrupt(request, &fault);
    } else if (streams->moved < streams->total) {
        if (!streams_push(streams, &fault))
            request_interrupt(request, &fault);
    } else if (uploading) {
        streams_end(streams);
        request->state = REQUEST_WAITING;
        request->progress = (kd_progress){.phase = "waiting"};
        client_send_empty(request->client, KD__REQUEST__KIND_COMMIT, request->id);
    } else {
        request_end(request, NULL);
    }
}

void request_advance(kd_request *request)
{
    if (request->state == REQUEST_QUEUED)
        start(request);
    if (request->state == REQUEST_UPLOADING || request->state == REQUEST_DOWNLOADING)
        move_chunks(request);
    if (request->state != REQUEST_ENDED && now() > request->deadline)
        time_out(request);
}

static void begin_transfer(kd_request *request, const Kd__Transfer *transfer, RequestState state)
{
    Fault fault;
    request->state = state;
    end_transfer(request->client);
    if (streams_begin(&request->client->streams, request->id, transfer, request->arrays, &fault))
        copiers_start(request->client);
    else
        request_interrupt(request, &fault);
}

static void take_solution(kd_request *request, const Kd__Done *done, zmq_msg_t *payload)
{
    const Array *solution = &request->arrays[KD__ROLE__SOLUTION];
    const size_t bytes = (size_t)array_bytes(solution);
    const Kd__Place place = bytes ? solution->wire.place : KD__PLACE__BUFFER;
    const bool iterates = request->job.kind_case == KD__JOB__KIND_SOLVE;
    if ((iterates && (!done->report || (int64_t)done->report->n_results != request->solve.columns)) ||
        (place == KD__PLACE__INLINE && zmq_msg_size(payload) != bytes) ||
        (place == KD__PLACE__STREAM && (!done->transfer || done->transfer->n_layouts != 1))) {
        request_end(request, &(Fault){KD__STATUS__PROTOCOL, "the daemon's reply lacks the solution or its report"});
    } else if (place == KD__PLACE__STREAM) {
        begin_transfer(request, done->transfer, REQUEST_DOWNLOADING);
    } else {
        if (place == KD__PLACE__INLINE)
            array_write(solution, 0, (int64_t)bytes, zmq_msg_data(payload));
        request_end(request, NULL);
    }
}

static void take_done(kd_request *request, const Kd__Done *done, zmq_msg_t *payload)
{
    kd_matrix *matrix = request->matrix;
    const Kd__Job__KindCase kind = request->job.kind_case;
    if (job_creates(kind) || kind == KD__JOB__KIND_UPDATE || kind == KD__JOB__KIND_UPDATE_DENSE ||
        kind == KD__JOB__KIND_COEFFICIENTS) {
        matrix->id = done->matrix;
        matrix->upload_seconds = now() - request->start_time;
        matrix->assembly_seconds = done->seconds;
    }
    request->upload_seconds = matrix->upload_seconds;
    request->assembly_seconds = matrix->assembly_seconds;
    if (request->detached_job) {
        *request->detached_job = (int64_t)done->job;
        request_end(request, NULL);
    } else {
        take_solution(request, done, payload);
    }
}

void request_receive(kd_request *request, Kd__Reply **reply, zmq_msg_t *payload)
{
    Kd__Reply *given = *reply;
    Fault fault;
    if (given->kind_case == KD__REPLY__KIND_FAILURE) {
        fault_from_wire(&fault, given->failure);
        if (request->state == REQUEST_UPLOADING) /* it may concern one chunk, and the job may still be open */
            send_cancel(request, &fault);
        request_end(request, &fault);
    } else if (given->kind_case == KD__REPLY__KIND_PROGRESS && given->progress->solving) {
        const Kd__Progress *progress = given->progress;
        const int64_t columns = request->job.kind_case == KD__JOB__KIND_SOLVE ? request->solve.columns : 0;
        request->progress =
            (kd_progress){"solve", progress->column, columns, progress->iteration, progress->relative_residual};
    } else if (given->kind_case == KD__REPLY__KIND_READY && !request->ready && !request->interrupted) {
        request->ready = given;
        *reply = NULL;
        begin_transfer(request, given->ready, REQUEST_UPLOADING);
    } else if (given->kind_case == KD__REPLY__KIND_DONE && !request->done) {
        request->done = given;
        *reply = NULL;
        take_done(request, given->done, payload);
    }
}
