#include "src/server/catalog/submit.h"

#include "src/server/catalog/replay.h"
#include "src/server/catalog/result.h"
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/jobs/replies.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARRAY_ALIGNMENT = 8 };

/* `self` is NULL before the entry exists. */
static bool check_name_is_free(const Catalog *catalog, const Account *account, const char *name,
                               const CatalogEntry *self, Fault *fault)
{
    return !entry_name_is_taken(catalog, account, name, self) ||
           refuse(fault, INPUT, "a matrix is already kept as '%s'; remove it first", name);
}

static bool is_private_daemon(const Flags *flags)
{
    return flags->stop_on_eof &&
           strncmp(flags->listen.items->host, PRIVATE_DAEMON_PREFIX, strlen(PRIVATE_DAEMON_PREFIX)) == 0;
}

static bool check_request(const Registry *registry, const Job *job, Fault *fault)
{
    const Kd__Job *given = member_job(job, 0);
    if (given->detach && is_private_daemon(registry->options.flags))
        return refuse(fault, REFUSED,
                      "a private daemon ends with its client, and a detached job's result would end with it: start "
                      "krylovd --state-dir PATH, and name it in KRYLOVD_SERVER");
    if (job->calls[0]->membership.count > 1)
        return refuse(fault, INPUT, "a group can neither keep a matrix nor detach a job");
    for (size_t i = 0; i < given->n_arrays; i++)
        if (place_is_buffer(given->arrays[i]->place))
            return refuse(fault, PROTOCOL,
                          "the arrays of a kept matrix or a detached job cannot be in a shared buffer");
    if (*given->name && (!kind_creates(job->kind) || command_has(job->task.command, KD__ROLE__SOLUTION)))
        return refuse(fault, INPUT, "only a new matrix can be given a name");
    if (!kind_creates(job->kind))
        return true;
    if (given->detach)
        return refuse(fault, INPUT, "a creation cannot be detached, but its matrix can be kept under a name");
    return check_name(given->name, fault) &&
           check_name_is_free(registry->catalog, job->task.account, given->name, NULL, fault);
}

/* ---- The file's metadata ---- */

typedef struct {
    Kd__Stored stored;
    Kd__Job declaration;
    Kd__MatrixInfo matrix;
    Kd__JobInfo job;
    Kd__Source sources[1 + MAX_OPERANDS], *source_pointers[1 + MAX_OPERANDS];
} Draft;

/* Records which kept matrix a handle in the declaration refers to. */
static bool add_source(const Registry *registry, const Job *job, uint64_t handle, Draft *draft, Fault *fault)
{
    const MatrixRecord *record = session_handle(job->calls[0]->session, handle)->record;
    const CatalogEntry *kept = entry_by_id(registry->catalog, job->task.account, record->kept_as);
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
    const Command *command = job->task.command;
    Kd__JobInfo *info = draft->stored.job = &draft->job;
    info->id = draft->stored.id;
    info->kind = (char *)job_kind_name(command->job);
    info->options = draft->declaration.options;
    info->accepted_time = wall_clock();
    info->deadline = job->deadline;
    if (command_has(command, KD__ROLE__SOLUTION)) {
        const Range items = command_parts(command, KD__ROLE__SOLUTION)->items;
        info->result_bytes = command_bytes(command, KD__ROLE__SOLUTION, items);
        info->result_rows = items.count;
        info->result_columns = command->arrays[KD__ROLE__SOLUTION].columns;
        info->value_bytes = command->value_type == VALUES_FP32 ? sizeof(float) : sizeof(double);
        info->is_complex = command->shape.is_complex;
    }
    bool all_kept = add_source(registry, job, draft->declaration.matrix, draft, fault);
    for (int i = 0; all_kept && i < job->operand_count; i++)
        all_kept = add_source(registry, job, job->operands[i], draft, fault);
    return all_kept;
}

/* Job ids are microseconds since 2020, so an id from another daemon or state directory matches nothing here. They have
 * 15 digits, which a double holds exactly. If the clock has been set back, a random increment keeps copies of one
 * directory from choosing the same id. */
static uint64_t job_number_after(uint64_t last)
{
    enum { START_OF_2020 = 1577836800, MAX_RANDOM_STEP = 1 << 16 };
    const int64_t microseconds = (int64_t)(1e6 * (wall_clock() - START_OF_2020));
    return microseconds > (int64_t)last ? (uint64_t)microseconds : last + 1 + wire_secret() % MAX_RANDOM_STEP;
}

static bool draft_entry(const Registry *registry, const Job *job, Draft *draft, Fault *fault)
{
    *draft = (Draft){KD__STORED__INIT, *member_job(job, 0), KD__MATRIX_INFO__INIT, .job = KD__JOB_INFO__INIT};
    const uint64_t last = registry->catalog->last_id;
    draft->stored.id = job->new_record ? last + 1 : job_number_after(last);
    draft->stored.user = job->task.account->user;
    draft->stored.declaration = &draft->declaration;
    draft->declaration.name = "";
    draft->declaration.detach = false;
    if (!job->new_record)
        return draft_job(registry, job, draft, fault);
    draft->stored.matrix = &draft->matrix;
    draft->matrix.name = member_job(job, 0)->name;
    return true;
}

/* Lays the arrays out inline in the file's payload, and returns its size. */
static int64_t place_arrays(const Command *command, Kd__Job *declaration, Spool *spool)
{
    int64_t end = 0;
    for (size_t i = 0; i < declaration->n_arrays; i++) {
        Kd__Array *array = declaration->arrays[i];
        const Part *part = command_parts(command, array->role);
        array->place = KD__PLACE__INLINE;
        array->offset = role_is_output(array->role) ? 0 : end;
        if (role_is_output(array->role))
            continue;
        const int64_t bytes = command_bytes(command, array->role, part->items);
        spool->arrays[array->role].offset = STATE_HEAD_BYTES + end;
        spool->arrays[array->role].bytes = part->place == KD__PLACE__STREAM ? bytes : 0;
        end += (bytes + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
    }
    return end;
}

/* ---- Receiving ---- */

static bool refuse_storage(const Catalog *catalog, int error, int64_t bytes, Fault *fault)
{
    return refuse(fault, REFUSED, "the daemon cannot store %" PRId64 " bytes in its %s: %s", bytes,
                  catalog->dir.path ? "state directory" : "memory", strerror(error));
}

static bool reserve(Registry *registry, CatalogEntry *entry, Fault *fault)
{
    Ledger *ledger = registry->options.ledger;
    const int64_t bytes = entry->operation->payload_bytes + (entry->stored->job ? entry->stored->job->result_bytes : 0);
    const int64_t in_memory = entry_memory(registry->catalog, entry, bytes);
    Error err;
    if (!ledger_check_count(ledger, entry->account, COUNT_STORED_BYTES, bytes, fault) ||
        !status_to_fault(ledger_check_hold(ledger, entry->account, in_memory, &err), &err, fault))
        return false;
    entry_set_bytes(registry, entry, bytes);
    return true;
}

static bool create_file(const Catalog *catalog, const Job *job, CatalogEntry *entry, Fault *fault)
{
    const Command *command = job->task.command;
    const EntryOperation *operation = entry->operation;
    if ((entry->file = state_dir_create(&catalog->dir, entry_file(entry), operation->payload_bytes)) < 0 ||
        ftruncate(entry->file, STATE_HEAD_BYTES + operation->payload_bytes) != 0)
        return refuse_storage(catalog, errno, operation->payload_bytes, fault);
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        const Part *part = command_has(command, role) && !role_is_output(role) ? command_parts(command, role) : NULL;
        if (!part || part->place != KD__PLACE__INLINE)
            continue;
        const int error = write_at(entry->file, (char *)zmq_msg_data(&job->calls[0]->payload) + part->offset,
                                   command_bytes(command, role, part->items), operation->spool.arrays[role].offset);
        if (error)
            return refuse_storage(catalog, error, operation->payload_bytes, fault);
    }
    return true;
}

/* Directs all of the client's chunks to rank 0, which spools them to the file. */
static void receive(Registry *registry, Job *job, CatalogEntry *entry)
{
    const Command *command = job->task.command;
    EntryOperation *operation = entry->operation;
    for (Kd__Role role = 0; role < ROLE_END; role++)
        for (int rank = 1; command_has(command, role) && rank < command->ranks; rank++)
            command_rank_offsets(command, role)[rank] = all_items(command, role);
    operation->client_job = job;
    operation->spool.ticket = command->ticket;
    operation->spool.access = ACCESS_PUT;
    operation->spool.file = entry->file;
    entry->state = ENTRY_RECEIVING;
    job->entry = entry;
    store_add_spool(registry->options.store, &operation->spool);
}

static bool submit_begin(Registry *registry, Job *job, Fault *fault)
{
    Catalog *catalog = registry->catalog;
    Draft draft;
    if (!check_request(registry, job, fault) ||
        !ledger_check_count(registry->options.ledger, job->task.account, COUNT_STORED, 1, fault) ||
        !draft_entry(registry, job, &draft, fault))
        return false;
    if (job->new_record) /* it was needed only to validate the declaration */
        record_release(registry, job->new_record);
    job->new_record = NULL;
    CatalogEntry *entry = entry_new(registry, stored_copy(&draft.stored));
    if (!entry || !entry_begin_operation(registry, entry)) {
        if (entry)
            entry_free(registry, entry);
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    }
    entry->operation->payload_bytes =
        place_arrays(job->task.command, entry->stored->declaration, &entry->operation->spool);
    if (!reserve(registry, entry, fault) || !create_file(catalog, job, entry, fault)) {
        state_dir_discard(&catalog->dir, entry_file(entry));
        entry_free(registry, entry);
        return false;
    }
    catalog->last_id = entry->stored->id;
    receive(registry, job, entry);
    return true;
}

static void submit_abandon(Registry *registry, Job *job)
{
    CatalogEntry *entry = job->entry;
    EntryOperation *operation = entry->operation;
    job->entry = NULL;
    operation->client_job = NULL;
    if (entry->state == ENTRY_RECEIVING) {
        store_remove_spool(registry->options.store, &operation->spool);
        entry_erase(registry, entry);
    } else if (entry->state == ENTRY_REPLAYING && operation->session.call) {
        job_abort(registry, operation->session.call->job, &(Fault){KD__STATUS__CANCELLED, "the upload was abandoned"});
    }
}

/* ---- Making it durable ---- */

/* Deletes the entry, and sends the fault to the client if it still waits. */
static void fail_submission(Registry *registry, CatalogEntry *entry, const Fault *fault)
{
    Job *job = entry->operation->client_job;
    entry->operation->client_job = NULL;
    if (job) {
        job->entry = NULL;
        job_fail(registry, job, fault);
    }
    entry_erase(registry, entry);
}

static void write_entry(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    operation->error = result_reserve(operation->dir, entry);
    /* Without a directory, a matrix is never read again. */
    if (!operation->error && (operation->dir->path || entry->stored->job))
        operation->error = state_seal(entry->file, operation->payload_bytes, entry->stored);
    if (operation->dir->path && !operation->error)
        operation->error = state_dir_publish(operation->dir, entry_file(entry), entry->file);
    if (operation->dir->path || entry->stored->matrix)
        entry_close_file(entry);
}

/* A job's matrices can still be removed until the job is listed. */
static bool check_sources(const Catalog *catalog, const CatalogEntry *entry, Fault *fault)
{
    for (size_t i = 0; i < entry->stored->n_sources; i++)
        if (!entry_by_id(catalog, entry->account, entry->stored->sources[i]->kept))
            return refuse(fault, INPUT, "the job's matrix has been removed while the job was being submitted");
    return true;
}

static void acknowledge(void *context, IoTask *io_task)
{
    Registry *registry = context;
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    Job *job = operation->client_job;
    Fault fault = {KD__STATUS__MEMORY, "the daemon is out of host memory for a matrix"};
    if (operation->error)
        refuse_storage(registry->catalog, operation->error, entry->bytes, &fault);
    const bool is_stored = job && !operation->error && check_sources(registry->catalog, entry, &fault);
    const MatrixHandle *handle = is_stored && entry->record
                                     ? handle_open_as_guest(registry, job->calls[0]->session, entry->record, 0, &fault)
                                     : NULL;
    if (!is_stored || (entry->stored->matrix && !handle)) {
        fail_submission(registry, entry, &fault);
        return;
    }
    Kd__Done plain = KD__DONE__INIT, *done = handle ? operation->local_reply.done : &plain;
    done->matrix = handle ? handle->id : 0;
    done->job = job->detached_as = handle ? 0 : entry->stored->id;
    job->entry = NULL;
    job_acknowledge(registry, job, done);
    if (handle && !operation->dir->path)
        entry_set_bytes(registry, entry, 0);
    entry_set_listed(registry, entry, true);
    entry_end_operation(registry, entry);
}

static bool store_matrix_info(CatalogEntry *entry)
{
    Kd__MatrixInfo info;
    describe_record(entry->record, &info);
    info.id = 0;
    info.name = entry->stored->matrix->name;
    info.kept_time = wall_clock();
    Kd__MatrixInfo *copy = message_copy(&info.base);
    if (copy) {
        kd__matrix_info__free_unpacked(entry->stored->matrix, NULL);
        entry->stored->matrix = copy;
    }
    return copy;
}

static void finish_assembly(Registry *registry, CatalogEntry *entry, const Fault *fault)
{
    if (!entry->record || !entry->operation->client_job)
        fail_submission(registry, entry, fault);
    else if (!store_matrix_info(entry))
        fail_submission(registry, entry, &(Fault){KD__STATUS__MEMORY, "the daemon is out of host memory for a matrix"});
    else
        entry_submit_io(registry, entry, ENTRY_WRITING, write_entry, acknowledge);
}

static bool check_all_received(const Spool *spool, Fault *fault)
{
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (spool->arrays[role].copied != spool->arrays[role].bytes)
            return refuse(fault, INPUT, "the daemon received %" PRId64 " bytes of the %s, not %" PRId64,
                          (int64_t)spool->arrays[role].copied, role_name(role), spool->arrays[role].bytes);
    return true;
}

static bool map_matrix(const Registry *registry, CatalogEntry *entry, Fault *fault)
{
    EntryOperation *operation = entry->operation;
    return check_name_is_free(registry->catalog, entry->account, entry->stored->matrix->name, entry, fault) &&
           (!(errno = mapping_of_payload(entry->file, operation->payload_bytes, &operation->mapping)) ||
            refuse(fault, MEMORY, "the daemon cannot map the matrix's file: %m"));
}

static void submit_commit(Registry *registry, Job *job)
{
    CatalogEntry *entry = job->entry;
    Fault fault;
    store_remove_spool(registry->options.store, &entry->operation->spool);
    if (!check_all_received(&entry->operation->spool, &fault) ||
        (entry->stored->matrix && !map_matrix(registry, entry, &fault)))
        fail_submission(registry, entry, &fault);
    else if (entry->stored->matrix)
        replay_start(registry, entry, finish_assembly);
    else
        entry_submit_io(registry, entry, ENTRY_WRITING, write_entry, acknowledge);
}

const SubmitHooks catalog_submit_hooks = {submit_begin, submit_commit, submit_abandon};
