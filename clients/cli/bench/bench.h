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
    Options options;
    kd_report *warm_up;
    kd_measurements *kernels;
    Series solves, newton_steps;
} Variant;

typedef struct {
    const char *system_name;
    LinearSystem system;
    kd_client *client;
    kd_server_info *server;
    kd_buffer *buffer;
    double *values, *b, *x; /* in the buffer, where a simulation would assemble them */
    int64_t repeat;
    Variant *variants;
    int variant_count;
} Bench;

/* Uploads the system, fills in the variant and releases the matrix. Fails on a wrong answer. */
bool bench_run_variant(const Bench *bench, Variant *variant);

/* All of bench --dense. */
bool bench_dense(const Arguments *arguments, json_t *report);

bool bench_tensor(const Arguments *arguments, json_t *report);

/* A missing measurement has NaN in every field. */
const kd_measurement *bench_find_kernel(const kd_measurements *kernels, const char *name);

void bench_put_report(const Bench *bench, json_t *report);

/* Prints what bench_put_report made. */
void bench_print_report(const json_t *report);

#endif
