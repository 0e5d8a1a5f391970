#include "clients/petsc/mirror.h"

#include <petsc/private/petscimpl.h>

/* An SBAIJ matrix's product reads only the upper triangle of a diagonal block, but MatConvert reads all of it. */
static PetscErrorCode symmetrise_diagonal_blocks(Mat sbaij, Mat converted)
{
    PetscFunctionBegin;
    PetscInt first, end, size, *indices;
    PetscScalar *block;
    PetscCall(MatGetBlockSize(sbaij, &size));
    if (size == 1)
        PetscFunctionReturn(0);
    PetscCall(MatGetOwnershipRange(sbaij, &first, &end));
    PetscCall(MatSetOption(converted, MAT_NEW_NONZERO_LOCATION_ERR, PETSC_FALSE));
    PetscCall(PetscMalloc2(size, &indices, (size_t)size * (size_t)size, &block));
    for (PetscInt start = first; start < end; start += size) {
        for (PetscInt i = 0; i < size; i++)
            indices[i] = start + i;
        PetscCall(MatGetValues(sbaij, size, indices, size, indices, block));
        for (PetscInt i = 0; i < size; i++)
            for (PetscInt j = 0; j < i; j++)
                if (block[i * size + j] != block[j * size + i]) {
                    PetscCall(MatSetValue(converted, start + i, start + j, block[j * size + i], INSERT_VALUES));
                    PetscCall(MatSetValue(converted, start + j, start + i, block[j * size + i], INSERT_VALUES));
                }
    }
    PetscCall(PetscFree2(indices, block));
    PetscCall(MatAssemblyBegin(converted, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(converted, MAT_FINAL_ASSEMBLY));
    PetscFunctionReturn(0);
}

static PetscErrorCode with_whole_rows(Mat mat, Mat *readable);

static PetscErrorCode readable_block(Mat block, Mat *readable)
{
    PetscFunctionBegin;
    PetscBool transposed, hermitian, needs_care, has_rows;
    Mat stored = block;
    PetscCall(PetscObjectTypeCompare((PetscObject)block, MATTRANSPOSEVIRTUAL, &transposed));
    PetscCall(PetscObjectTypeCompare((PetscObject)block, MATHERMITIANTRANSPOSEVIRTUAL, &hermitian));
    if (transposed || hermitian)
        PetscCall(transposed ? MatTransposeGetMat(block, &stored) : MatHermitianTransposeGetMat(block, &stored));
    PetscCall(PetscObjectTypeCompareAny((PetscObject)stored, &needs_care, MATNEST, MATSEQSBAIJ, MATMPISBAIJ, ""));
    PetscCall(MatHasOperation(stored, MATOP_GET_ROW, &has_rows));
    if (needs_care || !has_rows) {
        PetscCall(with_whole_rows(stored, readable));
        if (stored != block)
            PetscCall(MatTranspose(*readable, MAT_INPLACE_MATRIX, readable));
    } else if (stored != block) {
        PetscCall(MatConvert(block, MATAIJ, MAT_INITIAL_MATRIX, readable));
    } else {
        PetscCall(PetscObjectReference((PetscObject)block));
        *readable = block;
    }
    PetscFunctionReturn(0);
}

/* MatConvert crashes on a block that has no MatGetRow, such as another nest or a shell. */
static PetscErrorCode convert_nest(Mat nest, Mat *converted)
{
    PetscFunctionBegin;
    PetscInt rows, columns;
    Mat **given, *blocks, flat;
    IS *row_sets, *column_sets;
    PetscCall(MatNestGetSubMats(nest, &rows, &columns, &given));
    PetscCall(PetscCalloc3(rows * columns, &blocks, rows, &row_sets, columns, &column_sets));
    for (PetscInt k = 0; k < rows * columns; k++)
        if (given[k / columns][k % columns])
            PetscCall(readable_block(given[k / columns][k % columns], &blocks[k]));
    PetscCall(MatNestGetISs(nest, row_sets, column_sets));
    PetscCall(MatCreateNest(PetscObjectComm((PetscObject)nest), rows, row_sets, columns, column_sets, blocks, &flat));
    PetscCall(MatConvert(flat, MATAIJ, MAT_INITIAL_MATRIX, converted));
    PetscCall(MatDestroy(&flat));
    for (PetscInt k = 0; k < rows * columns; k++)
        PetscCall(MatDestroy(&blocks[k]));
    PetscCall(PetscFree3(blocks, row_sets, column_sets));
    PetscFunctionReturn(0);
}

/* A new reference to the matrix in a type whose rows can be read whole. */
static PetscErrorCode with_whole_rows(Mat mat, Mat *readable)
{
    PetscFunctionBegin;
    PetscBool direct, symmetric, dense, nested;
    PetscCall(
        PetscObjectBaseTypeCompareAny((PetscObject)mat, &direct, MATSEQAIJ, MATMPIAIJ, MATSEQBAIJ, MATMPIBAIJ, ""));
    if (direct) {
        PetscCall(PetscObjectReference((PetscObject)mat));
        *readable = mat;
        PetscFunctionReturn(0);
    }
    MatType type;
    PetscCall(MatGetType(mat, &type));
    PetscCall(PetscObjectTypeCompareAny((PetscObject)mat, &symmetric, MATSEQSBAIJ, MATMPISBAIJ, ""));
    PetscCall(PetscObjectTypeCompareAny((PetscObject)mat, &dense, MATSEQDENSE, MATMPIDENSE, ""));
    PetscCall(PetscObjectTypeCompare((PetscObject)mat, MATNEST, &nested));
    PetscCheck(symmetric || dense || nested, PetscObjectComm((PetscObject)mat), PETSC_ERR_SUP,
               "krylovd needs an assembled AIJ, BAIJ, SBAIJ, dense or nested matrix, not one of type %s", type);
    PetscCall(nested ? convert_nest(mat, readable) : MatConvert(mat, MATAIJ, MAT_INITIAL_MATRIX, readable));
    if (symmetric)
        PetscCall(symmetrise_diagonal_blocks(mat, *readable));
    PetscFunctionReturn(0);
}

static PetscErrorCode read_pattern(Mat pc_mat, Mat readable, LocalPattern *pattern)
{
    PetscFunctionBegin;
    PetscInt first, end, length;
    const PetscInt *sizes, *columns;
    PetscCall(MatGetOwnershipRange(readable, &first, &end));
    pattern->rows = end - first;
    PetscCall(MatGetBlockSize(pc_mat, &pattern->block_size));
    PetscCall(MatGetVariableBlockSizes(pc_mat, &pattern->variable_block_count, &sizes));
    PetscCall(PetscMalloc1(pattern->variable_block_count, &pattern->variable_block_sizes));
    for (PetscInt i = 0; i < pattern->variable_block_count; i++)
        pattern->variable_block_sizes[i] = (int32_t)sizes[i];

    MatInfo info;
    PetscInt entries;
    PetscCall(MatGetInfo(readable, MAT_LOCAL, &info));
    PetscCall(PetscIntCast((PetscInt64)info.nz_used, &entries));
    PetscCall(PetscCalloc2(pattern->rows + 1, &pattern->row_start, entries, &pattern->column));
    for (PetscInt row = 0; row < pattern->rows; row++) {
        const PetscInt start = pattern->row_start[row];
        PetscCall(MatGetRow(readable, first + row, &length, &columns, NULL));
        PetscCheck(length <= entries - start, PETSC_COMM_SELF, PETSC_ERR_PLIB,
                   "the rows hold more than MatGetInfo says");
        PetscCall(PetscArraycpy(pattern->column + start, columns, length));
        pattern->row_start[row + 1] = start + length;
        PetscCall(MatRestoreRow(readable, first + row, &length, &columns, NULL));
    }
    PetscFunctionReturn(0);
}

static PetscErrorCode compare_blocks(Mat mat, const LocalPattern *pattern, PetscBool *same)
{
    PetscFunctionBegin;
    PetscInt rows, block_size, count;
    const PetscInt *sizes;
    PetscCall(MatGetLocalSize(mat, &rows, NULL));
    PetscCall(MatGetBlockSize(mat, &block_size));
    PetscCall(MatGetVariableBlockSizes(mat, &count, &sizes));
    *same = rows == pattern->rows && block_size == pattern->block_size && count == pattern->variable_block_count;
    for (PetscInt i = 0; *same && i < count; i++)
        *same = sizes[i] == pattern->variable_block_sizes[i];
    PetscFunctionReturn(0);
}

/* Collective. Stops at the first row that is not as in the mirror's pattern. The Mat's state counter is not enough:
 * a program may write to the arrays that it has given to the Mat, and PETSc's own methods would see that. */
static PetscErrorCode read_values(Mirror *mirror, const Connection *connection, Mat readable, PetscBool *fits,
                                  PetscBool *finite)
{
    PetscFunctionBegin;
    const LocalPattern *pattern = &mirror->pattern;
    double *copy = kd_buffer_data(mirror->values);
    PetscInt first, length;
    PetscCall(MatGetOwnershipRange(readable, &first, NULL));
    PetscBool same = !mirror->unsent;
    *fits = *finite = PETSC_TRUE;
    for (PetscInt row = 0; *fits && row < pattern->rows; row++) {
        const PetscInt start = pattern->row_start[row], *columns;
        const PetscScalar *values;
        PetscCall(MatGetRow(readable, first + row, &length, &columns, &values));
        *fits = length == pattern->row_start[row + 1] - start;
        for (PetscInt k = 0; *fits && k < length; k++) {
            *fits = columns[k] == pattern->column[start + k];
            *finite = *finite && isfinite(values[k]);
            same = same && copy[start + k] == values[k];
            copy[start + k] = values[k];
        }
        PetscCall(MatRestoreRow(readable, first + row, &length, &columns, &values));
    }
    PetscCall(holds_everywhere(connection->comm, &same));
    mirror->unsent = !same;
    PetscCall(holds_everywhere(connection->comm, fits));
    PetscCall(holds_everywhere(connection->comm, finite));
    PetscFunctionReturn(0);
}

static PetscErrorCode upload(Mirror *mirror, const Connection *connection, Mat pc_mat, Mat readable,
                             const char *options, PetscBool *finite)
{
    PetscFunctionBegin;
    LocalPattern *pattern = &mirror->pattern;
    PetscCall(mirror_clear(mirror));
    PetscCall(read_pattern(pc_mat, readable, pattern));
    const PetscInt entries = pattern->row_start[pattern->rows];
    CALL_KRYLOVD(PETSC_COMM_SELF,
                 kd_buffer_create(connection->client, ((size_t)entries + 1) * sizeof(double), &mirror->values));
    PetscBool fits, uniform = !pattern->variable_block_count;
    PetscCall(read_values(mirror, connection, readable, &fits, finite));
    PetscCall(holds_everywhere(connection->comm, &uniform));
    if (!*finite)
        PetscFunctionReturn(0);
    const kd_matrix_desc desc = {
        KD_MATRIX_DESC_INIT,
        .index_type = sizeof(PetscInt) == sizeof(int64_t) ? KD_INT64 : KD_INT32,
        .block_size = uniform ? (int32_t)pattern->block_size : 1,
        .rows = pattern->rows,
        .entries = entries,
        .row_index = pattern->row_start,
        .column_index = pattern->column,
        .values = kd_buffer_data(mirror->values),
        .variable_block_count = pattern->variable_block_count,
        .variable_block_sizes = pattern->variable_block_sizes,
    };
    CALL_KRYLOVD(connection->comm,
                 kd_mpi_matrix_create(connection->comm, connection->client, &desc, options, &mirror->resident));
    mirror->unsent = PETSC_FALSE;
    mirror->uploads++;
    PetscFunctionReturn(0);
}

static PetscErrorCode update(Mirror *mirror, const Connection *connection)
{
    PetscFunctionBegin;
    const PetscInt entries = mirror->pattern.row_start[mirror->pattern.rows];
    CALL_KRYLOVD(connection->comm, kd_matrix_update(mirror->resident, kd_buffer_data(mirror->values), entries));
    mirror->unsent = PETSC_FALSE;
    mirror->updates++;
    PetscFunctionReturn(0);
}

/* Collective. b and x are laid out like the rows and the columns, and the daemon takes both to be like the rows. */
static PetscErrorCode check_layout(const Connection *connection, Mat mat, Mat pc_mat)
{
    PetscFunctionBegin;
    PetscInt rows, columns, pc_rows;
    PetscCall(MatGetLocalSize(mat, &rows, &columns));
    PetscCall(MatGetLocalSize(pc_mat, &pc_rows, NULL));
    PetscBool square = rows == columns && rows == pc_rows;
    PetscCall(holds_everywhere(connection->comm, &square));
    PetscCheck(square, connection->comm, PETSC_ERR_ARG_SIZ,
               "krylovd needs square matrices of one size, with as many rows as columns on each process");
    PetscFunctionReturn(0);
}

PetscErrorCode mirror_refresh(Mirror *mirror, const Connection *connection, Mat mat, Mat pc_mat, const char *options,
                              PetscBool *finite)
{
    PetscFunctionBegin;
    Mat readable;
    PetscBool fits = PETSC_FALSE;
    *finite = PETSC_TRUE;
    PetscCall(check_layout(connection, mat, pc_mat));
    PetscCall(with_whole_rows(mat, &readable));
    if (mirror->resident)
        PetscCall(compare_blocks(pc_mat, &mirror->pattern, &fits));
    PetscCall(holds_everywhere(connection->comm, &fits));
    if (fits)
        PetscCall(read_values(mirror, connection, readable, &fits, finite));
    if (*finite && !fits)
        PetscCall(upload(mirror, connection, pc_mat, readable, options, finite));
    else if (*finite && mirror->unsent)
        PetscCall(update(mirror, connection));
    PetscCall(MatDestroy(&readable));
    PetscFunctionReturn(0);
}

static PetscErrorCode declare_null_space(Mirror *mirror, const Connection *connection, MatNullSpace space,
                                         int transposed)
{
    PetscFunctionBegin;
    const PetscInt rows = mirror->pattern.rows;
    PetscBool constants = PETSC_FALSE;
    PetscInt count = 0;
    const Vec *basis = NULL;
    double *vectors;
    if (space)
        PetscCall(MatNullSpaceGetVecs(space, &constants, &count, &basis));
    PetscCall(PetscMalloc1((size_t)count * (size_t)rows + 1, &vectors));
    for (PetscInt i = 0; i < count; i++) {
        const PetscScalar *values;
        PetscCall(VecGetArrayRead(basis[i], &values));
        PetscCall(PetscArraycpy(vectors + (size_t)i * (size_t)rows, values, rows));
        PetscCall(VecRestoreArrayRead(basis[i], &values));
    }
    const kd_null_space_desc desc = {KD_NULL_SPACE_DESC_INIT, .constants = constants, .transposed = transposed,
                                     .count = count, .vectors = count ? vectors : NULL};
    const kd_status status = kd_matrix_set_null_space(mirror->resident, &desc);
    PetscCall(PetscFree(vectors));
    CALL_KRYLOVD(connection->comm, status);
    PetscFunctionReturn(0);
}

PetscErrorCode mirror_refresh_null_spaces(Mirror *mirror, const Connection *connection, Mat mat)
{
    PetscFunctionBegin;
    for (int transposed = 0; transposed < 2; transposed++) {
        MatNullSpace space;
        PetscObjectId id = 0;
        PetscCall(transposed ? MatGetTransposeNullSpace(mat, &space) : MatGetNullSpace(mat, &space));
        if (space)
            PetscCall(PetscObjectGetId((PetscObject)space, &id));
        if (id != mirror->null_space_ids[transposed])
            PetscCall(declare_null_space(mirror, connection, space, transposed));
        mirror->null_space_ids[transposed] = id;
    }
    PetscFunctionReturn(0);
}

PetscErrorCode mirror_clear(Mirror *mirror)
{
    PetscFunctionBegin;
    kd_matrix_release(&mirror->resident);
    kd_buffer_free(&mirror->values);
    mirror->null_space_ids[0] = mirror->null_space_ids[1] = 0;
    PetscCall(PetscFree2(mirror->pattern.row_start, mirror->pattern.column));
    PetscCall(PetscFree(mirror->pattern.variable_block_sizes));
    PetscFunctionReturn(0);
}
