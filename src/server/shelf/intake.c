#include "src/server/shelf/intake.h"

#include "src/server/jobs/course.h"
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/replies.h"
#include "src/server/rank/file_io.h"
#include "src/server/shelf/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARRAY_ALIGNMENT = 8 };

/* `self` is NULL before the item exists. An upload that stalls keeps its name from nobody. */
static bool check_name_is_free(const Shelf *shelf, const Account *account, const char *name, const Item *self,
                               Fault *fault)
{
    for (const Item *item = shelf->items; item; item = item->next)
        if (item != self && item->account == account && item->stored->matrix &&
            (item->listed || (item->step != STEP_RECEIVING && item->activity->intake)) &&
            strcmp(item->stored->matrix->name, name) == 0)
            return refuse(fault, INPUT, "a matrix is already kept as '%s'; remove it first", name);
    return true;
}

static bool is_private_daemon(const Flags *flags)
{
    return flags->stop_on_eof &&
           strncmp(flags->listen.items->host, PRIVATE_DAEMON_PREFIX, strlen(PRIVATE_DAEMON_PREFIX)) == 0;
}

static bool check_request(const Registry *registry, const Job *job, Fault *fault)
{
    const Kd__Job *given = given_by(job, 0);
    if (given->detach && is_private_daemon(registry->options.flags))
        return refuse(fault, REFUSED,
                      "a private daemon ends with its client, and a detached job's result would end with it: start "
                      "krylovd --state-dir PATH, and name it in KRYLOVD_SERVER");
    if (job->calls[0]->membership.count > 1)
        return refuse(fault, INPUT, "a group can neither keep a matrix nor detach a job");
    for (size_t i = 0; i < given->n_arrays; i++)
        if (given->arrays[i]->place == KD__PLACE__BUFFER)
            return refuse(fault, PROTOCOL,
                          "the arrays of a kept matrix or a detached job cannot be in a shared buffer");
    if (*given->name && (!kind_creates(job->kind) || order_has(job->task.order, KD__ROLE__SOLUTION)))
        return refuse(fault, INPUT, "only a new matrix can be given a name");
    if (!kind_creates(job->kind))
        return true;
    if (given->detach)
        return refuse(fault, INPUT, "a creation cannot be detached, but its matrix can be kept under a name");
    return check_name(given->name, fault) &&
           check_name_is_free(registry->shelf, job->task.account, given->name, NULL, fault);
}

/* ---- What the file will say ---- */

typedef struct {
    Kd__Stored stored;
    Kd__Job declaration;
    Kd__MatrixInfo matrix;
    Kd__JobInfo job;
    Kd__Source sources[1 + MAX_OPERANDS], *source_pointers[1 + MAX_OPERANDS];
} Draft;

/* The handle by which the declaration names a matrix, and the kept one that it stands for. */
static bool add_source(const Registry *registry, const Job *job, uint64_t handle, Draft *draft, Fault *fault)
{
    const Record *record = session_hold(job->calls[0]->session, handle)->record;
    const Item *kept = item_by_id(registry->shelf, job->task.account, record->kept_as);
    if (!kept)
        return refuse(fault, INPUT, "a detached job needs matrices that are kept under a name, and this one %s",
                      record->kept_as ? "has been removed" : "is not");
    Kd__Source *source = &draft->sources[draft->stored.n_sources];
    kd__source__init(source);
    source->handle = handle;
    source->kept = kept->stored->id;
    if (draft->stored.n_sources == 0)
        draft->job.matrix = kept->stored->matrix->name;
    draft->stored.sources = draft->source_pointers;
    draft->source_pointers[draft->stored.n_sources++] = source;
    return true;
}

static bool draft_job(const Registry *registry, const Job *job, Draft *draft, Fault *fault)
{
    const Order *order = job->task.order;
    Kd__JobInfo *info = draft->stored.job = &draft->job;
    info->id = draft->stored.id;
    info->kind = (char *)job_kind_name(order->job);
    info->options = draft->declaration.options;
    info->accepted_time = wall_clock();
    info->deadline = job->deadline;
    if (order_has(order, KD__ROLE__SOLUTION)) {
        const Range items = order_parts(order, KD__ROLE__SOLUTION)->items;
        info->result_bytes = order_bytes(order, KD__ROLE__SOLUTION, items);
        info->result_rows = items.count;
        info->result_columns = order->arrays[KD__ROLE__SOLUTION].columns;
        info->value_bytes = order->value_type == VALUES_FP32 ? sizeof(float) : sizeof(double);
        info->is_complex = order->shape.is_complex;
    }
    bool all_kept = add_source(registry, job, draft->declaration.matrix, draft, fault);
    for (int i = 0; all_kept && i < job->operand_count; i++)
        all_kept = add_source(registry, job, job->operands[i], draft, fault);
    return all_kept;
}

/* Microseconds since 2020, so that a number from another daemon or state directory names nothing here. It has 15
 * digits, which a double holds and prints exactly. If the clock has been set back, a random step keeps copies of one
 * directory apart. */
static uint64_t job_number_after(uint64_t last)
{
    enum { START_OF_2020 = 1577836800, MAX_RANDOM_STEP = 1 << 16 };
    const int64_t microseconds = (int64_t)(1e6 * (wall_clock() - START_OF_2020));
    return microseconds > (int64_t)last ? (uint64_t)microseconds : last + 1 + wire_secret() % MAX_RANDOM_STEP;
}

static bool draft_item(const Registry *registry, const Job *job, Draft *draft, Fault *fault)
{
    *draft = (Draft){KD__STORED__INIT, *given_by(job, 0), KD__MATRIX_INFO__INIT, .job = KD__JOB_INFO__INIT};
    const uint64_t last = registry->shelf->last_id;
    draft->stored.id = job->new_record ? last + 1 : job_number_after(last);
    draft->stored.user = job->task.account->user;
    draft->stored.declaration = &draft->declaration;
    draft->declaration.name = "";
    draft->declaration.detach = false;
    if (!job->new_record)
        return draft_job(registry, job, draft, fault);
    draft->stored.matrix = &draft->matrix;
    draft->matrix.name = given_by(job, 0)->name;
    return true;
}

/* Each array lies whole in the payload, as a small job's would. Returns the payload's size. */
static int64_t place_arrays(const Order *order, Kd__Job *declaration, Spool *spool)
{
    int64_t end = 0;
    for (size_t i = 0; i < declaration->n_arrays; i++) {
        Kd__Array *array = declaration->arrays[i];
        const Part *part = order_parts(order, array->role);
        array->place = KD__PLACE__INLINE;
        array->offset = role_is_output(array->role) ? 0 : end;
        if (role_is_output(array->role))
            continue;
        const int64_t bytes = order_bytes(order, array->role, part->items);
        spool->arrays[array->role].offset = STATE_HEAD_BYTES + end;
        spool->arrays[array->role].bytes = part->place == KD__PLACE__STREAM ? bytes : 0;
        end += (bytes + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
    }
    return end;
}

/* ---- Receiving ---- */

static bool refuse_storage(const Shelf *shelf, int error, int64_t bytes, Fault *fault)
{
    return refuse(fault, REFUSED, "the daemon cannot store %" PRId64 " bytes in its %s: %s", bytes,
                  shelf->folder.path ? "state directory" : "memory", strerror(error));
}

static bool reserve(Registry *registry, Item *item, Fault *fault)
{
    Ledger *ledger = registry->options.ledger;
    const int64_t bytes = item->activity->payload_bytes + (item->stored->job ? item->stored->job->result_bytes : 0);
    const double in_memory[MEMORY_KINDS] = {[MEMORY_HOST] = registry->shelf->folder.path ? 0 : (double)bytes};
    Error err;
    if (!ledger_has_room(ledger, item->account, COUNT_STORED_BYTES, bytes, fault) ||
        !passes(ledger_check(ledger, item->account, in_memory, (RankSpan){0, 1}, true, &err), &err, fault))
        return false;
    item_set_bytes(registry, item, bytes);
    return true;
}

static bool create_file(const Shelf *shelf, const Job *job, Item *item, Fault *fault)
{
    const Order *order = job->task.order;
    const Activity *activity = item->activity;
    if ((item->file = folder_create(&shelf->folder, item_file(item), activity->payload_bytes)) < 0 ||
        ftruncate(item->file, STATE_HEAD_BYTES + activity->payload_bytes) != 0)
        return refuse_storage(shelf, errno, activity->payload_bytes, fault);
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        const Part *part = order_has(order, role) && !role_is_output(role) ? order_parts(order, role) : NULL;
        if (!part || part->place != KD__PLACE__INLINE)
            continue;
        const int error = write_at(item->file, (char *)zmq_msg_data(&job->calls[0]->payload) + part->offset,
                                   order_bytes(order, role, part->items), activity->spool.arrays[role].offset);
        if (error)
            return refuse_storage(shelf, error, activity->payload_bytes, fault);
    }
    return true;
}

/* The client is told that rank 0 holds everything. */
static void receive(Registry *registry, Job *job, Item *item)
{
    const Order *order = job->task.order;
    Activity *activity = item->activity;
    for (Kd__Role role = 0; role < ROLE_END; role++)
        for (int rank = 1; order_has(order, role) && rank < order->ranks; rank++)
            order_rank_offsets(order, role)[rank] = all_items(order, role);
    activity->intake = job;
    activity->spool.ticket = order->ticket;
    activity->spool.access = ACCESS_PUT;
    activity->spool.file = item->file;
    item->step = STEP_RECEIVING;
    job->item = item;
    store_offer(registry->options.store, &activity->spool);
}

static bool intake_begin(Registry *registry, Job *job, Fault *fault)
{
    Shelf *shelf = registry->shelf;
    Draft draft;
    if (!check_request(registry, job, fault) ||
        !ledger_has_room(registry->options.ledger, job->task.account, COUNT_STORED, 1, fault) ||
        !draft_item(registry, job, &draft, fault))
        return false;
    if (job->new_record) /* it has served to check the declaration */
        record_release(registry, job->new_record);
    job->new_record = NULL;
    Item *item = item_new(registry, stored_copy(&draft.stored));
    if (!item || !item_begin(registry, item)) {
        if (item)
            item_free(registry, item);
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    }
    item->activity->payload_bytes = place_arrays(job->task.order, item->stored->declaration, &item->activity->spool);
    if (!reserve(registry, item, fault) || !create_file(shelf, job, item, fault)) {
        folder_discard(&shelf->folder, item_file(item));
        item_free(registry, item);
        return false;
    }
    shelf->last_id = item->stored->id;
    receive(registry, job, item);
    return true;
}

static void intake_abandon(Registry *registry, Job *job)
{
    Item *item = job->item;
    Activity *activity = item->activity;
    job->item = NULL;
    activity->intake = NULL;
    if (item->step == STEP_RECEIVING) {
        store_withdraw(registry->options.store, &activity->spool);
        item_erase(registry, item);
    } else if (item->step == STEP_REPLAYING && activity->session.call) {
        job_abort(registry, activity->session.call->job, &(Fault){KD__STATUS__CANCELLED, "the upload was abandoned"});
    }
}

/* ---- Making it durable ---- */

/* The client, if it still waits, hears the fault. */
static void give_up(Registry *registry, Item *item, const Fault *fault)
{
    Job *job = item->activity->intake;
    item->activity->intake = NULL;
    if (job) {
        job->item = NULL;
        job_fail(registry, job, fault);
    }
    item_erase(registry, item);
}

static void write_item(Errand *errand)
{
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    /* Without a directory, a matrix is never read again. */
    if (activity->folder->path || item->stored->job)
        activity->error = state_seal(item->file, activity->payload_bytes, item->stored);
    if (activity->folder->path && !activity->error)
        activity->error = folder_publish(activity->folder, item_file(item), item->file);
    if (activity->folder->path || item->stored->matrix)
        item_close_file(item);
}

/* Until a job is listed, nothing keeps its matrices from being removed. */
static bool check_sources(const Shelf *shelf, const Item *item, Fault *fault)
{
    for (size_t i = 0; i < item->stored->n_sources; i++)
        if (!item_by_id(shelf, item->account, item->stored->sources[i]->kept))
            return refuse(fault, INPUT, "the job's matrix has been removed while the job was being handed in");
    return true;
}

static void acknowledge(void *context, Errand *errand)
{
    Registry *registry = context;
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    Job *job = activity->intake;
    Fault fault = {KD__STATUS__MEMORY, "the daemon is out of host memory for a matrix"};
    if (activity->error)
        refuse_storage(registry->shelf, activity->error, activity->payload_bytes, &fault);
    const bool is_stored = job && !activity->error && check_sources(registry->shelf, item, &fault);
    const Hold *hold = is_stored && item->record ? hold_as_guest(registry, job->calls[0]->session, item->record) : NULL;
    if (!is_stored || (item->stored->matrix && !hold)) {
        give_up(registry, item, &fault);
        return;
    }
    Kd__Done plain = KD__DONE__INIT, *done = hold ? activity->mailbox.done : &plain;
    done->matrix = hold ? hold->handle : 0;
    done->job = job->detached_as = hold ? 0 : item->stored->id;
    job->item = NULL;
    job_acknowledge(registry, job, done);
    if (hold && !activity->folder->path)
        item_set_bytes(registry, item, 0);
    item_set_listed(registry, item, true);
    item_rest(registry, item);
}

static bool note_record(Item *item)
{
    Kd__MatrixInfo info;
    describe_record(item->record, &info);
    info.id = 0;
    info.name = item->stored->matrix->name;
    info.kept_time = wall_clock();
    Kd__MatrixInfo *copy = message_copy(&info.base);
    if (copy) {
        kd__matrix_info__free_unpacked(item->stored->matrix, NULL);
        item->stored->matrix = copy;
    }
    return copy;
}

static void intake_replayed(Registry *registry, Item *item, const Fault *fault)
{
    if (!item->record || !item->activity->intake)
        give_up(registry, item, fault);
    else if (!note_record(item))
        give_up(registry, item, &(Fault){KD__STATUS__MEMORY, "the daemon is out of host memory for a matrix"});
    else
        item_send_errand(registry, item, STEP_WRITING, write_item, acknowledge);
}

static bool check_arrival(const Spool *spool, Fault *fault)
{
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (spool->arrays[role].copied != spool->arrays[role].bytes)
            return refuse(fault, INPUT, "the daemon received %" PRId64 " bytes of the %s, not %" PRId64,
                          (int64_t)spool->arrays[role].copied, role_name(role), spool->arrays[role].bytes);
    return true;
}

static bool ready_matrix(const Registry *registry, Item *item, Fault *fault)
{
    Activity *activity = item->activity;
    return check_name_is_free(registry->shelf, item->account, item->stored->matrix->name, item, fault) &&
           (!(errno = mapping_of_payload(item->file, activity->payload_bytes, &activity->mapping)) ||
            refuse(fault, MEMORY, "the daemon cannot map the matrix's file: %m"));
}

static void intake_commit(Registry *registry, Job *job)
{
    Item *item = job->item;
    Fault fault;
    store_withdraw(registry->options.store, &item->activity->spool);
    if (!check_arrival(&item->activity->spool, &fault) ||
        (item->stored->matrix && !ready_matrix(registry, item, &fault)))
        give_up(registry, item, &fault);
    else if (item->stored->matrix)
        replay_start(registry, item, intake_replayed);
    else
        item_send_errand(registry, item, STEP_WRITING, write_item, acknowledge);
}

const Intake shelf_intake = {intake_begin, intake_commit, intake_abandon};
