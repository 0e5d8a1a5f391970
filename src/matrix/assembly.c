#include "src/matrix/assembly.h"

#include "kernels/cancellation.h"
#include "kernels/plan/sorting.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each row's distinct columns, ascending, with the ghosts at the end; and which entries belong to it. */
typedef struct {
    int32_t *entry_start, *entry;
    int64_t *start;
    int32_t *column;
    int32_t *mark; /* for each column: a marker for the current row */
} RowLists;

static int compare_columns(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) - (*(const int32_t *)a < *(const int32_t *)b);
}

void sort_columns(int32_t *column, int64_t count)
{
    enum { SHORT_ROW = 48 };
    if (count > SHORT_ROW) {
        qsort(column, (size_t)count, sizeof *column, compare_columns);
        return;
    }
    for (int64_t i = 1, j; i < count; i++) {
        const int32_t moving = column[i];
        for (j = i; j > 0 && column[j - 1] > moving; j--)
            column[j] = column[j - 1];
        column[j] = moving;
    }
}

static void list_rows(const LocalEntries *entries, RowLists *rows)
{
    sort_by_key(entries->count, NULL, entries->row, entries->rows, rows->entry_start, rows->entry);
    int64_t count = 0;
    for (int32_t row = 0; row < entries->rows && not_cancelled(row); rows->start[++row] = count) {
        for (int32_t k = rows->entry_start[row]; k <= rows->entry_start[row + 1]; k++) {
            const int32_t column = k < rows->entry_start[row + 1] ? entries->column[rows->entry[k]] : row;
            if (rows->mark[column] != row + 1)
                rows->column[count++] = column;
            rows->mark[column] = row + 1;
        }
        sort_columns(rows->column + rows->start[row], count - rows->start[row]);
    }
}

void share_pattern(Arena *arena, LocalMatrix *a)
{
    a->device = a->host;
    a->device.row_start = arena_share(arena, a->host.row_start, (int64_t)a->host.rows + 1, sizeof(int32_t));
    a->device.column = arena_share(arena, a->host.column, a->host.row_start[a->host.rows], sizeof(int32_t));
}

void assemble_sorted(Arena *arena, const SortedRows *rows, Assembly *out)
{
    int32_t boundary_rows = 0;
    *out = (Assembly){.blocks = rows->start[rows->count]};
    for (int32_t row = 0; row < rows->count; row++) {
        boundary_rows += rows->column[rows->start[row + 1] - 1] >= rows->count;
        for (int64_t k = rows->start[row]; k < rows->start[row + 1]; k++)
            out->interior_blocks += rows->column[k] < rows->count;
    }
    int32_t *start = HOST_ARRAY(arena, int32_t, (int64_t)rows->count + 1);
    int32_t *boundary_start = HOST_ARRAY(arena, int32_t, (int64_t)boundary_rows + 1);
    int32_t *row_of = HOST_ARRAY(arena, int32_t, boundary_rows), *column = HOST_ARRAY(arena, int32_t, out->blocks);
    if (arena->failed)
        return;
    const int32_t first_boundary = (int32_t)out->interior_blocks;
    for (int32_t row = 0, inner = 0, outer = first_boundary, listed = 0; row < rows->count; start[++row] = inner) {
        for (int64_t k = rows->start[row]; k < rows->start[row + 1]; k++) {
            const int32_t c = rows->column[k], at = c < rows->count ? inner++ : outer++;
            column[at] = c < rows->count ? c : c - rows->count;
        }
        if (outer - first_boundary > boundary_start[listed]) {
            row_of[listed] = row;
            boundary_start[++listed] = outer - first_boundary;
        }
    }
    out->interior.host = (Pattern){rows->count, rows->block_size, start, column};
    out->boundary.host = (Pattern){boundary_rows, rows->block_size, boundary_start, column + first_boundary};
    out->boundary_rows = row_of;
    out->boundary.row_of = arena_share(arena, row_of, boundary_rows, sizeof *row_of);
    share_pattern(arena, &out->interior);
    share_pattern(arena, &out->boundary);
}

/* Replaces each entry's column by the position of its block. */
static void locate_entries(const LocalEntries *entries, const RowLists *rows, int32_t first_boundary)
{
    for (int32_t row = 0, inner = 0, outer = first_boundary; row < entries->rows && not_cancelled(row); row++) {
        for (int64_t k = rows->start[row]; k < rows->start[row + 1]; k++)
            rows->mark[rows->column[k]] = rows->column[k] < entries->rows ? inner++ : outer++;
        for (int32_t k = rows->entry_start[row]; k < rows->entry_start[row + 1]; k++)
            entries->column[rows->entry[k]] = rows->mark[entries->column[rows->entry[k]]];
    }
}

static void split(Arena *arena, const LocalEntries *entries, const RowLists *rows, Assembly *out)
{
    const int stored_size = entries->block_size * (entries->is_complex ? 2 : 1);
    assemble_sorted(arena, &(SortedRows){entries->rows, stored_size, rows->start, rows->column}, out);
    locate_entries(entries, rows, (int32_t)out->interior_blocks);
}

static int64_t item_of(const LocalEntries *entries, int32_t e)
{
    const int64_t block = entries->column[e];
    return entries->element ? block * entries->block_size * entries->block_size + entries->element[e] : block;
}

static void build_map(Arena *arena, Arena *scratch, const LocalEntries *entries, int64_t blocks, GatherMap *map)
{
    map->width = entries->entry_size * entries->entry_size;
    map->count = blocks * entries->block_size * entries->block_size / map->width;
    map->complex_block_size = entries->is_complex ? entries->block_size : 0;
    bool in_order = map->count == entries->count;
    for (int32_t e = 0; in_order && e < entries->count; e++)
        in_order = item_of(entries, e) == e;
    if (in_order)
        return;

    int32_t *source = HOST_ARRAY(scratch, int32_t, map->count), duplicated = 0, duplicates = 0;
    for (int32_t e = 0; source && e < entries->count && not_cancelled(e); e++) {
        const int32_t times = ++source[item_of(entries, e)];
        duplicated += times == 2;
        duplicates += times == 2 ? 2 : times > 2;
    }
    int32_t *duplicate_start = HOST_ARRAY(scratch, int32_t, (int64_t)duplicated + 2);
    int32_t *duplicate_source = HOST_ARRAY(scratch, int32_t, duplicates);
    if (scratch->failed || !source)
        return;
    /* duplicate_start[k + 1] is list k's beginning here, and moves to its end as the list fills. */
    for (int64_t item = 0, k = 0; item < map->count; item++) {
        const int32_t times = source[item];
        source[item] = times > 1 ? (int32_t)(-2 - k) : -1;
        if (times > 1) {
            duplicate_start[k + 2] = duplicate_start[k + 1] + times;
            k++;
        }
    }
    for (int32_t e = 0; e < entries->count && not_cancelled(e); e++) {
        int32_t *code = &source[item_of(entries, e)];
        if (*code < -1)
            duplicate_source[duplicate_start[-1 - *code]++] = e;
        else
            *code = e;
    }
    map->source = arena_upload(arena, source, map->count, sizeof *source);
    map->duplicate_start = arena_upload(arena, duplicate_start, (int64_t)duplicated + 1, sizeof *duplicate_start);
    map->duplicate_source = arena_upload(arena, duplicate_source, duplicates, sizeof *duplicate_source);
}

bool assemble(Arena *arena, const LocalEntries *entries, Assembly *assembly)
{
    Arena scratch = arena_on(arena->backend);
    RowLists rows = {.entry_start = HOST_ARRAY(&scratch, int32_t, (int64_t)entries->rows + 2),
                     .entry = HOST_ARRAY(&scratch, int32_t, entries->count),
                     .start = HOST_ARRAY(&scratch, int64_t, (int64_t)entries->rows + 1),
                     .column = HOST_ARRAY(&scratch, int32_t, (int64_t)entries->count + entries->rows),
                     .mark = HOST_ARRAY(&scratch, int32_t, (int64_t)entries->rows + entries->ghosts)};
    *assembly = (Assembly){0};
    if (!scratch.failed)
        list_rows(entries, &rows);
    bool ok = !scratch.failed && !is_cancelled();
    if (ok) {
        assembly->blocks = rows.start[entries->rows];
        ok = assembly->blocks < INT32_MAX;
        if (ok)
            split(arena, entries, &rows, assembly);
        else
            backend_fail(arena->backend, BACKEND_NO_MEMORY,
                         "a rank would hold %" PRId64 " blocks, and the limit is %d; use more ranks", assembly->blocks,
                         INT32_MAX - 1);
    }
    arena_free(&scratch);
    if (ok && !arena->failed && !is_cancelled())
        build_map(arena, &scratch, entries, assembly->blocks, &assembly->map);
    ok = ok && !arena->failed && !scratch.failed && !is_cancelled();
    arena_free(&scratch);
    return ok;
}
