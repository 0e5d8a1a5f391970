#include "clients/cli/bench/bench.h"

#include <math.h>
#include <string.h>

/* Both allow for another order of summation, the second also for factors in fp32. */
static const double RESIDUAL_SLACK = 1.05, MAX_KERNEL_ERROR = 1e-3;

static const char NEWTON_STEP[] = "rtol=1e-2";

typedef struct {
    const Bench *bench;
    BenchVariant *variant;
    kd_matrix *matrix;
} Trial;

static int compare_reals(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_median(double *samples, int64_t count)
{
    qsort(samples, (size_t)count, sizeof *samples, compare_reals);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static double real_option(const OptionText *options, const char *key, double fallback)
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

bool bench_check_answers(const LinearSystem *system, const OptionText *options, const kd_report *report,
                         const double *x, double *worst)
{
    const int64_t length = system->rhs.length;
    double *product = NULL;
    bool ok = RESIZE(product, length);
    for (int64_t column = 0; ok && column < system->rhs.count; column++) {
        const double *b = system->rhs.values + column * length;
        memset(product, 0, (size_t)length * sizeof *product);
        const double size = distance(b, product, length);
        block_matrix_multiply_add(&system->matrix, options_transpose(options), x + column * length, product);
        const double residual = distance(b, product, length);
        const double allowed = fmax(real_option(options, "rtol", 1e-8) * size, real_option(options, "atol", 0));
        *worst = fmax(*worst, size > 0 ? residual / size : residual);
        ok = strcmp(report->results[column]->reason, "converged") != 0 || residual <= RESIDUAL_SLACK * allowed;
        if (!ok)
            failure_set(EXIT_UNSOLVED, "wrong_answer",
                        "a wrong answer with '%s': the residual is %.3e, but at most %.3e was asked for", options->text,
                        residual, allowed);
    }
    free(product);
    return ok;
}

static bool solve_in_buffer(const Trial *trial, const char *options, kd_report **report)
{
    const Bench *bench = trial->bench;
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .value_type = remote_value_type(&bench->system),
                                .columns = bench->system.rhs.count, .b = bench->b, .x = bench->x};
    return remote_solve(trial->matrix, &desc, options, report);
}

enum { UPDATE, SETUP, SOLVE, WALL, TIMES };

/* New values, then a solve: only these two are timed. */
static bool take_step(const Trial *trial, const OptionText *options, Series *series, double *times, kd_report **report)
{
    const Bench *bench = trial->bench;
    const Vectors *rhs = &bench->system.rhs;
    /* An answer that never arrives must not pass for the previous one. */
    memset(bench->x, 0, (size_t)(rhs->length * rhs->count) * sizeof *bench->x);
    const double start = seconds_now();
    if (!remote_check(kd_matrix_update(trial->matrix, bench->values, block_matrix_values(&bench->system.matrix))) ||
        !solve_in_buffer(trial, options->text, report))
        return false;
    times[WALL] = seconds_now() - start;
    times[UPDATE] = (*report)->upload_seconds;
    times[SETUP] = (*report)->setup_seconds;
    times[SOLVE] = (*report)->solve_seconds;
    series->converged = (*report)->converged;
    series->device_bytes = (*report)->device_bytes;
    series->iterations = 0;
    for (int64_t column = 0; column < rhs->count; column++)
        series->iterations += (*report)->results[column]->iterations;
    return bench_check_answers(&bench->system, options, *report, bench->x, &series->relative_residual);
}

static bool time_series(const Trial *trial, const char *further_options, Series *series)
{
    const int64_t repeat = trial->bench->repeat;
    OptionText options = trial->variant->options;
    double *samples = NULL;
    bool ok = options_append(&options, further_options) && RESIZE(samples, TIMES * repeat);
    for (int64_t i = 0; ok && i < repeat; i++) {
        kd_report *report = NULL;
        double times[TIMES] = {0};
        ok = take_step(trial, &options, series, times, &report);
        for (int kind = 0; kind < TIMES; kind++)
            samples[kind * repeat + i] = times[kind];
        kd_report_free(&report);
    }
    double *const medians[TIMES] = {&series->update, &series->setup, &series->solve, &series->wall};
    for (int kind = 0; ok && kind < TIMES; kind++)
        *medians[kind] = bench_median(samples + kind * repeat, repeat);
    free(samples);
    return ok;
}

/* It comes before any update, so that its report has the times of the upload and the analysis. */
static bool warm_up(const Trial *trial)
{
    BenchVariant *variant = trial->variant;
    return solve_in_buffer(trial, NULL, &variant->warm_up) &&
           bench_check_answers(&trial->bench->system, &variant->options, variant->warm_up, trial->bench->x,
                               &variant->solves.relative_residual);
}

static bool time_kernels(const Trial *trial)
{
    BenchVariant *variant = trial->variant;
    if (!remote_check(kd_measure(trial->matrix, NULL, &variant->kernels)))
        return false;
    for (int64_t i = 0; i < variant->kernels->count; i++) {
        const kd_measurement *kernel = variant->kernels->items[i];
        if (!(kernel->error <= MAX_KERNEL_ERROR)) {
            failure_set(EXIT_UNSOLVED, "wrong_answer", "a wrong answer with '%s': %s differs from the CPU's by %.3e",
                        variant->options.text, kernel->name, kernel->error);
            return false;
        }
    }
    return true;
}

bool bench_run_variant(const Bench *bench, BenchVariant *variant)
{
    const LinearSystem *system = &bench->system;
    Trial trial = {.bench = bench, .variant = variant};
    const bool ok = remote_upload(bench->client, system, &system->matrix, &variant->options, &trial.matrix) &&
                    warm_up(&trial) && time_series(&trial, "", &variant->solves) &&
                    time_series(&trial, NEWTON_STEP, &variant->newton_steps) && time_kernels(&trial);
    kd_matrix_release(&trial.matrix);
    return ok;
}
