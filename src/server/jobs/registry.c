#include "src/server/jobs/registry.h"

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
    *session = (Session){*peer, registry->sessions, descriptor, .lender.owner = wire_secret(), .user = *user};
    if (!(session->account = ledger_account(registry->options.ledger, user->name)) ||
        !tsearch(session, &registry->index, compare_peers)) {
        free(session);
        return NULL;
    }
    session->lender.account = session->account;
    buffers_admit(registry->options.buffers, &session->lender);
    return registry->sessions = session;
}

/* A client that is frozen, or has lost its key, still holds them out to every rank. */
static void take_buffers_away(Registry *registry, const Session *session)
{
    const FrontOptions *options = &registry->options;
    buffers_dismiss(options->buffers, &session->lender);
    if (!buffers_evict(options->buffers, session->lender.owner))
        return;
    Task *task = task_new(&(Order){.kind = ORDER_EVICT, .ranks = options->ranks, .owner = session->lender.owner});
    if (!task)
        return;
    task->account = session->account;
    queue_add(options->queue, task);
}

void session_remove(Registry *registry, Session *session)
{
    Session **link = &registry->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    take_buffers_away(registry, session);
    tdelete(session, &registry->index, compare_peers);
    free(session);
}

Session *asker_session(const Registry *registry, const Asker *asker)
{
    Session *session = session_find(registry, &asker->peer);
    return session && session->lender.owner == asker->owner ? session : NULL;
}

Hold *session_hold(const Session *session, uint64_t matrix)
{
    Hold *hold = session->holds;
    while (hold && hold->handle != matrix)
        hold = hold->next;
    return hold;
}

void session_note_send(Session *session, int error) { session->gone |= error != 0; }

Task *task_new(const Order *head)
{
    Task *task = calloc(1, sizeof *task);
    if (task && (task->order = order_new(head, ""))) {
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
        free(task->order);
    free(task);
}

static void finish_release(void *registry, Task *task)
{
    ((Registry *)registry)->releases--;
    task_free(registry, task);
}

static void queue_release(Registry *registry, Account *account, Task *release)
{
    release->account = account;
    release->finish = finish_release;
    registry->releases++;
    queue_add(registry->options.queue, release);
}

Record *record_new(Registry *registry, Account *account, const MatrixShape *shape, const SystemPlan *plan,
                   const char *options)
{
    const uint64_t id = ++registry->last_matrix_id;
    const size_t offsets = 3 * sizeof(int64_t) * (size_t)(plan->ranks + 1), text = strlen(options) + 1;
    Task *release = task_new(&(Order){.kind = ORDER_RELEASE, .ranks = plan->ranks, .matrix = id});
    Record *record = release ? calloc(1, sizeof *record + offsets + text) : NULL;
    if (!record) {
        task_free(registry, release);
        return NULL;
    }
    *record = (Record){
        id, *shape, *plan, .account = account, .next = registry->records, .first_to_leave = -1, .release = release};
    record->entry_offsets = record->offsets;
    record->vector_offsets = record->offsets + plan->ranks + 1;
    record->block_offsets = record->vector_offsets + plan->ranks + 1;
    record->options = memcpy((char *)record->offsets + offsets, options, text);
    ledger_count(registry->options.ledger, account, COUNT_MATRICES, 1);
    return registry->records = record;
}

void record_release(Registry *registry, Record *record)
{
    Record **link = &registry->records;
    while (*link != record)
        link = &(*link)->next;
    *link = record->next;
    ledger_count(registry->options.ledger, record->account, COUNT_MATRICES, -1);
    queue_release(registry, record->account, record->release);
    free(record);
}

void record_let_go(Registry *registry, Record *record)
{
    if (--record->holders > 0)
        return;
    registry->matrices--;
    record_release(registry, record);
}

Hold *hold_as_guest(Registry *registry, Session *session, Record *record)
{
    const uint64_t stage = ++registry->last_matrix_id;
    Task *release = task_new(&(Order){.kind = ORDER_RELEASE, .ranks = record->plan.ranks, .matrix = stage});
    Hold *hold = release ? malloc(sizeof *hold) : NULL;
    if (!hold) {
        task_free(registry, release);
        return NULL;
    }
    const Membership alone = {.count = 1, .rows = {0, record->shape.rows}, .entries = {0, record->shape.entries}};
    *hold = (Hold){session->holds, record, alone, .handle = stage, .guest_release = release};
    record->holders++;
    return session->holds = hold;
}

void hold_drop(Registry *registry, Session *session, Hold *hold)
{
    Hold **link = &session->holds;
    while (*link != hold)
        link = &(*link)->next;
    *link = hold->next;
    if (hold->guest_release)
        queue_release(registry, hold->record->account, hold->guest_release);
    record_let_go(registry, hold->record);
    free(hold);
}
