/* Between pressures, a well's term is a dense square over its cells. It is taken as u v^T / sum(v), with its row sums
 * u and its column sums v. That is exact for a well with one pressure, and for any well when all its cells move alike.
 */
#include "src/precond/cpr_wells.h"

#include "src/matrix/assembly.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A well and one of its cells. */
typedef struct {
    int32_t cell, well;
    int32_t entry; /* of the wells' entries, until the links are merged */
    double v;
} Link;

typedef struct {
    Arena scratch;
    const WellEntries *entries;
    int n;
    int32_t cells, wells, count;
    const double *to_cells, *from_cells; /* the term is to_cells^T from_cells */
    double *left, *right;                /* for each entry */
    double *to_sums, *from_sums;         /* of their products, for each unknown of the wells */
    Link *links;
    double *u; /* for each link, before `left` is applied: a number for each equation of the cell */
} Terms;

static double *weights_of_entries(Terms *t, const double *weights)
{
    Backend *backend = t->scratch.backend;
    const int32_t count = t->entries->count;
    const GatherMap map = {count, 1, .source = arena_share(&t->scratch, t->entries->row, count, sizeof(int32_t))};
    double *gathered = DEVICE_ARRAY(&t->scratch, double, count);
    if (gathered)
        backend->ops->gather(backend, &map, weights, false, gathered);
    return arena_download(&t->scratch, gathered, count, sizeof *gathered);
}

static void sum_over_cells(const Team *team, const WellEntries *entries, const double *factor, const double *weights,
                           double *sums)
{
    for (int32_t e = 0; e < entries->count; e++)
        sums[entries->unknown[e]] += factor[e] * weights[e];
    MPI_Allreduce(MPI_IN_PLACE, sums, entries->shared, MPI_DOUBLE, MPI_SUM, team->comm);
}

static int compare_links(const void *left, const void *right)
{
    const Link *a = left, *b = right;
    return a->cell != b->cell ? a->cell - b->cell : a->entry - b->entry;
}

/* In the order of cells, and then of wells, whose entries are consecutive. */
static void list_links(Terms *t)
{
    const WellEntries *entries = t->entries;
    for (int32_t e = 0; e < entries->count; e++) {
        t->wells += !e || entries->well[e] != entries->well[e - 1];
        t->links[e] = (Link){entries->row[e] / t->n, t->wells - 1, e, 0};
    }
    qsort(t->links, (size_t)entries->count, sizeof *t->links, compare_links);
    for (int32_t k = 0; k < entries->count; k++) {
        const Link next = t->links[k];
        const int32_t e = next.entry, unknown = entries->unknown[e];
        if (!t->count || t->links[t->count - 1].cell != next.cell || t->links[t->count - 1].well != next.well)
            t->links[t->count++] = next;
        t->links[t->count - 1].v += t->to_sums[unknown] * t->from_cells[e] * t->right[e];
        t->u[(int64_t)(t->count - 1) * t->n + entries->row[e] % t->n] += t->to_cells[e] * t->from_sums[unknown];
    }
}

typedef struct {
    int32_t length, next;
    double sum, size; /* of v, and of its magnitudes */
} WellRow;

/* Where v nearly cancels, as under pressure control, it makes no mean, and the well loses its links. A change of
 * control thus changes the pattern, and the levels are chosen anew. */
static void unlink_wells_without_mean(Terms *t, WellRow *of_well)
{
    const int32_t count = t->count;
    const int64_t n = t->n;
    for (int32_t k = 0; k < count; k++) {
        of_well[t->links[k].well].sum += t->links[k].v;
        of_well[t->links[k].well].size += fabs(t->links[k].v);
    }
    t->count = 0;
    for (int32_t k = 0; k < count; k++) {
        WellRow *row = &of_well[t->links[k].well];
        if (fabs(row->sum) <= 0.5 * row->size)
            continue;
        row->length++;
        memmove(t->u + t->count * n, t->u + k * n, sizeof *t->u * n);
        t->links[t->count++] = t->links[k];
    }
}

static void lay_out(Terms *t, PressureWells *out)
{
    const int64_t entries = 2 * (int64_t)t->count + t->wells, most_rows = (int64_t)t->count + t->wells, n = t->n;
    int32_t *start = HOST_ARRAY(&out->arena, int32_t, most_rows + 1),
            *column = HOST_ARRAY(&out->arena, int32_t, entries);
    int32_t *row_of = HOST_ARRAY(&out->arena, int32_t, most_rows), rows = 0;
    double *values = HOST_ARRAY(&t->scratch, double, entries *n);
    WellRow *of_well = HOST_ARRAY(&t->scratch, WellRow, t->wells);
    if (out->arena.failed || t->scratch.failed)
        return;
    unlink_wells_without_mean(t, of_well);
    for (int32_t k = 0; k < t->count; k++) {
        const Link *link = &t->links[k];
        if (!k || link->cell != link[-1].cell)
            row_of[rows++] = link->cell;
        start[rows] = k + 1;
    }
    for (int32_t well = 0; well < t->wells; well++, rows++) {
        WellRow *row = &of_well[well];
        const int32_t diagonal = (row->next = start[rows]) + row->length;
        start[rows + 1] = diagonal + 1;
        row_of[rows] = column[diagonal] = t->cells + well;
        values[diagonal * n] = row->length ? row->sum : 1;
    }
    for (int32_t k = 0; k < t->count; k++) {
        const Link *link = &t->links[k];
        const int32_t mirrored = of_well[link->well].next++;
        column[k] = t->cells + link->well;
        column[mirrored] = link->cell;
        values[mirrored * n] = -link->v;
        for (int r = 0; r < n; r++)
            values[k * n + r] = -t->u[k * n + r];
    }
    out->unknowns = t->wells;
    out->row_of = row_of;
    out->part = (LocalMatrix){.host = {rows, 1, start, column},
                              .row_of = arena_share(&out->arena, row_of, rows, sizeof *row_of),
                              .values = arena_upload(&out->arena, values, entries * n, sizeof *values)};
    share_pattern(&out->arena, &out->part);
}

static bool same_pattern(const PressureWells *a, const PressureWells *b)
{
    const Pattern *p = &a->part.host, *q = &b->part.host;
    if (p->rows != q->rows || !p->rows)
        return p->rows == q->rows;
    return !memcmp(a->row_of, b->row_of, sizeof(int32_t) * p->rows) &&
           !memcmp(p->row_start + 1, q->row_start + 1, sizeof(int32_t) * p->rows) &&
           !memcmp(p->column, q->column, sizeof(int32_t) * p->row_start[p->rows]);
}

static Status build(PressureWells *out, const Distribution *rows, const WellEntries *entries, bool transposed,
                    const double *left, const double *right, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = out->arena.backend;
    Terms t = {.scratch = arena_on(backend),
               .entries = entries,
               .n = rows->block_size,
               .cells = rows->rows,
               .to_cells = transposed ? entries->e : entries->b,
               .from_cells = transposed ? entries->b : entries->e};
    t.left = weights_of_entries(&t, left);
    t.right = weights_of_entries(&t, right);
    t.to_sums = HOST_ARRAY(&t.scratch, double, entries->unknowns);
    t.from_sums = HOST_ARRAY(&t.scratch, double, entries->unknowns);
    t.links = HOST_ARRAY(&t.scratch, Link, entries->count);
    t.u = HOST_ARRAY(&t.scratch, double, entries->count);
    TRY(team_check(rows->team, backend, err));
    sum_over_cells(rows->team, entries, t.to_cells, t.left, t.to_sums);
    sum_over_cells(rows->team, entries, t.from_cells, t.right, t.from_sums);
    list_links(&t);
    lay_out(&t, out);
    TRY(team_check(rows->team, backend, err));
done:
    arena_free(&t.scratch);
    return rc;
}

Status pressure_wells_update(PressureWells *out, const Distribution *rows, const Wells *wells, bool transposed,
                             const double *left, const double *right, bool *moved, Error *err)
{
    Status rc = STATUS_OK;
    PressureWells fresh = {.arena = arena_on(rows->arena.backend)};
    if (wells)
        TRY(build(&fresh, rows, wells_entries(wells), transposed, left, right, err));
    *moved = team_total(rows->team, !same_pattern(out, &fresh));
    const PressureWells old = *out;
    *out = fresh;
    fresh = old;
done:
    arena_free(&fresh.arena);
    return rc;
}
