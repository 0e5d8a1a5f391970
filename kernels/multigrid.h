/* One rank's kernels for AMG and CPR. Every pointer here is to device memory.
 *
 * Most of the set-up consists of row kernels, whose rows are independent. Each is written once, in kernels/rowwise, and
 * each back end supplies the loop. After a back end has failed, every call here does nothing. */
#ifndef KERNELS_MULTIGRID_H
#define KERNELS_MULTIGRID_H

#include "kernels/csr.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_WEIGHTS = 8, MAX_CPR_BLOCK = 8 };

/* A rank numbers its own columns from 0, and its ghosts after them. */
typedef struct {
    int64_t first; /* the global number of column 0 */
    int32_t own, ghosts;
    const int64_t *global; /* of the ghosts, ascending */
} Columns;

/* From a block matrix to a scalar one: each unknown's couplings to itself or, with `left` and `right`, CPR's pressure
 * matrix, with the entries left_i^T A_ij right_j. With `keeps_blocks`, the two parts are only joined. */
typedef struct {
    LocalMatrix interior, boundary;
    bool keeps_blocks;
    /* Optional, with `left`: the entries of the well unknowns, which are numbered after the block rows. Only nonempty
     * rows are listed. An entry has block_size numbers: in a block row they stand for A_ij right_j, and in a well's row
     * the first is the value. */
    LocalMatrix wells;
    Csr out;
    const double *left, *right; /* a number for each scalar row, and for each scalar column */
    double *reduced;            /* with `left`: each A_ij right_j */
    int32_t *zero_diagonal;     /* rows - i for the first row i whose diagonal is zero but not all else; 0 for none */
    bool scales_lone_columns;
    int32_t *is_coupled; /* then for each column: whether another of this rank's rows has an entry there */
    double *divisors;    /* and what it has been divided by */
} ScalarExtraction;

typedef struct {
    LocalMatrix interior, boundary;
    int pressure;
    bool transposed;
    double *weights, *selector; /* the quasi-IMPES weights; and 1 at each pressure, 0 elsewhere */
    int32_t stride;             /* between the rows that are sampled to find the pressure unknown */
    int32_t *distance;          /* for each unknown; see row_judge_unknowns */
} Decoupling;

/* CPR's restriction to the pressure system, and prolongation from it. */
typedef struct {
    int block_size;
    int32_t cells;
    Csr pattern;
    const double *left, *right, *reduced;
    const double *r;
    double *pressure, *out;
} CprTransfer;

enum { WEAK, STRONG, STRONG_COARSE };

/* PMIS. `state` and `work` include the ghosts, and are doubles so that a halo can carry them. `work` first counts each
 * point's strong dependants, and then holds a round's intermediate result. */
typedef struct {
    Csr a;
    double threshold;
    bool keep_all; /* every point becomes coarse */
    bool is_aggressive;
    int64_t first;
    const int64_t *random_seeds; /* hashed for the random weights; NULL for the rows' global numbers */
    uint8_t *strength;           /* of each entry */
    uint8_t *is_coarse;
    double *state, *work;
    int32_t *count; /* for each row, or just one */
} Coarsening;

typedef struct {
    Csr a;
    uint8_t *strength;
    const uint8_t *is_coarse;
    const double *coarse_number; /* global, or -1; with ghosts */
    Columns coarse;
    Csr direct;              /* direct interpolation; the *_extended kernels need the ghosts' rows too */
    double *coarse_fraction; /* with ghosts; beta / (beta + mu) in rowwise/interpolate.h */
    int max_row_nnz;
    int32_t *chosen; /* max_row_nnz columns for each row */
    Csr p;
} Interpolation;

typedef struct {
    Csr from, to;
    int32_t *next;   /* for each row of `to` */
    int32_t *source; /* for each entry of `to` */
} Transposition;

typedef struct {
    const int32_t *from;
    int32_t *to;
    Columns before, after;
    uint8_t *used; /* of each ghost of `before` */
} Renumbering;

typedef struct {
    const int32_t *position;
    const int32_t *integers;
    int32_t *picked;
    const double *addends;
    double *sums;
    int width; /* the addends for one position */
} Picking;

/* A matrix as the cycle reads it: values(i, j) = m(i, j) * column_scale[j] / row_scale[i]. */
typedef struct ScaledCsr {
    Csr m;
    double *row_scale;
    const double *column_scale; /* either may be NULL */
    double shift;               /* added to the diagonal */
    bool fp32;
    void *values;
    float *remainder; /* optional: each row sum's rounding error, which the SpMV adds to the diagonal */
} ScaledCsr;

/* The rows of a matrix that have entries in the ghosts' columns, and out += factor * (those entries) * ghosts. */
typedef struct {
    ScaledCsr matrix;
    int32_t own; /* columns */
    int32_t count;
    int32_t *position;          /* while they are listed: of each row in the list */
    int32_t *row, *first_entry; /* of each listed row; no earlier entry is a ghost's */
    const double *ghosts;
    double factor, *out;
} BoundaryRows;

/* out = in / by */
typedef struct {
    const double *in, *by;
    double *out;
} Quotient;

#define MULTIGRID_ROW_KERNELS(X)                                                                                       \
    X(extract_pattern, ScalarExtraction)                                                                               \
    X(mark_coupled_columns, ScalarExtraction)                                                                          \
    X(scale_lone_column, ScalarExtraction)                                                                             \
    X(find_zero_diagonal, ScalarExtraction)                                                                            \
    X(judge_unknowns, Decoupling)                                                                                      \
    X(select_pressure, Decoupling)                                                                                     \
    X(find_weights, Decoupling)                                                                                        \
    X(restrict_to_pressure, CprTransfer)                                                                               \
    X(subtract_pressure, CprTransfer)                                                                                  \
    X(add_pressure, CprTransfer)                                                                                       \
    X(find_strong, Coarsening)                                                                                         \
    X(pmis_add_random, Coarsening)                                                                                     \
    X(pmis_compare, Coarsening)                                                                                        \
    X(pmis_mark_coarse, Coarsening)                                                                                    \
    X(pmis_mark_fine, Coarsening)                                                                                      \
    X(mis2_spread, Coarsening)                                                                                         \
    X(mis2_decide, Coarsening)                                                                                         \
    X(list_coarse, Coarsening)                                                                                         \
    X(number_coarse, Coarsening)                                                                                       \
    X(count_outdated, Coarsening)                                                                                      \
    X(count_direct, Interpolation)                                                                                     \
    X(list_direct, Interpolation)                                                                                      \
    X(direct_weights, Interpolation)                                                                                   \
    X(choose_extended, Interpolation)                                                                                  \
    X(list_extended, Interpolation)                                                                                    \
    X(extended_weights, Interpolation)                                                                                 \
    X(count_columns, Transposition)                                                                                    \
    X(scatter_entries, Transposition)                                                                                  \
    X(sort_entries, Transposition)                                                                                     \
    X(mark_ghosts, Renumbering)                                                                                        \
    X(renumber, Renumbering)                                                                                           \
    X(pick_integers, Picking)                                                                                          \
    X(add_at_positions, Picking)                                                                                       \
    X(l1_row_norms, ScaledCsr)                                                                                         \
    X(mark_boundary, BoundaryRows)                                                                                     \
    X(list_boundary, BoundaryRows)                                                                                     \
    X(add_boundary, BoundaryRows)                                                                                      \
    X(divide, Quotient)

#define MULTIGRID_LANE_KERNELS(X) X(extract_values, ScalarExtraction) X(store_scaled, ScaledCsr)
#define MULTIGRID_KERNELS(X) MULTIGRID_ROW_KERNELS(X) MULTIGRID_LANE_KERNELS(X)

/* out = alpha x + beta b + gamma M x. `out` may be b, but not x. A term whose factor is zero is not read. */
typedef struct {
    const double *x, *b;
    double alpha, beta, gamma;
    double *out;
} SpmvArgs;

typedef struct MultigridOps {
    MULTIGRID_KERNELS(ROW_KERNEL_SLOT)

    /* SpGEMM: a b, whose columns ascend. b has `columns` columns, and no duplicates in a row. Each value is summed in
     * the order of a's row. */
    Csr (*spgemm)(Backend *, Arena *, const Csr *a, const Csr *b, int32_t columns);
    /* Its numeric phase alone, for new values. */
    void (*spgemm_numeric)(Backend *, const Csr *a, const Csr *b, int32_t columns, const Csr *c);

    void (*spmv_axpby)(Backend *, const ScaledCsr *m, const SpmvArgs *);

    const struct AggregationOps *(*aggregation)(void); /* see aggregation.h */
} MultigridOps;

#ifdef __cplusplus
}
#endif

#endif
