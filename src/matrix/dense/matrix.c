/* Creating, updating and destroying a dense matrix. */
#include "src/matrix/dense/parts.h"

#include <stdlib.h>
#include <sys/param.h>

static int64_t first_row(const DenseShape *shape, int rank)
{
    const int64_t before = MIN(MAX(rank - shape->home, 0), shape->ranks);
    return shape->rows / shape->ranks * before + shape->rows % shape->ranks * before / shape->ranks;
}

RowRange dense_share(const DenseShape *shape, int rank)
{
    return (RowRange){first_row(shape, rank), (int32_t)(first_row(shape, rank + 1) - first_row(shape, rank))};
}

Status dense_update(DenseWork *w, DenseMatrix *a, const DenseOperand *values)
{
    Arena arena = arena_on(w->backend);
    const LocalRows fresh =
        local_rows_new(&arena, a->shape.type, dense_share(&a->shape, w->team->rank), a->shape.columns);
    const Status rc = values ? local_rows_import(w, fresh, values->values, values->row_major, "the matrix", &a->largest)
                             : dense_check(w);
    arena_free(rc == STATUS_OK ? &a->arena : &arena);
    if (rc != STATUS_OK)
        return rc;
    a->arena = arena;
    a->values = fresh;
    a->has_lu = a->has_qr = false;
    return STATUS_OK;
}

Status dense_create(DenseWork *w, const DenseShape *shape, const DenseOperand *values, DenseMatrix **out)
{
    DenseMatrix *a;
    Status rc;
    TRY(team_agree(w->team, NEW_ARRAY(a, 1, w->err), w->err));
    a->shape = *shape;
    TRY(dense_update(w, a, values));
    *out = a;
    a = NULL;
done:
    dense_destroy(a);
    return rc;
}

void dense_destroy(DenseMatrix *a)
{
    if (!a)
        return;
    if (a->lu)
        arena_free(&a->lu->arena);
    if (a->sparse)
        arena_free(&a->sparse->arena);
    qr_destroy(a->qr);
    scratch_free(&a->scratch);
    scratch_free(&a->residual);
    arena_free(&a->arena);
    free(a);
}

Status dense_operand(DenseWork *w, const DenseOperand *given, NumberType type, const char *name, LocalRows *out,
                     double *largest)
{
    if (given->resident) {
        *out = given->resident->values;
        *largest = given->resident->largest;
        return STATUS_OK;
    }
    *out = local_rows_new(&w->arena, type, given->mine, given->columns);
    return local_rows_import(w, *out, given->values, given->row_major, name, largest);
}
