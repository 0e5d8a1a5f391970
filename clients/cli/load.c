#include "clients/cli/load.h"

#include "clients/cli/formats/files.h"
#include "clients/cli/formats/words.h"
#include "clients/cli/models/models.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Limits on declared size relative to the entries read, so that a size line alone cannot exhaust memory. */
enum { MAX_EMPTY_ROWS = 1 << 20, MAX_SPARSE_VECTORS = 64, MIN_FILL = 16 };

typedef struct {
    Entries matrix, pc_matrix, guess;
    EmbeddedRhs rhs; /* or those of the file RHS */
} Files;

static const char *hint_for_shape(const Entries *a)
{
    if (a->columns == 1)
        return "; it comes before the right-hand side";
    if (!strcmp(a->format, "table") && (a->columns == 3 || a->columns == 4))
        return "; nor are its lines entries (row, column, value) with equal largest row and column";
    return "";
}

static bool check_matrix(const Entries *a, int64_t block_size)
{
    if (a->rows != a->columns)
        return fail("%s: the matrix must be square, not %" PRId64 " x %" PRId64 "%s", a->name, a->rows, a->columns,
                    hint_for_shape(a));
    if (!a->rows)
        return fail("%s: the matrix has no rows", a->name);
    if (a->rows - a->count > MAX_EMPTY_ROWS)
        return fail("%s: %" PRId64 " rows with only %" PRId64 " entries are singular", a->name, a->rows, a->count);
    if (block_size > MAX_BLOCK || a->rows % block_size)
        return fail("%s: its %" PRId64 " rows cannot form blocks of %" PRId64 "; --block-size takes a divisor of the "
                    "rows, up to %d",
                    a->name, a->rows, block_size, MAX_BLOCK);
    return entries_check_finite(a);
}

static bool take_matrix(Entries *entries, int64_t block_size, bool as_complex, BlockMatrix *matrix)
{
    const bool ok =
        check_matrix(entries, block_size) && block_matrix_from_entries(matrix, entries, block_size, as_complex);
    entries_free(entries);
    return ok;
}

/* Takes at most `max_columns` columns. A single row serves as a column, and so do wrapped lines. */
static bool take_vectors(const Entries *entries, int64_t rows, int64_t max_columns, bool as_complex, Vectors *vectors)
{
    const bool lying = (entries->rows == 1 || entries->may_be_wrapped) && entries->rows * entries->columns == rows;
    const int64_t count = lying ? 1 : entries->columns, width = as_complex ? 2 : 1;
    if (!lying && (entries->rows != rows || !count))
        return fail("%s: its vectors are %" PRId64 " x %" PRId64 ", but the matrix has %" PRId64 " rows", entries->name,
                    entries->rows, entries->columns, rows);
    if (count > MAX_SPARSE_VECTORS && rows * count / MIN_FILL > entries->count)
        return fail("%s: %" PRId64 " sparse columns look like a matrix, not vectors", entries->name, count);
    *vectors =
        (Vectors){.length = rows * width, .count = count < max_columns ? count : max_columns, .is_complex = as_complex};
    if (!entries_check_finite(entries) || !RESIZE(vectors->values, vectors->length * vectors->count))
        return false;
    for (int64_t k = 0; k < entries->count; k++) {
        const int64_t row = lying ? entries->row[k] * entries->columns + entries->column[k] : entries->row[k];
        const int64_t column = lying ? 0 : entries->column[k];
        for (int part = 0; column < max_columns && part < entries_width(entries); part++)
            vectors->values[column * vectors->length + row * width + part] =
                entries->values[k * entries_width(entries) + part];
    }
    return true;
}

static bool multiply_ones(LinearSystem *system, bool transpose, bool as_complex)
{
    const int64_t width = block_matrix_width(&system->matrix), length = block_matrix_rows(&system->matrix) * width;
    free(system->rhs.values); /* a dump may have brought one */
    system->rhs = (Vectors){.length = length, .count = 1, .is_complex = as_complex};
    double *ones = NULL;
    if (!RESIZE(system->rhs.values, length) || !RESIZE(ones, length))
        return false;
    for (int64_t row = 0; row < length; row += width)
        ones[row] = 1;
    block_matrix_multiply_add(&system->matrix, transpose, ones, system->rhs.values);
    free(ones);
    return true;
}

static bool take_block_sizes(const Entries *list, LinearSystem *system)
{
    const int64_t rows = block_matrix_rows(&system->matrix);
    if (list->is_complex || (list->rows > 1 && list->columns > 1))
        return fail("%s: block sizes must be one row or column of whole numbers", list->name);
    if (!RESIZE(system->variable_block_sizes, list->count))
        return false;
    int64_t total = 0;
    for (int64_t k = 0; k < list->count; k++) {
        const double size = list->values[k];
        if (!(size >= 1 && size <= (double)rows && size == trunc(size)))
            return fail("%s: size number %" PRId64 " is %g, not a whole number from 1 to %" PRId64, list->name, k + 1,
                        size, rows);
        system->variable_block_sizes[k] = (int32_t)size;
        total += (int64_t)size;
    }
    system->variable_block_count = list->count;
    return total == rows ||
           fail("%s: its %" PRId64 " block sizes add up to %" PRId64 ", but the matrix has %" PRId64 " rows",
                list->name, list->count, total, rows);
}

static bool load_block_sizes(const char *path, LinearSystem *system)
{
    Entries list = {0};
    const bool ok = read_integer_list(path, &list) && take_block_sizes(&list, system);
    entries_free(&list);
    return ok;
}

static bool take_fields(const char *name, const Vectors *labels, LinearSystem *system)
{
    if (labels->count != 1)
        return fail("%s: the fields must be one column, not %" PRId64, name, labels->count);
    if (!RESIZE(system->fields, labels->length))
        return false;
    for (int64_t row = 0; row < labels->length; row++) {
        const double label = labels->values[row];
        if (!(label >= 0 && label <= INT32_MAX && label == trunc(label)))
            return fail("%s: label number %" PRId64 " is %g, not a whole number from 0", name, row + 1, label);
        system->fields[row] = (int32_t)label;
    }
    return true;
}

static bool load_fields(const Arguments *arguments, LinearSystem *system)
{
    Entries list = {0};
    Vectors labels = {0};
    const bool ok = read_vector_file(arguments->fields, &arguments->read, &list) &&
                    (!list.is_complex || fail("%s: the fields must be whole numbers", list.name)) &&
                    take_vectors(&list, block_matrix_rows(&system->matrix), INT64_MAX, false, &labels) &&
                    take_fields(list.name, &labels, system);
    free(labels.values);
    entries_free(&list);
    return ok;
}

/* The points are the file's rows, or else its columns. */
static bool take_coordinates(const Entries *table, LinearSystem *system)
{
    const bool in_columns = table->columns > 3;
    const int64_t rows = block_matrix_rows(&system->matrix), points = in_columns ? table->columns : table->rows;
    const int64_t dimension = in_columns ? table->rows : table->columns;
    if (table->is_complex)
        return fail("%s: the coordinates must be real", table->name);
    if (dimension < 1 || dimension > 3 || points < 1 || rows % points)
        return fail("%s: its coordinates are %" PRId64 " x %" PRId64 ", but the matrix has %" PRId64
                    " rows: give 1, 2 or 3 columns, with a point for each row or each node",
                    table->name, table->rows, table->columns, rows);
    if (!entries_check_finite(table) || !RESIZE(system->coordinates, points * dimension))
        return false;
    memset(system->coordinates, 0, sizeof *system->coordinates * (size_t)(points * dimension));
    for (int64_t k = 0; k < table->count; k++) {
        const int64_t row = table->row[k], column = table->column[k];
        system->coordinates[in_columns ? column * dimension + row : row * dimension + column] = table->values[k];
    }
    system->point_count = points;
    system->dimension = (int32_t)dimension;
    return true;
}

static bool load_coordinates(const Arguments *arguments, LinearSystem *system)
{
    Entries table = {0};
    const bool ok =
        read_vector_file(arguments->coordinates, &arguments->read, &table) && take_coordinates(&table, system);
    entries_free(&table);
    return ok;
}

static bool load_cpr_weights(const Arguments *arguments, LinearSystem *system)
{
    Entries list = {0};
    const bool ok = read_vector_file(arguments->cpr_weights, &arguments->read, &list) &&
                    (!list.is_complex || fail("%s: the weights must be real", list.name)) &&
                    take_vectors(&list, block_matrix_rows(&system->matrix), INT64_MAX, false, &system->cpr_weights) &&
                    (system->cpr_weights.count == 1 ||
                     fail("%s: the weights must be one column, not %" PRId64, list.name, system->cpr_weights.count));
    entries_free(&list);
    return ok;
}

static bool parse_row_ranges(const char *text, LinearSystem *system)
{
    const int64_t rows = block_matrix_rows(&system->matrix);
    char *copy = NULL, *rest;
    if (!RESIZE(system->row_ranges, (int64_t)strlen(text) + 1) || !RESIZE(copy, (int64_t)strlen(text) + 1))
        return false;
    memcpy(copy, text, strlen(text) + 1);
    int64_t count = 0, last = 0;
    bool rising = true;
    for (char *word = strtok_r(copy, ", ", &rest); word && rising; word = strtok_r(NULL, ", ", &rest)) {
        int64_t offset;
        rising = parse_integer(word, &offset) && offset >= last && offset <= (count ? rows : 0);
        if (rising) {
            system->row_ranges[count++] = offset;
            last = offset;
        }
    }
    free(copy);
    system->row_range_count = count - 1;
    return (rising && last == rows) ||
           fail("--row-ranges takes offsets that rise from 0 to the %" PRId64 " rows, not '%s'", rows, text);
}

static bool load_layout(const Arguments *arguments, LinearSystem *system)
{
    return (!arguments->block_sizes || load_block_sizes(arguments->block_sizes, system)) &&
           (!arguments->fields || load_fields(arguments, system)) &&
           (!arguments->coordinates || load_coordinates(arguments, system)) &&
           (!arguments->row_ranges || parse_row_ranges(arguments->row_ranges, system));
}

static bool read_vector_files(const Arguments *arguments, Files *files)
{
    const ReadOptions *options = &arguments->read;
    return (arguments->operands.count < 2 ||
            read_rhs_file(arguments->operands.items[1], options, &files->rhs.vectors)) &&
           (!arguments->guess || read_vector_file(arguments->guess, options, &files->guess));
}

static bool read_files(const Arguments *arguments, Files *files)
{
    const ReadOptions *options = &arguments->read;
    return read_matrix_file(arguments->operands.items[0], options, &files->matrix,
                            arguments->operands.count > 1 ? NULL : &files->rhs) &&
           check_no_rhs_is_missed(&files->matrix, &files->rhs) && read_vector_files(arguments, files) &&
           (!arguments->pc_matrix || read_matrix_file(arguments->pc_matrix, options, &files->pc_matrix, NULL));
}

static bool take_rhs(const Arguments *arguments, const Entries *rhs, int64_t rows, bool as_complex,
                     LinearSystem *system)
{
    if (!rhs->format) {
        system->rhs_origin = "A*1";
        return multiply_ones(system, options_transpose(&arguments->solver), as_complex);
    }
    /* After the matrix and b, PETSc programs often save a guess or the solution. */
    const bool own_file = arguments->operands.count > 1, first_only = !own_file && !strcmp(rhs->format, "petsc");
    system->file_has_rhs = !own_file;
    system->rhs_origin = own_file ? "file" : "matrix file";
    return take_vectors(rhs, rows, first_only ? 1 : INT64_MAX, as_complex, &system->rhs);
}

static bool take_rhs_and_guess(const Arguments *arguments, const Files *files, int64_t rows, bool as_complex,
                               LinearSystem *system)
{
    if (!take_rhs(arguments, &files->rhs.vectors, rows, as_complex, system) ||
        (arguments->guess && !take_vectors(&files->guess, rows, INT64_MAX, as_complex, &system->guess)))
        return false;
    return !arguments->guess || system->guess.count == system->rhs.count ||
           fail("%s: %" PRId64 " guesses for %" PRId64 " right-hand sides", files->guess.name, system->guess.count,
                system->rhs.count);
}

static int64_t block_size_of(const Arguments *arguments, const Files *files)
{
    return arguments->block_size ? arguments->block_size : files->matrix.block_size;
}

static bool take_files(const Arguments *arguments, Files *files, LinearSystem *system)
{
    const int64_t rows = files->matrix.rows, block_size = block_size_of(arguments, files);
    const bool as_complex = files->matrix.is_complex || files->pc_matrix.is_complex || files->rhs.vectors.is_complex ||
                            files->guess.is_complex;
    system->index_base = files->matrix.index_base;
    if (!take_matrix(&files->matrix, block_size, as_complex, &system->matrix) ||
        !take_rhs_and_guess(arguments, files, rows, as_complex, system))
        return false;
    if (arguments->pc_matrix && files->pc_matrix.rows != rows)
        return fail("%s: it has %" PRId64 " rows, but the matrix has %" PRId64, files->pc_matrix.name,
                    files->pc_matrix.rows, rows);
    return !arguments->pc_matrix || take_matrix(&files->pc_matrix, block_size, as_complex, &system->pc_matrix);
}

static void free_files(Files *files)
{
    entries_free(&files->matrix);
    entries_free(&files->pc_matrix);
    entries_free(&files->rhs.vectors);
    entries_free(&files->guess);
}

bool load_matrix(const Arguments *arguments, LinearSystem *system)
{
    Files files = {0};
    bool ok = read_matrix_file(arguments->operands.items[0], &arguments->read, &files.matrix, &files.rhs);
    system->index_base = files.matrix.index_base;
    system->file_has_rhs = files.rhs.vectors.format || *files.rhs.doubt;
    ok = ok &&
         take_matrix(&files.matrix, block_size_of(arguments, &files),
                     files.matrix.is_complex || files.rhs.vectors.is_complex, &system->matrix) &&
         load_layout(arguments, system);
    free_files(&files);
    return ok;
}

bool load_files(const Arguments *arguments, LinearSystem *system)
{
    Files files = {0};
    const bool ok = read_files(arguments, &files) && take_files(arguments, &files, system) &&
                    load_layout(arguments, system) && (!arguments->cpr_weights || load_cpr_weights(arguments, system));
    free_files(&files);
    return ok;
}

bool load_vectors(const Arguments *arguments, int64_t rows, bool is_complex, LinearSystem *system)
{
    Files files = {0};
    const bool ok = read_vector_files(arguments, &files) &&
                    (is_complex || !(files.rhs.vectors.is_complex || files.guess.is_complex) ||
                     fail("the vectors are complex, but the matrix was uploaded as a real one")) &&
                    take_rhs_and_guess(arguments, &files, rows, is_complex, system);
    free_files(&files);
    return ok;
}

bool load_model(const char *name, const Arguments *arguments, LinearSystem *system)
{
    if (!model_generate(name, arguments->operands.items, arguments->operands.count, arguments->block_size,
                        arguments->seed, system))
        return false;
    if (arguments->with_coordinates && !system->coordinates)
        return fail("the model %s has no coordinates", name);
    if (!arguments->with_coordinates) {
        free(system->coordinates);
        system->coordinates = NULL;
        system->point_count = system->dimension = 0;
    }
    return load_layout(arguments, system);
}
