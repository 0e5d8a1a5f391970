/* Runs a reader in a child process, for a library that can crash on a damaged file. */
#ifndef CLI_FORMATS_CHILD_READER_H
#define CLI_FORMATS_CHILD_READER_H

#include "clients/cli/formats/variables.h"

typedef bool Reader(Input *in, const Selection *selection);

/* The reader must take no bytes from `in`, and the names in its results must exist before the call. */
bool read_in_child(Reader *reader, Input *in, const Selection *selection);

#endif
