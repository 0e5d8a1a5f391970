/* A MAT-file of version 7.3, through HDF5. libmatio's own reader trusts the sizes, and loses the last letter of a class
 * that Python has written, after which it takes text for numbers. */
#ifndef CLI_FORMATS_MATLAB_HDF5_H
#define CLI_FORMATS_MATLAB_HDF5_H

#include "clients/cli/formats/variables.h"

/* `library` is from dlopen, and has loaded HDF5. */
bool matlab_read_hdf5(Input *in, void *library, const Selection *selection);

#endif
