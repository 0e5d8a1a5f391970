#include "kernels/rowwise/multigrid.h"
#include "kernels/aggregation.h"
#include "kernels/batch.h"
#include "kernels/cpu/cpu.h"

#include <sys/param.h>

MULTIGRID_KERNELS(CPU_ROW_KERNEL)

/* SpGEMM is Gustavson's algorithm. The rows of b are short and of any length, so that a loop over each would mostly end
 * in a mispredicted branch. They are therefore copied into one list, a whole vector at a time, and added from there.
 * That is done in groups whose loads come first, since many virtual machines let no load pass a store whose address is
 * still unknown. */
enum { VECTOR = 4, GROUP = 8, MAX_PRODUCTS = 1024 };

typedef struct {
    int32_t k, k_end, e, e_end; /* the entries of a's row, and of a row of b, that are left */
    double factor;
} ProductCursor;

typedef struct {
    int32_t column[MAX_PRODUCTS + VECTOR + GROUP];
    double value[MAX_PRODUCTS + VECTOR + GROUP];
} Products;

EVERYWHERE ProductCursor first_product(const Csr *a, int32_t i)
{
    return (ProductCursor){a->start[i], a->start[i + 1], 0, 0, 0};
}

EVERYWHERE bool has_products(const ProductCursor *at) { return at->k < at->k_end || at->e < at->e_end; }

/* Returns how many it has listed. They are followed by a group of zeros in the column `spare`. */
EVERYWHERE int next_products(const Csr *a, const Csr *b, int32_t spare, ProductCursor *at, Products *restrict list)
{
    int count = 0;
    while (count < MAX_PRODUCTS) {
        if (at->e >= at->e_end) {
            if (at->k == at->k_end)
                break;
            at->e = b->start[a->column[at->k]];
            at->e_end = b->start[a->column[at->k] + 1];
            at->factor = a->values[at->k];
            at->k++;
        }
        const int32_t e = at->e, taken = at->e_end - e < VECTOR ? at->e_end - e : VECTOR;
        if (e <= b->nnz - VECTOR) {
            memcpy(list->column + count, b->column + e, VECTOR * sizeof(int32_t));
            double values[VECTOR];
            for (int v = 0; v < VECTOR; v++)
                values[v] = multiply_unfused(at->factor, b->values[e + v]);
            memcpy(list->value + count, values, sizeof values);
        } else {
            for (int v = 0; v < taken; v++) {
                list->column[count + v] = b->column[e + v];
                list->value[count + v] = multiply_unfused(at->factor, b->values[e + v]);
            }
        }
        at->e += taken;
        count += taken;
    }
    for (int g = 0; g < GROUP; g++)
        list->column[count + g] = spare;
    memset(list->value + count, 0, GROUP * sizeof(double));
    return count;
}

/* Sorts distinct columns. A short list is ranked by counting, which vectorises; it is padded for that. */
static void store_sorted(int32_t *restrict list, int32_t length, int32_t *restrict sorted)
{
    enum { MAX_RANKED = 256 };
    if (length > MAX_RANKED) {
        memcpy(sorted, list, length * sizeof *list);
        sort_ascending(sorted, length);
        return;
    }
    for (int v = 0; v < VECTOR; v++)
        list[length + v] = INT32_MAX;
    typedef int32_t Vector __attribute__((vector_size(VECTOR * sizeof(int32_t))));
    for (int32_t first = 0; first < length; first += VECTOR) {
        Vector own, rank = {0};
        memcpy(&own, list + first, sizeof own);
        for (int32_t other = 0; other < length; other++)
            rank -= list[other] < own;
        for (int v = 0; v < VECTOR; v++)
            if (rank[v] < length)
                sorted[rank[v]] = own[v];
    }
}

/* A row of the product, scattered. Both arrays have a spare column after the last. */
typedef struct {
    int32_t columns;
    double *sums;   /* zero between rows */
    int32_t *marks; /* i + 1 where row i has an entry */
} Accumulator;

/* Adds up row i of a b. With `lists`, also puts its columns in `list`, and returns how many there are. */
EVERYWHERE int32_t accumulate(bool lists, const Csr *a, const Csr *b, int32_t i, Accumulator row, int32_t *list)
{
    Products products;
    int32_t length = 0;
    if (lists)
        row.marks[row.columns] = i + 1;
    for (ProductCursor at = first_product(a, i); has_products(&at);)
        for (int p = 0, count = next_products(a, b, row.columns, &at, &products); p < count; p += GROUP) {
            int32_t column[GROUP], is_new[GROUP];
            memcpy(column, products.column + p, sizeof column);
            for (int g = 0; g < GROUP; g++)
                row.sums[column[g]] += products.value[p + g];
            for (int g = 0; lists && g < GROUP; g++) {
                is_new[g] = row.marks[column[g]] != i + 1;
                row.marks[column[g]] = i + 1;
            }
            for (int g = 0; lists && g < GROUP; g++) {
                list[length] = column[g];
                length += is_new[g];
            }
        }
    return length;
}

EVERYWHERE void take_sums(Accumulator row, const Csr *c, int32_t i)
{
    FOR_ENTRIES (k, *c, i) {
        const int32_t column = c->column[k];
        c->values[k] = row.sums[column];
        row.sums[column] = 0;
    }
}

/* Moves the first `used` nonzeros of `c` from one arena to another, with room for `nnz`. */
static void move_nonzeros(Arena *from, Arena *to, Csr *c, int32_t used, int64_t nnz)
{
    const Csr old = *c;
    csr_reserve(to, c, nnz);
    if (to->backend->failure == BACKEND_OK && used) {
        memcpy(c->column, old.column, used * sizeof *c->column);
        memcpy(c->values, old.values, used * sizeof *c->values);
    }
    arena_drop(from, old.column);
    arena_drop(from, old.values);
}

/* One pass, into arrays that grow: counting first would take two thirds as long again. */
static Csr spgemm(Backend *backend, Arena *arena, const Csr *left, const Csr *right, int32_t columns)
{
    const Csr a = *left, b = *right;
    Arena scratch = arena_on(backend);
    const Accumulator row = {columns, HOST_ARRAY(&scratch, double, (int64_t)columns + 1),
                             HOST_ARRAY(&scratch, int32_t, (int64_t)columns + 1)};
    int32_t *list = HOST_UNINIT(&scratch, int32_t, (int64_t)columns + VECTOR), used = 0;
    Csr c = csr_begin(arena, a.rows);
    csr_reserve(&scratch, &c, a.nnz);
    for (int32_t i = 0; backend->failure == BACKEND_OK && i < a.rows && not_cancelled(i); i++) {
        const int32_t length = accumulate(true, &a, &b, i, row, list);
        const int64_t needed = (int64_t)used + length;
        if (needed > c.nnz)
            move_nonzeros(&scratch, &scratch, &c, used, MAX(needed, MIN(needed + needed / 2, INT32_MAX - 1)));
        if (backend->failure != BACKEND_OK)
            break;
        store_sorted(list, length, c.column + used);
        c.start[i + 1] = used += length;
        take_sums(row, &c, i);
    }
    move_nonzeros(&scratch, arena, &c, used, used);
    arena_free(&scratch);
    return c;
}

static void spgemm_numeric(Backend *backend, const Csr *left, const Csr *right, int32_t columns, const Csr *c)
{
    const Csr a = *left, b = *right;
    Arena scratch = arena_on(backend);
    const Accumulator row = {columns, HOST_ARRAY(&scratch, double, (int64_t)columns + 1), NULL};
    for (int32_t i = 0; backend->failure == BACKEND_OK && i < a.rows && not_cancelled(i); i++) {
        accumulate(false, &a, &b, i, row, NULL);
        take_sums(row, c, i);
    }
    arena_free(&scratch);
}

/* A loop over rows of a few entries, such as P's, would mostly end in a mispredicted branch. So they are padded. */
EVERYWHERE void sum_short_rows(bool fp32, const ScaledCsr *m, const double *x, int32_t first, int rows,
                               double *restrict sums)
{
    const int32_t *start = m->m.start + first, *column = m->m.column;
    for (int r = 0; r < rows; r++) {
        const int32_t begin = start[r], length = start[r + 1] - begin;
        double sum = 0;
        if (length == 0 || length > VECTOR) {
            for (int32_t k = begin; k < begin + length; k++)
                sum += number_at(m->values, fp32, k) * x[column[k]];
        } else {
            static const double counts[VECTOR + 1][VECTOR] = {{0}, {1}, {1, 1}, {1, 1, 1}, {1, 1, 1, 1}};
            static const int8_t offsets[VECTOR + 1][VECTOR] = {{0}, {0}, {0, 1}, {0, 1, 2}, {0, 1, 2, 3}};
            sum = number_at(m->values, fp32, begin) * x[column[begin]];
            for (int v = 1; v < VECTOR; v++) {
                const int32_t k = begin + offsets[length][v];
                sum += counts[length][v] * number_at(m->values, fp32, k) * x[column[k]];
            }
        }
        sums[r] = sum;
    }
}

EVERYWHERE void add_pair(bool fp32, const void *values, const int32_t *column, int64_t k, const double *x, double *even,
                         double *odd)
{
    *even += number_at(values, fp32, k) * x[column[k]];
    *odd += number_at(values, fp32, k + 1) * x[column[k + 1]];
}

EVERYWHERE void sum_long_rows(bool fp32, const ScaledCsr *m, const double *x, int32_t first, int rows,
                              double *restrict sums)
{
    const int32_t *start = m->m.start + first, *column = m->m.column;
    for (int r = 0; r < rows; r++) {
        double even = 0, odd = 0;
        int64_t k = start[r];
        prefetch_entries(column, m->values, fp32, k);
        while (k + ENTRIES_IN_LINE <= start[r + 1]) {
            for (int e = 0; e < ENTRIES_IN_LINE; e += 2, k += 2)
                add_pair(fp32, m->values, column, k, x, &even, &odd);
            prefetch_entries(column, m->values, fp32, k);
        }
        for (; k + 1 < start[r + 1]; k += 2)
            add_pair(fp32, m->values, column, k, x, &even, &odd);
        if (k < start[r + 1])
            even += number_at(m->values, fp32, k) * x[column[k]];
        sums[r] = even + odd;
    }
}

/* A range of rows for one vector after another, so that its entries stay in the cache. */
EVERYWHERE void spmv_rows(bool fp32, const ScaledCsr *m, int vectors, const SpmvArgs *arguments)
{
    enum { ROWS = 256 };
    double sums[ROWS];
    for (int32_t first = 0, rows; first < m->m.rows; first += rows) {
        rows = m->m.rows - first < ROWS ? m->m.rows - first : ROWS;
        for (int c = 0; c < vectors; c++) {
            const SpmvArgs s = arguments[c];
            if (m->m.nnz <= (int64_t)VECTOR * m->m.rows)
                sum_short_rows(fp32, m, s.x, first, rows, sums);
            else
                sum_long_rows(fp32, m, s.x, first, rows, sums);
            for (int32_t r = 0; r < rows; r++)
                s.out[first + r] = s.gamma * sums[r] + axpby_terms(&s, m->remainder, first + r);
        }
    }
}

static void multiply_vectors(Backend *backend, const ScaledCsr *matrix, int vectors, const SpmvArgs *arguments)
{
    const ScaledCsr m = *matrix;
    if (backend->failure != BACKEND_OK || is_cancelled())
        return;
    if (m.fp32)
        spmv_rows(true, &m, vectors, arguments);
    else
        spmv_rows(false, &m, vectors, arguments);
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *s) { multiply_vectors(backend, m, 1, s); }

void cpu_spmm_axpby(Backend *backend, const ScaledCsr *m, const SpmmArgs *s)
{
    SpmvArgs each[MAX_BATCH];
    for (int c = 0; c < s->vectors.count; c++)
        each[c] = (SpmvArgs){s->vectors.in[c], s->b[c], s->alpha, s->beta, s->gamma, s->vectors.out[c]};
    multiply_vectors(backend, m, s->vectors.count, each);
}

const MultigridOps cpu_multigrid_ops = {MULTIGRID_KERNELS(ROW_KERNEL_ENTRY) spgemm, spgemm_numeric, spmv_axpby,
                                        cpu_aggregation_ops};
