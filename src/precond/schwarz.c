/* Restricted additive Schwarz around any local solver. Each rank's overlap is a Matrix on a team of its own. */
#include "src/matrix/assembly.h"
#include "src/precond/precond.h"

#include <string.h>

typedef struct {
    Arena arena;
    Overlapped overlap;
    Team alone;
    Distribution *rows;
    Matrix *local; /* shares the overlap's values; NULL on one rank */
    Precond *solver;
    uint8_t *labels; /* the auxiliary data, on the overlap's rows */
    double *weights, *near_null_vectors;
} Schwarz;

static int64_t client_row_at(const Precond *pc, int64_t row) { return client_row(pc->a->rows, row); }
static int64_t label_at(const Precond *pc, int64_t row)
{
    return pc->auxiliary.fields.of_row[row / pc->a->rows->parts];
}

/* Collective. A whole number for each of the local matrix's scalar rows, from its owner. They are in `scratch`. */
static Status extend_numbers(const Precond *pc, int64_t (*number_of)(const Precond *, int64_t row), Arena *scratch,
                             const double **out, Error *err)
{
    Status rc = STATUS_OK;
    Schwarz *state = pc->state;
    const Matrix *a = pc->a;
    double *own = HOST_ARRAY(scratch, double, scalar_rows(a->rows));
    TRY(team_check(a->team, a->backend, err));
    for (int64_t row = 0; row < scalar_rows(a->rows); row++)
        own[row] = (double)number_of(pc, row);
    *out = own;
    if (!state->overlap.matrix.values)
        goto done;
    const double *on_device = arena_share(scratch, own, scalar_rows(a->rows), sizeof *own);
    TRY(team_check(a->team, a->backend, err));
    overlap_extend(&state->overlap, on_device, state->overlap.r);
    *out = arena_download(scratch, state->overlap.r, scalar_rows(state->rows), sizeof *own);
    TRY(team_check(a->team, a->backend, err));
done:
    return rc;
}

/* Not collective. The pattern is in order and has its diagonal, so assembly leaves each block where it is. */
static Status create_local_matrix(const Matrix *a, Schwarz *state, Error *err)
{
    Status rc = STATUS_OK;
    const LocalMatrix *part = overlap_or_interior(&state->overlap, a);
    const Pattern *pattern = &part->host;
    const MatrixShape client = {
        .block_size = client_block_size(a->rows), .index_base = a->rows->index_base, .is_complex = a->rows->parts == 2};
    const MatrixShape stored = {.block_size = pattern->block_size, .entry_size = pattern->block_size};
    const MatrixEntries entries = {.count = pattern->row_start[pattern->rows],
                                   .narrow = true,
                                   .column = pattern->column,
                                   .row_start = pattern->row_start,
                                   .row_count = pattern->rows};
    state->alone = team_of(MPI_COMM_SELF);
    TRY(distribution_create(a->backend, &state->alone, &client, (int64_t[]){0, pattern->rows}, NULL, &state->rows,
                            err));
    TRY(matrix_create(a->backend, state->rows, &stored, &entries, &state->local, err));
    Assembly *local = &state->local->local;
    arena_drop(&state->local->arena, local->interior.values);
    local->interior.values = local->boundary.values = part->values;
done:
    return rc;
}

/* The local solver's messages then name the client's rows. */
static Status name_local_rows(const Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    Distribution *rows = ((Schwarz *)pc->state)->rows;
    Arena scratch = arena_on(pc->a->backend);
    int64_t *origin = HOST_ARRAY(&rows->arena, int64_t, labelled_rows(rows));
    const double *numbers;
    TRY(extend_numbers(pc, client_row_at, &scratch, &numbers, err));
    for (int64_t row = 0; row < labelled_rows(rows); row++)
        origin[row] = (int64_t)numbers[row * rows->parts];
    rows->origin = origin;
done:
    arena_free(&scratch);
    return rc;
}

static void refresh(const Matrix *a, Schwarz *state)
{
    if (state->overlap.matrix.values)
        overlap_refresh(&state->overlap, a);
    state->local->version++;
}

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    const int asked = pc->options.schwarz_overlap, layers = asked == OVERLAP_AUTO ? pc->options.overlap : asked;
    Schwarz *state = pc->state = arena_object(a->backend, sizeof *state);
    TRY(team_check(a->team, a->backend, err));
    if (a->team->size == 1)
        return precond_add_child(pc, SLOT_SCHWARZ_LOCAL, a, &state->solver, err);
    matrix_fetch_pattern(a);
    TRY(team_check(a->team, a->backend, err));
    TRY(overlap_create(a, layers, &state->arena, &state->overlap, err));
    TRY(team_agree(a->team, create_local_matrix(a, state, err), err));
    TRY(name_local_rows(pc, err));
    refresh(a, state); /* some analyses read the values */
    TRY(team_agree(a->team, precond_add_child(pc, SLOT_SCHWARZ_LOCAL, state->local, &state->solver, err), err));
done:
    return rc;
}

/* Wells are left out: they couple rows beyond any overlap. */
static Status extend_auxiliary_data(const Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    Schwarz *state = pc->state;
    Arena scratch = arena_on(pc->a->backend);
    AuxiliaryData *local = &state->solver->auxiliary;
    *local = pc->auxiliary;
    local->wells = NULL;
    if (!state->overlap.matrix.values)
        return STATUS_OK;
    if (!state->labels && local->fields.count)
        state->labels = HOST_ARRAY(&state->arena, uint8_t, labelled_rows(state->rows));
    if (!state->weights && local->cpr_weights)
        state->weights = DEVICE_ARRAY(&state->arena, double, scalar_rows(state->rows));
    NearNullSpace *near = &local->near_null_space;
    arena_drop(&state->arena, state->near_null_vectors);
    state->near_null_vectors =
        near->count ? DEVICE_ARRAY(&state->arena, double, scalar_rows(state->rows) * near->count) : NULL;
    TRY(team_check(pc->a->team, pc->a->backend, err));
    for (int k = 0; k < near->count; k++)
        overlap_extend(&state->overlap, near->vectors + k * scalar_rows(pc->a->rows),
                       state->near_null_vectors + k * scalar_rows(state->rows));
    near->vectors = state->near_null_vectors;
    if (local->cpr_weights) {
        overlap_extend(&state->overlap, local->cpr_weights, state->weights);
        local->cpr_weights = state->weights;
    }
    if (local->fields.count) {
        const double *numbers;
        TRY(extend_numbers(pc, label_at, &scratch, &numbers, err));
        for (int64_t row = 0; row < labelled_rows(state->rows); row++)
            state->labels[row] = (uint8_t)numbers[row * state->rows->parts];
        local->fields.of_row = state->labels;
    }
done:
    arena_free(&scratch);
    return rc;
}

/* Each rank's solver has a note of its own. All take the longest. */
static void agree_on_note(Precond *pc)
{
    const Team *team = pc->a->team;
    struct {
        int length, rank;
    } longest = {(int)strlen(pc->note), team->rank};
    MPI_Allreduce(MPI_IN_PLACE, &longest, 1, MPI_2INT, MPI_MAXLOC, team->comm);
    MPI_Bcast(pc->note, sizeof pc->note, MPI_CHAR, longest.rank, team->comm);
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    Schwarz *state = pc->state;
    if (state->local) {
        refresh(pc->a, state);
        TRY(extend_auxiliary_data(pc, err));
    }
    TRY(team_agree(pc->a->team, precond_setup(state->solver, err), err));
    agree_on_note(pc);
    pc->flags_on_any_rank = precond_tree_flags(state->solver);
    MPI_Allreduce(MPI_IN_PLACE, &pc->flags_on_any_rank, 1, MPI_UNSIGNED, MPI_BOR, pc->a->team->comm);
    pc->bytes = state->solver->bytes;
done:
    return rc;
}

static void solve_locally(void *solver, const double *r, double *z) { precond_apply(solver, r, z); }

static void apply(Precond *pc, const double *r, double *z)
{
    Schwarz *state = pc->state;
    overlap_solve(&state->overlap, (LinearOperator){.apply = solve_locally, .context = state->solver}, r, z);
}

static void release(Precond *pc)
{
    Schwarz *state = pc->state;
    matrix_destroy(&state->local);
    distribution_destroy(&state->rows);
    arena_free(&state->arena);
}

const PrecondOps precond_schwarz = {.analyse = analyse, .setup = setup, .apply = apply, .release = release};
