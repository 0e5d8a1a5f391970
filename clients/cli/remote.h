/* What the commands share in talking to a daemon. */
#ifndef CLI_REMOTE_H
#define CLI_REMOTE_H

#include "clients/cli/arguments.h"
#include "clients/cli/json.h"
#include "clients/cli/linear_system.h"

#include <krylovd.h>

static inline kd_value_type remote_value_type(const LinearSystem *system)
{
    return system->matrix.is_complex ? KD_COMPLEX_FP64 : KD_FP64;
}

static inline bool is_complex_type(kd_value_type type) { return type == KD_COMPLEX_FP64 || type == KD_COMPLEX_FP32; }

/* True for KD_OK; otherwise records the library's message, with the exit status that fits. */
bool remote_check(kd_status status);

/* From here on the client's calls show their progress, and Ctrl-C cancels them. */
bool remote_connect(const Arguments *arguments, kd_client **client);

/* For commands that need a running daemon. The first fails unless one is named; the second also connects. */
bool require_server(const Arguments *arguments);
bool remote_join(const Arguments *arguments, kd_client **client);

/* Describes `matrix`, one of the system's, with the system's blocks, ranges and numbering. The caller frees
 * `*indices`, which `desc` points into. */
bool remote_describe(const LinearSystem *system, const BlockMatrix *matrix, kd_matrix_desc *desc, char **indices);

/* Uploads it so. */
bool remote_upload(kd_client *client, const LinearSystem *system, const BlockMatrix *matrix, const OptionText *options,
                   kd_matrix **resident);

/* The same for the system's own matrix, which is kept under a name. */
bool remote_keep(kd_client *client, const char *name, const LinearSystem *system, const OptionText *options,
                 kd_matrix **resident);

/* Fills in the matrix, and the right-hand side if the daemon has one. */
bool remote_dump(kd_matrix *resident, LinearSystem *system, bool *is_partial);

void report_damaged_files(json_t *report, int64_t count);

/* Not converging still gives true, and a report. */
bool remote_solve(kd_matrix *resident, const kd_solve_desc *desc, const char *options, kd_report **report);

#endif
