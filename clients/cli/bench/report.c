/* The figures as JSON, and the tables that are read from it. A figure that does not exist is NaN, null or "-". */
#include "clients/cli/bench/bench.h"

#include <math.h>
#include <string.h>

const kd_measurement *bench_find_kernel(const kd_measurements *kernels, const char *name)
{
    static const kd_measurement missing = {.seconds = NAN, .bytes = NAN};
    for (int64_t i = 0; kernels && i < kernels->count; i++)
        if (!strcmp(kernels->items[i]->name, name))
            return kernels->items[i];
    return &missing;
}

static const kd_measurement *find_kernel(const BenchVariant *variant, const char *name)
{
    return bench_find_kernel(variant->kernels, name);
}

static const BenchVariant *find_vendor(const Bench *bench)
{
    static const BenchVariant missing = {.solves = {.setup = NAN, .solve = NAN}};
    for (int i = 0; i < bench->variant_count; i++)
        if (!strcmp(bench->variants[i].warm_up->kernels, "vendor"))
            return &bench->variants[i];
    return &missing;
}

static double bandwidth(const kd_measurement *kernel)
{
    return kernel->bytes > 0 ? kernel->bytes / kernel->seconds : NAN;
}

static void put_kernels(json_t *kernels, const BenchVariant *variant, const BenchVariant *vendor)
{
    for (int64_t i = 0; i < variant->kernels->count; i++) {
        const kd_measurement *kernel = variant->kernels->items[i];
        json_t *item = put_object(kernels, kernel->name);
        put_real(item, "seconds", kernel->seconds);
        put_real(item, "bytes", kernel->bytes);
        put_real(item, "share_of_copy", bandwidth(kernel) / bandwidth(find_kernel(variant, "copy")));
        put_real(item, "error", kernel->error);
        put_real(item, "speedup", find_kernel(vendor, kernel->name)->seconds / kernel->seconds);
    }
}

static double iteration_seconds(const BenchVariant *variant)
{
    return variant->solves.iterations ? variant->solves.solve / (double)variant->solves.iterations : NAN;
}

/* What the step would cost a simulation that linked these kernels. */
static double in_process_seconds(const BenchVariant *variant)
{
    const Series *steps = &variant->newton_steps;
    return steps->converged ? find_kernel(variant, "values")->seconds + steps->setup + steps->solve : NAN;
}

static void put_newton_step(json_t *item, const BenchVariant *variant, const BenchVariant *vendor)
{
    const Series *steps = &variant->newton_steps;
    put_bool(item, "converged", steps->converged);
    put_integer(item, "iterations", steps->iterations);
    put_real(item, "relative_residual", steps->relative_residual);
    put_real(item, "speedup", steps->converged ? in_process_seconds(vendor) / steps->wall : NAN);
    json_t *seconds = put_object(item, "seconds");
    put_real(seconds, "update", steps->update);
    put_real(seconds, "setup", steps->setup);
    put_real(seconds, "solve", steps->solve);
    put_real(seconds, "client", steps->wall);
    put_real(seconds, "in_process", in_process_seconds(variant));
}

static void put_solver(json_t *item, const OptionText *options, const kd_report *report)
{
    put_text(item, "options", options->text);
    put_text(item, "method", report->method);
    put_text(item, "pc", report->pc);
    put_text(item, "kernels", report->kernels);
    put_text(item, "device", report->device);
    put_integer(item, "ranks", report->ranks);
    put_texts(item, "notes", report->notes, report->note_count);
}

static void put_step(json_t *item, const Step *step)
{
    static const char *const names[PHASE_COUNT] = {"total", "transfer",   "assembly", "analysis",
                                                   "setup", "iterations", "return"};
    int64_t iterations = 0;
    for (int64_t column = 0; column < step->report->result_count; column++)
        iterations += step->report->results[column]->iterations;
    put_bool(item, "converged", step->report->converged);
    put_integer(item, "iterations", iterations);
    put_real(item, "relative_residual", step->relative_residual);
    put_integer(item, "device_bytes", step->report->device_bytes);
    json_t *seconds = put_object(item, "seconds");
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        put_real(seconds, names[phase], step->seconds[phase]);
    put_real(seconds, "iteration", iterations ? step->seconds[PHASE_ITERATIONS] / (double)iterations : NAN);
}

static void put_end_to_end(json_t *item, const EndToEnd *run, const kd_matrix_desc *desc)
{
    put_solver(item, &run->options, run->steps[STEP_FIRST_SOLVE].report);
    put_text(item, "format", desc->format == KD_COO ? "COO" : desc->format == KD_BSR ? "BSR" : "CSR");
    put_integer(item, "entries", desc->entries);
    put_step(put_object(item, "first_solve"), &run->steps[STEP_FIRST_SOLVE]);
    put_step(put_object(item, "new_values"), &run->steps[STEP_NEW_VALUES]);
}

static void put_variant(json_t *item, const BenchVariant *variant, const BenchVariant *vendor)
{
    const kd_report *report = variant->warm_up;
    put_solver(item, &variant->options, report);
    put_bool(item, "converged", report->converged);
    put_text(item, "reason", report->reason);
    put_integer(item, "iterations", variant->solves.iterations);
    put_real(item, "relative_residual", variant->solves.relative_residual);
    put_integer(item, "device_bytes", variant->solves.device_bytes);

    json_t *seconds = put_object(item, "seconds"), *speedup = put_object(item, "speedup");
    put_real(seconds, "upload", report->upload_seconds);
    put_real(seconds, "assembly", report->assembly_seconds);
    put_real(seconds, "analysis", report->analysis_seconds);
    put_real(seconds, "first_setup", report->setup_seconds - report->analysis_seconds);
    put_real(seconds, "first_solve", report->solve_seconds);
    put_real(seconds, "setup", variant->solves.setup);
    put_real(seconds, "solve", variant->solves.solve);
    put_real(seconds, "iteration", iteration_seconds(variant));
    put_real(speedup, "iteration", iteration_seconds(vendor) / iteration_seconds(variant));
    put_real(speedup, "setup_and_solve",
             (vendor->solves.setup + vendor->solves.solve) / (variant->solves.setup + variant->solves.solve));
    put_newton_step(put_object(item, "newton_step"), variant, vendor);
    put_kernels(put_object(item, "measurements"), variant, vendor);
}

void bench_put_report(const Bench *bench, json_t *report)
{
    const BlockMatrix *a = &bench->system.matrix;
    const kd_device *device = bench->server->devices[0];
    const char *used = (bench->run_count ? bench->runs[0].steps[0].report : bench->variants[0].warm_up)->device;
    put_text(report, "system", bench->system_name);
    put_integer(report, "rows", block_matrix_rows(a));
    put_integer(report, "entries", block_matrix_values(a));
    put_integer(report, "block_size", a->block_size);
    put_text(report, "rhs", bench->system.rhs_origin);
    put_text(report, "device_name", strcmp(device->kind, used) ? used : device->name);
    put_integer(report, "repeat", bench->repeat);
    json_t *runs = put_array(report, "end_to_end"), *variants = put_array(report, "variants");
    for (int i = 0; i < bench->run_count; i++)
        put_end_to_end(append_object(runs), &bench->runs[i], &bench->plain.desc);
    if (!bench->variant_count)
        return;
    put_bool(report, "shared_memory", kd_buffer_is_shared(bench->buffer));
    put_real(report, "copy_bytes_per_second", bandwidth(find_kernel(&bench->variants[0], "copy")));
    for (int i = 0; i < bench->variant_count; i++)
        put_variant(append_object(variants), &bench->variants[i], find_vendor(bench));
}

typedef struct {
    const char *title, *group, *key;
    double scale;
    int decimals; /* or SCIENTIFIC */
} Column;
enum { SCIENTIFIC = -1, MIN_WIDTH = 8 };

static const Column STEP_COLUMNS[] = {
    {"total", "seconds", "total", 1e3, 1},        {"transfer", "seconds", "transfer", 1e3, 1},
    {"assembly", "seconds", "assembly", 1e3, 1},  {"analysis", "seconds", "analysis", 1e3, 1},
    {"set-up", "seconds", "setup", 1e3, 1},       {"iterations", "seconds", "iterations", 1e3, 1},
    {"return", "seconds", "return", 1e3, 1},      {"count", NULL, "iterations", 1, 0},
    {"each", "seconds", "iteration", 1e3, 3},     {"residual", NULL, "relative_residual", 1, SCIENTIFIC},
    {"device MB", NULL, "device_bytes", 1e-6, 0}, {0},
};

static const Column KERNEL_COLUMNS[] = {
    {"ms", NULL, "seconds", 1e3, 3},
    {"MB", NULL, "bytes", 1e-6, 1},
    {"% of copy", NULL, "share_of_copy", 100, 0},
    {"error", NULL, "error", 1, SCIENTIFIC},
    {"x vendor", NULL, "speedup", 1, 2},
    {0},
};

static const Column SOLVE_COLUMNS[] = {
    {"iterations", NULL, "iterations", 1, 0},         {"residual", NULL, "relative_residual", 1, SCIENTIFIC},
    {"device MB", NULL, "device_bytes", 1e-6, 0},     {"assembly", "seconds", "assembly", 1e3, 0},
    {"analysis", "seconds", "analysis", 1e3, 0},      {"first set-up", "seconds", "first_setup", 1e3, 1},
    {"set-up", "seconds", "setup", 1e3, 2},           {"solve", "seconds", "solve", 1e3, 1},
    {"x vendor", "speedup", "setup_and_solve", 1, 2}, {"iteration", "seconds", "iteration", 1e3, 3},
    {"x vendor", "speedup", "iteration", 1, 2},       {0},
};

static const Column NEWTON_COLUMNS[] = {
    {"iterations", NULL, "iterations", 1, 0},
    {"residual", NULL, "relative_residual", 1, SCIENTIFIC},
    {"update", "seconds", "update", 1e3, 2},
    {"set-up", "seconds", "setup", 1e3, 2},
    {"solve", "seconds", "solve", 1e3, 2},
    {"in process", "seconds", "in_process", 1e3, 2},
    {"in the client", "seconds", "client", 1e3, 2},
    {"x vendor in process", NULL, "speedup", 1, 2},
    {0},
};

static double number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int width_of(const Column *column)
{
    const int length = (int)strlen(column->title);
    return length > MIN_WIDTH ? length : MIN_WIDTH;
}

static void print_titles(const char *first, const Column *column)
{
    printf("\n%-16s", first);
    for (; column->title; column++)
        printf(" %*s", width_of(column), column->title);
    putchar('\n');
}

static void print_row(const char *name, size_t variant, const json_t *object, const Column *column)
{
    printf("%-12s [%zu]", name, variant + 1);
    for (; column->title; column++) {
        const double value =
            column->scale * number(column->group ? json_object_get(object, column->group) : object, column->key);
        if (isnan(value))
            printf(" %*s", width_of(column), "-");
        else if (column->decimals == SCIENTIFIC)
            printf(" %*.1e", width_of(column), value);
        else
            printf(" %*.*f", width_of(column), column->decimals, value);
    }
    putchar('\n');
}

static json_t *measurements_of(const json_t *variants, size_t index)
{
    return json_object_get(json_array_get(variants, index), "measurements");
}

static void print_kernels(const json_t *variants)
{
    json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(variants); i++)
        json_object_update(names, measurements_of(variants, i));
    json_object_del(names, "copy");
    print_titles("kernel", KERNEL_COLUMNS);
    for (void *member = json_object_iter(names); member; member = json_object_iter_next(names, member))
        for (size_t i = 0; i < json_array_size(variants); i++) {
            const char *name = json_object_iter_key(member);
            const json_t *kernel = json_object_get(measurements_of(variants, i), name);
            if (kernel)
                print_row(name, i, kernel, KERNEL_COLUMNS);
        }
    json_decref(names);
}

static void print_legend(size_t index, const json_t *variant)
{
    const char *options = text(variant, "options");
    print_line(stdout, "[%zu] %s: %s, %s, %s kernels, %s, ranks %.0f", index + 1, *options ? options : "defaults",
               text(variant, "method"), text(variant, "pc"), text(variant, "kernels"), text(variant, "device"),
               number(variant, "ranks"));
    const json_t *notes = json_object_get(variant, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("    note: %s\n", json_string_value(json_array_get(notes, i)));
}

static void print_end_to_end(const json_t *runs, const char *device)
{
    printf("\n%s: from plain %s arrays to x, in the client\n", device, text(json_array_get(runs, 0), "format"));
    for (size_t i = 0; i < json_array_size(runs); i++)
        print_legend(i, json_array_get(runs, i));
    print_titles("times in ms", STEP_COLUMNS);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        print_row("first solve", i, json_object_get(json_array_get(runs, i), "first_solve"), STEP_COLUMNS);
        print_row("new values", i, json_object_get(json_array_get(runs, i), "new_values"), STEP_COLUMNS);
    }
}

void bench_print_report(const json_t *report)
{
    const json_t *variants = json_object_get(report, "variants"), *runs = json_object_get(report, "end_to_end");
    progress_clear();
    print_line(stdout, "%s: %.0f rows, %.0f entries, block size %.0f, b from %s", text(report, "system"),
               number(report, "rows"), number(report, "entries"), number(report, "block_size"), text(report, "rhs"));
    if (json_array_size(runs))
        print_end_to_end(runs, text(report, "device_name"));
    if (!json_array_size(variants))
        return;
    printf("\n%s: copy bandwidth %.1f GB/s\n", text(report, "device_name"),
           1e-9 * number(report, "copy_bytes_per_second"));
    for (size_t i = 0; i < json_array_size(variants); i++)
        print_legend(i, json_array_get(variants, i));
    print_kernels(variants);
    print_titles("times in ms", SOLVE_COLUMNS);
    for (size_t i = 0; i < json_array_size(variants); i++)
        print_row("solve", i, json_array_get(variants, i), SOLVE_COLUMNS);
    print_titles(json_is_true(json_object_get(report, "shared_memory")) ? "shared memory" : "streamed", NEWTON_COLUMNS);
    for (size_t i = 0; i < json_array_size(variants); i++)
        print_row("Newton step", i, json_object_get(json_array_get(variants, i), "newton_step"), NEWTON_COLUMNS);
}
