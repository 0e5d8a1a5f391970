/* Scalar sparse matrices on the device, whose rows and columns are spread over a team in consecutive ranges.
 *
 * Calls that take an Error are collective. The others leave a failure with the back end, and do nothing after one. */
#ifndef PRECOND_AMG_DIST_CSR_H
#define PRECOND_AMG_DIST_CSR_H

#include "kernels/multigrid.h"
#include "src/matrix/halo.h"

#define MULTIGRID(backend, call, ...) (backend)->ops->multigrid->call(backend, __VA_ARGS__)

typedef struct {
    const Team *team;
    const int64_t *offsets; /* of each rank's range, and the end */
    Columns host, device;
} ColumnMap;

static inline int32_t all_columns(const ColumnMap *n) { return n->host.own + n->host.ghosts; }

/* A square matrix that is ready for products. A vector keeps its ghosts after its own numbers. */
typedef struct {
    Csr m;
    ColumnMap columns;
    Halo halo;
} DistCsr;

/* Its ghosts are those of `needed` that other ranks own. The list may have repeats, and is overwritten. */
ColumnMap column_map_create(Arena *arena, const Team *team, const int64_t *offsets, int64_t count, int64_t *needed);

/* A halo of `width` numbers for each ghost. `send_indices` is as in halo_of_items. */
Status column_map_halo(Arena *arena, const ColumnMap *n, int width, Halo *halo, const int32_t **send_indices,
                       Error *err);

/* The halo that takes `halo`'s ghosts, which follow `own` numbers, back to their owners, in the order of its loans. */
Status halo_reverse(Arena *arena, const Halo *halo, int32_t own, Halo *back, Error *err);

/* Collective. Puts the ghosts after x's `own` items. */
void halo_fill(Halo *halo, double *x, int32_t own);

/* With room for the rows' lengths in `start`. */
Csr csr_begin(Arena *arena, int32_t rows);
void csr_reserve(Arena *arena, Csr *m, int64_t nnz);
/* Turns those lengths into starts, and reserves their sum. */
void csr_allocate(Arena *arena, Csr *m);

/* The pattern of a b. */
Csr csr_spgemm_symbolic(Arena *arena, const Csr *a, const Csr *b, int32_t columns);

/* The pattern of the transpose. `map` gathers its values. */
Csr csr_transpose(Arena *arena, const Csr *m, int32_t columns, GatherMap *map);

/* The same matrix, sharing its values, with only those ghosts that it uses. */
Status dist_csr_create(Arena *arena, const Csr *m, const ColumnMap *columns, DistCsr *out, Error *err);

/* A matrix followed by rows from other ranks, as the right factor of a product needs it. */
typedef struct {
    Csr m, own;
    ColumnMap columns;
    Halo value_halo;
} ExtendedCsr;

/* `rows` is a halo of m's rows, with the owners in ascending order. */
Status fetch_external_rows(Arena *arena, const Csr *m, const ColumnMap *columns, const Halo *rows, ExtendedCsr *out,
                           Error *err);

/* Collective. Brings in the present values. */
void extended_csr_update(ExtendedCsr *extended);

#endif
