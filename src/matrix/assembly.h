/* Assembly from COO: a rank's entries, in any order and with duplicates, become block CSR and a map for the values. */
#ifndef MATRIX_ASSEMBLY_H
#define MATRIX_ASSEMBLY_H

#include "kernels/arena.h"

typedef struct {
    int32_t rows, ghosts; /* block columns from `rows` on are ghosts */
    int block_size, entry_size;
    int32_t count;
    const int32_t *row;
    int32_t *column;         /* overwritten */
    const uint16_t *element; /* where an entry is one number of a larger block: its row-major place there */
    bool is_complex;         /* the blocks are then stored in their real form, of twice the size */
} LocalEntries;

/* The boundary's blocks follow the interior's in one array of values. */
typedef struct {
    LocalMatrix interior, boundary; /* without values */
    const int32_t *boundary_rows;   /* boundary.row_of, on the host */
    int64_t interior_blocks, blocks;
    GatherMap map;
} Assembly;

/* Everything lives in `arena`. A failure is left with its back end. */
bool assemble(Arena *arena, const LocalEntries *entries, Assembly *assembly);

/* Each row's distinct columns ascend and include its diagonal. Those from `count` on are ghosts. */
typedef struct {
    int32_t count;
    int block_size;
    const int64_t *start;
    const int32_t *column;
} SortedRows;

/* The same from sorted rows with fewer than INT32_MAX blocks, but with no map. */
void assemble_sorted(Arena *arena, const SortedRows *rows, Assembly *out);

void sort_columns(int32_t *column, int64_t count);

/* Gives `a` its device pattern, from the host's. */
void share_pattern(Arena *arena, LocalMatrix *a);

#endif
