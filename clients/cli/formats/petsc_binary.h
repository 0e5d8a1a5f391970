#ifndef CLI_FORMATS_PETSC_BINARY_H
#define CLI_FORMATS_PETSC_BINARY_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"
#include "clients/cli/formats/read_options.h"
#include "clients/cli/linear_system.h"

#include <stdio.h>

bool petsc_is_binary(Input *in);

/* Reads the first matrix, and vectors of one length as columns. Either may be absent. With `seek_rhs` it passes over
 * other objects after the matrix to find a vector. */
bool petsc_read(Input *in, Precision precision, bool seek_rhs, Entries *matrix, EmbeddedRhs *rhs);

/* Takes the block size from the .info file beside `path`, if there is one. */
bool petsc_read_info(const char *path, int64_t *block_size);

/* With 32-bit integers, unless the matrix needs 64. */
void petsc_write(FILE *out, const BlockMatrix *matrix, const Vectors *rhs);

#endif
