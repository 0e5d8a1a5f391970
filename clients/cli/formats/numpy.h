/* NumPy's .npy and .npz files, and the sparse matrices of scipy.sparse.save_npz. */
#ifndef CLI_FORMATS_NUMPY_H
#define CLI_FORMATS_NUMPY_H

#include "clients/cli/formats/variables.h"

bool numpy_is_array(Input *in);

/* Reads the array at hand and, in an archive, all the members after it. */
bool numpy_read(Input *in, const Selection *selection);

#endif
