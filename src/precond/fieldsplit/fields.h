/* Which rows form the blocks of a field split. */
#ifndef PRECOND_FIELDSPLIT_FIELDS_H
#define PRECOND_FIELDSPLIT_FIELDS_H

#include "src/precond/precond.h"

/* All but the labels are the same on every rank. */
typedef struct {
    FieldLabels fields; /* there may be just one */
    SplitType type;     /* not SPLIT_AUTO */
    int schur_field;    /* with SPLIT_SCHUR, the second block; the other fields together are the first */
} Split;

/* Collective. From the options, the client's labels and the present diagonal. The labels are in `arena`. */
Status split_choose(const Precond *pc, const GatherMap *diagonal_map, Arena *arena, Split *out, Error *err);

/* Collective. */
bool split_equals(const Distribution *rows, const Split *a, const Split *b);

static inline int split_blocks(const Split *split) { return split->type == SPLIT_SCHUR ? 2 : split->fields.count; }

static inline int block_of_row(const Split *split, int64_t row)
{
    const int field = split->fields.of_row[row];
    return split->type == SPLIT_SCHUR ? field == split->schur_field : field;
}

/* The fields within the first block of a Schur split, for a field split below it. They are in `arena`. */
FieldLabels split_inner_fields(const Distribution *rows, const Split *split, Arena *arena);

#endif
