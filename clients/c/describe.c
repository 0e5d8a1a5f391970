#include "clients/c/describe.h"

#include "proto/span.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const double MAX_BYTES = 0x1p60;
enum { MAX_BLOCK_SIZE = 1 << 20, MAX_ROW_RANGES = 1 << 15 };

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

static bool check_row_starts(const Array *array, Fault *fault)
{
    const int base = array->index_base;
    int64_t previous = array->rows ? index_at(array->data, array->item_bytes, 0) : base;
    if (previous != base)
        return refuse(fault, INPUT, "the first row pointer is %" PRId64 ", but the index base is %d", previous, base);
    for (int64_t row = 0; row < array->rows; row++) {
        const int64_t end = index_at(array->data, array->item_bytes, row + 1);
        if (end < previous)
            return refuse(fault, INPUT,
                          "the row pointers decrease: row %" PRId64 " starts at %" PRId64 " and ends at %" PRId64,
                          array->first_row + row + base, previous, end);
        previous = end;
    }
    return previous - base == array->items ||
           refuse(fault, INPUT, "the row pointers span %" PRId64 " entries, but %" PRId64 " are declared",
                  previous - base, array->items);
}

static bool describe_rows(const kd_matrix_desc *desc, const Kd__Create *create, Range rows, Array *array, Fault *fault)
{
    if (!describe_array(array, "row_index", desc->row_index, desc->entries, create->index_bytes, 1, fault))
        return false;
    if (desc->format == KD_COO || !desc->row_index)
        return true;
    array->rows = rows.count / create->entry_size;
    array->first_row = rows.first / create->entry_size;
    array->index_base = desc->index_base;
    return check_row_starts(array, fault);
}

/* With row pointers it is known where each rank's entries lie, so that they can go straight to it. */
static bool describe_row_ranges(const kd_matrix_desc *desc, const Array *rows, Kd__Create *create, Fault *fault)
{
    if (desc->row_range_count == 0)
        return true;
    if (desc->row_range_count < 0 || desc->row_range_count > MAX_ROW_RANGES || !desc->row_ranges)
        return refuse(fault, INPUT, "row_range_count is %" PRId64 "%s", desc->row_range_count,
                      desc->row_ranges ? "" : ", but row_ranges is NULL");
    const size_t count = (size_t)desc->row_range_count + 1;
    create->row_ranges = calloc(count, sizeof(int64_t));
    create->entry_ranges = calloc(count, sizeof(int64_t));
    if (!create->row_ranges || !create->entry_ranges)
        return refuse(fault, MEMORY, "out of memory for the row ranges");
    memcpy(create->row_ranges, desc->row_ranges, count * sizeof(int64_t));
    create->n_row_ranges = count;
    create->n_entry_ranges = desc->format == KD_COO ? 0 : count;
    for (size_t i = 0; rows->rows > 0 && i < count; i++) {
        const int64_t row = MAX(desc->row_ranges[i] / create->entry_size, rows->first_row) - rows->first_row;
        create->entry_ranges[i] = index_at(rows->data, rows->item_bytes, MIN(row, rows->rows)) - rows->index_base;
    }
    return true;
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
    if (!check_rows(create, rows, fault) || !describe_rows(&desc, create, rows, &arrays[KD__ROLE__ROW_INDICES], fault))
        return false;
    const int64_t entry_values = (int64_t)create->entry_size * create->entry_size;
    const int value_bytes = value_size(create->value_bytes, create->is_complex);
    if (!describe_array(&arrays[KD__ROLE__COLUMN_INDICES], "column_index", desc.column_index, desc.entries,
                        create->index_bytes, 1, fault) ||
        !describe_array(&arrays[KD__ROLE__VALUES], "values", desc.values, desc.entries, entry_values * value_bytes, 1,
                        fault) ||
        !describe_array(&arrays[KD__ROLE__BLOCK_SIZES], "variable_block_sizes", desc.variable_block_sizes,
                        desc.variable_block_count, sizeof(int32_t), 1, fault))
        return false;
    matrix->rows = rows.count;
    matrix->value_count = desc.entries * entry_values;
    matrix->entry_values = entry_values;
    matrix->value_bytes = value_bytes;
    matrix->block_size = create->block_size;
    matrix->index_base = create->index_base;
    return describe_row_ranges(&desc, &arrays[KD__ROLE__ROW_INDICES], create, fault);
}
