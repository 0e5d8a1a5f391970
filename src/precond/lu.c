/* z = inv(A) r, by dense LU with partial pivoting on rank 0. */
#include "src/precond/lu.h"

#include "src/matrix/dense/equilibrate.h"
#include "src/matrix/dense/factors.h"

#include <inttypes.h>
#include <math.h>

/* Positions in the dense matrix have 32 bits. */
enum { MAX_ROWS = 46340, MAX_AFFORDABLE_ROWS_ON_A_CPU = 20000 };

typedef struct {
    Arena arena;
    Overlapped whole;
    Halo answers;     /* each other rank's rows of z */
    int32_t n;        /* 0 on the other ranks */
    GatherMap spread; /* from the stored values to the dense matrix */
    double *dense, *vector;

    /* A GPU without dense algebra leaves it to a CPU back end, with copies of those two. */
    Backend *engine;
    Scratch scratch;
    Dense factors, rhs;
    int32_t *pivots;
    Equilibration rows;
} DenseLu;

static int64_t all_rows(const Matrix *a) { return all_block_rows(a->rows) * a->rows->block_size; }

Status lu_check_size(const Matrix *a, const RankDevice *first, Error *err)
{
    const double fitting = first ? fmin(MAX_ROWS, sqrt((double)first->memory_bytes / (2 * sizeof(double)))) : MAX_ROWS;
    if ((double)all_rows(a) <= fitting)
        return STATUS_OK;
    return fail(err, STATUS_NO_MEMORY, "dense LU takes at most %d rows on this device, and the matrix has %" PRId64,
                (int)fitting / a->rows->parts, all_rows(a) / a->rows->parts);
}

bool lu_is_affordable(const Matrix *a, const RankDevice *first)
{
    const double n = (double)all_rows(a);
    const bool on_gpu = a->backend->is_gpu && dense_ops(a->backend);
    return n <= (on_gpu ? MAX_ROWS : MAX_AFFORDABLE_ROWS_ON_A_CPU) &&
           4 * n * n * sizeof(double) <= (double)first->memory_bytes;
}

static Status connect_answers(const Matrix *a, DenseLu *state, Error *err)
{
    Status rc = STATUS_OK;
    const int32_t count = a->team->rank ? a->rows->rows : 0;
    int *owner = HOST_ARRAY(&state->arena, int, count);
    int32_t *position = HOST_ARRAY(&state->arena, int32_t, count);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t row = 0; row < count; row++)
        position[row] = (int32_t)global_row(a->rows, row);
    TRY(halo_of_items(&state->arena, a->team, a->rows->block_size, count, owner, position, &state->answers, NULL, err));
done:
    return rc;
}

static void map_values(const Pattern *a, DenseLu *state)
{
    const int32_t side = a->block_size;
    const int64_t count = (int64_t)a->row_start[a->rows] * side * side;
    int32_t *target = HOST_ARRAY(&state->arena, int32_t, count), *next = target;
    for (int32_t row = 0; target && row < a->rows; row++)
        for (int32_t k = a->row_start[row]; k < a->row_start[row + 1]; k++)
            for (int element = 0; element < side * side; element++)
                *next++ = (a->column[k] * side + element % side) * state->n + row * side + element / side;
    state->spread =
        (GatherMap){.count = count, .width = 1, .source = arena_share(&state->arena, target, count, sizeof *target)};
}

static void allocate_factors(const Matrix *a, DenseLu *state)
{
    Arena *arena = &state->arena;
    const int32_t n = state->n = (int32_t)all_rows(a);
    const int64_t area = (int64_t)n * n;
    const bool in_place = dense_ops(a->backend);
    if (!matrix_fetch_pattern(a))
        return;
    map_values(&overlap_or_interior(&state->whole, a)->host, state);
    state->dense = DEVICE_ARRAY(arena, double, area);
    state->engine = in_place ? a->backend : cpu_backend_open();
    if (!state->engine)
        backend_fail(a->backend, BACKEND_NO_MEMORY, "out of host memory for a CPU back end");
    state->factors = dense_view(in_place ? state->dense : HOST_ARRAY(arena, double, area), NUMBERS_FP64, n, n);
    state->rhs = dense_view(in_place ? state->vector : HOST_ARRAY(arena, double, n), NUMBERS_FP64, n, 1);
    state->pivots = (in_place ? arena_device : arena_host)(arena, n, sizeof *state->pivots);
    state->rows = equilibration_create(arena, n, in_place);
}

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    TRY(lu_check_size(a, NULL, err));
    DenseLu *state = pc->state = arena_object(a->backend, sizeof *state);
    TRY(team_check(a->team, a->backend, err));
    TRY(overlap_create(a, OVERLAP_ALL_ON_FIRST_RANK, &state->arena, &state->whole, err));
    TRY(connect_answers(a, state, err));
    state->vector = DEVICE_ARRAY(&state->arena, double, a->team->rank ? scalar_rows(a->rows) : all_rows(a));
    if (a->team->rank == 0)
        allocate_factors(a, state);
    pc->bytes = (double)state->n * state->n * sizeof(double);
done:
    return rc;
}

static void copy_if_apart(Backend *backend, void *to, const void *from, int64_t count)
{
    if (to == from)
        return;
    backend->ops->copy(backend, to, from, (size_t)count * sizeof(double));
    backend->ops->wait(backend);
}

/* As lu_singular_column. */
static int32_t factor(const Matrix *a, DenseLu *state, double tolerance)
{
    Backend *backend = a->backend;
    const DenseOps *ops = dense_ops(state->engine);
    const int32_t n = state->n;
    backend->ops->clear(backend, state->dense, (size_t)n * n * sizeof *state->dense);
    backend->ops->scatter(backend, &state->spread, overlap_or_interior(&state->whole, a)->values, state->dense);
    copy_if_apart(backend, state->factors.values, state->dense, (int64_t)n * n);
    equilibrate(state->engine, &state->scratch, state->factors, &state->rows);
    ops->lu_factor(state->engine, &state->scratch, state->factors, state->pivots);
    return lu_singular_column(state->engine, &state->scratch, state->factors, tolerance);
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    DenseLu *state = pc->state;
    if (state->whole.matrix.values)
        overlap_refresh(&state->whole, a);
    const int32_t singular = state->n ? factor(a, state, pc->options.lu_tolerance) : FACTORS_REGULAR;
    if (state->engine && state->engine != a->backend && state->engine->failure != BACKEND_OK)
        backend_fail(a->backend, state->engine->failure, "%s", state->engine->message);
    TRY(team_check(a->team, a->backend, err));
    if (singular == FACTORS_OVERFLOWED)
        rc = fail(err, STATUS_PRECONDITIONER, "lu: the factors have overflowed");
    const int64_t column = first_client_row(a->rows, singular);
    if (column >= 0)
        rc = fail(err, STATUS_PRECONDITIONER,
                  "lu: the matrix is singular: column %" PRId64 " depends on those before it", column);
    TRY(team_agree(a->team, rc, err));
    if (pc->fp32)
        precond_note(pc, "lu keeps its factors in fp64");
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    DenseLu *state = pc->state;
    Backend *backend = pc->a->backend;
    const size_t own_bytes = (size_t)scalar_rows(pc->a->rows) * sizeof *r;
    const bool is_spread = state->whole.matrix.values;
    if (is_spread)
        overlap_extend(&state->whole, r, state->vector);
    else
        backend->ops->copy(backend, state->vector, r, own_bytes);
    if (state->n) {
        copy_if_apart(backend, state->rhs.values, state->vector, state->n);
        equilibration_apply(state->engine, &state->rows, state->rhs);
        dense_ops(state->engine)
            ->lu_solve(state->engine, &state->scratch, state->factors, state->pivots, FORM_PLAIN, state->rhs);
        copy_if_apart(backend, state->vector, state->rhs.values, state->n);
    }
    halo_begin(&state->answers, state->vector);
    halo_end(&state->answers);
    if (is_spread && state->n)
        overlap_restrict(&state->whole, state->vector, z);
    else
        backend->ops->copy(backend, z, is_spread ? state->answers.incoming : state->vector, own_bytes);
}

static void release(Precond *pc)
{
    DenseLu *state = pc->state;
    scratch_free(&state->scratch);
    if (state->engine && state->engine != pc->a->backend)
        state->engine->ops->close(state->engine);
    arena_free(&state->arena);
}

const PrecondOps precond_lu = {.flags = PC_SYNCHRONISES | PC_INVERTS_BLOCKS,
                               .analyse = analyse,
                               .setup = setup,
                               .apply = apply,
                               .release = release};
