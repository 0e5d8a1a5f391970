#include "src/precond/fieldsplit/off_diagonal.h"

#include "kernels/rowwise/common.h"

Status off_diagonal_create(Arena *arena, const RowSubset *rows, const RowSubset *columns, OffDiagonal *out, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = rows->whole;
    Arena scratch = arena_on(a->backend);
    const SubPattern pattern = subpattern_of(&scratch, rows, columns);
    int64_t ghosts = 0;
    TRY(team_check(a->team, a->backend, err));
    for (int32_t k = 0; k < pattern.count; k++)
        ghosts += pattern.column[k] >= scalar_rows(a->rows);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts), *next = needed;
    TRY(team_check(a->team, a->backend, err));
    for (int32_t k = 0; k < pattern.count; k++)
        if (pattern.column[k] >= scalar_rows(a->rows))
            *next++ = columns->place[pattern.column[k]].by_rank;
    *out = (OffDiagonal){a, .columns = column_map_create(arena, a->team, columns->offsets, ghosts, needed)};
    TRY(column_map_halo(arena, &out->columns, 1, &out->halo, NULL, err));

    for (int32_t k = 0; k < pattern.count; k++)
        pattern.column[k] = local_column(&out->columns.host, columns->place[pattern.column[k]].by_rank);
    out->m = (Csr){pattern.rows, pattern.count,
                   arena_upload(arena, pattern.start, (int64_t)pattern.rows + 1, sizeof(int32_t)),
                   arena_upload(arena, pattern.column, pattern.count, sizeof(int32_t)),
                   .values = DEVICE_ARRAY(arena, double, pattern.count)};
    out->from_whole =
        (GatherMap){pattern.count, 1, .source = arena_upload(arena, pattern.source, pattern.count, sizeof(int32_t))};
    out->x = out->halo.plan.is_local ? NULL : DEVICE_ARRAY(arena, double, all_columns(&out->columns));
    TRY(team_check(a->team, a->backend, err));
done:
    arena_free(&scratch);
    return rc;
}

void off_diagonal_update(OffDiagonal *block)
{
    Backend *backend = block->whole->backend;
    backend->ops->gather(backend, &block->from_whole, block->whole->local.interior.values, false, block->m.values);
}

void off_diagonal_subtract(OffDiagonal *block, const double *x, double *r)
{
    Backend *backend = block->whole->backend;
    if (block->x) {
        backend->ops->copy(backend, block->x, x, sizeof *x * block->columns.host.own);
        halo_fill(&block->halo, block->x, block->columns.host.own);
        x = block->x;
    }
    MULTIGRID(backend, spmv_axpby, &(ScaledCsr){.m = block->m, .values = block->m.values},
              &(SpmvArgs){.x = x, .b = r, .beta = 1, .gamma = -1, .out = r});
}
