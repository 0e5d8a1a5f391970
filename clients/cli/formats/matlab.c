#include "clients/cli/formats/matlab.h"

#include "clients/cli/formats/arrays.h"
#include "clients/cli/formats/matlab_elements.h"
#include "clients/cli/formats/matlab_hdf5.h"
#include "clients/cli/formats/symbols.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool matlab_is_binary(Input *in)
{
    const unsigned char *header = input_peek(in, MATLAB_HEADER_BYTES);
    if (!header)
        return false;
    const unsigned char *end = header + MATLAB_HEADER_BYTES - 4; /* the version, and the byte order */
    return !memcmp(end, "\0\1IM", 4) || !memcmp(end, "\1\0MI", 4) || !memcmp(end, "\0\2IM", 4);
}

bool matlab_is_version_4(Input *in)
{
    enum { TYPE, ROWS, COLUMNS, IS_COMPLEX, NAME_BYTES, WORDS };
    enum { BIG_ENDIAN_TYPE = 1000, MAX_TYPE = 52, MAX_NAME_BYTES = 64 };
    const unsigned char *header = input_peek(in, WORDS * sizeof(uint32_t));
    if (!header)
        return false;
    const bool is_big_endian = header[2];
    uint32_t word[WORDS] = {0};
    for (int i = 0; i < 4 * WORDS; i++)
        word[i / 4] |= (uint32_t)header[i] << 8 * (is_big_endian ? 3 - i % 4 : i % 4);
    return word[TYPE] - (is_big_endian ? BIG_ENDIAN_TYPE : 0) <= MAX_TYPE && word[IS_COMPLEX] <= 1 &&
           word[NAME_BYTES] > 1 && word[NAME_BYTES] <= MAX_NAME_BYTES;
}

#ifndef MATIO_SONAME

bool matlab_read(Input *in, const Selection *selection)
{
    (void)selection;
    return input_fail(in, "it is a MATLAB file, and this krylovctl was built without libmatio");
}

#else
#include <matio.h>

/* libmatio brings HDF5 and dozens of other libraries, so only a command that needs it loads it. */
#define MATIO_FUNCTIONS(X)                                                                                             \
    X(Mat_LogInitFunc)                                                                                                 \
    X(Mat_Open)                                                                                                        \
    X(Mat_Close)                                                                                                       \
    X(Mat_SizeOf)                                                                                                      \
    X(Mat_VarReadNextInfo)                                                                                             \
    X(Mat_VarReadDataAll)                                                                                              \
    X(Mat_VarGetNumberOfFields)                                                                                        \
    X(Mat_VarGetStructFieldByIndex)                                                                                    \
    X(Mat_VarFree)

static struct {
    MATIO_FUNCTIONS(DECLARE_SYMBOL)
} matio;

static char complaint[160]; /* libmatio's first error */

static void on_log(int level, char *message)
{
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !*complaint)
        snprintf(complaint, sizeof complaint, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool resolve_library(Input *in, void *library)
{
    bool ok = library;
#define RESOLVE(name) ok = ok && RESOLVE_SYMBOL(matio, library, name);
    MATIO_FUNCTIONS(RESOLVE)
    if (!ok)
        return input_fail(in, "a MATLAB file needs libmatio: %s", dlerror());
    matio.Mat_LogInitFunc("krylovctl", on_log);
    *complaint = '\0';
    return true;
}

static bool fail_in_library(Input *in, const char *what)
{
    return input_fail(in, "%.60s is damaged or cut short%s%s", what, *complaint ? "; libmatio says: " : "", complaint);
}

static NumberArray numbers_of(const matvar_t *array, const void *data, size_t count)
{
    const enum matio_types type = array->data_type;
    const bool is_signed = type == MAT_T_INT8 || type == MAT_T_INT16 || type == MAT_T_INT32 || type == MAT_T_INT64;
    const mat_complex_split_t *parts = array->isComplex ? data : NULL;
    const int size = (int)matio.Mat_SizeOf(type);
    NumberArray numbers = {
        parts ? parts->Re : data, parts ? parts->Im : NULL, 0, is_signed ? 'i' : 'u', size, size, false};
    if (type == MAT_T_DOUBLE || type == MAT_T_SINGLE)
        numbers.kind = 'f';
    if (numbers.real && size && (!parts || numbers.imaginary))
        numbers.count = (int64_t)count;
    return numbers;
}

static NumberArray indices_of(const mat_uint32_t *indices, size_t count)
{
    return (NumberArray){indices, NULL, indices ? (int64_t)count : 0, 'u', sizeof *indices, sizeof *indices, false};
}

static bool load(Input *in, void *file, const Variable *variable, Entries *entries)
{
    matvar_t *array = variable->source;
    const char *name = variable->name;
    const bool is_sparse = array->class_type == MAT_C_SPARSE;
    if (!entries_begin(in, name, "matlab", 1, (double)variable->rows, (double)variable->columns, entries) ||
        (!is_sparse && !check_dense_memory(in->name, entries->rows, entries->columns, 3 * sizeof(double))))
        return false;
    if (matio.Mat_VarReadDataAll(file, array) || *complaint || (is_sparse && !array->data))
        return fail_in_library(in, name);
    if (!is_sparse) {
        const NumberArray values =
            numbers_of(array, array->data, array->data_size ? array->nbytes / (size_t)array->data_size : 0);
        return entries_add_dense(in, name, &values, true, entries);
    }
    const mat_sparse_t *sparse = array->data;
    Compressed matrix = {indices_of(sparse->jc, sparse->njc),
                         indices_of(sparse->ir, sparse->nir),
                         numbers_of(array, sparse->data, sparse->ndata),
                         .by_columns = true,
                         .block_rows = 1,
                         .block_columns = 1};
    if (!matrix.values.count)
        matrix.indices.count = 0;
    return entries_add_compressed(in, name, &matrix, entries);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool list_arrays(matvar_t *array, const char *prefix, int depth, Variables *variables)
{
    if (!array || !array->name || array->rank != 2 || !array->dims || array->dims[0] > INT64_MAX ||
        array->dims[1] > INT64_MAX)
        return true;
    char name[MAX_VARIABLE_NAME];
    snprintf(name, sizeof name, "%.130s%s%.63s", prefix, depth ? "." : "", array->name);
    if (array->class_type >= MAT_C_SPARSE && array->class_type <= MAT_C_UINT64)
        return variables_add(variables, name, (int64_t)array->dims[0], (int64_t)array->dims[1], array);
    if (array->class_type != MAT_C_STRUCT || !array->data || array->dims[0] != 1 || array->dims[1] != 1 ||
        depth == MATLAB_MAX_DEPTH)
        return true;
    for (size_t i = 0; i < matio.Mat_VarGetNumberOfFields(array); i++)
        if (!list_arrays(matio.Mat_VarGetStructFieldByIndex(array, i, 0), name, depth + 1, variables))
            return false;
    return true;
}

static bool read_path(Input *in, const char *path, const Selection *selection)
{
    mat_t *file = matio.Mat_Open(path, MAT_ACC_RDONLY);
    if (!file)
        return fail_in_library(in, "the file");
    Variables roots = {0}, variables = {.load = load, .context = file};
    bool ok = true;
    for (matvar_t *array; ok && (array = matio.Mat_VarReadNextInfo(file));) {
        if (!(ok = variables_add(&roots, "", 0, 0, array)))
            matio.Mat_VarFree(array);
        ok = ok && list_arrays(array, "", 0, &variables);
    }
    ok = ok && (!*complaint || fail_in_library(in, "the file")) && variables_read(in, &variables, selection);
    for (int64_t i = 0; i < roots.count; i++)
        matio.Mat_VarFree(roots.items[i].source);
    free(roots.items);
    free(variables.items);
    matio.Mat_Close(file);
    return ok;
}

bool matlab_read(Input *in, const Selection *selection)
{
    void *library = dlopen(MATIO_SONAME, RTLD_NOW);
    if (!resolve_library(in, library))
        return false;
    const bool is_hdf5 = input_peek(in, MATLAB_HEADER_BYTES)[MATLAB_HEADER_BYTES - 3] == 2;
    if (is_hdf5)
        return matlab_read_hdf5(in, library, selection);
    const int descriptor = memfd_create("mat", MFD_CLOEXEC);
    FILE *copy = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!copy) {
        input_complain(in, "it cannot be unpacked: %s", strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    const bool ok = matlab_copy_checked(in, copy) && read_path(in, path, selection);
    fclose(copy);
    return ok;
}

#endif
