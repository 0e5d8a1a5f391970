/* The calls on dense matrices, and products. The daemon checks that shapes and types match. */
#include "clients/c/describe.h"
#include "clients/c/matrix.h"
#include "clients/c/request.h"
#include "clients/c/wait.h"

#include <inttypes.h>

static bool describe_resident(const kd_dense_desc *desc, const char *name, kd_request *request, WireOperand *argument,
                              Fault *fault)
{
    if (desc->values)
        return refuse(fault, INPUT, "%s has both values and a resident matrix", name);
    if (desc->resident->client != request->client)
        return refuse(fault, INPUT, "%s belongs to another client", name);
    argument->resident = desc->resident;
    return true;
}

/* A matrix in the caller's memory becomes the array of that role. */
static bool describe_dense(const kd_dense_desc *desc, const char *name, Kd__Role role, kd_request *request,
                           WireOperand *argument, Fault *fault)
{
    Kd__DenseArray *wire = &argument->wire;
    Array *array = &request->arrays[role];
    if (desc->resident)
        return describe_resident(desc, name, request, argument, fault);
    if (desc->layout != KD_ROW_MAJOR && desc->layout != KD_COLUMN_MAJOR)
        return refuse(fault, INPUT, "the layout %d of %s is unknown", (int)desc->layout, name);
    if (!describe_value_type(desc->value_type, &wire->value_bytes, &wire->is_complex, fault))
        return false;
    wire->rows = desc->rows;
    wire->columns = desc->columns;
    wire->row_major = desc->layout == KD_ROW_MAJOR;
    const int64_t size = value_size(wire->value_bytes, wire->is_complex);
    const int64_t length = wire->row_major ? desc->columns : desc->rows;
    const int64_t leading = desc->leading_dimension ? desc->leading_dimension : length;
    if (desc->rows < 1 || desc->columns < 1)
        return refuse(fault, INPUT, "%s cannot have %" PRId64 " rows and %" PRId64 " columns", name, desc->rows,
                      desc->columns);
    if (leading < length)
        return refuse(fault, INPUT, "the leading dimension of %s is %" PRId64 ", less than its %" PRId64 " %s", name,
                      leading, length, wire->row_major ? "columns" : "rows");
    /* The first call only checks the extent, gaps included. */
    if (!describe_array(array, name, desc->values, leading, size, wire->row_major ? desc->rows : desc->columns, fault))
        return false;
    describe_array(array, name, desc->values, desc->rows, wire->row_major ? size * length : size,
                   wire->row_major ? 1 : desc->columns, fault);
    array->run_bytes = length * size;
    array->gap_bytes = (leading - length) * size;
    return true;
}

static bool read_dense(const kd_dense_desc *given, const char *name, Kd__Role role, kd_request *request,
                       WireOperand *argument)
{
    kd_dense_desc desc;
    return read_struct(given, &desc, sizeof desc, "kd_dense_desc", &request->fault) &&
           describe_dense(&desc, name, role, request, argument, &request->fault);
}

/* Initialises the messages first, since a member of a group sends even a job that is refused here. */
static kd_request *new_call(kd_matrix *matrix, Kd__Job__KindCase kind, const char *options)
{
    kd_request *request = request_new(matrix, kind, options);
    if (request) {
        kd__dense_array__init(&request->dense.in.wire);
        kd__dense_array__init(&request->dense.out.wire);
    }
    return request;
}

/* ---- Creating ---- */

static bool describe_creation(const void *given, kd_request *request, Fault *fault)
{
    Kd__CreateDense *create = request->job.create_dense = &request->dense.create;
    kd_dense_desc desc;
    kd__create_dense__init(create);
    kd__dense_array__init(&request->dense.in.wire);
    if (!read_struct(given, &desc, sizeof desc, "kd_dense_desc", fault))
        return false;
    create->array = &request->dense.in.wire;
    create->index_base = desc.index_base;
    create->zeros = !desc.values;
    if (create->zeros && !desc.resident)
        desc.values = create; /* never read */
    if (!describe_dense(&desc, "the matrix", KD__ROLE__VALUES, request, &request->dense.in, fault))
        return false;
    if (create->zeros)
        request->arrays[KD__ROLE__VALUES] = (Array){0};
    request->matrix->is_dense = true;
    return true;
}

kd_status kd_dense_create(kd_client *client, const kd_dense_desc *desc, const char *options, kd_matrix **matrix)
{
    return create_and_wait(client, (Creation){KD__JOB__KIND_CREATE_DENSE, describe_creation, desc}, options, matrix);
}

kd_status kd_submit_dense_create(kd_client *client, const kd_dense_desc *desc, const char *options, kd_matrix **matrix,
                                 kd_request **request)
{
    const Creation creation = {KD__JOB__KIND_CREATE_DENSE, describe_creation, desc};
    return submit_creation(client, creation, options, true, matrix, request);
}

typedef struct {
    const kd_matrix_desc *desc;
    int64_t columns;
} Rectangle;

static bool describe_rectangle(const void *given, kd_request *request, Fault *fault)
{
    const Rectangle *rectangle = given;
    Kd__CreateRectangular *create = &request->dense.rectangular;
    const bool described = describe_matrix(rectangle->desc, request, fault);
    kd__create_rectangular__init(create);
    create->create = &request->create;
    create->columns = rectangle->columns;
    request->job.create_rectangular = create;
    request->matrix->in_group = false; /* the daemon refuses a member */
    return described;
}

kd_status kd_rectangular_create(kd_client *client, const kd_matrix_desc *desc, int64_t columns, const char *options,
                                kd_matrix **matrix)
{
    const Creation creation = {KD__JOB__KIND_CREATE_RECTANGULAR, describe_rectangle, &(Rectangle){desc, columns}};
    return create_and_wait(client, creation, options, matrix);
}

kd_status kd_submit_rectangular_create(kd_client *client, const kd_matrix_desc *desc, int64_t columns,
                                       const char *options, kd_matrix **matrix, kd_request **request)
{
    const Creation creation = {KD__JOB__KIND_CREATE_RECTANGULAR, describe_rectangle, &(Rectangle){desc, columns}};
    return submit_creation(client, creation, options, true, matrix, request);
}

/* ---- Values ---- */

static kd_request *new_update(kd_matrix *matrix, const kd_dense_desc *desc)
{
    kd_request *request = new_call(matrix, KD__JOB__KIND_UPDATE_DENSE, NULL);
    if (request) {
        request->job.update_dense = &request->dense.in.wire;
        read_dense(desc, "the array", KD__ROLE__VALUES, request, &request->dense.in);
    }
    return request;
}

kd_status kd_dense_update(kd_matrix *matrix, const kd_dense_desc *desc)
{
    return request_run(matrix, new_update(matrix, desc), NULL);
}

kd_status kd_submit_dense_update(kd_matrix *matrix, const kd_dense_desc *desc, kd_request **request)
{
    return request_start(matrix, new_update(matrix, desc), request);
}

static kd_request *new_download(kd_matrix *matrix, const kd_dense_desc *desc)
{
    kd_request *request = new_call(matrix, KD__JOB__KIND_DOWNLOAD, NULL);
    if (request) {
        request->job.download = &request->dense.out.wire;
        read_dense(desc, "the array", KD__ROLE__SOLUTION, request, &request->dense.out);
    }
    return request;
}

kd_status kd_dense_download(kd_matrix *matrix, const kd_dense_desc *desc)
{
    return request_run(matrix, new_download(matrix, desc), NULL);
}

kd_status kd_submit_dense_download(kd_matrix *matrix, const kd_dense_desc *desc, kd_request **request)
{
    return request_start(matrix, new_download(matrix, desc), request);
}

/* ---- Factors and solves ---- */

static kd_request *new_factor(kd_matrix *matrix, const char *options)
{
    kd_request *request = new_call(matrix, KD__JOB__KIND_FACTOR, options);
    if (request)
        kd__empty__init(request->job.factor = &request->empty);
    return request;
}

kd_status kd_dense_factor(kd_matrix *matrix, const char *options, kd_report **report)
{
    return request_run(matrix, new_factor(matrix, options), report);
}

kd_status kd_submit_dense_factor(kd_matrix *matrix, const char *options, kd_request **request)
{
    return request_start(matrix, new_factor(matrix, options), request);
}

static kd_request *new_solve(kd_matrix *matrix, Kd__Job__KindCase kind, const kd_dense_desc *b, const kd_dense_desc *x,
                             const char *options)
{
    kd_request *request = new_call(matrix, kind, options);
    if (!request)
        return NULL;
    DenseCall *call = &request->dense;
    kd__dense_solve__init(&call->solve);
    call->solve.b = &call->in.wire;
    call->solve.x = &call->out.wire;
    *(kind == KD__JOB__KIND_SOLVE_DENSE ? &request->job.solve_dense : &request->job.least_squares) = &call->solve;
    if (read_dense(b, "b", KD__ROLE__RIGHT_HAND_SIDE, request, &call->in))
        read_dense(x, "x", KD__ROLE__SOLUTION, request, &call->out);
    return request;
}

kd_status kd_dense_solve(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                         kd_report **report)
{
    return request_run(matrix, new_solve(matrix, KD__JOB__KIND_SOLVE_DENSE, b, x, options), report);
}

kd_status kd_submit_dense_solve(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                                kd_request **request)
{
    return request_start(matrix, new_solve(matrix, KD__JOB__KIND_SOLVE_DENSE, b, x, options), request);
}

kd_status kd_least_squares(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                           kd_report **report)
{
    return request_run(matrix, new_solve(matrix, KD__JOB__KIND_LEAST_SQUARES, b, x, options), report);
}

kd_status kd_submit_least_squares(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x,
                                  const char *options, kd_request **request)
{
    return request_start(matrix, new_solve(matrix, KD__JOB__KIND_LEAST_SQUARES, b, x, options), request);
}

/* ---- Products ---- */

/* A resident result is what the job changes, so it becomes the job's matrix. */
static void retarget_to_result(kd_request *request)
{
    DenseCall *call = &request->dense;
    call->a = request->matrix;
    call->multiply.c = NULL;
    request->matrix = call->out.resident;
    call->out.resident = NULL;
    request->job.kind_case = KD__JOB__KIND_MULTIPLY_INTO;
    request->job.multiply_into = &call->multiply;
}

static kd_request *new_product(double alpha, kd_matrix *a, const kd_dense_desc *b, double beta, const kd_dense_desc *c,
                               const char *options)
{
    kd_request *request = new_call(a, KD__JOB__KIND_MULTIPLY, options);
    if (!request)
        return NULL;
    DenseCall *call = &request->dense;
    kd__multiply__init(request->job.multiply = &call->multiply);
    call->multiply.alpha = alpha;
    call->multiply.beta = beta;
    call->multiply.b = &call->in.wire;
    call->multiply.c = &call->out.wire;
    /* C comes first: if it is resident, a fault in B is a failed change of C. */
    if (!read_dense(c, "C", KD__ROLE__SOLUTION, request, &call->out))
        return request;
    read_dense(b, "B", KD__ROLE__RIGHT_HAND_SIDE, request, &call->in);
    if (call->out.resident)
        retarget_to_result(request);
    else if (beta != 0)
        request->arrays[KD__ROLE__GUESS] = request->arrays[KD__ROLE__SOLUTION];
    return request;
}

kd_status kd_multiply(double alpha, kd_matrix *a, const kd_dense_desc *b, double beta, const kd_dense_desc *c,
                      const char *options, kd_report **report)
{
    return request_run(a, new_product(alpha, a, b, beta, c, options), report);
}

kd_status kd_submit_multiply(double alpha, kd_matrix *a, const kd_dense_desc *b, double beta, const kd_dense_desc *c,
                             const char *options, kd_request **request)
{
    return request_start(a, new_product(alpha, a, b, beta, c, options), request);
}
