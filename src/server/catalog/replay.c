#include "src/server/catalog/replay.h"

#include "kernels/clock.h"
#include "proto/options_text.h"
#include "src/server/catalog/result.h"
#include "src/server/jobs/kind.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/jobs/rendezvous.h"
#include "src/system/options.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A single crash may have another cause. The systemd unit gives up after five starts. */
enum { MAX_CRASHES = 3 };

/* How long a failure is retried that may as well be permanent. */
static const double POSSIBLE_SHORTAGE_SECONDS = 30;

static const Fault CANCELLED = {KD__STATUS__CANCELLED, "the job has been cancelled"};
static const Fault NO_MEMORY = {KD__STATUS__MEMORY, "the daemon is out of host memory for a job"};

/* ---- Submitting a stored job ---- */

/* Adapts stored options to a daemon with fewer ranks: too large a `ranks` becomes ranks=all, and a dense.home out of
 * range is dropped. A detached job always runs on its matrix's ranks. */
static bool fit_to_ranks(const Registry *registry, const Kd__Stored *stored, Kd__Job *job)
{
    const int available = registry->options.ranks;
    Kd__Create *create = job->kind_case == KD__JOB__KIND_CREATE ? job->create : NULL;
    Options asked;
    Error ignored;
    if (options_for_matrix(job->options, &asked, &ignored) != STATUS_OK) /* validation will report it */
        return true;
    const int ranks = asked.ranks == RANKS_ALL ? available : MAX(asked.ranks, 1);
    const bool too_many = ranks > available || (create && create->n_row_ranges > (size_t)available + 1);
    if (ranks > available - MAX(asked.dense_home, 0))
        options_text_take(job->options, "dense.home", NULL, 0);
    if (too_many || stored->job)
        options_text_take(job->options, "ranks", NULL, 0);
    if (!too_many || stored->job)
        return true;
    if (create)
        create->n_row_ranges = create->n_entry_ranges = 0;
    char *options;
    if (asprintf(&options, "ranks=all %s", job->options) < 0)
        return false;
    if (job->options != protobuf_c_empty_string)
        free(job->options);
    job->options = options;
    return true;
}

static bool open_sources(Registry *registry, CatalogEntry *entry, Fault *fault)
{
    for (size_t i = 0; i < entry->stored->n_sources; i++) {
        const CatalogEntry *matrix = entry_by_id(registry->catalog, entry->account, entry->stored->sources[i]->kept);
        if (!matrix || !matrix->record)
            return refuse(fault, INPUT, "the job's matrix is no longer kept");
        if (!handle_open_as_guest(registry, &entry->operation->session, matrix->record,
                                  entry->stored->sources[i]->handle, fault))
            return false;
    }
    return true;
}

static void close_payload(void *payload, void *mapping)
{
    (void)payload;
    mapping_close(mapping);
    free(mapping);
}

/* The ranks may still read the payload after a cancelled job's reply, so the job takes ownership of the mapping. */
static bool make_request(const Registry *registry, CatalogEntry *entry, Inbound *inbound)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = KD__REQUEST__KIND_JOB;
    request.job = entry->stored->declaration;
    Mapping *own = &entry->operation->mapping, *mapping = malloc(sizeof *mapping);
    if (!mapping || !(inbound->request = message_copy(&request.base)) ||
        !fit_to_ranks(registry, entry->stored, inbound->request->job) ||
        zmq_msg_init_data(&inbound->envelope.payload, (void *)own->contents.payload,
                          (size_t)own->contents.payload_bytes, close_payload, mapping) != 0) {
        zmq_msg_init(&inbound->envelope.payload);
        free(mapping);
        return false;
    }
    *mapping = *own;
    *own = (Mapping){0};
    return true;
}

/* The checks that a stored job needs beyond those of any request. */
static bool is_replayable(const Kd__Stored *stored, Fault *fault)
{
    const Kd__Job *job = stored->declaration;
    const JobKind *kind = job_kind(job->kind_case);
    bool sound = kind && kind_creates(kind) == (stored->matrix != NULL) && !is_persistent(job);
    if (sound && kind_creates(kind) && kind->extent(job).member)
        sound = kind->extent(job).member->count == 1;
    for (size_t i = 0; i < job->n_arrays; i++)
        sound &= job->arrays[i]->place == KD__PLACE__INLINE;
    return sound || refuse(fault, PROTOCOL, "the stored job is of a kind that this daemon does not know");
}

void replay_start(Registry *registry, CatalogEntry *entry, ReplayEnd *ended)
{
    EntryOperation *operation = entry->operation;
    Session *session = &operation->session;
    LocalReply *local_reply = &operation->local_reply;
    Inbound inbound = {0};
    *session = (Session){.account = entry->account, .local_reply = local_reply};
    memcpy(session->user.name, entry->account->user, sizeof session->user.name);
    entry->state = ENTRY_REPLAYING;
    entry_recount(registry, entry);
    operation->replayed = ended;
    operation->next_replay = registry->catalog->replays;
    registry->catalog->replays = operation;
    /* job_submit counts the job again, so take back the count of the entry, or of the client's job. */
    ledger_count(registry->options.ledger, entry->account, COUNT_REQUESTS, -1);
    zmq_msg_init(&inbound.envelope.header);
    zmq_msg_init(&inbound.envelope.payload);
    local_reply->fault = NO_MEMORY;
    local_reply->detached_job = entry->stored->job ? entry->stored->id : 0;
    local_reply->runs_alone = entry->crashes > 0 || entry->shared_shortage;
    local_reply->stored = entry->listed ? entry->stored->id : 0;
    if (!is_replayable(entry->stored, &local_reply->fault) || !open_sources(registry, entry, &local_reply->fault) ||
        !make_request(registry, entry, &inbound) || !job_submit(registry, session, &inbound, &local_reply->fault))
        local_reply->is_ready = true;
    inbound_close(&inbound);
    if (session->call && entry->stored->job)
        session->call->job->arrival -= wall_clock() - entry->stored->job->accepted_time;
}

/* ---- Completion ---- */

/* Whether a failed replay is worth another attempt later. A refusal is for the number of matrices on the ranks. */
static bool may_succeed_later(const Registry *registry, const CatalogEntry *entry)
{
    const LocalReply *reply = &entry->operation->local_reply;
    if (reply->done || entry->cancelled || registry->catalog->stopping)
        return false;
    if (reply->fault.status == KD__STATUS__REFUSED)
        return ledger_attached_bytes(registry->options.ledger, NULL, MEMORY_HOST) > 0;
    return reply->shortage == SHORTAGE_CERTAIN || reply->shortage == SHORTAGE_SHARED ||
           (reply->shortage == SHORTAGE_POSSIBLE &&
            (entry->postponed_since == 0 || clock_seconds() < entry->postponed_since + POSSIBLE_SHORTAGE_SECONDS));
}

static void fail_load(Registry *registry, CatalogEntry *matrix, const Fault *fault)
{
    free(matrix->load_failure);
    if ((matrix->load_failure = malloc(sizeof *fault)))
        fault_set(matrix->load_failure, fault->status, "the kept matrix '%s' cannot be loaded: %.600s",
                  matrix->stored->matrix->name, fault->message);
    if ((matrix->load_may_succeed = may_succeed_later(registry, matrix))) {
        entry_postpone(registry, matrix, fault->message);
        return;
    }
    matrix->postponed_since = 0;
    entry_end_operation(registry, matrix);
}

static void end_replay(Registry *registry, EntryOperation *operation)
{
    CatalogEntry *entry = operation->entry;
    Session *session = &operation->session;
    ledger_count(registry->options.ledger, entry->account, COUNT_REQUESTS, 1);
    entry->shared_shortage = operation->local_reply.shortage == SHORTAGE_SHARED;
    if (entry->stored->matrix && operation->local_reply.done) {
        entry->record = LIST_FIRST(&session->handles)->record;
        entry->record->references++;
        entry->record->kept_as = entry->stored->id;
    }
    while (!LIST_EMPTY(&session->handles))
        handle_close(registry, session, LIST_FIRST(&session->handles));
    operation->replayed(registry, entry, &operation->local_reply.fault);
}

static void end_load(Registry *registry, CatalogEntry *matrix, const Fault *fault)
{
    if (!matrix->record) {
        fail_load(registry, matrix, fault);
        return;
    }
    free(matrix->load_failure);
    matrix->load_failure = NULL;
    entry_clear_crashes(registry, matrix);
    entry_end_operation(registry, matrix);
}

static void end_job(Registry *registry, CatalogEntry *job, const Fault *fault)
{
    if (may_succeed_later(registry, job))
        entry_postpone(registry, job, fault->message);
    else
        result_record(registry, job, fault);
}

/* ---- Starting ---- */

static void read_entry(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    const int error = result_reserve(operation->dir, entry); /* a copied directory may lack the reservation */
    operation->succeeded =
        (!is_shortage(error) || refuse(&operation->fault, REFUSED, "cannot store its result: %s", strerror(error))) &&
        state_dir_read(operation->dir, entry_file(entry), &entry->file, &operation->mapping, &operation->damaged,
                       &operation->fault);
    if (operation->dir->path)
        entry_close_file(entry);
}

static void finish_reading(void *context, IoTask *io_task)
{
    Registry *registry = context;
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    registry->catalog->damaged_files += operation->damaged;
    if (registry->catalog->stopping)
        entry_end_operation(registry, entry);
    else if (!operation->succeeded && operation->fault.status == KD__STATUS__REFUSED)
        entry_postpone(registry, entry, operation->fault.message);
    else if (operation->succeeded && !entry->cancelled)
        replay_start(registry, entry, entry->stored->job ? end_job : end_load);
    else if (entry->stored->job)
        result_record(registry, entry, entry->cancelled ? &CANCELLED : &operation->fault);
    else if (operation->damaged)
        entry_free(registry, entry);
    else
        fail_load(registry, entry, &operation->fault);
}

static void start_reading(Registry *registry, CatalogEntry *entry)
{
    if (clock_seconds() >= entry->next_attempt && entry_begin_operation(registry, entry))
        entry_submit_io(registry, entry, ENTRY_READING, read_entry, finish_reading);
}

bool replay_load(Registry *registry, CatalogEntry *matrix, Fault *fault)
{
    if (matrix->crashes >= MAX_CRASHES)
        return refuse(fault, INTERNAL,
                      "the daemon has crashed %d times while it loaded the kept matrix '%s', and does not try again; "
                      "remove it, and upload it again",
                      matrix->crashes, matrix->stored->matrix->name);
    if (matrix->load_failure) {
        *fault = *matrix->load_failure;
        free(matrix->load_failure);
        matrix->load_failure = NULL;
        matrix->next_attempt = 0;
        return false;
    }
    if (!matrix->record && matrix->state == ENTRY_IDLE)
        start_reading(registry, matrix);
    return true;
}

/* Starts the job once its matrices are on the ranks. */
static bool try_to_start(Registry *registry, CatalogEntry *job, Fault *fault)
{
    for (size_t i = 0; i < job->stored->n_sources; i++) {
        CatalogEntry *matrix = entry_by_id(registry->catalog, job->account, job->stored->sources[i]->kept);
        if (!matrix || !matrix->stored->matrix)
            return refuse(fault, INPUT, "the job's matrix is no longer kept: it was removed, or its file was damaged");
        if (matrix->record)
            continue;
        if (!matrix->load_may_succeed)
            return replay_load(registry, matrix, fault);
        if (matrix->state == ENTRY_IDLE)
            start_reading(registry, matrix);
        return true;
    }
    start_reading(registry, job);
    return true;
}

static bool refuse_overdue(const CatalogEntry *job, Fault *fault)
{
    return refuse(fault, TIMEOUT, "the job has not ended within its deadline of %g s", job->stored->job->deadline);
}

static bool check_and_start(Registry *registry, CatalogEntry *job, Fault *fault)
{
    const Kd__JobInfo *info = job->stored->job;
    if (job->cancelled)
        return refuse(fault, CANCELLED, "%s", CANCELLED.message);
    if (job->crashes >= MAX_CRASHES)
        return refuse(fault, INTERNAL, "the daemon has crashed %d times while it ran this job, and does not try again",
                      job->crashes);
    if (info->deadline > 0 && wall_clock() > info->accepted_time + info->deadline)
        return refuse_overdue(job, fault);
    return (registry->draining && registry->catalog->dir.path) || try_to_start(registry, job, fault);
}

void replays_schedule(Registry *registry)
{
    Fault fault;
    /* One that is not idle is first in its queue, and is checked there. */
    for (CatalogEntry *job; (job = entry_take_overdue(registry->catalog));)
        if (job->state == ENTRY_IDLE && !refuse_overdue(job, &fault))
            result_record(registry, job, &fault);
    for (Account *account = LIST_FIRST(&registry->catalog->accounts), *next; account; account = next) {
        next = LIST_NEXT(account, with_job_queue);
        CatalogEntry *job = TAILQ_FIRST(&account->job_queue);
        if (job->state == ENTRY_IDLE && !check_and_start(registry, job, &fault))
            result_record(registry, job, &fault);
    }
}

void replay_cancel(Registry *registry, CatalogEntry *job)
{
    job->cancelled = true;
    if (job->state == ENTRY_IDLE)
        result_record(registry, job, &CANCELLED);
    else if (job->state == ENTRY_REPLAYING && job->operation->session.call)
        job_abort(registry, job->operation->session.call->job, &CANCELLED);
}

void replays_finish(Registry *registry)
{
    Catalog *catalog = registry->catalog;
    for (EntryOperation **link = &catalog->replays; *link;) {
        EntryOperation *replay = *link;
        if (!replay->local_reply.is_ready) {
            link = &replay->next_replay;
            continue;
        }
        *link = replay->next_replay;
        catalog->has_changed = true;
        end_replay(registry, replay);
    }
}
