#include "clients/petsc/product.h"

#include <float.h>

/* Relative to |A| |v|. It allows for an SpMV that sums the same terms in another order. */
static const double TOLERANCE = 1e-11;

#define ADVICE "krylovd solves with the entries, so it cannot take a Mat whose product has been replaced"

/* In [1, 2), and a function of the global index alone, so that no process needs another's values. */
static double probe(PetscInt index)
{
    uint64_t bits = ((uint64_t)index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9;
    return 1 + (double)(bits >> 12) * 0x1p-52;
}

/* One row of A v, and of |A| |v|. */
static double row_product(const Mirror *mirror, PetscInt row, double *magnitude)
{
    const double *values = kd_buffer_data(mirror->values);
    double sum = 0, absolute_sum = 0;
    for (PetscInt k = mirror->pattern.row_start[row]; k < mirror->pattern.row_start[row + 1]; k++) {
        const double term = values[k] * probe(mirror->pattern.column[k]);
        sum += term;
        absolute_sum += fabs(term);
    }
    *magnitude = absolute_sum + DBL_MIN / TOLERANCE;
    return sum;
}

/* Row by row, so that large rows cannot hide a difference in small ones. */
static PetscErrorCode check_rows(const Mirror *mirror, MPI_Comm comm, Mat mat, Vec v, Vec y)
{
    PetscFunctionBegin;
    PetscInt first, rows;
    PetscScalar *input;
    const PetscScalar *output;
    PetscCall(MatGetOwnershipRange(mat, &first, NULL));
    PetscCall(MatGetSize(mat, &rows, NULL));
    PetscCall(VecGetArrayWrite(v, &input));
    for (PetscInt row = 0; row < mirror->pattern.rows; row++)
        input[row] = probe(first + row);
    PetscCall(VecRestoreArrayWrite(v, &input));
    PetscCall(MatMult(mat, v, y));

    PetscInt differing = rows;
    PetscCall(VecGetArrayRead(y, &output));
    for (PetscInt row = 0; differing == rows && row < mirror->pattern.rows; row++) {
        double magnitude;
        const double sum = row_product(mirror, row, &magnitude);
        if (isfinite(magnitude) && !(fabs(output[row] - sum) <= TOLERANCE * magnitude))
            differing = first + row;
    }
    PetscCall(VecRestoreArrayRead(y, &output));
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &differing, 1, MPIU_INT, MPI_MIN, comm));
    PetscCheck(differing == rows, comm, PETSC_ERR_SUP,
               "MatMult differs from the matrix's entries in row %" PetscInt_FMT "; " ADVICE, differing);
    PetscFunctionReturn(0);
}

/* Compares v^T (A^T w) with w^T (A v). w = +-1 / (|A| |v|) gives each row the same weight. */
static PetscErrorCode check_transpose(const Mirror *mirror, MPI_Comm comm, Mat mat, Vec w, Vec y)
{
    PetscFunctionBegin;
    PetscInt first, rows;
    PetscScalar *input;
    const PetscScalar *output;
    double difference = 0;
    PetscCall(MatGetOwnershipRange(mat, &first, NULL));
    PetscCall(MatGetSize(mat, &rows, NULL));
    PetscCall(VecGetArrayWrite(w, &input));
    for (PetscInt row = 0; row < mirror->pattern.rows; row++) {
        double magnitude;
        const double sum = row_product(mirror, row, &magnitude);
        input[row] = (probe(first + row) < 1.5 ? -1 : 1) / magnitude;
        difference += input[row] * sum;
    }
    PetscCall(VecRestoreArrayWrite(w, &input));
    PetscCall(MatMultTranspose(mat, w, y));

    PetscCall(VecGetArrayRead(y, &output));
    for (PetscInt row = 0; row < mirror->pattern.rows; row++)
        difference -= probe(first + row) * output[row];
    PetscCall(VecRestoreArrayRead(y, &output));
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &difference, 1, MPI_DOUBLE, MPI_SUM, comm));
    PetscCheck(!(fabs(difference) > TOLERANCE * (double)rows), comm, PETSC_ERR_SUP,
               "MatMultTranspose differs from the matrix's entries; " ADVICE);
    PetscFunctionReturn(0);
}

PetscErrorCode check_product(const Mirror *mirror, const Connection *connection, Mat mat, PetscBool transposed)
{
    PetscFunctionBegin;
    Vec input, output;
    PetscCall(MatCreateVecs(mat, &input, &output));
    PetscErrorCode error = check_rows(mirror, connection->comm, mat, input, output);
    if (!error && transposed)
        error = check_transpose(mirror, connection->comm, mat, input, output);
    PetscCall(VecDestroy(&input));
    PetscCall(VecDestroy(&output));
    PetscCall(error);
    PetscFunctionReturn(0);
}
