#include "src/server/declaration.h"

#include "src/server/host.h"
#include "src/server/models.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Past anything that a machine holds, yet low enough that no size computed from it overflows. */
static const double MOST_BYTES = 0x1p60;
enum { MOST_VARIABLE_BLOCKS = INT32_MAX / sizeof(int32_t) };

static const Kd__Job *given_by(const Job *job, int member) { return job->calls[member]->request->job; }

static bool is_width(int bytes) { return bytes == 4 || bytes == 8; }

static bool passes(Status status, const Error *err, Fault *fault)
{
    if (status != STATUS_OK)
        fault_from_error(fault, err);
    return status == STATUS_OK;
}

/* ---- What each kind of job declares ---- */

static bool add_up_members(Job *job, MatrixShape *shape, Fault *fault)
{
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Create *create = given_by(job, member)->create;
        if (create->entries < 0 || create->variable_block_count < 0)
            return refuse(fault, INPUT, "a matrix cannot have %" PRId64 " entries and %" PRId64 " variable blocks",
                          create->entries, create->variable_block_count);
        const double bytes = ((double)shape->entries + (double)create->entries) * shape->entry_size *
                             shape->entry_size * shape_parts(shape) * create->value_bytes;
        if (bytes > MOST_BYTES)
            return refuse(fault, MEMORY, "the matrix's values would take %.3g bytes", bytes);
        if (create->variable_block_count > MOST_VARIABLE_BLOCKS - shape->variable_block_count)
            return refuse(fault, MEMORY, "a matrix may have at most %d variable blocks", MOST_VARIABLE_BLOCKS);
        job->calls[member]->membership.entries.first = shape->entries;
        shape->entries += create->entries;
        shape->variable_block_count += create->variable_block_count;
    }
    return true;
}

static bool read_shape(Job *job, MatrixShape *shape, Fault *fault)
{
    const Kd__Create *create = given_by(job, 0)->create;
    if (!is_width(create->index_bytes) || !is_width(create->value_bytes))
        return refuse(fault, INPUT, "indices and values have 4 or 8 bytes, not %d and %d", create->index_bytes,
                      create->value_bytes);
    if (create->index_base != 0 && create->index_base != 1)
        return refuse(fault, INPUT, "the index base is 0 or 1, not %d", create->index_base);
    if (create->block_size < 1)
        return refuse(fault, INPUT, "the block size must be positive, not %d", create->block_size);
    if (create->entry_size != 1 && create->entry_size != create->block_size)
        return refuse(fault, INPUT, "an entry's side is 1 or the block size, not %d", create->entry_size);
    if (create->n_row_ranges == 1)
        return refuse(fault, INPUT, "row ranges need at least two offsets");
    *shape = (MatrixShape){.rows = create->rows,
                           .block_size = create->block_size,
                           .entry_size = create->entry_size,
                           .column_major = create->column_major,
                           .index_base = create->index_base,
                           .is_complex = create->is_complex,
                           .row_range_count = create->n_row_ranges ? (int)create->n_row_ranges - 1 : 0};
    return add_up_members(job, shape, fault);
}

static void add_values(Order *head, const Record *record)
{
    const int64_t side = record->shape.entry_size;
    head->value_type = record->value_bytes == sizeof(float) ? VALUES_FP32 : VALUES_FP64;
    head->arrays[KD__ROLE__VALUES] =
        (ArrayShape){.item_bytes = side * side * shape_parts(&record->shape) * record->value_bytes, .columns = 1};
}

/* The kernel would grant each rank its share, and kill one when they all come to use it. */
static bool check_host_memory(const Platform *platform, const MatrixShape *shape, const SystemPlan *plan, Fault *fault)
{
    int sharing = 0;
    for (int rank = 0; rank < plan->ranks; rank++)
        sharing += strcmp(platform_device(platform, rank)->host, platform_device(platform, 0)->host) == 0;
    const double each = plan->on_gpu ? plan->host_bytes : fmax(plan->host_bytes, plan->device_bytes);
    return sharing * each <= host_memory_bytes() ||
           refuse(fault, MEMORY,
                  "a matrix of %" PRId64 " rows and %" PRId64 " entries needs about %.1f GB for each of %d ranks "
                  "on one host, which has %.1f GB",
                  shape->rows, shape->entries, each / 1e9, sharing, host_memory_bytes() / 1e9);
}

static bool declare_create(Registry *registry, Job *job, Order *head, Fault *fault)
{
    const Kd__Job *given = given_by(job, 0);
    MatrixShape shape;
    SystemPlan plan;
    Error err;
    if (!read_shape(job, &shape, fault) ||
        !passes(system_plan(registry->options.platform, &shape, given->options, &plan, &err), &err, fault))
        return false;
    if (shape.row_range_count > plan.ranks)
        return refuse(fault, INPUT, "%d row ranges are given for %d ranks", shape.row_range_count, plan.ranks);
    if (!check_host_memory(registry->options.platform, &shape, &plan, fault))
        return false;
    if (!(job->new_record = record_new(registry, &shape, &plan)))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a matrix");
    job->new_record->value_bytes = given->create->value_bytes;
    add_values(head, job->new_record);
    head->arrays[KD__ROLE__ROW_INDICES] = head->arrays[KD__ROLE__COLUMN_INDICES] =
        (ArrayShape){.item_bytes = given->create->index_bytes, .columns = 1};
    if (shape.variable_block_count)
        head->arrays[KD__ROLE__BLOCK_SIZES] = (ArrayShape){.item_bytes = sizeof(int32_t), .columns = 1};
    return true;
}

static bool declare_update(const Job *job, Order *head, Fault *fault)
{
    const int64_t side = job->record->shape.entry_size;
    for (int member = 0; member < job->call_count; member++) {
        const int64_t given = given_by(job, member)->update->count;
        const int64_t needed = job->calls[member]->membership.entries.count * side * side;
        if (given != needed)
            return refuse(fault, INPUT, "an update needs %" PRId64 " values, not %" PRId64, needed, given);
    }
    add_values(head, job->record);
    return true;
}

static const Kd__Array *find_array(const Kd__Job *given, Kd__Role role)
{
    for (size_t i = 0; i < given->n_arrays; i++)
        if (given->arrays[i]->role == role)
            return given->arrays[i];
    return NULL;
}

static bool check_source(const Job *job, uint64_t source, Fault *fault)
{
    for (int member = 0; member < job->call_count; member++) {
        const Hold *hold = session_hold(job->calls[member]->session, source);
        if (!hold)
            return refuse(fault, INPUT, "this client holds no matrix %" PRIu64 " to build a preconditioner from",
                          source);
        if (hold->record->plan.ranks != job->record->plan.ranks)
            return refuse(fault, INPUT,
                          "the preconditioner's source is on %d ranks and the matrix on %d; give both the same ranks=",
                          hold->record->plan.ranks, job->record->plan.ranks);
    }
    return true;
}

bool declaration_check_vectors(const Job *job, bool is_complex, Fault *fault)
{
    return is_complex == job->record->shape.is_complex ||
           refuse(fault, INPUT, "the matrix is %s, but the vectors are %s", is_complex ? "real" : "complex",
                  is_complex ? "complex" : "real");
}

static bool declare_solve(const Job *job, Order *head, Fault *fault)
{
    const Kd__Solve *solve = given_by(job, 0)->solve;
    if (!is_width(solve->value_bytes))
        return refuse(fault, INPUT, "a vector's values have 4 or 8 bytes, not %d", solve->value_bytes);
    if (solve->columns < 1 || solve->columns > WIRE_MOST_COLUMNS)
        return refuse(fault, INPUT, "a solve takes from 1 to %d right-hand sides, not %" PRId64, WIRE_MOST_COLUMNS,
                      solve->columns);
    if (!declaration_check_vectors(job, solve->is_complex, fault))
        return false;
    const ArrayShape vectors = {.item_bytes = (int64_t)solve->value_bytes * shape_parts(&job->record->shape),
                                .columns = solve->columns};
    head->arrays[KD__ROLE__RIGHT_HAND_SIDE] = head->arrays[KD__ROLE__SOLUTION] = vectors;
    for (int member = 0; member < job->call_count; member++)
        if (find_array(given_by(job, member), KD__ROLE__GUESS))
            head->arrays[KD__ROLE__GUESS] = vectors;
    head->value_type = solve->value_bytes == sizeof(float) ? VALUES_FP32 : VALUES_FP64;
    head->preconditioner_source = solve->preconditioner_source;
    return !solve->preconditioner_source || check_source(job, solve->preconditioner_source, fault);
}

static bool declare(Registry *registry, Job *job, Order *head, Fault *fault)
{
    const char *options = given_by(job, 0)->options;
    Error err;
    if (strlen(options) > WIRE_OPTIONS_BYTES)
        return refuse(fault, INPUT, "the options are longer than %d bytes", WIRE_OPTIONS_BYTES);
    if (!passes(system_check_options(options, &err), &err, fault))
        return false;
    switch (job->kind) {
    case KD__JOB__KIND_CREATE: return declare_create(registry, job, head, fault);
    case KD__JOB__KIND_UPDATE: return declare_update(job, head, fault);
    case KD__JOB__KIND_SOLVE: return declare_solve(job, head, fault);
    case KD__JOB__KIND_NULL_SPACE: return declare_null_space(job, head, fault);
    case KD__JOB__KIND_WELLS: return declare_wells(job, head, fault);
    default: return true;
    }
}

/* ---- Which rank and which member holds what ---- */

static void share_evenly(int64_t items, int ranks, int64_t *offsets)
{
    offsets[0] = 0;
    for (int rank = 1; rank <= ranks; rank++)
        offsets[rank] = items / ranks * rank + items % ranks * rank / ranks;
}

static bool has_entry_ranges(const Kd__Create *create, int ranks)
{
    const int64_t *ranges = create->entry_ranges;
    bool valid = create->n_entry_ranges == (size_t)ranks + 1 && ranges[0] == 0 && ranges[ranks] == create->entries;
    for (int rank = 0; valid && rank < ranks; rank++)
        valid = ranges[rank] <= ranges[rank + 1];
    return valid;
}

/* Any rank may take any entries, but where the members can tell who owns them, they need no second journey. */
static void share_entries(const Job *job, Record *record)
{
    const int ranks = record->plan.ranks;
    memset(record->entry_offsets, 0, sizeof(int64_t) * (size_t)(ranks + 1));
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Create *create = given_by(job, member)->create;
        if (!has_entry_ranges(create, ranks)) {
            share_evenly(record->shape.entries, ranks, record->entry_offsets);
            return;
        }
        for (int rank = 0; rank <= ranks; rank++)
            record->entry_offsets[rank] += create->entry_ranges[rank];
    }
}

/* An array that every rank needs whole arrives in even shares. */
static void lay_out_list(const Job *job, Kd__Role role)
{
    const Order *order = job->task.order;
    int64_t total = 0;
    for (int member = 0; member < order->members; member++) {
        const Kd__Job *given = given_by(job, member);
        const int64_t count =
            role == KD__ROLE__BLOCK_SIZES ? given->create->variable_block_count : wells_items(given->wells, role);
        order_parts(order, role)[member].items = (Range){total, count};
        total += count;
    }
    share_evenly(total, order->ranks, order_rank_offsets(order, role));
}

static void lay_out(const Job *job, const Record *record, Kd__Role role)
{
    const Order *order = job->task.order;
    if (role == KD__ROLE__BLOCK_SIZES || job->kind == KD__JOB__KIND_WELLS) {
        lay_out_list(job, role);
        return;
    }
    const bool by_row = job->kind == KD__JOB__KIND_SOLVE || job->kind == KD__JOB__KIND_NULL_SPACE;
    memcpy(order_rank_offsets(order, role), by_row ? record->vector_offsets : record->entry_offsets,
           sizeof(int64_t) * (size_t)(order->ranks + 1));
    for (int member = 0; member < order->members; member++) {
        const Membership *membership = &job->calls[member]->membership;
        order_parts(order, role)[member].items = by_row ? membership->rows : membership->entries;
    }
}

static bool check_place(const Order *order, Call *call, Kd__Role role, const Part *part, Fault *fault)
{
    const int64_t bytes = order_bytes(order, role, part->items);
    const int64_t room = role_is_output(role) ? WIRE_CHUNK_BYTES : (int64_t)zmq_msg_size(&call->payload);
    const int64_t item = order->arrays[role].item_bytes;
    const int64_t alignment = role_holds_values(role) ? (order->value_type == VALUES_FP32 ? 4 : 8) : item;
    switch (part->place) {
    case KD__PLACE__STREAM: call->owes_commit |= !role_is_output(role); return true;
    case KD__PLACE__INLINE:
        return (part->offset >= 0 && part->offset <= room - bytes) ||
               refuse(fault, PROTOCOL,
                      "the %" PRId64 " bytes of the %s at %" PRId64 " lie outside a payload of %" PRId64, bytes,
                      role_name(role), part->offset, room);
    case KD__PLACE__BUFFER:
        return (part->offset >= 0 && part->offset % alignment == 0) ||
               refuse(fault, INPUT, "the offset %" PRId64 " of the %s in a shared buffer is not a multiple of %" PRId64,
                      part->offset, role_name(role), alignment);
    default: return refuse(fault, PROTOCOL, "the place %d of the %s is unknown", (int)part->place, role_name(role));
    }
}

static bool place_parts(const Job *job, Kd__Role role, Fault *fault)
{
    const Order *order = job->task.order;
    for (int member = 0; member < order->members; member++) {
        Call *call = job->calls[member];
        Part *part = &order_parts(order, role)[member];
        const Kd__Array *array = find_array(call->request->job, role);
        if (part->items.count == 0)
            continue;
        if (!array)
            return refuse(fault, INPUT, "member %d gives no %s", call->membership.number, role_name(role));
        *part = (Part){part->items, array->place, call->session->buffer_owner, array->buffer, array->offset};
        if (!check_place(order, call, role, part, fault))
            return false;
    }
    return true;
}

/* An array that was ignored would give the answer to another question. */
static bool check_roles(const Job *job, Fault *fault)
{
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Job *given = given_by(job, member);
        for (size_t i = 0; i < given->n_arrays; i++) {
            const Kd__Role role = given->arrays[i]->role;
            if ((unsigned)role >= WIRE_ROLES || !order_has(job->task.order, role) ||
                find_array(given, role) != given->arrays[i])
                return refuse(fault, PROTOCOL, "an array of role %d is repeated, or has no use in a job to %s",
                              (int)role, job_kind_name(job->kind));
        }
    }
    return true;
}

bool declaration_to_order(Registry *registry, Job *job, Fault *fault)
{
    const Kd__Job *given = given_by(job, 0);
    Order head = {.job = job->kind, .members = job->call_count, .ticket = wire_secret()};
    if (!declare(registry, job, &head, fault))
        return false;
    const Record *record = job->new_record ? job->new_record : job->record;
    head.matrix = record->id;
    head.shape = record->shape;
    head.ranks = record->plan.ranks;
    head.on_gpu = record->plan.on_gpu;
    if (!(job->task.order = order_new(&head, given->options)))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    if (job->new_record) {
        share_entries(job, job->new_record);
        for (size_t i = 0; i < given->create->n_row_ranges; i++)
            order_row_ranges(job->task.order)[i] = given->create->row_ranges[i];
    }
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        if (!order_has(&head, role))
            continue;
        lay_out(job, record, role);
        if (!place_parts(job, role, fault))
            return false;
    }
    return check_roles(job, fault);
}
