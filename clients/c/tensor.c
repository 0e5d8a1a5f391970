/* The calls on tensor-product bases and matrix-free operators. */
#include "clients/c/describe.h"
#include "clients/c/lagrange.h"
#include "clients/c/matrix.h"
#include "clients/c/request.h"
#include "clients/c/wait.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t per_element(const Kd__Basis *basis, int side)
{
    int64_t count = 1;
    for (int a = 0; a < basis->dimension; a++)
        count *= side;
    return count;
}

/* Without tables of its own, the basis is pointed at `lagrange`. */
static bool complete_basis(kd_basis *basis, LagrangeTables *lagrange, Fault *fault)
{
    const int tables = (basis->interpolation != NULL) + (basis->gradient != NULL) + (basis->weights != NULL);
    if (basis->dimension < 1 || basis->dimension > 3)
        return refuse(fault, INPUT, "the basis's dimension is %d; it can be 1 to 3", basis->dimension);
    if (tables == 3)
        return check_basis_sizes(basis->nodes, basis->points, fault);
    if (tables > 0)
        return refuse(fault, INPUT, "a basis needs all of interpolation, gradient and weights, or none of them");
    basis->interpolation = lagrange->interpolation;
    basis->gradient = lagrange->gradient;
    basis->weights = lagrange->weights;
    return lagrange_tables(basis->nodes, basis->points, basis->quadrature, lagrange, fault);
}

static bool describe_basis(const kd_basis *given, kd_request *request, Fault *fault)
{
    TensorCall *call = &request->tensor;
    LagrangeTables lagrange;
    kd_basis basis;
    if (!read_struct(given, &basis, sizeof basis, "kd_basis", fault) || !complete_basis(&basis, &lagrange, fault))
        return false;
    const size_t points = (size_t)basis.points, entries = points * (size_t)basis.nodes, count = points + 2 * entries;
    if (!(call->tables = malloc(count * sizeof(double))))
        return refuse(fault, MEMORY, "out of memory for a basis");
    memcpy(call->tables, basis.weights, points * sizeof(double));
    memcpy(call->tables + points, basis.interpolation, entries * sizeof(double));
    memcpy(call->tables + points + entries, basis.gradient, entries * sizeof(double));
    kd__basis__init(&call->basis);
    call->basis.dimension = basis.dimension;
    call->basis.nodes = basis.nodes;
    call->basis.points = basis.points;
    return describe_array(&request->arrays[KD__ROLE__BASIS], "tables", call->tables, (int64_t)count, sizeof(double), 1,
                          fault);
}

/* An array of `count` groups of `size` numbers. On the wire its items are the numbers. */
static bool describe_groups(kd_request *request, Kd__Role role, const char *name, const void *data, int64_t count,
                            int64_t size, int64_t number_bytes, Fault *fault)
{
    Array *array = &request->arrays[role];
    return describe_array(array, name, data, count, size * number_bytes, 1, fault) &&
           describe_array(array, name, data, count * size, number_bytes, 1, fault);
}

/* ---- A basis alone ---- */

typedef struct {
    const kd_basis *basis;
    const kd_basis_batch *batch;
} BasisWork;

static bool describe_batch(const void *given, kd_request *request, Fault *fault)
{
    const BasisWork *work = given;
    Kd__ApplyBasis *apply = request->job.apply_basis = &request->tensor.batch;
    kd_basis_batch batch;
    kd__apply_basis__init(apply);
    if (!describe_basis(work->basis, request, fault) ||
        !read_struct(work->batch, &batch, sizeof batch, "kd_basis_batch", fault))
        return false;
    if (batch.elements < 0 || batch.components < 0 ||
        __builtin_mul_overflow(batch.elements, batch.components ? batch.components : 1, &apply->fields))
        return refuse(fault, INPUT, "a batch cannot have %" PRId64 " elements of %" PRId64 " components",
                      batch.elements, batch.components);
    const Kd__Basis *basis = apply->basis = &request->tensor.basis;
    apply->action = (Kd__BasisAction)batch.action;
    apply->transposed = batch.transposed != 0;
    const int64_t at_nodes = per_element(basis, basis->nodes);
    const int64_t at_points = per_element(basis, basis->points) * (batch.action == KD_GRADIENT ? basis->dimension : 1);
    return describe_groups(request, KD__ROLE__VALUES, "input", batch.input,
                           batch.action == KD_WEIGHTS ? 0 : apply->fields, batch.transposed ? at_points : at_nodes,
                           sizeof(double), fault) &&
           describe_groups(request, KD__ROLE__SOLUTION, "output", batch.output, apply->fields,
                           batch.transposed ? at_nodes : at_points, sizeof(double), fault);
}

kd_status kd_basis_apply(kd_client *client, const kd_basis *basis, const kd_basis_batch *batch, const char *options)
{
    const Creation creation = {KD__JOB__KIND_APPLY_BASIS, describe_batch, &(BasisWork){basis, batch}};
    kd_matrix *holder = NULL;
    const kd_status status = create_and_wait(client, creation, options, &holder);
    kd_matrix_release(&holder);
    return status;
}

/* ---- Operators ---- */

static bool describe_term(kd_request *request, Kd__Role role, const char *name, const double *at_points, Fault *fault)
{
    const kd_matrix *matrix = request->matrix;
    return describe_groups(request, role, name, at_points, at_points ? matrix->elements : 0, matrix->element_points,
                           sizeof(double), fault);
}

static bool describe_coefficients(const kd_coefficients *given, kd_request *request, Fault *fault)
{
    Kd__Coefficients *wire = &request->tensor.coefficients;
    kd_coefficients own;
    kd__coefficients__init(wire);
    if (!read_struct(given, &own, sizeof own, "kd_coefficients", fault))
        return false;
    wire->mass = own.mass;
    wire->diffusion = own.diffusion;
    wire->mass_varies = own.mass_at_points != NULL;
    wire->diffusion_varies = own.diffusion_at_points != NULL;
    return describe_term(request, KD__ROLE__MASS_COEFFICIENT, "mass_at_points", own.mass_at_points, fault) &&
           describe_term(request, KD__ROLE__DIFFUSION_COEFFICIENT, "diffusion_at_points", own.diffusion_at_points,
                         fault);
}

static bool describe_operator(const void *given, kd_request *request, Fault *fault)
{
    Kd__CreateOperator *create = request->job.create_operator = &request->tensor.create;
    kd_matrix *matrix = request->matrix;
    kd_operator_desc desc;
    kd__create_operator__init(create);
    if (!read_struct(given, &desc, sizeof desc, "kd_operator_desc", fault) ||
        !describe_index_type(desc.index_type, &create->index_bytes, fault) ||
        !describe_basis(desc.basis, request, fault))
        return false;
    const Kd__Basis *basis = create->basis = &request->tensor.basis;
    create->coefficients = &request->tensor.coefficients;
    create->elements = matrix->elements = desc.elements;
    create->nodes = matrix->rows = desc.nodes;
    create->dirichlet_count = desc.dirichlet_count;
    create->index_base = matrix->index_base = desc.index_base;
    matrix->element_points = per_element(basis, basis->points);
    matrix->value_bytes = sizeof(double);
    matrix->block_size = 1;
    if (desc.dirichlet_nodes && !desc.dirichlet_count)
        return refuse(fault, INPUT, "the operator has dirichlet_nodes, but their count is 0");
    return describe_groups(request, KD__ROLE__CONNECTIVITY, "connectivity", desc.connectivity, desc.elements,
                           per_element(basis, basis->nodes), create->index_bytes, fault) &&
           describe_groups(request, KD__ROLE__COORDINATES, "coordinates", desc.coordinates, desc.nodes,
                           basis->dimension, sizeof(double), fault) &&
           describe_groups(request, KD__ROLE__DIRICHLET_NODES, "dirichlet_nodes", desc.dirichlet_nodes,
                           desc.dirichlet_count, 1, create->index_bytes, fault) &&
           describe_coefficients(desc.coefficients, request, fault);
}

kd_status kd_submit_operator_create(kd_client *client, const kd_operator_desc *desc, const char *options,
                                    kd_matrix **matrix, kd_request **request)
{
    const Creation creation = {KD__JOB__KIND_CREATE_OPERATOR, describe_operator, desc};
    return submit_creation(client, creation, options, true, matrix, request);
}

kd_status kd_operator_create(kd_client *client, const kd_operator_desc *desc, const char *options, kd_matrix **matrix)
{
    return create_and_wait(client, (Creation){KD__JOB__KIND_CREATE_OPERATOR, describe_operator, desc}, options, matrix);
}

static kd_request *new_coefficients(kd_matrix *matrix, const kd_coefficients *coefficients)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_COEFFICIENTS, NULL);
    if (request) {
        request->job.coefficients = &request->tensor.coefficients;
        describe_coefficients(coefficients, request, &request->fault);
    }
    return request;
}

kd_status kd_submit_operator_update(kd_matrix *matrix, const kd_coefficients *coefficients, kd_request **request)
{
    return request_start(matrix, new_coefficients(matrix, coefficients), request);
}

kd_status kd_operator_update(kd_matrix *matrix, const kd_coefficients *coefficients)
{
    return request_run(matrix, new_coefficients(matrix, coefficients), NULL);
}

static bool describe_product(kd_request *request, int64_t columns, const double *x, double *y, Fault *fault)
{
    const int64_t rows = request->matrix->rows;
    kd__apply_operator__init(request->job.apply_operator = &request->tensor.apply);
    request->tensor.apply.columns = columns;
    if (columns < 1 || columns > WIRE_MAX_COLUMNS)
        return refuse(fault, INPUT, "a product takes 1 to %d vectors, not %" PRId64, WIRE_MAX_COLUMNS, columns);
    return describe_array(&request->arrays[KD__ROLE__VALUES], "x", x, rows, sizeof *x, columns, fault) &&
           describe_array(&request->arrays[KD__ROLE__SOLUTION], "y", y, rows, sizeof *y, columns, fault);
}

kd_status kd_operator_apply(kd_matrix *matrix, int64_t columns, const double *x, double *y)
{
    kd_request *request = request_new(matrix, KD__JOB__KIND_APPLY_OPERATOR, NULL);
    if (request)
        describe_product(request, columns, x, y, &request->fault);
    return request_run(matrix, request, NULL);
}
