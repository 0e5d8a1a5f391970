/* CSR matrices on a device, and their allocation. A failure is left with the back end. */
#ifndef KERNELS_CSR_H
#define KERNELS_CSR_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int32_t rows, nnz;
    int32_t *start, *column;
    double *values;
    int height, width; /* if not 0, each entry is a row-major block of this shape */
} Csr;

/* The numbers in an entry. */
static inline int csr_area(const Csr *m) { return m->height ? m->height * m->width : 1; }
static inline int32_t csr_scalar_rows(const Csr *m) { return m->height ? m->rows * m->height : m->rows; }
static inline int64_t csr_numbers(const Csr *m) { return (int64_t)m->nnz * csr_area(m); }

/* The exclusive prefix sums, in place, with the total in lengths[count]. Synchronises, and returns it in 64 bits. */
int64_t scan_lengths(Backend *backend, int32_t count, int32_t *lengths);

/* Allocates only `start`, zeroed, for the caller to fill with the row lengths. */
Csr csr_begin(Arena *arena, int32_t rows);
Csr csr_begin_blocks(Arena *arena, int32_t rows, int height, int width);
/* Allocates the nonzeros, which the caller must write in full. */
void csr_reserve(Arena *arena, Csr *m, int64_t nnz);
/* Scans the lengths into row offsets, and reserves their total. */
void csr_allocate(Arena *arena, Csr *m);

#ifdef __cplusplus
}
#endif

#endif
