#include "src/server/jobs/declaration.h"

#include "src/server/jobs/placement.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* More than any rank holds. Sizes are placed before they are checked, and their sum must not overflow. */
static const double MAX_PLACED_BYTES = 0x1p44;

bool status_to_fault(Status status, const Error *err, Fault *fault)
{
    if (status != STATUS_OK)
        fault_from_error(fault, err);
    return status == STATUS_OK;
}

const Kd__Array *find_array(const Kd__Job *given, Kd__Role role)
{
    for (size_t i = 0; i < given->n_arrays; i++)
        if (given->arrays[i]->role == role)
            return given->arrays[i];
    return NULL;
}

bool declaration_check_vectors(const Job *job, bool is_complex, Fault *fault)
{
    return is_complex == job->record->shape.is_complex ||
           refuse(fault, INPUT, "the matrix is %s, but the vectors are %s", is_complex ? "real" : "complex",
                  is_complex ? "complex" : "real");
}

bool declare_object(Registry *registry, Job *job, ObjectType type, const MatrixShape *shape, const SystemPlan *plan,
                    Fault *fault)
{
    const int first = place_system(registry, job->calls[0]->session, shape, plan);
    return declare_object_on(registry, job, type, shape, plan, first, (RankSpan){first, first + plan->ranks},
                             plan->device_bytes, fault);
}

bool declare_object_on(Registry *registry, Job *job, ObjectType type, const MatrixShape *shape, const SystemPlan *plan,
                       int first, RankSpan holders, double bytes, Fault *fault)
{
    if (!ledger_check_count(registry->options.ledger, job->task.account, COUNT_MATRICES, 1, fault))
        return false;
    MatrixRecord *record = job->new_record =
        record_new(registry, job->calls[0]->session, shape, plan, first, member_job(job, 0)->options, fault);
    if (!record)
        return false;
    record->type = type;
    record->columns = shape->rows;
    record->ranks = span_ranks(holders);
    record->placed_on = holders;
    record->placed_size = (int64_t)fmin(bytes, MAX_PLACED_BYTES);
    ledger_place(registry->options.ledger, holders, record->placed_size);
    share_evenly(shape->entries, plan->ranks, record->entry_offsets);
    share_evenly(shape->rows, plan->ranks, record->vector_offsets);
    return true;
}

const MatrixRecord *declare_operand(Job *job, uint64_t matrix, const char *purpose, Fault *fault)
{
    const MatrixHandle *handle = NULL;
    for (int member = 0; member < job->call_count; member++)
        if (!(handle = session_handle(job->calls[member]->session, matrix)))
            break;
    if (!handle || job->operand_count == MAX_OPERANDS) {
        fault_set(fault, KD__STATUS__INPUT, "this client holds no matrix %" PRIu64 " to %s", matrix, purpose);
        return NULL;
    }
    job->operands[job->operand_count++] = matrix;
    job->operand_ranks = span_hull(record_span(handle->record), job->operand_ranks);
    return handle->record;
}

bool declare_on_operands(Registry *registry, Job *job, Fault *fault)
{
    job->operand_ranks = span_hull(record_span(job->record), job->operand_ranks);
    return spans_are_equal(job->operand_ranks, record_span(job->record)) ||
           (job->stage_release = stage_new(registry, job->task.account, job->operand_ranks)) ||
           refuse(fault, MEMORY, "the daemon is out of host memory for a job");
}

/* ---- Distribution of arrays over ranks and members ---- */

void share_evenly(int64_t items, int ranks, int64_t *offsets)
{
    offsets[0] = 0;
    for (int rank = 1; rank <= ranks; rank++)
        offsets[rank] = items / ranks * rank + items % ranks * rank / ranks;
}

static const MatrixRecord *record_of(const Job *job) { return job->new_record ? job->new_record : job->record; }

static void lay_out_like_matrix(const Job *job, Kd__Role role, bool by_row)
{
    const Command *command = job->task.command;
    const MatrixRecord *record = record_of(job);
    memcpy(command_rank_offsets(command, role), by_row ? record->vector_offsets : record->entry_offsets,
           sizeof(int64_t) * (size_t)(command->ranks + 1));
    for (int member = 0; member < command->members; member++) {
        const Membership *membership = &job->calls[member]->membership;
        command_parts(command, role)[member].items = by_row ? membership->rows : membership->entries;
    }
}

void lay_out_by_entries(const Job *job, Kd__Role role) { lay_out_like_matrix(job, role, false); }

void lay_out_by_rows(const Job *job, Kd__Role role) { lay_out_like_matrix(job, role, true); }

void lay_out_list(const Job *job, Kd__Role role, int64_t (*items)(const Job *job, int member, Kd__Role role))
{
    const Command *command = job->task.command;
    int64_t total = 0;
    for (int member = 0; member < command->members; member++) {
        const int64_t count = items(job, member, role);
        command_parts(command, role)[member].items = (Range){total, count};
        total += count;
    }
    share_evenly(total, command->ranks, command_rank_offsets(command, role));
}

static bool check_place(const Command *command, MemberRequest *call, Kd__Role role, const Part *part, Fault *fault)
{
    const int64_t bytes = command_bytes(command, role, part->items);
    const int64_t max_output = call->session->local_reply ? INT64_MAX : WIRE_CHUNK_BYTES;
    const int64_t capacity = role_is_output(role) ? max_output : (int64_t)zmq_msg_size(&call->payload);
    const int64_t item = command->arrays[role].item_bytes;
    const int64_t alignment =
        role_holds_values(role) ? (command->value_type == VALUES_FP32 && role != KD__ROLE__COORDINATES ? 4 : 8) : item;
    switch (part->place) {
    case KD__PLACE__STREAM: call->commit_pending |= !role_is_output(role); return true;
    case KD__PLACE__INLINE:
        return (part->offset >= 0 && part->offset <= capacity - bytes) ||
               refuse(fault, PROTOCOL,
                      "the %" PRId64 " bytes of the %s at %" PRId64 " lie outside a payload of %" PRId64, bytes,
                      role_name(role), part->offset, capacity);
    case KD__PLACE__BUFFER:
    case KD__PLACE__DEVICE_BUFFER:
        return (part->offset >= 0 && part->offset % alignment == 0) ||
               refuse(fault, INPUT, "the offset %" PRId64 " of the %s in a shared buffer is not a multiple of %" PRId64,
                      part->offset, role_name(role), alignment);
    default: return refuse(fault, PROTOCOL, "the place %d of the %s is unknown", (int)part->place, role_name(role));
    }
}

static bool place_parts(const Job *job, Kd__Role role, Fault *fault)
{
    const Command *command = job->task.command;
    for (int member = 0; member < command->members; member++) {
        MemberRequest *call = job->calls[member];
        Part *part = &command_parts(command, role)[member];
        const Kd__Array *array = find_array(call->request->job, role);
        if (part->items.count == 0)
            continue;
        if (!array)
            return refuse(fault, INPUT, "member %d gives no %s", call->membership.number, role_name(role));
        *part = (Part){part->items, array->place, call->session->buffer_owner.id, array->buffer, array->offset};
        if (!check_place(command, call, role, part, fault))
            return false;
    }
    return true;
}

/* Ignoring an array would silently solve a different problem. */
static bool check_roles(const Job *job, Fault *fault)
{
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Job *given = member_job(job, member);
        for (size_t i = 0; i < given->n_arrays; i++) {
            const Kd__Role role = given->arrays[i]->role;
            if ((unsigned)role >= WIRE_ROLES || !command_has(job->task.command, role) ||
                find_array(given, role) != given->arrays[i])
                return refuse(fault, PROTOCOL, "an array of role %d is repeated, or has no use in a job to %s",
                              (int)role, job_kind_name(given->kind_case));
        }
    }
    return true;
}

/* Bytes of staging area per rank, on average, on the GPU or on the host. */
static double staged_bytes(const Job *job, bool on_gpu)
{
    const Command *command = job->task.command;
    double bytes = 0;
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        if (!command_has(command, role) || command_stages_on_gpu(command, role) != on_gpu)
            continue;
        for (int member = 0; member < command->members; member++) {
            const Part *part = &command_parts(command, role)[member];
            bytes += place_is_buffer(part->place) ? 0 : (double)command_bytes(command, role, part->items);
        }
    }
    return bytes / span_ranks(need_ranks(&job->need, command));
}

/* Memory in use counts only for a new matrix with no release pending: an existing matrix may have its staging areas
 * already, and a release frees some. The limits are checked again when the job starts. */
static bool check_memory(const Registry *registry, Job *job, Fault *fault)
{
    const bool count_held = job->new_record && registry->releases == 0 && !job->task.command->stored;
    Error err;
    job->task.need = job->need;
    job->task.need.device_bytes += staged_bytes(job, true);
    const Status rc =
        task_check_memory(registry->options.ledger, &job->task, staged_bytes(job, false), count_held, &err);
    job->task.need = job->need;
    return status_to_fault(rc, &err, fault);
}

/* A tool's single call is an upload and then a solve, so those two share the deadline that the upload names. A kept
 * matrix is loaded again long after any call. */
static void set_deadline(Job *job, const char *options)
{
    MatrixRecord *record = job->record;
    if (!record && job->calls[0]->session->local_reply)
        return;
    job->deadline = system_deadline(record ? record->options : "", options);
    if (!record || job->kind->changes)
        return;
    if (record->upload_seconds > 0 && system_deadline("", options) == 0)
        job->deadline_spent = record->upload_seconds;
    record->upload_seconds = 0;
}

static bool declare(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const char *options = member_job(job, 0)->options;
    Error err;
    if (strlen(options) > WIRE_OPTIONS_BYTES)
        return refuse(fault, INPUT, "the options are longer than %d bytes", WIRE_OPTIONS_BYTES);
    if (!status_to_fault(system_check_options(options, &err), &err, fault))
        return false;
    if (job->record && !(job->kind->objects & job->record->type))
        return refuse(fault, INPUT, "a %s takes no job of the kind %s", object_type_name(job->record->type),
                      job_kind_name(head->job));
    set_deadline(job, options);
    return !job->kind->declare || job->kind->declare(registry, job, head, fault);
}

bool declaration_to_command(Registry *registry, Job *job, Fault *fault)
{
    const Kd__Job *given = member_job(job, 0);
    Command head = {.job = given->kind_case, .members = job->call_count, .ticket = wire_secret()};
    if (!declare(registry, job, &head, fault))
        return false;
    const MatrixRecord *record = record_of(job);
    job->task.is_kept = record->is_kept;
    head.matrix = record->id;
    head.stage = job->guest_stage ? job->guest_stage : record->id;
    const LocalReply *local_reply = job->calls[0]->session->local_reply;
    head.stored = local_reply ? local_reply->stored : 0;
    job->task.runs_alone = local_reply && local_reply->runs_alone;
    job->task.follows = job->calls[0]->session->cancelled;
    head.creates = job->new_record != NULL;
    head.shape = record->shape;
    const RankSpan span = job->stage_release ? job->operand_ranks : record_span(record);
    if ((head.exceeds_matrix = job->stage_release))
        head.stage = job->stage_release->command->matrix;
    head.first = span.first;
    head.ranks = span_ranks(span);
    head.operands = job->operand_ranks;
    head.on_gpu = record->plan.on_gpu;
    if (!(job->task.command = command_new(&head, given->options)))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        if (!command_has(&head, role))
            continue;
        job->kind->lay_out(job, role);
        if (!place_parts(job, role, fault))
            return false;
    }
    return check_roles(job, fault) && check_memory(registry, job, fault);
}
