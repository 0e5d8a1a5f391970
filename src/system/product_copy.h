/* A system's matrix for products with dense ones. The libraries' kernels take CSR, so that is a copy. */
#ifndef SYSTEM_PRODUCT_COPY_H
#define SYSTEM_PRODUCT_COPY_H

#include "src/matrix/dense/dense.h"
#include "src/system/system.h"

/* Collective. Makes `*copy` if it is NULL, and otherwise brings it up to date. */
Status system_product_copy(const System *system, DenseWork *w, const DenseShape *shape, DenseMatrix **copy);

/* Collective. A product with that copy, and with the system's wells. */
Status system_multiply(const System *system, DenseWork *w, const DenseMatrix *copy, const DenseProduct *product);

#endif
