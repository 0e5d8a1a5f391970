#include "src/server/catalog/requests.h"

#include "src/server/catalog/fetch.h"
#include "src/server/catalog/replay.h"
#include "src/server/jobs/replies.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static Kd__Listing new_listing(const Registry *registry)
{
    Kd__Listing listing = KD__LISTING__INIT;
    listing.damaged_files = registry->catalog->damaged_files;
    return listing;
}

/* ---- Matrices ---- */

static void describe_kept(const CatalogEntry *entry, Kd__MatrixInfo *info)
{
    *info = *entry->stored->matrix;
    if (!entry->record)
        return;
    describe_record(entry->record, info);
    info->name = entry->stored->matrix->name;
    info->kept_time = entry->stored->matrix->kept_time;
}

static bool is_own_unnamed(const MatrixRecord *record, const Session *session)
{
    return record->account == session->account && record->references > 0 && !record->kept_as;
}

static bool list_matrices(Registry *registry, Session *session, uint64_t id, Fault *fault)
{
    Kd__Listing listing = new_listing(registry);
    const CatalogEntry *entry;
    const MatrixRecord *record;
    size_t count = 0;
    TAILQ_FOREACH (entry, &session->account->kept_matrices, in_account)
        count += entry->listed;
    TAILQ_FOREACH (record, &session->account->records, in_account)
        count += is_own_unnamed(record, session);
    if (!(listing.matrices = messages_new(&kd__matrix_info__descriptor, count)))
        return out_of_memory(fault);
    TAILQ_FOREACH (entry, &session->account->kept_matrices, in_account)
        if (entry->listed)
            describe_kept(entry, listing.matrices[listing.n_matrices++]);
    TAILQ_FOREACH (record, &session->account->records, in_account)
        if (is_own_unnamed(record, session))
            describe_record(record, listing.matrices[listing.n_matrices++]);
    reply_listing(registry, session, id, &listing);
    free(listing.matrices);
    return true;
}

/* With NULL, sends an empty listing, which tells the client to retry. */
static void reply_handle(Registry *registry, Session *session, uint64_t id, const MatrixHandle *handle)
{
    Kd__Listing listing = new_listing(registry);
    Kd__MatrixInfo info, *pointer = &info;
    const CatalogEntry *kept =
        handle ? entry_by_id(registry->catalog, session->account, handle->record->kept_as) : NULL;
    if (kept)
        describe_kept(kept, &info);
    else if (handle)
        describe_record(handle->record, &info);
    listing.n_matrices = handle != NULL;
    listing.matrices = &pointer;
    listing.handle = handle ? handle->id : 0;
    reply_listing(registry, session, id, &listing);
}

static bool describe_handle(Registry *registry, Session *session, uint64_t id, uint64_t matrix, Fault *fault)
{
    const MatrixHandle *handle = session_handle(session, matrix);
    if (handle)
        reply_handle(registry, session, id, handle);
    return handle || refuse(fault, INPUT, "this client holds no matrix %" PRIu64, matrix);
}

static bool refuse_name(const Registry *registry, const char *name, Fault *fault)
{
    return refuse(fault, INPUT, "this user has no matrix '%.255s'%s", name,
                  registry->catalog->damaged_files ? "; the daemon has set damaged state files aside" : "");
}

static MatrixRecord *find_unnamed(const Registry *registry, const Session *session, const char *number)
{
    const uint64_t id = number[strspn(number, "0123456789")] ? 0 : strtoull(number, NULL, 10);
    MatrixRecord *record = record_find(registry, id);
    return record && is_own_unnamed(record, session) ? record : NULL;
}

/* Anonymous clients may be different people, so they share only named matrices. */
static bool may_open_unnamed(const Session *session, const MatrixRecord *record)
{
    const MatrixHandle *handle;
    if (strcmp(session->user.name, ANONYMOUS_USER.name) != 0 || session_handle(session, record->id))
        return true;
    LIST_FOREACH (handle, &session->handles, in_session)
        if (handle->record == record)
            return true;
    return false;
}

static bool open_matrix(Registry *registry, Session *session, uint64_t id, const char *name, Fault *fault)
{
    CatalogEntry *kept = entry_by_name(registry->catalog, session->account, name);
    MatrixRecord *record = kept ? kept->record : find_unnamed(registry, session, name);
    if (!kept && !record)
        return refuse_name(registry, name, fault);
    if (!kept && !may_open_unnamed(session, record))
        return refuse(fault, REFUSED,
                      "matrix %.20s is another client's, and with --trusted-network the daemon cannot tell whose; "
                      "connect both over ipc or with keys",
                      name);
    if (!record && !replay_load(registry, kept, fault))
        return false;
    const MatrixHandle *handle = record ? handle_open_as_guest(registry, session, record, 0, fault) : NULL;
    if (record && !handle)
        return false;
    reply_handle(registry, session, id, handle);
    return true;
}

/* ---- Jobs ---- */

static CatalogEntry *find_job(const Registry *registry, const Session *session, uint64_t job, Fault *fault)
{
    CatalogEntry *entry = entry_by_id(registry->catalog, session->account, job);
    if (entry && entry->stored->job)
        return entry;
    if (state_dir_has_damaged(&registry->catalog->dir, (FileId){job, true}))
        fault_set(fault, KD__STATUS__INTERNAL, "the state file of job %" PRIu64 " was damaged, and has been set aside",
                  job);
    else
        fault_set(fault, KD__STATUS__INPUT, "this user has no job %" PRIu64, job);
    return NULL;
}

static bool waits_out_shortage(const Catalog *catalog, const CatalogEntry *job)
{
    bool waits = job->postponed_since > 0;
    for (size_t i = 0; i < job->stored->n_sources; i++) {
        const CatalogEntry *matrix = entry_find(catalog, job->stored->sources[i]->kept);
        waits |= matrix && !matrix->record && matrix->postponed_since > 0;
    }
    return waits && entry_is_pending(job);
}

static void describe_job(const Catalog *catalog, const CatalogEntry *entry, Kd__JobInfo *info)
{
    const MemberRequest *call = entry->state == ENTRY_REPLAYING ? entry->operation->session.call : NULL;
    *info = *entry->stored->job;
    if (call && call->job->task.started > 0) {
        info->state = KD__JOB_STATE__RUNNING;
        info->iterations = call->job->task.iteration;
        info->relative_residual = call->job->task.relative_residual;
    } else if (entry->state == ENTRY_WRITING && entry->operation->local_reply.is_ready) {
        info->state = KD__JOB_STATE__RUNNING;
    } else if (waits_out_shortage(catalog, entry)) {
        info->reason = "shortage";
    }
}

static bool list_all_jobs(Registry *registry, Session *session, uint64_t id, Fault *fault)
{
    Kd__Listing listing = new_listing(registry);
    const CatalogEntry *entry;
    size_t count = 0;
    TAILQ_FOREACH (entry, &session->account->detached_jobs, in_account)
        count += entry->listed;
    if (!(listing.jobs = messages_new(&kd__job_info__descriptor, count)))
        return out_of_memory(fault);
    TAILQ_FOREACH (entry, &session->account->detached_jobs, in_account)
        if (entry->listed)
            describe_job(registry->catalog, entry, listing.jobs[listing.n_jobs++]);
    reply_listing(registry, session, id, &listing);
    free(listing.jobs);
    return true;
}

/* With `job` 0, all of the user's. */
static bool list_jobs(Registry *registry, Session *session, uint64_t id, uint64_t job, Fault *fault)
{
    if (!job)
        return list_all_jobs(registry, session, id, fault);
    const CatalogEntry *entry = find_job(registry, session, job, fault);
    if (!entry)
        return false;
    Kd__Listing listing = new_listing(registry);
    Kd__JobInfo info, *pointer = &info;
    describe_job(registry->catalog, entry, &info);
    listing.n_jobs = 1;
    listing.jobs = &pointer;
    reply_listing(registry, session, id, &listing);
    return true;
}

/* ---- Cancelling: the reply waits until the cancellation is durable ---- */

typedef struct {
    IoTask io_task; /* first */
    Requester requester;
    const StateDir *dir;
    Account *account;
    uint64_t job;
    int error;
} Cancellation;

static void store_cancellation(IoTask *io_task)
{
    Cancellation *cancellation = (Cancellation *)io_task;
    cancellation->error = state_dir_mark_cancelled(cancellation->dir, cancellation->job);
}

static void answer_cancellation(void *context, IoTask *io_task)
{
    Registry *registry = context;
    Cancellation *cancellation = (Cancellation *)io_task;
    Session *session = requester_session(registry, &cancellation->requester);
    CatalogEntry *entry = entry_by_id(registry->catalog, cancellation->account, cancellation->job);
    Fault fault;
    if (session)
        session->cancellations--;
    if (entry && entry->cancellation_is_stored)
        cancellation->error = 0;
    else if (entry && !cancellation->error)
        entry->cancellation_is_stored = true;
    if (cancellation->error)
        fault_set(&fault, KD__STATUS__REFUSED,
                  "job %" PRIu64 " is stopped, but a restart may run it again: the daemon cannot write in its state "
                  "directory: %s; cancel it again later, or remove it",
                  cancellation->job, strerror(cancellation->error));
    if (session && (cancellation->error ||
                    !list_jobs(registry, session, cancellation->requester.request, cancellation->job, &fault)))
        reply_failure(registry, session, cancellation->requester.request, &fault);
    free(cancellation);
}

static bool cancel_job(Registry *registry, Session *session, uint64_t id, uint64_t job, Fault *fault)
{
    Catalog *catalog = registry->catalog;
    CatalogEntry *entry = find_job(registry, session, job, fault);
    if (!entry)
        return false;
    const bool is_pending = entry_is_pending(entry);
    const bool must_store = catalog->dir.path && (is_pending || entry->cancelled) && !entry->cancellation_is_stored;
    if (must_store) { /* before the job's outcome, whose writing removes the mark */
        if (session->cancellations >= WIRE_WINDOW)
            return refuse(fault, REFUSED, "more than %d cancellations await the disk", WIRE_WINDOW);
        Cancellation *cancellation = malloc(sizeof *cancellation);
        if (!cancellation)
            return out_of_memory(fault);
        *cancellation = (Cancellation){{.run = store_cancellation, .finish = answer_cancellation},
                                       requester_of(session, id),
                                       &catalog->dir,
                                       session->account,
                                       .job = job};
        session->cancellations++;
        io_worker_submit(&catalog->io_worker, &cancellation->io_task);
    }
    if (is_pending)
        replay_cancel(registry, entry);
    return must_store || list_jobs(registry, session, id, job, fault);
}

/* ---- Removing ---- */

static bool needs(const CatalogEntry *job, const CatalogEntry *matrix)
{
    for (size_t i = 0; entry_is_pending(job) && i < job->stored->n_sources; i++)
        if (job->stored->sources[i]->kept == matrix->stored->id)
            return true;
    return false;
}

static bool check_unused(const CatalogEntry *entry, Fault *fault)
{
    const CatalogEntry *job;
    if (entry_is_pending(entry))
        return refuse(fault, INPUT, "job %" PRIu64 " has not ended; cancel it first", entry->stored->id);
    if (entry->needed_by > 0)
        TAILQ_FOREACH (job, &entry->account->detached_jobs, in_account)
            if (needs(job, entry))
                return refuse(fault, INPUT, "job %" PRIu64 " still needs the matrix; wait for it, or cancel it",
                              job->stored->id);
    return entry->state == ENTRY_IDLE || refuse(fault, REFUSED, "the matrix is being loaded; try again later");
}

static bool remove_entry(Registry *registry, Session *session, uint64_t id, const Kd__Subject *subject, Fault *fault)
{
    CatalogEntry *entry = subject->job ? find_job(registry, session, subject->job, fault)
                                       : entry_by_name(registry->catalog, session->account, subject->name);
    if (!entry && !subject->job && find_unnamed(registry, session, subject->name))
        return refuse(fault, INPUT, "matrix %.20s is not kept: it ends when its client releases it", subject->name);
    if (!entry)
        return !subject->job && refuse_name(registry, subject->name, fault);
    if (!check_unused(entry, fault))
        return false;
    if (!entry_begin_operation(registry, entry))
        return out_of_memory(fault);
    entry->operation->requester = requester_of(session, id);
    entry_set_listed(registry, entry, false);
    entry_erase(registry, entry);
    return true;
}

bool catalog_serve_request(Registry *registry, Session *session, const Kd__Request *request, Fault *fault)
{
    const uint64_t id = request->id;
    const CatalogEntry *entry;
    switch (request->kind_case) {
    case KD__REQUEST__KIND_LIST_MATRICES:
        return request->list_matrices->handle
                   ? describe_handle(registry, session, id, request->list_matrices->handle, fault)
                   : list_matrices(registry, session, id, fault);
    case KD__REQUEST__KIND_OPEN: return open_matrix(registry, session, id, request->open->name, fault);
    case KD__REQUEST__KIND_LIST_JOBS:
        if (request->list_jobs->acknowledge) {
            entry = find_job(registry, session, request->list_jobs->job, fault);
            if (!entry || !fetch_acknowledge(registry, entry, fault))
                return false;
        }
        return list_jobs(registry, session, id, request->list_jobs->job, fault);
    case KD__REQUEST__KIND_CANCEL_JOB: return cancel_job(registry, session, id, request->cancel_job->job, fault);
    case KD__REQUEST__KIND_REMOVE: return remove_entry(registry, session, id, request->remove, fault);
    case KD__REQUEST__KIND_FETCH:
        entry = find_job(registry, session, request->fetch->job, fault);
        return entry && fetch_result(registry, session, id, entry, request->fetch, fault);
    default: return refuse(fault, PROTOCOL, "the daemon does not serve this kind of request");
    }
}
