#include "clients/cli/bench/bench.h"
#include "clients/cli/commands.h"
#include "clients/cli/load.h"
#include "clients/cli/models/models.h"

#include <string.h>

static bool load(const Arguments *arguments, Bench *bench)
{
    const WordList *operands = &arguments->operands;
    if (arguments->model || !operands->count) {
        bench->system_name = arguments->model ? arguments->model : "reservoir";
        return load_model(bench->system_name, arguments, &bench->system);
    }
    if (operands->count > 2)
        return fail("bench takes MATRIX [RHS], or sizes after --model NAME");
    bench->system_name = operands->items[0];
    return load_files(arguments, &bench->system);
}

/* A further right-hand side is the first, with each number multiplied by a random one from 0.5 to 1.5. */
static bool add_columns(const Arguments *arguments, Vectors *rhs)
{
    if (arguments->columns <= rhs->count)
        return true;
    if (!check_dense_memory("--columns", rhs->length, arguments->columns, sizeof(double)) ||
        !RESIZE(rhs->values, rhs->length * arguments->columns))
        return false;
    Model random = {.random = (uint64_t)arguments->seed};
    for (; rhs->count < arguments->columns; rhs->count++)
        for (int64_t i = 0; i < rhs->length; i++)
            rhs->values[rhs->count * rhs->length + i] = rhs->values[i] * (0.5 + model_uniform(&random));
    return true;
}

static bool fill_buffer(Bench *bench)
{
    const LinearSystem *system = &bench->system;
    const size_t values = (size_t)(block_matrix_values(&system->matrix) * block_matrix_width(&system->matrix)),
                 rhs = (size_t)(system->rhs.length * system->rhs.count);
    if (!remote_check(kd_buffer_create(bench->client, (values + 2 * rhs) * sizeof(double), &bench->buffer)))
        return false;
    bench->values = memcpy(kd_buffer_data(bench->buffer), system->matrix.values, values * sizeof(double));
    bench->b = memcpy(bench->values + values, system->rhs.values, rhs * sizeof(double));
    bench->x = bench->b + rhs;
    return true;
}

static bool add_variant(const Arguments *arguments, Bench *bench, const char *label)
{
    BenchVariant *variant = &bench->variants[bench->variant_count++];
    *variant = (BenchVariant){.options = arguments->solver};
    return options_append(&variant->options, label) && bench_run_variant(bench, variant);
}

static bool run_variants(const Arguments *arguments, Bench *bench)
{
    for (int i = 0; i < arguments->variants.count; i++)
        if (!add_variant(arguments, bench, arguments->variants.items[i]))
            return false;
    if (arguments->variants.count)
        return true;
    if (!add_variant(arguments, bench, options_find(&arguments->solver, "pc") ? "" : "pc=bilu0"))
        return false;
    return strcmp(bench->variants[0].warm_up->device, "gpu") != 0 ||
           add_variant(arguments, bench, "pc=bilu0 kernels=vendor");
}

static bool run_end_to_end(const Arguments *arguments, Bench *bench)
{
    const WordList *variants = &arguments->variants;
    bool ok = plain_arrays_create(&bench->system, arguments->coo, arguments->seed, &bench->plain);
    for (int i = 0; ok && (i == 0 || i < variants->count); i++) {
        EndToEnd *run = &bench->runs[bench->run_count++];
        run->options = arguments->solver;
        ok = options_append(&run->options, variants->count ? variants->items[i] : "") && bench_end_to_end(bench, run);
    }
    return ok;
}

static bool has_converged(const kd_report *report, int variant)
{
    if (!report->converged)
        failure_set(EXIT_UNSOLVED, kd_status_name(KD_NOT_CONVERGED), "variant %d has not converged: %s", variant + 1,
                    report->reason);
    return report->converged;
}

static bool check_converged(const Bench *bench)
{
    bool ok = true;
    for (int i = 0; ok && i < bench->variant_count; i++)
        ok = has_converged(bench->variants[i].warm_up, i);
    for (int k = 0; ok && k < bench->run_count * STEP_COUNT; k++)
        ok = has_converged(bench->runs[k / STEP_COUNT].steps[k % STEP_COUNT].report, k / STEP_COUNT);
    return ok;
}

static bool runs_part(const Arguments *arguments, const char *part)
{
    return !arguments->only || !strcmp(arguments->only, part);
}

bool command_bench(const Arguments *arguments, json_t *report)
{
    const bool tensor = arguments->operands.count && !strcmp(arguments->operands.items[0], "tensor");
    const bool first_solve = runs_part(arguments, "first-solve"), kernels = runs_part(arguments, "kernels");
    if (!first_solve && !kernels)
        return fail("--only takes first-solve or kernels, not '%s'", arguments->only);
    if ((tensor || arguments->dense) && (arguments->only || arguments->coo))
        return fail("--only and --coo belong to the bench of a sparse matrix");
    if ((tensor || arguments->dense) && arguments->columns)
        return fail("--columns belongs to the bench of a sparse matrix");
    if (arguments->coo && !first_solve)
        return fail("--coo belongs to the first solve, which --only kernels leaves out");
    if (tensor)
        return bench_tensor(arguments, report);
    if (arguments->order || arguments->elements || arguments->points || arguments->assembled)
        return fail("--order, --elements, --points and --assembled belong to bench tensor");
    if (arguments->dense)
        return bench_dense(arguments, report);
    Bench bench = {.repeat = arguments->repeat};
    bool ok = RESIZE(bench.variants, arguments->variants.count + 2) &&
              RESIZE(bench.runs, arguments->variants.count + 1) && load(arguments, &bench) &&
              add_columns(arguments, &bench.system.rhs) && remote_connect(arguments, &bench.client) &&
              (!first_solve || run_end_to_end(arguments, &bench)) &&
              (!kernels || (fill_buffer(&bench) && run_variants(arguments, &bench))) &&
              remote_check(kd_server_status(bench.client, &bench.server));
    if (ok) {
        bench_put_report(&bench, report);
        if (!arguments->json)
            bench_print_report(report);
        ok = check_converged(&bench);
    }
    for (int i = 0; i < bench.variant_count; i++) {
        kd_report_free(&bench.variants[i].warm_up);
        kd_measurements_free(&bench.variants[i].kernels);
    }
    for (int k = 0; k < bench.run_count * STEP_COUNT; k++)
        kd_report_free(&bench.runs[k / STEP_COUNT].steps[k % STEP_COUNT].report);
    free(bench.variants);
    free(bench.runs);
    plain_arrays_free(&bench.plain);
    kd_server_info_free(&bench.server);
    kd_buffer_free(&bench.buffer);
    kd_disconnect(&bench.client);
    linear_system_free(&bench.system);
    return ok;
}
