#include "src/system/lockstep.h"

#include "src/base/coroutine.h"
#include "src/base/platform.h"

/* In the order in which they are served. The preconditioner comes last, so that members which are out of step, say for
 * a recomputed residual, meet again at the most costly call. */
typedef enum { WANTS_START, WANTS_WAIT, WANTS_PRODUCT, WANTS_PRECONDITIONER, HAS_ENDED } Want;

typedef struct {
    Coroutine *coroutine;
    Want want;
    const double *in;
    double *out;
    bool has_stalled;
} Member;

struct Lockstep {
    Matrix *a;
    Precond *pc;
    LockstepBody body;
    void *context;
    Member members[MAX_BATCH];
    int count, unfinished, running;
    bool keeps_turn;
    Error failure;
};

static void serve(const Lockstep *lockstep, Want want, const Batch *batch)
{
    Backend *backend = lockstep->a->backend;
    if (want == WANTS_WAIT)
        backend->ops->wait(backend);
    else if (want == WANTS_PRODUCT)
        matrix_apply_batch(lockstep->a, batch);
    else if (want == WANTS_PRECONDITIONER)
        precond_apply_batch(lockstep->pc, batch);
}

static void ask(Lockstep *lockstep, Want want, const double *in, double *out)
{
    if (lockstep->keeps_turn || lockstep_is_last(lockstep) || lockstep->failure.status != STATUS_OK) {
        serve(lockstep, want, &(Batch){1, {in}, {out}});
        return;
    }
    Member *member = &lockstep->members[lockstep->running];
    member->want = want;
    member->in = in;
    member->out = out;
    coroutine_yield(member->coroutine);
}

void lockstep_multiply(Lockstep *lockstep, const double *x, double *y) { ask(lockstep, WANTS_PRODUCT, x, y); }
void lockstep_precondition(Lockstep *lockstep, const double *r, double *z)
{
    ask(lockstep, WANTS_PRECONDITIONER, r, z);
}
void lockstep_wait(Lockstep *lockstep) { ask(lockstep, WANTS_WAIT, NULL, NULL); }

bool lockstep_stalled(Lockstep *lockstep)
{
    if (precond_stalled(lockstep->pc))
        for (int m = 0; m < lockstep->count; m++)
            lockstep->members[m].has_stalled = true;
    Member *member = &lockstep->members[lockstep->running];
    const bool has_stalled = member->has_stalled;
    member->has_stalled = false;
    return has_stalled;
}

bool lockstep_is_last(const Lockstep *lockstep) { return lockstep->unfinished == 1; }

void lockstep_keep_turn(Lockstep *lockstep, bool on)
{
    if (lockstep)
        lockstep->keeps_turn = on;
}

static void run_member(void *context)
{
    Lockstep *lockstep = context;
    const int member = lockstep->running;
    Error err = {0};
    if (lockstep->body(lockstep->context, lockstep, member, &err) != STATUS_OK && lockstep->failure.status == STATUS_OK)
        lockstep->failure = err;
    lockstep->members[member].want = HAS_ENDED;
    lockstep->unfinished--;
}

/* A failed back end skips work for every member, but only one of them learns of it. So all must fail. */
static void resume(Lockstep *lockstep, int member)
{
    Backend *backend = lockstep->a->backend;
    const bool must_fail = lockstep->failure.status != STATUS_OK;
    if (must_fail)
        backend_fail(backend, BACKEND_CANCELLED, "another right-hand side has failed");
    lockstep->running = member;
    coroutine_resume(lockstep->members[member].coroutine);
    if (must_fail)
        backend_status(backend, &(Error){0});
}

static void take_turn(Lockstep *lockstep)
{
    Want want = HAS_ENDED;
    for (int m = 0; m < lockstep->count; m++)
        want = lockstep->members[m].want < want ? lockstep->members[m].want : want;
    Batch batch = {0};
    int served[MAX_BATCH];
    for (int m = 0; m < lockstep->count; m++)
        if (lockstep->members[m].want == want) {
            batch.in[batch.count] = lockstep->members[m].in;
            batch.out[batch.count] = lockstep->members[m].out;
            served[batch.count++] = m;
        }
    serve(lockstep, want, &batch);
    for (int k = 0; k < batch.count; k++)
        resume(lockstep, served[k]);
}

Status lockstep_run(Matrix *a, Precond *pc, int members, LockstepBody body, void *context, Error *err)
{
    Status rc = STATUS_OK;
    Lockstep lockstep = {.a = a, .pc = pc, .body = body, .context = context, .count = members, .unfinished = members};
    for (int m = 0; m < members; m++)
        if (!(lockstep.members[m].coroutine = coroutine_create(run_member, &lockstep)))
            rc = fail(err, STATUS_NO_MEMORY, "out of host memory for a stack");
    TRY(team_agree(a->team, rc, err));
    while (lockstep.unfinished)
        take_turn(&lockstep);
    if (lockstep.failure.status != STATUS_OK)
        rc = (*err = lockstep.failure).status;
done:
    for (int m = 0; m < members; m++)
        coroutine_destroy(lockstep.members[m].coroutine);
    return rc;
}
