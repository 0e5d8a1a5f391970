#ifndef CLI_BENCH_BENCH_H
#define CLI_BENCH_BENCH_H

#include "clients/cli/json.h"
#include "clients/cli/remote.h"

/* Repeated solves, each after new values. The times are medians, in seconds. */
typedef struct {
    double update, setup, solve;
    double wall; /* of the update and the solve together, in the client */
    int64_t iterations, device_bytes;
    bool converged;
    double relative_residual; /* the worst, recomputed here */
} Series;

/* What one set of options achieved. */
typedef struct {
    OptionText options;
    kd_report *warm_up;
    kd_measurements *kernels;
    Series solves, newton_steps;
} BenchVariant;

typedef enum {
    PHASE_TOTAL,
    PHASE_TRANSFER,
    PHASE_ASSEMBLY,
    PHASE_ANALYSIS,
    PHASE_SETUP,
    PHASE_ITERATIONS,
    PHASE_RETURN,
    PHASE_COUNT
} Phase;

/* An upload or an update from plain arrays, and then a solve. */
typedef struct {
    double seconds[PHASE_COUNT]; /* medians */
    kd_report *report;           /* the last */
    double relative_residual;    /* the worst, recomputed here */
} Step;

enum { STEP_FIRST_SOLVE, STEP_NEW_VALUES, STEP_COUNT };

typedef struct {
    OptionText options;
    Step steps[STEP_COUNT];
} EndToEnd;

/* The system in ordinary, pageable memory. */
typedef struct {
    kd_matrix_desc desc;
    int64_t value_count;
    char *indices;
    Entries coo;
    double *x, *checked_x;
} PlainArrays;

typedef struct {
    const char *system_name;
    LinearSystem system;
    kd_client *client;
    kd_server_info *server;
    kd_buffer *buffer;
    double *values, *b, *x; /* in the buffer, where a simulation would assemble them */
    int64_t repeat;
    BenchVariant *variants;
    int variant_count;
    PlainArrays plain;
    EndToEnd *runs;
    int run_count;
} Bench;

double bench_median(double *samples, int64_t count);

/* Recomputes the residual of each column of x, and raises `*worst` to the largest. Fails if one that the report calls
 * converged misses the tolerance in `options`. */
bool bench_check_answers(const LinearSystem *system, const OptionText *options, const kd_report *report,
                         const double *x, double *worst);

/* Free the arrays whatever the result. */
bool plain_arrays_create(const LinearSystem *system, bool as_coo, int64_t seed, PlainArrays *arrays);
void plain_arrays_free(PlainArrays *arrays);

/* Fills in the steps, over fresh uploads of the plain arrays. Fails on a wrong answer. */
bool bench_end_to_end(const Bench *bench, EndToEnd *run);

/* Uploads the system, fills in the variant and releases the matrix. Fails on a wrong answer. */
bool bench_run_variant(const Bench *bench, BenchVariant *variant);

/* All of bench --dense. */
bool bench_dense(const Arguments *arguments, json_t *report);

bool bench_tensor(const Arguments *arguments, json_t *report);

/* A missing measurement has NaN in every field. */
const kd_measurement *bench_find_kernel(const kd_measurements *kernels, const char *name);

void bench_put_report(const Bench *bench, json_t *report);

/* Prints what bench_put_report made. */
void bench_print_report(const json_t *report);

#endif
