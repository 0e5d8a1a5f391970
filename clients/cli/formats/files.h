/* Reads a file by its content, whatever its name. A path may be FILE:NAME, for a variable or an archive's member. Free
 * the entries whatever the result. */
#ifndef CLI_FORMATS_FILES_H
#define CLI_FORMATS_FILES_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/read_options.h"

#include <limits.h>

/* Finds the file that a path stands for, and returns the NAME of FILE:NAME or NULL. */
const char *locate_file(const char *path, char file[PATH_MAX]);

/* Sorted entries. `rhs`, unless NULL, gets the vectors that come with the matrix. */
bool read_matrix_file(const char *path, const ReadOptions *options, Entries *matrix, EmbeddedRhs *rhs);

/* Fails if the matrix's file may hold a right-hand side that was not read. */
bool check_no_rhs_is_missed(const Entries *matrix, const EmbeddedRhs *rhs);

/* Sorted entries. Of several variables, the second takes the one that is named as a right-hand side. */
bool read_vector_file(const char *path, const ReadOptions *options, Entries *vectors);
bool read_rhs_file(const char *path, const ReadOptions *options, Entries *vectors);

/* Whole numbers, separated by white space or commas, as one column. */
bool read_integer_list(const char *path, Entries *list);

#endif
