#include "clients/c/describe.h"

#include "clients/c/local_indices.h"
#include "proto/span.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const double MAX_BYTES = 0x1p60;
enum { MAX_BLOCK_SIZE = 1 << 20, MAX_ROW_RANGES = 1 << 15, MAX_CUTS = 1 << 13 };

bool describe_value_type(kd_value_type type, int32_t *bytes, protobuf_c_boolean *is_complex, Fault *fault)
{
    *bytes = type == KD_FP32 || type == KD_COMPLEX_FP32 ? sizeof(float) : sizeof(double);
    *is_complex = type == KD_COMPLEX_FP64 || type == KD_COMPLEX_FP32;
    return type == KD_FP32 || type == KD_FP64 || *is_complex ||
           refuse(fault, INPUT, "value_type %d is unknown", (int)type);
}

bool describe_index_type(kd_index_type type, int32_t *bytes, Fault *fault)
{
    *bytes = type == KD_INT32 ? sizeof(int32_t) : sizeof(int64_t);
    return type == KD_INT32 || type == KD_INT64 || refuse(fault, INPUT, "index_type %d is unknown", (int)type);
}

bool check_block_layout(kd_block_layout layout, Fault *fault)
{
    return layout == KD_ROW_MAJOR || layout == KD_COLUMN_MAJOR ||
           refuse(fault, INPUT, "block_layout %d is unknown", (int)layout);
}

bool describe_array(Array *array, const char *name, const void *data, int64_t items, int64_t item_bytes,
                    int64_t columns, Fault *fault)
{
    const double bytes = (double)items * (double)item_bytes * (double)columns;
    if (items < 0)
        return refuse(fault, INPUT, "%s cannot have %" PRId64 " items", name, items);
    if (bytes > MAX_BYTES)
        return refuse(fault, MEMORY, "%s would take %.3g bytes", name, bytes);
    if (!data && items > 0)
        return refuse(fault, INPUT, "%s is NULL", name);
    *array = (Array){.data = (char *)data, .items = items, .item_bytes = item_bytes, .columns = columns};
    return true;
}

bool describe_member(const kd_member *given, kd_request *request, Fault *fault)
{
    kd_member member;
    if (!read_struct(given, &member, sizeof member, "kd_member", fault))
        return false;
    if (!member.group || !*member.group || strlen(member.group) > WIRE_GROUP_NAME_BYTES)
        return refuse(fault, INPUT, "a group's name has from 1 to %d bytes", WIRE_GROUP_NAME_BYTES);
    if (!(request->member.group = strdup(member.group)))
        return refuse(fault, MEMORY, "out of memory for a group's name");
    request->member.number = member.number;
    request->member.count = member.count;
    request->member.first_row = member.first_row;
    request->member.rows = member.rows;
    request->create.member = &request->member;
    request->matrix->in_group = true;
    return true;
}

static bool describe_types(const kd_matrix_desc *desc, Kd__Create *create, Fault *fault)
{
    if (desc->format != KD_CSR && desc->format != KD_BSR && desc->format != KD_COO)
        return refuse(fault, INPUT, "format %d is unknown", (int)desc->format);
    if (!describe_index_type(desc->index_type, &create->index_bytes, fault) ||
        !check_block_layout(desc->block_layout, fault))
        return false;
    if (desc->index_base != 0 && desc->index_base != 1)
        return refuse(fault, INPUT, "index_base is 0 or 1, not %d", desc->index_base);
    if (desc->block_size < 0 || desc->block_size > MAX_BLOCK_SIZE)
        return refuse(fault, INPUT, "the block size cannot be %d", desc->block_size);
    create->rows = desc->rows;
    create->entries = desc->entries;
    create->block_size = MAX(desc->block_size, 1);
    create->entry_size = desc->format == KD_BSR ? create->block_size : 1;
    create->column_major = desc->format == KD_BSR && desc->block_layout == KD_COLUMN_MAJOR;
    create->index_base = desc->index_base;
    create->variable_block_count = desc->variable_block_count;
    return describe_value_type(desc->value_type, &create->value_bytes, &create->is_complex, fault);
}

static bool check_rows(const Kd__Create *create, Range rows, Fault *fault)
{
    if (create->rows < 0 || create->entries < 0)
        return refuse(fault, INPUT, "a matrix cannot have %" PRId64 " rows and %" PRId64 " entries", create->rows,
                      create->entries);
    if (rows.first < 0 || rows.count < 0 || rows.count > create->rows - rows.first)
        return refuse(fault, INPUT, "%" PRId64 " rows from first_row %" PRId64 " lie outside the matrix's %" PRId64,
                      rows.count, rows.first, create->rows);
    if (rows.count % create->entry_size != 0)
        return refuse(fault, INPUT, "%" PRId64 " rows are not a multiple of the block size %d", rows.count,
                      create->entry_size);
    if (rows.count > 0 && rows.first % create->entry_size != 0)
        return refuse(fault, INPUT, "first_row %" PRId64 " is not a multiple of the block size %d", rows.first,
                      create->entry_size);
    if (create->index_bytes == sizeof(int32_t) && create->rows / create->entry_size > INT32_MAX)
        return refuse(fault, INPUT, "%" PRId64 " rows need indices of 64 bits", create->rows);
    return true;
}

/* For row pointers that are known to be wrong. Reading them all would delay an upload, so that is left to the daemon.
 */
static bool refuse_row_starts(const Kd__Create *create, Range rows, const Array *starts, Fault *fault)
{
    const int base = create->index_base;
    int64_t previous = array_index_at(starts, 0);
    if (previous != base)
        return refuse(fault, INPUT, "the first row pointer is %" PRId64 ", but the index base is %d", previous, base);
    for (int64_t row = 0; row < rows.count; row++) {
        const int64_t end = array_index_at(starts, row + 1);
        if (end < previous)
            return refuse(fault, INPUT, "row %" PRId64 " ends at %" PRId64 ", before its start at %" PRId64,
                          rows.first + row + base, end, previous);
        previous = end;
    }
    return refuse(fault, INPUT, "the row pointers span %" PRId64 " entries, but %" PRId64 " are declared",
                  previous - base, create->entries);
}

static bool describe_row_ranges(const kd_matrix_desc *desc, Kd__Create *create, Fault *fault)
{
    if (desc->row_range_count == 0)
        return true;
    if (desc->row_range_count < 0 || desc->row_range_count > MAX_ROW_RANGES || !desc->row_ranges)
        return refuse(fault, INPUT, "row_range_count is %" PRId64 "%s", desc->row_range_count,
                      desc->row_ranges ? "" : ", but row_ranges is NULL");
    const size_t count = (size_t)desc->row_range_count + 1;
    if (!(create->row_ranges = calloc(count, sizeof(int64_t))))
        return refuse(fault, MEMORY, "out of memory for the row ranges");
    memcpy(create->row_ranges, desc->row_ranges, count * sizeof(int64_t));
    create->n_row_ranges = count;
    return true;
}

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* The scalar rows at which a rank's share may start: the row ranges, or else those of an even split for each number of
 * ranks, since the daemon has yet to choose it. */
static size_t list_boundaries(const Kd__Create *create, int max_ranks, int64_t *boundaries, size_t capacity)
{
    size_t count = 0;
    for (; count < MIN(create->n_row_ranges, capacity); count++)
        boundaries[count] = create->row_ranges[count];
    for (int ranks = max_ranks; !create->n_row_ranges && ranks > 1; ranks--)
        for (int rank = 1; rank < ranks && count < capacity; rank++)
            boundaries[count++] = even_share_start(create->rows / create->block_size, ranks, rank) * create->block_size;
    qsort(boundaries, count, sizeof *boundaries, ascending);
    return count;
}

/* The cuts let the daemon send whole rows straight to their ranks. */
static bool describe_cuts(Kd__Create *create, int max_ranks, Range rows, const Array *starts, Fault *fault)
{
    const size_t capacity = MIN((size_t)max_ranks * (size_t)max_ranks, MAX_CUTS);
    if (max_ranks == 1)
        return true;
    create->row_cuts = calloc(capacity, sizeof(int64_t));
    create->entry_cuts = calloc(capacity, sizeof(int64_t));
    if (!create->row_cuts || !create->entry_cuts)
        return refuse(fault, MEMORY, "out of memory for the row ranges");
    const size_t count = list_boundaries(create, max_ranks, create->row_cuts, capacity);
    int64_t last_row = 0, last_start = create->index_base;
    for (size_t i = 0; i < count; i++) {
        const int64_t row = MAX(create->row_cuts[i], 0) / create->entry_size - rows.first;
        if (row <= last_row || row >= rows.count)
            continue;
        const int64_t start = array_index_at(starts, row);
        if (start < last_start || start - create->index_base > create->entries)
            return refuse_row_starts(create, rows, starts, fault);
        create->row_cuts[create->n_row_cuts++] = last_row = row;
        create->entry_cuts[create->n_entry_cuts++] = (last_start = start) - create->index_base;
    }
    return true;
}

static bool describe_rows(const kd_matrix_desc *desc, Range scalar_rows, kd_request *request, Fault *fault)
{
    Kd__Create *create = &request->create;
    const Range rows = {scalar_rows.first / create->entry_size, scalar_rows.count / create->entry_size};
    if (desc->format == KD_COO || !desc->row_index || (rows.count == 0 && desc->entries == 0))
        return describe_array(&request->arrays[KD__ROLE__ROW_INDICES], "row_index", desc->row_index, desc->entries,
                              create->index_bytes, 1, fault);
    Array *starts = &request->arrays[KD__ROLE__ROW_STARTS];
    if (!describe_array(starts, "row_index", desc->row_index, MIN(rows.count, INT64_MAX - 1) + 1, create->index_bytes,
                        1, fault))
        return false;
    const int64_t end = array_index_at(starts, rows.count);
    if (array_index_at(starts, 0) != create->index_base || end < 0 || end - create->index_base != desc->entries)
        return refuse_row_starts(create, rows, starts, fault);
    return describe_cuts(create, request->client->greeting->welcome->ranks, rows, starts, fault);
}

bool describe_field_labels(const int32_t *labels, int64_t count, int64_t rows, kd_request *request, Fault *fault)
{
    if ((count || labels) && count != rows)
        return refuse(fault, INPUT, "there are %" PRId64 " field labels for %" PRId64 " rows", count, rows);
    return describe_array(&request->arrays[KD__ROLE__FIELD_LABELS], "field labels", labels, count, sizeof *labels, 1,
                          fault);
}

bool describe_coordinates(const double *coordinates, int64_t points, int32_t dimension, kd_request *request,
                          Fault *fault)
{
    kd__coordinates__init(&request->coordinates);
    if (!points)
        return true;
    if (dimension < 1 || dimension > 3)
        return refuse(fault, INPUT, "a point has 1, 2 or 3 coordinates, not %d", dimension);
    request->coordinates.points = points;
    request->coordinates.dimension = dimension;
    return describe_array(&request->arrays[KD__ROLE__COORDINATES], "coordinates", coordinates, points,
                          dimension * (int64_t)sizeof *coordinates, 1, fault);
}

bool describe_matrix(const kd_matrix_desc *given, kd_request *request, Fault *fault)
{
    kd_matrix_desc desc;
    kd_matrix *matrix = request->matrix;
    Kd__Create *create = request->job.create = &request->create;
    Array *arrays = request->arrays;
    if (!read_struct(given, &desc, sizeof desc, "kd_matrix_desc", fault) ||
        (desc.member && !describe_member(desc.member, request, fault)) || !describe_types(&desc, create, fault))
        return false;
    const Range rows = desc.member ? (Range){request->member.first_row, request->member.rows} : (Range){0, desc.rows};
    if (!check_rows(create, rows, fault) || !describe_row_ranges(&desc, create, fault) ||
        !describe_rows(&desc, rows, request, fault))
        return false;
    const int64_t entry_values = (int64_t)create->entry_size * create->entry_size;
    const int value_bytes = value_size(create->value_bytes, create->is_complex);
    if (!describe_array(&arrays[KD__ROLE__COLUMN_INDICES], "column_index", desc.column_index, desc.entries,
                        create->index_bytes, 1, fault) ||
        !describe_array(&arrays[KD__ROLE__VALUES], "values", desc.values, desc.entries, entry_values * value_bytes, 1,
                        fault) ||
        !describe_array(&arrays[KD__ROLE__BLOCK_SIZES], "variable_block_sizes", desc.variable_block_sizes,
                        desc.variable_block_count, sizeof(int32_t), 1, fault) ||
        !describe_field_labels(desc.field_labels, desc.field_label_count, rows.count, request, fault) ||
        !describe_coordinates(desc.coordinates, desc.point_count, desc.dimension, request, fault) ||
        !describe_array(&arrays[KD__ROLE__NULL_VECTORS], "near_null_vectors", desc.near_null_vectors,
                        desc.near_null_vector_count > 0 ? rows.count : 0, value_bytes, desc.near_null_vector_count,
                        fault) ||
        !make_indices_global(&desc, rows, request, fault))
        return false;
    create->field_labels = desc.field_label_count;
    create->coordinates = desc.point_count ? &request->coordinates : NULL;
    create->near_null_vectors = desc.near_null_vector_count;
    matrix->rows = rows.count;
    matrix->value_count = desc.entries * entry_values;
    matrix->entry_values = entry_values;
    matrix->value_bytes = value_bytes;
    matrix->block_size = create->block_size;
    matrix->index_base = create->index_base;
    return true;
}
