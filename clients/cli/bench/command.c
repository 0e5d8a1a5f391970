#include "clients/cli/bench/bench.h"
#include "clients/cli/commands.h"
#include "clients/cli/load.h"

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
    Variant *variant = &bench->variants[bench->variant_count++];
    *variant = (Variant){.options = arguments->solver};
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

static bool check_converged(const Bench *bench)
{
    for (int i = 0; i < bench->variant_count; i++) {
        const kd_report *report = bench->variants[i].warm_up;
        if (!report->converged) {
            failure_set(EXIT_UNSOLVED, kd_status_name(KD_NOT_CONVERGED), "variant %d has not converged: %s", i + 1,
                        report->reason);
            return false;
        }
    }
    return true;
}

bool command_bench(const Arguments *arguments, json_t *report)
{
    if (arguments->operands.count && !strcmp(arguments->operands.items[0], "tensor"))
        return bench_tensor(arguments, report);
    if (arguments->order || arguments->elements || arguments->points || arguments->assembled)
        return fail("--order, --elements, --points and --assembled belong to bench tensor");
    if (arguments->dense)
        return bench_dense(arguments, report);
    Bench bench = {.repeat = arguments->repeat};
    bool ok = RESIZE(bench.variants, arguments->variants.count + 2) && load(arguments, &bench) &&
              remote_connect(arguments, &bench.client) && fill_buffer(&bench) && run_variants(arguments, &bench) &&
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
    free(bench.variants);
    kd_server_info_free(&bench.server);
    kd_buffer_free(&bench.buffer);
    kd_disconnect(&bench.client);
    linear_system_free(&bench.system);
    return ok;
}
