/* Reads a file by its content, whatever its name. Free the entries whatever the result. */
#ifndef CLI_FORMATS_FILES_H
#define CLI_FORMATS_FILES_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/read_options.h"

/* Sorted entries. `rhs`, unless NULL, gets the vectors that come with the matrix in a PETSc file or an archive. */
bool read_matrix_file(const char *path, const ReadOptions *options, Entries *matrix, EmbeddedRhs *rhs);

/* Fails if the matrix's file may hold a right-hand side that was not read. */
bool check_no_rhs_is_missed(const Entries *matrix, const EmbeddedRhs *rhs);

/* Sorted entries, also from a bare list with one number on each line. */
bool read_vector_file(const char *path, const ReadOptions *options, Entries *vectors);

/* Whole numbers, separated by white space or commas, as one column. */
bool read_integer_list(const char *path, Entries *list);

#endif
