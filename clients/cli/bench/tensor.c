/* bench tensor: a matrix-free solve whose answer is known, and the speed of the operator's product. */
#include "clients/cli/bench/bench.h"
#include "clients/cli/bench/box.h"

#include <stdlib.h>

enum { DEFAULT_ORDER = 4, DEFAULT_ELEMENTS = 8 };

/* So that the error which the bench reports is the mesh's, and not the solver's. */
static const char TOLERANCE[] = "rtol=1e-12";

/* Allows for another order of summation. */
static const double MAX_PRODUCT_ERROR = 1e-12;

typedef struct {
    Box box;
    int points;
    OptionText options;
    kd_client *client;
    kd_matrix *matrix;
    double *b, *u;
    json_t *report, *seconds;
} TensorBench;

static bool solve(TensorBench *bench, bool *converged)
{
    kd_report *solved = NULL;
    double start = seconds_now(), error;
    if (!box_upload(bench->client, &bench->box, bench->points, bench->options.text, &bench->matrix, bench->b))
        return false;
    put_real(bench->seconds, "upload", seconds_now() - start);
    start = seconds_now();
    if (!remote_check(kd_operator_update(bench->matrix, &(kd_coefficients){KD_COEFFICIENTS_INIT, .diffusion = 1})))
        return false;
    put_real(bench->seconds, "coefficients", seconds_now() - start);
    if (!remote_solve(bench->matrix, &(kd_solve_desc){KD_SOLVE_DESC_INIT, .b = bench->b, .x = bench->u}, NULL, &solved))
        return false;
    put_text(bench->report, "method", solved->method);
    put_text(bench->report, "pc", solved->pc);
    put_text(bench->report, "device", solved->device);
    put_integer(bench->report, "ranks", solved->ranks);
    put_bool(bench->report, "converged", *converged = solved->converged);
    put_text(bench->report, "reason", solved->reason);
    put_integer(bench->report, "iterations", solved->iterations);
    put_real(bench->report, "relative_residual", solved->relative_residual);
    put_integer(bench->report, "device_bytes", solved->device_bytes);
    put_texts(bench->report, "notes", solved->notes, solved->note_count);
    put_real(bench->seconds, "analysis", solved->analysis_seconds);
    put_real(bench->seconds, "setup", solved->setup_seconds);
    put_real(bench->seconds, "solve", solved->solve_seconds);
    put_real(json_object_get(bench->report, "throughput"), "iterated_per_second",
             (double)bench->box.nodes * (double)solved->iterations / solved->solve_seconds);
    kd_report_free(&solved);
    if (!box_error(bench->client, &bench->box, bench->u, &error))
        return false;
    put_real(bench->report, "l2_error", error);
    return true;
}

/* Returns the product's seconds in `*seconds`. */
static bool time_product(const TensorBench *bench, kd_matrix *matrix, json_t *figures, double *seconds)
{
    kd_measurements *found = NULL;
    if (!remote_check(kd_measure(matrix, "method=cg pc=none", &found)))
        return false;
    const kd_measurement copy = *bench_find_kernel(found, "copy"), product = *bench_find_kernel(found, "product");
    kd_measurements_free(&found);
    put_real(figures, "product_seconds", *seconds = product.seconds);
    put_real(figures, "unknowns_per_second", (double)bench->box.nodes / product.seconds);
    put_real(figures, "bytes_per_second", product.bytes / product.seconds);
    put_real(figures, "share_of_copy", product.bytes / product.seconds / (copy.bytes / copy.seconds));
    if (product.error <= MAX_PRODUCT_ERROR)
        return true;
    failure_set(EXIT_UNSOLVED, "wrong_answer", "a wrong answer: the product differs from the CPU's by %.3e",
                product.error);
    return false;
}

static bool compare_with_matrix(const TensorBench *bench, double matrix_free_seconds)
{
    json_t *figures = put_object(bench->report, "assembled");
    kd_matrix *sparse = NULL;
    int64_t entries;
    double seconds;
    const bool ok = box_assemble(bench->client, &bench->box, bench->matrix, bench->options.text, &sparse, &entries) &&
                    time_product(bench, sparse, figures, &seconds);
    if (ok) {
        put_integer(figures, "entries", entries);
        put_real(figures, "speedup", seconds / matrix_free_seconds);
    }
    kd_matrix_release(&sparse);
    return ok;
}

static void print_report(json_t *report)
{
    static const char *const parts[] = {"seconds", "throughput", "assembled"};
    print_members(report);
    for (size_t k = 0; k < sizeof parts / sizeof *parts && json_object_get(report, parts[k]); k++) {
        printf("\n%s:\n", parts[k]);
        print_members(json_object_get(report, parts[k]));
    }
}

static bool set_up(const Arguments *arguments, TensorBench *bench)
{
    const int order = arguments->order ? (int)arguments->order : DEFAULT_ORDER;
    if (arguments->operands.count > 1 || arguments->model || arguments->variants.count)
        return fail("bench tensor takes its sizes from --order and --elements, and no --model or --variant");
    bench->points = arguments->points ? (int)arguments->points : order + 2;
    if (!options_append(&bench->options, TOLERANCE) || !options_append(&bench->options, arguments->solver.text) ||
        !box_create(order, arguments->elements ? arguments->elements : DEFAULT_ELEMENTS, &bench->box))
        return false;
    put_integer(bench->report, "order", order);
    put_integer(bench->report, "points", bench->points);
    put_integer(bench->report, "elements", bench->box.elements);
    put_integer(bench->report, "unknowns", bench->box.nodes);
    bench->seconds = put_object(bench->report, "seconds");
    put_object(bench->report, "throughput");
    return RESIZE(bench->b, bench->box.nodes) && RESIZE(bench->u, bench->box.nodes) &&
           remote_connect(arguments, &bench->client);
}

bool bench_tensor(const Arguments *arguments, json_t *report)
{
    TensorBench bench = {.report = report};
    bool converged = false;
    double seconds;
    const bool ok = set_up(arguments, &bench) && solve(&bench, &converged) &&
                    time_product(&bench, bench.matrix, json_object_get(report, "throughput"), &seconds) &&
                    (!arguments->assembled || compare_with_matrix(&bench, seconds));
    if (ok && !arguments->json)
        print_report(report);
    if (ok && !converged)
        failure_set(EXIT_UNSOLVED, kd_status_name(KD_NOT_CONVERGED), "the solve has not converged: %s",
                    json_string_value(json_object_get(report, "reason")));
    kd_disconnect(&bench.client);
    box_free(&bench.box);
    free(bench.b);
    free(bench.u);
    return ok && converged;
}
