#include "src/server/kinds/dense.h"

#include "src/server/jobs/placement.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_LINES = INT32_MAX - 1 };

static const char *const TYPE_NAMES[] = {"fp64", "fp32", "complex fp64", "complex fp32"};

bool read_number_type(int value_bytes, bool is_complex, NumberType *type, Fault *fault)
{
    const bool fp32 = value_bytes == sizeof(float);
    *type = is_complex ? (fp32 ? NUMBERS_COMPLEX_FP32 : NUMBERS_COMPLEX_FP64) : (fp32 ? NUMBERS_FP32 : NUMBERS_FP64);
    return is_valid_width(value_bytes) || refuse(fault, INPUT, "values have 4 or 8 bytes, not %d", value_bytes);
}

bool check_dense_sizes(int64_t rows, int64_t columns, Fault *fault)
{
    if (rows < 1 || columns < 1)
        return refuse(fault, INPUT, "a matrix cannot have %" PRId64 " rows and %" PRId64 " columns", rows, columns);
    return MAX(rows, columns) <= MAX_LINES ||
           refuse(fault, MEMORY, "a matrix of %" PRId64 " x %" PRId64 " is too large: it can have %d rows and columns",
                  rows, columns, MAX_LINES);
}

/* ---- Placement of a new matrix ---- */

static bool choose_ranks(const Registry *registry, const Options *options, DenseShape *shape, Fault *fault)
{
    const int available = registry->options.ranks, home = options->dense_home;
    const bool splits =
        options->ranks == RANKS_ALL || (options->ranks == RANKS_AUTO && home < 0 && shape->rows > shape->columns);
    shape->ranks = splits ? available : MAX(options->ranks, 1);
    if (shape->ranks > available - MAX(home, 0))
        return home < 0
                   ? refuse(fault, INPUT, "option ranks is %d, but the daemon has only %d", shape->ranks, available)
                   : refuse(fault, INPUT, "option dense.home asks for ranks %d to %d, but the daemon has 0 to %d", home,
                            home + shape->ranks - 1, available - 1);
    return true;
}

bool declare_dense_object(Registry *registry, Job *job, Command *head, ObjectType type, DenseShape shape,
                          const MatrixShape *given, Fault *fault)
{
    const char *no_gpu = platform_no_gpu_reason(registry->options.platform);
    Options options;
    Error err;
    if (given->index_base != 0 && given->index_base != 1)
        return refuse(fault, INPUT, "the index base is 0 or 1, not %d", given->index_base);
    if (!status_to_fault(options_for_matrix(member_job(job, 0)->options, &options, &err), &err, fault) ||
        !choose_ranks(registry, &options, &shape, fault))
        return false;
    if (options.device == DEVICE_GPU && no_gpu)
        return refuse(fault, DEVICE, "device=gpu was asked for, but %s", no_gpu);
    const bool wanted_gpu = options.device != DEVICE_CPU;
    SystemPlan plan = {.ranks = shape.ranks, .on_gpu = wanted_gpu && !no_gpu && gpu_dense_ops()};
    const double entry_bytes = (double)given->entry_size * given->entry_size * (double)number_bytes(shape.type);
    const double bytes =
        (type == OBJECT_DENSE ? dense_bytes(&shape) : (double)given->entries * entry_bytes) / shape.ranks;
    const int home =
        options.dense_home >= 0 ? options.dense_home : place_anywhere(registry, job->task.account, &plan, bytes);
    const int first = registry->options.is_serial ? 0 : home; /* the leader; it may have no rows */
    shape.home = home - first;
    plan.ranks += shape.home;
    if (!declare_object_on(registry, job, type, given, &plan, first, (RankSpan){home, home + shape.ranks}, bytes,
                           fault))
        return false;
    MatrixRecord *record = job->new_record;
    record->columns = shape.columns;
    record->value_bytes = (int)number_bytes(shape.type) / number_parts(shape.type);
    *DETAILS(DenseRecord, &record->details) = (DenseRecord){shape, wanted_gpu};
    return declare_dense_job(job, head, record, fault);
}

/* ---- Declaring a job ---- */

/* A square sparse matrix takes part as a copy on its own ranks. */
static DenseRecord as_dense(const Job *job, const MatrixRecord *a)
{
    if (a->type != OBJECT_SPARSE) {
        DenseRecord dense = *dense_record(a);
        dense.shape.home += a->first_rank - (job->new_record ? job->new_record : job->record)->first_rank;
        return dense;
    }
    DenseRecord copy = {{.rows = a->shape.rows, .columns = (int32_t)a->shape.rows, .ranks = a->plan.ranks},
                        a->plan.on_gpu};
    Fault none;
    read_number_type(a->value_bytes, a->shape.is_complex, &copy.shape.type, &none);
    return copy;
}

bool declare_dense_job(Job *job, Command *head, const MatrixRecord *a, Fault *fault)
{
    Options of_matrix, options;
    Error err;
    if (!status_to_fault(options_for_matrix(a->options, &of_matrix, &err), &err, fault) ||
        !status_to_fault(options_for_solve(&of_matrix, member_job(job, 0)->options, &options, &err), &err, fault))
        return false;
    if (options.dense_home != of_matrix.dense_home)
        return refuse(fault, INPUT, "option dense.home is fixed when the matrix is created; give it there");
    if (options.norm != TWO_NORM &&
        (head->job == KD__JOB__KIND_SOLVE_DENSE || head->job == KD__JOB__KIND_LEAST_SQUARES))
        return refuse(fault, INPUT, "dense solves take no option norm=1");
    *DETAILS(DenseCommand, &head->details) = (DenseCommand){.a = as_dense(job, a),
                                                            .a_matrix = a->id,
                                                            .form = options.transpose ? FORM_TRANSPOSED : FORM_PLAIN,
                                                            .singular_tolerance = options.dense_tolerance,
                                                            .tolerance = options.solver.krylov.tolerance};
    head->value_type = value_type_of(a->value_bytes);
    need_dense_memory(job, &DETAILS(DenseCommand, &head->details)->a.shape, 0);
    return check_dense_sizes(a->shape.rows, a->columns, fault);
}

void need_dense_memory(Job *job, const DenseShape *shape, double bytes)
{
    job->need = (MemoryNeed){.device_bytes = bytes / shape->ranks, .first_rank = shape->home, .ranks = shape->ranks};
}

static bool read_resident(Job *job, const MatrixRecord *a, uint64_t matrix, const char *name, DenseArgument *argument,
                          Fault *fault)
{
    const MatrixRecord *record = declare_operand(job, matrix, "compute with", fault);
    if (!record)
        return false;
    if (record->type != OBJECT_DENSE)
        return refuse(fault, INPUT, "%s must be dense, but is a %s", name, object_type_name(record->type));
    argument->shape = as_dense(job, record).shape;
    argument->matrix = record->id;
    return record->plan.on_gpu == (a->plan.on_gpu && gpu_dense_ops()) ||
           refuse(fault, INPUT, "%s is on the %s, but the matrix is not; give both the same device=", name,
                  record->plan.on_gpu ? "GPU" : "CPU");
}

static bool read_array(const Kd__DenseArray *given, const DenseShape *a, bool like_a, DenseShape *shape, Fault *fault)
{
    *shape = (DenseShape){NUMBERS_FP64, given->rows, (int32_t)given->columns, a->home, like_a ? a->ranks : 1};
    return check_dense_sizes(given->rows, given->columns, fault) &&
           read_number_type(given->value_bytes, given->is_complex, &shape->type, fault) &&
           (dense_bytes(shape) <= MAX_BYTES ||
            refuse(fault, MEMORY, "a matrix would take %.3g bytes", dense_bytes(shape)));
}

bool declare_dense_argument(Job *job, Command *head, const MatrixRecord *a, const Kd__DenseArray *given,
                            Expectation expected, Fault *fault)
{
    DenseCommand *command = DETAILS(DenseCommand, &head->details);
    DenseArgument *argument = role_is_output(expected.role) ? &command->out : &command->in;
    const DenseShape *of_a = &command->a.shape, *shape = &argument->shape;
    if (!given)
        return refuse(fault, PROTOCOL, "the job does not describe %s", expected.name);
    if (given->matrix && !expected.may_be_resident)
        return refuse(fault, INPUT, "%s cannot be a resident matrix", expected.name);
    if (!(given->matrix ? read_resident(job, a, given->matrix, expected.name, argument, fault)
                        : read_array(given, of_a, expected.like_a, &argument->shape, fault)))
        return false;
    if (shape->type != of_a->type)
        return refuse(fault, INPUT, "%s is %s, but the matrix is %s", expected.name, TYPE_NAMES[shape->type],
                      TYPE_NAMES[of_a->type]);
    const int64_t columns = expected.columns ? expected.columns : shape->columns;
    if (shape->rows != expected.rows || shape->columns != columns)
        return refuse(fault, INPUT,
                      "%s is %" PRId64 " x %d, but must be %" PRId64 " x %" PRId64 " to go with a matrix of %" PRId64
                      " x %d",
                      expected.name, shape->rows, shape->columns, expected.rows, columns, of_a->rows, of_a->columns);
    argument->row_major = given->row_major;
    const int64_t size = (int64_t)number_bytes(shape->type);
    if (!given->matrix)
        head->arrays[expected.role] = given->row_major ? (ArrayShape){.item_bytes = size * columns, .columns = 1}
                                                       : (ArrayShape){.item_bytes = size, .columns = columns};
    return true;
}

/* The old values of C arrive in the role GUESS. */
static const DenseArgument *argument_in(const Command *command, Kd__Role role)
{
    const DenseCommand *dense = DETAILS(DenseCommand, &command->details);
    return role_is_output(role) || role == KD__ROLE__GUESS ? &dense->out : &dense->in;
}

void lay_out_dense(const Job *job, Kd__Role role)
{
    const Command *command = job->task.command;
    const DenseShape *shape = &argument_in(command, role)->shape;
    command_parts(command, role)->items = (Range){0, shape->rows};
    for (int rank = 0; rank <= command->ranks; rank++)
        command_rank_offsets(command, role)[rank] = dense_share(shape, rank).first;
}

/* ---- Running ---- */

/* A job's matrices on this rank. One that lies elsewhere is there as an empty one, without rows or factors. */
enum { MATRIX_A, MATRIX_IN, MATRIX_OUT, MATRICES };
typedef struct {
    DenseMatrix *found[MATRICES], empty[MATRICES];
} DenseMatrices;

/* Collective. Makes the matrix's ranks count from the first of this team. */
static Status find_matrix(const Work *work, uint64_t id, DenseShape shape, DenseMatrix *empty, DenseMatrix **out)
{
    const ResidentMatrix *resident = store_find(&work->rank->store, id);
    const int64_t holders = team_total(work->team, resident != NULL);
    if (holders == 0)
        return fail(work->err, STATUS_BAD_INPUT, "one of the job's matrices has been released");
    shape.home += work->command->first - work->first;
    *empty = (DenseMatrix){
        .shape = shape,
        .values = {dense_share(&shape, work->team->rank).first, dense_view(NULL, shape.type, 0, shape.columns)}};
    DenseMatrix *matrix = *out = resident ? resident->object : empty;
    if (matrix)
        matrix->shape.home = shape.home;
    if (matrix && holders < work->team->size)
        empty->largest = team_max(work->team, matrix->largest);
    return STATUS_OK;
}

static Status find_matrices(const Work *work, DenseMatrices *all)
{
    const DenseCommand *command = dense_command(work);
    const uint64_t ids[] = {work->command->creates ? work->command->matrix : command->a_matrix, command->in.matrix,
                            command->out.matrix};
    const DenseShape shapes[] = {command->a.shape, command->in.shape, command->out.shape};
    Status rc = STATUS_OK;
    for (int k = 0; k < MATRICES && rc == STATUS_OK; k++) {
        int same = 0; /* a product tells by the address that its result is also a factor */
        while (ids[same] != ids[k])
            same++;
        if (k == MATRIX_IN && work->borrowed.object)
            all->found[k] = work->borrowed.object;
        else if (same < k || !ids[k])
            all->found[k] = ids[k] ? all->found[same] : NULL;
        else
            rc = find_matrix(work, ids[k], shapes[k], &all->empty[k], &all->found[k]);
    }
    return rc;
}

DenseOperand find_dense_operand(const Work *work, Kd__Role role)
{
    const DenseArgument *argument = argument_in(work->command, role);
    const DenseMatrices *all = work->context;
    return (DenseOperand){.resident = all->found[argument == &dense_command(work)->in ? MATRIX_IN : MATRIX_OUT],
                          .values = work->shares.array[role],
                          .row_major = argument->row_major,
                          .mine = dense_share(&argument->shape, work->team->rank),
                          .columns = argument->shape.columns};
}

static Status begin_work(const Work *work, DenseWork *w)
{
    Backend *backend;
    const bool on_gpu = work->command->on_gpu && gpu_dense_ops();
    const Status rc =
        team_agree(work->team, platform_backend(work->rank->platform, on_gpu, &backend, work->err), work->err);
    if (rc == STATUS_OK)
        *w = dense_work_begin(work->team, backend, work->command->shape.index_base, work->err);
    return rc;
}

Status run_dense(Work *work, Status (*body)(Work *, DenseWork *, DenseMatrix *a))
{
    DenseMatrices matrices;
    DenseWork w;
    Status rc;
    TRY(find_matrices(work, &matrices));
    TRY(begin_work(work, &w));
    w.backend->peak_bytes = w.backend->bytes_in_use;
    work->context = &matrices;
    rc = body(work, &w, matrices.found[MATRIX_A]);
    work->context = NULL;
    dense_work_end(&w);
done:
    return rc;
}

static void destroy_copy(void *matrix) { dense_destroy(matrix); }

/* The copy is split like the original if it can be, since sums follow the split. */
Status fetch_dense_operand(Work *work)
{
    const DenseCommand *command = dense_command(work);
    DenseMatrix empty, *original, *copy;
    DenseShape shape = command->in.shape;
    DenseWork w;
    Status rc = find_matrix(work, command->in.matrix, shape, &empty, &original);
    if (rc != STATUS_OK || (rc = begin_work(work, &w)) != STATUS_OK)
        return rc;
    shape.home = command->a.shape.home + work->command->first - work->first;
    shape.ranks = MIN(shape.ranks, command->a.shape.ranks);
    TRY(dense_create(&w, &shape, NULL, &copy));
    work->borrowed = (Borrowed){copy, destroy_copy};
    copy->largest = original->largest;
    TRY(local_rows_copy(&w, copy->values, original->values));
    TRY(dense_check(&w));
done:
    dense_work_end(&w);
    return rc;
}

void report_dense_job(Work *work, const DenseWork *w, const char *method, int ranks)
{
    SolveReport *report = work->task->report;
    const Platform *platform = work->rank->platform;
    report->method = method;
    report->pc = "none";
    report->device = w->backend->is_gpu ? "gpu" : "cpu";
    report->kernels = w->ops->libraries;
    report->ranks = ranks;
    report->device_bytes = (int64_t)team_max(w->team, (double)w->backend->peak_bytes);
    if (w->backend->is_gpu || !dense_command(work)->a.wanted_gpu)
        return;
    if (platform_fallback(platform))
        report_standing_note(report, "device=auto fell back to the CPU, because %s", platform_fallback(platform));
    else if (!platform_no_gpu_reason(platform))
        report_standing_note(report, "ran on the CPU, because this krylovd was built without hipBLAS and hipSOLVER");
    if (work->resident)
        report_drop_repeated_notes(report, &work->resident->last_notes);
}
