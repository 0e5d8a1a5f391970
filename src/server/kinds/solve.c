/* The jobs that solve with a resident system, and time its kernels. */
#include "src/server/kinds/dense.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool same_solve(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    const Kd__Solve *a = first->solve, *b = other->solve;
    return same(pair, "the number of right-hand sides", a->columns, b->columns) &&
           same(pair, "the bytes of a value", a->value_bytes, b->value_bytes) &&
           same(pair, "whether the vectors are complex", a->is_complex, b->is_complex) &&
           same(pair, "the preconditioner's source", (int64_t)a->preconditioner_source,
                (int64_t)b->preconditioner_source);
}

static bool check_source(Job *job, uint64_t handle, Command *head, Fault *fault)
{
    const MatrixRecord *source = declare_operand(job, handle, "build a preconditioner from", fault);
    if (!source)
        return false;
    head->operand = source->id;
    *DETAILS(MirrorPlan, &head->details) =
        (MirrorPlan){source->id, source->shape, source->plan.on_gpu, .ranks = source->plan.ranks};
    if (source->type != OBJECT_SPARSE)
        return refuse(fault, INPUT, "a preconditioner cannot be built from a %s", object_type_name(source->type));
    return source->plan.ranks == job->record->plan.ranks ||
           refuse(fault, INPUT,
                  "the preconditioner's source is on %d ranks and the matrix on %d; give both the same ranks=",
                  source->plan.ranks, job->record->plan.ranks);
}

static bool declare_solve(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const Kd__Solve *solve = member_job(job, 0)->solve;
    if (!is_valid_width(solve->value_bytes))
        return refuse(fault, INPUT, "a vector's values have 4 or 8 bytes, not %d", solve->value_bytes);
    if (solve->columns < 1 || solve->columns > WIRE_MAX_COLUMNS)
        return refuse(fault, INPUT, "a solve takes from 1 to %d right-hand sides, not %" PRId64, WIRE_MAX_COLUMNS,
                      solve->columns);
    if (!declaration_check_vectors(job, solve->is_complex, fault))
        return false;
    const ArrayShape vectors = {.item_bytes = (int64_t)solve->value_bytes * shape_parts(&job->record->shape),
                                .columns = solve->columns,
                                .may_be_on_gpu = solve->value_bytes == sizeof(double) && job->record->plan.ranks == 1};
    head->arrays[KD__ROLE__RIGHT_HAND_SIDE] = head->arrays[KD__ROLE__SOLUTION] = vectors;
    for (int member = 0; member < job->call_count; member++)
        if (find_array(member_job(job, member), KD__ROLE__GUESS))
            head->arrays[KD__ROLE__GUESS] = vectors;
    head->value_type = value_type_of(solve->value_bytes);
    return !solve->preconditioner_source || check_source(job, solve->preconditioner_source, head, fault);
}

/* Counts a complex number as two. */
static int64_t my_vector_length(const Work *work)
{
    return my_share(work, KD__ROLE__SOLUTION).count * shape_parts(&work->command->shape);
}

static void publish_progress(void *context, int column, int64_t iteration, double relative_residual)
{
    Task *task = context;
    task->column = column;
    task->iteration = iteration;
    task->relative_residual = relative_residual;
    task->solving = true;
}

/* Keeps b for a dump. The system has it only after a solve for one column has run. */
static void remember_b(Work *work, Status outcome, const double *b)
{
    ResidentMatrix *resident = work->resident;
    Store *store = &work->rank->store;
    const int64_t length = my_vector_length(work), last = work->command->arrays[KD__ROLE__SOLUTION].columns - 1;
    Error ignored;
    store_clear(store, &resident->b_copy);
    resident->last_b = outcome == STATUS_OK && !last ? LAST_B_IN_SYSTEM : LAST_B_NONE;
    if (resident->last_b == LAST_B_IN_SYSTEM ||
        store_resize(store, &resident->b_copy, length * (int64_t)sizeof *b, false, &ignored) != STATUS_OK)
        return;
    const size_t bytes = (size_t)length * sizeof *b;
    if (command_stages_on_gpu(work->command, KD__ROLE__RIGHT_HAND_SIDE)) {
        if (platform_transfer(store->platform, resident->b_copy.memory, b + last * length, bytes, &ignored) !=
            STATUS_OK)
            return;
    } else if (length > 0) {
        memcpy(resident->b_copy.memory, b + last * length, bytes);
    }
    resident->last_b = LAST_B_COPIED;
}

/* Systems on equally many ranks share all or none of them; see placement.c. */
static Status fetch_source(Work *work)
{
    const Command *command = work->command;
    const int me = work->rank->world.rank;
    const ResidentMatrix *source = NULL;
    MirrorPlan plan = *DETAILS(const MirrorPlan, &command->details);
    plan.source_first = command->operands.first - work->first;
    plan.mirror_first = command->first - work->first;
    Status rc = span_has(command->operands, me) ? work_operand(work, &source) : STATUS_OK;
    if (span_has(command_span(command), me) && !work->resident)
        rc = fail(work->err, STATUS_BAD_INPUT, "the matrix has been released");
    TRY(team_agree(work->team, rc, work->err));
    TRY(mirror_update(work->rank->platform, work->team, &plan, source ? source->system : NULL,
                      work->resident ? &work->resident->mirror : NULL, work->err));
done:
    return rc;
}

static Status solve_doubles(Work *work, const double *b, const double *guess, double *x)
{
    const Command *command = work->command;
    const ResidentMatrix *source = NULL;
    const bool is_mirrored = command->operand && command->operands.first != command->first;
    if (command->operand && !is_mirrored && work_operand(work, &source) != STATUS_OK)
        return work->err->status;
    System *mirror = is_mirrored ? work->resident->mirror.system : NULL;
    const SolveRequest request = {.options = command_options(command),
                                  .columns = (int)command->arrays[KD__ROLE__SOLUTION].columns,
                                  .b = b,
                                  .guess = guess,
                                  .x = x,
                                  .x_in_fp32 = command->value_type == VALUES_FP32,
                                  .stride = my_vector_length(work),
                                  .preconditioner_source = source ? source->system : mirror,
                                  .monitor = publish_progress,
                                  .monitor_context = work->task};
    const Status rc = system_solve(work->resident->system, &request, work->task->report, work->err);
    remember_b(work, rc, b);
    return rc;
}

static void widen_floats(const void *floats, int64_t count, double *doubles)
{
    for (int64_t i = 0; floats && i < count; i++)
        doubles[i] = ((const float *)floats)[i];
}

/* Collective. Fails if the solution's largest entry overflows or underflows in fp32. */
static Status narrow_solution(const Work *work, const double *doubles, float *floats)
{
    double largest = 0;
    for (int64_t i = 0; i < my_vector_length(work); i++)
        largest = fmax(largest, fabs(doubles[i]));
    largest = team_max(work->team, largest);
    if (largest > FLT_MAX || (largest > 0 && largest < FLT_MIN))
        return fail(work->err, STATUS_BAD_INPUT, "the solution's largest number is %g, which does not fit in fp32",
                    largest);
    for (int64_t i = 0; i < my_vector_length(work); i++)
        floats[i] = (float)doubles[i];
    return STATUS_OK;
}

static Status solve_floats(Work *work)
{
    char *const *array = work->shares.array;
    const int64_t length = my_vector_length(work), columns = work->command->arrays[KD__ROLE__SOLUTION].columns;
    const int64_t count = length * columns;
    Store *store = &work->rank->store;
    Area doubles = {0};
    Status rc;
    TRY(team_agree(work->team,
                   store_resize(store, &doubles, (2 * count + 1) * (int64_t)sizeof(double), false, work->err),
                   work->err));
    double *b = (double *)doubles.memory, *x = b + count;
    widen_floats(array[KD__ROLE__RIGHT_HAND_SIDE], count, b);
    widen_floats(array[KD__ROLE__GUESS], count, x);
    TRY(solve_doubles(work, b, array[KD__ROLE__GUESS] ? x : NULL, x));
    for (int64_t column = 0; column < columns; column++)
        TRY(narrow_solution(work, x + column * length, (float *)array[KD__ROLE__SOLUTION] + column * length));
done:
    store_clear(store, &doubles);
    return rc;
}

static Status solve(Work *work)
{
    char *const *array = work->shares.array;
    if (work->command->value_type == VALUES_FP32)
        return solve_floats(work);
    return solve_doubles(work, (const double *)array[KD__ROLE__RIGHT_HAND_SIDE], (const double *)array[KD__ROLE__GUESS],
                         (double *)array[KD__ROLE__SOLUTION]);
}

const JobKind kind_solve = {.objects = OBJECT_OPERATOR | OBJECT_SPARSE,
                            .solves = true,
                            .agree = same_solve,
                            .declare = declare_solve,
                            .lay_out = lay_out_by_rows,
                            .fetch_operand = fetch_source,
                            .run = solve};

static bool declare_measure(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    return job->record->type != OBJECT_DENSE || declare_dense_measure(job, head, fault);
}

static Status measure(Work *work)
{
    Task *task = work->task;
    if (!work->resident->system)
        return measure_dense(work);
    if (work->resident->last_b == LAST_B_IN_SYSTEM) /* the timed kernels overwrite it */
        work->resident->last_b = LAST_B_NONE;
    return system_measure(work->resident->system, command_options(work->command), task->measurements,
                          &task->measurement_count, work->err);
}

const JobKind kind_measure = {.objects = OBJECT_OPERATOR | OBJECT_SPARSE | OBJECT_DENSE,
                              .agree = always_agree,
                              .declare = declare_measure,
                              .run = measure};
