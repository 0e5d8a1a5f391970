/* The commands lstsq and multiply. */
#include "clients/cli/commands.h"
#include "clients/cli/formats/files.h"
#include "clients/cli/outcome.h"
#include "clients/cli/remote.h"
#include "clients/cli/result_file.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Arguments *arguments;
    Entries a, b, c; /* c is what a product adds to */
    kd_value_type type;
    bool is_complex;
    kd_dense_desc left, right, result;
    int64_t rows, columns; /* of A */
    kd_client *client;
    kd_matrix *matrix;
    kd_report *outcome;
    double read_seconds, total_seconds;
} DenseRun;

/* ---- Numbers ---- */

static int width(const DenseRun *run) { return run->is_complex ? 2 : 1; }

static double number_at(const DenseRun *run, const void *values, int64_t at)
{
    return run->arguments->fp32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

/* Stores the file's entry k at the given index of `values`. */
static bool put_entry(const DenseRun *run, const Entries *entries, int64_t k, void *values, int64_t place)
{
    for (int part = 0; part < entries_width(entries); part++) {
        const double value = entries->values[k * entries_width(entries) + part];
        if (!run->arguments->fp32)
            ((double *)values)[place * width(run) + part] = value;
        else if (fabs(value) <= FLT_MAX)
            ((float *)values)[place * width(run) + part] = (float)value;
        else
            return fail("%s: the value in row %d, column %d is %g, which does not fit in fp32", entries->name,
                        entries->row[k] + entries->index_base, entries->column[k] + entries->index_base, value);
    }
    return true;
}

static size_t number_size(const DenseRun *run)
{
    return (run->arguments->fp32 ? sizeof(float) : sizeof(double)) * width(run);
}

static bool make_zeros(const DenseRun *run, const char *name, int64_t rows, int64_t columns, kd_dense_desc *desc)
{
    *desc = (kd_dense_desc){KD_DENSE_DESC_INIT, .value_type = run->type, .layout = KD_COLUMN_MAJOR,
                            .rows = rows,       .columns = columns,      .index_base = run->a.index_base};
    return check_dense_memory(name, rows, columns, number_size(run)) &&
           array_resize(&desc->values, rows * columns, number_size(run));
}

/* Frees the entries. */
static bool make_dense(const DenseRun *run, Entries *entries, kd_dense_desc *desc)
{
    bool ok = make_zeros(run, entries->name, entries->rows, entries->columns, desc);
    for (int64_t k = 0; ok && k < entries->count; k++)
        ok = put_entry(run, entries, k, desc->values, entries->column[k] * entries->rows + entries->row[k]);
    entries_free(entries);
    return ok;
}

/* ---- Files ---- */

static bool check_entries(const Entries *entries)
{
    if (!entries->rows || !entries->columns)
        return fail("%s: the matrix is %" PRId64 " x %" PRId64 ", and so is empty", entries->name, entries->rows,
                    entries->columns);
    return entries_check_finite(entries);
}

static bool read_files(DenseRun *run)
{
    const Arguments *arguments = run->arguments;
    const char *const *operands = arguments->operands.items;
    const bool own_file = arguments->operands.count > 1;
    const ReadOptions *options = &arguments->read;
    EmbeddedRhs embedded = {0};
    const bool ok =
        result_file_check(arguments) && read_matrix_file(operands[0], options, &run->a, own_file ? NULL : &embedded);
    run->b = embedded.vectors;
    if (!ok || !check_no_rhs_is_missed(&run->a, &embedded) ||
        (own_file && !read_rhs_file(operands[1], options, &run->b)) ||
        (arguments->addend && !read_vector_file(arguments->addend, options, &run->c)))
        return false;
    if (!run->b.format)
        return fail("%s holds no right-hand side; name its file after the matrix", operands[0]);
    run->rows = run->a.rows;
    run->columns = run->a.columns;
    run->is_complex = run->a.is_complex || run->b.is_complex || run->c.is_complex;
    run->type =
        run->is_complex ? (arguments->fp32 ? KD_COMPLEX_FP32 : KD_COMPLEX_FP64) : (arguments->fp32 ? KD_FP32 : KD_FP64);
    return check_entries(&run->a) && check_entries(&run->b) && (!arguments->addend || check_entries(&run->c));
}

static bool check_rows(const DenseRun *run, const Entries *entries, int64_t needed)
{
    return entries->rows == needed ||
           fail("%s is %" PRId64 " x %" PRId64 ", but must have %" PRId64 " rows to go with %s, which is %" PRId64
                " x %" PRId64,
                entries->name, entries->rows, entries->columns, needed, run->a.name, run->rows, run->columns);
}

static bool write_result(const DenseRun *run)
{
    const char *path = run->arguments->output;
    Vectors vectors = {run->result.rows * width(run), run->result.columns, run->is_complex, NULL};
    if (!RESIZE(vectors.values, vectors.length * vectors.count))
        return false;
    for (int64_t at = 0; at < vectors.length * vectors.count; at++)
        vectors.values[at] = number_at(run, run->result.values, at);
    const bool ok = write_vectors(path, &vectors, NULL);
    free(vectors.values);
    return ok;
}

/* ---- Reports ---- */

static double column_norm(const DenseRun *run, int64_t column)
{
    const int64_t length = run->result.rows * width(run);
    double norm = 0;
    for (int64_t at = column * length; at < (column + 1) * length; at++)
        norm = hypot(norm, number_at(run, run->result.values, at));
    return norm;
}

static void put_result(const DenseRun *run, json_t *report)
{
    const kd_report *outcome = run->outcome;
    put_integer(report, "rows", run->result.rows);
    put_integer(report, "columns", run->result.columns);
    put_bool(report, "complex", run->is_complex);
    put_text(report, "precision", run->arguments->fp32 ? "fp32" : "fp64");
    put_text(report, "method", outcome->method);
    put_integer(report, "ranks", outcome->ranks);
    put_text(report, "device", outcome->device);
    put_text(report, "kernels", outcome->kernels);
    put_texts(report, "notes", outcome->notes, outcome->note_count);
    json_t *results = outcome->result_count ? put_array(report, "results") : NULL;
    double norm = 0, residual_norm = 0;
    for (int64_t column = 0; column < run->result.columns; column++) {
        const double own = column_norm(run, column);
        norm = hypot(norm, own);
        if (!results)
            continue;
        json_t *item = append_object(results);
        put_real(item, "solution_norm", own);
        put_real(item, "residual_norm", outcome->results[column]->residual_norm);
        put_real(item, "relative_residual", outcome->results[column]->relative_residual);
        residual_norm = hypot(residual_norm, outcome->results[column]->residual_norm);
    }
    put_real(report, results ? "solution_norm" : "frobenius_norm", norm);
    if (results)
        put_real(report, "residual_norm", residual_norm);
    json_object_set_new(report, "seconds",
                        json_pack("{s:f, s:f, s:f, s:f, s:f}", "read", run->read_seconds, "upload",
                                  outcome->upload_seconds, "setup", outcome->setup_seconds, "solve",
                                  outcome->solve_seconds, "total", run->total_seconds));
}

static void print_outcome(const DenseRun *run, const json_t *report)
{
    const kd_report *outcome = run->outcome;
    FILE *out = outcome_text(run->arguments);
    progress_clear();
    for (int64_t column = 0; column < outcome->result_count; column++) {
        if (outcome->result_count > 1)
            fprintf(out, "column %" PRId64 ": ", column + 1);
        fprintf(out, "solution norm %.10g, residual norm %.10g\n", column_norm(run, column),
                outcome->results[column]->residual_norm);
    }
    if (!outcome->result_count)
        fprintf(out, "the product is %" PRId64 " x %" PRId64 ", with Frobenius norm %.10g\n", run->result.rows,
                run->result.columns, json_real_value(json_object_get(report, "frobenius_norm")));
    fprintf(out, "A is %" PRId64 " x %" PRId64 "%s; %s on %d %s rank%s\n", run->rows, run->columns,
            run->is_complex ? ", complex" : "", outcome->method, outcome->ranks, outcome->device,
            outcome->ranks == 1 ? "" : "s");
    fprintf(out, "seconds: read %.3f, upload %.3f, compute %.3f, total %.3f\n", run->read_seconds,
            outcome->upload_seconds, outcome->setup_seconds + outcome->solve_seconds, run->total_seconds);
    print_notes(out, outcome);
}

/* ---- The commands ---- */

static bool upload_dense(DenseRun *run)
{
    return make_dense(run, &run->a, &run->left) && remote_connect(run->arguments, &run->client) &&
           remote_check(kd_dense_create(run->client, &run->left, run->arguments->solver.text, &run->matrix));
}

static bool upload_sparse(DenseRun *run)
{
    const Entries *a = &run->a;
    void *values = NULL;
    bool ok = array_resize(&values, a->count, number_size(run));
    for (int64_t k = 0; ok && k < a->count; k++) {
        ok = put_entry(run, a, k, values, k);
        a->row[k] += a->index_base;
        a->column[k] += a->index_base;
    }
    const kd_matrix_desc desc = {KD_MATRIX_DESC_INIT,         .format = KD_COO,          .value_type = run->type,
                                 .index_base = a->index_base, .rows = a->rows,           .entries = a->count,
                                 .row_index = a->row,         .column_index = a->column, .values = values};
    ok = ok && remote_connect(run->arguments, &run->client) &&
         remote_check(kd_rectangular_create(run->client, &desc, a->columns, run->arguments->solver.text, &run->matrix));
    free(values);
    return ok;
}

static bool least_squares(DenseRun *run)
{
    return check_rows(run, &run->b, run->rows) && make_zeros(run, "X", run->columns, run->b.columns, &run->result) &&
           make_dense(run, &run->b, &run->right) && upload_dense(run) &&
           remote_check(kd_least_squares(run->matrix, &run->right, &run->result, NULL, &run->outcome));
}

static bool make_addend(DenseRun *run)
{
    if (!run->arguments->addend)
        return make_zeros(run, "the product", run->rows, run->b.columns, &run->result);
    if (run->c.rows != run->rows || run->c.columns != run->b.columns)
        return fail("%s is %" PRId64 " x %" PRId64 ", but the product is %" PRId64 " x %" PRId64, run->c.name,
                    run->c.rows, run->c.columns, run->rows, run->b.columns);
    return make_dense(run, &run->c, &run->result);
}

static bool multiply(DenseRun *run)
{
    const Arguments *arguments = run->arguments;
    /* With more entries than this share, the dense product is the faster one. */
    const bool is_sparse = run->a.count < run->rows * run->columns / 4;
    const double beta = isnan(arguments->beta) ? arguments->addend != NULL : arguments->beta;
    if (beta != 0 && !arguments->addend)
        return fail("--beta multiplies the matrix of --add, which is missing");
    if (options_transpose(&arguments->solver))
        return fail("multiply takes no option transpose");
    return check_rows(run, &run->b, run->columns) && make_addend(run) && make_dense(run, &run->b, &run->right) &&
           (is_sparse ? upload_sparse(run) : upload_dense(run)) &&
           remote_check(
               kd_multiply(arguments->alpha, run->matrix, &run->right, beta, &run->result, NULL, &run->outcome));
}

static bool run_command(const Arguments *arguments, bool (*compute)(DenseRun *), json_t *report)
{
    DenseRun run = {.arguments = arguments};
    const double start = seconds_now();
    bool ok = read_files(&run);
    run.read_seconds = seconds_now() - start;
    ok = ok && compute(&run);
    run.total_seconds = seconds_now() - start;
    kd_disconnect(&run.client);
    if (ok)
        put_result(&run, report);
    if (ok && !arguments->json)
        print_outcome(&run, report);
    ok = ok && (!arguments->output || write_result(&run));
    kd_report_free(&run.outcome);
    entries_free(&run.a);
    entries_free(&run.b);
    entries_free(&run.c);
    free(run.left.values);
    free(run.right.values);
    free(run.result.values);
    return ok;
}

bool command_lstsq(const Arguments *arguments, json_t *report) { return run_command(arguments, least_squares, report); }

bool command_multiply(const Arguments *arguments, json_t *report) { return run_command(arguments, multiply, report); }
