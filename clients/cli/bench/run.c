#include "clients/cli/bench/bench.h"

#include <math.h>
#include <string.h>

/* Both allow for another order of summation, the second also for factors in fp32. */
static const double RESIDUAL_SLACK = 1.05, LARGEST_KERNEL_ERROR = 1e-3;

typedef struct {
    const Bench *bench;
    Variant *variant;
    kd_matrix *matrix;
    double *x, *product;
} Trial;

static int compare_reals(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *samples, int64_t count)
{
    qsort(samples, (size_t)count, sizeof *samples, compare_reals);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static double real_option(const Options *options, const char *key, double fallback)
{
    const char *value = options_find(options, key);
    return value ? strtod(value, NULL) : fallback;
}

static double distance(const double *a, const double *b, int64_t length)
{
    long double squares = 0;
    for (int64_t i = 0; i < length; i++)
        squares += (long double)(a[i] - b[i]) * (a[i] - b[i]);
    return (double)sqrtl(squares);
}

/* Holds each answer that claims to have converged to the tolerance in `options`. */
static bool check_answers(const Trial *trial, const Options *options, const kd_report *report, double *worst)
{
    const LinearSystem *system = &trial->bench->system;
    const int64_t length = system->rhs.length;
    for (int64_t column = 0; column < system->rhs.count; column++) {
        const double *b = system->rhs.values + column * length;
        memset(trial->product, 0, (size_t)length * sizeof *trial->product);
        const double size = distance(b, trial->product, length);
        block_matrix_multiply_add(&system->matrix, options_transpose(options), trial->x + column * length,
                                  trial->product);
        const double residual = distance(b, trial->product, length);
        const double allowed = fmax(real_option(options, "rtol", 1e-8) * size, real_option(options, "atol", 0));
        *worst = fmax(*worst, size > 0 ? residual / size : residual);
        if (report->results[column]->converged && !(residual <= RESIDUAL_SLACK * allowed)) {
            failure_set(EXIT_UNSOLVED, "wrong_answer",
                        "a wrong answer with '%s': the residual is %.3e, but at most %.3e was asked for", options->text,
                        residual, allowed);
            return false;
        }
    }
    return true;
}

static bool solve_and_check(const Trial *trial, kd_report **report)
{
    const LinearSystem *system = &trial->bench->system;
    /* An answer that never arrives must not pass for the previous one. */
    memset(trial->x, 0, (size_t)(system->rhs.length * system->rhs.count) * sizeof *trial->x);
    return remote_solve(trial->matrix, NULL, system, NULL, trial->x, report) &&
           check_answers(trial, &trial->variant->options, *report, &trial->variant->relative_residual);
}

static bool time_solves(const Trial *trial)
{
    const BlockMatrix *a = &trial->bench->system.matrix;
    const int64_t repeat = trial->bench->repeat;
    Variant *variant = trial->variant;
    double *samples = NULL;
    bool ok = RESIZE(samples, 2 * repeat) && solve_and_check(trial, &variant->warm_up);
    for (int64_t i = 0; ok && i < repeat; i++) {
        kd_report *report = NULL;
        ok = remote_check(kd_matrix_update(trial->matrix, a->values, block_matrix_values(a))) &&
             solve_and_check(trial, &report);
        if (ok) {
            samples[i] = report->setup_seconds;
            samples[repeat + i] = report->solve_seconds;
            variant->device_bytes = report->device_bytes;
            variant->iterations = 0;
            for (int64_t column = 0; column < report->result_count; column++)
                variant->iterations += report->results[column]->iterations;
        }
        kd_report_free(&report);
    }
    if (ok) {
        variant->setup = median(samples, repeat);
        variant->solve = median(samples + repeat, repeat);
        variant->iteration = variant->iterations ? variant->solve / (double)variant->iterations : NAN;
    }
    free(samples);
    return ok;
}

static bool time_kernels(const Trial *trial)
{
    Variant *variant = trial->variant;
    if (!remote_check(kd_measure(trial->matrix, NULL, &variant->kernels)))
        return false;
    for (int64_t i = 0; i < variant->kernels->count; i++) {
        const kd_measurement *kernel = variant->kernels->items[i];
        if (!(kernel->error <= LARGEST_KERNEL_ERROR)) {
            failure_set(EXIT_UNSOLVED, "wrong_answer", "a wrong answer with '%s': %s differs from the CPU's by %.3e",
                        variant->options.text, kernel->name, kernel->error);
            return false;
        }
    }
    return true;
}

bool bench_run_variant(const Bench *bench, Variant *variant)
{
    const LinearSystem *system = &bench->system;
    Trial trial = {.bench = bench, .variant = variant};
    const bool ok = RESIZE(trial.x, system->rhs.length * system->rhs.count) &&
                    RESIZE(trial.product, system->rhs.length) &&
                    remote_upload(bench->client, system, &system->matrix, &variant->options, &trial.matrix) &&
                    time_solves(&trial) && time_kernels(&trial);
    kd_matrix_release(&trial.matrix);
    free(trial.x);
    free(trial.product);
    return ok;
}
