/* Times the kernels of a solve one by one, and checks each result against the CPU back end. */
#include "src/base/clock.h"
#include "src/matrix/elements/operator.h"
#include "src/precond/lu.h"
#include "src/system/auto_solve.h"
#include "src/system/nested_options.h"
#include "src/system/system.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 9 };
/* The source of the timed copy is filled with noise, unless that takes more transfers than this. */
enum { MAX_COPIES = 64 };

/* One back end's matrix and preconditioner, with an input and an output vector. */
typedef struct {
    Matrix *a;
    Backend *cpu; /* for the reference of a matrix-free operator, whose `a` is the tested one */
    Precond *pc;
    Kernels kernels;
    double *in, *out;
    Error *err;
    Status status;
} Subject;

typedef struct {
    Backend *backend;
    const GatherMap *map;
    void *to, *from;
    size_t bytes;
} Transfer;

typedef struct {
    Arena arena;
    const Team *team;
    Subject tested, reference;
    double *fetched;
    Measurement *list;
    int *count;
} Bench;

static void run_product(void *context)
{
    const Subject *s = context;
    matrix_apply(s->a, s->kernels, s->in, s->out);
}

static void run_product_on_cpu(void *context)
{
    const Subject *s = context;
    operator_apply_on_cpu(s->a, s->cpu, s->in, s->out);
}

static void run_setup(void *context)
{
    Subject *s = context;
    if (s->status == STATUS_OK)
        s->status = precond_setup(s->pc, s->err);
}

static void run_apply(void *context)
{
    const Subject *s = context;
    precond_apply(s->pc, s->in, s->out);
}

static void run_copy(void *context)
{
    const Transfer *t = context;
    t->backend->ops->copy(t->backend, t->to, t->from, t->bytes);
}

static void run_scatter(void *context)
{
    const Transfer *t = context;
    t->backend->ops->check_finite(t->backend, t->from, false, (int64_t)(t->bytes / sizeof(double)));
    t->backend->ops->gather(t->backend, t->map, t->from, false, t->to);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static Measurement *add(Bench *bench, const char *name, double seconds, double bytes)
{
    Measurement *m = &bench->list[(*bench->count)++];
    *m = (Measurement){.seconds = team_max(bench->team, seconds), .bytes = team_max(bench->team, bytes)};
    snprintf(m->name, sizeof m->name, "%s", name);
    return m;
}

static Measurement *add_median(Bench *bench, const char *name, double bytes, void (*body)(void *), void *context)
{
    Backend *backend = bench->arena.backend;
    double times[SAMPLES];
    for (int sample = -2; sample < SAMPLES; sample++) {
        MPI_Barrier(bench->team->comm);
        times[sample < 0 ? 0 : sample] = backend->ops->time(backend, body, context);
    }
    qsort(times, SAMPLES, sizeof *times, compare_times);
    return add(bench, name, times[SAMPLES / 2], bytes);
}

/* Of the tested output, against what `body` gives on the CPU. */
static double relative_error(Bench *bench, void (*body)(void *))
{
    Backend *backend = bench->arena.backend;
    const int64_t n = scalar_rows(bench->tested.a->rows);
    backend->ops->copy(backend, bench->fetched, bench->tested.out, (size_t)n * sizeof(double));
    backend->ops->wait(backend);
    body(&bench->reference);
    double squares[2] = {0};
    for (int64_t i = 0; i < n; i++) {
        const double right = bench->reference.out[i], difference = bench->fetched[i] - right;
        squares[0] += difference * difference;
        squares[1] += right * right;
    }
    MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE, MPI_SUM, bench->team->comm);
    return squares[0] == 0 ? 0 : sqrt(squares[0] / squares[1]);
}

static void fill_with_noise(double *numbers, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (double)((uint32_t)(i + 1) * 2654435761U) / 4294967296.0 - 0.5;
}

static Status measure_transfers(Bench *bench, const Matrix *a, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    Arena scratch = arena_on(backend);
    const int64_t values = a->matrix_free ? a->rows->rows : a->entry_plan.received * gather_item_size(&a->local.map),
                  stored = gather_result_size(&a->local.map);
    /* Far more than any cache holds. */
    const int64_t copied = backend->is_gpu ? 1 << 27 : 1 << 25,
                  room = (int64_t)fmax((double)copied, fmax((double)values, (double)stored));
    double *from = DEVICE_ARRAY(&scratch, double, room), *to = DEVICE_ARRAY(&scratch, double, room);
    double *host = arena_pinned(&scratch, values, sizeof *host);
    TRY(team_check(a->team, backend, err));
    fill_with_noise(host, values);
    const int64_t filled = room <= MAX_COPIES * values ? room : values;
    for (int64_t at = 0; at < filled; at += values)
        backend->ops->copy(backend, from + at, host, (size_t)fmin((double)values, (double)(room - at)) * sizeof *host);
    if (!backend->is_gpu)
        fill_with_noise(from, room);

    Transfer transfer = {backend, &a->local.map, to, from, (size_t)copied * sizeof(double)};
    add_median(bench, "copy", 2.0 * (double)transfer.bytes, run_copy, &transfer);
    if (!a->matrix_free) {
        transfer.bytes = (size_t)values * sizeof(double);
        add_median(bench, "scatter", (double)(values + stored) * sizeof(double), run_scatter, &transfer);
        transfer.from = host;
        add_median(bench, "values", 0, run_copy, &transfer);
    }
    TRY(team_check(a->team, backend, err));
done:
    arena_free(&scratch);
    return rc;
}

static Status measure_kernels(Bench *bench, const SolverTree *options, Error *err)
{
    Status rc = STATUS_OK;
    Subject *tested = &bench->tested, *reference = &bench->reference;
    const Matrix *a = tested->a;
    const double n = a->rows->block_size, vectors = 2.0 * sizeof(double) * (double)scalar_rows(a->rows);
    const double matrix = (double)a->local.blocks * (n * n * sizeof(double) + sizeof(int32_t)) + 4.0 * a->rows->rows;
    Measurement *m =
        add_median(bench, "product", a->matrix_free ? operator_bytes(a) : matrix + vectors, run_product, tested);
    m->error = relative_error(bench, a->matrix_free ? run_product_on_cpu : run_product);
    TRY(team_check(a->team, reference->cpu, err));

    const double start = clock_seconds();
    TRY(precond_create(a, options, &tested->pc, err));
    add(bench, "pc_analysis", clock_seconds() - start, 0);
    add_median(bench, "pc_setup", 0, run_setup, tested);
    TRY(tested->status);
    m = add_median(bench, "pc_apply", tested->pc->bytes + vectors, run_apply, tested);
    if (team_total(a->team, precond_stalled(tested->pc)))
        TRY(fail(err, STATUS_DEVICE, "a dataflow kernel waited too long; measure with ilu.schedule=levels"));

    if (a->matrix_free)
        goto done;
    SolverTree on_cpu = *options;
    for (int node = 0; node < on_cpu.count; node++)
        on_cpu.nodes[node].options.pc.kernels = KERNELS_NATIVE;
    on_cpu.nodes[0].options.pc.precision = tested->pc->fp32 ? PRECISION_FP32 : PRECISION_FP64;
    TRY(precond_create(reference->a, &on_cpu, &reference->pc, err));
    TRY(precond_setup(reference->pc, err));
    m->error = relative_error(bench, run_apply);
    TRY(team_check(a->team, a->backend, err));
done:
    return rc;
}

Status system_measure(System *system, const char *options, Measurement *measurements, int *count, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = system->plain.a->backend, *cpu;
    const int64_t n = scalar_rows(system->rows);
    Bench bench = {.arena = arena_on(backend), .team = system->rows->team, .list = measurements, .count = count};
    Solve solve = {.system = system, .source = system, .report = &(SolveReport){0}};
    SolverChoice step;
    Matrix *mirror = NULL;
    *count = 0;
    TRY(options_for_solve(&system->options, options, &solve.asked, err));
    TRY(system_operator_state(system, &solve.asked, &solve.state, err));
    TRY(auto_first_choice(&solve, &step, err));
    const Options parsed = options_of_choice(&solve.asked, step);
    const OperatorState *state = solve.state;
    if (step.pc == PRECOND_INDEX(precond_lu))
        TRY(lu_check_size(state->a, platform_device(system->platform, 0), err));
    TRY(measure_transfers(&bench, system->plain.a, err));

    TRY(platform_backend(system->platform, false, &cpu, err));
    if (!state->a->matrix_free)
        TRY(matrix_copy(state->a, cpu, system->rows, false, &mirror, err));
    bench.reference = (Subject){.a = mirror ? mirror : state->a, .cpu = cpu};
    TRY(matrix_prepare(bench.reference.a, KERNELS_NATIVE, err));
    bench.reference.in = HOST_ARRAY(&bench.arena, double, n);
    bench.reference.out = HOST_ARRAY(&bench.arena, double, n);
    bench.fetched = HOST_ARRAY(&bench.arena, double, n);
    if (bench.reference.in)
        fill_with_noise(bench.reference.in, n);
    bench.tested = (Subject){.a = state->a, .kernels = parsed.solver.pc.kernels, .err = err};
    bench.tested.in = arena_upload(&bench.arena, bench.reference.in, n, sizeof(double));
    bench.tested.out = DEVICE_ARRAY(&bench.arena, double, n);
    TRY(team_check(bench.team, backend, err));
    const SolverTree tree = options_tree(&parsed);
    TRY(measure_kernels(&bench, &tree, err));
done:
    precond_destroy(&bench.tested.pc);
    precond_destroy(&bench.reference.pc);
    matrix_destroy(&mirror);
    arena_free(&bench.arena);
    return rc;
}
