/* The files of HYPRE_IJMatrixPrint and HYPRE_IJVectorPrint: NAME.00000, NAME.00001 and so on, one for each rank. */
#ifndef CLI_FORMATS_HYPRE_H
#define CLI_FORMATS_HYPRE_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

/* By the input's name and its first line. */
bool hypre_is_part(const Input *in, const char *line);

/* Reads all parts, whichever of them the input is. */
bool hypre_read(const Input *in, Entries *entries);

#endif
