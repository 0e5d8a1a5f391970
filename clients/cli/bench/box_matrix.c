/* The box's operator as a sparse matrix, assembled by probing. Nodes that are 2 * order + 1 apart along each axis
 * share no row, so one product gives the columns of all of them. */
#include "clients/cli/bench/box.h"

#include <stdlib.h>

typedef struct {
    int64_t first, count;
} Reach;

typedef struct {
    const Box *box;
    int64_t period;
    int64_t *row_start, *column;
    double *values;
    double *probes, *products; /* `period` vectors each: one for each phase along x */
} Prober;

/* Along one axis, the nodes that share an element with this one. */
static Reach reach_of(const Box *box, int64_t index)
{
    const int64_t first = index ? (index - 1) / box->order * box->order : 0;
    const int64_t last = index < box->side - 1 ? (index / box->order + 1) * box->order : index;
    return (Reach){first, last - first + 1};
}

static void reaches_of(const Box *box, int64_t node, Reach reach[3])
{
    for (int a = 0; a < 3; a++, node /= box->side)
        reach[a] = reach_of(box, node % box->side);
}

static void fill_probes(const Prober *p, int64_t y_phase, int64_t z_phase, double value)
{
    const int64_t side = p->box->side;
    for (int64_t z = z_phase; z < side; z += p->period)
        for (int64_t y = y_phase; y < side; y += p->period)
            for (int64_t x = 0; x < side; x++)
                p->probes[x % p->period * p->box->nodes + x + (y + z * side) * side] = value;
}

static void read_products(const Prober *p, int64_t y_phase, int64_t z_phase)
{
    const Box *box = p->box;
    for (int64_t row = 0; row < box->nodes; row++) {
        Reach reach[3];
        reaches_of(box, row, reach);
        const int64_t j = (y_phase + p->period - reach[1].first % p->period) % p->period;
        const int64_t k = (z_phase + p->period - reach[2].first % p->period) % p->period;
        for (int64_t i = 0; j < reach[1].count && k < reach[2].count && i < reach[0].count; i++) {
            const int64_t entry = p->row_start[row] + i + (j + k * reach[1].count) * reach[0].count;
            const int64_t x = reach[0].first + i;
            p->column[entry] = x + (reach[1].first + j + (reach[2].first + k) * box->side) * box->side;
            p->values[entry] = p->products[x % p->period * box->nodes + row];
        }
    }
}

static bool probe(Prober *p, kd_client *client, kd_matrix *matrix_free)
{
    const int64_t numbers = p->period * p->box->nodes;
    kd_buffer *buffer = NULL;
    bool ok = remote_check(kd_buffer_create(client, 2 * (size_t)numbers * sizeof(double), &buffer));
    p->probes = ok ? kd_buffer_data(buffer) : NULL;
    p->products = ok ? p->probes + numbers : NULL;
    for (int64_t phase = 0; ok && phase < p->period * p->period; phase++) {
        fill_probes(p, phase % p->period, phase / p->period, 1);
        ok = remote_check(kd_operator_apply(matrix_free, p->period, p->probes, p->products));
        fill_probes(p, phase % p->period, phase / p->period, 0);
        read_products(p, phase % p->period, phase / p->period);
    }
    kd_buffer_free(&buffer);
    return ok;
}

bool box_assemble(kd_client *client, const Box *box, kd_matrix *matrix_free, const char *options, kd_matrix **sparse,
                  int64_t *entries)
{
    Prober p = {.box = box, .period = 2 * box->order + 1};
    if (!RESIZE(p.row_start, box->nodes + 1))
        return false;
    for (int64_t row = 0; row < box->nodes; row++) {
        Reach reach[3];
        reaches_of(box, row, reach);
        p.row_start[row + 1] = p.row_start[row] + reach[0].count * reach[1].count * reach[2].count;
    }
    *entries = p.row_start[box->nodes];
    bool ok = *entries < INT32_MAX ||
              fail("the assembled matrix would have %.3g entries, which is too many", (double)*entries);
    ok = ok && RESIZE(p.column, *entries) && RESIZE(p.values, *entries) && probe(&p, client, matrix_free);
    const kd_matrix_desc desc = {KD_MATRIX_DESC_INIT, .index_type = KD_INT64,   .rows = box->nodes,
                                 .entries = *entries, .row_index = p.row_start, .column_index = p.column,
                                 .values = p.values};
    ok = ok && remote_check(kd_matrix_create(client, &desc, options, sparse));
    free(p.row_start);
    free(p.column);
    free(p.values);
    return ok;
}
