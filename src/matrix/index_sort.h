/* Each call sorts a list of indices on the host, removes its duplicates, and returns its new length. */
#ifndef MATRIX_INDEX_SORT_H
#define MATRIX_INDEX_SORT_H

#include <stdint.h>

/* For one row's local columns. */
int64_t sort_columns(int32_t *column, int64_t count);

/* For a list of any length. Returns 0 once the job is cancelled. */
int64_t sort_distinct(int64_t *list, int64_t count);

#endif
