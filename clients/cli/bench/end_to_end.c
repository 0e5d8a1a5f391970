/* The client's wall time from ordinary arrays to x: for a new matrix, and for new values. */
#include "clients/cli/bench/bench.h"
#include "clients/cli/models/models.h"

#include <string.h>
#include <unistd.h>

enum { DUPLICATE_EVERY = 8 };

/* Fisher-Yates, inside out: the new entry takes a random place, and what was there moves to the end. */
static void insert_at_random(Entries *coo, Model *random, int64_t row, int64_t column, const double *value,
                             double share)
{
    const int64_t last = coo->count++, k = (int64_t)(model_uniform(random) * (double)coo->count);
    coo->row[last] = coo->row[k];
    coo->row[k] = (int32_t)row;
    coo->column[last] = coo->column[k];
    coo->column[k] = (int32_t)column;
    for (int part = 0, width = entries_width(coo); part < width; part++) {
        coo->values[last * width + part] = coo->values[k * width + part];
        coo->values[k * width + part] = share * value[part];
    }
}

/* A duplicate is an entry in two halves, so that the sums are the matrix's own values. */
static bool shuffle(const LinearSystem *system, int64_t seed, Entries *coo)
{
    const BlockMatrix *a = &system->matrix;
    const int64_t size = a->block_size, base = system->index_base, count = block_matrix_values(a);
    Model random = {.random = (uint64_t)seed};
    coo->is_complex = a->is_complex;
    if (!entries_reserve(coo, count + count / DUPLICATE_EVERY))
        return false;
    progress_show("shuffling");
    for (int64_t row = 0, done = 0; row < a->block_rows; row++)
        for (int64_t k = a->row_start[row]; k < a->row_start[row + 1]; k++)
            for (int64_t i = 0; i < size; i++)
                for (int64_t j = 0; j < size; j++) {
                    const double *value = a->values + done++ * block_matrix_width(a);
                    const int parts = done % DUPLICATE_EVERY ? 1 : 2;
                    for (int part = 0; part < parts; part++)
                        insert_at_random(coo, &random, base + row * size + i, base + a->column[k] * size + j, value,
                                         1.0 / parts);
                }
    return true;
}

bool plain_arrays_create(const LinearSystem *system, bool as_coo, int64_t seed, PlainArrays *arrays)
{
    kd_matrix_desc *desc = &arrays->desc;
    const int64_t length = system->rhs.length * system->rhs.count;
    if (!RESIZE(arrays->x, length) || !RESIZE(arrays->checked_x, length) ||
        !remote_describe(system, &system->matrix, desc, &arrays->indices) ||
        (as_coo && !shuffle(system, seed, &arrays->coo)))
        return false;
    arrays->value_count = block_matrix_values(&system->matrix);
    if (as_coo) {
        desc->format = KD_COO;
        desc->index_type = KD_INT32;
        desc->entries = arrays->value_count = arrays->coo.count;
        desc->row_index = arrays->coo.row;
        desc->column_index = arrays->coo.column;
        desc->values = arrays->coo.values;
    }
    return true;
}

void plain_arrays_free(PlainArrays *arrays)
{
    free(arrays->indices);
    free(arrays->x);
    free(arrays->checked_x);
    entries_free(&arrays->coo);
}

/* Creates `*matrix`, or updates it if it exists, and solves. */
static bool take_step(const Bench *bench, const OptionText *options, kd_matrix **matrix, Step *step, double *seconds)
{
    const PlainArrays *arrays = &bench->plain;
    const Vectors *rhs = &bench->system.rhs;
    const size_t bytes = (size_t)(rhs->length * rhs->count) * sizeof *arrays->x;
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .value_type = arrays->desc.value_type, .columns = rhs->count,
                                .b = rhs->values, .x = arrays->x};
    const bool has_checked = step->report;
    kd_report_free(&step->report);
    memset(arrays->x, 0, bytes);

    const double start = seconds_now();
    if (!remote_check(*matrix ? kd_matrix_update(*matrix, arrays->desc.values, arrays->value_count)
                              : kd_matrix_create(bench->client, &arrays->desc, options->text, matrix)))
        return false;
    const double uploaded = seconds_now();
    if (!remote_solve(*matrix, &desc, NULL, &step->report))
        return false;
    const double end = seconds_now();

    const kd_report *report = step->report;
    seconds[PHASE_TOTAL] = end - start;
    seconds[PHASE_TRANSFER] = uploaded - start - report->assembly_seconds;
    seconds[PHASE_ASSEMBLY] = report->assembly_seconds;
    seconds[PHASE_ANALYSIS] = report->analysis_seconds;
    seconds[PHASE_SETUP] = report->setup_seconds - report->analysis_seconds;
    seconds[PHASE_ITERATIONS] = report->solve_seconds;
    seconds[PHASE_RETURN] = end - uploaded - report->setup_seconds - report->solve_seconds;

    /* The check takes longer than a solve on a GPU, so the same x is not checked again. */
    if (has_checked && !memcmp(arrays->x, arrays->checked_x, bytes))
        return true;
    memcpy(arrays->checked_x, arrays->x, bytes);
    return bench_check_answers(&bench->system, options, report, arrays->x, &step->relative_residual);
}

/* A release returns at once, and the daemon's freeing must not count as the next upload. Other clients may keep it
 * busy. */
static bool await_idle(kd_client *client)
{
    bool ok = true, idle = false;
    for (const double deadline = seconds_now() + 1; ok && !idle && seconds_now() < deadline; usleep(1000)) {
        kd_server_info *server = NULL;
        ok = remote_check(kd_server_status(client, &server));
        idle = ok && !server->queued_requests && !strcmp(server->activity, "idle");
        kd_server_info_free(&server);
    }
    return ok;
}

bool bench_end_to_end(const Bench *bench, EndToEnd *run)
{
    const int64_t passes = 1 + bench->repeat; /* the first warms the daemon up */
    double *samples = NULL;
    bool ok = RESIZE(samples, STEP_COUNT * PHASE_COUNT * passes);
    for (int64_t pass = 0; ok && pass < passes; pass++) {
        kd_matrix *matrix = NULL;
        for (int step = 0; ok && step < STEP_COUNT; step++) {
            double seconds[PHASE_COUNT] = {0};
            ok = take_step(bench, &run->options, &matrix, &run->steps[step], seconds);
            for (int phase = 0; phase < PHASE_COUNT; phase++)
                samples[(step * PHASE_COUNT + phase) * passes + pass] = seconds[phase];
        }
        kd_matrix_release(&matrix);
        ok = ok && await_idle(bench->client);
    }
    for (int k = 0; ok && k < STEP_COUNT * PHASE_COUNT; k++)
        run->steps[k / PHASE_COUNT].seconds[k % PHASE_COUNT] = bench_median(samples + k * passes + 1, bench->repeat);
    free(samples);
    return ok;
}
