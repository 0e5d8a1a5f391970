#include "src/server/front/dispatch.h"

#include "src/server/front/drain.h"
#include "src/server/front/relay.h"
#include "src/server/jobs/course.h"
#include "src/server/jobs/gathering.h"
#include "src/server/jobs/replies.h"
#include "src/server/monitor/journal.h"
#include "src/server/monitor/log.h"
#include "src/server/shelf/desk.h"
#include "src/server/shelf/fetch.h"

#include <string.h>

typedef struct {
    Proof proof;
    User user;
} Sender;

void end_session(Registry *registry, Session *session)
{
    if (session->call)
        job_leave(registry, session->call);
    while (session->holds)
        jobs_release(registry, session, session->holds);
    fetch_end(registry, session);
    session_remove(registry, session);
}

static bool is_still_admitted(const Registry *registry, Session *session, Fault *fault)
{
    User user;
    if (!admission_user(registry->options.admission, &session->proof, &user, fault))
        return false;
    if (strcmp(user.name, session->user.name) != 0)
        return refuse(fault, REFUSED, "this client's key has been given to another user");
    session->user.is_admin = user.is_admin;
    return true;
}

void review_sessions(Registry *registry)
{
    for (Session *session = registry->sessions, *next; session; session = next) {
        Fault fault;
        next = session->next;
        if (is_still_admitted(registry, session, &fault))
            continue;
        log_line("disconnected a client of %s: %s", session->user.name, fault.message);
        reply_failure(registry, session, 0, &fault);
        end_session(registry, session);
    }
}

static bool greet(Registry *registry, const Sender *sender, Inbound *inbound, Fault *fault)
{
    const Peer *peer = &inbound->envelope.peer;
    Session *session = session_find(registry, peer);
    if (inbound->request->hello->protocol < WIRE_PROTOCOL)
        return refuse(fault, PROTOCOL, "the client speaks protocol %u, but the daemon needs %d",
                      inbound->request->hello->protocol, WIRE_PROTOCOL);
    if (session) /* a peer may choose its routing id, so this need not be the same client */
        end_session(registry, session);
    if (!(session = session_add(registry, peer, &sender->user, zmq_msg_get(&inbound->envelope.header, ZMQ_SRCFD))))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a client");
    session->renews_lease = inbound->request->hello->renews_lease;
    session->proof = sender->proof;
    session->quick_probes = 2; /* its break may have been reported before its greeting was read */
    reply_welcome(registry, session, inbound->request->id);
    return true;
}

static void cancel(Registry *registry, Call *call, const Kd__Cancel *request)
{
    Fault fault = {KD__STATUS__CANCELLED, "the call has been cancelled"};
    if (request->failure)
        fault_from_wire(&fault, request->failure);
    job_interrupt(registry, call, &fault);
}

static bool wind_up(Registry *registry, Session *session, const Kd__Request *request, Fault *fault)
{
    const bool at_once = request->kind_case == KD__REQUEST__KIND_STOP;
    if (!session->user.is_admin)
        return refuse(fault, REFUSED, "only an administrator may %s the daemon, and %s is not one",
                      at_once ? "stop" : "drain", session->user.name);
    reply_stopping(registry, session, request->id);
    if (at_once)
        registry->asked_to_stop = true;
    else
        drain_begin(registry, "a client has asked for it");
    return true;
}

/* A commit or cancel may cross its job's last reply, and a release needs none: with no subject, they do nothing. */
static bool serve_client(Registry *registry, Session *session, Inbound *inbound, Fault *fault)
{
    const Kd__Request *request = inbound->request;
    Call *call = session->call && session->call->request->id == request->id ? session->call : NULL;
    Hold *hold;
    switch (request->kind_case) {
    case KD__REQUEST__KIND_JOB: return job_submit(registry, session, inbound, fault);
    case KD__REQUEST__KIND_PUT:
    case KD__REQUEST__KIND_GET: return relay_chunk(registry, session, inbound, fault);
    case KD__REQUEST__KIND_PING: reply_progress(registry, session, request->id); break;
    case KD__REQUEST__KIND_STATUS: reply_status(registry, session, request->id); break;
    case KD__REQUEST__KIND_GOODBYE: end_session(registry, session); break;
    case KD__REQUEST__KIND_STOP:
    case KD__REQUEST__KIND_DRAIN: return wind_up(registry, session, request, fault);
    case KD__REQUEST__KIND_COMMIT:
        if (call)
            job_commit(registry, call);
        break;
    case KD__REQUEST__KIND_CANCEL:
        if (call)
            cancel(registry, call, request->cancel);
        break;
    case KD__REQUEST__KIND_RELEASE:
        if ((hold = session_hold(session, request->release->matrix)))
            jobs_release(registry, session, hold);
        break;
    default: return desk_serve(registry, session, request, fault);
    }
    return true;
}

static bool serve_request(Registry *registry, const Sender *sender, Inbound *inbound, Fault *fault)
{
    if (registry->farewell.status) {
        *fault = registry->farewell;
        return false;
    }
    if (inbound->request->kind_case == KD__REQUEST__KIND_HELLO)
        return greet(registry, sender, inbound, fault);
    Session *session = session_find(registry, &inbound->envelope.peer);
    if (inbound->request->instance == 0)
        return refuse(fault, PROTOCOL, "a client says hello first, and then names the welcome's instance");
    if (inbound->request->instance != registry->options.instance)
        return refuse(fault, LOST, "the daemon has restarted, and the old one's matrices are gone");
    if (session && !proofs_match(&session->proof, &sender->proof)) { /* its routing id has been taken over */
        end_session(registry, session);
        session = NULL;
    }
    if (!session)
        return refuse(
            fault, LOST,
            "the connection to the daemon was broken or its lease ended, and this client's matrices are gone");
    session->silence = 0;
    return is_still_admitted(registry, session, fault) && drain_admits(registry, inbound->request, fault) &&
           serve_client(registry, session, inbound, fault);
}

void dispatch_request(Registry *registry, Inbound *inbound)
{
    const Admission *admission = registry->options.admission;
    const uint64_t id = inbound->request->id;
    Fault fault;
    Sender sender = {.proof = admission_proof(admission, &inbound->envelope.header)};
    if (sender.proof.kind == PROOF_CLOSED)
        return;
    const bool known = admission_user(admission, &sender.proof, &sender.user, &fault);
    const bool served = known && serve_request(registry, &sender, inbound, &fault);
    if (!served)
        send_failure(inbound->socket, &inbound->envelope.peer, id, &fault);
    if (!served || inbound->request) /* else a job or a relay has taken it over */
        journal_request(known ? sender.user.name : NULL, inbound->request, served ? NULL : &fault);
}
