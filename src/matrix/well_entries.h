/* From the client's wells to one rank's entries of B and of E = inv(D) C, which share a pattern. */
#ifndef MATRIX_WELL_ENTRIES_H
#define MATRIX_WELL_ENTRIES_H

#include "src/matrix/distribution.h"

typedef struct {
    int32_t unknowns; /* of all wells */
    int32_t shared;   /* the first of them, whose wells reach into several ranks */
    int32_t count;
    int32_t *well, *unknown, *row; /* `row` is a local scalar row of the matrix */
    double *b, *e;
} WellEntries;

/* Collective. Checks the input. The entries are in `arena`. */
Status well_entries_list(const Distribution *rows, const WellsInput *input, Arena *arena, WellEntries *entries,
                         Error *err);

#endif
