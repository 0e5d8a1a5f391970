#include "clients/cli/formats/numpy.h"

#include "clients/cli/formats/arrays.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_LENGTH = sizeof MAGIC - 1, MAX_HEADER = 1 << 16 };

typedef struct {
    char name[MAX_VARIABLE_NAME], type[16];
    int dimensions;
    int64_t shape[3]; /* the first three, filled up with 1 */
    bool by_columns, is_numeric;
    NumberArray numbers;
    unsigned char *bytes;
    size_t size;
} NpyArray;

typedef struct {
    NpyArray *items;
    int64_t count;
} NpyArrays;

bool numpy_is_array(Input *in)
{
    const unsigned char *start = input_peek(in, MAGIC_LENGTH);
    return start && !memcmp(start, MAGIC, MAGIC_LENGTH);
}

/* ---- One array ---- */

/* The header is a Python dict: {'descr': '<f8', 'fortran_order': False, 'shape': (4, 2), } */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : NULL;
}

static bool parse_shape(const char *at, NpyArray *array, double *count)
{
    array->shape[0] = array->shape[1] = array->shape[2] = 1;
    *count = 1;
    if (*at++ != '(')
        return false;
    for (char *end; *at != ')'; at = end + strspn(end, "L, ")) {
        const int64_t extent = strtoll(at, &end, 10);
        if (end == at || extent < 0 || extent > (int64_t)1 << 53)
            return false;
        if (array->dimensions < 3)
            array->shape[array->dimensions] = extent;
        array->dimensions++;
        *count *= (double)extent;
    }
    return *count < 0x1p53;
}

/* Returns the bytes of an item, or 0 for a type that is passed over. */
static int parse_type(NpyArray *array)
{
    const char order = array->type[0], kind = array->type[1];
    const long size = strtol(array->type + 2, NULL, 10), part = kind == 'c' ? size / 2 : size;
    if (!order || !kind || size < 1 || size > 64)
        return 0;
    if (kind == 'S' || kind == 'U')
        return (int)size * (kind == 'U' ? 4 : 1);
    const bool is_real = kind == 'f' || kind == 'c';
    array->is_numeric = strchr("fciub", kind) && (part == 8 || part == 4 || part == 2 || (part == 1 && !is_real));
    array->numbers = (NumberArray){.kind = is_real       ? 'f'
                                           : kind == 'i' ? 'i'
                                                         : 'u',
                                   .size = (int)part,
                                   .stride = (int)size,
                                   .is_swapped = order == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '<' : '>')};
    return array->is_numeric ? (int)size : 0;
}

static bool read_header(Input *in, NpyArray *array)
{
    const unsigned char *start = numpy_is_array(in) ? input_peek(in, MAGIC_LENGTH + 6) : NULL;
    if (!start)
        return input_fail(in, "it does not start as a .npy file does");
    const size_t width = start[MAGIC_LENGTH] == 1 ? 2 : 4, skipped = MAGIC_LENGTH + 2 + width;
    size_t length = 0;
    for (size_t i = 1; i <= width; i++)
        length = length << 8 | start[skipped - i];
    if (length >= MAX_HEADER || !(start = input_peek(in, skipped + length)))
        return input_fail(in, "its header of %zu bytes is cut short, or too long", length);
    char header[MAX_HEADER];
    *(char *)mempcpy(header, start + skipped, length) = '\0';
    input_skip(in, skipped + length);

    const char *type = value_of(header, "'descr"), *order = value_of(header, "'fortran_order");
    const char *shape = value_of(header, "'shape");
    double count;
    if (!type || !order || !shape || !parse_shape(shape, array, &count))
        return input_fail(in, "its header gives no valid type, order and shape: %.120s", header);
    snprintf(array->type, sizeof array->type, "%.*s", (int)strcspn(type, "'\""), type);
    array->by_columns = *order == 'T';
    array->size = (size_t)parse_type(array) * (size_t)count;
    array->numbers.count = (int64_t)count;
    return true;
}

static bool read_array(Input *in, NpyArray *array)
{
    const char *name = in->member ? basename(in->member) : "the array";
    const char *ending = strrchr(name, '.');
    snprintf(array->name, sizeof array->name, "%.*s", (int)(ending ? (size_t)(ending - name) : strlen(name)), name);
    if (!read_header(in, array))
        return false;
    const size_t got = input_take(in, array->size, &array->bytes);
    if (got < array->size || in->failed)
        return input_fail(in, "the data ends after %zu of the %zu bytes that its shape needs", got, array->size);
    if (array->is_numeric && input_peek(in, 1))
        return input_fail(in, "there is more than the %zu bytes of data that its shape needs", array->size);
    array->numbers.real = array->bytes;
    array->numbers.imaginary = array->is_numeric && array->type[1] == 'c' ? array->bytes + array->numbers.size : NULL;
    return !in->failed;
}

static bool check_numeric(Input *in, const NpyArray *array)
{
    if (array->type[1] == 'O')
        return input_fail(in, "%.100s is a pickled Python object; save a sparse matrix with scipy.sparse.save_npz",
                          array->name);
    return array->is_numeric ||
           input_fail(in, "%.100s is of type '%s'; convert it with astype(float)", array->name, array->type);
}

static bool load_dense(Input *in, void *context, const Variable *variable, Entries *entries)
{
    (void)context;
    const NpyArray *array = variable->source;
    if (array->dimensions > 2)
        return input_fail(in, "%.100s has %d dimensions, not one or two", array->name, array->dimensions);
    return check_numeric(in, array) &&
           entries_begin(in, array->name, "numpy", 0, (double)variable->rows, (double)variable->columns, entries) &&
           entries_add_dense(in, array->name, &array->numbers, array->by_columns, entries);
}

/* ---- Sparse matrices ---- */

static const NpyArray *array_named(const NpyArrays *arrays, const char *name)
{
    for (int64_t i = 0; i < arrays->count; i++)
        if (!strcmp(arrays->items[i].name, name))
            return &arrays->items[i];
    return NULL;
}

static bool need_array(Input *in, const NpyArrays *arrays, const char *name, const NpyArray **array)
{
    *array = array_named(arrays, name);
    return *array ? check_numeric(in, *array) : input_fail(in, "the sparse matrix lacks its array '%s'", name);
}

/* The place of data[i, j, k] in the file. */
static int64_t place_of(const NpyArray *data, int64_t i, int64_t j, int64_t k)
{
    const int64_t *shape = data->shape;
    return data->by_columns ? (k * shape[1] + j) * shape[0] + i : (i * shape[1] + j) * shape[2] + k;
}

static bool add_coo(Input *in, const NpyArrays *arrays, const NpyArray *data, Entries *entries)
{
    const NpyArray *row, *column;
    if (!need_array(in, arrays, "row", &row) || !need_array(in, arrays, "col", &column))
        return false;
    const int64_t count = data->numbers.count;
    if (row->numbers.count != count || column->numbers.count != count)
        return input_fail(in, "row, col and data differ in length: %" PRId64 ", %" PRId64 " and %" PRId64,
                          row->numbers.count, column->numbers.count, count);
    bool ok = entries_reserve(entries, count);
    for (int64_t k = 0, i, j; ok && k < count; k++)
        ok = array_index(in, "row", &row->numbers, k, 0, entries->rows, &i) &&
             array_index(in, "col", &column->numbers, k, 0, entries->columns, &j) &&
             entries_add_number(entries, i, j, &data->numbers, k);
    return ok;
}

/* data[d, j] is in column j of diagonal d. As in SciPy, a zero there is no entry. */
static bool add_dia(Input *in, const NpyArrays *arrays, const NpyArray *data, Entries *entries)
{
    const NpyArray *offsets;
    if (!need_array(in, arrays, "offsets", &offsets))
        return false;
    if (data->dimensions != 2 || data->shape[0] != offsets->numbers.count)
        return input_fail(in, "data needs a row for each of the %" PRId64 " offsets", offsets->numbers.count);
    for (int64_t d = 0; d < data->shape[0]; d++)
        for (int64_t j = 0; j < data->shape[1] && j < entries->columns; j++) {
            const double i = (double)j - array_real(&offsets->numbers, d);
            if (!(i >= 0 && i < (double)entries->rows))
                continue;
            if (!entries_add_number(entries, (int64_t)i, j, &data->numbers, place_of(data, d, j, 0)))
                return false;
            entries->count -= entries_is_zero(entries, entries->count - 1);
        }
    return true;
}

/* Returns a copy of the bytes in C's order. */
static unsigned char *by_rows(const NpyArray *data)
{
    unsigned char *bytes = NULL;
    const int64_t stride = data->numbers.stride, width = data->shape[2], block = data->shape[1] * width;
    if (RESIZE(bytes, (int64_t)data->size))
        for (int64_t k = 0; k < data->numbers.count; k++)
            memcpy(bytes + k * stride, data->bytes + place_of(data, k / block, k % block / width, k % width) * stride,
                   (size_t)stride);
    return bytes;
}

static bool add_compressed(Input *in, const NpyArrays *arrays, const NpyArray *data, bool by_columns, Entries *entries)
{
    const NpyArray *starts, *indices;
    if (!need_array(in, arrays, "indptr", &starts) || !need_array(in, arrays, "indices", &indices))
        return false;
    if (data->dimensions > 3 || data->shape[1] > MAX_ROWS || data->shape[2] > MAX_ROWS)
        return input_fail(in, "data has the shape of neither entries nor blocks");
    Compressed matrix = {starts->numbers, indices->numbers, data->numbers, by_columns, 0,
                         data->shape[1],  data->shape[2]};
    unsigned char *copy = NULL;
    if (data->by_columns) {
        if (!(matrix.values.real = copy = by_rows(data)))
            return false;
        matrix.values.imaginary = matrix.values.imaginary ? copy + matrix.values.size : NULL;
    }
    if (data->shape[1] == data->shape[2])
        entries->block_size = data->shape[1];
    const bool ok = entries_add_compressed(in, "the matrix", &matrix, entries);
    free(copy);
    return ok;
}

static bool load_sparse(Input *in, const NpyArrays *arrays, const NpyArray *format, Entries *entries)
{
    char name[8] = ""; /* from bytes or from UTF-32 */
    for (size_t i = 0, length = 0; i < format->size && length + 1 < sizeof name; i++)
        if (format->bytes[i])
            name[length++] = (char)format->bytes[i];
    const NpyArray *shape, *data;
    if (!need_array(in, arrays, "shape", &shape) || !need_array(in, arrays, "data", &data))
        return false;
    if (shape->numbers.count != 2)
        return input_fail(in, "the sparse array has %" PRId64 " dimensions, not two", shape->numbers.count);
    if (!entries_begin(in, "the matrix", "numpy", 0, array_real(&shape->numbers, 0), array_real(&shape->numbers, 1),
                       entries))
        return false;
    entries->is_complex = data->numbers.imaginary;
    if (!strcmp(name, "coo"))
        return add_coo(in, arrays, data, entries);
    if (!strcmp(name, "dia"))
        return add_dia(in, arrays, data, entries);
    if (!strcmp(name, "csr") || !strcmp(name, "bsr") || !strcmp(name, "csc"))
        return add_compressed(in, arrays, data, !strcmp(name, "csc"), entries);
    return input_fail(in, "the sparse format '%s' is none of csr, csc, bsr, coo and dia", name);
}

/* ---- The file ---- */

static bool is_sparse_part(const char *name)
{
    static const char *const parts[] = {"format", "shape", "data",    "indptr",   "indices",
                                        "row",    "col",   "offsets", "_is_array"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (!strcmp(name, parts[i]))
            return true;
    return false;
}

static bool load(Input *in, void *arrays, const Variable *variable, Entries *entries)
{
    return variable->source ? load_dense(in, arrays, variable, entries)
                            : load_sparse(in, arrays, array_named(arrays, "format"), entries);
}

static bool list_variables(Input *in, const NpyArrays *arrays, const Selection *selection, Variables *variables)
{
    const NpyArray *shape = array_named(arrays, "shape");
    const bool is_sparse = array_named(arrays, "format") && shape && shape->is_numeric;
    const bool needs_matrix = selection->want == WANT_MATRIX && !selection->name;
    if (needs_matrix && !is_sparse && array_named(arrays, "indptr"))
        return input_fail(in, "it has indptr, but not the format and shape that tell CSR from CSC; save the matrix "
                              "with scipy.sparse.save_npz");
    if (is_sparse) {
        Entries sizes;
        const int64_t count = shape->numbers.count;
        if (!entries_begin(in, "the matrix", "numpy", 0, count ? array_real(&shape->numbers, 0) : 1,
                           count > 1 ? array_real(&shape->numbers, 1) : 1, &sizes) ||
            !variables_add(variables, "matrix", sizes.rows, sizes.columns, NULL))
            return false;
    }
    for (int64_t i = 0; i < arrays->count; i++) {
        NpyArray *array = &arrays->items[i];
        if (is_sparse && is_sparse_part(array->name))
            continue;
        /* numpy.savez pickles a sparse matrix, and no other array may then pass for it. */
        if (needs_matrix && !is_sparse && array->type[1] == 'O')
            return check_numeric(in, array);
        if ((array->is_numeric || arrays->count == 1) &&
            !variables_add(variables, array->name, array->shape[0], array->shape[1], array))
            return false;
    }
    return true;
}

static bool append_array(Input *in, NpyArrays *arrays)
{
    const int64_t count = arrays->count;
    if (!(count & (count - 1)) && !RESIZE(arrays->items, 2 * count + 1))
        return false;
    arrays->items[arrays->count++] = (NpyArray){0};
    return read_array(in, &arrays->items[count]);
}

bool numpy_read(Input *in, const Selection *selection)
{
    NpyArrays arrays = {0};
    Variables variables = {.load = load, .context = &arrays};
    bool ok = append_array(in, &arrays);
    while (ok && input_next_member(in))
        ok = append_array(in, &arrays);
    ok = ok && !in->failed && list_variables(in, &arrays, selection, &variables) &&
         variables_read(in, &variables, selection);
    for (int64_t i = 0; i < arrays.count; i++)
        free(arrays.items[i].bytes);
    free(arrays.items);
    free(variables.items);
    return ok;
}
