/* Harwell-Boeing and Rutherford-Boeing files: CSC in Fortran's fixed fields. */
#ifndef CLI_FORMATS_HARWELL_BOEING_H
#define CLI_FORMATS_HARWELL_BOEING_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

bool harwell_boeing_has_header(Input *in);

/* Expands the symmetry. `rhs` gets the right-hand sides, if there are any. */
bool harwell_boeing_read(Input *in, Entries *matrix, Entries *rhs);

#endif
