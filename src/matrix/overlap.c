#include "src/matrix/overlap.h"

#include "kernels/arithmetic.h"
#include "src/matrix/index_sort.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_AUTO_LAYERS = 3 };

/* A block of an off-rank row, and its position on its owner. */
typedef struct {
    int64_t row, column;
    int32_t owner, position;
} ExternalBlock;

/* The off-rank rows fetched so far, ascending, and their blocks. */
typedef struct {
    Arena arena;
    const Matrix *a;
    int32_t *boundary_row; /* of each own row, or -1 */
    int64_t *rows;
    ExternalBlock *external;
    int64_t row_count, external_count;
} OverlapBuilder;

/* The positions of a row's interior blocks, and of its boundary blocks. */
typedef struct {
    int32_t first[2], end[2];
} RowBlocks;

static RowBlocks blocks_of(const OverlapBuilder *b, int32_t row)
{
    const Assembly *local = &b->a->local;
    const int32_t listed = b->boundary_row[row], offset = (int32_t)local->interior_blocks;
    RowBlocks blocks = {{local->interior.host.row_start[row]}, {local->interior.host.row_start[row + 1]}};
    if (listed >= 0) {
        blocks.first[1] = offset + local->boundary.host.row_start[listed];
        blocks.end[1] = offset + local->boundary.host.row_start[listed + 1];
    }
    return blocks;
}

/* In the numbering of matrix_visit. */
static int32_t column_of(const Matrix *a, int32_t block)
{
    const int64_t outer = block - a->local.interior_blocks;
    return outer < 0 ? a->local.interior.host.column[block] : a->rows->rows + a->local.boundary.host.column[outer];
}

/* Lists the blocks of the rows that other ranks have asked for, each with the rank that asked; or only counts them. */
static int64_t list_requested_blocks(const OverlapBuilder *b, const ExchangePlan *plan, const int64_t *asked,
                                     ExternalBlock *external, int *requester)
{
    const Distribution *d = b->a->rows;
    int64_t count = 0;
    for (int64_t i = 0; i < plan->received; i++) {
        const RowBlocks blocks = blocks_of(b, local_row(d, asked[i]));
        for (int part = 0; part < 2; part++)
            for (int32_t k = blocks.first[part]; k < blocks.end[part]; k++, count++)
                if (external) {
                    external[count] =
                        (ExternalBlock){asked[i], matrix_global_column(b->a, column_of(b->a, k)), d->team->rank, k};
                    requester[count] = rank_holding(plan->receive_start, d->team->size, i);
                }
    }
    return count;
}

/* A longer copy of an array, which is dropped. */
static void *joined(Arena *arena, void *old, int64_t count, const void *more, int64_t more_count, size_t size)
{
    char *all = arena_host(arena, count + more_count, size);
    if (!all)
        return NULL;
    if (count)
        memcpy(all, old, (size_t)count * size);
    memcpy(all + count * size, more, (size_t)more_count * size);
    arena_drop(arena, old);
    return all;
}

static Status fetch_rows(OverlapBuilder *b, int64_t count, const int64_t *wanted, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = b->a->rows;
    Arena scratch = arena_on(b->a->backend);
    ExchangePlan plan, answers;
    int *owner;
    TRY(row_owners(&scratch, d, count, wanted, &owner, err));
    TRY(exchange_plan_create(&scratch, d->team, count, owner, &plan, err));
    const int64_t *asked = exchange_forward(&plan, &scratch, wanted, sizeof *wanted, err);
    TRY(asked ? STATUS_OK : err->status);
    const int64_t sent = list_requested_blocks(b, &plan, asked, NULL, NULL);
    ExternalBlock *external = HOST_ARRAY(&scratch, ExternalBlock, sent);
    int *requester = HOST_ARRAY(&scratch, int, sent);
    TRY(team_check(d->team, scratch.backend, err));
    list_requested_blocks(b, &plan, asked, external, requester);
    TRY(exchange_plan_create(&scratch, d->team, sent, requester, &answers, err));
    const ExternalBlock *arrived = exchange_forward(&answers, &scratch, external, sizeof *external, err);
    TRY(arrived ? STATUS_OK : err->status);

    b->rows = joined(&b->arena, b->rows, b->row_count, wanted, count, sizeof *wanted);
    b->external = joined(&b->arena, b->external, b->external_count, arrived, answers.received, sizeof *arrived);
    TRY(team_check(d->team, scratch.backend, err));
    b->row_count = sort_distinct(b->rows, b->row_count + count);
    b->external_count += answers.received;
done:
    arena_free(&scratch);
    return rc;
}

/* The next layer: the columns of the rows so far that are not yet rows themselves. */
static int64_t next_layer(const OverlapBuilder *b, int64_t *frontier)
{
    const Matrix *a = b->a;
    int64_t count = 0;
    for (int64_t k = 0; k < a->halo.ghosts + b->external_count; k++) {
        const int64_t column = k < a->halo.ghosts ? a->halo.global[k] : b->external[k - a->halo.ghosts].column;
        if (local_row(a->rows, column) < 0 && position_in(b->rows, (int32_t)b->row_count, column) < 0)
            frontier[count++] = column;
    }
    return sort_distinct(frontier, count);
}

/* The first layer gains most, but one dense row must not bring in the whole matrix. Further layers must be small. */
static bool affordable(const OverlapBuilder *b, int layer, int64_t frontier)
{
    enum { FEW_ROWS = 1000, SMALL_SHARE = 16 };
    const int64_t received = b->row_count + frontier;
    return received <= FEW_ROWS || received <= b->a->rows->rows / (layer ? SMALL_SHARE : 1);
}

static Status fetch_layers(OverlapBuilder *b, int layers, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = b->a;
    for (int layer = 0; layer < (layers == OVERLAP_AUTO ? MAX_AUTO_LAYERS : layers); layer++) {
        int64_t *frontier = HOST_ARRAY(&b->arena, int64_t, a->halo.ghosts + b->external_count);
        TRY(team_check(a->team, a->backend, err));
        const int64_t found = next_layer(b, frontier);
        const int64_t count = layers != OVERLAP_AUTO || affordable(b, layer, found) ? found : 0;
        if (!team_total(a->team, count))
            break;
        TRY(fetch_rows(b, count, frontier, err));
        arena_drop(&b->arena, frontier);
    }
done:
    return rc;
}

static Status fetch_all_rows(OverlapBuilder *b, Error *err)
{
    const Distribution *d = b->a->rows;
    const int64_t all = d->team->rank ? 0 : all_block_rows(d);
    int64_t *foreign = HOST_ARRAY(&b->arena, int64_t, all), count = 0;
    const Status rc = team_check(d->team, b->arena.backend, err);
    for (int64_t row = 0; rc == STATUS_OK && row < all; row++)
        if (local_row(d, row) < 0)
            foreign[count++] = row;
    return rc == STATUS_OK ? fetch_rows(b, count, foreign, err) : rc;
}

static Status index_boundary_rows(OverlapBuilder *b, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = b->a;
    matrix_fetch_pattern(a);
    b->boundary_row = HOST_ARRAY(&b->arena, int32_t, a->rows->rows);
    TRY(team_check(a->team, a->backend, err));
    memset(b->boundary_row, -1, (size_t)a->rows->rows * sizeof *b->boundary_row);
    for (int32_t listed = 0; listed < a->local.boundary.host.rows; listed++)
        b->boundary_row[a->local.boundary_rows[listed]] = listed;
done:
    return rc;
}

static int compare_blocks(const void *left, const void *right)
{
    const ExternalBlock *a = left, *b = right;
    return a->row != b->row ? (a->row > b->row) - (a->row < b->row) : (a->column > b->column) - (a->column < b->column);
}

/* Where everything goes in the overlap's matrix. */
typedef struct {
    int32_t rows;
    int64_t *global;
    int32_t *row_place; /* of the own rows, and then of the ghosts; -1 for a ghost outside the overlap */
    int32_t *row_start, *column;
    int32_t *own_place, *external_place;
} OverlapLayout;

static void place_rows(const OverlapBuilder *b, OverlapLayout *layout)
{
    const Matrix *a = b->a;
    for (int32_t row = 0, own = 0, received = 0; row < layout->rows; row++) {
        const bool is_own =
            received == b->row_count || (own < a->rows->rows && global_row(a->rows, own) < b->rows[received]);
        if (is_own)
            layout->row_place[own] = row;
        layout->global[row] = is_own ? global_row(a->rows, own++) : b->rows[received++];
    }
    for (int32_t ghost = 0; ghost < a->halo.ghosts; ghost++)
        layout->row_place[a->rows->rows + ghost] = position_in(layout->global, layout->rows, a->halo.global[ghost]);
}

/* Returns the row's end. Its ghosts are in the order of their owners, so the columns need sorting. */
static int32_t place_own_row(const OverlapBuilder *b, int32_t row, int32_t start, const OverlapLayout *layout)
{
    const RowBlocks blocks = blocks_of(b, row);
    int32_t end = start;
    for (int part = 0; part < 2; part++)
        for (int32_t k = blocks.first[part]; k < blocks.end[part]; k++) {
            layout->own_place[k] = layout->row_place[column_of(b->a, k)];
            if (layout->own_place[k] >= 0)
                layout->column[end++] = layout->own_place[k];
        }
    sort_columns(layout->column + start, end - start);
    for (int part = 0; part < 2; part++)
        for (int32_t k = blocks.first[part]; k < blocks.end[part]; k++)
            if (layout->own_place[k] >= 0)
                layout->own_place[k] = find_column(layout->column, start, end, layout->own_place[k]);
    return end;
}

/* Drops the off-rank blocks whose columns lie outside the overlap. */
static void place_blocks(OverlapBuilder *b, const OverlapLayout *layout)
{
    qsort(b->external, (size_t)b->external_count, sizeof *b->external, compare_blocks);
    int64_t next = 0, kept = 0;
    for (int32_t row = 0, own = 0, end = 0; row < layout->rows; layout->row_start[++row] = end) {
        if (own < b->a->rows->rows && layout->row_place[own] == row)
            end = place_own_row(b, own++, end, layout);
        for (; next < b->external_count && b->external[next].row == layout->global[row]; next++) {
            const int32_t column = position_in(layout->global, layout->rows, b->external[next].column);
            if (column < 0)
                continue;
            layout->external_place[kept] = end;
            b->external[kept++] = b->external[next];
            layout->column[end++] = column;
        }
    }
    b->external_count = kept;
}

static GatherMap places(Arena *arena, const int32_t *place, int64_t count, int width)
{
    return (GatherMap){.count = count, .width = width, .source = arena_share(arena, place, count, sizeof *place)};
}

static Status connect_rows(const OverlapBuilder *b, const OverlapLayout *layout, Arena *arena, Merger *out, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = b->a->rows;
    int32_t *place = HOST_ARRAY(arena, int32_t, b->row_count);
    TRY(team_check(d->team, arena->backend, err));
    TRY(halo_create(arena, d, (int32_t)b->row_count, b->rows, place, &out->halo, err));
    for (int32_t ghost = 0; ghost < b->row_count; ghost++)
        place[ghost] = position_in(layout->global, layout->rows, out->halo.global[ghost]);
    out->own = places(arena, layout->row_place, d->rows, d->block_size);
    out->received = places(arena, place, b->row_count, d->block_size);
done:
    return rc;
}

static Status connect_blocks(OverlapBuilder *b, const OverlapLayout *layout, Arena *arena, Overlapped *out, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = b->a;
    const int32_t count = (int32_t)b->external_count, area = a->rows->block_size * a->rows->block_size;
    int *owner = HOST_ARRAY(&b->arena, int, count);
    int32_t *position = HOST_ARRAY(&b->arena, int32_t, count), *place = HOST_ARRAY(arena, int32_t, count);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t k = 0; k < count; k++) {
        owner[k] = b->external[k].owner;
        position[k] = b->external[k].position;
    }
    TRY(halo_of_items(arena, a->team, area, count, owner, position, &out->blocks.halo, &out->send_indices, err));
    for (int32_t k = 0; k < count; k++)
        place[k] = layout->external_place[out->blocks.halo.plan.order[k]];
    out->own_block_place = layout->own_place;
    out->received_block_place = place;
    out->blocks.own = places(arena, layout->own_place, a->local.blocks, area);
    out->blocks.received = places(arena, place, count, area);
done:
    return rc;
}

/* Indices have 32 bits, and so do the counts of MPI. */
static Status check_size(const OverlapBuilder *b, Error *err)
{
    const int64_t n = b->a->rows->block_size;
    if (b->a->local.blocks + b->external_count < INT32_MAX && b->external_count * n * n < INT32_MAX &&
        (b->a->rows->rows + b->row_count) * n < INT32_MAX)
        return STATUS_OK;
    return fail(err, STATUS_NO_MEMORY,
                "rank %d cannot hold an overlap of %" PRId64 " rows; lower ilu.overlap or schwarz.overlap",
                b->a->team->rank, b->row_count * client_block_size(b->a->rows));
}

Status overlap_create(const Matrix *a, int layers, Arena *arena, Overlapped *out, Error *err)
{
    Status rc = STATUS_OK;
    OverlapBuilder b = {.arena = arena_on(a->backend), .a = a};
    *out = (Overlapped){0};
    if (!layers || a->team->size == 1)
        return STATUS_OK;
    TRY(index_boundary_rows(&b, err));
    TRY(layers == OVERLAP_ALL_ON_FIRST_RANK ? fetch_all_rows(&b, err) : fetch_layers(&b, layers, err));
    if (!team_total(a->team, b.row_count))
        goto done;
    TRY(team_agree(a->team, check_size(&b, err), err));
    const int64_t rows = a->rows->rows + b.row_count, n = a->rows->block_size;
    OverlapLayout layout = {.rows = (int32_t)rows,
                            .global = HOST_ARRAY(arena, int64_t, rows),
                            .row_place = HOST_ARRAY(arena, int32_t, (int64_t)a->rows->rows + a->halo.ghosts),
                            .row_start = HOST_ARRAY(arena, int32_t, rows + 1),
                            .column = HOST_ARRAY(arena, int32_t, a->local.blocks + b.external_count),
                            .own_place = HOST_ARRAY(arena, int32_t, a->local.blocks),
                            .external_place = HOST_ARRAY(&b.arena, int32_t, b.external_count)};
    TRY(team_check(a->team, a->backend, err));
    place_rows(&b, &layout);
    place_blocks(&b, &layout);
    TRY(connect_rows(&b, &layout, arena, &out->rows, err));
    TRY(connect_blocks(&b, &layout, arena, out, err));
    out->global = layout.global;
    out->matrix.host = (Pattern){layout.rows, (int)n, layout.row_start, layout.column};
    share_pattern(arena, &out->matrix);
    out->matrix.values = arena_device(arena, layout.row_start[rows] * n * n, sizeof(double));
    out->r = DEVICE_ARRAY(arena, double, rows *n);
    out->z = DEVICE_ARRAY(arena, double, rows *n);
    TRY(team_check(a->team, a->backend, err));
done:
    arena_free(&b.arena);
    return rc;
}

static void merge(Merger *merger, const double *own, double *all)
{
    Backend *backend = merger->halo.backend;
    halo_begin(&merger->halo, own);
    backend->ops->scatter(backend, &merger->own, own, all);
    halo_end(&merger->halo);
    backend->ops->scatter(backend, &merger->received, merger->halo.incoming, all);
}

void overlap_refresh(Overlapped *overlap, const Matrix *a)
{
    merge(&overlap->blocks, a->local.interior.values, overlap->matrix.values);
}

void overlap_extend(Overlapped *overlap, const double *x, double *extended) { merge(&overlap->rows, x, extended); }

void overlap_restrict(const Overlapped *overlap, const double *extended, double *x)
{
    Backend *backend = overlap->rows.halo.backend;
    backend->ops->gather(backend, &overlap->rows.own, extended, false, x);
}

void overlap_solve(Overlapped *overlap, LinearOperator local, const double *r, double *z)
{
    if (!overlap->matrix.values) {
        linear_operator_apply(local, r, z);
        return;
    }
    overlap_extend(overlap, r, overlap->r);
    linear_operator_apply(local, overlap->r, overlap->z);
    overlap_restrict(overlap, overlap->z, z);
}

Status overlap_extend_weights(const Overlapped *overlap, const float *weights, Arena *arena, float **extended,
                              Error *err)
{
    Status rc = STATUS_OK;
    const ExchangePlan *plan = &overlap->blocks.halo.plan;
    float *sent = HOST_ARRAY(arena, float, plan->received), *received = HOST_ARRAY(arena, float, plan->sent);
    float *all = *extended = HOST_ARRAY(arena, float, overlap->matrix.host.row_start[overlap->matrix.host.rows]);
    TRY(team_check(plan->team, arena->backend, err));
    for (int64_t k = 0; k < plan->received; k++)
        sent[k] = weights[overlap->send_indices[k]];
    TRY(exchange_back(plan, arena->backend, sent, sizeof *sent, received, err));
    for (int64_t k = 0; k < plan->sent; k++)
        all[overlap->received_block_place[k]] = received[plan->order[k]];
    for (int64_t k = 0; k < overlap->blocks.own.count; k++)
        if (overlap->own_block_place[k] >= 0)
            all[overlap->own_block_place[k]] = weights[k];
done:
    return rc;
}
