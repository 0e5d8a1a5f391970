/* Solves on a grid as the options say, and prints the converged reason, the iterations and the relative error of x.
 * The tests run it with and without the plug-in. */
#include <petscksp.h>

enum { SIDE = 12, ROWS = SIDE * SIDE };

static PetscBool has(const char *option)
{
    PetscBool found = PETSC_FALSE;
    PetscCallAbort(PETSC_COMM_WORLD, PetscOptionsHasName(NULL, NULL, option, &found));
    return found;
}

static PetscErrorCode assemble(Mat a)
{
    PetscCall(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY);
}

/* The five-point stencil times -coefficient. With -wall, the first rows are the identity's. */
static PetscErrorCode create_grid(Mat *a)
{
    PetscInt first, end, wall[SIDE];
    PetscReal c = 1;
    PetscCall(PetscOptionsGetReal(NULL, NULL, "-coefficient", &c, NULL));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, ROWS, ROWS, 5, NULL, 4, NULL, a));
    PetscCall(MatGetOwnershipRange(*a, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        const PetscInt columns[] = {row - SIDE, row % SIDE ? row - 1 : -1, row, (row + 1) % SIDE ? row + 1 : -1,
                                    row + SIDE < ROWS ? row + SIDE : -1};
        PetscCall(MatSetValues(*a, 1, &row, 5, columns, (PetscScalar[]){-c, -c, 4 * c, -c, -c}, INSERT_VALUES));
    }
    PetscCall(assemble(*a));
    for (PetscInt i = 0; i < SIDE; i++)
        wall[i] = i;
    return has("-wall") ? MatZeroRows(*a, SIDE, wall, 1, NULL, NULL) : 0;
}

/* A chain of blocks in SBAIJ, with zeros below the diagonal of each diagonal block. */
static PetscErrorCode create_triangular_blocks(PetscInt size, Mat *a)
{
    PetscInt first, end;
    PetscScalar diagonal[64] = {0}, link[64] = {0};
    for (PetscInt i = 0; i < size; i++) {
        for (PetscInt j = i; j < size; j++)
            diagonal[i * size + j] = i == j ? 6 : 0.5;
        link[i * size + (i + 1) % size] = -1;
    }
    PetscCall(MatCreateSBAIJ(PETSC_COMM_WORLD, size, PETSC_DECIDE, PETSC_DECIDE, ROWS, ROWS, 2, NULL, 1, NULL, a));
    PetscCall(MatGetOwnershipRange(*a, &first, &end));
    for (PetscInt row = first / size, next = row + 1; row < end / size; row++, next++) {
        PetscCall(MatSetValuesBlocked(*a, 1, &row, 1, &row, diagonal, INSERT_VALUES));
        if (next < ROWS / size)
            PetscCall(MatSetValuesBlocked(*a, 1, &row, 1, &next, link, INSERT_VALUES));
    }
    return assemble(*a);
}

/* Doubles the last row of the result. */
static PetscErrorCode own_product(Mat a, Vec x, Vec y)
{
    PetscInt first, end;
    PetscScalar *values;
    PetscCall(VecSet(y, 0));
    PetscCall(MatMultAdd(a, x, y, y));
    PetscCall(VecGetOwnershipRange(y, &first, &end));
    PetscCall(VecGetArray(y, &values));
    if (end == ROWS)
        values[end - first - 1] *= 2;
    return VecRestoreArray(y, &values);
}

/* Makes the rows sum to zero, and b not. */
static PetscErrorCode make_inconsistent(Mat a, Vec b)
{
    MatNullSpace constants;
    PetscCall(MatGetRowSum(a, b));
    PetscCall(VecScale(b, -1));
    PetscCall(MatDiagonalSet(a, b, ADD_VALUES));
    PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &constants));
    if (has("-declare"))
        PetscCall(MatSetNullSpace(a, constants));
    return MatNullSpaceDestroy(&constants);
}

static PetscErrorCode create_matrix(Mat *a)
{
    PetscInt size = 0;
    PetscCall(PetscOptionsGetInt(NULL, NULL, "-triangular_blocks", &size, NULL));
    PetscCall(size ? create_triangular_blocks(size, a) : create_grid(a));
    if (has("-own_product"))
        PetscCall(MatSetOperation(*a, has("-transpose") ? MATOP_MULT_TRANSPOSE : MATOP_MULT, (void *)own_product));
    return 0;
}

/* NOLINTBEGIN(misc-unused-parameters): PETSc prescribes the parameters of these callbacks. */

/* It needs more than any of the KSP's tolerances. */
static PetscErrorCode own_test(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason, void *first)
{
    if (iteration == 0)
        *(PetscReal *)first = norm;
    *reason = norm < 1e-12 * *(PetscReal *)first ? KSP_CONVERGED_HAPPY_BREAKDOWN : KSP_CONVERGED_ITERATING;
    if (has("-reject") && iteration > 0)
        *reason = KSP_DIVERGED_NULL;
    return 0;
}

static PetscErrorCode check_monitor_call(KSP ksp, PetscInt iteration, PetscReal norm, void *expected)
{
    KSPConvergedReason reason;
    PetscCall(KSPGetConvergedReason(ksp, &reason));
    PetscCheck(reason >= 0, PETSC_COMM_SELF, PETSC_ERR_USER, "a monitor reads %s", KSPConvergedReasons[reason]);
    PetscCheck(iteration == (*(PetscInt *)expected)++, PETSC_COMM_SELF, PETSC_ERR_USER, "an iteration is out of turn");
    return 0;
}

static PetscErrorCode copy(PC pc, Vec x, Vec y) { return VecCopy(x, y); }

/* With main's b = -A x, the solution is right only after both of these hooks. */
static PetscErrorCode double_b(PC pc, KSP ksp, Vec b, Vec x) { return VecScale(b, 2); }

static PetscErrorCode correct_x(PC pc, KSP ksp, Vec b, Vec x) { return VecScale(x, -0.5); }

/* NOLINTEND(misc-unused-parameters) */

static PetscErrorCode configure(KSP ksp, PC pc)
{
    static PetscReal first_norm;
    static PetscInt next_iteration;
    if (has("-own_test"))
        PetscCall(KSPSetConvergenceTest(ksp, own_test, &first_norm, NULL));
    if (has("-check_monitor"))
        PetscCall(KSPMonitorSet(ksp, check_monitor_call, &next_iteration, NULL));
    if (has("-hooks")) {
        PetscCall(PCSetType(pc, PCSHELL));
        PetscCall(PCShellSetApply(pc, copy));
        PetscCall(PCShellSetPreSolve(pc, double_b));
        PetscCall(PCShellSetPostSolve(pc, correct_x));
    }
    return KSPSetFromOptions(ksp);
}

/* Each takes x from the program's PC, after the first solve. */
static PetscErrorCode use_the_pc(KSP ksp, PC pc, Mat a, Vec b, Vec x)
{
    if (has("-then_apply"))
        PetscCall(PCApply(pc, b, x));
    if (has("-then_apply_transpose"))
        PetscCall(PCApplyTranspose(pc, b, x));
    if (has("-then_alternate")) {
        PetscCall(PCApply(pc, b, x));
        PetscCall(MatScale(a, 2));
        PetscCall(VecScale(b, 2));
        PetscCall(KSPSolve(ksp, b, x));
        PetscCall(PCApply(pc, b, x));
    }
    if (has("-then_preonly")) {
        PetscCall(KSPSetType(ksp, KSPPREONLY));
        PetscCall(KSPSolve(ksp, b, x));
    }
    if (has("-then_none")) {
        PetscCall(PCSetType(pc, PCNONE));
        PetscCall(KSPSolve(ksp, b, x));
    }
    if (has("-then_share")) {
        KSP second;
        PetscCall(KSPCreate(PETSC_COMM_WORLD, &second));
        PetscCall(KSPSetPC(second, pc));
        PetscCall(KSPSetOptionsPrefix(second, "second_"));
        PetscCall(KSPSetFromOptions(second));
        PetscCall(KSPSolve(second, b, x));
        PetscCall(KSPDestroy(&second));
    }
    return 0;
}

static PetscErrorCode print_outcome(KSP ksp, PC pc, Vec exact)
{
    KSPConvergedReason reason;
    PCFailedReason failure;
    PetscInt iterations;
    PetscReal error, norm;
    Vec x;
    PetscCall(KSPGetConvergedReason(ksp, &reason));
    PetscCall(KSPGetIterationNumber(ksp, &iterations));
    PetscCall(PCGetFailedReason(pc, &failure));
    PetscCall(KSPGetSolution(ksp, &x));
    PetscCall(VecNorm(exact, NORM_2, &norm));
    PetscCall(VecAXPY(exact, -1, x));
    PetscCall(VecNorm(exact, NORM_2, &error));
    return PetscPrintf(PETSC_COMM_WORLD, "result %s %d %e %d\n", KSPConvergedReasons[reason], (int)iterations,
                       (double)(error / norm), failure != PC_NOERROR);
}

int main(int argc, char **argv)
{
    Mat a;
    Vec exact, b, x;
    KSP ksp;
    PC pc;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(create_matrix(&a));
    PetscCall(MatCreateVecs(a, &x, &b));
    PetscCall(VecDuplicate(x, &exact));
    PetscCall(VecSetRandom(exact, NULL));
    PetscCall(has("-transpose") ? MatMultTranspose(a, exact, b) : MatMult(a, exact, b));
    if (has("-inconsistent"))
        PetscCall(make_inconsistent(a, b));
    if (has("-hooks"))
        PetscCall(VecScale(b, -1));
    PetscCall(VecAXPBY(x, 1 + 1e-7, 0, exact)); /* for -ksp_initial_guess_nonzero */

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(configure(ksp, pc));
    if (has("-set_up_first"))
        PetscCall(KSPSetUp(ksp));
    PetscCall(has("-transpose") ? KSPSolveTranspose(ksp, b, x) : KSPSolve(ksp, b, x));
    PetscCall(use_the_pc(ksp, pc, a, b, x));
    PetscCall(print_outcome(ksp, pc, exact));

    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatDestroy(&a));
    PetscCall(VecDestroy(&exact));
    PetscCall(VecDestroy(&b));
    PetscCall(VecDestroy(&x));
    return PetscFinalize();
}
