/* Files that the tool writes. "-" is standard output. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "clients/cli/arguments.h"
#include "clients/cli/linear_system.h"

FILE *output_open(const char *path);
bool output_close(FILE *out, const char *path);

/* Finds out early, and without touching it, whether the file could be written. */
bool output_check(const char *path);

/* The same for the file of -o, which must also be none of the inputs that the result does not replace. */
bool output_check_flag(const Arguments *arguments);

bool write_vectors(const char *path, const Vectors *vectors);

#endif
