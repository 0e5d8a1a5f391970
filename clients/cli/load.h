/* From the files and flags of a command line to a checked system. Free the system whatever the result. */
#ifndef CLI_LOAD_H
#define CLI_LOAD_H

#include "clients/cli/arguments.h"
#include "clients/cli/linear_system.h"

/* The operands are MATRIX [RHS]. */
bool load_files(const Arguments *arguments, LinearSystem *system);

/* The matrix alone, to be kept: the operand is MATRIX. */
bool load_matrix(const Arguments *arguments, LinearSystem *system);

/* The vectors alone, for a matrix that is on the daemon: the operands are NAME [RHS]. Without RHS, the system must hold
 * the matrix. */
bool load_vectors(const Arguments *arguments, int64_t rows, bool is_complex, LinearSystem *system);

/* The operands are the model's sizes. */
bool load_model(const char *name, const Arguments *arguments, LinearSystem *system);

#endif
