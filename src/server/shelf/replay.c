#include "src/server/shelf/replay.h"

#include "proto/options_text.h"
#include "src/base/clock.h"
#include "src/server/jobs/course.h"
#include "src/server/jobs/gathering.h"
#include "src/server/jobs/kind.h"
#include "src/server/shelf/result.h"
#include "src/system/options.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* One crash may be another's fault. systemd's unit gives up after five starts. */
enum { MAX_CRASHES = 3 };

static const double READ_RETRY_SECONDS = 1;
static const Fault CANCELLED = {KD__STATUS__CANCELLED, "the job has been cancelled"};
static const Fault NO_MEMORY = {KD__STATUS__MEMORY, "the daemon is out of host memory for a job"};

/* ---- Handing a stored job in ---- */

/* A matrix that asked for more ranks than there now are takes them all, and one whose home has gone is given another.
 * A job's ranks are its matrix's anyway. */
static bool fit_to_ranks(const Registry *registry, const Kd__Stored *stored, Kd__Job *job)
{
    const int available = registry->options.ranks;
    Kd__Create *create = job->kind_case == KD__JOB__KIND_CREATE ? job->create : NULL;
    Options asked;
    Error ignored;
    if (options_for_matrix(job->options, &asked, &ignored) != STATUS_OK) /* the declaration will say why */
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

static bool hold_sources(Registry *registry, Item *item, Fault *fault)
{
    for (size_t i = 0; i < item->stored->n_sources; i++) {
        const Item *matrix = item_by_id(registry->shelf, item->account, item->stored->sources[i]->kept);
        if (!matrix || !matrix->record)
            return refuse(fault, INPUT, "the job's matrix is no longer kept");
        Hold *hold = hold_as_guest(registry, &item->activity->session, matrix->record);
        if (!hold)
            return refuse(fault, MEMORY, "%s", NO_MEMORY.message);
        hold->handle = item->stored->sources[i]->handle;
    }
    return true;
}

static void close_payload(void *payload, void *mapping)
{
    (void)payload;
    mapping_close(mapping);
    free(mapping);
}

/* The ranks may read the payload after a cancelled job has been answered, so the job takes the mapping over. */
static bool make_request(const Registry *registry, Item *item, Inbound *inbound)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = KD__REQUEST__KIND_JOB;
    request.job = item->stored->declaration;
    Mapping *own = &item->activity->mapping, *mapping = malloc(sizeof *mapping);
    if (!mapping || !(inbound->request = message_copy(&request.base)) ||
        !fit_to_ranks(registry, item->stored, inbound->request->job) ||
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

/* A file is checked like a request, but for the rules that only the shelf has. */
static bool is_replayable(const Kd__Stored *stored, Fault *fault)
{
    const Kd__Job *job = stored->declaration;
    const JobKind *kind = job_kind(job->kind_case);
    bool sound = kind && kind_creates(kind) == (stored->matrix != NULL) && !is_for_the_shelf(job);
    if (sound && kind_creates(kind) && kind->extent(job).member)
        sound = kind->extent(job).member->count == 1;
    for (size_t i = 0; i < job->n_arrays; i++)
        sound &= job->arrays[i]->place == KD__PLACE__INLINE;
    return sound || refuse(fault, PROTOCOL, "the stored job is of a kind that this daemon does not know");
}

void replay_start(Registry *registry, Item *item, ReplayEnd *ended)
{
    Activity *activity = item->activity;
    Session *session = &activity->session;
    Mailbox *mailbox = &activity->mailbox;
    Inbound inbound = {0};
    *session = (Session){.account = item->account, .mailbox = mailbox};
    memcpy(session->user.name, item->account->user, sizeof session->user.name);
    item->step = STEP_REPLAYING;
    activity->replayed = ended;
    activity->next_replay = registry->shelf->replays;
    registry->shelf->replays = activity;
    /* The job that is handed in counts in place of the item, or of the client's. */
    ledger_count(registry->options.ledger, item->account, COUNT_REQUESTS, -1);
    zmq_msg_init(&inbound.envelope.header);
    zmq_msg_init(&inbound.envelope.payload);
    mailbox->fault = NO_MEMORY;
    mailbox->detached_job = item->stored->job ? item->stored->id : 0;
    mailbox->stored = item->listed ? item->stored->id : 0;
    if (!is_replayable(item->stored, &mailbox->fault) || !hold_sources(registry, item, &mailbox->fault) ||
        !make_request(registry, item, &inbound) || !job_submit(registry, session, &inbound, &mailbox->fault))
        mailbox->is_full = true;
    inbound_close(&inbound);
    if (session->call && item->stored->job)
        session->call->job->arrival -= wall_clock() - item->stored->job->accepted_time;
}

/* ---- Its end ---- */

static void fail_load(Registry *registry, Item *matrix, const Fault *fault)
{
    free(matrix->load_failure);
    if ((matrix->load_failure = malloc(sizeof *fault)))
        fault_set(matrix->load_failure, fault->status, "the kept matrix '%s' cannot be loaded: %.600s",
                  matrix->stored->matrix->name, fault->message);
    item_rest(registry, matrix);
}

static void end_replay(Registry *registry, Activity *activity)
{
    Item *item = activity->item;
    Session *session = &activity->session;
    ledger_count(registry->options.ledger, item->account, COUNT_REQUESTS, 1);
    if (item->stored->matrix && activity->mailbox.done) {
        item->record = session->holds->record;
        item->record->holders++;
        item->record->kept_as = item->stored->id;
    }
    while (session->holds)
        hold_drop(registry, session, session->holds);
    activity->replayed(registry, item, &activity->mailbox.fault);
}

static void end_load(Registry *registry, Item *matrix, const Fault *fault)
{
    if (!matrix->record) {
        fail_load(registry, matrix, fault);
        return;
    }
    item_forget_crashes(registry, matrix);
    item_rest(registry, matrix);
}

/* ---- Starting ---- */

static void read_item(Errand *errand)
{
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    activity->succeeded = folder_read(activity->folder, item_file(item), &item->file, &activity->mapping,
                                      &activity->damaged, &activity->fault);
    if (activity->folder->path)
        item_close_file(item);
}

static void finish_reading(void *context, Errand *errand)
{
    Registry *registry = context;
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    registry->shelf->damaged_files += activity->damaged;
    const bool is_postponed = !activity->succeeded && activity->fault.status == KD__STATUS__REFUSED;
    if (is_postponed)
        registry->shelf->next_read = clock_seconds() + READ_RETRY_SECONDS;
    if (registry->shelf->stopping || is_postponed)
        item_rest(registry, item);
    else if (activity->succeeded && !item->cancelled)
        replay_start(registry, item, item->stored->job ? result_record : end_load);
    else if (item->stored->job)
        result_record(registry, item, item->cancelled ? &CANCELLED : &activity->fault);
    else if (activity->damaged)
        item_free(registry, item);
    else
        fail_load(registry, item, &activity->fault);
}

static void start_reading(Registry *registry, Item *item)
{
    if (clock_seconds() >= registry->shelf->next_read && item_begin(registry, item))
        item_send_errand(registry, item, STEP_READING, read_item, finish_reading);
}

bool replay_load(Registry *registry, Item *matrix, Fault *fault)
{
    if (matrix->crashes >= MAX_CRASHES)
        return refuse(fault, INTERNAL,
                      "the daemon has crashed %d times while it loaded the kept matrix '%s', and does not try again; "
                      "remove it, and upload it anew",
                      matrix->crashes, matrix->stored->matrix->name);
    if (matrix->load_failure) {
        *fault = *matrix->load_failure;
        free(matrix->load_failure);
        matrix->load_failure = NULL;
        return false;
    }
    if (!matrix->record && matrix->step == STEP_IDLE)
        start_reading(registry, matrix);
    return true;
}

/* Starts the job once its matrices are on the ranks. */
static bool try_to_start(Registry *registry, Item *job, Fault *fault)
{
    for (size_t i = 0; i < job->stored->n_sources; i++) {
        Item *matrix = item_by_id(registry->shelf, job->account, job->stored->sources[i]->kept);
        if (!matrix || !matrix->stored->matrix)
            return refuse(fault, INPUT, "the job's matrix is no longer kept: it was removed, or its file was damaged");
        if (!matrix->record)
            return replay_load(registry, matrix, fault);
    }
    start_reading(registry, job);
    return true;
}

static bool not_cancelled(Registry *registry, Item *job, bool has_turn, double now, Fault *fault)
{
    const Kd__JobInfo *info = job->stored->job;
    if (job->cancelled)
        return refuse(fault, CANCELLED, "%s", CANCELLED.message);
    if (job->crashes >= MAX_CRASHES)
        return refuse(fault, INTERNAL, "the daemon has crashed %d times while it ran this job, and does not try again",
                      job->crashes);
    if (info->deadline > 0 && now > info->accepted_time + info->deadline)
        return refuse(fault, TIMEOUT, "the job has not ended within its deadline of %g s", info->deadline);
    return !has_turn || (registry->draining && registry->shelf->folder.path) || try_to_start(registry, job, fault);
}

void replays_schedule(Registry *registry)
{
    Shelf *shelf = registry->shelf;
    const double now = wall_clock();
    shelf->scans++;
    registry->waiting_on_shelf = 0;
    for (Item *item = shelf->items; item; item = item->next) {
        Fault fault;
        if (!item_awaits_its_run(item) || item->step == STEP_WRITING)
            continue;
        const bool has_turn = item->account->last_scan != shelf->scans;
        item->account->last_scan = shelf->scans;
        if (item->step == STEP_IDLE && !not_cancelled(registry, item, has_turn, now, &fault))
            result_record(registry, item, &fault);
        registry->waiting_on_shelf += item->step == STEP_IDLE || item->step == STEP_READING;
    }
}

void replay_cancel(Registry *registry, Item *job)
{
    job->cancelled = true;
    registry->shelf->has_news = true;
    if (job->step == STEP_REPLAYING && job->activity->session.call)
        job_abort(registry, job->activity->session.call->job, &CANCELLED);
}

void replays_finish(Registry *registry)
{
    Shelf *shelf = registry->shelf;
    for (Activity **link = &shelf->replays; *link;) {
        Activity *replay = *link;
        if (!replay->mailbox.is_full) {
            link = &replay->next_replay;
            continue;
        }
        *link = replay->next_replay;
        shelf->has_news = true;
        end_replay(registry, replay);
    }
}
