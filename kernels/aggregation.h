/* One rank's kernels for smoothed aggregation, and the products of block CSR matrices. As in multigrid.h, every pointer
 * is to device memory, and every call does nothing after a failure.
 *
 * A node is a block row. Its n unknowns are scalar rows; a coarse node has m, one for each near-null-space vector. */
#ifndef KERNELS_AGGREGATION_H
#define KERNELS_AGGREGATION_H

#include "kernels/multigrid.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Of n and m: the real form of six complex rigid-body modes. */
enum { MAX_NODE_UNKNOWNS = 12 };

#define AGGREGATION(backend, call, ...) (backend)->ops->multigrid->aggregation()->call(backend, __VA_ARGS__)

/* D, the diagonal blocks of a level. An unknown is decoupled if the smoother alone solves for it: it has a Dirichlet
 * condition, or no equation. D keeps only its diagonal entry, and P gives it nothing. */
typedef struct {
    Csr a;
    double *is_referenced; /* NULL, or for each scalar column: nonzero if another row has an entry there */
    Csr restriction;       /* on a coarse level: R, and the `scale` of R's columns */
    const double *finer_scale;
    double *scale;       /* with ghosts: 1 / sqrt|a_ii|, or 0 if decoupled */
    double *entry;       /* a_ii, or 0 if that is rounding error */
    double *diagonal;    /* D */
    Csr inverse;         /* inv(D) */
    double radius;       /* of inv(D) A; finish_diagonal multiplies D by it */
    double first_weight; /* of the smoother's sweeps */
    double last_weight;
    int64_t first;               /* the global number of node 0 */
    const int64_t *random_seeds; /* as in Coarsening */
    double *noise;
    double *graph; /* for each block: minus its norm after scaling by `scale`, or 0 on the diagonal */
} BlockDiagonal;

/* One round of aggregation. The numbers are global, or -1, and include the ghosts. */
typedef struct {
    Csr graph;
    const uint8_t *strength;
    const double *before;
    double *after;
} Joining;

/* Entry (i, v) is at numbers[i * row_stride + v * vector_stride]. Without numbers, vector v is 1 in each node's unknown
 * v. Complex vectors stand for two real ones each, themselves and their products with i. */
typedef struct {
    const double *numbers;
    int64_t row_stride, vector_stride;
    bool is_complex;
} NearNullVectors;

/* The tentative prolongator T, with B = T B_c and T^T T = I, and its smoothing. */
typedef struct {
    const double *aggregate; /* of each node, as in Joining */
    Columns coarse;
    NearNullVectors b;
    const double *scale, *inverse; /* of the finer level's BlockDiagonal */
    Csr t, transposed;
    double *coarse_b; /* m x m for each aggregate, with ghosts */
    Csr p;
    const int32_t *t_column; /* T's columns in P's numbering */
    double damping;
} Tentative;

/* to = the transposes of the blocks from[source[k]] */
typedef struct {
    const int32_t *source;
    const double *from;
    Csr to;
} BlockTransposition;

/* out.values(i, j) = left[i] out.m(i, j) right[j] + out.shift I, for square blocks. Either factor may be NULL. */
typedef struct {
    ScaledCsr out;
    const double *left, *right;
} BlockScaling;

#define AGGREGATION_ROW_KERNELS(X)                                                                                     \
    X(list_diagonal, BlockDiagonal)                                                                                    \
    X(mark_referenced, BlockDiagonal)                                                                                  \
    X(invert_diagonal, BlockDiagonal)                                                                                  \
    X(make_noise, BlockDiagonal)                                                                                       \
    X(finish_diagonal, BlockDiagonal)                                                                                  \
    X(join_aggregate, Joining)                                                                                         \
    X(count_tentative, Tentative)                                                                                      \
    X(list_tentative, Tentative)                                                                                       \
    X(copy_candidates, Tentative)                                                                                      \
    X(orthonormalise, Tentative)                                                                                       \
    X(smooth_tentative, Tentative)

#define AGGREGATION_LANE_KERNELS(X)                                                                                    \
    X(find_decoupled, BlockDiagonal)                                                                                   \
    X(weigh_couplings, BlockDiagonal)                                                                                  \
    X(factor_aggregate, Tentative)                                                                                     \
    X(transpose_block, BlockTransposition)                                                                             \
    X(store_scaled_blocks, BlockScaling)

#define AGGREGATION_KERNELS(X) AGGREGATION_ROW_KERNELS(X) AGGREGATION_LANE_KERNELS(X)

typedef struct AggregationOps {
    AGGREGATION_KERNELS(ROW_KERNEL_SLOT)

    /* As in MultigridOps, for blocks. There is no `remainder`. */
    void (*spgemm_numeric)(Backend *, const Csr *a, const Csr *b, int32_t columns, const Csr *c);
    void (*spmv_axpby)(Backend *, const ScaledCsr *m, const SpmvArgs *);
} AggregationOps;

const AggregationOps *cpu_aggregation_ops(void);
const AggregationOps *gpu_aggregation_ops(void);

#ifdef __cplusplus
}
#endif

#endif
