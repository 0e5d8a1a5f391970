/* bench --dense: LU, the product and least squares on resident data. Ours is timed here, around the library's calls;
 * the daemon times the same data in BLAS and LAPACK, or the GPU's libraries, called directly. */
#include "clients/cli/bench/bench.h"
#include "clients/cli/formats/words.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Arguments *arguments;
    OptionText options;
    kd_client *client;
    kd_buffer *buffer;
    kd_dense_desc a;   /* in the buffer */
    double *truth, *b; /* A truth = b */
    double *x;
    kd_matrix *matrix, *second;
    kd_measurements *libraries;
    json_t *operations;
} DenseBench;

static kd_dense_desc column_of(double *values, int64_t rows)
{
    return (kd_dense_desc){KD_DENSE_DESC_INIT, .layout = KD_COLUMN_MAJOR, .rows = rows, .columns = 1, .values = values};
}

static kd_dense_desc resident(kd_matrix *matrix) { return (kd_dense_desc){KD_DENSE_DESC_INIT, .resident = matrix}; }

/* From -1 to 1. */
static double next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(int64_t)*state * 0x1p-63;
}

static void end_case(DenseBench *bench)
{
    kd_matrix_release(&bench->matrix);
    kd_matrix_release(&bench->second);
    kd_measurements_free(&bench->libraries);
}

static bool begin_case(DenseBench *bench, int64_t rows, int64_t columns)
{
    double *a = kd_buffer_data(bench->buffer), *b = memset(bench->b, 0, (size_t)rows * sizeof *b);
    uint64_t state = (uint64_t)bench->arguments->seed;
    progress_show("making a matrix of %" PRId64 " x %" PRId64, rows, columns);
    for (int64_t column = 0; column < columns; column++) {
        const double weight = bench->truth[column] = next_random(&state);
        for (int64_t row = 0; row < rows; row++)
            b[row] += weight * (a[column * rows + row] = next_random(&state));
    }
    bench->a = column_of(a, rows);
    bench->a.columns = columns;
    end_case(bench);
    return remote_check(kd_dense_create(bench->client, &bench->a, bench->options.text, &bench->matrix)) &&
           remote_check(kd_measure(bench->matrix, NULL, &bench->libraries));
}

/* ---- The operations: what is timed, and then the error of its result ---- */

static double relative_error(const double *got, const double *right, int64_t count)
{
    double error = 0, size = 0;
    for (int64_t k = 0; k < count; k++) {
        error = hypot(error, got[k] - right[k]);
        size = hypot(size, right[k]);
    }
    return error / size;
}

static kd_status factor(DenseBench *bench, kd_report **report) { return kd_dense_factor(bench->matrix, NULL, report); }

static kd_status check_factors(DenseBench *bench, double *error)
{
    const kd_dense_desc b = column_of(bench->b, bench->a.rows), x = column_of(bench->x, bench->a.rows);
    const kd_status status = kd_dense_solve(bench->matrix, &b, &x, NULL, NULL);
    *error = relative_error(bench->x, bench->truth, bench->a.rows);
    return status;
}

static kd_status square(DenseBench *bench, kd_report **report)
{
    const kd_dense_desc b = resident(bench->matrix), c = resident(bench->second);
    return kd_multiply(1, bench->matrix, &b, 0, &c, NULL, report);
}

/* (A A) truth = A b */
static kd_status check_square(DenseBench *bench, double *error)
{
    const int64_t n = bench->a.rows;
    const kd_dense_desc truth = column_of(bench->truth, n), got = column_of(bench->x, n);
    const kd_status status = kd_multiply(1, bench->second, &truth, 0, &got, NULL, NULL);
    const double *a = bench->a.values;
    double *right = memset(bench->x + n, 0, (size_t)n * sizeof *right);
    for (int64_t column = 0; column < n; column++)
        for (int64_t row = 0; row < n; row++)
            right[row] += a[column * n + row] * bench->b[column];
    *error = relative_error(bench->x, right, n);
    return status;
}

static kd_status fit(DenseBench *bench, kd_report **report)
{
    const kd_dense_desc b = resident(bench->second), x = column_of(bench->x, bench->a.columns);
    const kd_status status = kd_dense_factor(bench->matrix, NULL, NULL);
    return status == KD_OK ? kd_least_squares(bench->matrix, &b, &x, NULL, report) : status;
}

static kd_status check_fit(DenseBench *bench, double *error)
{
    *error = relative_error(bench->x, bench->truth, bench->a.columns);
    return KD_OK;
}

typedef struct {
    const char *name, *measurement;
    kd_status (*run)(DenseBench *, kd_report **);
    kd_status (*check)(DenseBench *, double *error);
    double by_rows, by_columns; /* flops = by_rows * rows * columns^2 + by_columns * columns^3 */
} Operation;

static const Operation LU = {"lu", "library_lu", factor, check_factors, 1, -1.0 / 3};
static const Operation PRODUCT = {"product", "library_product", square, check_square, 2, 0};
static const Operation LEAST_SQUARES = {"least_squares", "library_least_squares", fit, check_fit, 2, -2.0 / 3};

/* ---- Timing ---- */

static void put_operation(const DenseBench *bench, const Operation *operation, const kd_report *outcome, double seconds,
                          double error)
{
    const double rows = (double)bench->a.rows, columns = (double)bench->a.columns;
    const double flops = (operation->by_rows * rows + operation->by_columns * columns) * columns * columns;
    const double library_seconds = bench_find_kernel(bench->libraries, operation->measurement)->seconds;
    json_t *item = append_object(bench->operations);
    put_text(item, "name", operation->name);
    put_integer(item, "rows", bench->a.rows);
    put_integer(item, "columns", bench->a.columns);
    put_text(item, "device", outcome->device);
    put_text(item, "libraries", outcome->kernels);
    put_real(item, "seconds", seconds);
    put_real(item, "library_seconds", library_seconds);
    put_real(item, "share_of_library_speed", library_seconds / seconds);
    put_real(item, "gflops", flops / seconds / 1e9);
    put_real(item, "error", error);
    put_texts(item, "notes", outcome->notes, outcome->note_count);
}

/* The best run counts, as it does for the libraries; one more comes first, to warm up. */
static bool time_operation(DenseBench *bench, const Operation *operation)
{
    kd_report *outcome = NULL;
    double best = INFINITY, error = NAN;
    bool ok = true;
    progress_show("timing %s", operation->name);
    for (int64_t run = 0; ok && run <= bench->arguments->repeat; run++) {
        kd_report_free(&outcome);
        const double start = seconds_now();
        ok = remote_check(operation->run(bench, &outcome));
        best = fmin(best, seconds_now() - start);
    }
    ok = ok && remote_check(operation->check(bench, &error));
    if (ok)
        put_operation(bench, operation, outcome, best, error);
    kd_report_free(&outcome);
    if (!ok || error < 100 * sqrt(DBL_EPSILON))
        return ok;
    failure_set(EXIT_UNSOLVED, "wrong", "the result of %s is off by %.1e", operation->name, error);
    return false;
}

static bool add_second(DenseBench *bench, kd_dense_desc desc)
{
    return remote_check(kd_dense_create(bench->client, &desc, bench->options.text, &bench->second));
}

static bool run_cases(DenseBench *bench, int64_t n, int64_t rows, int64_t columns)
{
    const kd_dense_desc zeros = {KD_DENSE_DESC_INIT, .rows = n, .columns = n};
    return begin_case(bench, n, n) && time_operation(bench, &LU) && add_second(bench, zeros) &&
           time_operation(bench, &PRODUCT) && begin_case(bench, rows, columns) &&
           add_second(bench, column_of(bench->b, rows)) && time_operation(bench, &LEAST_SQUARES);
}

static void print_operations(const json_t *operations)
{
    const json_t *item = json_array_get(operations, 0);
    size_t index;
    progress_clear();
    printf("fp64 on one %s rank, against %s called directly\n\n", json_string_value(json_object_get(item, "device")),
           json_string_value(json_object_get(item, "libraries")));
    printf("%-14s %9s %8s %10s %11s %7s %9s %8s\n", "operation", "rows", "columns", "ms", "library ms", "share",
           "GFLOP/s", "error");
#define NUMBER(key) json_number_value(json_object_get(item, key))
    json_array_foreach(operations, index, item) printf(
        "%-14s %9.0f %8.0f %10.2f %11.2f %6.1f%% %9.0f %8.1e\n", json_string_value(json_object_get(item, "name")),
        NUMBER("rows"), NUMBER("columns"), 1e3 * NUMBER("seconds"), 1e3 * NUMBER("library_seconds"),
        100 * NUMBER("share_of_library_speed"), NUMBER("gflops"), NUMBER("error"));
    json_array_foreach(json_object_get(json_array_get(operations, 0), "notes"), index, item)
        printf("note: %s\n", json_string_value(item));
}

static bool read_sizes(const Arguments *arguments, int64_t sizes[3])
{
    const WordList *operands = &arguments->operands;
    if (arguments->model || arguments->variants.count || operands->count == 2)
        return fail("bench --dense takes N or N ROWS COLUMNS, and neither --model nor --variant");
    for (int k = 0; k < operands->count; k++)
        if (!parse_integer(operands->items[k], &sizes[k]) || sizes[k] < 1 || sizes[k] > 1 << 29)
            return fail("bench --dense takes sizes from 1 to %d, not '%s'", 1 << 29, operands->items[k]);
    return sizes[1] > sizes[2] || fail("least squares need more rows than columns");
}

bool bench_dense(const Arguments *arguments, json_t *report)
{
    int64_t sizes[] = {8192, 1000000, 256};
    DenseBench bench = {.arguments = arguments, .options = {"ranks=1 dense.home=0"}};
    if (!read_sizes(arguments, sizes))
        return false;
    const int64_t n = sizes[0], rows = sizes[1], columns = sizes[2], longest = n > rows ? n : rows;
    const int64_t numbers = n * n > rows * columns ? n * n : rows * columns;
    bench.operations = put_array(report, "dense");
    const bool ok = check_dense_memory("the square", n, n, sizeof(double)) &&
                    check_dense_memory("the tall matrix", rows, columns, sizeof(double)) &&
                    options_append(&bench.options, arguments->solver.text) && RESIZE(bench.truth, longest) &&
                    RESIZE(bench.b, longest) && RESIZE(bench.x, 2 * longest) &&
                    remote_connect(arguments, &bench.client) &&
                    remote_check(kd_buffer_create(bench.client, (size_t)numbers * sizeof(double), &bench.buffer)) &&
                    run_cases(&bench, n, rows, columns);
    if (ok && !arguments->json)
        print_operations(bench.operations);
    end_case(&bench);
    kd_buffer_free(&bench.buffer);
    kd_disconnect(&bench.client);
    free(bench.truth);
    free(bench.b);
    free(bench.x);
    return ok;
}
