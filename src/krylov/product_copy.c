#include "src/krylov/product_copy.h"
#include "src/krylov/system.h"

#include "src/krylov/resident.h"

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
    /* Each block's parts are a column, below its two indices. */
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
