/* Takes a KSP through what simulations do to one, and prints for each step its name, the converged reason, the
 * iterations and the distance from the known solution. The last process has no rows, unless it is the only one. */
#include <petscksp.h>
#include <unistd.h>

enum { BLOCK = 2, ROWS = 24 };

typedef struct {
    KSP ksp;
    Mat a;
    Vec exact, b, x;
} Problem;

/* A chain whose rows add up to `shift`. `skew` makes it unsymmetric, and `reach` sets how far its links go. */
static PetscErrorCode assemble(Mat a, PetscScalar shift, PetscScalar skew, PetscInt reach)
{
    PetscInt first, end;
    PetscCall(MatGetOwnershipRange(a, &first, &end));
    PetscCall(MatZeroEntries(a));
    for (PetscInt row = first; row < end; row++) {
        PetscCall(MatSetValue(a, row, row, shift, ADD_VALUES));
        for (PetscInt side = -1; side <= 1; side += 2) {
            const PetscInt other = row + side * reach;
            if (other < 0 || other >= ROWS)
                continue;
            PetscCall(MatSetValue(a, row, other, -1 - side * skew, ADD_VALUES));
            PetscCall(MatSetValue(a, row, row, 1 + side * skew, ADD_VALUES));
        }
    }
    PetscCall(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY);
}

static PetscErrorCode create_matrix(Mat *a)
{
    int rank, size;
    PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &rank));
    PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &size));
    const PetscInt rows = size == 1 ? ROWS : rank == size - 1 ? 0 : ROWS / (size - 1);
    PetscCall(MatCreate(PETSC_COMM_WORLD, a));
    PetscCall(MatSetSizes(*a, rows, rows, ROWS, ROWS));
    PetscCall(MatSetBlockSize(*a, BLOCK));
    PetscCall(MatSetFromOptions(*a));
    PetscCall(MatSetUp(*a));
    return MatSetOption(*a, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE);
}

static PetscErrorCode step(const Problem *p, const char *name, PetscBool transpose)
{
    KSPConvergedReason reason;
    PetscInt iterations;
    PetscReal error;
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "step %s\n", name));
    PetscCall(transpose ? MatMultTranspose(p->a, p->exact, p->b) : MatMult(p->a, p->exact, p->b));
    PetscCall(transpose ? KSPSolveTranspose(p->ksp, p->b, p->x) : KSPSolve(p->ksp, p->b, p->x));
    PetscCall(KSPGetConvergedReason(p->ksp, &reason));
    PetscCall(KSPGetIterationNumber(p->ksp, &iterations));
    PetscCall(VecAXPY(p->x, -1, p->exact));
    PetscCall(VecNorm(p->x, NORM_2, &error));
    return PetscPrintf(PETSC_COMM_WORLD, "result %s %d %e\n", KSPConvergedReasons[reason], (int)iterations, error);
}

static PetscErrorCode keep_a_history_on_one_process(const Problem *p)
{
    int rank;
    PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &rank));
    if (rank == 0)
        PetscCall(KSPSetResidualHistory(p->ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
    return step(p, "history", PETSC_FALSE);
}

static PetscErrorCode change_values_and_pattern(const Problem *p)
{
    PetscCall(assemble(p->a, 1, 0, 1));
    PetscCall(step(p, "first", PETSC_FALSE));
    PetscCall(step(p, "same", PETSC_FALSE));
    PetscCall(keep_a_history_on_one_process(p));
    PetscCall(assemble(p->a, 2, 0.5, 1));
    PetscCall(step(p, "values", PETSC_FALSE));
    PetscCall(assemble(p->a, 1, 0.3, 1));
    PetscCall(KSPSetReusePreconditioner(p->ksp, PETSC_TRUE));
    PetscCall(step(p, "kept", PETSC_FALSE));
    PetscCall(KSPSetReusePreconditioner(p->ksp, PETSC_FALSE));
    PetscCall(step(p, "transpose", PETSC_TRUE));
    PetscCall(assemble(p->a, 1, 0.3, 5));
    return step(p, "pattern", PETSC_FALSE);
}

static PetscErrorCode stop_for_each_reason(const Problem *p)
{
    PetscCall(VecCopy(p->exact, p->x));
    PetscCall(KSPSetInitialGuessNonzero(p->ksp, PETSC_TRUE));
    PetscCall(step(p, "guess", PETSC_FALSE));
    PetscCall(KSPSetInitialGuessNonzero(p->ksp, PETSC_FALSE));
    PetscCall(assemble(p->a, 0.1, 0.3, 1));
    PetscCall(KSPSetTolerances(p->ksp, 1e-11, 1e9, PETSC_DEFAULT, 0));
    PetscCall(step(p, "atol", PETSC_FALSE));
    PetscCall(KSPSetTolerances(p->ksp, 1e-11, 1e-50, PETSC_DEFAULT, 0));
    PetscCall(step(p, "limit", PETSC_FALSE));
    PetscCall(KSPSetTolerances(p->ksp, 1e-11, 1e-50, PETSC_DEFAULT, 1000));
    PetscCall(assemble(p->a, NAN, 0, 1));
    return step(p, "nan", PETSC_FALSE);
}

/* Declares the constants by name, or as a vector. */
static PetscErrorCode use_a_null_space(const Problem *p, PetscBool by_name)
{
    MatNullSpace constants;
    Vec unit;
    PetscCall(assemble(p->a, 0, 0, 1));
    PetscCall(VecDuplicate(p->x, &unit));
    PetscCall(VecSet(unit, 1 / PetscSqrtReal(ROWS)));
    PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, by_name, by_name ? 0 : 1, &unit, &constants));
    PetscCall(MatSetNullSpace(p->a, constants));
    PetscCall(MatSetTransposeNullSpace(p->a, by_name ? NULL : constants));
    PetscCall(MatNullSpaceRemove(constants, p->exact));
    PetscCall(step(p, by_name ? "null_constants" : "null_vector", PETSC_FALSE));
    PetscCall(MatSetNullSpace(p->a, NULL));
    PetscCall(MatSetTransposeNullSpace(p->a, NULL));
    PetscCall(VecDestroy(&unit));
    return MatNullSpaceDestroy(&constants);
}

static PetscErrorCode use_another_matrix(const Problem *p)
{
    Mat other;
    PetscCall(assemble(p->a, 1, 0.3, 1));
    PetscCall(create_matrix(&other));
    PetscCall(assemble(other, 0, 0, ROWS));
    PetscCall(KSPSetOperators(p->ksp, p->a, other));
    PetscCall(step(p, "zero_pmat", PETSC_FALSE));
    PetscCall(assemble(other, 1, 0, 1));
    PetscCall(step(p, "pmat", PETSC_FALSE));
    PetscCall(KSPSetOperators(p->ksp, p->a, p->a));
    return MatDestroy(&other);
}

/* The block sizes are the preconditioning matrix's alone. */
static PetscErrorCode use_variable_blocks_of_another_matrix(const Problem *p)
{
    Mat other;
    PetscInt rows, sizes[] = {ROWS / 2, ROWS / 2};
    PetscCall(create_matrix(&other));
    PetscCall(assemble(other, 0.1, 0.3, 1));
    PetscCall(MatGetLocalSize(other, &rows, NULL));
    PetscCall(MatSetVariableBlockSizes(other, rows / sizes[0], sizes));
    PetscCall(KSPSetOperators(p->ksp, p->a, other));
    PetscCall(step(p, "pmat_blocks", PETSC_FALSE));
    PetscCall(KSPSetOperators(p->ksp, p->a, p->a));
    return MatDestroy(&other);
}

/* Two large blocks hold all links but one. */
static PetscErrorCode use_variable_blocks(const Problem *p)
{
    PC pc;
    PetscInt rows, sizes[] = {ROWS / 2, ROWS / 2};
    PetscCall(KSPGetPC(p->ksp, &pc));
    PetscCall(PCSetType(pc, PCVPBJACOBI));
    PetscCall(assemble(p->a, 0.1, 0.3, 1));
    PetscCall(step(p, "point_blocks", PETSC_FALSE));
    PetscCall(use_variable_blocks_of_another_matrix(p));
    PetscCall(MatGetLocalSize(p->a, &rows, NULL));
    PetscCall(MatSetVariableBlockSizes(p->a, rows / sizes[0], sizes));
    PetscCall(step(p, "variable_blocks", PETSC_FALSE));
    PetscCall(PCSetType(pc, PCJACOBI));
    return step(p, "another_pc", PETSC_FALSE);
}

/* The program changes the array that it has lent to the matrix, and tells PETSc nothing. */
static PetscErrorCode use_own_arrays(Problem p)
{
    PetscInt first, end, starts[ROWS + 1] = {0}, columns[ROWS], none[ROWS + 1] = {0};
    PetscScalar values[ROWS];
    PetscCall(MatGetOwnershipRange(p.a, &first, &end));
    const PetscInt rows = end - first;
    for (PetscInt row = 0; row < rows; row++) {
        starts[row + 1] = row + 1;
        columns[row] = row;
        values[row] = 2;
    }
    PetscCall(rows == ROWS ? MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, ROWS, ROWS, starts, columns, values, &p.a)
                           : MatCreateMPIAIJWithSplitArrays(PETSC_COMM_WORLD, rows, rows, ROWS, ROWS, starts, columns,
                                                            values, none, none, values, &p.a));
    PetscCall(KSPSetOperators(p.ksp, p.a, p.a));
    PetscCall(step(&p, "own_arrays", PETSC_FALSE));
    values[0] = 5;
    PetscCall(step(&p, "own_arrays_changed", PETSC_FALSE));
    PetscCall(KSPReset(p.ksp));
    return MatDestroy(&p.a);
}

static PetscErrorCode use_a_rectangle(const Problem *p)
{
    Mat tall;
    Vec x;
    PetscCall(MatCreateDense(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, ROWS, ROWS / 2, NULL, &tall));
    PetscCall(MatSetRandom(tall, NULL));
    PetscCall(MatCreateVecs(tall, &x, NULL));
    PetscCall(KSPSetOperators(p->ksp, tall, tall));
    return KSPSolve(p->ksp, p->exact, x);
}

/* As many programs do, it ends PETSc with the solver alive, and then has more to do. */
static PetscErrorCode abandon_the_solver(const Problem *p)
{
    PetscCall(assemble(p->a, 1, 0, 1));
    PetscCall(step(p, "last", PETSC_FALSE));
    PetscCall(PetscFinalize());
    sleep(1);
    return 0;
}

int main(int argc, char **argv)
{
    Problem p;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(create_matrix(&p.a));
    PetscCall(MatCreateVecs(p.a, &p.x, &p.b));
    PetscCall(VecDuplicate(p.x, &p.exact));
    PetscCall(VecSetRandom(p.exact, NULL));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &p.ksp));
    PetscCall(KSPSetOperators(p.ksp, p.a, p.a));
    PetscCall(KSPSetTolerances(p.ksp, 1e-11, 1e-50, PETSC_DEFAULT, 1000));
    PetscCall(KSPSetFromOptions(p.ksp));

    PetscBool abandon, rectangle;
    PetscCall(PetscOptionsHasName(NULL, NULL, "-abandon", &abandon));
    if (abandon)
        return abandon_the_solver(&p);
    PetscCall(PetscOptionsHasName(NULL, NULL, "-rectangle", &rectangle));
    if (rectangle)
        PetscCall(use_a_rectangle(&p));
    PetscCall(change_values_and_pattern(&p));
    PetscCall(stop_for_each_reason(&p));
    PetscCall(use_a_null_space(&p, PETSC_TRUE));
    PetscCall(use_a_null_space(&p, PETSC_FALSE));
    PetscCall(use_another_matrix(&p));
    PetscCall(use_variable_blocks(&p));
    PetscCall(use_own_arrays(p));

    PetscCall(KSPDestroy(&p.ksp));
    PetscCall(MatDestroy(&p.a));
    PetscCall(VecDestroy(&p.exact));
    PetscCall(VecDestroy(&p.b));
    PetscCall(VecDestroy(&p.x));
    return PetscFinalize();
}
