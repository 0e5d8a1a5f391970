#include "src/server/front/dispatch.h"

#include "src/server/catalog/fetch.h"
#include "src/server/catalog/requests.h"
#include "src/server/front/drain.h"
#include "src/server/front/relay.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/jobs/rendezvous.h"
#include "src/server/jobs/replies.h"
#include "src/server/monitor/journal.h"
#include "src/server/monitor/log.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    Credentials credentials;
    User user;
} Sender;

void end_session(Registry *registry, Session *session)
{
    if (session->call)
        job_leave(registry, session->call);
    while (!LIST_EMPTY(&session->handles))
        jobs_release(registry, session, LIST_FIRST(&session->handles));
    fetch_end(registry, session);
    session_remove(registry, session);
}

static bool is_still_admitted(const Registry *registry, Session *session, Fault *fault)
{
    User user;
    if (!admission_user(registry->options.admission, &session->credentials, &user, fault))
        return false;
    if (strcmp(user.name, session->user.name) != 0)
        return refuse(fault, REFUSED, "this client's key has been given to another user");
    session->user.is_admin = user.is_admin;
    return true;
}

void revalidate_sessions(Registry *registry)
{
    for (Session *session = LIST_FIRST(&registry->sessions), *next; session; session = next) {
        Fault fault;
        next = LIST_NEXT(session, in_registry);
        if (is_still_admitted(registry, session, &fault))
            continue;
        log_line("disconnected a client of %s: %s", session->user.name, fault.message);
        reply_failure(registry, session, 0, &fault);
        end_session(registry, session);
    }
}

static bool serve_hello(Registry *registry, const Sender *sender, Inbound *inbound, Fault *fault)
{
    const Peer *peer = &inbound->envelope.peer;
    Session *session = session_find(registry, peer);
    if (inbound->request->hello->protocol < WIRE_OLDEST_PROTOCOL)
        return refuse(fault, PROTOCOL, "the client speaks protocol %u, but the daemon needs %d",
                      inbound->request->hello->protocol, WIRE_OLDEST_PROTOCOL);
    const int descriptor = zmq_msg_get(&inbound->envelope.header, ZMQ_SRCFD);
    if (!unadmitted_admit(registry->options.admission->unadmitted, descriptor))
        return refuse(fault, REFUSED,
                      "the daemon has no file descriptor for another client: it has %d, and its ulimit -Hn is %d",
                      registry->clients, getdtablesize());
    if (session) /* a peer may choose its routing id, so this need not be the same client */
        end_session(registry, session);
    if (!(session = session_add(registry, peer, &sender->user, descriptor)))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a client");
    session->renews_lease = inbound->request->hello->renews_lease;
    session->credentials = sender->credentials;
    session->quick_probes = 2; /* the disconnect event may have come before the hello was read */
    reply_welcome(registry, session, inbound->request);
    return true;
}

static void cancel(Registry *registry, MemberRequest *call, const Kd__Cancel *request)
{
    Fault fault = {KD__STATUS__CANCELLED, "the call has been cancelled"};
    if (request->failure)
        fault_from_wire(&fault, request->failure);
    job_interrupt(registry, call, &fault);
}

static bool stop_or_drain(Registry *registry, Session *session, const Kd__Request *request, Fault *fault)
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

/* Chunks are checked where they are served, and a job once its group has met. */
static bool may_have_large_reply(const Kd__Request *request)
{
    const Kd__Request__KindCase kind = request->kind_case;
    return kind == KD__REQUEST__KIND_FETCH || kind == KD__REQUEST__KIND_OPEN ||
           kind == KD__REQUEST__KIND_LIST_MATRICES || kind == KD__REQUEST__KIND_LIST_JOBS;
}

/* A commit or cancel may race with its job's last reply, and a release has no reply: if the target is gone, they do
 * nothing. */
static bool serve_client(Registry *registry, Session *session, Inbound *inbound, Fault *fault)
{
    const Kd__Request *request = inbound->request;
    MemberRequest *call = session->call && session->call->request->id == request->id ? session->call : NULL;
    MatrixHandle *handle;
    if (may_have_large_reply(request) &&
        !inbound_check_backlog(request, registry->options.store, session->backlog, fault))
        return false;
    switch (request->kind_case) {
    case KD__REQUEST__KIND_JOB: return job_submit(registry, session, inbound, fault);
    case KD__REQUEST__KIND_PUT:
    case KD__REQUEST__KIND_GET: return relay_chunk(registry, session, inbound, fault);
    case KD__REQUEST__KIND_PING: reply_progress(registry, session, request->id); break;
    case KD__REQUEST__KIND_STATUS: reply_status(registry, session, request->id); break;
    case KD__REQUEST__KIND_GOODBYE: end_session(registry, session); break;
    case KD__REQUEST__KIND_STOP:
    case KD__REQUEST__KIND_DRAIN: return stop_or_drain(registry, session, request, fault);
    case KD__REQUEST__KIND_COMMIT:
        if (call)
            job_commit(registry, call);
        break;
    case KD__REQUEST__KIND_CANCEL:
        if (call)
            cancel(registry, call, request->cancel);
        break;
    case KD__REQUEST__KIND_RELEASE:
        if ((handle = session_handle(session, request->release->matrix)))
            jobs_release(registry, session, handle);
        break;
    default: return catalog_serve_request(registry, session, request, fault);
    }
    return true;
}

static bool serve_request(Registry *registry, const Sender *sender, Inbound *inbound, Fault *fault)
{
    if (registry->shutdown_fault.status) {
        *fault = registry->shutdown_fault;
        return false;
    }
    if (inbound->request->kind_case == KD__REQUEST__KIND_HELLO)
        return serve_hello(registry, sender, inbound, fault);
    Session *session = session_find(registry, &inbound->envelope.peer);
    if (inbound->request->instance == 0)
        return refuse(fault, PROTOCOL,
                      "a client must send hello first, and then the welcome's instance in each request");
    if (inbound->request->instance != registry->options.instance)
        return refuse(fault, LOST, "the daemon has restarted, and the old one's matrices are gone");
    if (session &&
        !credentials_match(&session->credentials, &sender->credentials)) { /* another client now uses its routing id */
        end_session(registry, session);
        session = NULL;
    }
    if (!session)
        return refuse(
            fault, LOST,
            "the connection to the daemon was broken or its lease ended, and this client's matrices are gone");
    session->silent_seconds = 0;
    return is_still_admitted(registry, session, fault) && drain_admits(registry, inbound->request, fault) &&
           serve_client(registry, session, inbound, fault);
}

void dispatch_request(Registry *registry, Inbound *inbound)
{
    const Admission *admission = registry->options.admission;
    const uint64_t id = inbound->request->id;
    Fault fault;
    Sender sender = {.credentials = admission_credentials(admission, &inbound->envelope.header)};
    if (sender.credentials.kind == CREDENTIALS_CLOSED)
        return;
    const bool known = admission_user(admission, &sender.credentials, &sender.user, &fault);
    const bool served = known && serve_request(registry, &sender, inbound, &fault);
    if (!served)
        send_failure(inbound->socket, &inbound->envelope.peer, id, &fault);
    if (!served || inbound->request) /* else a job or a relay owns the request */
        journal_request(known ? sender.user.name : NULL, inbound->request, served ? NULL : &fault);
}
