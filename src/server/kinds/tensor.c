/* The jobs on tensor-product elements: a matrix-free operator, its coefficients and products, and a basis alone.
 * An operator's entries are its elements. The items of every array are single numbers. */
#include "src/matrix/elements/basis.h"
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/group.h"
#include "src/system/operator_system.h"

#include <inttypes.h>
#include <stdlib.h>

static const ArrayShape NUMBERS = {.item_bytes = sizeof(double), .columns = 1};
static const Kd__Role TERM_ROLES[TERMS] = {KD__ROLE__MASS_COEFFICIENT, KD__ROLE__DIFFUSION_COEFFICIENT};

/* The details of these jobs' commands, and of an operator's record. Its pointers are NULL. */
typedef struct {
    MeshShape mesh;
    TermCoefficient terms[TERMS];
    BasisBatch batch;
} TensorDetails;

static const TensorDetails *details_of(const Command *command)
{
    return DETAILS(const TensorDetails, &command->details);
}

static TensorBasis basis_of(const Kd__Basis *given)
{
    return given ? (TensorBasis){.dimension = given->dimension, .nodes = given->nodes, .points = given->points}
                 : (TensorBasis){0};
}

/* ---- Layouts ---- */

/* Numbers per unit of distribution: an element, a node or a field. */
static int64_t numbers_per_unit(const Command *command, Kd__Role role)
{
    const TensorDetails *details = details_of(command);
    const TensorBasis *basis = &details->mesh.basis;
    switch (role) {
    case KD__ROLE__CONNECTIVITY: return basis_field_at(basis, false);
    case KD__ROLE__COORDINATES: return basis->dimension;
    case KD__ROLE__MASS_COEFFICIENT:
    case KD__ROLE__DIFFUSION_COEFFICIENT: return basis_field_at(basis, true);
    case KD__ROLE__VALUES:
    case KD__ROLE__SOLUTION: return basis_field_size(basis, &details->batch, role_is_output(role));
    default: return 1;
    }
}

static int64_t unit_count(const Job *job, int member, Kd__Role role)
{
    (void)member;
    const TensorDetails *details = details_of(job->task.command);
    switch (role) {
    case KD__ROLE__BASIS: return basis_numbers(&details->mesh.basis);
    case KD__ROLE__COORDINATES: return details->mesh.nodes;
    case KD__ROLE__DIRICHLET_NODES: return details->mesh.dirichlet_count;
    case KD__ROLE__VALUES:
    case KD__ROLE__SOLUTION: return details->batch.count;
    default: return details->mesh.elements;
    }
}

static void lay_out(const Job *job, Kd__Role role)
{
    const Command *command = job->task.command;
    lay_out_list(job, role, unit_count);
    command_parts(command, role)->items.count *= numbers_per_unit(command, role);
    for (int rank = 0; rank <= command->ranks; rank++)
        command_rank_offsets(command, role)[rank] *= numbers_per_unit(command, role);
}

/* Collective. `scratch` holds MAX_BASIS_NUMBERS. */
static Status receive_basis(const Work *work, double *scratch, TensorBasis *basis)
{
    *basis = details_of(work->command)->mesh.basis;
    allgather_array(work, KD__ROLE__BASIS, scratch);
    return basis_set_tables(basis, scratch, work->err);
}

/* ---- Coefficients ---- */

static void declare_terms(const Kd__Coefficients *given, Command *head)
{
    TermCoefficient *terms = DETAILS(TensorDetails, &head->details)->terms;
    if (!given)
        return;
    terms[TERM_MASS] = (TermCoefficient){.scale = given->mass, .varies = given->mass_varies};
    terms[TERM_DIFFUSION] = (TermCoefficient){.scale = given->diffusion, .varies = given->diffusion_varies};
    for (int term = 0; term < TERMS; term++)
        if (terms[term].varies)
            head->arrays[TERM_ROLES[term]] = NUMBERS;
}

static void receive_terms(const Work *work, TermCoefficient terms[TERMS])
{
    for (int term = 0; term < TERMS; term++) {
        terms[term] = details_of(work->command)->terms[term];
        terms[term].at_points = (const double *)work->shares.array[TERM_ROLES[term]];
    }
}

static bool declare_coefficients(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry, (void)fault;
    head->details = job->record->details;
    declare_terms(member_job(job, 0)->coefficients, head);
    return true;
}

static Status set_coefficients(Work *work)
{
    TermCoefficient terms[TERMS];
    receive_terms(work, terms);
    return system_set_coefficients(work->resident->system, terms, work->err);
}

const JobKind kind_coefficients = {.objects = OBJECT_OPERATOR,
                                   .changes = true,
                                   .declare = declare_coefficients,
                                   .lay_out = lay_out,
                                   .run = set_coefficients};

/* ---- Creating an operator ---- */

static DeclaredSize operator_extent(const Kd__Job *given)
{
    const Kd__CreateOperator *create = given->create_operator;
    return (DeclaredSize){NULL, create->nodes, create->elements, create->index_base};
}

static bool declare_operator(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__Job *given = member_job(job, 0);
    const Kd__CreateOperator *create = given->create_operator;
    TensorDetails *details = DETAILS(TensorDetails, &head->details);
    SystemPlan plan;
    Error err;
    if (!is_valid_width(create->index_bytes))
        return refuse(fault, INPUT, "indices have 4 or 8 bytes, not %d", create->index_bytes);
    details->mesh = (MeshShape){basis_of(create->basis), create->elements, create->nodes, create->dirichlet_count,
                                create->index_base};
    declare_terms(create->coefficients, head);
    const MatrixShape shape = {.rows = create->nodes,
                               .entries = create->elements,
                               .block_size = 1,
                               .entry_size = 1,
                               .index_base = create->index_base};
    const Status planned =
        system_plan_operator(registry->options.platform, &details->mesh, details->terms, given->options, &plan, &err);
    if (!status_to_fault(planned, &err, fault) || !declare_object(registry, job, OBJECT_OPERATOR, &shape, &plan, fault))
        return false;
    job->need = (MemoryNeed){.host_bytes = plan.host_bytes, .device_bytes = plan.device_bytes};
    job->new_record->details = head->details;
    job->new_record->value_bytes = sizeof(double);
    head->arrays[KD__ROLE__BASIS] = head->arrays[KD__ROLE__COORDINATES] = NUMBERS;
    head->arrays[KD__ROLE__CONNECTIVITY] = head->arrays[KD__ROLE__DIRICHLET_NODES] =
        (ArrayShape){.item_bytes = create->index_bytes, .columns = 1};
    return true;
}

static Status create_operator(Work *work)
{
    const int ranks = work->team->size;
    MeshShape shape = details_of(work->command)->mesh;
    TermCoefficient terms[TERMS];
    double tables[MAX_BASIS_NUMBERS];
    int64_t *connectivity = NULL, *dirichlet = NULL, *offsets = NULL;
    Status rc = widen_indices(work, KD__ROLE__CONNECTIVITY, &connectivity);
    if (rc == STATUS_OK)
        rc = widen_indices(work, KD__ROLE__DIRICHLET_NODES, &dirichlet);
    if (rc == STATUS_OK)
        rc = NEW_ARRAY(offsets, 2 * (ranks + 1), work->err);
    TRY(team_agree(work->team, rc, work->err));
    TRY(receive_basis(work, tables, &shape.basis));
    receive_terms(work, terms);
    share_evenly(shape.elements, ranks, offsets);
    share_evenly(shape.nodes, ranks, offsets + ranks + 1);
    const MeshShare share = {.element_offsets = offsets,
                             .node_offsets = offsets + ranks + 1,
                             .connectivity = connectivity,
                             .coordinates = (const double *)work->shares.array[KD__ROLE__COORDINATES],
                             .dirichlet_count = my_share(work, KD__ROLE__DIRICHLET_NODES).count,
                             .first_dirichlet = my_share(work, KD__ROLE__DIRICHLET_NODES).first,
                             .dirichlet = dirichlet};
    TRY(system_create_operator(work->rank->platform, &shape, command_options(work->command), &share, terms,
                               &work->resident->system, work->err));
done:
    free(connectivity);
    free(dirichlet);
    free(offsets);
    return rc;
}

const JobKind kind_create_operator = {
    .extent = operator_extent, .declare = declare_operator, .lay_out = lay_out, .run = create_operator};

/* ---- Products ---- */

static bool declare_apply(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const int64_t columns = member_job(job, 0)->apply_operator->columns;
    if (columns < 1 || columns > WIRE_MAX_COLUMNS)
        return refuse(fault, INPUT, "a product takes 1 to %d vectors, not %" PRId64, WIRE_MAX_COLUMNS, columns);
    head->arrays[KD__ROLE__VALUES] = head->arrays[KD__ROLE__SOLUTION] =
        (ArrayShape){.item_bytes = sizeof(double), .columns = columns};
    return true;
}

static Status apply_operator(Work *work)
{
    char *const *array = work->shares.array;
    return system_apply(work->resident->system, work->command->arrays[KD__ROLE__VALUES].columns,
                        (const double *)array[KD__ROLE__VALUES], (double *)array[KD__ROLE__SOLUTION], work->err);
}

const JobKind kind_apply_operator = {
    .objects = OBJECT_OPERATOR, .declare = declare_apply, .lay_out = lay_out_by_rows, .run = apply_operator};

/* ---- A basis on a batch of fields. Its object only holds the result until the client has fetched it ---- */

static DeclaredSize batch_extent(const Kd__Job *given)
{
    (void)given;
    return (DeclaredSize){0};
}

static bool check_batch(const Kd__ApplyBasis *apply, const TensorBasis *basis, Fault *fault)
{
    if ((unsigned)apply->action > KD__BASIS_ACTION__WEIGHTS)
        return refuse(fault, INPUT, "the basis action %d is unknown", (int)apply->action);
    if (apply->action == KD__BASIS_ACTION__WEIGHTS && apply->transposed)
        return refuse(fault, INPUT, "the quadrature weights have no transpose");
    if (apply->fields < 0)
        return refuse(fault, INPUT, "a batch cannot have %" PRId64 " fields", apply->fields);
    const int64_t largest = basis_field_at(basis, false) + basis_field_at(basis, true) * basis->dimension;
    const double bytes = (double)apply->fields * (double)largest * sizeof(double);
    return bytes <= MAX_BYTES || refuse(fault, MEMORY, "the batch would take %.3g bytes", bytes);
}

static bool declare_batch(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__Job *given = member_job(job, 0);
    const Kd__ApplyBasis *apply = given->apply_basis;
    const MatrixShape nothing = {.block_size = 1, .entry_size = 1};
    TensorDetails *details = DETAILS(TensorDetails, &head->details);
    SystemPlan plan;
    Error err;
    details->mesh.basis = basis_of(apply->basis);
    if (!status_to_fault(basis_check_sizes(&details->mesh.basis, &err), &err, fault) ||
        !check_batch(apply, &details->mesh.basis, fault) ||
        !status_to_fault(system_plan(registry->options.platform, &nothing, given->options, &plan, &err), &err, fault))
        return false;
    details->batch =
        (BasisBatch){.action = (BasisAction)apply->action, .transposed = apply->transposed, .count = apply->fields};
    head->arrays[KD__ROLE__BASIS] = head->arrays[KD__ROLE__VALUES] = head->arrays[KD__ROLE__SOLUTION] = NUMBERS;
    return declare_object(registry, job, OBJECT_BATCH, &nothing, &plan, fault);
}

static Status apply_basis(Work *work)
{
    Status rc = STATUS_OK;
    double tables[MAX_BASIS_NUMBERS];
    TensorBasis basis;
    Backend *backend;
    BasisBatch batch = details_of(work->command)->batch;
    batch.count = my_share(work, KD__ROLE__SOLUTION).count / numbers_per_unit(work->command, KD__ROLE__SOLUTION);
    batch.in = (const double *)work->shares.array[KD__ROLE__VALUES];
    batch.out = (double *)work->shares.array[KD__ROLE__SOLUTION];
    TRY(receive_basis(work, tables, &basis));
    rc = platform_backend(work->rank->platform, work->command->on_gpu, &backend, work->err);
    if (rc == STATUS_OK)
        rc = basis_apply(backend, &basis, &batch, work->err);
    TRY(team_agree(work->team, rc, work->err));
done:
    return rc;
}

const JobKind kind_apply_basis = {
    .extent = batch_extent, .declare = declare_batch, .lay_out = lay_out, .run = apply_basis};
