/* Times the kernels of a solve one by one, and checks each result against the CPU back end. */
#include "kernels/clock.h"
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
    Backend *cpu; /* a matrix-free operator has no CPU copy, so its reference applies `a` on this */
    Precond *pc;
    Kernels kernels;
    double *in, *out;
    Error *err;
    Status status;
} KernelOperands;

typedef struct {
    Backend *backend;
    const GatherMap *map;
    void *to, *from;
    size_t bytes;
} TimedCopy;

typedef struct {
    Arena arena;
    const Team *team;
    KernelOperands tested, reference;
    double *fetched;
    Measurement *list;
    int *count;
} Profile;

static void run_product(void *context)
{
    const KernelOperands *s = context;
    matrix_apply(s->a, s->kernels, s->in, s->out);
}

static void run_product_on_cpu(void *context)
{
    const KernelOperands *s = context;
    operator_apply_on_cpu(s->a, s->cpu, s->in, s->out);
}

static void run_setup(void *context)
{
    KernelOperands *s = context;
    if (s->status == STATUS_OK)
        s->status = precond_setup(s->pc, s->err);
}

static void run_apply(void *context)
{
    const KernelOperands *s = context;
    precond_apply(s->pc, s->in, s->out);
}

static void run_copy(void *context)
{
    const TimedCopy *t = context;
    t->backend->ops->copy(t->backend, t->to, t->from, t->bytes);
}

static void run_scatter(void *context)
{
    const TimedCopy *t = context;
    t->backend->ops->check_finite(t->backend, t->from, false, (int64_t)(t->bytes / sizeof(double)));
    t->backend->ops->gather(t->backend, t->map, t->from, false, t->to);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static Measurement *add_measurement(Profile *profile, const char *name, double seconds, double bytes)
{
    Measurement *m = &profile->list[(*profile->count)++];
    *m = (Measurement){.seconds = team_max(profile->team, seconds), .bytes = team_max(profile->team, bytes)};
    snprintf(m->name, sizeof m->name, "%s", name);
    return m;
}

static Measurement *add_median(Profile *profile, const char *name, double bytes, void (*body)(void *), void *context)
{
    Backend *backend = profile->arena.backend;
    double times[SAMPLES] = {0};
    for (int sample = -2; sample < SAMPLES && team_not_cancelled(profile->team, sample + 2); sample++) {
        MPI_Barrier(profile->team->comm);
        times[sample < 0 ? 0 : sample] = backend->ops->time(backend, body, context);
    }
    qsort(times, SAMPLES, sizeof *times, compare_times);
    return add_measurement(profile, name, times[SAMPLES / 2], bytes);
}

/* |tested - reference| / |reference|, where `body` computes the reference on the CPU. */
static double relative_error(Profile *profile, void (*body)(void *))
{
    Backend *backend = profile->arena.backend;
    const int64_t n = scalar_rows(profile->tested.a->rows);
    backend->ops->copy(backend, profile->fetched, profile->tested.out, (size_t)n * sizeof(double));
    backend->ops->wait(backend);
    body(&profile->reference);
    double squares[2] = {0};
    for (int64_t i = 0; i < n; i++) {
        const double expected = profile->reference.out[i], difference = profile->fetched[i] - expected;
        squares[0] += difference * difference;
        squares[1] += expected * expected;
    }
    MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE, MPI_SUM, profile->team->comm);
    return squares[0] == 0 ? 0 : sqrt(squares[0] / squares[1]);
}

static void fill_with_noise(double *numbers, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (double)((uint32_t)(i + 1) * 2654435761U) / 4294967296.0 - 0.5;
}

static Status measure_transfers(Profile *profile, const Matrix *a, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    Arena scratch = arena_on(backend);
    const int64_t values = a->matrix_free ? a->rows->rows : a->entry_plan.received * gather_item_size(&a->local.map),
                  stored = gather_result_size(&a->local.map);
    /* Far more than any cache holds. */
    const int64_t copied = backend->is_gpu ? 1 << 27 : 1 << 25,
                  capacity = (int64_t)fmax((double)copied, fmax((double)values, (double)stored));
    double *from = DEVICE_ARRAY(&scratch, double, capacity), *to = DEVICE_ARRAY(&scratch, double, capacity);
    double *host = arena_pinned(&scratch, values, sizeof *host);
    TRY(team_check(a->team, backend, err));
    fill_with_noise(host, values);
    const int64_t filled = capacity <= MAX_COPIES * values ? capacity : values;
    for (int64_t at = 0; at < filled; at += values)
        backend->ops->copy(backend, from + at, host,
                           (size_t)fmin((double)values, (double)(capacity - at)) * sizeof *host);
    if (!backend->is_gpu)
        fill_with_noise(from, capacity);

    TimedCopy transfer = {backend, &a->local.map, to, from, (size_t)copied * sizeof(double)};
    add_median(profile, "copy", 2.0 * (double)transfer.bytes, run_copy, &transfer);
    if (!a->matrix_free) {
        transfer.bytes = (size_t)values * sizeof(double);
        add_median(profile, "scatter", (double)(values + stored) * sizeof(double), run_scatter, &transfer);
        transfer.from = host;
        add_median(profile, "values", 0, run_copy, &transfer);
    }
    TRY(team_check(a->team, backend, err));
done:
    arena_free(&scratch);
    return rc;
}

static Status measure_kernels(Profile *profile, const SolverTree *options, Error *err)
{
    Status rc = STATUS_OK;
    KernelOperands *tested = &profile->tested, *reference = &profile->reference;
    const Matrix *a = tested->a;
    const double n = a->rows->block_size, vectors = 2.0 * sizeof(double) * (double)scalar_rows(a->rows);
    const double matrix = (double)a->local.blocks * (n * n * sizeof(double) + sizeof(int32_t)) + 4.0 * a->rows->rows;
    Measurement *m =
        add_median(profile, "product", a->matrix_free ? operator_bytes(a) : matrix + vectors, run_product, tested);
    m->error = relative_error(profile, a->matrix_free ? run_product_on_cpu : run_product);
    TRY(team_check(a->team, reference->cpu, err));

    const double start = clock_seconds();
    TRY(precond_create(a, options, &tested->pc, err));
    add_measurement(profile, "pc_analysis", clock_seconds() - start, 0);
    add_median(profile, "pc_setup", 0, run_setup, tested);
    TRY(tested->status);
    m = add_median(profile, "pc_apply", tested->pc->bytes + vectors, run_apply, tested);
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
    m->error = relative_error(profile, run_apply);
    TRY(team_check(a->team, a->backend, err));
done:
    return rc;
}

Status system_measure(System *system, const char *options, Measurement *measurements, int *count, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = system->plain.a->backend, *cpu;
    const int64_t n = scalar_rows(system->rows);
    Profile profile = {.arena = arena_on(backend), .team = system->rows->team, .list = measurements, .count = count};
    Solve solve = {.system = system, .source = system, .report = &(SolveReport){0}};
    SolverChoice choice;
    Matrix *mirror = NULL;
    *count = 0;
    TRY(options_for_solve(&system->options, options, &solve.asked, err));
    TRY(system_operator_state(system, &solve.asked, &solve.state, err));
    TRY(auto_first_choice(&solve, &choice, err));
    const Options parsed = options_of_choice(&solve.asked, choice);
    const OperatorState *state = solve.state;
    if (choice.pc == PRECOND_INDEX(precond_lu))
        TRY(lu_check_size(state->a, platform_device(system->platform, 0), err));
    TRY(measure_transfers(&profile, system->plain.a, err));

    TRY(platform_backend(system->platform, false, &cpu, err));
    if (!state->a->matrix_free)
        TRY(matrix_copy(state->a, cpu, system->rows, false, &mirror, err));
    profile.reference = (KernelOperands){.a = mirror ? mirror : state->a, .cpu = cpu};
    TRY(matrix_prepare(profile.reference.a, KERNELS_NATIVE, err));
    profile.reference.in = HOST_ARRAY(&profile.arena, double, n);
    profile.reference.out = HOST_ARRAY(&profile.arena, double, n);
    profile.fetched = HOST_ARRAY(&profile.arena, double, n);
    if (profile.reference.in)
        fill_with_noise(profile.reference.in, n);
    profile.tested = (KernelOperands){.a = state->a, .kernels = parsed.solver.pc.kernels, .err = err};
    profile.tested.in = arena_upload(&profile.arena, profile.reference.in, n, sizeof(double));
    profile.tested.out = DEVICE_ARRAY(&profile.arena, double, n);
    TRY(team_check(profile.team, backend, err));
    const SolverTree tree = options_tree(&parsed);
    TRY(measure_kernels(&profile, &tree, err));
done:
    precond_destroy(&profile.tested.pc);
    precond_destroy(&profile.reference.pc);
    matrix_destroy(&mirror);
    arena_free(&profile.arena);
    return rc;
}
