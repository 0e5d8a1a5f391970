/* What a file holds: a list of entries, which grows with the data read and never with a header's claim. */
#ifndef CLI_ENTRIES_H
#define CLI_ENTRIES_H

#include "clients/cli/console.h"

#define MAX_ROWS (INT32_MAX / 2) /* leaves room for 32-bit sums of two indices */

typedef struct {
    const char *name;   /* of the file */
    const char *format; /* as `info` reports it; NULL if nothing was read */
    int index_base;     /* of positions in messages; the arrays count from 0 */
    int64_t rows, columns, block_size;
    bool is_complex;
    bool may_be_wrapped; /* a table whose lines may continue each other, as Fortran writes one vector */

    int64_t count, capacity;
    int32_t *row, *column;
    double *values; /* if complex, real and imaginary parts in turn */
} Entries;

static inline int entries_width(const Entries *entries) { return entries->is_complex ? 2 : 1; }

static inline bool entries_is_zero(const Entries *entries, int64_t k)
{
    const int width = entries_width(entries);
    return entries->values[k * width] == 0 && entries->values[k * width + width - 1] == 0;
}

bool entries_reserve(Entries *entries, int64_t count);
bool entries_add(Entries *entries, int64_t row, int64_t column, double real, double imaginary);

/* Orders by row, then column, and sums duplicates in the order of the file. */
bool entries_sort(Entries *entries);

/* On how many sides of the diagonal there are entries: 0, 1 or 2. */
int entries_triangles(const Entries *entries);

/* Appends a(j,i) for each a(i,j) off the diagonal, with its parts multiplied by these signs. */
bool entries_add_transposed(Entries *entries, double real_sign, double imaginary_sign);

/* Fails at the first NaN or infinity, with its position. */
bool entries_check_finite(const Entries *entries);

void entries_swap(Entries *a, Entries *b);
void entries_free(Entries *entries);

/* The right-hand sides that come with a matrix in its file. */
typedef struct {
    Entries vectors;
    char doubt[512];  /* if no vectors were read: why the file may still hold some, or "" */
    char advice[512]; /* what to do then, or "" for the usual */
} EmbeddedRhs;

#endif
