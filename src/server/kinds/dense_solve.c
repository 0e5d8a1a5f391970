/* The jobs that factor a dense matrix, solve with it, and time the libraries on it. */
#include "kernels/clock.h"
#include "src/server/kinds/dense.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const METHOD_NAMES[] = {[DIRECT_LU] = "lu", [DIRECT_QR] = "qr"};

static bool is_square(const DenseShape *shape) { return shape->rows == shape->columns; }

static Status factor_by(Work *work, DenseWork *w, DenseMatrix *a, DirectMethod method)
{
    const double start = clock_seconds();
    const Status rc = dense_factor(w, a, method, dense_command(work)->singular_tolerance);
    work->task->report->setup_seconds = clock_seconds() - start;
    return rc;
}

static void report_method(Work *work, const DenseWork *w, const DenseShape *shape, DirectMethod method)
{
    const bool shared = method == DIRECT_QR && shape->rows >= shape->columns;
    report_dense_job(work, w, METHOD_NAMES[method], shared ? shape->ranks : 1);
}

/* ---- Factoring ---- */

static bool declare_factor(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    return declare_dense_job(job, head, job->record, fault);
}

static Status factor(Work *work, DenseWork *w, DenseMatrix *a)
{
    const DirectMethod method = is_square(&a->shape) ? DIRECT_LU : DIRECT_QR;
    const Status rc = factor_by(work, w, a, method);
    if (rc == STATUS_OK)
        report_method(work, w, &a->shape, method);
    return rc;
}

static Status run_factor(Work *work) { return run_dense(work, factor); }

const JobKind kind_factor = {.objects = OBJECT_DENSE, .declare = declare_factor, .run = run_factor};

/* ---- Solving ---- */

static DirectMethod method_of(Kd__Job__KindCase kind)
{
    return kind == KD__JOB__KIND_SOLVE_DENSE ? DIRECT_LU : DIRECT_QR;
}

static bool declare_solve(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const DirectMethod method = method_of(head->job);
    const Kd__DenseSolve *given =
        method == DIRECT_LU ? member_job(job, 0)->solve_dense : member_job(job, 0)->least_squares;
    const DenseCommand *command = DETAILS(DenseCommand, &head->details);
    const DenseShape *a = &command->a.shape;
    if (!declare_dense_job(job, head, job->record, fault))
        return false;
    if (method == DIRECT_LU && !is_square(a))
        return refuse(fault, INPUT, "LU needs a square matrix, not one of %" PRId64 " x %d; least squares take any",
                      a->rows, a->columns);
    if (method == DIRECT_QR && command->form != FORM_PLAIN)
        return refuse(fault, INPUT, "least squares take no option transpose; upload the transposed matrix");
    const Expectation b = {"the right-hand side", KD__ROLE__RIGHT_HAND_SIDE, a->rows, .like_a = true,
                           .may_be_resident = true};
    if (!declare_dense_argument(job, head, job->record, given->b, b, fault))
        return false;
    const Expectation x = {"the solution", KD__ROLE__SOLUTION, a->columns, .columns = command->in.shape.columns};
    if (x.columns > WIRE_MAX_COLUMNS)
        return refuse(fault, INPUT, "a solve takes up to %d right-hand sides, not %" PRId64, WIRE_MAX_COLUMNS,
                      x.columns);
    need_dense_memory(job, a, dense_bytes(&command->in.shape));
    return declare_dense_argument(job, head, job->record, given->x, x, fault);
}

static Status report_norms(Work *work, const DenseNorms *norms, int columns)
{
    static const StopReason reasons[] = {
        [DENSE_CONVERGED] = REASON_CONVERGED, [DENSE_ROUNDING] = REASON_ROUNDING, [DENSE_UNSOLVED] = REASON_STAGNATION};
    const DenseCommand *command = dense_command(work);
    SolveReport *report = work->task->report;
    const Status rc = team_agree(work->team, NEW_ARRAY(report->columns, columns, work->err), work->err);
    for (int k = 0; rc == STATUS_OK && k < columns; k++) {
        ColumnResult *result = &report->columns[report->column_count++];
        result->residual_norm = norms->residual[k];
        result->relative_residual = norms->b[k] > 0 ? norms->residual[k] / norms->b[k] : 0;
        result_conclude(result, reasons[norms->verdicts[k]], &command->tolerance);
        report_rounding(report, result, norms->verdicts[k] == DENSE_UNSOLVED, numbers_are_fp32(command->a.shape.type));
    }
    return rc;
}

static Status solve(Work *work, DenseWork *w, DenseMatrix *a)
{
    const DirectMethod method = method_of(work->command->job);
    SolveReport *report = work->task->report;
    DenseOperand b = find_dense_operand(work, KD__ROLE__RIGHT_HAND_SIDE),
                 x = find_dense_operand(work, KD__ROLE__SOLUTION);
    DenseNorms norms;
    Status rc;
    report->pc_reused = method == DIRECT_LU ? a->has_lu : a->has_qr;
    if (!report->pc_reused)
        TRY(factor_by(work, w, a, method));
    const double start = clock_seconds();
    TRY(dense_solve(w, a, method, dense_command(work)->form, &dense_command(work)->tolerance, &b, &x, &norms));
    report->solve_seconds = clock_seconds() - start;
    TRY(report_norms(work, &norms, x.columns));
    report_method(work, w, &a->shape, method);
done:
    return rc;
}

static Status run_solve(Work *work) { return run_dense(work, solve); }

const JobKind kind_solve_dense = {.objects = OBJECT_DENSE,
                                  .solves = true,
                                  .declare = declare_solve,
                                  .lay_out = lay_out_dense,
                                  .fetch_operand = fetch_dense_operand,
                                  .run = run_solve};

const JobKind kind_least_squares = {.objects = OBJECT_DENSE,
                                    .solves = true,
                                    .declare = declare_solve,
                                    .lay_out = lay_out_dense,
                                    .fetch_operand = fetch_dense_operand,
                                    .run = run_solve};

/* ---- Timing the libraries ---- */

bool declare_dense_measure(Job *job, Command *head, Fault *fault)
{
    const DenseShape *shape = &dense_record(job->record)->shape;
    if (shape->ranks > 1 || shape->rows < shape->columns)
        return refuse(fault, INPUT, "timing the libraries needs a square or tall matrix, with ranks=1");
    return declare_dense_job(job, head, job->record, fault);
}

static Status measure(Work *work, DenseWork *w, DenseMatrix *a)
{
    static const char *const names[] = {"library_lu", "library_product", "library_least_squares"};
    const Baseline first = is_square(&a->shape) ? BASELINE_LU : BASELINE_LEAST_SQUARES;
    const Baseline last = is_square(&a->shape) ? BASELINE_PRODUCT : BASELINE_LEAST_SQUARES;
    Task *task = work->task;
    Status rc = STATUS_OK;
    for (Baseline baseline = first; baseline <= last && rc == STATUS_OK; baseline++) {
        Measurement *measurement = &task->measurements[task->measurement_count++];
        snprintf(measurement->name, sizeof measurement->name, "%s", names[baseline]);
        rc = dense_time_libraries(w, a, baseline, &measurement->seconds);
    }
    return rc;
}

Status measure_dense(Work *work) { return run_dense(work, measure); }
