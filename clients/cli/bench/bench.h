#ifndef CLI_BENCH_BENCH_H
#define CLI_BENCH_BENCH_H

#include "clients/cli/json.h"
#include "clients/cli/remote.h"

/* What one set of options achieved. Times are in seconds, and medians unless they come from the warm-up. */
typedef struct {
    Options options;
    kd_report *warm_up;
    kd_measurements *kernels;
    double setup, solve, iteration;
    int64_t iterations, device_bytes;
    double relative_residual; /* the worst, recomputed here */
} Variant;

typedef struct {
    const char *system_name;
    LinearSystem system;
    kd_client *client;
    kd_server_info *server;
    int64_t repeat;
    Variant *variants;
    int variant_count;
} Bench;

/* Uploads the system, fills in the variant and releases the matrix. Fails on a wrong answer. */
bool bench_run_variant(const Bench *bench, Variant *variant);

void bench_put_report(const Bench *bench, json_t *report);

/* Prints what bench_put_report made. */
void bench_print_report(const json_t *report);

#endif
