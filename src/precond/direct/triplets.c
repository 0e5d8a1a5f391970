#include "src/precond/direct/triplets.h"

#include "kernels/arithmetic.h"

#include <float.h>
#include <inttypes.h>

/* Relative to a row's couplings. The refinement removes a smaller asymmetry in its first step. */
static const double SYMMETRY_TOLERANCE = 256 * DBL_EPSILON;

typedef struct {
    const Matrix *a;
    BlockPosition *positions;
} Listing;

static void list_block(void *context, int32_t block, int32_t row, int32_t column)
{
    const Listing *listing = context;
    listing->positions[block] =
        (BlockPosition){(int32_t)global_row(listing->a->rows, row), (int32_t)matrix_global_column(listing->a, column)};
}

Status triplets_create(Arena *arena, const Matrix *a, Triplets *out, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t rows = all_block_rows(a->rows) * client_block_size(a->rows);
    if (rows * a->rows->parts >= INT32_MAX)
        return fail(err, STATUS_NO_MEMORY, "pc=direct takes at most %d rows, and the matrix has %" PRId64,
                    (INT32_MAX - 1) / a->rows->parts, rows);
    *out = (Triplets){.a = a, .n = (int32_t)rows};
    Listing listing = {a, HOST_ARRAY(arena, BlockPosition, a->local.blocks)};
    int *first_rank = a->team->rank ? HOST_ARRAY(arena, int, a->local.blocks) : NULL;
    if (!arena->failed)
        matrix_visit(a, list_block, &listing);
    TRY(team_check(a->team, a->backend, err));
    TRY(exchange_plan_create(arena, a->team, a->local.blocks, first_rank, &out->to_first, err));
    out->blocks = exchange_forward(&out->to_first, arena, listing.positions, sizeof(BlockPosition), err);
    TRY(out->blocks ? STATUS_OK : err->status);
    arena_drop(arena, first_rank);
    if (out->blocks != listing.positions)
        arena_drop(arena, listing.positions);
done:
    return rc;
}

/* Of one row and its column, for a pseudo-random v: (A - A^T) v in each part, and (|A| + |A^T|) v off the diagonal. */
typedef struct {
    double v, skew[2], size;
    int32_t row_blocks, column_blocks; /* counted in the first row of each block */
} RowSums;

/* A complex entry x + iy is stored as the block [x -y; y x]. */
static inline double part_of(const double *block, int side, int parts, int i, int j, int part)
{
    return block[(parts * i + part) * side + parts * j];
}

EVERYWHERE void sum_rows(int side, int parts, const Triplets *t, const double *values, RowSums *sums)
{
    const int size = side / parts;
    for (int32_t i = 0; i < t->n; i++)
        sums[i].v = 0.5 + (double)(scrambled(i) >> 12) * 0x1p-53;
    for (int64_t k = 0; k < t->to_first.received; k++) {
        RowSums *rows = sums + (int64_t)t->blocks[k].row * size, *columns = sums + (int64_t)t->blocks[k].column * size;
        rows->row_blocks++;
        columns->column_blocks++;
        for (int i = 0; i < size; i++)
            for (int j = 0; j < size; j++)
                for (int part = 0; part < parts && rows + i != columns + j; part++) {
                    const double value = part_of(values + k * side * side, side, parts, i, j, part);
                    rows[i].skew[part] += value * columns[j].v;
                    columns[j].skew[part] -= value * rows[i].v;
                    rows[i].size += fabs(value) * columns[j].v;
                    columns[j].size += fabs(value) * rows[i].v;
                }
    }
}

static TripletForm form_of(const Triplets *t, const RowSums *sums)
{
    TripletForm form = {.symmetric = true};
    const double dense = 10 * sqrt((double)all_block_rows(t->a->rows));
    for (const RowSums *row = sums; row < sums + t->n; row++) {
        form.symmetric &= fabs(row->skew[0]) + fabs(row->skew[1]) <= SYMMETRY_TOLERANCE * row->size;
        form.symmetric &= isfinite(row->size);
        form.has_dense_rows |= row->row_blocks > dense || row->column_blocks > dense;
    }
    return form;
}

static bool is_zero(const double *numbers, int count)
{
    while (count && numbers[count - 1] == 0)
        count--;
    return !count;
}

/* A matrix stores its whole diagonal. Where the equations are out of order, those zeros would join unrelated rows once
 * the large entries have been permuted to the diagonal, and fill the factors. Counts only, unless `writes`. */
EVERYWHERE void list_entries(int side, int parts, Triplets *t, const double *values, const RowSums *sums, bool writes)
{
    const int size = side / parts;
    int64_t count = 0;
    t->form.zero_diagonals = 0;
    for (int64_t k = 0; k < t->to_first.received; k++) {
        const double *block = values + k * side * side;
        const int32_t row = t->blocks[k].row * size, column = t->blocks[k].column * size;
        if (row == column && sums[row].row_blocks > 1 && is_zero(block, side * side)) {
            t->form.zero_diagonals += scrambled(row + 1);
            continue;
        }
        for (int i = 0; i < size; i++)
            for (int j = 0; j < size && (!t->form.symmetric || column + j <= row + i); j++, count++)
                for (int part = 0; writes && part < parts; part++) {
                    t->row[count] = row + i + 1;
                    t->column[count] = column + j + 1;
                    t->values[count * parts + part] = part_of(block, side, parts, i, j, part);
                }
    }
    t->form.count = count;
}

EVERYWHERE void refill(int side, int parts, Arena *arena, Triplets *t, const double *values, RowSums *sums)
{
    const int64_t capacity = t->values ? t->form.count : -1;
    sum_rows(side, parts, t, values, sums);
    t->form = form_of(t, sums);
    list_entries(side, parts, t, values, sums, false);
    if (t->form.count != capacity) {
        arena_drop(arena, t->row);
        arena_drop(arena, t->column);
        arena_drop(arena, t->values);
        t->row = HOST_UNINIT(arena, int32_t, t->form.count);
        t->column = HOST_UNINIT(arena, int32_t, t->form.count);
        t->values = HOST_UNINIT(arena, double, parts * t->form.count);
    }
    if (t->values)
        list_entries(side, parts, t, values, sums, true);
}

Status triplets_update(Arena *arena, Triplets *t, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = t->a;
    const size_t block_bytes = sizeof(double) * a->rows->block_size * a->rows->block_size;
    Arena scratch = arena_on(a->backend);
    const double *own = matrix_host_values(a, &scratch);
    RowSums *sums = HOST_ARRAY(&scratch, RowSums, a->team->rank ? 0 : t->n);
    TRY(team_check(a->team, a->backend, err));
    const double *values = exchange_forward(&t->to_first, &scratch, own, block_bytes, err);
    TRY(values ? STATUS_OK : err->status);
    if (a->team->rank == 0 && a->rows->block_size == 1) /* as constants, the loops over a block vanish */
        refill(1, 1, arena, t, values, sums);
    else if (a->team->rank == 0)
        refill(a->rows->block_size, a->rows->parts, arena, t, values, sums);
    TRY(team_check(a->team, a->backend, err));
    MPI_Bcast(&t->form, sizeof t->form, MPI_BYTE, 0, a->team->comm);
done:
    arena_free(&scratch);
    return rc;
}
