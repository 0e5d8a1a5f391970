/* MATLAB's .mat files of versions 5 to 7.3, through libmatio and the HDF5 that it brings. */
#ifndef CLI_FORMATS_MATLAB_H
#define CLI_FORMATS_MATLAB_H

#include "clients/cli/formats/variables.h"

bool matlab_is_binary(Input *in);
/* That version has no mark, so this goes by the first variable's header. It is not read. */
bool matlab_is_version_4(Input *in);
bool matlab_read(Input *in, const Selection *selection);

#endif
