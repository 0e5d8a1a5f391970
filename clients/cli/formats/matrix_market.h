#ifndef CLI_FORMATS_MATRIX_MARKET_H
#define CLI_FORMATS_MATRIX_MARKET_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"
#include "clients/cli/linear_system.h"

#include <stdio.h>

bool matrix_market_is_banner(const char *line);

/* Reads what follows `banner`, the input's first line, and expands its symmetry. `rhs` gets the right-hand side
 * that AmgX may have added. */
bool matrix_market_read(Input *in, char *banner, Entries *entries, Entries *rhs);

/* Both keep every bit. */
void matrix_market_write_matrix(FILE *out, const BlockMatrix *matrix);
void matrix_market_write_vectors(FILE *out, const Vectors *vectors, const char *comment); /* which may be NULL */

#endif
