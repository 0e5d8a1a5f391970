#include "clients/c/auxiliary_data.h"

#include "clients/c/describe.h"

#include <inttypes.h>

bool describe_null_space(const kd_null_space_desc *given, kd_request *request, Fault *fault)
{
    kd_null_space_desc desc;
    Kd__NullSpace *space = request->job.null_space = &request->null_space;
    kd__null_space__init(space);
    if (!read_struct(given, &desc, sizeof desc, "kd_null_space_desc", fault))
        return false;
    space->transposed = desc.transposed != 0;
    if (!describe_value_type(desc.value_type, &space->value_bytes, &space->is_complex, fault))
        return false;
    if (desc.count < 0)
        return refuse(fault, INPUT, "a null space cannot have %" PRId64 " vectors", desc.count);
    if (desc.vectors && !desc.count)
        return refuse(fault, INPUT, "the null space has vectors, but their count is 0");
    space->count = desc.count;
    space->constants = desc.constants != 0;
    return describe_array(&request->arrays[KD__ROLE__NULL_VECTORS], "vectors", desc.vectors,
                          desc.count ? request->matrix->rows : 0, value_size(space->value_bytes, space->is_complex),
                          desc.count, fault);
}

bool describe_cpr_weights(const kd_cpr_weights_desc *given, kd_request *request, Fault *fault)
{
    kd_cpr_weights_desc desc;
    Kd__CprWeights *weights = request->job.cpr_weights = &request->cpr_weights;
    kd__cpr_weights__init(weights);
    protobuf_c_boolean is_complex;
    if (!read_struct(given, &desc, sizeof desc, "kd_cpr_weights_desc", fault) ||
        !describe_value_type(desc.value_type, &weights->value_bytes, &is_complex, fault))
        return false;
    if (is_complex)
        return refuse(fault, INPUT, "CPR's weights are real, and need a real matrix");
    if ((desc.count || desc.weights) && desc.count != request->matrix->rows)
        return refuse(fault, INPUT, "there are %" PRId64 " weights for %" PRId64 " rows", desc.count,
                      request->matrix->rows);
    weights->count = desc.count;
    return describe_array(&request->arrays[KD__ROLE__CPR_WEIGHTS], "weights", desc.weights, desc.count,
                          weights->value_bytes, 1, fault);
}

/* How much of each array there is follows from the sizes. */
static bool count_well_values(const kd_wells_desc *desc, const kd_matrix *matrix, Kd__Wells *wells, Fault *fault)
{
    const double max_values = 0x1p53;
    double perforations = 0, couplings = 0, squares = 0;
    for (int64_t w = 0; w < desc->count; w++) {
        const int32_t size = desc->sizes[w], count = desc->perforation_counts[w];
        if (size < 1 || count < 0)
            return refuse(fault, INPUT, "well %" PRId64 " cannot have %d unknowns and %d perforations",
                          w + matrix->index_base, size, count);
        perforations += count;
        couplings += (double)count * size * matrix->block_size;
        squares += (double)size * size;
    }
    if (couplings > max_values || squares > max_values)
        return refuse(fault, MEMORY, "the wells would have %.3g values", 2 * couplings + squares);
    wells->count = desc->count;
    wells->perforations = (int64_t)perforations;
    wells->coupling_values = (int64_t)couplings;
    wells->d_values = (int64_t)squares;
    return true;
}

bool describe_wells(const kd_wells_desc *given, kd_request *request, Fault *fault)
{
    kd_wells_desc desc;
    Kd__Wells *wells = request->job.wells = &request->wells;
    kd__wells__init(wells);
    Array *arrays = request->arrays;
    protobuf_c_boolean is_complex;
    if (!read_struct(given, &desc, sizeof desc, "kd_wells_desc", fault) ||
        !describe_index_type(desc.index_type, &wells->index_bytes, fault) ||
        !check_block_layout(desc.block_layout, fault) ||
        !describe_value_type(desc.value_type, &wells->value_bytes, &is_complex, fault))
        return false;
    if (is_complex)
        return refuse(fault, INPUT, "wells are real, and need a real matrix");
    wells->column_major = desc.block_layout == KD_COLUMN_MAJOR;
    return describe_array(&arrays[KD__ROLE__WELL_SIZES], "sizes", desc.sizes, desc.count, sizeof(int32_t), 1, fault) &&
           describe_array(&arrays[KD__ROLE__WELL_PERFORATIONS], "perforation_counts", desc.perforation_counts,
                          desc.count, sizeof(int32_t), 1, fault) &&
           count_well_values(&desc, request->matrix, wells, fault) &&
           describe_array(&arrays[KD__ROLE__WELL_CELLS], "cells", desc.cells, wells->perforations, wells->index_bytes,
                          1, fault) &&
           describe_array(&arrays[KD__ROLE__WELL_B], "b", desc.b, wells->coupling_values, wells->value_bytes, 1,
                          fault) &&
           describe_array(&arrays[KD__ROLE__WELL_C], "c", desc.c, wells->coupling_values, wells->value_bytes, 1,
                          fault) &&
           describe_array(&arrays[KD__ROLE__WELL_D], "d", desc.d, wells->d_values, wells->value_bytes, 1, fault);
}
