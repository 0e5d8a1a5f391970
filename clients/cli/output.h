/* The file that -o names. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "clients/cli/arguments.h"
#include "clients/cli/linear_system.h"

/* Before any work: it must be writable, and none of the inputs that the result does not replace. */
bool check_output(const Arguments *arguments);

bool write_vectors(const char *path, const Vectors *vectors);

#endif
