/* What a PETSc file does not record, and the user may have to say. */
#ifndef CLI_FORMATS_READ_OPTIONS_H
#define CLI_FORMATS_READ_OPTIONS_H

#include <stdbool.h>

/* Each is the size of a real number in bytes. */
typedef enum { PRECISION_UNSTATED = 0, PRECISION_SINGLE = 4, PRECISION_DOUBLE = 8, PRECISION_QUAD = 16 } Precision;

typedef struct {
    Precision precision;
    bool symmetric, hermitian, triangular; /* what an upper triangle stands for; at most one */
} ReadOptions;

#endif
