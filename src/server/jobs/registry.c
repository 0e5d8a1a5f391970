#include "src/server/jobs/registry.h"

#include "kernels/clock.h"
#include "src/server/rank/inbound.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *key, *name;
} OBJECT_TYPES[] = {[OBJECT_SPARSE] = {"sparse", "sparse matrix"},
                    [OBJECT_DENSE] = {"dense", "dense matrix"},
                    [OBJECT_RECTANGULAR] = {"rectangular", "sparse matrix for products"},
                    [OBJECT_OPERATOR] = {"operator", "matrix-free operator"},
                    [OBJECT_BATCH] = {"batch", "basis's result"}};

/* What a rank holds for an object outside arenas and staging areas: the structs of a system and of its preconditioners,
 * and the allocator's headers. */
enum { RANK_BYTES_PER_OBJECT = 24 << 10 };

/* A task for a release, with its command. */
static int64_t release_bytes(int end_rank)
{
    return (int64_t)(sizeof(Task) + sizeof(Command) + sizeof(int64_t) * (size_t)end_rank);
}

/* It may wait long behind a job, and meanwhile a client can cause any number of them. */
static void charge_release(const Registry *registry, const Task *task, int sign)
{
    ledger_hold(registry->options.ledger, task->account, sign * release_bytes(command_span(task->command).end), RANK_0,
                task->is_kept);
}

static void finish_eviction(void *registry, Task *task)
{
    charge_release(registry, task, -1);
    task_free(registry, task);
}

const char *object_type_name(ObjectType type) { return OBJECT_TYPES[type].name; }
const char *object_type_key(ObjectType type) { return OBJECT_TYPES[type].key; }

static int compare_peers(const void *left, const void *right)
{
    const Peer *a = left, *b = right;
    return a->size != b->size ? a->size - b->size : memcmp(a->bytes, b->bytes, a->size);
}

Session *session_find(const Registry *registry, const Peer *peer)
{
    Session *const *found = tfind(peer, &registry->index, compare_peers);
    return found ? *found : NULL;
}

Session *session_add(Registry *registry, const Peer *peer, const User *user, int descriptor)
{
    Session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (Session){*peer, .buffer_owner.id = wire_secret(), .user = *user};
    if (!(session->account = ledger_account(registry->options.ledger, user->name)) ||
        !(session->backlog = backlog_of(&registry->options.store->backlogs, user->name)) ||
        !tsearch(session, &registry->index, compare_peers)) {
        free(session);
        return NULL;
    }
    backlog_charge_to(session->backlog, registry->options.ledger, session->account);
    session->buffer_owner.account = session->account;
    buffers_add_owner(registry->options.buffers, &session->buffer_owner);
    LIST_INSERT_HEAD(&registry->sessions, session, in_registry);
    hash_insert(&registry->sessions_by_descriptor, &session->by_descriptor, (uint64_t)descriptor);
    registry->clients++;
    return session;
}

/* A client that is frozen, or whose key was revoked, does not close its buffers' connections itself. */
static void evict_buffers(Registry *registry, Session *session)
{
    const FrontOptions *options = &registry->options;
    buffers_remove_owner(options->buffers, &session->buffer_owner);
    if (!buffers_evict(options->buffers, session->buffer_owner.id))
        return;
    for (int rank = 0; rank < options->ranks; rank++) { /* one task for all would hold idle ranks behind a busy one */
        Task *task =
            task_new(&(Command){.kind = COMMAND_EVICT, .first = rank, .ranks = 1, .owner = session->buffer_owner.id});
        if (!task)
            return;
        task->account = session->account;
        task->finish = finish_eviction;
        charge_release(registry, task, 1);
        queue_add(options->queue, task);
    }
}

void session_remove(Registry *registry, Session *session)
{
    session_mark_gone(registry, session);
    LIST_REMOVE(session, in_registry);
    hash_remove(&registry->sessions_by_descriptor, &session->by_descriptor);
    evict_buffers(registry, session);
    tdelete(session, &registry->index, compare_peers);
    free(session);
}

Session *requester_session(const Registry *registry, const Requester *requester)
{
    Session *session = session_find(registry, &requester->peer);
    return session && session->buffer_owner.id == requester->owner ? session : NULL;
}

MatrixHandle *session_handle(const Session *session, uint64_t matrix)
{
    return HASH_FIND(&session->handles_by_id, matrix, MatrixHandle, by_id);
}

void session_mark_gone(Registry *registry, Session *session)
{
    registry->clients -= !session->gone;
    session->gone = true;
}

void session_note_send(Registry *registry, Session *session, int error)
{
    if (error)
        session_mark_gone(registry, session);
}

bool session_may_hold(const Registry *registry, const Session *session, int64_t bytes, Fault *fault)
{
    Error err;
    const bool is_releasing =
        registry->releases > 0 && clock_seconds() < registry->releasing_since + MAX_WAIT_FOR_RELEASE_SECONDS;
    if (session->local_reply || is_releasing ||
        ledger_check_hold(registry->options.ledger, session->account, bytes, &err) == STATUS_OK)
        return true;
    fault_from_error(fault, &err);
    return false;
}

Task *task_new(const Command *head)
{
    Task *task = calloc(1, sizeof *task);
    if (task && (task->command = command_new(head, ""))) {
        task->finish = task_free;
        return task;
    }
    free(task);
    return NULL;
}

void task_free(void *registry, Task *task)
{
    (void)registry;
    if (task)
        free(task->command);
    free(task);
}

static void finish_release(void *registry, Task *task)
{
    ((Registry *)registry)->releases--;
    charge_release(registry, task, -1);
    task_free(registry, task);
}

static void finish_unnamed_release(void *registry, Task *task)
{
    ledger_count_unnamed(((Registry *)registry)->options.ledger, task->account, -1);
    finish_release(registry, task);
}

static void queue_release(Registry *registry, const MatrixRecord *record, Task *release)
{
    release->account = record->account;
    release->is_kept = record->is_kept;
    release->finish = release == record->release && !record->is_kept ? finish_unnamed_release : finish_release;
    release_enqueue(registry, release);
}

Task *stage_new(Registry *registry, Account *account, RankSpan ranks)
{
    Task *release = task_new(&(Command){.kind = COMMAND_RELEASE,
                                        .first = ranks.first,
                                        .ranks = span_ranks(ranks),
                                        .matrix = ++registry->last_matrix_id});
    if (!release)
        return NULL;
    release->account = account;
    release->finish = finish_unnamed_release;
    ledger_count_unnamed(registry->options.ledger, account, 1);
    return release;
}

void release_enqueue(Registry *registry, Task *release)
{
    if (registry->releases++ == 0)
        registry->releasing_since = clock_seconds();
    charge_release(registry, release, 1);
    queue_add(registry->options.queue, release);
}

static void charge_record(const Registry *registry, const MatrixRecord *record, int sign)
{
    Ledger *ledger = registry->options.ledger;
    ledger_count(ledger, record->account, COUNT_MATRICES, sign);
    ledger_hold(ledger, record->account, sign * record->overhead, RANK_0, record->is_kept);
    ledger_hold(ledger, record->account, sign * RANK_BYTES_PER_OBJECT, record_span(record), record->is_kept);
}

MatrixRecord *record_new(Registry *registry, const Session *session, const MatrixShape *shape, const SystemPlan *plan,
                         int first_rank, const char *options, Fault *fault)
{
    Account *account = session->account;
    const uint64_t id = ++registry->last_matrix_id;
    const size_t offsets = 3 * sizeof(int64_t) * (size_t)(plan->ranks + 1), text = strlen(options) + 1;
    const int64_t overhead = (int64_t)(sizeof(MatrixRecord) + offsets + text) + release_bytes(first_rank + plan->ranks);
    if (!session_may_hold(registry, session, overhead + RANK_BYTES_PER_OBJECT, fault))
        return NULL;
    Task *release =
        task_new(&(Command){.kind = COMMAND_RELEASE, .first = first_rank, .ranks = plan->ranks, .matrix = id});
    MatrixRecord *record = release ? calloc(1, sizeof *record + offsets + text) : NULL;
    if (!record) {
        fault_set(fault, KD__STATUS__MEMORY, "the daemon is out of host memory for a matrix");
        task_free(registry, release);
        return NULL;
    }
    *record =
        (MatrixRecord){id, *shape, *plan, first_rank, .account = account, .first_to_leave = -1, .release = release};
    record->entry_offsets = record->offsets;
    record->vector_offsets = record->offsets + plan->ranks + 1;
    record->block_offsets = record->vector_offsets + plan->ranks + 1;
    record->options = memcpy((char *)record->offsets + offsets, options, text);
    record->is_kept = session->local_reply != NULL;
    record->overhead = overhead;
    if (!record->is_kept)
        ledger_count_unnamed(registry->options.ledger, account, 1);
    charge_record(registry, record, 1);
    TAILQ_INSERT_TAIL(&account->records, record, in_account);
    hash_insert(&registry->records, &record->by_id, id);
    return record;
}

MatrixRecord *record_find(const Registry *registry, uint64_t id)
{
    return HASH_FIND(&registry->records, id, MatrixRecord, by_id);
}

void record_release(Registry *registry, MatrixRecord *record)
{
    TAILQ_REMOVE(&record->account->records, record, in_account);
    hash_remove(&registry->records, &record->by_id);
    ledger_place(registry->options.ledger, record->placed_on, -record->placed_size);
    charge_record(registry, record, -1);
    queue_release(registry, record, record->release);
    free(record);
}

void record_unref(Registry *registry, MatrixRecord *record)
{
    if (--record->references > 0)
        return;
    registry->matrices--;
    record_release(registry, record);
}

void handle_add(Session *session, MatrixHandle *handle)
{
    LIST_INSERT_HEAD(&session->handles, handle, in_session);
    hash_insert(&session->handles_by_id, &handle->by_id, handle->id);
    handle->record->references++;
}

/* On each rank. */
static int64_t guest_bytes(const MatrixRecord *record)
{
    return (int64_t)(sizeof(MatrixHandle) + sizeof(ResidentMatrix)) + release_bytes(record_span(record).end);
}

static void charge_guest(const Registry *registry, const MatrixRecord *record, int sign)
{
    ledger_hold(registry->options.ledger, record->account, sign * guest_bytes(record), record_span(record),
                record->is_kept);
}

MatrixHandle *handle_open_as_guest(Registry *registry, Session *session, MatrixRecord *record, uint64_t id,
                                   Fault *fault)
{
    if (!session_may_hold(registry, session, guest_bytes(record), fault))
        return NULL;
    const uint64_t stage = ++registry->last_matrix_id;
    Task *release = task_new(
        &(Command){.kind = COMMAND_RELEASE, .first = record->first_rank, .ranks = record->plan.ranks, .matrix = stage});
    MatrixHandle *handle = release ? malloc(sizeof *handle) : NULL;
    if (!handle) {
        fault_set(fault, KD__STATUS__MEMORY, "the daemon is out of host memory for a handle");
        task_free(registry, release);
        return NULL;
    }
    const Membership alone = {.count = 1, .rows = {0, record->shape.rows}, .entries = {0, record->shape.entries}};
    *handle = (MatrixHandle){.record = record, .membership = alone, .id = id ? id : stage, .guest_release = release};
    handle_add(session, handle);
    charge_guest(registry, record, 1);
    return handle;
}

void handle_close(Registry *registry, Session *session, MatrixHandle *handle)
{
    LIST_REMOVE(handle, in_session);
    hash_remove(&session->handles_by_id, &handle->by_id);
    if (handle->guest_release) {
        charge_guest(registry, handle->record, -1);
        queue_release(registry, handle->record, handle->guest_release);
    }
    record_unref(registry, handle->record);
    free(handle);
}
