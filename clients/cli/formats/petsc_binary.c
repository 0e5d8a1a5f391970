/* Big-endian objects, each after a class id. The file records neither the width of its integers, which the class id
 * shows, nor that of its values, which shows in where the object ends. */
#include "clients/cli/formats/petsc_binary.h"

#include "clients/cli/formats/precision.h"
#include "clients/cli/formats/words.h"

#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    CLASS_VECTOR = 1211214,
    CLASS_MATRIX = 1211216,
    CLASS_INDEX_SET = 1211218,
    FIRST_CLASS = 1211211,
    LAST_CLASS = 1211225
};
enum { DENSE = -1, BATCH = 1 << 14 };

typedef struct {
    Input *in;
    size_t width; /* of an integer */
    Precision precision;
    PrecisionEvidence *evidence; /* NULL unless their precision is to be checked */
} PetscReader;

static int64_t decode(const unsigned char *bytes, size_t width)
{
    if (width == sizeof(uint32_t)) {
        uint32_t bits;
        memcpy(&bits, bytes, sizeof bits);
        return (int32_t)be32toh(bits);
    }
    uint64_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return (int64_t)be64toh(bits);
}

/* The class id that comes next, or 0. */
static int64_t next_class(const PetscReader *reader)
{
    const unsigned char *bytes = input_peek(reader->in, reader->width);
    const int64_t id = bytes ? decode(bytes, reader->width) : 0;
    return id >= FIRST_CLASS && id <= LAST_CLASS ? id : 0;
}

static bool at_end_of_object(const PetscReader *reader) { return !input_peek(reader->in, 1) || next_class(reader); }

static PetscReader reader_for(Input *in)
{
    const PetscReader narrow = {.in = in, .width = sizeof(int32_t)}, wide = {.in = in, .width = sizeof(int64_t)};
    return next_class(&narrow) ? narrow : wide;
}

bool petsc_is_binary(Input *in)
{
    const PetscReader reader = reader_for(in);
    return next_class(&reader) != 0;
}

static const unsigned char *take(const PetscReader *reader, size_t bytes, const char *part)
{
    const unsigned char *taken = input_peek(reader->in, bytes);
    if (taken)
        input_skip(reader->in, bytes);
    else
        input_complain(reader->in, "the file ends within %s", part);
    return taken;
}

static bool read_integer(const PetscReader *reader, const char *part, int64_t lowest, int64_t highest, int64_t *value)
{
    const unsigned char *bytes = take(reader, reader->width, part);
    if (!bytes)
        return false;
    *value = decode(bytes, reader->width);
    return (*value >= lowest && *value <= highest) ||
           input_fail(reader->in, "%" PRId64 " in %s is outside %" PRId64 " to %" PRId64, *value, part, lowest,
                      highest);
}

static int64_t next_batch(int64_t done, int64_t total) { return total - done < BATCH ? total - done : BATCH; }

/* Extends the values, still undecoded, from `from` to `to` bytes. */
static bool read_value_bytes(const PetscReader *reader, Entries *entries, int64_t from, int64_t to)
{
    for (int64_t capacity = from; from < to; from += BATCH) {
        const int64_t count = next_batch(from, to);
        const unsigned char *bytes = take(reader, (size_t)count, "its values");
        if (!bytes)
            return false;
        if (from + count > capacity) {
            capacity = 2 * (from + count) < to ? 2 * (from + count) : to;
            if (!RESIZE(entries->values, capacity / (int64_t)sizeof(double) + 1))
                return false;
        }
        memcpy((char *)entries->values + from, bytes, (size_t)count);
    }
    return true;
}

/* Doubles the size of a value, from 2 bytes, until the object ends. */
static bool read_unsized_values(const PetscReader *reader, Entries *entries, int *size)
{
    const int64_t count = entries->count;
    for (*size = 2; *size <= 2 * PRECISION_QUAD; *size *= 2) {
        if (!read_value_bytes(reader, entries, *size > 2 ? *size / 2 * count : 0, *size * count))
            return *size > PRECISION_DOUBLE
                       ? fail("%s: its %" PRId64 " values do not end where an object does: the file is cut short, or "
                              "has stray bytes at its end",
                              reader->in->name, count)
                       : false;
        if (at_end_of_object(reader))
            return !reader->in->failed;
    }
    return input_fail(reader->in, "stray bytes follow its values");
}

static bool check_value_size(const PetscReader *reader, int size, Precision precision)
{
    if (size == (int)precision || size == 2 * (int)precision)
        return true;
    if (reader->precision)
        return input_fail(reader->in, "it has %d bytes for each value, which --petsc-precision contradicts", size);
    if (size == 2)
        return input_fail(
            reader->in, "it has 2 bytes for each value: it is cut short, or in half precision, which is not supported");
    const char *name = size == PRECISION_SINGLE ? "single" : "quad";
    return input_fail(
        reader->in,
        "it has %d bytes for each value: it is damaged, or in %s precision, which --petsc-precision %s reads", size,
        name, name);
}

static bool read_values(const PetscReader *reader, Entries *entries)
{
    const Precision precision = reader->precision ? reader->precision : PRECISION_DOUBLE;
    int size = (int)precision;
    if (entries->count && !(read_unsized_values(reader, entries, &size) && check_value_size(reader, size, precision)))
        return false;
    if (!at_end_of_object(reader))
        return input_fail(reader->in, "stray bytes follow its values");
    entries->is_complex = size > (int)precision;
    const int64_t numbers = entries->count * entries_width(entries);
    if (precision == PRECISION_SINGLE && !RESIZE(entries->values, numbers))
        return false;
    const unsigned char *bytes = (const unsigned char *)entries->values;
    if (reader->evidence)
        precision_sample(bytes, entries->count, size, reader->evidence);
    for (int64_t i = 0; i < numbers; i++) {
        const int64_t k = precision == PRECISION_SINGLE ? numbers - 1 - i : i; /* in place, so backwards if they grow */
        entries->values[k] = precision_decode(bytes + k * precision, precision);
    }
    return true;
}

/* Row by row. */
static bool read_dense(const PetscReader *reader, Entries *entries)
{
    entries->count = entries->rows * entries->columns;
    if (entries->count > INT64_MAX / 64)
        return input_fail(reader->in, "a dense matrix of %" PRId64 " entries is too large", entries->count);
    if (!read_values(reader, entries) || !RESIZE(entries->row, entries->count) ||
        !RESIZE(entries->column, entries->count))
        return false;
    for (int64_t k = 0; k < entries->count; k++) {
        entries->row[k] = (int32_t)(k / entries->columns);
        entries->column[k] = (int32_t)(k % entries->columns);
    }
    return true;
}

/* Reads `count` integers from 0 to `highest`. */
static bool read_indices(const PetscReader *reader, const char *part, int64_t count, int64_t highest, int32_t **indices)
{
    for (int64_t done = 0, capacity = 0; done < count; done += BATCH) {
        const int64_t batch = next_batch(done, count);
        const unsigned char *bytes = take(reader, (size_t)batch * reader->width, part);
        if (!bytes)
            return false;
        if (done + batch > capacity) {
            capacity = 2 * (done + batch);
            if (!RESIZE(*indices, capacity))
                return false;
        }
        for (int64_t k = 0; k < batch; k++) {
            const int64_t index = decode(bytes + (size_t)k * reader->width, reader->width);
            if (index < 0 || index > highest)
                return input_fail(reader->in, "number %" PRId64 " of %s is %" PRId64 ", outside 0 to %" PRId64,
                                  done + k, part, index, highest);
            (*indices)[done + k] = (int32_t)index;
        }
    }
    return true;
}

static bool read_pattern(const PetscReader *reader, Entries *matrix, int32_t **lengths)
{
    if (!read_indices(reader, "the row lengths", matrix->rows, INT32_MAX, lengths))
        return false;
    int64_t total = 0;
    for (int64_t row = 0; row < matrix->rows; row++)
        total += (*lengths)[row];
    if (total != matrix->count)
        return input_fail(reader->in,
                          "the header announces %" PRId64 " entries, but the row lengths add up to %" PRId64,
                          matrix->count, total);
    if (!read_indices(reader, "the column indices", total, matrix->columns - 1, &matrix->column) ||
        !RESIZE(matrix->row, total))
        return false;
    for (int64_t row = 0, k = 0; k < total; row++)
        for (int32_t j = 0; j < (*lengths)[row]; j++)
            matrix->row[k++] = (int32_t)row;
    return true;
}

static bool read_object(const PetscReader *reader, int64_t class, Entries *entries)
{
    *entries = (Entries){.name = reader->in->name, .format = "petsc", .columns = 1, .block_size = 1, .count = DENSE};
    input_skip(reader->in, reader->width);
    if (!read_integer(reader, "the number of rows", 0, MAX_ROWS, &entries->rows))
        return false;
    if (class == CLASS_MATRIX && (!read_integer(reader, "the number of columns", 0, MAX_ROWS, &entries->columns) ||
                                  !read_integer(reader, "the number of entries", DENSE, INT64_MAX, &entries->count)))
        return false;
    int32_t *lengths = NULL;
    const bool ok = entries->count == DENSE ? read_dense(reader, entries)
                                            : read_pattern(reader, entries, &lengths) && read_values(reader, entries);
    free(lengths);
    entries->capacity = entries->count;
    return ok;
}

static bool append_column(Entries *vectors, const Entries *vector)
{
    const int width = entries_width(vector);
    for (int64_t k = 0; k < vector->count; k++)
        if (!entries_add(vectors, k, vectors->columns, vector->values[k * width],
                         vector->values[k * width + width - 1]))
            return false;
    vectors->columns++;
    return true;
}

static bool next_vector_has(const PetscReader *reader, int64_t rows)
{
    const unsigned char *header = input_peek(reader->in, 2 * reader->width);
    return !header || decode(header + reader->width, reader->width) == rows;
}

static bool read_further_vector(const PetscReader *reader, Entries *vectors)
{
    Entries vector;
    const bool ok =
        read_object(reader, CLASS_VECTOR, &vector) &&
        (vector.is_complex == vectors->is_complex || input_fail(reader->in, "the file ends within its values")) &&
        append_column(vectors, &vector);
    entries_free(&vector);
    return ok;
}

/* A second matrix is usually the preconditioner's, but one that is not square may be KSPMatSolve's B. */
static bool skip_object(const PetscReader *reader, int64_t class, const Entries *matrix, EmbeddedRhs *rhs)
{
    if (class == CLASS_INDEX_SET) {
        int64_t count;
        input_skip(reader->in, reader->width);
        bool ok = read_integer(reader, "the size of an index set", 0, INT64_MAX, &count);
        for (int64_t done = 0; ok && done < count; done += BATCH)
            ok = take(reader, (size_t)next_batch(done, count) * reader->width, "an index set");
        return ok;
    }
    Entries other;
    const bool ok = read_object(reader, class, &other);
    if (ok && class == CLASS_MATRIX && other.rows == matrix->rows && other.columns != matrix->columns)
        snprintf(rhs->doubt, sizeof rhs->doubt,
                 "its second matrix, of %" PRId64 " x %" PRId64 ", may be right-hand sides", other.rows, other.columns);
    entries_free(&other);
    return ok;
}

static bool read_objects(const PetscReader *reader, PrecisionEvidence *evidence, bool seek_rhs, Entries *matrix,
                         EmbeddedRhs *rhs)
{
    Entries *vectors = &rhs->vectors;
    PetscReader weighing = *reader;
    weighing.evidence = reader->precision ? NULL : evidence;
    for (bool ok = true; ok;) {
        const int64_t class = next_class(reader);
        if (class == CLASS_MATRIX && !matrix->format)
            ok = read_object(&weighing, class, matrix);
        else if (class == CLASS_VECTOR && !vectors->format)
            ok = read_object(&weighing, class, vectors);
        else if (class == CLASS_VECTOR && next_vector_has(reader, vectors->rows))
            ok = read_further_vector(reader, vectors);
        else if (!input_peek(reader->in, 1) || (matrix->format && (vectors->format || !seek_rhs)))
            return !reader->in->failed;
        else if (class == CLASS_MATRIX || class == CLASS_VECTOR || class == CLASS_INDEX_SET)
            ok = skip_object(reader, class, matrix, rhs);
        else {
            snprintf(rhs->doubt, sizeof rhs->doubt,
                     "a right-hand side may follow its object of class %" PRId64 ", which cannot be read", class);
            return true;
        }
    }
    return false;
}

bool petsc_read(Input *in, Precision precision, bool seek_rhs, Entries *matrix, EmbeddedRhs *rhs)
{
    PetscReader reader = reader_for(in);
    reader.precision = precision;
    PrecisionEvidence evidence = {0};
    if (!read_objects(&reader, &evidence, seek_rhs, matrix, rhs))
        return false;
    if (!matrix->format && !rhs->vectors.format)
        return input_fail(in, "it starts with neither a Mat nor a Vec");
    const bool is_complex = matrix->is_complex || rhs->vectors.is_complex;
    return !precision_is_ambiguous(&evidence) ||
           input_fail(in,
                      "its values look like %s precision, but have the size of %s doubles; give --petsc-precision %s "
                      "or --petsc-precision double",
                      is_complex ? "real quad" : "complex single", is_complex ? "complex" : "real",
                      is_complex ? "quad" : "single");
}

/* The option may carry the matrix's prefix, and newer versions write "ROWS,COLUMNS". */
static bool find_block_size(Input *in, int64_t *block_size)
{
    for (char *line; (line = input_line(in));) {
        char *words[16];
        const int count = split_words(line, words, 16);
        for (int i = 0; i < count && i < 15; i++) {
            if (!strcasestr(words[i], "matload_block_size"))
                continue;
            if (i + 1 == count || !parse_integer(strsep(&words[i + 1], ","), block_size) || *block_size < 1)
                return input_fail(in, "-matload_block_size needs a blank and then a positive whole number");
            return true;
        }
    }
    return !in->failed;
}

bool petsc_read_info(const char *path, int64_t *block_size)
{
    const size_t lengths[] = {strlen(path), length_without_compression(path)};
    for (int i = 0; i < 2; i++) {
        char info_path[PATH_MAX + 8];
        snprintf(info_path, sizeof info_path, "%.*s.info", (int)lengths[i], path);
        struct stat file;
        if (stat(info_path, &file) || !file.st_size)
            continue;
        Input in;
        const bool ok = input_open(&in, info_path) && input_next_member(&in) && find_block_size(&in, block_size);
        input_close(&in);
        return ok;
    }
    return true;
}

static void put(FILE *out, int64_t value, size_t width)
{
    const uint64_t bits = htobe64((uint64_t)value);
    fwrite_unlocked((const char *)&bits + sizeof bits - width, width, 1, out);
}

static void put_values(FILE *out, const double *values, int64_t count)
{
    for (int64_t k = 0; k < count; k++) {
        int64_t bits;
        memcpy(&bits, &values[k], sizeof bits);
        put(out, bits, sizeof bits);
    }
}

void petsc_write(FILE *out, const BlockMatrix *matrix, const Vectors *rhs)
{
    const int64_t size = matrix->block_size, rows = block_matrix_rows(matrix), *start = matrix->row_start;
    const int64_t header[] = {CLASS_MATRIX, rows, rows, block_matrix_values(matrix)};
    const size_t width = header[3] > INT32_MAX ? sizeof(int64_t) : sizeof(int32_t);
    for (int i = 0; i < 4; i++)
        put(out, header[i], width);
    for (int64_t row = 0; row < rows; row++)
        put(out, (start[row / size + 1] - start[row / size]) * size, width);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = start[row / size]; k < start[row / size + 1]; k++)
            for (int64_t j = 0; j < size; j++)
                put(out, matrix->column[k] * size + j, width);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = start[row / size]; k < start[row / size + 1]; k++)
            put_values(out, block_matrix_block(matrix, k) + row % size * size, size);
    if (!rhs->values)
        return;
    put(out, CLASS_VECTOR, width);
    put(out, rows, width);
    put_values(out, rhs->values, rows);
}
