/* The nested data elements of a MAT-file before version 7.3. libmatio trusts their sizes, and takes zeros for what a
 * truncated file lacks, so it is given only a copy that has been checked. */
#ifndef CLI_FORMATS_MATLAB_ELEMENTS_H
#define CLI_FORMATS_MATLAB_ELEMENTS_H

#include "clients/cli/formats/input.h"

enum { MATLAB_HEADER_BYTES = 128, MATLAB_MAX_DEPTH = 16 };

/* Copies the file uncompressed. All but numbers and single structs become opaque, which libmatio passes over. */
bool matlab_copy_checked(Input *in, FILE *copy);

#endif
