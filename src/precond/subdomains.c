#include "src/precond/subdomains.h"

#include "kernels/plan/cluster.h"
#include "src/matrix/coupling.h"

static void keep_inner_blocks(const Pattern *whole, const int32_t *domain, Arena *arena, Arena *scratch,
                              PatternCopy *out)
{
    const int32_t blocks = whole->row_start[whole->rows], n = whole->block_size;
    int32_t *start = HOST_ARRAY(arena, int32_t, (int64_t)whole->rows + 1), *column = HOST_ARRAY(arena, int32_t, blocks);
    int32_t *source = HOST_ARRAY(scratch, int32_t, blocks), kept = 0;
    if (arena->failed || scratch->failed)
        return;
    for (int32_t row = 0; row < whole->rows; start[++row] = kept)
        for (int32_t k = whole->row_start[row]; k < whole->row_start[row + 1]; k++)
            if (domain[whole->column[k]] == domain[row]) {
                column[kept] = whole->column[k];
                source[kept++] = k;
            }
    out->matrix.host = (Pattern){whole->rows, n, start, column};
    share_pattern(arena, &out->matrix);
    out->matrix.values = DEVICE_ARRAY(arena, double, (int64_t)kept *n *n);
    out->map = (GatherMap){.count = kept, .width = n * n, .source = arena_upload(arena, source, kept, sizeof *source)};
}

Status subdomains_create(const Matrix *a, const Overlapped *overlap, int block_rows, Arena *arena, PatternCopy *out,
                         Error *err)
{
    Status rc = STATUS_OK;
    const Pattern *whole = &overlap_or_interior(overlap, a)->host; /* coupling_strengths fetches its arrays */
    Arena scratch = arena_on(a->backend);
    Groups domains = {whole->rows, HOST_ARRAY(&scratch, int32_t, whole->rows),
                      HOST_ARRAY(&scratch, GroupExtent, whole->rows)};
    const bool fits_one = whole->rows <= block_rows;
    float *strength;
    TRY(coupling_strengths(a, &scratch, &strength, err));
    if (overlap->matrix.values)
        TRY(overlap_extend_weights(overlap, strength, &scratch, &strength, err));
    for (int32_t row = 0; row < whole->rows; row++) {
        domains.of_row[row] = fits_one ? 0 : row;
        domains.extent[row].size = 1;
    }
    if (fits_one || cluster_by_strength(a->backend, whole, strength, block_rows, &domains))
        keep_inner_blocks(whole, domains.of_row, arena, &scratch, out);
    TRY(team_check(a->team, a->backend, err));
done:
    arena_free(&scratch);
    return rc;
}
