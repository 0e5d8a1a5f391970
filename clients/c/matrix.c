#include "clients/c/matrix.h"

#include "clients/c/auxiliary_data.h"
#include "clients/c/changes.h"
#include "clients/c/describe.h"
#include "clients/c/report.h"
#include "clients/c/request.h"
#include "clients/c/send.h"
#include "clients/c/thread.h"
#include "clients/c/wait.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Creating and releasing ---- */

kd_status submit_creation(kd_client *client, Creation creation, const char *options, bool background,
                          kd_matrix **matrix, kd_request **out)
{
    Fault fault;
    if (!matrix || !out)
        return refuse_null(matrix ? "place for the request" : "place for the matrix");
    *matrix = NULL;
    *out = NULL;
    if (!client_lock(client, &fault))
        return publish(&fault);
    kd_matrix *self = calloc(1, sizeof *self);
    if (self) {
        *self = (kd_matrix){client, .entry_values = 1};
        matrix_init_lists(self);
        LIST_INSERT_HEAD(&client->matrices, self, in_client);
    }
    client_unlock(client);
    kd_request *request = self ? request_new(self, creation.kind, options) : NULL;
    if (request)
        creation.describe(creation.desc, request, &request->fault);
    const kd_status status = request_submit(request, background, out);
    if (status != KD_OK)
        kd_matrix_release(&self);
    *matrix = self;
    return status;
}

kd_status create_and_wait(kd_client *client, Creation creation, const char *options, kd_matrix **matrix)
{
    kd_request *request;
    kd_status status = submit_creation(client, creation, options, false, matrix, &request);
    if (status == KD_OK && (status = kd_request_finish(&request, NULL)) != KD_OK)
        kd_matrix_release(matrix);
    return status;
}

static bool describe_square(const void *desc, kd_request *request, Fault *fault)
{
    return describe_matrix(desc, request, fault);
}

kd_status kd_submit_create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix,
                           kd_request **request)
{
    return submit_creation(client, (Creation){KD__JOB__KIND_CREATE, describe_square, desc}, options, true, matrix,
                           request);
}

kd_status kd_matrix_create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix)
{
    return create_and_wait(client, (Creation){KD__JOB__KIND_CREATE, describe_square, desc}, options, matrix);
}

kd_status kd_matrix_create_csr(kd_client *client, int32_t rows, const int32_t *row_start, const int32_t *column,
                               const double *values, const char *options, kd_matrix **matrix)
{
    if (!row_start) {
        if (matrix)
            *matrix = NULL;
        return refuse_null("array row_start");
    }
    const kd_matrix_desc desc = {
        KD_MATRIX_DESC_INIT,    .rows = rows,           .entries = rows > 0 ? row_start[rows] : 0,
        .row_index = row_start, .column_index = column, .values = values};
    return kd_matrix_create(client, &desc, options, matrix);
}

void kd_matrix_release(kd_matrix **matrix)
{
    kd_matrix *self = matrix ? *matrix : NULL;
    Fault fault;
    if (!self)
        return;
    *matrix = NULL;
    kd_client *client = self->client;
    if (!client_lock(client, &fault))
        return;
    matrix_cancel_requests(self);
    changes_forget(self);
    if (self->id)
        client_send_release(client, self->id);
    LIST_REMOVE(self, in_client);
    free(self);
    client_unlock(client);
}

/* ---- A member's own failure ---- */

typedef struct {
    const kd_member *member;
    const char *message;
} MemberFailure;

static bool describe_failure(const void *desc, kd_request *request, Fault *fault)
{
    const MemberFailure *failure = desc;
    request->job.create = &request->create;
    return describe_member(failure->member, request, fault) && refuse(fault, INPUT, "%s", failure->message);
}

kd_status kd_member_fail(kd_client *client, const kd_member *member, const char *message)
{
    const MemberFailure failure = {member, message ? message : ""};
    kd_matrix *none;
    return create_and_wait(client, (Creation){KD__JOB__KIND_CREATE, describe_failure, &failure}, NULL, &none);
}

kd_status kd_matrix_fail(kd_matrix *matrix, const char *message)
{
    /* Any kind of job will do: the daemon reports a member's failure before it compares the kinds. */
    kd_request *request = request_new(matrix, KD__JOB__KIND_MEASURE, NULL);
    if (request) {
        kd__empty__init(request->job.measure = &request->empty);
        fault_set(&request->fault, KD__STATUS__INPUT, "%s", message ? message : "");
    }
    return request_run(matrix, request, NULL);
}

/* ---- New values ---- */

static kd_request *new_update(kd_matrix *matrix, const void *values, int64_t count)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_UPDATE, NULL);
    if (!request)
        return NULL;
    kd__update__init(request->job.update = &request->update);
    request->update.count = count;
    if (matrix->is_dense)
        fault_set(&request->fault, KD__STATUS__INPUT, "a dense matrix takes new values through kd_dense_update");
    else if (matrix->element_points)
        fault_set(&request->fault, KD__STATUS__INPUT, "an operator takes new coefficients through kd_operator_update");
    else if (count != matrix->value_count)
        fault_set(&request->fault, KD__STATUS__INPUT, "an update needs %" PRId64 " values, not %" PRId64,
                  matrix->value_count, count);
    else
        describe_array(&request->arrays[KD__ROLE__VALUES], "values", values, count / matrix->entry_values,
                       matrix->entry_values * matrix->value_bytes, 1, &request->fault);
    return request;
}

kd_status kd_submit_update(kd_matrix *matrix, const void *values, int64_t count, kd_request **request)
{
    return request_start(matrix, new_update(matrix, values, count), request);
}

kd_status kd_matrix_update(kd_matrix *matrix, const void *values, int64_t count)
{
    return request_run(matrix, new_update(matrix, values, count), NULL);
}

/* ---- Null spaces, wells and CPR's weights ---- */

static kd_request *new_null_space(kd_matrix *matrix, const kd_null_space_desc *desc)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_NULL_SPACE, NULL);
    if (request)
        describe_null_space(desc, request, &request->fault);
    return request;
}

kd_status kd_submit_null_space(kd_matrix *matrix, const kd_null_space_desc *desc, kd_request **request)
{
    return request_start(matrix, new_null_space(matrix, desc), request);
}

kd_status kd_matrix_set_null_space(kd_matrix *matrix, const kd_null_space_desc *desc)
{
    return request_run(matrix, new_null_space(matrix, desc), NULL);
}

static kd_request *new_near_null_space(kd_matrix *matrix, const kd_null_space_desc *desc)
{
    kd_request *request = new_null_space(matrix, desc);
    if (request)
        request->null_space.near = true;
    return request;
}

kd_status kd_submit_near_null_space(kd_matrix *matrix, const kd_null_space_desc *desc, kd_request **request)
{
    return request_start(matrix, new_near_null_space(matrix, desc), request);
}

kd_status kd_matrix_set_near_null_space(kd_matrix *matrix, const kd_null_space_desc *desc)
{
    return request_run(matrix, new_near_null_space(matrix, desc), NULL);
}

static kd_request *new_coordinates(kd_matrix *matrix, const double *coordinates, int64_t points, int32_t dimension)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_COORDINATES, NULL);
    if (!request)
        return NULL;
    request->job.coordinates = &request->coordinates;
    describe_coordinates(coordinates, points, dimension, request, &request->fault);
    return request;
}

kd_status kd_submit_coordinates(kd_matrix *matrix, const double *coordinates, int64_t points, int32_t dimension,
                                kd_request **request)
{
    return request_start(matrix, new_coordinates(matrix, coordinates, points, dimension), request);
}

kd_status kd_matrix_set_coordinates(kd_matrix *matrix, const double *coordinates, int64_t points, int32_t dimension)
{
    return request_run(matrix, new_coordinates(matrix, coordinates, points, dimension), NULL);
}

static kd_request *new_wells(kd_matrix *matrix, const kd_wells_desc *desc)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_WELLS, NULL);
    if (request)
        describe_wells(desc, request, &request->fault);
    return request;
}

kd_status kd_submit_wells(kd_matrix *matrix, const kd_wells_desc *desc, kd_request **request)
{
    return request_start(matrix, new_wells(matrix, desc), request);
}

kd_status kd_matrix_set_wells(kd_matrix *matrix, const kd_wells_desc *desc)
{
    return request_run(matrix, new_wells(matrix, desc), NULL);
}

static kd_request *new_cpr_weights(kd_matrix *matrix, const kd_cpr_weights_desc *desc)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_CPR_WEIGHTS, NULL);
    if (request)
        describe_cpr_weights(desc, request, &request->fault);
    return request;
}

kd_status kd_submit_cpr_weights(kd_matrix *matrix, const kd_cpr_weights_desc *desc, kd_request **request)
{
    return request_start(matrix, new_cpr_weights(matrix, desc), request);
}

kd_status kd_matrix_set_cpr_weights(kd_matrix *matrix, const kd_cpr_weights_desc *desc)
{
    return request_run(matrix, new_cpr_weights(matrix, desc), NULL);
}

static kd_request *new_fields(kd_matrix *matrix, const int32_t *labels, int64_t count)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_FIELDS, NULL);
    if (!request)
        return NULL;
    request->job.fields = &request->fields;
    kd__fields__init(&request->fields);
    request->fields.count = count;
    describe_field_labels(labels, count, matrix->rows, request, &request->fault);
    return request;
}

kd_status kd_submit_fields(kd_matrix *matrix, const int32_t *labels, int64_t count, kd_request **request)
{
    return request_start(matrix, new_fields(matrix, labels, count), request);
}

kd_status kd_matrix_set_fields(kd_matrix *matrix, const int32_t *labels, int64_t count)
{
    return request_run(matrix, new_fields(matrix, labels, count), NULL);
}

/* ---- Solves ---- */

bool describe_solve(const kd_solve_desc *given, kd_request *request, Fault *fault)
{
    kd_solve_desc desc;
    Kd__Solve *solve = request->job.solve = &request->solve;
    kd__solve__init(solve);
    Array *arrays = request->arrays;
    const int64_t rows = request->matrix->rows;
    if (!read_struct(given, &desc, sizeof desc, "kd_solve_desc", fault) ||
        !describe_value_type(desc.value_type, &solve->value_bytes, &solve->is_complex, fault))
        return false;
    if (desc.columns < 0 || desc.columns > WIRE_MAX_COLUMNS)
        return refuse(fault, INPUT, "a solve takes up to %d right-hand sides, not %" PRId64, WIRE_MAX_COLUMNS,
                      desc.columns);
    if (desc.preconditioner_source && desc.preconditioner_source->client != request->client)
        return refuse(fault, INPUT, "the preconditioner's source belongs to another client");
    request->source = desc.preconditioner_source;
    const int64_t columns = solve->columns = desc.columns ? desc.columns : 1,
                  bytes = value_size(solve->value_bytes, solve->is_complex);
    /* A detached job's x has only a size. */
    return describe_array(&arrays[KD__ROLE__RIGHT_HAND_SIDE], "b", desc.b, rows, bytes, columns, fault) &&
           describe_array(&arrays[KD__ROLE__GUESS], "guess", desc.guess, desc.guess ? rows : 0, bytes, columns,
                          fault) &&
           describe_array(&arrays[KD__ROLE__SOLUTION], "x", request->job.detach ? desc.b : desc.x, rows, bytes, columns,
                          fault);
}

static kd_request *new_solve(kd_matrix *matrix, const kd_solve_desc *desc, const char *options)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_SOLVE, options);
    if (request)
        describe_solve(desc, request, &request->fault);
    return request;
}

kd_status kd_submit_solve(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, kd_request **request)
{
    return request_start(matrix, new_solve(matrix, desc, options), request);
}

kd_status kd_solve_with(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, kd_report **report)
{
    return request_run(matrix, new_solve(matrix, desc, options), report);
}

kd_status kd_solve(kd_matrix *matrix, const double *b, double *x, const char *options, kd_report **report)
{
    return kd_solve_with(matrix, &(kd_solve_desc){KD_SOLVE_DESC_INIT, .b = b, .x = x}, options, report);
}

kd_status kd_measure(kd_matrix *matrix, const char *options, kd_measurements **measurements)
{
    Fault fault;
    if (!matrix || !measurements)
        return refuse_null(matrix ? "place for the measurements" : "matrix");
    *measurements = NULL;
    kd_request *request = request_new(matrix, KD__JOB__KIND_MEASURE, options);
    if (request)
        kd__empty__init(request->job.measure = &request->empty);
    kd_status status = request_submit(request, false, &request);
    if (status != KD_OK)
        return status;
    if (!request_await(request, &fault))
        return publish(&fault);
    status = request->fault.status ? publish(&request->fault) : measurements_new(request, measurements);
    request_free(request);
    return status;
}
