/* One pass checks the entries, and sorted CSR or BSR on one rank needs no more. The other steps are taken only where
 * that pass calls for them: sending entries to their rows' owners, sorting them, and splitting off other ranks'
 * columns. */
#include "src/matrix/assembly.h"

#include "kernels/cancellation.h"
#include "kernels/csr.h"
#include "src/matrix/entry_sort.h"
#include "src/matrix/index_sort.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Matrix *a;
    const MatrixShape *shape;
    Arena scratch;
    EntryCheck check; /* its entries' columns and its row_start are in the matrix's arena */
    EntryStatus status;
} Assembler;

static int32_t segments(const Assembler *s) { return segments_of(s->check.entries.count, s->check.entries.segment); }

static Status check_entries(Assembler *s, Error *err)
{
    Backend *backend = s->a->backend;
    s->check.status = DEVICE_ARRAY(&s->scratch, EntryStatus, 1);
    s->check.foreign = s->a->team->size > 1 ? DEVICE_ARRAY(&s->scratch, int32_t, segments(s) + 1) : NULL;
    ASSEMBLY_STEP(backend, check_entries, segments(s), &s->check);
    if (backend->failure == BACKEND_OK)
        backend->ops->copy(backend, &s->status, s->check.status, sizeof s->status);
    return team_check(s->a->team, backend, err);
}

static Status refuse_index(const Assembler *s, Error *err)
{
    const EntryIndices *x = &s->check.entries;
    const int32_t e = INT32_MAX - s->status.first_bad;
    const int64_t low = x->base, high = s->check.frame.dimension - 1 + low;
    const int64_t column = entries_fetch_index(s->a->backend, x, x->column, e);
    const int64_t row = x->row ? entries_fetch_index(s->a->backend, x, x->row, e) : low;
    const bool bad_row = row < low || row > high;
    const char *unit = s->shape->entry_size > 1 ? "block " : "", *kind = bad_row ? "row" : "column";
    return fail(err, STATUS_BAD_INPUT,
                "entry %" PRId64 " has %s%s %" PRId64 ", which is out of range: %s%ss run from %" PRId64 " to %" PRId64,
                s->a->first_entry + e + low, unit, kind, bad_row ? row : column, unit, kind, low, high);
}

static Status take_entries(Assembler *s, const MatrixEntries *given, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t rows = s->check.frame.dimension;
    if (given->row_start && (given->first_row < 0 || given->row_count > rows - given->first_row))
        rc = fail(err, STATUS_BAD_INPUT,
                  "there are pointers for %" PRId64 " rows from row %" PRId64 " on, but only %" PRId64 " rows in all",
                  given->row_count, given->first_row + s->shape->index_base, rows);
    else
        rc = entries_copy(&s->scratch, &s->a->arena, s->shape, given, &s->check.entries, err);
    TRY(team_agree(s->a->team, rc, err));
    TRY(check_entries(s, err));
    TRY(team_agree(s->a->team, s->status.first_bad ? refuse_index(s, err) : STATUS_OK, err));
done:
    return rc;
}

static Status plan_entry_exchange(Matrix *a, const MatrixShape *shape, const Coo *coo, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    /* Neighbouring entries mostly share a row, which is then looked up once. */
    int64_t *run_row = HOST_ARRAY(&scratch, int64_t, coo->count), runs = 0;
    int *run_owner, *owner = HOST_ARRAY(&scratch, int, coo->count);
    TRY(team_check(a->team, a->backend, err));
    for (int64_t e = 0; e < coo->count && not_cancelled(e); e++) {
        const int64_t row = (coo->row[e] - shape->index_base) / (shape->block_size / shape->entry_size);
        if (!runs || run_row[runs - 1] != row)
            run_row[runs++] = row;
        owner[e] = (int)(runs - 1);
    }
    TRY(row_owners(&scratch, a->rows, runs, run_row, &run_owner, err));
    for (int64_t e = 0; e < coo->count; e++)
        owner[e] = run_owner[owner[e]];
    TRY(exchange_plan_create(&a->arena, a->team, coo->count, owner, &a->entry_plan, err));
done:
    arena_free(&scratch);
    return rc;
}

/* Through the host, as MPI does. */
static Status send_to_owners(Assembler *s, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *a = s->a;
    Arena on_host = arena_on(a->backend);
    Coo coo;
    TRY(team_agree(a->team, entries_expand(&on_host, &s->check.entries, &coo, err), err));
    arena_drop(&s->scratch, s->check.entries.row);
    arena_drop(&a->arena, s->check.entries.column);
    TRY(plan_entry_exchange(a, s->shape, &coo, err));
    MatrixEntries own = {.count = a->entry_plan.received};
    own.row = exchange_forward(&a->entry_plan, &on_host, coo.row, sizeof *coo.row, err);
    arena_drop(&on_host, coo.row);
    own.column = own.row ? exchange_forward(&a->entry_plan, &on_host, coo.column, sizeof *coo.column, err) : NULL;
    arena_drop(&on_host, coo.column);
    TRY(own.column ? take_entries(s, &own, err) : err->status);
done:
    arena_free(&on_host);
    return rc;
}

/* Builds the halo, and replaces each foreign entry's column by its ghost. */
static Status number_ghosts(Matrix *a, ForeignEntry *foreign, int32_t count, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    int64_t *wanted = HOST_ARRAY(&scratch, int64_t, count);
    int32_t *place = HOST_ARRAY(&scratch, int32_t, count);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t k = 0; k < count; k++)
        wanted[k] = foreign[k].column;
    const int32_t ghosts = (int32_t)sort_distinct(wanted, count);
    if (((int64_t)a->rows->rows + ghosts) * a->rows->block_size >= INT32_MAX)
        rc = fail(err, STATUS_NO_MEMORY, "rank %d would need more than %d columns; use more ranks", a->team->rank,
                  INT32_MAX - 1);
    TRY(team_agree(a->team, rc, err));
    TRY(halo_create(&a->arena, a->rows, ghosts, wanted, place, &a->halo, err));
    for (int32_t k = 0; k < count && not_cancelled(k); k++)
        foreign[k].column = place[position_in(wanted, ghosts, foreign[k].column)];
done:
    arena_free(&scratch);
    return rc;
}

static int by_column(const void *left, const void *right)
{
    const int64_t a = ((const ForeignEntry *)left)->column, b = ((const ForeignEntry *)right)->column;
    return (a > b) - (a < b);
}

/* On the host, since it is small. `order` is where its blocks' entries go on the device. */
static void build_boundary(Assembler *s, ForeignEntry *foreign, int32_t count, int32_t *order)
{
    Matrix *a = s->a;
    int32_t rows = 0;
    for (int32_t k = 0; k < count; k++)
        rows += !k || foreign[k].row != foreign[k - 1].row;
    int32_t *start = HOST_ARRAY(&a->arena, int32_t, (int64_t)rows + 1), *row_of = HOST_ARRAY(&a->arena, int32_t, rows);
    int32_t *column = HOST_ARRAY(&a->arena, int32_t, count), *entry = HOST_ARRAY(&s->scratch, int32_t, count);
    if (a->backend->failure != BACKEND_OK)
        return;
    for (int32_t listed = 0, end = 0; listed < rows && not_cancelled(listed); start[++listed] = end) {
        for (row_of[listed] = foreign[end].row; end < count && foreign[end].row == row_of[listed];)
            end++;
        /* Ghosts are numbered by owner first. */
        qsort(foreign + start[listed], (size_t)(end - start[listed]), sizeof *foreign, by_column);
    }
    for (int32_t k = 0; k < count; k++) {
        column[k] = (int32_t)foreign[k].column;
        entry[k] = foreign[k].entry;
    }
    a->local.boundary_rows = row_of;
    a->local.boundary.host = (Pattern){rows, a->rows->block_size, start, column};
    a->local.boundary.row_of = arena_share(&a->arena, row_of, rows, sizeof *row_of);
    share_pattern(&a->arena, &a->local.boundary);
    a->backend->ops->copy(a->backend, order, entry, (size_t)count * sizeof *entry);
}

/* The boundary's blocks move behind the interior's, and so do their sources. */
static void reorder_map(Matrix *a, int width, const int32_t *order)
{
    GatherMap *map = &a->local.map;
    if (!map->source) {
        map->source = order;
        return;
    }
    const SourceCopy copy = {width, order, map->source, DEVICE_UNINIT(&a->arena, int32_t, map->count)};
    ASSEMBLY_STEP(a->backend, copy_sources, (int32_t)a->local.blocks, &copy);
    arena_drop(&a->arena, copy.from);
    arena_drop(&a->arena, order);
    map->source = copy.to;
}

/* From entries that are in order, to the interior and boundary parts. */
static Status split(Assembler *s, int ratio, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *a = s->a;
    Backend *backend = a->backend;
    const EntryIndices *x = &s->check.entries;
    const int32_t count = s->check.foreign ? (int32_t)scan_lengths(backend, segments(s), s->check.foreign) : 0;
    TRY(team_check(a->team, backend, err));
    a->local.interior_blocks = x->count - count;
    Placement placement = {*x, s->check.frame.rows, s->check.foreign, s->check.row_start,
                           .foreign = DEVICE_UNINIT(&s->scratch, ForeignEntry, count)};
    const int32_t *column = x->column;
    if (count || !x->narrow || x->base || a->team->size > 1) {
        column = placement.column = DEVICE_UNINIT(&a->arena, int32_t, a->local.interior_blocks);
        placement.order = count ? DEVICE_UNINIT(&a->arena, int32_t, x->count) : NULL;
        ASSEMBLY_STEP(backend, place_entries, segments(s), &placement);
        arena_drop(&a->arena, x->column);
    }
    LocalMatrix *interior = &a->local.interior;
    interior->device = (Pattern){a->rows->rows, a->rows->block_size, s->check.row_start, column};
    interior->host = backend->is_gpu ? (Pattern){a->rows->rows, a->rows->block_size, NULL, NULL} : interior->device;

    ForeignEntry *foreign = arena_download(&s->scratch, placement.foreign, count, sizeof *foreign);
    TRY(number_ghosts(a, foreign, count, err));
    build_boundary(s, foreign, count, count ? placement.order + a->local.interior_blocks : NULL);
    if (count && !is_cancelled())
        reorder_map(a, ratio * ratio, placement.order);
done:
    return rc;
}

Status matrix_assemble(Matrix *a, const MatrixShape *shape, const MatrixEntries *entries, Error *err)
{
    Status rc = STATUS_OK;
    const int ratio = shape->block_size / shape->entry_size;
    Assembler s = {a, shape, arena_on(a->backend),
                   .check.frame = {owned_rows(a->rows), all_block_rows(a->rows) * ratio, ratio}};
    EntryFrame *frame = &s.check.frame;
    GatherMap *map = &a->local.map;
    a->first_entry = entries->first;
    a->index_base = shape->index_base;
    if (frame->rows.list)
        frame->rows.list = arena_share(&s.scratch, frame->rows.list, frame->rows.count, sizeof(int64_t));
    s.check.row_start = DEVICE_ARRAY(&a->arena, int32_t, (int64_t)frame->rows.count + 1);

    TRY(take_entries(&s, entries, err));
    if (team_total(a->team, s.status.misplaced))
        TRY(send_to_owners(&s, err));
    else
        TRY(exchange_plan_create(&a->arena, a->team, entries->count, NULL, &a->entry_plan, err));
    const bool unordered = s.status.unordered || ratio > 1 || s.check.entries.count < frame->rows.count;
    if (unordered)
        entries_sort(&s.scratch, &a->arena, frame, &s.check.entries, map);
    *frame = (EntryFrame){frame->rows, all_block_rows(a->rows), 1};
    if (team_total(a->team, unordered))
        TRY(check_entries(&s, err));

    a->local.blocks = s.check.entries.count;
    map->count = a->local.blocks * ratio * ratio;
    map->width = shape->entry_size * shape->entry_size;
    map->transposed_size = shape->column_major && shape->entry_size > 1 ? shape->entry_size : 0;
    map->complex_block_size = shape->is_complex ? shape->block_size : 0;
    TRY(split(&s, ratio, err));
    a->local.interior.values = DEVICE_ARRAY(&a->arena, double, gather_result_size(map));
    TRY(team_check(a->team, a->backend, err));
    a->local.boundary.values =
        a->local.interior.values + a->local.interior_blocks * a->rows->block_size * a->rows->block_size;
done:
    arena_free(&s.scratch);
    return rc;
}

Status matrix_create(Backend *backend, const Distribution *rows, const MatrixShape *shape, const MatrixEntries *entries,
                     Matrix **out, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *a = matrix_object(backend, rows, sizeof *a);
    TRY(team_check(rows->team, backend, err));
    TRY(matrix_assemble(a, shape, entries, err));
    *out = a;
    a = NULL;
done:
    matrix_destroy(&a);
    return rc;
}
