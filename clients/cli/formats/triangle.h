/* Matrices of which a file holds one triangle. */
#ifndef CLI_FORMATS_TRIANGLE_H
#define CLI_FORMATS_TRIANGLE_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/read_options.h"

typedef enum { GENERAL, SYMMETRIC, SKEW_SYMMETRIC, HERMITIAN } Symmetry;

/* Adds the other triangle. For the message, `declarer` is the part of the file that says so, and `general` is how it
 * would say otherwise. */
bool triangle_mirror(Entries *entries, Symmetry symmetry, const char *declarer, const char *general);

/* PETSc saves a symmetric (SBAIJ) matrix as its upper triangle of blocks, and does not mark it. This reads a matrix
 * that may be such a triangle as the options say, and fails if they do not. The entries are sorted before and after. */
bool triangle_resolve(Entries *matrix, const ReadOptions *options);

#endif
