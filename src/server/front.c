#include "src/server/front.h"

#include "src/base/clock.h"
#include "src/server/listener.h"
#include "src/server/log.h"
#include "src/server/overdue.h"
#include "src/server/relay.h"
#include "src/server/replies.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const double TICK_SECONDS = 0.1, SLOW_PROBE_SECONDS = 60, KEEP_ALIVE_SECONDS = 120, STOP_PATIENCE_SECONDS = 5;
enum { QUICK_PROBES = 20, LAST_REPLIES_MILLISECONDS = 500 };

struct Front {
    Registry registry;
    void *context, *watch;
    Address addresses[MOST_ADDRESSES];
    int bound_count;
    pthread_t thread;
    bool thread_runs;
    double next_tick, next_slow_probe;
    Task *stop_task;      /* NULL once it is in the queue */
    double stop_deadline; /* 0 until then */
    Fault farewell;
    bool stopped;
};

static atomic_int signalled;

static void note_signal(int number) { signalled = number; }

/* ---- Clients that leave, and the daemon's own end ---- */

static void end_session(Registry *registry, Session *session)
{
    if (session->call)
        job_leave(registry, session->call);
    while (session->holds)
        jobs_release(registry, session, session->holds);
    session_remove(registry, session);
}

static void begin_stop(Front *front, const char *cause)
{
    Registry *registry = &front->registry;
    if (!front->stop_task)
        return;
    log_line("stopping: %s", cause);
    fault_set(&front->farewell, KD__STATUS__LOST, "the daemon is stopping: %s", cause);
    while (front->bound_count > 0)
        listener_unlink(&front->addresses[--front->bound_count]);
    for (Session *session = registry->sessions; session; session = session->next)
        if (session->call)
            job_abort(registry, session->call->job, &front->farewell);
    while (registry->sessions)
        end_session(registry, registry->sessions);
    queue_add(registry->options.queue, front->stop_task);
    front->stop_task = NULL;
    front->stop_deadline = clock_seconds() + STOP_PATIENCE_SECONDS;
}

/* The monitor names a broken connection by its descriptor, which may have been reused since: only a failed send
 * proves that a client has gone. A client that is merely silent keeps its matrices. */
static void note_breaks(Front *front)
{
    for (int descriptor; wire_next_break(front->watch, &descriptor);)
        for (Session *session = front->registry.sessions; session; session = session->next)
            if (session->descriptor == descriptor)
                session->quick_probes = QUICK_PROBES;
}

static double lease_of(const Front *front)
{
    const double seconds = front->registry.options.flags->limits.lease_seconds;
    return seconds > 0 ? seconds : INFINITY;
}

static void tick(Front *front, double now)
{
    Registry *registry = &front->registry;
    const bool probe_all = now > front->next_slow_probe;
    front->next_tick = now + TICK_SECONDS;
    if (probe_all)
        front->next_slow_probe = now + fmin(SLOW_PROBE_SECONDS, lease_of(front) / 2);
    overdue_check(registry);
    for (Session *session = registry->sessions, *next; session; session = next) {
        next = session->next;
        if (probe_all || session->quick_probes > 0)
            send_probe(registry, session);
        session->quick_probes -= session->quick_probes > 0;
        if (session->gone)
            end_session(registry, session);
    }
    jobs_expire(registry);
    if (front->stop_deadline > 0 && now > front->stop_deadline) {
        log_line("the ranks are still in a step that cannot be interrupted; ending without them");
        _exit(EXIT_FAILURE);
    }
}

/* ---- Requests ---- */

static bool greet(Registry *registry, Inbound *inbound, Fault *fault)
{
    const Peer *peer = &inbound->envelope.peer;
    Session *session = session_find(registry, peer);
    if (inbound->request->hello->protocol < WIRE_PROTOCOL)
        return refuse(fault, PROTOCOL, "the client speaks protocol %u, but the daemon needs %d",
                      inbound->request->hello->protocol, WIRE_PROTOCOL);
    if (session) /* a peer may choose its routing id, so this need not be the same client */
        end_session(registry, session);
    if (!(session = session_add(registry, peer, &ANONYMOUS_USER, zmq_msg_get(&inbound->envelope.header, ZMQ_SRCFD))))
        return refuse(fault, MEMORY, "the daemon is out of host memory for a client");
    session->renews_lease = inbound->request->hello->renews_lease;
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

/* A commit or cancel may cross its job's last reply, and a release needs none: with no subject, they do nothing. */
static bool serve_client(Front *front, Session *session, Inbound *inbound, Fault *fault)
{
    Registry *registry = &front->registry;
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
        reply_stopping(registry, session, request->id);
        begin_stop(front, "a client has asked for it");
        break;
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
    default: return refuse(fault, PROTOCOL, "the daemon does not serve this kind of request");
    }
    return true;
}

static bool serve_request(Front *front, Inbound *inbound, Fault *fault)
{
    Registry *registry = &front->registry;
    if (!front->stop_task) {
        *fault = front->farewell;
        return false;
    }
    if (inbound->request->kind_case == KD__REQUEST__KIND_HELLO)
        return greet(registry, inbound, fault);
    Session *session = session_find(registry, &inbound->envelope.peer);
    if (inbound->request->instance == 0)
        return refuse(fault, PROTOCOL, "a client says hello first, and then names the welcome's instance");
    if (inbound->request->instance != registry->options.instance)
        return refuse(fault, LOST, "the daemon has restarted, and the old one's matrices are gone");
    if (!session)
        return refuse(
            fault, LOST,
            "the connection to the daemon was broken or its lease ended, and this client's matrices are gone");
    session->silence = 0;
    return serve_client(front, session, inbound, fault);
}

static void read_request(Front *front)
{
    Inbound inbound;
    Fault fault;
    if (!inbound_receive(front->registry.socket, &inbound))
        return;
    const uint64_t id = inbound.request ? inbound.request->id : 0;
    if (inbound.request && !serve_request(front, &inbound, &fault))
        send_failure(inbound.socket, &inbound.envelope.peer, id, &fault);
    inbound_close(&inbound);
}

static void finish_tasks(Front *front)
{
    for (Task *task; (task = queue_take_finished(front->registry.options.queue));) {
        front->stopped |= task->order->kind == ORDER_STOP;
        front->registry.device_bytes = task->device_bytes;
        task->finish(&front->registry, task);
    }
}

static bool input_has_ended(void)
{
    char ignored[256];
    const ssize_t count = read(STDIN_FILENO, ignored, sizeof ignored);
    return count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
}

static void *serve(void *argument)
{
    Front *front = argument;
    const FrontOptions *options = &front->registry.options;
    enum { REQUESTS, BREAKS, TASKS, INPUT };
    zmq_pollitem_t items[] = {[REQUESTS] = {.socket = front->registry.socket, .events = ZMQ_POLLIN},
                              [BREAKS] = {.socket = front->watch, .events = ZMQ_POLLIN},
                              [TASKS] = {.fd = options->queue->finished_signal, .events = ZMQ_POLLIN},
                              [INPUT] = {.fd = STDIN_FILENO, .events = ZMQ_POLLIN}};
    while (!front->stopped) {
        const bool watches_input = options->flags->stop_on_eof && front->stop_task;
        if (zmq_poll(items, INPUT + watches_input, (long)(1e3 * TICK_SECONDS)) < 0)
            continue;
        if (items[TASKS].revents)
            finish_tasks(front);
        if (items[REQUESTS].revents)
            read_request(front);
        if (items[BREAKS].revents)
            note_breaks(front);
        if (watches_input && items[INPUT].revents && input_has_ended())
            begin_stop(front, "standard input has ended");
        if (signalled)
            begin_stop(front,
                       signalled == SIGTERM ? "it was terminated, or one of its ranks has died" : "it was signalled");
        const double now = clock_seconds();
        if (now >= front->next_tick)
            tick(front, now);
    }
    return NULL;
}

/* ---- Start and end ---- */

static Status open_sockets(Front *front, Error *err)
{
    const Flags *flags = front->registry.options.flags;
    front->context = zmq_ctx_new();
    void *socket = front->registry.socket = wire_socket(front->context, ZMQ_ROUTER);
    if (!(front->watch = wire_watch(front->context, socket)))
        return fail(err, STATUS_INTERNAL, "cannot create a socket: %m");
    wire_set_option(socket, ZMQ_LINGER, LAST_REPLIES_MILLISECONDS);
    /* A host that acknowledges no probe for a whole lease has vanished, whether or not its client would renew. A longer
     * limit would only delay the keep-alives' verdict. */
    if (lease_of(front) < KEEP_ALIVE_SECONDS)
        wire_set_option(socket, ZMQ_TCP_MAXRT, (int)ceil(1e3 * lease_of(front)));
    for (; front->bound_count < flags->listen.count; front->bound_count++) {
        front->addresses[front->bound_count] = flags->listen.items[front->bound_count];
        if (listener_bind(socket, &front->addresses[front->bound_count], err) != STATUS_OK)
            return err->status;
    }
    return STATUS_OK;
}

static void announce(const Front *front)
{
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    for (int i = 0; i < front->bound_count; i++) {
        char text[ADDRESS_BYTES];
        address_format(&front->addresses[i], text);
        printf("krylovd: listening on %s\n", text);
    }
    (void)fflush(stdout);
}

Status front_start(const FrontOptions *options, Front **out, Error *err)
{
    Status rc;
    TRY(NEW_ARRAY(*out, 1, err));
    Front *front = *out;
    front->registry = (Registry){*options, .start_time = clock_seconds(), .frozen_rank = -1};
    if (!(front->stop_task = task_new(&(Order){.kind = ORDER_STOP, .ranks = options->ranks})))
        TRY(fail(err, STATUS_NO_MEMORY, "out of host memory"));
    TRY(open_sockets(front, err));
    announce(front);
    if ((errno = pthread_create(&front->thread, NULL, serve, front)) != 0)
        TRY(fail(err, STATUS_INTERNAL, "cannot start a thread: %m"));
    front->thread_runs = true;
done:
    return rc;
}

void front_join(Front **front)
{
    Front *self = *front;
    if (!self)
        return;
    if (self->thread_runs)
        pthread_join(self->thread, NULL);
    while (self->bound_count > 0)
        listener_unlink(&self->addresses[--self->bound_count]);
    wire_close_watched(&self->registry.socket, &self->watch);
    wire_end_context(&self->context);
    task_free(&self->registry, self->stop_task);
    free(self);
    *front = NULL;
}
