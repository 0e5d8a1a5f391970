#include "src/matrix/well_entries.h"

#include "kernels/arithmetic.h"

#include <inttypes.h>

/* One well's part of the input. */
typedef struct {
    int64_t number;
    int size;
    int32_t perforations;
    const int64_t *cells;
    const double *b, *c, *d;
} Well;

typedef struct {
    const Distribution *rows;
    const WellsInput *input;
    Error *err;
} WellSource;

/* False past the last well. `well` starts with the number -1. */
static bool next_well(const WellSource *source, Well *well)
{
    const WellsInput *in = source->input;
    const int64_t number = well->number + 1, size = well->size,
                  values = size * well->perforations * source->rows->block_size;
    if (number == in->count)
        return false;
    if (number == 0)
        *well = (Well){0, in->sizes[0], in->perforation_counts[0], in->cells, in->b, in->c, in->d};
    else
        *well = (Well){
            number,           in->sizes[number], in->perforation_counts[number], well->cells + well->perforations,
            well->b + values, well->c + values,  well->d + size * size};
    return true;
}

#define FOR_EACH_WELL(well, source) for (Well well = {.number = -1}; next_well(source, &(well));)

static Status check_sizes(const WellSource *source)
{
    const WellsInput *in = source->input;
    double perforations = 0, couplings = 0, squares = 0;
    for (int64_t w = 0; w < in->count; w++) {
        const int64_t number = w + source->rows->index_base;
        if (in->sizes[w] < 1 || in->sizes[w] > MAX_BLOCK)
            return fail(source->err, STATUS_BAD_INPUT, "well %" PRId64 " has %d unknowns; it can have 1 to %d", number,
                        in->sizes[w], MAX_BLOCK);
        if (in->perforation_counts[w] < 0)
            return fail(source->err, STATUS_BAD_INPUT, "well %" PRId64 " has %d perforations", number,
                        in->perforation_counts[w]);
        perforations += in->perforation_counts[w];
        couplings += (double)in->perforation_counts[w] * in->sizes[w] * source->rows->block_size;
        squares += in->sizes[w] * in->sizes[w];
    }
    if (perforations != (double)in->perforations || couplings != (double)in->coupling_values ||
        squares != (double)in->d_values)
        return fail(source->err, STATUS_BAD_INPUT,
                    "the wells need %.0f cells, %.0f values of B and of C, and %.0f of D, but have %" PRId64
                    ", %" PRId64 " and %" PRId64,
                    perforations, couplings, squares, in->perforations, in->coupling_values, in->d_values);
    return STATUS_OK;
}

static bool all_finite(const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static Status check_well(const WellSource *source, const Well *well)
{
    const Distribution *d = source->rows;
    const int64_t low = d->index_base, high = all_block_rows(d) - 1 + low, number = well->number + low;
    const int64_t block = (int64_t)well->size * d->block_size;
    for (int64_t p = 0; p < well->perforations; p++) {
        if (well->cells[p] < low || well->cells[p] > high)
            return fail(source->err, STATUS_BAD_INPUT,
                        "perforation %" PRId64 " of well %" PRId64 " has cell %" PRId64
                        ", which is out of range: cells run from %" PRId64 " to %" PRId64,
                        p + low, number, well->cells[p], low, high);
        const bool bad_b = !all_finite(well->b + p * block, block);
        if (bad_b || !all_finite(well->c + p * block, block))
            return fail(source->err, STATUS_NOT_FINITE,
                        "%s is not finite (NaN or infinity) in perforation %" PRId64 " of well %" PRId64,
                        bad_b ? "B" : "C", p + low, number);
    }
    if (!all_finite(well->d, (int64_t)well->size * well->size))
        return fail(source->err, STATUS_NOT_FINITE, "D is not finite (NaN or infinity) in well %" PRId64, number);
    return STATUS_OK;
}

/* Or -1 on another rank. */
static int32_t local_cell(const Distribution *d, int64_t cell) { return local_row(d, cell - d->index_base); }

static int64_t local_perforations(const Distribution *d, const Well *well)
{
    int64_t count = 0;
    for (int32_t p = 0; p < well->perforations; p++)
        count += local_cell(d, well->cells[p]) >= 0;
    return count;
}

/* Of element (i, j) in one of the input's blocks. */
static int64_t place_in_block(const WellSource *source, int64_t rows, int64_t columns, int64_t i, int64_t j)
{
    return source->input->column_major ? j * rows + i : i * columns + j;
}

/* `workspace` holds two of the well's blocks of D. */
static Status append_well(const WellSource *source, const Well *well, int32_t first_unknown, double *workspace,
                          WellEntries *out)
{
    const int m = well->size, n = source->rows->block_size;
    const int64_t number = well->number + source->rows->index_base;
    const int32_t first_entry = out->count;
    double *inverse = workspace + (int64_t)m * m, scale[MAX_BLOCK];
    int pivot[MAX_BLOCK];
    for (int e = 0; e < m * m; e++)
        workspace[e] = well->d[place_in_block(source, m, m, e / m, e % m)];
    if (!block_invert(m, workspace, inverse, scale, pivot))
        return fail(source->err, STATUS_BAD_INPUT, "D is singular in well %" PRId64, number);
    for (int64_t p = 0; p < well->perforations; p++) {
        const int32_t cell = local_cell(source->rows, well->cells[p]);
        const double *b = well->b + p * m * n, *c = well->c + p * m * n;
        for (int e = 0; cell >= 0 && e < m * n; e++) {
            const int i = e / n, j = e % n, at = out->count++;
            out->well[at] = (int32_t)well->number;
            out->unknown[at] = first_unknown + i;
            out->row[at] = cell * n + j;
            out->b[at] = b[place_in_block(source, m, n, i, j)];
            for (int k = 0; k < m; k++)
                out->e[at] += inverse[i * m + k] * c[place_in_block(source, m, n, k, j)];
        }
    }
    if (!all_finite(out->e + first_entry, out->count - first_entry))
        return fail(source->err, STATUS_NOT_FINITE, "inv(D) C overflows in well %" PRId64, number);
    return STATUS_OK;
}

/* `ranks` tells for each well how many it reaches into. */
static Status append_wells(const WellSource *source, const int *ranks, double *workspace, WellEntries *out)
{
    Status rc = STATUS_OK;
    FOR_EACH_WELL(well, source) { out->shared += ranks[well.number] > 1 ? well.size : 0; }
    int32_t next_shared = 0;
    out->unknowns = out->shared;
    FOR_EACH_WELL(well, source)
    {
        int32_t *next = ranks[well.number] > 1 ? &next_shared : &out->unknowns;
        if (local_perforations(source->rows, &well))
            TRY(append_well(source, &well, *next, workspace, out));
        *next += well.size;
    }
done:
    return rc;
}

Status well_entries_list(const Distribution *rows, const WellsInput *input, Arena *arena, WellEntries *entries,
                         Error *err)
{
    Status rc = STATUS_OK;
    const WellSource source = {rows, input, err};
    int64_t count = 0, largest = 0;
    TRY(check_sizes(&source));
    int *ranks = HOST_ARRAY(arena, int, input->count);
    TRY(team_check(rows->team, arena->backend, err));
    FOR_EACH_WELL(well, &source)
    {
        TRY(check_well(&source, &well));
        const int64_t own = local_perforations(rows, &well);
        ranks[well.number] = own > 0;
        count += own * well.size * rows->block_size;
        largest = well.size > largest ? well.size : largest;
    }
    MPI_Allreduce(MPI_IN_PLACE, ranks, (int)input->count, MPI_INT, MPI_SUM, rows->team->comm);
    *entries = (WellEntries){.well = HOST_ARRAY(arena, int32_t, count),
                             .unknown = HOST_ARRAY(arena, int32_t, count),
                             .row = HOST_ARRAY(arena, int32_t, count),
                             .b = HOST_ARRAY(arena, double, count),
                             .e = HOST_ARRAY(arena, double, count)};
    double *workspace = arena_host(arena, 2 * largest * largest, sizeof *workspace);
    TRY(team_check(rows->team, arena->backend, err));
    TRY(team_agree(rows->team, append_wells(&source, ranks, workspace, entries), err));
done:
    return rc;
}
