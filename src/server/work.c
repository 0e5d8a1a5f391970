#include "src/server/work.h"

#include "src/server/staging.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Rank *rank;
    const Team *team;
    Task *task;
    const Order *order;
    Shares shares;
    Error *err;
} Work;

static Range my_share(const Work *work, Kd__Role role) { return order_share(work->order, role, work->team->rank); }

/* In real numbers. */
static int64_t my_vector_length(const Work *work)
{
    return my_share(work, KD__ROLE__SOLUTION).count * shape_parts(&work->order->shape);
}

static MatrixValues my_values(const Work *work)
{
    return (MatrixValues){work->shares.array[KD__ROLE__VALUES], work->order->value_type};
}

/* Always a copy, since a client could change its shared buffer after the indices have been checked. */
static Status widen_indices(Work *work, Kd__Role role, int64_t **wide)
{
    const int64_t count = my_share(work, role).count;
    const void *given = work->shares.array[role];
    if (NEW_ARRAY(*wide, count, work->err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    if (work->order->arrays[role].item_bytes == sizeof(int64_t))
        memcpy(*wide, given, (size_t)count * sizeof(int64_t));
    else
        for (int64_t i = 0; i < count; i++)
            (*wide)[i] = ((const int32_t *)given)[i];
    store_clear(&work->rank->store, &work->shares.resident->areas[role]);
    return STATUS_OK;
}

/* Gives every rank all of an array whose size MPI can count. */
static void share_with_all(const Work *work, Kd__Role role, void *whole)
{
    for (int holder = 0; holder < work->team->size; holder++) {
        const Range share = order_share(work->order, role, holder);
        const int64_t bytes = order_bytes(work->order, role, share);
        char *place = (char *)whole + share.first * work->order->arrays[role].item_bytes;
        if (holder == work->team->rank)
            memcpy(place, work->shares.array[role], (size_t)bytes);
        MPI_Bcast(place, (int)bytes, MPI_BYTE, holder, work->team->comm);
    }
}

static Status create(Work *work)
{
    const Order *order = work->order;
    Resident *resident = work->shares.resident;
    int64_t *row = NULL, *column = NULL;
    int32_t *block_sizes = NULL;
    Status rc = widen_indices(work, KD__ROLE__ROW_INDICES, &row);
    if (rc == STATUS_OK)
        rc = widen_indices(work, KD__ROLE__COLUMN_INDICES, &column);
    if (rc == STATUS_OK && order_has(order, KD__ROLE__BLOCK_SIZES))
        rc = NEW_ARRAY(block_sizes, order->shape.variable_block_count, work->err);
    TRY(team_agree(work->team, rc, work->err));
    if (block_sizes)
        share_with_all(work, KD__ROLE__BLOCK_SIZES, block_sizes);

    const Range share = my_share(work, KD__ROLE__VALUES);
    const MatrixEntries entries = {.count = share.count,
                                   .first = share.first,
                                   .row = row,
                                   .column = column,
                                   .variable_block_sizes = block_sizes,
                                   .row_ranges = order->shape.row_range_count ? order_row_ranges(order) : NULL};
    TRY(system_create(work->rank->platform, &order->shape, order_options(order), &entries, my_values(work),
                      &resident->system, work->err));
    if (work->task->vector_offsets)
        memcpy(work->task->vector_offsets, system_vector_offsets(resident->system),
               sizeof(int64_t) * (size_t)(order->ranks + 1));
done:
    /* Many matrices are never updated, so room for values is kept only from the first update on. */
    for (int role = 0; role < WIRE_ROLES; role++)
        store_clear(&work->rank->store, &resident->areas[role]);
    free(row);
    free(column);
    free(block_sizes);
    return rc;
}

static bool publish_progress(void *context, int column, int64_t iteration, double relative_residual)
{
    Task *task = context;
    task->column = column;
    task->iteration = iteration;
    task->relative_residual = relative_residual;
    task->solving = true;
    return task->cancelled;
}

static Status solve_doubles(Work *work, const double *b, const double *guess, double *x)
{
    const Order *order = work->order;
    const Resident *source = store_find(&work->rank->store, order->preconditioner_source);
    if (order->preconditioner_source && !source)
        return fail(work->err, STATUS_BAD_INPUT, "the preconditioner's source has been released");
    const SolveRequest request = {.options = order_options(order),
                                  .columns = (int)order->arrays[KD__ROLE__SOLUTION].columns,
                                  .b = b,
                                  .guess = guess,
                                  .x = x,
                                  .stride = my_vector_length(work),
                                  .preconditioner_source = source ? source->system : NULL,
                                  .monitor = publish_progress,
                                  .monitor_context = work->task};
    return system_solve(work->shares.resident->system, &request, &work->task->report, work->err);
}

static void widen_floats(const void *floats, int64_t count, double *doubles)
{
    for (int64_t i = 0; floats && i < count; i++)
        doubles[i] = ((const float *)floats)[i];
}

/* Collective. Rounding must neither overflow nor wipe out a solution's largest number. */
static Status narrow_solution(const Work *work, const double *doubles, float *floats)
{
    double largest = 0;
    for (int64_t i = 0; i < my_vector_length(work); i++)
        largest = fmax(largest, fabs(doubles[i]));
    largest = team_max(work->team, largest);
    if (largest > FLT_MAX || (largest > 0 && largest < FLT_MIN))
        return fail(work->err, STATUS_BAD_INPUT, "the solution's largest number is %g, which does not fit in fp32",
                    largest);
    for (int64_t i = 0; i < my_vector_length(work); i++)
        floats[i] = (float)doubles[i];
    return STATUS_OK;
}

static Status solve_floats(Work *work)
{
    char *const *array = work->shares.array;
    const int64_t length = my_vector_length(work), columns = work->order->arrays[KD__ROLE__SOLUTION].columns;
    const int64_t count = length * columns;
    double *b;
    Status rc;
    TRY(team_agree(work->team, NEW_ARRAY(b, 2 * count, work->err), work->err));
    double *x = b + count;
    widen_floats(array[KD__ROLE__RIGHT_HAND_SIDE], count, b);
    widen_floats(array[KD__ROLE__GUESS], count, x);
    TRY(solve_doubles(work, b, array[KD__ROLE__GUESS] ? x : NULL, x));
    for (int64_t column = 0; column < columns; column++)
        TRY(narrow_solution(work, x + column * length, (float *)array[KD__ROLE__SOLUTION] + column * length));
done:
    free(b);
    return rc;
}

static Status solve(Work *work)
{
    char *const *array = work->shares.array;
    const Status rc = work->order->value_type == VALUES_FP32
                          ? solve_floats(work)
                          : solve_doubles(work, (const double *)array[KD__ROLE__RIGHT_HAND_SIDE],
                                          (const double *)array[KD__ROLE__GUESS], (double *)array[KD__ROLE__SOLUTION]);
    if (rc == STATUS_OK)
        staging_deliver(work->rank, work->task, &work->shares);
    return rc;
}

static Status set_null_space(Work *work)
{
    const Order *order = work->order;
    Resident *resident = work->shares.resident;
    const NullSpaceInput input = {order->constants,
                                  (int)order->arrays[KD__ROLE__NULL_VECTORS].columns,
                                  {work->shares.array[KD__ROLE__NULL_VECTORS], order->value_type}};
    const Status rc = system_set_null_space(resident->system, order->transposed, &input, work->err);
    store_clear(&work->rank->store, &resident->areas[KD__ROLE__NULL_VECTORS]);
    return rc;
}

static int64_t all_items(const Order *order, Kd__Role role) { return order_rank_offsets(order, role)[order->ranks]; }

/* Collective. A copy of one of the wells' arrays, whole, with its cells and values widened to 8 bytes. */
static Status collect_well_array(Work *work, Kd__Role role, void **whole)
{
    const int64_t count = all_items(work->order, role);
    *whole = array_new(count, sizeof(double), work->err);
    const Status rc = team_agree(work->team, *whole ? STATUS_OK : STATUS_NO_MEMORY, work->err);
    if (rc != STATUS_OK)
        return rc;
    share_with_all(work, role, *whole);
    if (work->order->arrays[role].item_bytes == sizeof(double) || role < KD__ROLE__WELL_CELLS)
        return STATUS_OK;
    for (int64_t i = count - 1; i >= 0; i--) {
        union {
            int32_t index;
            float value;
        } narrow;
        memcpy(&narrow, (char *)*whole + i * sizeof narrow, sizeof narrow);
        if (role == KD__ROLE__WELL_CELLS)
            ((int64_t *)*whole)[i] = narrow.index;
        else
            ((double *)*whole)[i] = narrow.value;
    }
    return STATUS_OK;
}

static Status set_wells(Work *work)
{
    Status rc = STATUS_OK;
    const Order *order = work->order;
    void *whole[WIRE_ROLES] = {0};
    for (Kd__Role role = KD__ROLE__WELL_SIZES; role <= KD__ROLE__WELL_D; role++)
        TRY(collect_well_array(work, role, &whole[role]));
    const WellsInput input = {.count = all_items(order, KD__ROLE__WELL_SIZES),
                              .perforations = all_items(order, KD__ROLE__WELL_CELLS),
                              .coupling_values = all_items(order, KD__ROLE__WELL_B),
                              .d_values = all_items(order, KD__ROLE__WELL_D),
                              .sizes = whole[KD__ROLE__WELL_SIZES],
                              .perforation_counts = whole[KD__ROLE__WELL_PERFORATIONS],
                              .cells = whole[KD__ROLE__WELL_CELLS],
                              .b = whole[KD__ROLE__WELL_B],
                              .c = whole[KD__ROLE__WELL_C],
                              .d = whole[KD__ROLE__WELL_D],
                              .column_major = order->column_major};
    TRY(system_set_wells(work->shares.resident->system, &input, work->err));
done:
    for (int role = 0; role < WIRE_ROLES; role++)
        free(whole[role]);
    return rc;
}

Status work_run(Rank *rank, Task *task)
{
    const Order *order = task->order;
    Work work = {rank, platform_team(rank->platform, order->ranks), task, order, .err = &task->outcome};
    const Status rc = staging_collect(rank, task, &work.shares);
    if (rc != STATUS_OK)
        return rc;
    System *system = work.shares.resident->system;
    switch (order->job) {
    case KD__JOB__KIND_CREATE: return create(&work);
    case KD__JOB__KIND_UPDATE: return system_update(system, my_values(&work), work.err);
    case KD__JOB__KIND_SOLVE: return solve(&work);
    case KD__JOB__KIND_NULL_SPACE: return set_null_space(&work);
    case KD__JOB__KIND_WELLS: return set_wells(&work);
    default:
        return system_measure(system, order_options(order), task->measurements, &task->measurement_count, work.err);
    }
}
