#include "src/server/shelf/desk.h"

#include "src/server/jobs/replies.h"
#include "src/server/shelf/fetch.h"
#include "src/server/shelf/replay.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static Kd__Listing new_listing(const Registry *registry)
{
    Kd__Listing listing = KD__LISTING__INIT;
    listing.damaged_files = registry->shelf->damaged_files;
    return listing;
}

/* ---- Matrices ---- */

static void describe_kept(const Item *item, Kd__MatrixInfo *info)
{
    *info = *item->stored->matrix;
    if (!item->record)
        return;
    describe_record(item->record, info);
    info->name = item->stored->matrix->name;
    info->kept_time = item->stored->matrix->kept_time;
}

static bool is_own_matrix(const Item *item, const Session *session)
{
    return item->listed && item->account == session->account && item->stored->matrix;
}

static bool is_own_unnamed(const Record *record, const Session *session)
{
    return record->account == session->account && record->holders > 0 && !record->kept_as;
}

static bool list_matrices(const Registry *registry, Session *session, uint64_t id, Fault *fault)
{
    Kd__Listing listing = new_listing(registry);
    size_t count = 0;
    for (const Item *item = registry->shelf->items; item; item = item->next)
        count += is_own_matrix(item, session);
    for (const Record *record = registry->records; record; record = record->next)
        count += is_own_unnamed(record, session);
    if (!(listing.matrices = messages_new(&kd__matrix_info__descriptor, count)))
        return out_of_memory(fault);
    for (const Item *item = registry->shelf->items; item; item = item->next)
        if (is_own_matrix(item, session))
            describe_kept(item, listing.matrices[listing.n_matrices++]);
    listing.n_matrices = count;
    for (const Record *record = registry->records; record; record = record->next) /* the newest is first */
        if (is_own_unnamed(record, session))
            describe_record(record, listing.matrices[--count]);
    reply_listing(registry, session, id, &listing);
    free(listing.matrices);
    return true;
}

/* With NULL, an empty listing: ask again. */
static void reply_held(const Registry *registry, Session *session, uint64_t id, const Hold *hold)
{
    Kd__Listing listing = new_listing(registry);
    Kd__MatrixInfo info, *pointer = &info;
    const Item *kept = hold ? item_by_id(registry->shelf, session->account, hold->record->kept_as) : NULL;
    if (kept)
        describe_kept(kept, &info);
    else if (hold)
        describe_record(hold->record, &info);
    listing.n_matrices = hold != NULL;
    listing.matrices = &pointer;
    listing.handle = hold ? hold->handle : 0;
    reply_listing(registry, session, id, &listing);
}

static bool describe_held(const Registry *registry, Session *session, uint64_t id, uint64_t handle, Fault *fault)
{
    const Hold *hold = session_hold(session, handle);
    if (hold)
        reply_held(registry, session, id, hold);
    return hold || refuse(fault, INPUT, "this client holds no matrix %" PRIu64, handle);
}

static bool refuse_name(const Registry *registry, const char *name, Fault *fault)
{
    return refuse(fault, INPUT, "this user has no matrix '%.255s'%s", name,
                  registry->shelf->damaged_files ? "; the daemon has set damaged state files aside" : "");
}

static Record *find_unnamed(const Registry *registry, const Session *session, const char *number)
{
    const uint64_t id = number[strspn(number, "0123456789")] ? 0 : strtoull(number, NULL, 10);
    Record *record = registry->records;
    while (record && !(record->id == id && is_own_unnamed(record, session)))
        record = record->next;
    return record;
}

/* Anonymous clients may be strangers to each other, and share only what they keep under a name. */
static bool may_open_unnamed(const Session *session, const Record *record)
{
    const Hold *hold = session->holds;
    while (hold && hold->record != record)
        hold = hold->next;
    return hold || strcmp(session->user.name, ANONYMOUS_USER.name) != 0;
}

static bool open_matrix(Registry *registry, Session *session, uint64_t id, const char *name, Fault *fault)
{
    Item *kept = item_by_name(registry->shelf, session->account, name);
    Record *record = kept ? kept->record : find_unnamed(registry, session, name);
    if (!kept && !record)
        return refuse_name(registry, name, fault);
    if (!kept && !may_open_unnamed(session, record))
        return refuse(fault, REFUSED,
                      "matrix %.20s is another client's, and with --trusted-network the daemon cannot tell whose; "
                      "connect both over ipc or with keys",
                      name);
    if (!record && !replay_load(registry, kept, fault))
        return false;
    const Hold *hold = record ? hold_as_guest(registry, session, record) : NULL;
    if (record && !hold)
        return out_of_memory(fault);
    reply_held(registry, session, id, hold);
    return true;
}

/* ---- Jobs ---- */

static Item *find_job(const Registry *registry, const Session *session, uint64_t job, Fault *fault)
{
    Item *item = item_by_id(registry->shelf, session->account, job);
    if (item && item->stored->job)
        return item;
    if (folder_has_damaged(&registry->shelf->folder, (FileId){job, true}))
        fault_set(fault, KD__STATUS__INTERNAL, "the state file of job %" PRIu64 " was damaged, and has been set aside",
                  job);
    else
        fault_set(fault, KD__STATUS__INPUT, "this user has no job %" PRIu64, job);
    return NULL;
}

static void describe_job(const Item *item, Kd__JobInfo *info)
{
    const Call *call = item->step == STEP_REPLAYING ? item->activity->session.call : NULL;
    *info = *item->stored->job;
    if (call && call->job->task.started > 0) {
        info->state = KD__JOB_STATE__RUNNING;
        info->iterations = call->job->task.iteration;
        info->relative_residual = call->job->task.relative_residual;
    } else if (item->step == STEP_WRITING && item->activity->mailbox.is_full) {
        info->state = KD__JOB_STATE__RUNNING;
    }
}

static bool is_asked_for(const Item *item, const Session *session, uint64_t job)
{
    return item->listed && item->account == session->account && item->stored->job && (!job || item->stored->id == job);
}

static bool list_jobs(const Registry *registry, Session *session, uint64_t id, uint64_t job, Fault *fault)
{
    Kd__Listing listing = new_listing(registry);
    size_t count = 0;
    if (job && !find_job(registry, session, job, fault))
        return false;
    for (const Item *item = registry->shelf->items; item; item = item->next)
        count += is_asked_for(item, session, job);
    if (!(listing.jobs = messages_new(&kd__job_info__descriptor, count)))
        return out_of_memory(fault);
    for (const Item *item = registry->shelf->items; item; item = item->next)
        if (is_asked_for(item, session, job))
            describe_job(item, listing.jobs[listing.n_jobs++]);
    reply_listing(registry, session, id, &listing);
    free(listing.jobs);
    return true;
}

/* ---- Cancelling: the answer waits until a restart would not run the job again ---- */

typedef struct {
    Errand errand; /* first */
    Asker asker;
    const Folder *folder;
    Account *account;
    uint64_t job;
    int error;
} Cancellation;

static void store_cancellation(Errand *errand)
{
    Cancellation *cancellation = (Cancellation *)errand;
    cancellation->error = folder_mark_cancelled(cancellation->folder, cancellation->job);
}

static void answer_cancellation(void *context, Errand *errand)
{
    Registry *registry = context;
    Cancellation *cancellation = (Cancellation *)errand;
    Session *session = asker_session(registry, &cancellation->asker);
    Item *item = item_by_id(registry->shelf, cancellation->account, cancellation->job);
    Fault fault;
    if (item && !cancellation->error)
        item->cancellation_is_stored = true;
    if (cancellation->error)
        fault_set(&fault, KD__STATUS__REFUSED,
                  "job %" PRIu64 " is stopped, but a restart may run it again: the daemon cannot write in its state "
                  "directory: %s; cancel it again later, or remove it",
                  cancellation->job, strerror(cancellation->error));
    if (session &&
        (cancellation->error || !list_jobs(registry, session, cancellation->asker.request, cancellation->job, &fault)))
        reply_failure(registry, session, cancellation->asker.request, &fault);
    free(cancellation);
}

static bool cancel_job(Registry *registry, Session *session, uint64_t id, uint64_t job, Fault *fault)
{
    Shelf *shelf = registry->shelf;
    Item *item = find_job(registry, session, job, fault);
    if (!item)
        return false;
    if (item_awaits_its_run(item))
        replay_cancel(registry, item);
    if (!shelf->folder.path || !item->cancelled || item->cancellation_is_stored)
        return list_jobs(registry, session, id, job, fault);
    Cancellation *cancellation = malloc(sizeof *cancellation);
    if (!cancellation)
        return out_of_memory(fault);
    *cancellation = (Cancellation){{.run = store_cancellation, .finish = answer_cancellation},
                                   asker_of(session, id),
                                   &shelf->folder,
                                   session->account,
                                   .job = job};
    errands_send(&shelf->errands, &cancellation->errand);
    return true;
}

/* ---- Removing ---- */

static bool check_unused(const Shelf *shelf, const Item *item, Fault *fault)
{
    if (item_awaits_its_run(item))
        return refuse(fault, INPUT, "job %" PRIu64 " has not ended; cancel it first", item->stored->id);
    for (const Item *job = shelf->items; job; job = job->next) {
        const bool may_run = item_awaits_its_run(job) || item_awaits_its_fetch(shelf, job);
        for (size_t i = 0; may_run && i < job->stored->n_sources; i++)
            if (job->stored->sources[i]->kept == item->stored->id)
                return refuse(fault, INPUT, "job %" PRIu64 " still needs the matrix; %s", job->stored->id,
                              item_awaits_its_run(job) ? "wait for it, or cancel it"
                                                       : "its result found the disk full, so fetch or remove it first");
    }
    return item->step == STEP_IDLE || refuse(fault, REFUSED, "the matrix is being loaded; try again when it is there");
}

static bool remove_item(Registry *registry, Session *session, uint64_t id, const Kd__Subject *subject, Fault *fault)
{
    Item *item = subject->job ? find_job(registry, session, subject->job, fault)
                              : item_by_name(registry->shelf, session->account, subject->name);
    if (!item && !subject->job && find_unnamed(registry, session, subject->name))
        return refuse(fault, INPUT, "matrix %.20s is not kept: it ends when its client releases it", subject->name);
    if (!item)
        return !subject->job && refuse_name(registry, subject->name, fault);
    if (!check_unused(registry->shelf, item, fault))
        return false;
    if (!item_begin(registry, item))
        return out_of_memory(fault);
    item->activity->asker = asker_of(session, id);
    item_set_listed(registry, item, false);
    item_erase(registry, item);
    return true;
}

bool desk_serve(Registry *registry, Session *session, const Kd__Request *request, Fault *fault)
{
    const uint64_t id = request->id;
    const Item *item;
    switch (request->kind_case) {
    case KD__REQUEST__KIND_LIST_MATRICES:
        return request->list_matrices->handle
                   ? describe_held(registry, session, id, request->list_matrices->handle, fault)
                   : list_matrices(registry, session, id, fault);
    case KD__REQUEST__KIND_OPEN: return open_matrix(registry, session, id, request->open->name, fault);
    case KD__REQUEST__KIND_LIST_JOBS:
        if (request->list_jobs->acknowledge) {
            item = find_job(registry, session, request->list_jobs->job, fault);
            if (!item || !fetch_acknowledge(registry, item, fault))
                return false;
        }
        return list_jobs(registry, session, id, request->list_jobs->job, fault);
    case KD__REQUEST__KIND_CANCEL_JOB: return cancel_job(registry, session, id, request->cancel_job->job, fault);
    case KD__REQUEST__KIND_REMOVE: return remove_item(registry, session, id, request->remove, fault);
    case KD__REQUEST__KIND_FETCH:
        item = find_job(registry, session, request->fetch->job, fault);
        return item && fetch_result(registry, session, id, item, request->fetch, fault);
    default: return refuse(fault, PROTOCOL, "the daemon does not serve this kind of request");
    }
}
