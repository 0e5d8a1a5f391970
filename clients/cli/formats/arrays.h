/* Arrays of binary numbers, and the dense and compressed matrices that they form. */
#ifndef CLI_FORMATS_ARRAYS_H
#define CLI_FORMATS_ARRAYS_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

typedef struct {
    const void *real, *imaginary; /* the second is NULL unless they are complex */
    int64_t count;
    char kind;        /* as in NumPy: 'f', 'i' or 'u' */
    int size, stride; /* in bytes: of one part, which is 1, 2, 4 or 8, and from a number to the next */
    bool is_swapped;  /* the byte order is not this host's */
} NumberArray;

static inline NumberArray array_of_doubles(const double *values, int64_t count, bool is_complex)
{
    return (NumberArray){values, is_complex ? values + 1 : NULL, count, 'f', 8, is_complex ? 16 : 8, false};
}

double array_real(const NumberArray *array, int64_t k);

/* Starts empty entries. `what` names the matrix in the message if it is too large. */
bool entries_begin(Input *in, const char *what, const char *format, int index_base, double rows, double columns,
                   Entries *entries);

/* These append to entries that have their sizes. Indices count from `base`. */
bool entries_add_number(Entries *entries, int64_t row, int64_t column, const NumberArray *values, int64_t k);
bool entries_add_dense(Input *in, const char *what, const NumberArray *values, bool by_columns, Entries *entries);

/* CSR, CSC, or BSR with its blocks row by row. Without values, each entry is 1. */
typedef struct {
    NumberArray starts, indices, values;
    bool by_columns;
    int base;
    int64_t block_rows, block_columns;
} Compressed;

bool entries_add_compressed(Input *in, const char *what, const Compressed *matrix, Entries *entries);

/* Number k of `indices`, from 0, if it is one of `size` that count from `base`. */
bool array_index(Input *in, const char *what, const NumberArray *indices, int64_t k, int base, int64_t size,
                 int64_t *index);

#endif
