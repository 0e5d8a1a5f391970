#include "src/server/models.h"

#include "src/server/declaration.h"

#include <inttypes.h>

/* Every rank gets each of the wells' arrays whole, in messages whose bytes MPI counts in an int. */
enum { MOST_NULL_VECTORS = 256, MOST_WELL_ITEMS = INT32_MAX / sizeof(double) };

static bool read_value_bytes(int bytes, Order *head, Fault *fault)
{
    head->value_type = bytes == sizeof(float) ? VALUES_FP32 : VALUES_FP64;
    return bytes == sizeof(float) || bytes == sizeof(double) ||
           refuse(fault, INPUT, "values have 4 or 8 bytes, not %d", bytes);
}

bool declare_null_space(const Job *job, Order *head, Fault *fault)
{
    const Kd__NullSpace *space = job->calls[0]->request->job->null_space;
    if (space->count < 0 || space->count > MOST_NULL_VECTORS)
        return refuse(fault, INPUT, "a null space takes up to %d vectors, not %" PRId64, MOST_NULL_VECTORS,
                      space->count);
    head->constants = space->constants;
    head->transposed = space->transposed;
    if (!space->count)
        return true;
    head->arrays[KD__ROLE__NULL_VECTORS] = (ArrayShape){
        .item_bytes = (int64_t)space->value_bytes * shape_parts(&job->record->shape), .columns = space->count};
    return read_value_bytes(space->value_bytes, head, fault) &&
           declaration_check_vectors(job, space->is_complex, fault);
}

int64_t wells_items(const Kd__Wells *wells, Kd__Role role)
{
    switch (role) {
    case KD__ROLE__WELL_SIZES:
    case KD__ROLE__WELL_PERFORATIONS: return wells->count;
    case KD__ROLE__WELL_CELLS: return wells->perforations;
    case KD__ROLE__WELL_D: return wells->d_values;
    default: return wells->coupling_values;
    }
}

static bool check_items(const Job *job, Kd__Role role, Fault *fault)
{
    int64_t total = 0;
    for (int member = 0; member < job->call_count; member++) {
        const int64_t items = wells_items(job->calls[member]->request->job->wells, role);
        if (items < 0)
            return refuse(fault, INPUT, "the %s cannot have %" PRId64 " numbers", role_name(role), items);
        if (items > MOST_WELL_ITEMS - total)
            return refuse(fault, MEMORY, "the %s may have at most %d numbers", role_name(role), MOST_WELL_ITEMS);
        total += items;
    }
    return true;
}

bool declare_wells(const Job *job, Order *head, Fault *fault)
{
    const Kd__Wells *wells = job->calls[0]->request->job->wells;
    if (job->record->shape.is_complex)
        return refuse(fault, INPUT, "wells need a real matrix, and this one is complex");
    if (wells->index_bytes != sizeof(int32_t) && wells->index_bytes != sizeof(int64_t))
        return refuse(fault, INPUT, "indices have 4 or 8 bytes, not %d", wells->index_bytes);
    head->column_major = wells->column_major;
    for (Kd__Role role = KD__ROLE__WELL_SIZES; role <= KD__ROLE__WELL_D; role++) {
        const int index_bytes = role == KD__ROLE__WELL_CELLS ? wells->index_bytes : (int)sizeof(int32_t);
        head->arrays[role] =
            (ArrayShape){.item_bytes = role_holds_values(role) ? wells->value_bytes : index_bytes, .columns = 1};
        if (!check_items(job, role, fault))
            return false;
    }
    return read_value_bytes(wells->value_bytes, head, fault);
}
