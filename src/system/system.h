/* A resident matrix with its preconditioner: all that the server asks of the numerical layers.
 *
 * A system lives on platform_team(plan.ranks). The calls marked collective are made by those ranks alone, with the
 * same options, and return the same status and message on each. After a failure the system is as it was. */
#ifndef SYSTEM_SYSTEM_H
#define SYSTEM_SYSTEM_H

#include "src/base/platform.h"
#include "src/matrix/input.h"
#include "src/system/report.h"
#include "src/system/request.h"

#include <stdio.h>

typedef struct {
    int ranks;
    bool on_gpu;
    double host_bytes, device_bytes; /* a rough estimate of what each of those ranks will need */
} SystemPlan;

/* Checks a declaration and its options, before any data arrives. It reads only what never changes, so any thread
 * may call it, and gives the same answer on every rank. */
Status system_plan(const Platform *platform, const MatrixShape *shape, const char *options, SystemPlan *plan,
                   Error *err);

/* Checks the names and values of options, likewise. */
Status system_check_options(const char *options, Error *err);
/* The option `deadline`, from the job's options or else its matrix's. Both must have been checked. */
double system_deadline(const char *of_matrix, const char *of_job);
void system_print_options(FILE *out);

/* Collective. `options` also become the defaults of this system's solves. Nothing passed in is kept. */
Status system_create(Platform *platform, const MatrixShape *shape, const char *options, const MatrixEntries *entries,
                     MatrixValues values, System **out, Error *err);

/* Collective. New values for the entries that this rank gave to system_create. */
Status system_update(System *system, MatrixValues values, Error *err);

/* Collective. Replaces a null space, which the next solve tests; or the near null space. */
Status system_set_null_space(System *system, NullSpaceKind kind, const NullSpaceInput *input, Error *err);

/* Collective. Replaces the near null space by the rigid-body modes of these points; NULL withdraws it. */
Status system_set_coordinates(System *system, const CoordinatesInput *input, Error *err);

/* Collective. Replaces the wells of a real system, whose operator is A - B^T inv(D) C. */
Status system_set_wells(System *system, const WellsInput *input, Error *err);

/* Collective. Replaces the weights of pc=cpr by this rank's rows of a vector, as in system_solve; NULL withdraws them.
 */
Status system_set_cpr_weights(System *system, const MatrixValues *weights, Error *err);

/* Collective. Replaces the fields; NULL withdraws them. */
Status system_set_fields(System *system, const FieldsInput *input, Error *err);

/* Not collective. */
void system_destroy(System **system);

/* The rows of b and x that `rank` passes to system_solve are offsets[rank] to offsets[rank + 1]: the client's row
 * ranges if it gave them, and otherwise even shares. plan.ranks + 1 numbers, owned by the system. */
const int64_t *system_vector_offsets(const System *system);

/* Collective. The report is the same on every rank, timings aside; clear it whatever the status. */
Status system_solve(System *system, const SolveRequest *request, SolveReport *report, Error *err);

/* This rank's blocks of a sparse matrix, and the size of each as system_export_blocks writes it: its block row and
 * column from 0, and its values row by row. */
int64_t system_stored_blocks(const System *system);
static inline int64_t exported_block_bytes(int side, int parts)
{
    return 2 * (int64_t)sizeof(int64_t) + (int64_t)side * side * parts * (int64_t)sizeof(double);
}

/* Collective. The second gives this rank's rows of b, after a solve for one column has returned STATUS_OK. */
Status system_export_blocks(const System *system, void *items, Error *err);
Status system_export_last_b(const System *system, double *b, Error *err);

typedef struct {
    char name[32];  /* "copy", "product", "pc_analysis", "pc_setup", "pc_apply", "values" */
    double seconds; /* the median, on the slowest rank */
    double bytes;   /* the least that must move through device memory, on one rank; 0 where that says nothing */
    double error;   /* of the result, relative to the CPU back end's */
} Measurement;

enum { MAX_MEASUREMENTS = 16 };

/* Collective. Times the kernels that a solve with these options would run. */
Status system_measure(System *system, const char *options, Measurement *measurements, int *count, Error *err);

#endif
