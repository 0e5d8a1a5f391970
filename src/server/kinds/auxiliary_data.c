/* The jobs that attach auxiliary data to a matrix: a null space, CPR weights and wells. */
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/group.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The well arrays are broadcast whole, and MPI counts their bytes in an int. */
enum { MAX_NULL_VECTORS = 256, MAX_WELL_ITEMS = INT32_MAX / sizeof(double) };

static bool read_value_bytes(int bytes, Command *head, Fault *fault)
{
    head->value_type = value_type_of(bytes);
    return is_valid_width(bytes) || refuse(fault, INPUT, "values have 4 or 8 bytes, not %d", bytes);
}

/* ---- Null spaces ---- */

typedef struct {
    bool constants;
    NullSpaceKind kind;
} NullSpaceDetails;

static bool same_null_space(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    const Kd__NullSpace *a = first->null_space, *b = other->null_space;
    return same(pair, "the number of null vectors", a->count, b->count) &&
           same(pair, "whether constants are null vectors", a->constants, b->constants) &&
           same(pair, "whether the null space is the transposed matrix's", a->transposed, b->transposed) &&
           same(pair, "whether it is the near null space", a->near, b->near) &&
           same(pair, "the bytes of a value", a->value_bytes, b->value_bytes) &&
           same(pair, "whether the vectors are complex", a->is_complex, b->is_complex);
}

static bool declare_null_space(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const Kd__NullSpace *space = member_job(job, 0)->null_space;
    if (space->near && space->transposed)
        return refuse(fault, INPUT, "a near null space also serves the transposed matrix, which has none of its own");
    if (space->near && space->count > MAX_NEAR_NULL_VECTORS)
        return refuse(fault, INPUT, "a near null space takes up to %d vectors, not %" PRId64, MAX_NEAR_NULL_VECTORS,
                      space->count);
    if (space->count < 0 || space->count > MAX_NULL_VECTORS)
        return refuse(fault, INPUT, "a null space takes up to %d vectors, not %" PRId64, MAX_NULL_VECTORS,
                      space->count);
    const NullSpaceKind kind = space->near ? NEAR_NULL_SPACE : space->transposed ? TRANSPOSED_NULL_SPACE : NULL_SPACE;
    *DETAILS(NullSpaceDetails, &head->details) = (NullSpaceDetails){space->constants, kind};
    if (!space->count)
        return true;
    head->arrays[KD__ROLE__NULL_VECTORS] = (ArrayShape){
        .item_bytes = (int64_t)space->value_bytes * shape_parts(&job->record->shape), .columns = space->count};
    return read_value_bytes(space->value_bytes, head, fault) &&
           declaration_check_vectors(job, space->is_complex, fault);
}

static Status set_null_space(Work *work)
{
    const Command *command = work->command;
    const NullSpaceDetails *details = DETAILS(const NullSpaceDetails, &command->details);
    const NullSpaceInput input = {details->constants,
                                  (int)command->arrays[KD__ROLE__NULL_VECTORS].columns,
                                  {work->shares.array[KD__ROLE__NULL_VECTORS], command->value_type, .on_gpu = false},
                                  NULL};
    const Status rc = system_set_null_space(work->resident->system, details->kind, &input, work->err);
    work_free_input(work, KD__ROLE__NULL_VECTORS);
    return rc;
}

const JobKind kind_null_space = {.objects = OBJECT_SPARSE | OBJECT_OPERATOR,
                                 .changes = true,
                                 .adds = true,
                                 .agree = same_null_space,
                                 .declare = declare_null_space,
                                 .lay_out = lay_out_by_rows,
                                 .run = set_null_space};

/* ---- CPR's weights ---- */

static bool same_cpr_weights(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    return same(pair, "the bytes of a value", first->cpr_weights->value_bytes, other->cpr_weights->value_bytes);
}

static bool declare_cpr_weights(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const int value_bytes = member_job(job, 0)->cpr_weights->value_bytes;
    double count = 0;
    for (int member = 0; member < job->call_count; member++)
        count += (double)member_job(job, member)->cpr_weights->count;
    if (count == 0)
        return true;
    if (job->record->shape.is_complex)
        return refuse(fault, INPUT, "CPR's weights need a real matrix, and this one is complex");
    if (count != (double)job->record->shape.rows)
        return refuse(fault, INPUT, "there are %.0f weights for %" PRId64 " rows", count, job->record->shape.rows);
    head->arrays[KD__ROLE__CPR_WEIGHTS] = (ArrayShape){.item_bytes = value_bytes, .columns = 1};
    return read_value_bytes(value_bytes, head, fault);
}

static Status set_cpr_weights(Work *work)
{
    const MatrixValues weights = {work->shares.array[KD__ROLE__CPR_WEIGHTS], work->command->value_type,
                                  .on_gpu = false};
    const bool given = work->command->arrays[KD__ROLE__CPR_WEIGHTS].columns;
    return system_set_cpr_weights(work->resident->system, given ? &weights : NULL, work->err);
}

const JobKind kind_cpr_weights = {.objects = OBJECT_SPARSE,
                                  .changes = true,
                                  .agree = same_cpr_weights,
                                  .declare = declare_cpr_weights,
                                  .lay_out = lay_out_by_rows,
                                  .run = set_cpr_weights};

/* ---- Wells ---- */

typedef struct {
    bool column_major;
} WellsDetails;

static bool same_wells(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    const Kd__Wells *a = first->wells, *b = other->wells;
    return same(pair, "the block layout", a->column_major, b->column_major) &&
           same(pair, "the bytes of an index", a->index_bytes, b->index_bytes) &&
           same(pair, "the bytes of a value", a->value_bytes, b->value_bytes);
}

static int64_t wells_items(const Job *job, int member, Kd__Role role)
{
    const Kd__Wells *wells = member_job(job, member)->wells;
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
        const int64_t items = wells_items(job, member, role);
        if (items < 0)
            return refuse(fault, INPUT, "the %s cannot have %" PRId64 " numbers", role_name(role), items);
        if (items > MAX_WELL_ITEMS - total)
            return refuse(fault, MEMORY, "the %s may have at most %d numbers", role_name(role), MAX_WELL_ITEMS);
        total += items;
    }
    return true;
}

static bool declare_wells(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const Kd__Wells *wells = member_job(job, 0)->wells;
    if (job->record->shape.is_complex)
        return refuse(fault, INPUT, "wells need a real matrix, and this one is complex");
    if (wells->index_bytes != sizeof(int32_t) && wells->index_bytes != sizeof(int64_t))
        return refuse(fault, INPUT, "indices have 4 or 8 bytes, not %d", wells->index_bytes);
    DETAILS(WellsDetails, &head->details)->column_major = wells->column_major;
    for (Kd__Role role = KD__ROLE__WELL_SIZES; role <= KD__ROLE__WELL_D; role++) {
        const int index_bytes = role == KD__ROLE__WELL_CELLS ? wells->index_bytes : (int)sizeof(int32_t);
        head->arrays[role] =
            (ArrayShape){.item_bytes = role_holds_values(role) ? wells->value_bytes : index_bytes, .columns = 1};
        if (!check_items(job, role, fault))
            return false;
    }
    return read_value_bytes(wells->value_bytes, head, fault);
}

static void lay_out_wells(const Job *job, Kd__Role role) { lay_out_list(job, role, wells_items); }

/* Collective. Gathers one well array on every rank, with cells and values widened to 8 bytes. */
static Status collect_well_array(Work *work, Kd__Role role, void **whole)
{
    const int64_t count = all_items(work->command, role);
    *whole = array_new(count, sizeof(double), work->err);
    const Status rc = team_agree(work->team, *whole ? STATUS_OK : STATUS_NO_MEMORY, work->err);
    if (rc != STATUS_OK)
        return rc;
    allgather_array(work, role, *whole);
    if (work->command->arrays[role].item_bytes == sizeof(double) || role < KD__ROLE__WELL_CELLS)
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
    const Command *command = work->command;
    void *whole[WIRE_ROLES] = {0};
    for (Kd__Role role = KD__ROLE__WELL_SIZES; role <= KD__ROLE__WELL_D; role++)
        TRY(collect_well_array(work, role, &whole[role]));
    const WellsInput input = {.count = all_items(command, KD__ROLE__WELL_SIZES),
                              .perforations = all_items(command, KD__ROLE__WELL_CELLS),
                              .coupling_values = all_items(command, KD__ROLE__WELL_B),
                              .d_values = all_items(command, KD__ROLE__WELL_D),
                              .sizes = whole[KD__ROLE__WELL_SIZES],
                              .perforation_counts = whole[KD__ROLE__WELL_PERFORATIONS],
                              .cells = whole[KD__ROLE__WELL_CELLS],
                              .b = whole[KD__ROLE__WELL_B],
                              .c = whole[KD__ROLE__WELL_C],
                              .d = whole[KD__ROLE__WELL_D],
                              .column_major = DETAILS(const WellsDetails, &command->details)->column_major};
    TRY(system_set_wells(work->resident->system, &input, work->err));
done:
    for (int role = 0; role < WIRE_ROLES; role++)
        free(whole[role]);
    return rc;
}

const JobKind kind_wells = {.objects = OBJECT_SPARSE,
                            .changes = true,
                            .adds = true,
                            .agree = same_wells,
                            .declare = declare_wells,
                            .lay_out = lay_out_wells,
                            .run = set_wells};
