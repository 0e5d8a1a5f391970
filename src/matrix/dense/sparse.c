/* A sparse matrix of any shape, as CSR on the ranks that have its rows. */
#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "kernels/dense_arithmetic.h"
#include "kernels/plan/sorting.h"
#include "src/matrix/dense/parts.h"
#include "src/matrix/entries.h"
#include "src/matrix/exchange.h"
#include "src/matrix/index_sort.h"

#include <inttypes.h>

/* Where each of the client's values goes. */
typedef struct ValueMap {
    ExchangePlan plan;
    int64_t first_entry, entry_values;
    int32_t *place; /* of each value that arrives */
} ValueMap;

typedef struct {
    int32_t row, column; /* the row is local */
} Position;

static Status check_indices(const DenseShape *shape, const MatrixShape *given, const Coo *entries, int64_t first,
                            Error *err)
{
    const int64_t base = given->index_base, rows = shape->rows / given->entry_size;
    const int64_t columns = shape->columns / given->entry_size;
    for (int64_t k = 0; k < entries->count; k++) {
        const int64_t row = entries->row[k], column = entries->column[k];
        if (row < base || row >= rows + base || column < base || column >= columns + base)
            return fail(err, STATUS_BAD_INPUT,
                        "entry %" PRId64 " is in row %" PRId64 ", column %" PRId64 ", outside the %" PRId64
                        " x %" PRId64 " that count from %" PRId64,
                        first + k + base, row, column, rows, columns, base);
    }
    return STATUS_OK;
}

/* Sends the position of each value to the rank that has its row. */
static Status send_positions(DenseWork *w, const DenseMatrix *a, const MatrixShape *given, const Coo *entries,
                             const Position **arrived)
{
    ValueMap *map = a->sparse->map;
    const int64_t side = given->entry_size, count = entries->count * side * side;
    int64_t *starts = HOST_ARRAY(&w->arena, int64_t, w->team->size + 1);
    Position *positions = HOST_ARRAY(&w->arena, Position, count);
    int *owners = HOST_ARRAY(&w->arena, int, count);
    Status rc;
    TRY(dense_check(w));
    for (int rank = 0; rank <= w->team->size; rank++)
        starts[rank] = dense_share(&a->shape, rank).first;
    for (int64_t k = 0; k < count; k++) {
        const int64_t entry = k / (side * side), slow = k / side % side, fast = k % side;
        const int64_t row = (entries->row[entry] - given->index_base) * side + (given->column_major ? fast : slow);
        const int64_t column =
            (entries->column[entry] - given->index_base) * side + (given->column_major ? slow : fast);
        owners[k] = rank_holding(starts, w->team->size, row);
        positions[k] = (Position){(int32_t)(row - starts[owners[k]]), (int32_t)column};
    }
    TRY(exchange_plan_create(&a->sparse->arena, w->team, count, owners, &map->plan, w->err));
    if (!(*arrived = exchange_forward(&map->plan, &w->arena, positions, sizeof *positions, w->err)))
        rc = w->err->status;
done:
    return rc;
}

/* Sorts the positions into CSR, and merges duplicates. */
static void build_pattern(DenseWork *w, DenseMatrix *a, const Position *positions)
{
    SparsePart *sparse = a->sparse;
    const int32_t rows = a->values.local.rows, count = (int32_t)sparse->map->plan.received;
    int32_t *place = sparse->map->place = HOST_ARRAY(&sparse->arena, int32_t, count);
    int32_t *start = HOST_ARRAY(&w->arena, int32_t, rows + 1L), *first = HOST_ARRAY(&w->arena, int32_t, rows + 2L);
    int32_t *row_of = HOST_ARRAY(&w->arena, int32_t, count), *order = HOST_ARRAY(&w->arena, int32_t, count);
    int32_t *column = HOST_ARRAY(&w->arena, int32_t, count), distinct = 0;
    if (!place || !column)
        return;
    for (int32_t k = 0; k < count; k++)
        row_of[k] = positions[k].row;
    sort_by_key(count, NULL, row_of, rows, first, order);
    for (int32_t row = 0; row < rows && not_cancelled(row); start[++row] = distinct) {
        const int32_t *entries = order + first[row], length = first[row + 1] - first[row];
        for (int32_t k = 0; k < length; k++)
            column[distinct + k] = positions[entries[k]].column;
        distinct += (int32_t)sort_columns(column + distinct, length);
        for (int32_t k = 0; k < length; k++)
            place[entries[k]] = find_column(column, start[row], distinct, positions[entries[k]].column);
    }
    sparse->rows = (SparseRows){.rows = rows,
                                .columns = a->shape.columns,
                                .entries = distinct,
                                .row_start = arena_upload(&sparse->arena, start, rows + 1L, sizeof *start),
                                .column = arena_upload(&sparse->arena, column, distinct, sizeof *column),
                                .values = arena_device(&sparse->arena, distinct, number_bytes(a->shape.type))};
}

static Status check_values(DenseWork *w, const ValueMap *map, NumberType type, const void *values)
{
    for (int64_t k = 0; k < map->plan.sent; k++) {
        const Scalar value = scalar_at(values, type, k);
        if (!isfinite(value.re) || !isfinite(value.im))
            return fail(w->err, STATUS_NOT_FINITE, "entry %" PRId64 " of the matrix is not finite",
                        map->first_entry + k / map->entry_values + w->index_base);
    }
    return STATUS_OK;
}

/* Returns the largest part, which is not finite if a sum is not. */
static double add_up(const ValueMap *map, NumberType type, const void *arrived, void *sums)
{
    double largest = 0;
    for (int64_t k = 0; k < map->plan.received; k++) {
        const Scalar term = scalar_at(arrived, type, k), before = scalar_at(sums, type, map->place[k]);
        store_scalar(sums, type, map->place[k], (Scalar){before.re + term.re, before.im + term.im});
        const Scalar sum = scalar_at(sums, type, map->place[k]);
        largest = isfinite(sum.re) && isfinite(sum.im) ? fmax(largest, fmax(fabs(sum.re), fabs(sum.im))) : INFINITY;
    }
    return largest;
}

Status dense_update_sparse(DenseWork *w, DenseMatrix *a, const void *values)
{
    const ValueMap *map = a->sparse->map;
    const SparseRows *rows = &a->sparse->rows;
    const size_t size = number_bytes(a->shape.type);
    void *sums = arena_host(&w->arena, rows->entries, size);
    Status rc;
    TRY(dense_check(w));
    TRY(team_agree(w->team, check_values(w, map, a->shape.type, values), w->err));
    const void *arrived = exchange_forward(&map->plan, &w->arena, values, size, w->err);
    if (!arrived)
        return w->err->status;
    const double largest = team_max(w->team, add_up(map, a->shape.type, arrived, sums));
    if (!isfinite(largest))
        return fail(w->err, STATUS_NOT_FINITE, "the sum of some repeated entries overflows");
    w->backend->ops->copy(w->backend, (void *)rows->values, sums, rows->entries * size);
    a->largest = largest;
    rc = dense_check(w);
done:
    return rc;
}

Status dense_create_sparse(DenseWork *w, const DenseShape *shape, const MatrixShape *given,
                           const MatrixEntries *entries, const void *values, DenseMatrix **out)
{
    const RowRange mine = dense_share(shape, w->team->rank);
    const Position *positions;
    DenseMatrix *a;
    Status rc;
    TRY(team_agree(w->team, NEW_ARRAY(a, 1, w->err), w->err));
    a->shape = *shape;
    a->values = (LocalRows){mine.first, dense_view(NULL, shape->type, mine.count, shape->columns)};
    if ((a->sparse = arena_object(w->backend, sizeof *a->sparse)))
        a->sparse->map = HOST_ARRAY(&a->sparse->arena, ValueMap, 1);
    TRY(dense_check(w));
    Coo coo;
    TRY(team_agree(w->team, entries_to_coo(&w->arena, given, entries, &coo, w->err), w->err));
    TRY(team_agree(w->team, check_indices(shape, given, &coo, entries->first, w->err), w->err));
    a->sparse->map->first_entry = entries->first;
    a->sparse->map->entry_values = (int64_t)given->entry_size * given->entry_size;
    TRY(send_positions(w, a, given, &coo, &positions));
    build_pattern(w, a, positions);
    TRY(dense_update_sparse(w, a, values));
    *out = a;
    a = NULL;
done:
    dense_destroy(a);
    return rc;
}
