/* How a solve ended, as JSON and as text. */
#ifndef CLI_OUTCOME_H
#define CLI_OUTCOME_H

#include "clients/cli/arguments.h"
#include "clients/cli/json.h"
#include "clients/cli/linear_system.h"

#include <krylovd.h>

/* `report` is from solve_report_new. */
void put_outcome(json_t *report, const kd_report *outcome);

/* Where text goes, so that it never mixes with JSON or a solution. */
FILE *outcome_text(const Arguments *arguments);

enum { MAX_ENDING = 160 };

/* As "converged in 7 iterations, relative residual 1.23e-09". */
void describe_ending(char text[MAX_ENDING], bool converged, const char *reason, int64_t iterations,
                     double relative_residual);
void print_results(FILE *out, const kd_report *outcome);
void print_notes(FILE *out, const kd_report *outcome);
void note_default_rhs(FILE *out, const Arguments *arguments, const LinearSystem *system);

/* Records a failure if the solve did not converge. */
bool outcome_converged(const kd_report *outcome);

#endif
