/* z = the iterate of a Krylov method on A z = r from z = 0, after max_iter iterations or once its own residual has
 * fallen by rtol. The outer solve judges the result, so a breakdown only ends the iteration. */
#include "src/precond/precond.h"

enum { VECTOR_R, OWN_VECTORS };

typedef struct {
    Arena arena;
    Workspace space;
    Precond *child;
    bool stalled; /* the child reports a stall once, and the outer method has to hear of it too */
} InnerKrylov;

/* SpMV changes only the matrix's buffers. */
static void multiply(void *precond, const double *x, double *y)
{
    const Precond *pc = precond;
    matrix_apply((Matrix *)pc->a, pc->options.kernels, x, y);
}

static void apply_child(void *child, const double *r, double *z) { precond_apply(child, r, z); }
static bool child_stalled(void *child) { return precond_stalled(child); }

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    WorkspaceSize size = method_at(pc->krylov.method)->workspace_size(&pc->krylov);
    size.vectors += OWN_VECTORS;
    InnerKrylov *inner = pc->state = arena_object(a->backend, sizeof *inner);
    TRY(team_check(a->team, a->backend, err));
    TRY(workspace_reserve(&inner->space, a->rows, a->backend, size, err));
    TRY(matrix_prepare((Matrix *)a, pc->options.kernels, err));
    TRY(precond_add_fixed_child(pc, pc->options.kind, a, &inner->child, err));
done:
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    const InnerKrylov *inner = pc->state;
    const Status rc = precond_setup(inner->child, err);
    pc->bytes = inner->child->bytes;
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    InnerKrylov *inner = pc->state;
    Krylov k = krylov_on(pc->a->rows, &inner->space, OWN_VECTORS, &pc->krylov);
    k.a = (LinearOperator){.apply = multiply, .context = pc};
    k.m = (LinearOperator){apply_child, child_stalled, inner->child};
    k.b = r;
    k.x = z;
    k.r = inner->space.vectors + VECTOR_R * inner->space.stride;
    k.scale = power_of_two_inverse(krylov_largest(&k, r));
    k.diverged = INFINITY;
    krylov_combine(&k, &(Combination){.out = z});
    krylov_combine(&k, &(Combination){.out = k.r, .terms = {{r, TIMES(k.scale)}}, .dots = {{SCALAR_NORM, NULL}}});
    k.r_norm = krylov_norm(&k, SCALAR_NORM);
    k.target = pc->krylov.tolerance.rtol * k.r_norm;
    while (k.r_norm > k.target && krylov_run(&k) == REASON_MAX_ITERATIONS && k.iterations < k.limit && !k.interrupted) {
        krylov_residual(&k, k.a, k.r);
        k.r_norm = krylov_norm(&k, SCALAR_NORM);
    }
    inner->stalled |= k.stalled;
}

static bool stalled(Precond *pc)
{
    InnerKrylov *inner = pc->state;
    const bool was_stalled = inner->stalled;
    inner->stalled = false;
    return was_stalled;
}

static void release(Precond *pc)
{
    InnerKrylov *inner = pc->state;
    arena_free(&inner->space.arena);
    arena_free(&inner->arena);
}

const PrecondOps precond_inner_krylov = {.flags = PC_DIAGONAL_SUFFICES | PC_SYNCHRONISES | PC_NONLINEAR,
                                         .analyse = analyse,
                                         .setup = setup,
                                         .apply = apply,
                                         .stalled = stalled,
                                         .release = release};
