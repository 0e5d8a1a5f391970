/* PETSc saves a symmetric (SBAIJ) matrix as its upper triangle of blocks, and does not mark it. */
#ifndef CLI_FORMATS_TRIANGLE_H
#define CLI_FORMATS_TRIANGLE_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/read_options.h"

/* Reads a matrix that may be such a triangle as the options say, and fails if they do not. The entries are sorted
 * before and after. */
bool triangle_resolve(Entries *matrix, const ReadOptions *options);

#endif
