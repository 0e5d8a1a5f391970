/* Block Jacobi and block Gauss-Seidel over fields, and the block factorisation of [A B; C D] with S ~ D - C inv(A) B.
 *
 * The fields depend on the client's labels and on the diagonal, and the blocks' default solvers on their values. So the
 * symbolic phase is part of the first set-up, and of any later one that finds other fields or follows a slow solve. */
#include "src/matrix/traits.h"
#include "src/precond/fieldsplit/fields.h"
#include "src/precond/fieldsplit/schur.h"

enum { AMG = PRECOND_INDEX(precond_amg), ILU = PRECOND_INDEX(precond_bilu0), JACOBI = PRECOND_INDEX(precond_jacobi) };

typedef struct {
    RowSubset rows;
    Submatrix matrix;
    Precond *solver;
    Arena near_arena;
    NearNullSpace near_null_space;
    double *r, *z;
} FieldBlock;

/* What lasts as long as the split stays the same. */
typedef struct {
    Arena arena;
    Split split;
    int count;
    bool sweeps_down, sweeps_up; /* whether it uses the couplings below the diagonal, and B */
    FieldBlock blocks[MAX_FIELDS];
    OffDiagonal couplings[MAX_FIELDS][MAX_FIELDS];
    SchurComplement schur; /* zeroed unless S has a product in it */
    FieldLabels inner_fields;
} FieldBlocks;

typedef struct {
    Arena arena;
    GatherMap diagonal;
    FieldBlocks *blocks;
} FieldSplit;

static int slot_of_block(int block)
{
    return SLOT_FIELDSPLIT_0 + block < SLOT_FIELDSPLIT_3 ? SLOT_FIELDSPLIT_0 + block : SLOT_FIELDSPLIT_3;
}

static void destroy_blocks(FieldBlocks **blocks)
{
    FieldBlocks *b = *blocks;
    if (!b)
        return;
    schur_release(&b->schur);
    for (int i = 0; i < b->count; i++) {
        submatrix_release(&b->blocks[i].matrix);
        subset_release(&b->blocks[i].rows);
        arena_free(&b->blocks[i].near_arena);
    }
    arena_free(&b->arena);
    *blocks = NULL;
}

static Status analyse(Precond *pc, Error *err)
{
    FieldSplit *state = pc->state = arena_object(pc->a->backend, sizeof *state);
    if (state)
        state->diagonal = diagonal_map(&state->arena, pc->a);
    (void)err;
    return STATUS_OK;
}

static Status create_subsets(const Matrix *a, FieldBlocks *b, Error *err)
{
    Status rc = STATUS_OK;
    bool *chosen = HOST_ARRAY(&b->arena, bool, labelled_rows(a->rows));
    b->inner_fields = split_inner_fields(a->rows, &b->split, &b->arena);
    TRY(team_check(a->team, a->backend, err));
    for (int i = 0; i < b->count; i++) {
        FieldBlock *block = &b->blocks[i];
        for (int64_t row = 0; row < labelled_rows(a->rows); row++)
            chosen[row] = block_of_row(&b->split, row) == i;
        TRY(subset_create(a, chosen, &block->rows, err));
        block->r = DEVICE_ARRAY(&b->arena, double, scalar_rows(block->rows.rows));
        block->z = DEVICE_ARRAY(&b->arena, double, scalar_rows(block->rows.rows));
        TRY(team_check(a->team, a->backend, err));
    }
    arena_drop(&b->arena, chosen);
done:
    return rc;
}

static Status create_couplings(FieldBlocks *b, bool has_product, Error *err)
{
    Status rc = STATUS_OK;
    for (int i = 0; i < b->count; i++)
        for (int j = 0; j < b->count; j++)
            if (i != j && (has_product || (j < i ? b->sweeps_down : b->sweeps_up)))
                TRY(off_diagonal_create(&b->arena, &b->blocks[i].rows, &b->blocks[j].rows, &b->couplings[i][j], err));
done:
    return rc;
}

static void update_couplings(FieldBlocks *b)
{
    for (int i = 0; i < b->count; i++)
        for (int j = 0; j < b->count; j++)
            if (b->couplings[i][j].whole)
                off_diagonal_update(&b->couplings[i][j]);
}

static Status update_matrix(FieldBlocks *b, int i, Error *err)
{
    Submatrix *matrix = &b->blocks[i].matrix;
    if (b->schur.s == matrix)
        return schur_update(&b->schur, err);
    submatrix_update(matrix, NULL, NULL);
    return team_check(matrix->a->team, matrix->a->backend, err);
}

/* Collective. */
static int default_solver(const Matrix *a, const Traits *traits)
{
    if (team_total(a->team, a->local.blocks) == all_block_rows(a->rows) && client_block_size(a->rows) == 1)
        return JACOBI;
    const bool is_elliptic = traits->diffusive && traits->regular_blocks && traits->nearly_symmetric &&
                             (traits->one_signed || traits->like_m_matrix);
    return is_elliptic && !traits->scattered && a->rows->parts == 1 ? AMG : ILU;
}

/* A saddle point's iterations depend strongly on the quality of a cycle, and GMRES makes each of them costly. */
static void prefer_strong_cycle(AmgOptions *amg)
{
    if (amg->sweeps == AMG_AUTO)
        amg->sweeps = 2;
    amg->prefers_standard = true;
}

/* Where A is like a mass matrix, as in Darcy flow, the product is close to C inv(A) B. Where it is a differential
 * operator, as in Stokes flow, C inv(A) B is like a mass matrix, and only the product's diagonal resembles that. */
static Status create_schur(const Precond *pc, FieldBlocks *b, const Traits *of_a, Error *err)
{
    const SchurMatrix asked = pc->options.fieldsplit.schur;
    const SchurInput input = {b->blocks[0].matrix.a, &b->couplings[0][1], &b->couplings[1][0], &b->blocks[1].rows,
                              .only_diagonal = asked == S_AUTO ? of_a->diffusive : asked == S_PRODUCT_DIAGONAL};
    return schur_create(&b->arena, &input, &b->blocks[1].matrix, &b->schur, err);
}

/* Also gives every matrix its values. */
static Status create_blocks(Precond *pc, FieldBlocks *b, Error *err)
{
    Status rc = STATUS_OK;
    const FieldSplitOptions *options = &pc->options.fieldsplit;
    const bool is_schur = b->split.type == SPLIT_SCHUR, has_product = is_schur && options->schur != S_BLOCK;
    const bool is_full = options->form == SCHUR_FULL;
    b->count = split_blocks(&b->split);
    b->sweeps_down = is_schur ? is_full || options->form == SCHUR_LOWER : b->split.type == SPLIT_MULTIPLICATIVE;
    b->sweeps_up = is_schur && (is_full || options->form == SCHUR_UPPER);
    TRY(create_subsets(pc->a, b, err));
    TRY(create_couplings(b, has_product, err));
    update_couplings(b);
    Traits traits = {0};
    for (int i = 0; i < b->count; i++) {
        FieldBlock *block = &b->blocks[i];
        TRY(i && has_product ? create_schur(pc, b, &traits, err)
                             : submatrix_create(&block->rows, (Coo){0}, &block->matrix, err));
        subset_trim(&block->rows);
        TRY(update_matrix(b, i, err));
        const Matrix *a = block->matrix.a;
        TRY(traits_of(a, &traits, err));
        TRY(precond_add_child_or(pc, slot_of_block(i), default_solver(a, &traits), a, &block->solver, err));
        prefer_strong_cycle(&block->solver->options.amg);
    }
done:
    return rc;
}

static Status update_blocks(FieldBlocks *b, Error *err)
{
    Status rc = STATUS_OK;
    update_couplings(b);
    for (int i = 0; i < b->count; i++)
        TRY(update_matrix(b, i, err));
done:
    return rc;
}

static Status ready_blocks(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    FieldSplit *state = pc->state;
    FieldBlocks *fresh = arena_object(pc->a->backend, sizeof *fresh);
    TRY(team_check(pc->a->team, pc->a->backend, err));
    TRY(split_choose(pc, &state->diagonal, &fresh->arena, &fresh->split, err));
    if (state->blocks && !pc->auxiliary.has_slowed && split_equals(pc->a->rows, &state->blocks->split, &fresh->split)) {
        TRY(update_blocks(state->blocks, err));
        goto done;
    }
    precond_drop_children(pc);
    destroy_blocks(&state->blocks);
    rc = create_blocks(pc, fresh, err);
    if (rc != STATUS_OK) {
        precond_drop_children(pc);
        goto done;
    }
    state->blocks = fresh;
    fresh = NULL;
done:
    destroy_blocks(&fresh);
    return rc;
}

static Status ready_near_null_space(const Precond *pc, FieldBlock *block, Error *err)
{
    const NearNullSpace *whole = &pc->auxiliary.near_null_space;
    if (block->near_null_space.version == whole->version)
        return STATUS_OK;
    arena_free(&block->near_arena);
    block->near_arena = arena_on(pc->a->backend);
    return near_null_space_restrict(whole, &block->rows, &block->near_arena, &block->near_null_space, err);
}

static Status setup_solver(Precond *pc, const FieldBlocks *b, int i, Error *err)
{
    Precond *solver = b->blocks[i].solver;
    solver->auxiliary = (AuxiliaryData){.fields = i ? (FieldLabels){0} : b->inner_fields,
                                        .near_null_space = b->blocks[i].near_null_space};
    const Status rc = precond_setup(solver, err);
    if (rc == STATUS_PRECONDITIONER) {
        const Error cause = *err;
        return fail(err, rc, "fieldsplit, %s %d: %s", b->split.type == SPLIT_SCHUR ? "block" : "field", i,
                    cause.message);
    }
    pc->bytes += solver->bytes;
    if (!pc->multigrid.levels)
        pc->multigrid = (AmgFigures){solver->multigrid.levels, solver->multigrid.operator_complexity, -1};
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    TRY(ready_blocks(pc, err));
    FieldBlocks *b = ((FieldSplit *)pc->state)->blocks;
    if (b->count == 1)
        precond_note(pc, "fieldsplit found only one field; give each row's field, or a block size");
    pc->bytes = 0;
    pc->multigrid = (AmgFigures){0};
    for (int i = 0; i < b->count; i++) {
        TRY(ready_near_null_space(pc, &b->blocks[i], err));
        TRY(setup_solver(pc, b, i, err));
        for (int j = 0; j < b->count; j++)
            if (j < i ? b->sweeps_down : b->sweeps_up)
                pc->bytes += (double)(sizeof(double) + sizeof(int32_t)) * b->couplings[i][j].m.nnz;
    }
done:
    return rc;
}

/* z_i = inv(M_i) (r_i - sum of A_ij z_j over first <= j < end) */
static void solve_block(FieldBlocks *b, int i, int first, int end)
{
    FieldBlock *block = &b->blocks[i];
    for (int j = first; j < end; j++)
        off_diagonal_subtract(&b->couplings[i][j], b->blocks[j].z, block->r);
    precond_apply(block->solver, block->r, block->z);
}

static void apply(Precond *pc, const double *r, double *z)
{
    FieldBlocks *b = ((FieldSplit *)pc->state)->blocks;
    Backend *backend = pc->a->backend;
    for (int i = 0; i < b->count; i++)
        backend->ops->gather(backend, &b->blocks[i].rows.from_whole, r, false, b->blocks[i].r);
    for (int i = b->sweeps_up && !b->sweeps_down; i < b->count; i++)
        solve_block(b, i, 0, b->sweeps_down ? i : 0);
    if (b->sweeps_up)
        solve_block(b, 0, 1, 2);
    for (int i = 0; i < b->count; i++)
        backend->ops->scatter(backend, &b->blocks[i].rows.from_whole, b->blocks[i].z, z);
}

static void release(Precond *pc)
{
    FieldSplit *state = pc->state;
    destroy_blocks(&state->blocks);
    arena_free(&state->arena);
}

const PrecondOps precond_fieldsplit = {.flags = PC_USES_AUXILIARY | PC_INVERTS_BLOCKS,
                                       .analyse = analyse,
                                       .setup = setup,
                                       .apply = apply,
                                       .release = release};
