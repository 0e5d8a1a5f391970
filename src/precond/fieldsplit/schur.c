#include "src/precond/fieldsplit/schur.h"

#include "kernels/rowwise/common.h"

#include <inttypes.h>

/* In the real form of a complex matrix, a diagonal is one of 2 x 2 blocks. */
static void create_scaling(Arena *arena, SchurComplement *schur)
{
    const Matrix *a = schur->in.a;
    Arena scratch = arena_on(a->backend);
    const int32_t rows = (int32_t)scalar_rows(a->rows), parts = a->rows->parts;
    int32_t *start = HOST_ARRAY(&scratch, int32_t, (int64_t)rows + 1);
    int32_t *column = HOST_ARRAY(&scratch, int32_t, (int64_t)rows * parts);
    double *minus_ones = HOST_ARRAY(&scratch, double, rows);
    if (!scratch.failed) {
        for (int32_t i = 0; i < rows; i++) {
            start[i + 1] = (i + 1) * parts;
            minus_ones[i] = i % parts ? 0 : -1;
            for (int32_t j = 0; j < parts; j++)
                column[i * parts + j] = i - i % parts + j;
        }
        schur->scaling = (Csr){rows, rows * parts, arena_upload(arena, start, (int64_t)rows + 1, sizeof *start),
                               arena_upload(arena, column, start[rows], sizeof *column),
                               .values = DEVICE_ARRAY(arena, double, start[rows])};
        schur->minus_ones = arena_upload(arena, minus_ones, rows, sizeof *minus_ones);
        schur->reciprocals = DEVICE_ARRAY(arena, double, rows);
        schur->diagonal_of_a =
            a->backend->ops->blocks_create(a->backend, &a->local.interior, rows / parts, start, false);
    }
    arena_free(&scratch);
}

/* The subset's own number for each of the product's columns, ghosts included. */
static Status number_columns(Arena *scratch, const RowSubset *rows, const ColumnMap *columns, int64_t **out, Error *err)
{
    Status rc = STATUS_OK;
    const Columns *host = &columns->host;
    int64_t *number = *out = HOST_ARRAY(scratch, int64_t, all_columns(columns));
    TRY(team_check(columns->team, scratch->backend, err));
    for (int32_t i = 0; i < host->own; i++)
        number[i] = rows->place[rows->row_of[i]].number;
    const int64_t *of_ghosts = distributed_lookup_items(scratch, columns->team, rows->offsets, number, sizeof *number,
                                                        host->ghosts, host->global, err);
    TRY(of_ghosts ? STATUS_OK : err->status);
    for (int32_t ghost = 0; ghost < host->ghosts; ghost++)
        number[host->own + ghost] = of_ghosts[ghost];
done:
    return rc;
}

/* S has the pattern of D and of the product's kept entries. */
static Status create_sum(Arena *arena, SchurComplement *schur, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const RowSubset *rows = schur->in.rows;
    const Csr *product = &schur->product;
    const int parts = rows->rows->parts;
    const int64_t capacity = schur->in.only_diagonal ? (int64_t)product->rows * parts : product->nnz;
    const int32_t *start = arena_download(&scratch, product->start, (int64_t)product->rows + 1, sizeof *start);
    const int32_t *local = arena_download(&scratch, product->column, product->nnz, sizeof *local);
    int64_t *row = HOST_ARRAY(&scratch, int64_t, capacity), *column = HOST_ARRAY(&scratch, int64_t, capacity), *number;
    int32_t *source = HOST_ARRAY(&scratch, int32_t, capacity), count = 0;
    TRY(number_columns(&scratch, rows, &schur->scaled_b.columns, &number, err));
    for (int32_t i = 0; i < product->rows; i++)
        for (int32_t k = start[i]; k < start[i + 1]; k++)
            if (!schur->in.only_diagonal || local[k] / parts == i / parts) {
                row[count] = number[i];
                column[count] = number[local[k]];
                source[count++] = k;
            }
    schur->kept = (GatherMap){.count = count, .width = 1};
    if (schur->in.only_diagonal)
        schur->kept.source = arena_upload(arena, source, count, sizeof *source);
    TRY(team_check(rows->rows->team, arena->backend, err));
    TRY(submatrix_create(rows, (Coo){count, row, column}, schur->s, err));
done:
    arena_free(&scratch);
    return rc;
}

Status schur_create(Arena *arena, const SchurInput *in, Submatrix *s, SchurComplement *out, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = in->a->team;
    *out = (SchurComplement){.in = *in, .s = s};
    create_scaling(arena, out);
    TRY(team_check(team, arena->backend, err));
    const Csr scaled_b =
        MULTIGRID(arena->backend, spgemm, arena, &out->scaling, &in->b->m, all_columns(&in->b->columns));
    TRY(team_check(team, arena->backend, err));
    TRY(fetch_external_rows(arena, &scaled_b, &in->b->columns, &in->c->halo, &out->scaled_b, err));
    out->product =
        MULTIGRID(arena->backend, spgemm, arena, &in->c->m, &out->scaled_b.m, all_columns(&out->scaled_b.columns));
    TRY(team_check(team, arena->backend, err));
    TRY(create_sum(arena, out, err));
    out->diagonal_of_s = diagonal_map(arena, s->a);
    TRY(team_check(team, arena->backend, err));
done:
    return rc;
}

static Status update_scaling(SchurComplement *schur, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = schur->in.a->rows;
    Backend *backend = schur->in.a->backend;
    const int64_t zero = backend->ops->blocks_invert(schur->diagonal_of_a).singular;
    TRY(team_check(d->team, backend, err));
    if (zero >= 0)
        rc = fail(err, STATUS_PRECONDITIONER,
                  "fieldsplit: the diagonal entry of row %" PRId64 " is zero or missing, and the Schur complement "
                  "divides by it",
                  client_row(d, zero * d->parts));
    TRY(team_agree(d->team, rc, err));
    const GatherMap to_real_form = {scalar_rows(d) / d->parts, 1, .complex_block_size = d->parts - 1};
    backend->ops->blocks_apply(schur->diagonal_of_a, schur->minus_ones, schur->reciprocals);
    backend->ops->gather(backend, &to_real_form, schur->reciprocals, false, schur->scaling.values);
done:
    return rc;
}

static Status replace_zero_diagonal(SchurComplement *schur, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *s = schur->s->a;
    Arena scratch = arena_on(s->backend);
    const int32_t n = s->rows->block_size, parts = s->rows->parts;
    const double *diagonal = diagonal_fetch(&scratch, s, &schur->diagonal_of_s);
    const Pattern *interior = &s->local.interior.host;
    int32_t count = 0;
    TRY(team_check(s->team, s->backend, err));
    for (int32_t i = 0; i < scalar_rows(s->rows); i++)
        count += is_zero_at(diagonal, parts, i / parts);
    int32_t *position = HOST_ARRAY(&scratch, int32_t, count);
    double *ones = HOST_ARRAY(&scratch, double, count);
    TRY(team_check(s->team, s->backend, err));
    for (int32_t i = 0, k = 0; k < count; i++)
        if (is_zero_at(diagonal, parts, i / parts)) {
            const int32_t row = i / n, *start = interior->row_start + row;
            position[k] = find_column(interior->column, start[0], start[1], row) * n * n + i % n * (n + 1);
            ones[k++] = 1;
        }
    const GatherMap zeros = {count, 1, .source = arena_share(&scratch, position, count, sizeof *position)};
    const double *values = arena_share(&scratch, ones, count, sizeof *ones);
    if (!scratch.failed)
        s->backend->ops->scatter(s->backend, &zeros, values, s->local.interior.values);
    TRY(team_check(s->team, s->backend, err));
done:
    arena_free(&scratch);
    return rc;
}

Status schur_update(SchurComplement *schur, Error *err)
{
    const SchurInput *in = &schur->in;
    Backend *backend = in->a->backend;
    const Status rc = update_scaling(schur, err);
    if (rc != STATUS_OK)
        return rc;
    MULTIGRID(backend, spgemm_numeric, &schur->scaling, &in->b->m, all_columns(&in->b->columns), &schur->scaled_b.own);
    extended_csr_update(&schur->scaled_b);
    MULTIGRID(backend, spgemm_numeric, &in->c->m, &schur->scaled_b.m, all_columns(&schur->scaled_b.columns),
              &schur->product);
    submatrix_update(schur->s, &schur->kept, schur->product.values);
    return replace_zero_diagonal(schur, err);
}

void schur_release(SchurComplement *schur)
{
    if (schur->diagonal_of_a)
        schur->in.a->backend->ops->blocks_destroy(schur->diagonal_of_a);
    schur->diagonal_of_a = NULL;
}
