/* A mesh of tensor-product elements as a client gives it. */
#ifndef MATRIX_ELEMENTS_INPUT_H
#define MATRIX_ELEMENTS_INPUT_H

#include "kernels/tensor.h"

/* What the client declares; the same on every rank. */
typedef struct {
    TensorBasis basis; /* without its tables, until they have arrived */
    int64_t elements, nodes, dirichlet_count;
    int index_base;
} MeshShape;

/* One rank's share of an upload, not yet checked. */
typedef struct {
    const int64_t *element_offsets, *node_offsets; /* ranks + 1: which are in each rank's share */
    const int64_t *connectivity;                   /* P^d nodes for each element, from index_base */
    const double *coordinates;                     /* d for each node; only a copy is checked and used */
    int64_t dirichlet_count, first_dirichlet;      /* any part of the list, and where it begins */
    const int64_t *dirichlet;
} MeshShare;

enum { TERM_MASS, TERM_DIFFUSION, TERMS };

/* A term's coefficient is `scale`, times a number at each quadrature point if it `varies`. */
typedef struct {
    double scale;
    bool varies;
    const double *at_points; /* for this rank's share of the elements; only a copy is checked and used */
} TermCoefficient;

#endif
