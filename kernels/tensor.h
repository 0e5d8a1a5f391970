/* One rank's arithmetic on tensor-product elements, behind a typed table as in backend.h.
 *
 * An element has P nodes and Q quadrature points along each direction. Both are numbered with the first direction
 * running fastest. Arrays are on the device unless they say otherwise. */
#ifndef KERNELS_TENSOR_H
#define KERNELS_TENSOR_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_TENSOR_SIDE = 32, MAX_DIMENSIONS = 3 };

typedef struct {
    int dimension, nodes, points;           /* P and Q */
    const double *interpolation, *gradient; /* Q x P, row-major */
    const double *weights;                  /* Q */
} TensorBasis;

typedef enum { BASIS_INTERPOLATE, BASIS_GRADIENT, BASIS_WEIGHTS } BasisAction;

/* For each of `count` fields, P^d values at the nodes become Q^d at the points; for the gradient, Q^d for each
 * direction in turn. The weights need no input. */
typedef struct {
    BasisAction action;
    bool transposed;
    int64_t count;
    const double *in;
    double *out;
} BasisBatch;

/* The geometric factors at the quadrature points. For each element, `mass` has Q^d numbers, and `diffusion` has Q^d for
 * each entry of a symmetric d x d matrix: see symmetric_entry and factor_place. NULL leaves a term out. */
typedef struct {
    double *mass, *diffusion;
} Factors;

/* scale * at_points[q], with Q^d points for each element; or just `scale`, if at_points is NULL. */
typedef struct {
    double scale;
    const double *at_points;
} PointCoefficient;

/* Fills the factors that are not NULL. They are NaN wherever the Jacobian's determinant is not positive. */
typedef struct {
    int64_t count;
    const int32_t *nodes;      /* P^d for each element */
    const double *coordinates; /* d for each node */
    PointCoefficient mass, diffusion;
    Factors out;
} GeometryBatch;

/* out_e = A_e x_e: each element's matrix times its nodes' values, without forming A_e. */
typedef struct {
    int64_t count;
    const int32_t *nodes;
    Factors factors;
    int32_t owned; /* nodes from here on are ghosts */
    const double *x, *ghosts;
    double *out; /* P^d for each element */
} OperatorBatch;

/* out[p] = scale * sum_q factor[q] * prod_a tables[a][q_a][p_a], over an element's points q, for each node p. With
 * entrywise products of the basis matrices as tables, these are the terms of the element matrix's diagonal. */
typedef struct {
    int64_t count;
    const double *factor;
    int64_t stride; /* from one element's factor to the next */
    const double *tables[MAX_DIMENSIONS];
    double scale;
    bool adds; /* to what `out` holds */
    double *out;
} MomentBatch;

/* Node i gets the sum, in order, of the elements' values at source[start[i]] up to source[start[i + 1]]. */
typedef struct {
    int32_t nodes;
    const int32_t *start, *source;
} NodeSums;

enum { LOW_ORDER_DIAGONAL = -1 };

/* One pass of assembling the low-order matrix. LOW_ORDER_DIAGONAL comes first: it clears the rows, and sets a_ii to the
 * sum of the weights, or 1 for a Dirichlet node. Each direction then adds w [1 -1; -1 1] for each edge between
 * neighbouring nodes of an element, with w stored at the lower node. Entries outside the pattern are dropped. */
typedef struct {
    NodeSums sums;
    const int32_t *nodes;
    int side, direction;
    const double *weights; /* P^d for each element; for LOW_ORDER_DIAGONAL, NULL means zeros */
    LocalMatrix interior, boundary;
    const int32_t *ghost_columns; /* each ghost's column in the boundary part, or -1 */
} LowOrderBatch;

typedef struct Tensor Tensor;

typedef struct TensorOps {
    /* From a basis on the host, which is copied. NULL on failure. */
    Tensor *(*create)(Backend *, const TensorBasis *);
    void (*basis)(Tensor *, const BasisBatch *);
    void (*geometry)(Tensor *, const GeometryBatch *);
    void (*apply)(Tensor *, const OperatorBatch *);
    void (*moments)(Tensor *, const MomentBatch *);
    /* A node with nothing to sum gets its number from `otherwise`, or 1 if that is NULL. */
    void (*sum)(Backend *, const NodeSums *, const double *of_elements, const double *otherwise, double *out);
    void (*low_order)(Backend *, const LowOrderBatch *);
    void (*destroy)(Tensor *); /* accepts NULL */
} TensorOps;

extern const TensorOps cpu_tensor_ops;
const TensorOps *gpu_tensor_ops(void);

#ifdef __cplusplus
}
#endif

#endif
