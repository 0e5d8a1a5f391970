/* Plain tables of numbers, as NumPy, MATLAB, Fortran and spreadsheets save them. */
#ifndef CLI_FORMATS_TABLE_H
#define CLI_FORMATS_TABLE_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

/* Reads from `line` on. As a matrix, rows of (i, j, value) are its entries. Otherwise, lines that are full but for the
 * last are one vector. */
bool table_read(Input *in, char *line, bool as_matrix, Entries *entries);

#endif
