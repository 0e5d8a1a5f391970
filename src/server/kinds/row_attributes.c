#include "src/server/kinds/row_attributes.h"

#include "src/server/jobs/group.h"

#include <inttypes.h>

/* ---- Fields ---- */

static int64_t field_labels(const Job *job, int member, Kd__Role role)
{
    (void)role;
    const Kd__Job *given = member_job(job, member);
    return given->kind_case == KD__JOB__KIND_CREATE ? given->create->field_labels : given->fields->count;
}

static bool declare_labels(const Job *job, int64_t rows, Command *head, Fault *fault)
{
    double count = 0;
    for (int member = 0; member < job->call_count; member++) {
        const int64_t own = field_labels(job, member, KD__ROLE__FIELD_LABELS);
        if (own < 0)
            return refuse(fault, INPUT, "there cannot be %" PRId64 " field labels", own);
        count += (double)own;
    }
    if (count == 0)
        return true;
    if (count != (double)rows)
        return refuse(fault, INPUT, "there are %.0f field labels for %" PRId64 " rows", count, rows);
    head->arrays[KD__ROLE__FIELD_LABELS] = (ArrayShape){.item_bytes = sizeof(int32_t), .columns = 1};
    return true;
}

static bool declare_fields(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    return declare_labels(job, job->record->shape.rows, head, fault);
}

static void lay_out_labels(const Job *job, Kd__Role role) { lay_out_list(job, role, field_labels); }

static Status set_fields(Work *work)
{
    const Kd__Role role = KD__ROLE__FIELD_LABELS;
    const FieldsInput input = {(const int32_t *)work->shares.array[role], command_rank_offsets(work->command, role)};
    return system_set_fields(work->resident->system, command_has(work->command, role) ? &input : NULL, work->err);
}

const JobKind kind_fields = {.objects = OBJECT_SPARSE,
                             .changes = true,
                             .agree = always_agree,
                             .declare = declare_fields,
                             .lay_out = lay_out_labels,
                             .run = set_fields};

/* ---- Coordinates ---- */

static Kd__Coordinates coordinates_of(const Job *job, int member)
{
    const Kd__Job *given = member_job(job, member);
    const Kd__Coordinates *own =
        given->kind_case == KD__JOB__KIND_CREATE ? given->create->coordinates : given->coordinates;
    return own ? *own : (Kd__Coordinates){0};
}

static int64_t points(const Job *job, int member, Kd__Role role)
{
    (void)role;
    return coordinates_of(job, member).points;
}

static bool find_rows_per_point(double count, MatrixShape *shape, Fault *fault)
{
    const int64_t node_size =
        count <= (double)shape->rows && shape->rows % (int64_t)count == 0 ? shape->rows / (int64_t)count : 0;
    if (shape->block_size > MAX_NODE_SIZE)
        return refuse(fault, INPUT, "coordinates need a block size of at most %d, not %d", MAX_NODE_SIZE,
                      shape->block_size);
    shape->node_size = node_size <= MAX_NODE_SIZE ? (int)node_size : 0;
    if (node_size == 1 || node_size == shape->block_size ||
        (shape->block_size == 1 && node_size && node_size <= MAX_NODE_SIZE))
        return true;
    return refuse(fault, INPUT,
                  "there are coordinates of %.0f points for %" PRId64
                  " rows in blocks of %d: give a point for each row, or for each node",
                  count, shape->rows, shape->block_size);
}

static bool declare_points(const Job *job, MatrixShape *shape, Command *head, Fault *fault)
{
    double count = 0;
    int dimension = 0;
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Coordinates own = coordinates_of(job, member);
        if (!own.points)
            continue;
        if (own.points < 0 || own.dimension < 1 || own.dimension > 3)
            return refuse(fault, INPUT, "there cannot be %" PRId64 " points of %d coordinates: each has 1, 2 or 3",
                          own.points, own.dimension);
        if (dimension && own.dimension != dimension)
            return refuse(fault, INPUT, "the members' points have %d and %d coordinates", dimension, own.dimension);
        dimension = own.dimension;
        count += (double)own.points;
    }
    if (count == 0)
        return true;
    head->arrays[KD__ROLE__COORDINATES] = (ArrayShape){.item_bytes = dimension * (int64_t)sizeof(double), .columns = 1};
    return find_rows_per_point(count, shape, fault);
}

static bool declare_coordinates(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    MatrixShape shape = job->record->shape;
    return declare_points(job, &shape, head, fault);
}

static void lay_out_points(const Job *job, Kd__Role role) { lay_out_list(job, role, points); }

static Status set_coordinates(Work *work)
{
    const Kd__Role role = KD__ROLE__COORDINATES;
    const CoordinatesInput input = {(int)(work->command->arrays[role].item_bytes / sizeof(double)),
                                    (const double *)work->shares.array[role],
                                    command_rank_offsets(work->command, role)};
    const Status rc =
        system_set_coordinates(work->resident->system, command_has(work->command, role) ? &input : NULL, work->err);
    work_free_input(work, role);
    return rc;
}

const JobKind kind_coordinates = {.objects = OBJECT_SPARSE,
                                  .changes = true,
                                  .agree = always_agree,
                                  .declare = declare_coordinates,
                                  .lay_out = lay_out_points,
                                  .run = set_coordinates};

/* ---- With a new matrix ---- */

static bool declare_near_null_space(const Job *job, const MatrixShape *shape, Command *head, Fault *fault)
{
    const Kd__Create *create = member_job(job, 0)->create;
    const int64_t count = create->near_null_vectors;
    if (count < 0 || count > MAX_NEAR_NULL_VECTORS)
        return refuse(fault, INPUT, "a near null space takes up to %d vectors, not %" PRId64, MAX_NEAR_NULL_VECTORS,
                      count);
    if (count && command_has(head, KD__ROLE__COORDINATES))
        return refuse(fault, INPUT, "a matrix takes coordinates or a near null space, not both");
    if (count)
        head->arrays[KD__ROLE__NULL_VECTORS] =
            (ArrayShape){.item_bytes = (int64_t)create->value_bytes * shape_parts(shape), .columns = count};
    return true;
}

static Status set_near_null_space(Work *work)
{
    const Kd__Role role = KD__ROLE__NULL_VECTORS;
    const Command *command = work->command;
    const NullSpaceInput input = {false,
                                  (int)command->arrays[role].columns,
                                  {work->shares.array[role], command->value_type, .on_gpu = false},
                                  command_rank_offsets(command, role)};
    const Status rc = system_set_null_space(work->resident->system, NEAR_NULL_SPACE, &input, work->err);
    work_free_input(work, role);
    return rc;
}

bool declare_row_attributes(const Job *job, MatrixShape *shape, Command *head, Fault *fault)
{
    return declare_labels(job, shape->rows, head, fault) && declare_points(job, shape, head, fault) &&
           declare_near_null_space(job, shape, head, fault);
}

bool lay_out_row_attribute(const Job *job, Kd__Role role)
{
    switch (role) {
    case KD__ROLE__FIELD_LABELS: lay_out_labels(job, role); return true;
    case KD__ROLE__COORDINATES: lay_out_points(job, role); return true;
    case KD__ROLE__NULL_VECTORS: lay_out_by_rows(job, role); return true;
    default: return false;
    }
}

Status set_row_attributes(Work *work)
{
    Status rc = STATUS_OK;
    if (command_has(work->command, KD__ROLE__FIELD_LABELS))
        TRY(set_fields(work));
    if (command_has(work->command, KD__ROLE__COORDINATES))
        TRY(set_coordinates(work));
    if (command_has(work->command, KD__ROLE__NULL_VECTORS))
        TRY(set_near_null_space(work));
done:
    return rc;
}
