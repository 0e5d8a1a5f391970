/* Distributed CSR matrices, of scalars or blocks, on the device. Each rank owns a consecutive range of rows, and one of
 * columns.
 *
 * Calls that take an Error are collective. The others leave a failure with the back end, and do nothing after one. */
#ifndef PRECOND_AMG_DIST_CSR_H
#define PRECOND_AMG_DIST_CSR_H

#include "kernels/aggregation.h"
#include "src/matrix/halo.h"

#define MULTIGRID(backend, call, ...) (backend)->ops->multigrid->call(backend, __VA_ARGS__)

typedef struct {
    const Team *team;
    const int64_t *offsets; /* of each rank's range, and the end */
    Columns host, device;
} ColumnMap;

/* The numbers that a vector has for each column. */
static inline int csr_column_width(const Csr *m) { return m->width ? m->width : 1; }

static inline int32_t all_columns(const ColumnMap *n) { return n->host.own + n->host.ghosts; }

/* A square matrix with the halo for its SpMV. A vector stores its ghosts after its owned entries. */
typedef struct {
    Csr m;
    ColumnMap columns;
    Halo halo;
} DistCsr;

/* The ghosts are the off-rank columns in `needed`, which may have duplicates, and is overwritten. */
ColumnMap column_map_create(Arena *arena, const Team *team, const int64_t *offsets, int64_t count, int64_t *needed);

/* A halo of `width` numbers for each ghost. `send_indices` is as in halo_of_items. */
Status column_map_halo(Arena *arena, const ColumnMap *n, int width, Halo *halo, const int32_t **send_indices,
                       Error *err);

/* The reverse exchange: sends the ghosts, stored after `own` entries, to their owners, in the order of halo->pack. */
Status halo_reverse(Arena *arena, const Halo *halo, int width, int32_t own, Halo *back, Error *err);

/* Collective. Puts the ghosts after x's `own` items. */
void halo_fill(Halo *halo, double *x, int32_t own);

/* Collective. Adds the whole numbers in x's ghosts to their owners' entries. `back` is the halo's reverse. */
void halo_add_to_owners(const Halo *halo, Halo *back, double *x);

/* The pattern of the transpose, and the `map` for its values. */
Csr csr_transpose(Arena *arena, const Csr *m, int32_t columns, GatherMap *map);
void csr_transpose_values(Backend *backend, const Csr *m, const GatherMap *map, const Csr *transposed);

/* spgemm, spgemm_numeric and spmv_axpby of MultigridOps, for scalars or blocks. */
Csr csr_multiply(Arena *arena, const Csr *a, const Csr *b, int32_t columns);
void csr_multiply_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t columns, const Csr *c);
void csr_spmv(Backend *backend, const ScaledCsr *m, const SpmvArgs *args);

/* The same matrix, sharing its values, with only those ghosts that it uses. */
Status dist_csr_create(Arena *arena, const Csr *m, const ColumnMap *columns, DistCsr *out, Error *err);

/* The local rows followed by off-rank ones: B in a distributed SpGEMM A B, which is then a local product. */
typedef struct {
    Csr m, own;
    ColumnMap columns;
    Halo value_halo;
} ExtendedCsr;

/* Fetches the rows that the halo `rows` names. Their owners must ascend. */
Status fetch_external_rows(Arena *arena, const Csr *m, const ColumnMap *columns, const Halo *rows, ExtendedCsr *out,
                           Error *err);

/* Collective. Fetches the current values. */
void extended_csr_update(ExtendedCsr *extended);

#endif
