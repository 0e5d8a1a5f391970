#include "clients/c/local_indices.h"

#include <inttypes.h>
#include <stdlib.h>

/* In the unit of the indices: blocks for KD_BSR, and otherwise scalar rows. */
typedef struct {
    Range owned;
    int64_t total, ghost_count;
    const int64_t *ghosts;
    int base;
} Numbering;

static bool check_ghosts(const Numbering *n, Fault *fault)
{
    if (n->ghost_count < 0 || (n->ghost_count > 0 && !n->ghosts))
        return refuse(fault, INPUT, "ghost_count is %" PRId64 "%s", n->ghost_count,
                      n->ghosts ? "" : ", but ghosts is NULL");
    for (int64_t k = 0; k < n->ghost_count; k++)
        if (n->ghosts[k] < n->base || n->ghosts[k] - n->base >= n->total)
            return refuse(fault, INPUT,
                          "ghost %" PRId64 " is %" PRId64 ", but the matrix's indices run from %d to %" PRId64,
                          k + n->base, n->ghosts[k], n->base, n->total - 1 + n->base);
    return true;
}

static bool translate(const Numbering *n, const char *name, Array *array, void **copy, Fault *fault)
{
    if (array->items == 0)
        return true;
    if (!(*copy = malloc((size_t)array_bytes(array))))
        return refuse(fault, MEMORY, "out of memory for the global %s indices", name);
    for (int64_t k = 0; k < array->items; k++) {
        const int64_t local = array_index_at(array, k);
        const int64_t ghost = local < n->base ? n->ghost_count : local - n->base - n->owned.count;
        if (ghost >= n->ghost_count)
            return refuse(fault, INPUT,
                          "entry %" PRId64 " has the local %s %" PRId64 ", but there are %" PRId64
                          " of its own and %" PRId64 " ghosts, counted from %d",
                          k + n->base, name, local, n->owned.count, n->ghost_count, n->base);
        const int64_t global = ghost < 0 ? n->owned.first + local : n->ghosts[ghost];
        if (array->item_bytes == sizeof(int32_t))
            ((int32_t *)*copy)[k] = (int32_t)global;
        else
            ((int64_t *)*copy)[k] = global;
    }
    array->data = *copy;
    return true;
}

bool make_indices_global(const kd_matrix_desc *desc, Range rows, kd_request *request, Fault *fault)
{
    if (!desc->local_indices)
        return desc->ghost_count == 0 || refuse(fault, INPUT, "there are ghosts, but local_indices is not set");
    const int64_t unit = request->create.entry_size;
    const Numbering n = {
        {rows.first / unit, rows.count / unit}, desc->rows / unit, desc->ghost_count, desc->ghosts, desc->index_base};
    return check_ghosts(&n, fault) &&
           translate(&n, "row", &request->arrays[KD__ROLE__ROW_INDICES], &request->global_rows, fault) &&
           translate(&n, "column", &request->arrays[KD__ROLE__COLUMN_INDICES], &request->global_columns, fault);
}
