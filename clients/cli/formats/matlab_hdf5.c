#include "clients/cli/formats/matlab_hdf5.h"

#ifndef MATIO_HAS_HDF5

bool matlab_read_hdf5(Input *in, void *library, const Selection *selection)
{
    (void)library, (void)selection;
    return input_fail(in, "it is a MAT-file of version 7.3, and this krylovctl was built without libmatio's HDF5");
}

#else
#include "clients/cli/formats/arrays.h"
#include "clients/cli/formats/child_reader.h"
#include "clients/cli/formats/matlab_elements.h"
#include "clients/cli/formats/symbols.h"

#include <hdf5.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HDF5_SYMBOLS(X)                                                                                                \
    X(H5open)                                                                                                          \
    X(H5Eset_auto2)                                                                                                    \
    X(H5Idec_ref)                                                                                                      \
    X(H5Fopen)                                                                                                         \
    X(H5Oopen)                                                                                                         \
    X(H5Literate)                                                                                                      \
    X(H5Lexists)                                                                                                       \
    X(H5Aexists)                                                                                                       \
    X(H5Aopen)                                                                                                         \
    X(H5Aget_space)                                                                                                    \
    X(H5Aread)                                                                                                         \
    X(H5Dget_space)                                                                                                    \
    X(H5Dget_type)                                                                                                     \
    X(H5Dread)                                                                                                         \
    X(H5Sget_simple_extent_dims)                                                                                       \
    X(H5Sget_simple_extent_npoints)                                                                                    \
    X(H5Tcopy)                                                                                                         \
    X(H5Tcreate)                                                                                                       \
    X(H5Tinsert)                                                                                                       \
    X(H5Tset_size)                                                                                                     \
    X(H5Tget_size)                                                                                                     \
    X(H5Tget_class)                                                                                                    \
    X(H5Tget_member_index)                                                                                             \
    X(H5T_C_S1_g)                                                                                                      \
    X(H5T_NATIVE_DOUBLE_g)

static struct {
    HDF5_SYMBOLS(DECLARE_SYMBOL)
} h5;

enum { MAX_DEFLATE_RATIO = 1032, MIN_LINK_BYTES = 8 };

static void release(hid_t id)
{
    if (id >= 0)
        h5.H5Idec_ref(id);
}

static bool fail_as_damaged(Input *in, const char *what)
{
    return input_fail(in, "%.60s is damaged or cut short", what);
}

static bool read_attribute(hid_t object, const char *name, hid_t type, void *value)
{
    const hid_t attribute = h5.H5Aopen(object, name, H5P_DEFAULT), space = h5.H5Aget_space(attribute);
    const bool ok = h5.H5Sget_simple_extent_npoints(space) == 1 && h5.H5Aread(attribute, type, value) >= 0;
    release(space);
    release(attribute);
    return ok;
}

/* The number of dimensions of the dataset at `path`, or -1. */
static int read_dimensions(hid_t parent, const char *path, hsize_t dimensions[H5S_MAX_RANK])
{
    const hid_t dataset = h5.H5Oopen(parent, path, H5P_DEFAULT), space = h5.H5Dget_space(dataset);
    const int rank = h5.H5Sget_simple_extent_dims(space, dimensions, NULL);
    release(space);
    release(dataset);
    return rank;
}

typedef struct {
    Input *in;
    hid_t file, text_type, complex_type;
    int64_t bytes;
    int64_t links_left;  /* groups that contain each other would take exponential time */
    Variables variables; /* each one's source is its path */
} MatFile;

/* ---- Loading a variable ---- */

static bool is_number(hid_t type)
{
    if (h5.H5Tget_class(type) == H5T_COMPOUND)
        return h5.H5Tget_size(type) <= 2 * sizeof(double) && h5.H5Tget_member_index(type, "real") >= 0 &&
               h5.H5Tget_member_index(type, "imag") >= 0;
    return h5.H5Tget_size(type) <= sizeof(double);
}

/* The caller frees `numbers->real`, whatever the result. */
static bool read_numbers(const MatFile *mat, hid_t parent, const char *path, const char *what, NumberArray *numbers)
{
    const hid_t dataset = h5.H5Oopen(parent, path, H5P_DEFAULT);
    const hid_t space = h5.H5Dget_space(dataset), type = h5.H5Dget_type(dataset);
    const int64_t count = h5.H5Sget_simple_extent_npoints(space);
    const bool is_complex = h5.H5Tget_class(type) == H5T_COMPOUND;
    double *values = NULL;
    bool ok = (count >= 0 && is_number(type)) || fail_as_damaged(mat->in, what);
    if (ok && count / MAX_DEFLATE_RATIO > mat->bytes)
        ok = input_fail(mat->in, "%.60s is damaged: its dimensions ask for more numbers than the file can hold", what);
    ok = ok && RESIZE(values, (is_complex ? 2 : 1) * count + 1) &&
         (h5.H5Dread(dataset, is_complex ? mat->complex_type : *h5.H5T_NATIVE_DOUBLE_g, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                     values) >= 0 ||
          fail_as_damaged(mat->in, what));
    *numbers = array_of_doubles(values, ok ? count : 0, ok && is_complex);
    release(type);
    release(space);
    release(dataset);
    return ok;
}

static bool load_sparse(const MatFile *mat, hid_t group, const char *name, Entries *entries)
{
    Compressed a = {.by_columns = true, .block_rows = 1, .block_columns = 1};
    const bool is_zero = !h5.H5Lexists(group, "ir", H5P_DEFAULT) && !h5.H5Lexists(group, "data", H5P_DEFAULT);
    const bool ok = read_numbers(mat, group, "jc", name, &a.starts) &&
                    (is_zero || (read_numbers(mat, group, "ir", name, &a.indices) &&
                                 read_numbers(mat, group, "data", name, &a.values))) &&
                    entries_add_compressed(mat->in, name, &a, entries);
    free((void *)a.starts.real);
    free((void *)a.indices.real);
    free((void *)a.values.real);
    return ok;
}

static bool load_dense(const MatFile *mat, hid_t dataset, const char *name, Entries *entries)
{
    NumberArray values = {0};
    const bool ok = check_dense_memory(mat->in->name, entries->rows, entries->columns, 3 * sizeof(double)) &&
                    read_numbers(mat, dataset, ".", name, &values) &&
                    entries_add_dense(mat->in, name, &values, true, entries);
    free((void *)values.real);
    return ok;
}

static bool load(Input *in, void *context, const Variable *variable, Entries *entries)
{
    const MatFile *mat = context;
    const hid_t object = h5.H5Oopen(mat->file, variable->source, H5P_DEFAULT);
    const bool is_sparse = h5.H5Aexists(object, "MATLAB_sparse") > 0;
    const bool ok =
        entries_begin(in, variable->name, "matlab", 1, (double)variable->rows, (double)variable->columns, entries) &&
        (is_sparse ? load_sparse : load_dense)(mat, object, variable->name, entries);
    release(object);
    return ok;
}

/* ---- Listing the variables ---- */

typedef struct {
    MatFile *mat;
    char path[MAX_VARIABLE_NAME], name[MAX_VARIABLE_NAME];
    int depth;
} Place;

static bool is_numeric(const char *class_name)
{
    static const char *const classes[] = {"double", "single", "logical", "int8",  "uint8", "int16",
                                          "uint16", "int32",  "uint32",  "int64", "uint64"};
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (!strcmp(class_name, classes[i]))
            return true;
    return false;
}

static bool add_variable(Place *place, double rows, double columns)
{
    if (!(rows >= 0 && rows < 0x1p62 && columns >= 0 && columns < 0x1p62))
        return fail_as_damaged(place->mat->in, place->name);
    char *path = NULL;
    const bool ok = RESIZE(path, sizeof place->path) &&
                    variables_add(&place->mat->variables, place->name, (int64_t)rows, (int64_t)columns,
                                  memcpy(path, place->path, sizeof place->path));
    if (!ok)
        free(path);
    return ok;
}

static bool list_array(Place *place, hid_t object)
{
    hsize_t dimensions[H5S_MAX_RANK];
    if (h5.H5Aexists(object, "MATLAB_sparse") > 0) {
        double rows = 0;
        return read_attribute(object, "MATLAB_sparse", *h5.H5T_NATIVE_DOUBLE_g, &rows) &&
                       read_dimensions(object, "jc", dimensions) == 1
                   ? add_variable(place, rows, (double)dimensions[0] - 1)
                   : fail_as_damaged(place->mat->in, place->name);
    }
    /* An empty array holds its dimensions in place of values. */
    if (h5.H5Aexists(object, "MATLAB_empty") > 0)
        return true;
    const int rank = read_dimensions(object, ".", dimensions);
    if (rank < 0)
        return fail_as_damaged(place->mat->in, place->name);
    return rank != 2 || add_variable(place, (double)dimensions[1], (double)dimensions[0]);
}

static bool list_group(Place *place, hid_t group);

/* Positive after a failure that has been recorded. */
static herr_t list_link(hid_t group, const char *field, const H5L_info_t *link, void *context)
{
    const Place *parent = context;
    MatFile *mat = parent->mat;
    if (--mat->links_left < 0)
        return -1;
    Place place = {.mat = mat, .depth = parent->depth + 1};
    if (link->type != H5L_TYPE_HARD || *field == '#' ||
        snprintf(place.path, sizeof place.path, "%s/%s", parent->path, field) >= (int)sizeof place.path)
        return 0;
    for (int i = 1; place.path[i]; i++)
        place.name[i - 1] = (char)(place.path[i] == '/' ? '.' : place.path[i]);
    char class_name[MAX_VARIABLE_NAME] = "";
    const hid_t object = h5.H5Oopen(group, field, H5P_DEFAULT);
    bool ok = !h5.H5Aexists(object, "MATLAB_class") ||
              read_attribute(object, "MATLAB_class", mat->text_type, class_name) ||
              fail_as_damaged(mat->in, place.name);
    if (ok && is_numeric(class_name))
        ok = list_array(&place, object);
    else if (ok && !strcmp(class_name, "struct") && !h5.H5Aexists(object, "MATLAB_empty") &&
             place.depth <= MATLAB_MAX_DEPTH)
        ok = list_group(&place, object);
    release(object);
    return !ok;
}

static bool list_group(Place *place, hid_t group)
{
    const herr_t status = h5.H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, list_link, place);
    return status < 0 ? fail_as_damaged(place->mat->in, place->depth ? place->name : "the file") : !status;
}

static bool read_file(Input *in, const Selection *selection)
{
    struct stat status;
    if (!input_is_plain_file(in) || stat(in->path, &status))
        return input_fail(in, "a MAT-file of version 7.3 cannot be packed or piped");
    h5.H5open();
    h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL);

    /* H5F_ACC_RDONLY is 0, but its macro calls the library. */
    MatFile mat = {.in = in,
                   .file = h5.H5Fopen(in->path, 0, H5P_DEFAULT),
                   .text_type = h5.H5Tcopy(*h5.H5T_C_S1_g),
                   .complex_type = h5.H5Tcreate(H5T_COMPOUND, 2 * sizeof(double)),
                   .bytes = status.st_size,
                   .links_left = status.st_size / MIN_LINK_BYTES,
                   .variables = {.load = load, .context = &mat}};
    h5.H5Tset_size(mat.text_type, MAX_VARIABLE_NAME);
    h5.H5Tinsert(mat.complex_type, "real", 0, *h5.H5T_NATIVE_DOUBLE_g);
    h5.H5Tinsert(mat.complex_type, "imag", sizeof(double), *h5.H5T_NATIVE_DOUBLE_g);
    const bool ok = list_group(&(Place){.mat = &mat}, mat.file) && variables_read(in, &mat.variables, selection);

    for (int64_t i = 0; i < mat.variables.count; i++)
        free(mat.variables.items[i].source);
    free(mat.variables.items);
    release(mat.complex_type);
    release(mat.text_type);
    release(mat.file);
    return ok;
}

bool matlab_read_hdf5(Input *in, void *library, const Selection *selection)
{
    bool ok = true;
#define RESOLVE(name) ok = ok && RESOLVE_SYMBOL(h5, library, name);
    HDF5_SYMBOLS(RESOLVE)
    return ok ? read_in_child(read_file, in, selection)
              : input_fail(in, "a MAT-file of version 7.3 needs a libmatio with HDF5: %s", dlerror());
}

#endif
