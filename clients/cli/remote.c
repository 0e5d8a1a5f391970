#include "clients/cli/remote.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static volatile sig_atomic_t interrupted;

static ExitStatus exit_status_of(kd_status status)
{
    switch (status) {
    case KD_NOT_CONVERGED:
    case KD_ERR_PRECONDITIONER: return EXIT_UNSOLVED;
    case KD_ERR_INPUT:
    case KD_ERR_NOT_FINITE:
    case KD_ERR_DEVICE: return EXIT_BAD_INPUT;
    default: return EXIT_SERVER;
    }
}

/* The message of a lost private daemon goes on with the lines of its log. Any other newline is part of a name. */
static void record_library_failure(kd_status status)
{
    const char *line = kd_last_error();
    size_t length = strcspn(line, status == KD_ERR_LOST ? "\n" : "");
    failure_set(exit_status_of(status), kd_status_name(status), "%.*s", (int)length, line);
    while (line[length]) {
        line += length + 1;
        length = strcspn(line, "\n");
        failure_add_line(line, length);
    }
}

bool remote_check(kd_status status)
{
    if (interrupted)
        failure_set(EXIT_INTERRUPTED, kd_status_name(KD_ERR_CANCELLED), "cancelled");
    else if (status != KD_OK)
        record_library_failure(status);
    return status == KD_OK && !interrupted;
}

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
}

static int on_progress(void *context, const kd_progress *progress)
{
    (void)context;
    if (!strcmp(progress->phase, "solve"))
        progress_show("solving: iteration %" PRId64 ", relative residual %.2e", progress->iteration,
                      progress->relative_residual);
    else if (!strcmp(progress->phase, "upload"))
        progress_show("uploading: %" PRId64 " of %" PRId64 " MB", progress->done / 1000000, progress->total / 1000000);
    else
        progress_show("%s", progress->phase);
    return interrupted;
}

bool remote_connect(const Arguments *arguments, kd_client **client)
{
    progress_show("connecting");
    if (arguments->key) /* not as an option, which could hold no space or comma */
        setenv("KRYLOVD_KEY", arguments->key, 1);
    if (!remote_check(kd_connect(arguments->server, arguments->connection.text, client)))
        return false;
    kd_set_progress(*client, on_progress, NULL);
    /* A second Ctrl-C ends the tool at once. */
    const struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    return true;
}

bool require_server(const Arguments *arguments)
{
    const char *address = arguments->server ? arguments->server : getenv("KRYLOVD_SERVER");
    return (address && *address) || fail("name the daemon with --server ADDRESS or in KRYLOVD_SERVER");
}

bool remote_join(const Arguments *arguments, kd_client **client)
{
    return require_server(arguments) && remote_connect(arguments, client);
}

/* The row starts, then the columns, in the type and from the base that `desc` names. */
static bool copy_indices(const BlockMatrix *matrix, kd_matrix_desc *desc, char **indices)
{
    const size_t width = desc->index_type == KD_INT64 ? sizeof(int64_t) : sizeof(int32_t);
    const int64_t starts = matrix->block_rows + 1, count = starts + desc->entries;
    if (!array_resize(indices, count, width))
        return false;
    for (int64_t k = 0; k < count; k++) {
        const int64_t index = desc->index_base + (k < starts ? matrix->row_start[k] : matrix->column[k - starts]);
        if (desc->index_type == KD_INT64)
            ((int64_t *)*indices)[k] = index;
        else
            ((int32_t *)*indices)[k] = (int32_t)index;
    }
    desc->row_index = *indices;
    desc->column_index = *indices + (size_t)starts * width;
    return true;
}

bool remote_describe(const LinearSystem *system, const BlockMatrix *matrix, kd_matrix_desc *desc, char **indices)
{
    *desc = (kd_matrix_desc){
        KD_MATRIX_DESC_INIT,
        .format = matrix->block_size > 1 ? KD_BSR : KD_CSR,
        .index_type = block_matrix_blocks(matrix) < INT32_MAX ? KD_INT32 : KD_INT64,
        .value_type = remote_value_type(system),
        .index_base = system->index_base,
        .block_size = (int32_t)matrix->block_size,
        .rows = block_matrix_rows(matrix),
        .entries = block_matrix_blocks(matrix),
        .values = matrix->values,
        .variable_block_count = system->variable_block_count,
        .variable_block_sizes = system->variable_block_sizes,
        .row_range_count = system->row_range_count,
        .row_ranges = system->row_ranges,
        .field_label_count = system->fields ? block_matrix_rows(matrix) : 0,
        .field_labels = system->fields,
        .point_count = system->point_count,
        .dimension = system->dimension,
        .coordinates = system->coordinates,
    };
    return copy_indices(matrix, desc, indices);
}

static bool upload(kd_client *client, const char *name, const LinearSystem *system, const BlockMatrix *matrix,
                   const OptionText *options, kd_matrix **resident)
{
    kd_matrix_desc desc;
    char *indices = NULL;
    /* The daemon keeps no b, so a later submit must know that A*1 cannot stand in for it. */
    const bool needs_rhs = system->file_has_rhs && (name || options_find(options, "keep"));
    OptionText all = {""};
    const bool ok = options_append(&all, needs_rhs ? "needs_rhs=true" : "") && options_append(&all, options->text) &&
                    remote_describe(system, matrix, &desc, &indices) &&
                    remote_check(name ? kd_matrix_keep(client, name, &desc, all.text, resident)
                                      : kd_matrix_create(client, &desc, all.text, resident));
    free(indices);
    return ok;
}

bool remote_upload(kd_client *client, const LinearSystem *system, const BlockMatrix *matrix, const OptionText *options,
                   kd_matrix **resident)
{
    return upload(client, NULL, system, matrix, options, resident);
}

bool remote_keep(kd_client *client, const char *name, const LinearSystem *system, const OptionText *options,
                 kd_matrix **resident)
{
    return upload(client, name, system, &system->matrix, options, resident);
}

static bool copy_dump(const kd_dump *dump, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    *a =
        (BlockMatrix){dump->rows / dump->block_size, dump->block_size, .is_complex = is_complex_type(dump->value_type)};
    const int64_t numbers = dump->blocks * a->block_size * a->block_size * block_matrix_width(a);
    system->rhs = (Vectors){dump->rows * block_matrix_width(a), 1, .is_complex = a->is_complex};
    if (a->block_rows > INT32_MAX)
        return fail("the matrix has %" PRId64 " block rows, and krylovctl can hold %d", a->block_rows, INT32_MAX);
    if (!RESIZE(a->row_start, a->block_rows + 1) || !RESIZE(a->column, dump->blocks) || !RESIZE(a->values, numbers) ||
        (dump->b && !RESIZE(system->rhs.values, system->rhs.length)))
        return false;
    memcpy(a->row_start, dump->row_start, (size_t)(a->block_rows + 1) * sizeof *a->row_start);
    for (int64_t k = 0; k < dump->blocks; k++)
        a->column[k] = (int32_t)dump->column[k];
    memcpy(a->values, dump->values, (size_t)numbers * sizeof *a->values);
    if (dump->b)
        memcpy(system->rhs.values, dump->b, (size_t)system->rhs.length * sizeof *dump->b);
    return true;
}

bool remote_dump(kd_matrix *resident, LinearSystem *system, bool *is_partial)
{
    kd_dump *dump = NULL;
    const bool ok = remote_check(kd_matrix_dump(resident, &dump)) && copy_dump(dump, system);
    *is_partial = ok && dump->is_partial;
    kd_dump_free(&dump);
    return ok;
}

void report_damaged_files(json_t *report, int64_t count)
{
    put_integer(report, "damaged_files", count);
    if (count)
        fprintf(stderr,
                "krylovctl: the daemon has set %" PRId64 " damaged state file%s aside; its log has the details\n",
                count, count == 1 ? "" : "s");
}

bool remote_solve(kd_matrix *resident, const kd_solve_desc *desc, const char *options, kd_report **report)
{
    const kd_status status = kd_solve_with(resident, desc, options, report);
    return remote_check(status == KD_NOT_CONVERGED ? KD_OK : status);
}
