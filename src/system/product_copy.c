#include "src/system/product_copy.h"
#include "src/system/system.h"

#include "kernels/dense_arithmetic.h"
#include "src/system/system_impl.h"

Status system_product_copy(const System *system, DenseWork *w, const DenseShape *shape, DenseMatrix **copy)
{
    if (*copy && (*copy)->source_version == system->version)
        return STATUS_OK;
    const int side = client_block_size(system->rows), parts = system->rows->parts;
    const int64_t count = system_stored_blocks(system), size = exported_block_bytes(side, parts);
    const int32_t numbers = side * side, leading = (int32_t)(size / (int64_t)sizeof(double));
    int64_t *items = arena_host(&w->arena, count, (size_t)size);
    int64_t *row = HOST_ARRAY(&w->arena, int64_t, count), *column = HOST_ARRAY(&w->arena, int64_t, count);
    void *values = arena_host(&w->arena, count * numbers, number_bytes(shape->type));
    Status rc;
    TRY(dense_check(w));
    TRY(system_export_blocks(system, items, w->err));
    for (int64_t k = 0; k < count; k++) {
        row[k] = items[k * leading];
        column[k] = items[k * leading + 1];
    }
    /* View the items as a column-major matrix: a column for each block, with its two indices and then its values. */
    const NumberType part_type = numbers_are_fp32(shape->type) ? NUMBERS_FP32 : NUMBERS_FP64;
    const Dense exported = dense_rows(dense_view(items, NUMBERS_FP64, leading, (int32_t)count), 2, numbers * parts);
    cpu_dense_ops()->convert(w->backend, dense_view(values, part_type, exported.rows, exported.columns), exported,
                             REGION_ALL, FORM_PLAIN);
    const MatrixEntries entries = {
        .count = count, .first = team_total_before(w->team, count), .row = row, .column = column};
    if (*copy)
        TRY(dense_update_sparse(w, *copy, values));
    else
        TRY(dense_create_sparse(w, shape, &(MatrixShape){.entry_size = side}, &entries, values, copy));
    (*copy)->source_version = system->version;
done:
    arena_free(&w->arena);
    return rc;
}

/* A factor of the wells' term: -B^T if `to_cells`, and otherwise inv(D) C. */
static Status create_factor(const System *system, DenseWork *w, const DenseShape *shape, bool to_cells,
                            DenseMatrix **factor)
{
    const WellEntries *wells = wells_entries(system->wells);
    const Distribution *d = system->rows;
    int64_t *cell_row = HOST_ARRAY(&w->arena, int64_t, wells->count);
    int64_t *unknown = HOST_ARRAY(&w->arena, int64_t, wells->count);
    void *values = arena_host(&w->arena, wells->count, number_bytes(shape->type));
    const Status rc = dense_check(w);
    if (rc != STATUS_OK)
        return rc;
    for (int32_t e = 0; e < wells->count; e++) {
        cell_row[e] = client_row(d, wells->row[e]) - d->index_base;
        unknown[e] = wells->unknown[e];
        store_scalar(values, shape->type, e, (Scalar){to_cells ? -wells->b[e] : wells->e[e], 0});
    }
    const MatrixEntries entries = {.count = wells->count,
                                   .first = team_total_before(w->team, wells->count),
                                   .row = to_cells ? cell_row : unknown,
                                   .column = to_cells ? unknown : cell_row};
    return dense_create_sparse(w, shape, &(MatrixShape){.entry_size = 1}, &entries, values, factor);
}

Status system_multiply(const System *system, DenseWork *w, const DenseMatrix *copy, const DenseProduct *product)
{
    if (!system->wells)
        return dense_multiply(w, copy, product);
    DenseShape left_shape = copy->shape, right_shape = copy->shape;
    right_shape.rows = left_shape.columns = wells_entries(system->wells)->unknowns;
    DenseMatrix *left = NULL, *right = NULL;
    DenseProduct with_wells = *product;
    Status rc;
    TRY(create_factor(system, w, &left_shape, true, &left));
    TRY(create_factor(system, w, &right_shape, false, &right));
    with_wells.left = left;
    with_wells.right = right;
    TRY(dense_multiply(w, copy, &with_wells));
done:
    dense_destroy(left);
    dense_destroy(right);
    return rc;
}
