/* The file of -o, and which results may go there. */
#ifndef CLI_RESULT_FILE_H
#define CLI_RESULT_FILE_H

#include "clients/cli/arguments.h"
#include "clients/cli/linear_system.h"

#include <krylovd.h>

/* Before any work: it and the plot can be written, and are none of the inputs that the result does not replace. */
bool result_file_check(const Arguments *arguments);

/* `comment` may be NULL. */
bool write_vectors(const char *path, const Vectors *vectors, const char *comment);

/* An x that has not converged is wanted only with --write-unconverged, and is then marked in the file. */
bool solution_is_wanted(const Arguments *arguments, const kd_report *outcome);

/* Writes x if it is wanted. False only if that fails. */
bool write_solution(const Arguments *arguments, const Vectors *x, const kd_report *outcome);

/* False unless the solve converged, with a failure that also says if x was withheld. */
bool check_solution(const Arguments *arguments, const kd_report *outcome);

#endif
