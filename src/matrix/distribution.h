/* Which rank owns which block rows.
 *
 * The client's rows are also split into consecutive input ranges, one for each rank: `home`. Vectors arrive and leave
 * by those ranges, and each rank knows the owners of its input range, so none needs a table of all rows. */
#ifndef MATRIX_DISTRIBUTION_H
#define MATRIX_DISTRIBUTION_H

#include "kernels/assembly.h"
#include "src/matrix/exchange.h"
#include "src/matrix/input.h"

typedef struct {
    Arena arena;
    const Team *team;
    int block_size; /* as stored: a complex row is two real ones, and a complex entry a 2 x 2 block */
    int parts;      /* real rows in one of the client's */
    int index_base;
    int node_size; /* the rows that share a point, if coordinates show one such number; or 0 */

    const int64_t *home; /* the input ranges: ranks + 1 offsets, in block rows */
    const int *owner;    /* of each row in this rank's input range; NULL if every rank owns just its own */
    ExchangePlan to_owners;
    bool graph_declined; /* partition=graph fell back to partition=rows */

    int32_t rows;          /* the block rows that this rank owns */
    const int64_t *listed; /* their numbers, ascending; NULL with `owner` */

    /* Where these are only some of the client's rows: its number for each of this rank's, real or complex. */
    const int64_t *origin;

    /* The diagonal blocks, in local scalar rows. None is split between ranks. */
    int32_t diagonal_block_count;
    const int32_t *diagonal_block_start; /* NULL if they are the block rows */
} Distribution;

/* Collective. With `owner` NULL, each rank owns its input range. Both arrays are copied. */
Status distribution_create(Backend *backend, const Team *team, const MatrixShape *shape, const int64_t *home,
                           const int *owner, Distribution **out, Error *err);
void distribution_destroy(Distribution **distribution);

/* Collective. `starts` marks each scalar row of this rank's input range that begins a diagonal block. */
Status distribution_set_diagonal_blocks(Distribution *distribution, const bool *starts, Error *err);

static inline int64_t all_block_rows(const Distribution *d) { return d->home[d->team->size]; }
static inline int64_t home_rows(const Distribution *d) { return d->home[d->team->rank + 1] - d->home[d->team->rank]; }
static inline int64_t scalar_rows(const Distribution *d) { return (int64_t)d->rows * d->block_size; }
static inline int client_block_size(const Distribution *d) { return d->block_size / d->parts; }

static inline RowSet owned_rows(const Distribution *d) { return (RowSet){d->rows, d->home[d->team->rank], d->listed}; }

/* From a local block row to its number, and back; -1 for another rank's. */
static inline int64_t global_row(const Distribution *d, int64_t local)
{
    const RowSet rows = owned_rows(d);
    return row_number(&rows, local);
}
static inline int32_t local_row(const Distribution *d, int64_t global)
{
    const RowSet rows = owned_rows(d);
    return row_position(&rows, global);
}

/* Collective. The ranks that own these block rows, in `arena`. */
Status row_owners(Arena *arena, const Distribution *d, int64_t count, const int64_t *rows, int **owners, Error *err);

/* The client's number for a local scalar row. */
int64_t client_row(const Distribution *d, int64_t scalar_row);

/* Collective. The same for the lowest of the global scalar rows that the ranks pass, where -1 is none; or -1. */
int64_t first_client_row(const Distribution *d, int64_t global_scalar_row);

/* Collective. From this rank's input range on the host to the owners' devices, and back. */
Status vector_import(const Distribution *d, const double *at_home, double *on_device, Error *err);
Status vector_export(const Distribution *d, const double *on_device, double *at_home, Error *err);

#endif
