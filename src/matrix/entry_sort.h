#ifndef MATRIX_ENTRY_SORT_H
#define MATRIX_ENTRY_SORT_H

#include "src/matrix/entries.h"

/* Not collective. Replaces checked entries, all of this rank's rows, by their distinct blocks in order, with every
 * diagonal block, and gives `map` its sources. The old arrays are dropped. The new rows are in `scratch`, and the
 * columns and the map in `arena`, as for entries_copy. A failure is left with the back end. */
void entries_sort(Arena *scratch, Arena *arena, const EntryFrame *frame, EntryIndices *entries, GatherMap *map);

#endif
