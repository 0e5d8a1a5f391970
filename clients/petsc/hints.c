#include "clients/petsc/hints.h"

#include "clients/petsc/deferred_pc.h"

#include <petsc/private/pcgamgimpl.h>

/* The daemon's limits. */
enum { MAX_FIELDS = 8, MAX_VECTORS = 24 };

static const char POINTS_KEY[] = "krylovd_points", SETTER[] = "PCSetCoordinates_C", OWN_SETTER[] = "krylovd_setter";

typedef PetscErrorCode (*CoordinateSetter)(PC, PetscInt, PetscInt, PetscReal *);

/* ---- Coordinates ---- */

static PetscErrorCode keep_coordinates(PC pc, PetscInt dimension, PetscInt count, PetscReal *coordinates)
{
    PetscFunctionBegin;
    CoordinateSetter own;
    Vec points = NULL;
    if ((coordinates || !count) && dimension > 0) {
        PetscScalar *values;
        PetscCall(VecCreateSeq(PETSC_COMM_SELF, count * dimension, &points));
        PetscCall(VecSetBlockSize(points, dimension));
        PetscCall(VecGetArrayWrite(points, &values));
        PetscCall(PetscArraycpy(values, coordinates, count * dimension));
        PetscCall(VecRestoreArrayWrite(points, &values));
    }
    PetscCall(PetscObjectCompose((PetscObject)pc, POINTS_KEY, (PetscObject)points));
    PetscCall(VecDestroy(&points));
    PetscCall(PetscObjectQueryFunction((PetscObject)pc, OWN_SETTER, &own));
    if (own)
        PetscCall(own(pc, dimension, count, coordinates));
    PetscFunctionReturn(0);
}

PetscErrorCode hints_watch_coordinates(PC pc)
{
    PetscFunctionBegin;
    CoordinateSetter own;
    PetscCall(PetscObjectQueryFunction((PetscObject)pc, SETTER, &own));
    if (own == keep_coordinates)
        PetscFunctionReturn(0);
    PetscCall(PetscObjectComposeFunction((PetscObject)pc, OWN_SETTER, own));
    PetscCall(PetscObjectComposeFunction((PetscObject)pc, SETTER, keep_coordinates));
    PetscFunctionReturn(0);
}

/* ---- Fields ---- */

typedef struct {
    IS rows;
    Mat block; /* or NULL */
} Field;

/* The program's system. */
typedef struct {
    MPI_Comm comm;
    PC pc, chosen;
    PetscInt first, rows, field_count;
    Field *fields;
} Problem;

static PetscErrorCode list_splits(Problem *p)
{
    PetscFunctionBegin;
    KSP *solvers;
    PetscCall(PCFieldSplitGetSubKSP(p->chosen, &p->field_count, &solvers));
    PetscCall(PetscCalloc1(p->field_count, &p->fields));
    for (PetscInt i = 0; i < p->field_count; i++) {
        PetscCall(PCFieldSplitGetISByIndex(p->chosen, i, &p->fields[i].rows));
        PetscCall(KSPGetOperators(solvers[i], NULL, &p->fields[i].block));
    }
    PetscCall(PetscFree(solvers));
    PetscFunctionReturn(0);
}

static PetscErrorCode list_nest(Problem *p, Mat nest)
{
    PetscFunctionBegin;
    PetscInt columns;
    IS *sets;
    PetscCall(MatNestGetSize(nest, &p->field_count, &columns));
    PetscCall(PetscCalloc1(p->field_count, &p->fields));
    PetscCall(PetscMalloc1(p->field_count, &sets));
    PetscCall(MatNestGetISs(nest, sets, NULL));
    for (PetscInt i = 0; i < p->field_count; i++) {
        p->fields[i].rows = sets[i];
        if (columns == p->field_count)
            PetscCall(MatNestGetSubMat(nest, i, i, &p->fields[i].block));
    }
    PetscCall(PetscFree(sets));
    PetscFunctionReturn(0);
}

static PetscErrorCode list_fields(Problem *p)
{
    PetscFunctionBegin;
    PetscBool is_split, is_nest, pc_is_nest;
    PetscCall(PetscObjectTypeCompare((PetscObject)p->chosen, PCFIELDSPLIT, &is_split));
    PetscCall(PetscObjectTypeCompare((PetscObject)p->pc->mat, MATNEST, &is_nest));
    PetscCall(PetscObjectTypeCompare((PetscObject)p->pc->pmat, MATNEST, &pc_is_nest));
    if (is_split && p->chosen->setupcalled)
        PetscCall(list_splits(p));
    else if (is_nest || pc_is_nest)
        PetscCall(list_nest(p, pc_is_nest ? p->pc->pmat : p->pc->mat));
    PetscFunctionReturn(0);
}

/* Writes `values`, or else `constant`, to the rows of a field in `out`. Without a field, to all rows. */
static PetscErrorCode spread(const Problem *p, IS field, const PetscScalar *values, PetscScalar constant,
                             PetscScalar *out)
{
    PetscFunctionBegin;
    PetscInt count = p->rows;
    const PetscInt *rows = NULL;
    if (field) {
        PetscCall(ISGetLocalSize(field, &count));
        PetscCall(ISGetIndices(field, &rows));
    }
    for (PetscInt k = 0; k < count; k++) {
        const PetscInt row = field ? rows[k] - p->first : k;
        if (row >= 0 && row < p->rows)
            out[row] = values ? values[k] : constant;
    }
    if (field)
        PetscCall(ISRestoreIndices(field, &rows));
    PetscFunctionReturn(0);
}

/* Empty fields are left out, and those beyond the daemon's limit join the last. Rows of no field join the first. */
static PetscErrorCode read_labels(const Problem *p, Hints *now)
{
    PetscFunctionBegin;
    PetscScalar *labels;
    PetscCall(VecCreateSeq(PETSC_COMM_SELF, p->field_count ? p->rows : 0, &now->labels));
    PetscCall(VecGetArray(now->labels, &labels));
    for (PetscInt i = 0; i < p->field_count; i++) {
        PetscInt size;
        PetscCall(ISGetSize(p->fields[i].rows, &size));
        now->fields += size && now->fields < MAX_FIELDS;
        PetscCall(spread(p, p->fields[i].rows, NULL, now->fields - 1, labels));
    }
    PetscCall(VecRestoreArray(now->labels, &labels));
    PetscFunctionReturn(0);
}

/* ---- The near null space ---- */

/* Counts a field's vectors in `*count`, and writes them there in `out` unless that is NULL. A constant alone is left
 * out: multigrid assumes it. */
static PetscErrorCode add_vectors(const Problem *p, Field field, PetscScalar *out, PetscInt *count)
{
    PetscFunctionBegin;
    MatNullSpace space = NULL;
    PetscBool constant = PETSC_FALSE;
    PetscInt listed = 0;
    const Vec *vectors = NULL;
    if (field.block)
        PetscCall(MatGetNearNullSpace(field.block, &space));
    if (space)
        PetscCall(MatNullSpaceGetVecs(space, &constant, &listed, &vectors));
    for (PetscInt k = constant && listed ? -1 : 0; k < listed && *count < MAX_VECTORS; k++, ++*count) {
        const PetscScalar *values = NULL;
        if (out && k >= 0)
            PetscCall(VecGetArrayRead(vectors[k], &values));
        if (out)
            PetscCall(spread(p, field.rows, values, 1, out + (size_t)*count * (size_t)p->rows));
        if (out && k >= 0)
            PetscCall(VecRestoreArrayRead(vectors[k], &values));
    }
    PetscFunctionReturn(0);
}

/* The preconditioning matrix's, or the operator's, or those of the fields' blocks. */
static PetscErrorCode collect_vectors(const Problem *p, PetscScalar *out, PetscInt *count)
{
    PetscFunctionBegin;
    *count = 0;
    PetscCall(add_vectors(p, (Field){NULL, p->pc->pmat}, out, count));
    if (!*count)
        PetscCall(add_vectors(p, (Field){NULL, p->pc->mat}, out, count));
    for (PetscInt i = *count ? p->field_count : 0; i < p->field_count; i++)
        PetscCall(add_vectors(p, p->fields[i], out, count));
    PetscFunctionReturn(0);
}

/* Collective. GAMG turns coordinates into vectors at once, which may be before the plug-in has been chosen. */
static PetscErrorCode find_gamg_vectors(const Problem *p, const PetscReal **vectors, PetscInt *count)
{
    PetscFunctionBegin;
    PetscBool is_gamg;
    PetscCall(PetscObjectTypeCompare((PetscObject)p->chosen, PCGAMG, &is_gamg));
    if (!is_gamg || p->chosen->setupcalled)
        PetscFunctionReturn(0);
    const PC_GAMG *gamg = ((const PC_MG *)p->chosen->data)->innerctx;
    PetscBool fits = gamg->data && gamg->data_cell_cols > 1 && gamg->data_sz == p->rows * gamg->data_cell_cols;
    PetscCall(holds_everywhere(p->comm, &fits));
    *vectors = gamg->data;
    *count = fits ? gamg->data_cell_cols : 0;
    PetscFunctionReturn(0);
}

/* Collective. */
static PetscErrorCode read_numbers(const Problem *p, Hints *now)
{
    PetscFunctionBegin;
    Vec points;
    PetscScalar *values;
    const PetscReal *of_gamg = NULL;
    PetscCall(collect_vectors(p, NULL, &now->vectors));
    PetscCall(PetscObjectQuery((PetscObject)p->pc, POINTS_KEY, (PetscObject *)&points));
    PetscBool takes_points = points && !now->vectors;
    PetscCall(holds_everywhere(p->comm, &takes_points));
    if (takes_points) {
        PetscCall(VecGetBlockSize(points, &now->dimension));
        PetscCall(PetscObjectReference((PetscObject)points));
        now->numbers = points;
        PetscFunctionReturn(0);
    }
    if (!now->vectors)
        PetscCall(find_gamg_vectors(p, &of_gamg, &now->vectors));
    PetscCall(VecCreateSeq(PETSC_COMM_SELF, now->vectors * p->rows, &now->numbers));
    PetscCall(VecGetArray(now->numbers, &values));
    PetscCall(of_gamg ? PetscArraycpy(values, of_gamg, now->vectors * p->rows)
                      : collect_vectors(p, values, &now->vectors));
    PetscCall(VecRestoreArray(now->numbers, &values));
    PetscFunctionReturn(0);
}

/* ---- Sending ---- */

static PetscErrorCode note_refusal(MPI_Comm comm, kd_status status, Hints *now)
{
    PetscFunctionBegin;
    if (status == KD_ERR_INPUT || status == KD_ERR_NOT_FINITE)
        snprintf(now->refusal, sizeof now->refusal, "%s", kd_last_error());
    else
        CALL_KRYLOVD(comm, status);
    PetscFunctionReturn(0);
}

static PetscErrorCode send_labels(const Problem *p, kd_matrix *resident, Hints *now)
{
    PetscFunctionBegin;
    const PetscInt count = now->fields > 1 ? p->rows : 0;
    const PetscScalar *values;
    int32_t *labels;
    PetscCall(PetscMalloc1(count, &labels));
    PetscCall(VecGetArrayRead(now->labels, &values));
    for (PetscInt row = 0; row < count; row++)
        labels[row] = (int32_t)values[row];
    PetscCall(VecRestoreArrayRead(now->labels, &values));
    const kd_status status = kd_matrix_set_fields(resident, count ? labels : NULL, count);
    PetscCall(PetscFree(labels));
    PetscCall(note_refusal(p->comm, status, now));
    PetscFunctionReturn(0);
}

static PetscErrorCode send_numbers(const Problem *p, kd_matrix *resident, Hints *now)
{
    PetscFunctionBegin;
    const PetscScalar *values;
    PetscInt length;
    PetscCall(VecGetLocalSize(now->numbers, &length));
    PetscCall(VecGetArrayRead(now->numbers, &values));
    const kd_null_space_desc desc = {KD_NULL_SPACE_DESC_INIT, .count = now->vectors, .vectors = length ? values : NULL};
    const kd_status status =
        now->dimension ? kd_matrix_set_coordinates(resident, values, length / now->dimension, (int32_t)now->dimension)
                       : kd_matrix_set_near_null_space(resident, &desc);
    PetscCall(VecRestoreArrayRead(now->numbers, &values));
    PetscCall(note_refusal(p->comm, status, now));
    PetscFunctionReturn(0);
}

/* Collective. `old` is NULL if nothing has been sent, which is as good as an empty `now`. */
static PetscErrorCode compare(MPI_Comm comm, Vec old, Vec now, PetscBool *same)
{
    PetscFunctionBegin;
    PetscInt old_length = 0, length;
    if (old)
        PetscCall(VecGetLocalSize(old, &old_length));
    PetscCall(VecGetLocalSize(now, &length));
    *same = length == old_length;
    if (*same && length)
        PetscCall(VecEqual(old, now, same));
    PetscCall(holds_everywhere(comm, same));
    PetscFunctionReturn(0);
}

PetscErrorCode hints_refresh(Hints *hints, const Mirror *mirror, PC pc)
{
    PetscFunctionBegin;
    Problem p = {.comm = PetscObjectComm((PetscObject)pc), .pc = pc, .rows = mirror->pattern.rows};
    if (hints->upload != mirror->uploads)
        PetscCall(hints_clear(hints));
    Hints now = {.upload = mirror->uploads};
    PetscBool same_labels, same_numbers;
    PetscCall(pc_as_chosen(pc, &p.chosen));
    PetscCall(MatGetOwnershipRange(pc->mat, &p.first, NULL));
    PetscCall(list_fields(&p));
    PetscCall(read_labels(&p, &now));
    PetscCall(read_numbers(&p, &now));
    PetscCall(PetscFree(p.fields));
    PetscCall(compare(p.comm, hints->labels, now.labels, &same_labels));
    PetscCall(compare(p.comm, hints->numbers, now.numbers, &same_numbers));
    if (same_labels && same_numbers)
        memcpy(now.refusal, hints->refusal, sizeof now.refusal);
    PetscCall(hints_clear(hints));
    *hints = now;
    if (!same_labels)
        PetscCall(send_labels(&p, mirror->resident, hints));
    if (!same_numbers)
        PetscCall(send_numbers(&p, mirror->resident, hints));
    PetscFunctionReturn(0);
}

PetscErrorCode hints_clear(Hints *hints)
{
    PetscFunctionBegin;
    PetscCall(VecDestroy(&hints->labels));
    PetscCall(VecDestroy(&hints->numbers));
    *hints = (Hints){0};
    PetscFunctionReturn(0);
}
