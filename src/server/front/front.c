#include "src/server/front/front.h"

#include "kernels/clock.h"
#include "src/server/access/connection_file.h"
#include "src/server/access/listener.h"
#include "src/server/access/zap_handler.h"
#include "src/server/catalog/catalog.h"
#include "src/server/front/dispatch.h"
#include "src/server/front/drain.h"
#include "src/server/front/gauges.h"
#include "src/server/front/timeouts.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/jobs/rendezvous.h"
#include "src/server/jobs/replies.h"
#include "src/server/monitor/exporter.h"
#include "src/server/monitor/journal.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const double TICK_SECONDS = 0.1, SLOW_PROBE_SECONDS = 60, KEEP_ALIVE_SECONDS = 120, STOP_TIMEOUT_SECONDS = 5;
enum { QUICK_PROBES = 20, LAST_REPLIES_MILLISECONDS = 500 };

struct Front {
    Registry registry;
    void *context, *watch;
    ZapHandler *zap_handler;
    AddressList bound;
    ConnectionFile connection_file;
    Exporter *exporter; /* or NULL */
    Address exporter_address;
    pthread_t thread;
    bool thread_started;
    double next_tick, next_slow_probe;
    Task *stop_task;      /* NULL once it is in the queue */
    double stop_deadline; /* 0 until then */
    bool stopped;
};

static atomic_int signalled;
static atomic_bool drain_signalled;

static void note_signal(int number)
{
    if (number == SIGUSR2)
        drain_signalled = true;
    else
        signalled = number;
}

/* ---- Disconnects and shutdown ---- */

static void unpublish_addresses(Front *front)
{
    connection_file_withdraw(&front->connection_file);
    while (front->bound.count > 0)
        listener_unlink(&front->bound.items[--front->bound.count]);
}

static void begin_stop(Front *front, const char *cause)
{
    Registry *registry = &front->registry;
    if (!front->stop_task)
        return;
    log_line("stopping: %s", cause);
    fault_set(&registry->shutdown_fault, KD__STATUS__LOST, "the daemon is stopping: %s", cause);
    unpublish_addresses(front);
    Session *session;
    LIST_FOREACH (session, &registry->sessions, in_registry)
        if (session->call)
            job_abort(registry, session->call->job, &registry->shutdown_fault);
    while (!LIST_EMPTY(&registry->sessions))
        end_session(registry, LIST_FIRST(&registry->sessions));
    catalog_stop(registry, &registry->shutdown_fault);
    queue_add(registry->options.queue, front->stop_task);
    front->stop_task = NULL;
    front->stop_deadline = clock_seconds() + STOP_TIMEOUT_SECONDS;
}

/* The monitor identifies a closed connection by its descriptor, which may have been reused since. So probe the client:
 * only a failed send proves that it has gone. */
static void handle_connection_events(Front *front)
{
    for (WireEvent event; wire_next_event(front->watch, &event);) {
        unadmitted_note_event(front->registry.options.admission->unadmitted, front->watch, &event);
        if (event.kind == ZMQ_EVENT_DISCONNECTED)
            HASH_FOREACH (session, &front->registry.sessions_by_descriptor, event.descriptor, Session, by_descriptor)
                session->quick_probes = QUICK_PROBES;
    }
}

static double lease_of(const Front *front)
{
    const double seconds = front->registry.options.flags->limits.lease_seconds;
    return seconds > 0 ? seconds : INFINITY;
}

static Health health_of(const Front *front)
{
    if (!front->stop_task)
        return HEALTH_STOPPING;
    if (front->registry.frozen_rank >= 0)
        return HEALTH_FROZEN;
    return front->registry.draining ? HEALTH_DRAINING : HEALTH_OK;
}

static void publish_state(const Front *front)
{
    if (!front->exporter)
        return;
    gauges_publish(&front->registry);
    exporter_report(front->exporter, health_of(front));
}

static void tick(Front *front, double now)
{
    Registry *registry = &front->registry;
    const bool probe_all = now > front->next_slow_probe;
    front->next_tick = now + TICK_SECONDS;
    if (probe_all)
        front->next_slow_probe = now + fmin(SLOW_PROBE_SECONDS, lease_of(front) / 2);
    queue_tick(registry->options.queue);
    timeouts_check(registry);
    for (Session *session = LIST_FIRST(&registry->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, in_registry);
        if (probe_all || session->quick_probes > 0)
            send_probe(registry, session);
        session->quick_probes -= session->quick_probes > 0;
        if (session->gone)
            end_session(registry, session);
    }
    revalidate_sessions(registry);
    jobs_expire_rendezvous(registry);
    catalog_advance(registry, true);
    if (drain_signalled)
        drain_begin(registry, "it was signalled");
    if (drain_is_over(registry, now))
        begin_stop(front, "it has been drained");
    publish_state(front);
    if (front->stop_deadline > 0 && now > front->stop_deadline) {
        log_line("the ranks are still in a step that cannot be interrupted; ending without them");
        log_stop();
        _exit(EXIT_FAILURE);
    }
}

/* ---- Requests ---- */

static void read_request(Front *front)
{
    Inbound inbound;
    if (!inbound_receive(front->registry.socket, &inbound))
        return;
    if (inbound.request)
        dispatch_request(&front->registry, &inbound);
    inbound_close(&inbound);
    if (front->registry.asked_to_stop)
        begin_stop(front, "a client has asked for it");
}

static void finish_tasks(Front *front)
{
    for (Task *task; (task = queue_take_finished(front->registry.options.queue));) {
        front->stopped |= task->command && task->command->kind == COMMAND_STOP; /* an IoTask has none */
        task->finish(&front->registry, task);
    }
    /* Before the next request, which would see a kept matrix that has just been loaded as an unnamed one. */
    catalog_advance(&front->registry, false);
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
    enum { REQUESTS, CONNECTIONS, TASKS, INPUT };
    zmq_pollitem_t items[] = {[REQUESTS] = {.socket = front->registry.socket, .events = ZMQ_POLLIN},
                              [CONNECTIONS] = {.socket = front->watch, .events = ZMQ_POLLIN},
                              [TASKS] = {.fd = options->queue->finished_event, .events = ZMQ_POLLIN},
                              [INPUT] = {.fd = STDIN_FILENO, .events = ZMQ_POLLIN}};
    while (!front->stopped) {
        const bool watches_input = options->flags->stop_on_eof && front->stop_task;
        if (zmq_poll(items, INPUT + watches_input, (long)(1e3 * TICK_SECONDS)) < 0)
            continue;
        if (items[TASKS].revents)
            finish_tasks(front);
        if (items[REQUESTS].revents)
            read_request(front);
        if (items[CONNECTIONS].revents)
            handle_connection_events(front);
        if (watches_input && items[INPUT].revents && input_has_ended())
            begin_stop(front, "standard input has ended");
        if (signalled)
            begin_stop(front,
                       signalled == SIGTERM ? "it was terminated, or one of its ranks has died" : "it was signalled");
        catalog_advance(&front->registry, false);
        const double now = clock_seconds();
        if (now >= front->next_tick)
            tick(front, now);
    }
    return NULL;
}

/* ---- Start and stop ---- */

static Status open_sockets(Front *front, Error *err)
{
    Status rc;
    const Flags *flags = front->registry.options.flags;
    const Admission *admission = front->registry.options.admission;
    front->context = zmq_ctx_new();
    void *socket = front->registry.socket = wire_socket(front->context, ZMQ_ROUTER);
    if (!(front->watch = wire_watch(front->context, socket, ZMQ_EVENT_ACCEPTED)))
        return fail(err, STATUS_INTERNAL, "cannot create a socket: %m");
    wire_set_option(socket, ZMQ_LINGER, LAST_REPLIES_MILLISECONDS);
    /* A host that acknowledges no probe for a whole lease is dead, even if its client does not renew leases. Longer
     * leases leave that to TCP keep-alive. */
    if (lease_of(front) < KEEP_ALIVE_SECONDS)
        wire_set_option(socket, ZMQ_TCP_MAXRT, (int)ceil(1e3 * lease_of(front)));
    TRY(zap_handler_start(front->context, admission, &front->watch, &front->zap_handler, err));
    for (AddressList *bound = &front->bound; bound->count < flags->listen.count; bound->count++) {
        bound->items[bound->count] = flags->listen.items[bound->count];
        TRY(listener_bind(socket, admission, &bound->items[bound->count], err));
    }
    front->exporter_address = flags->metrics;
    if (*flags->metrics.host)
        TRY(exporter_start(&front->exporter_address, &front->exporter, err));
done:
    return rc;
}

static Status announce(Front *front, Error *err)
{
    const FrontOptions *options = &front->registry.options;
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    publish_state(front);
    if (connection_file_publish(&front->connection_file, options->flags, &front->bound, options->admission, err) !=
        STATUS_OK)
        return err->status;
    if (front->exporter)
        printf("krylovd: metrics on http://%s:%d/metrics\n", front->exporter_address.host,
               front->exporter_address.port);
    for (int i = 0; i < front->bound.count; i++) {
        char text[ADDRESS_BYTES];
        address_format(&front->bound.items[i], text);
        printf("krylovd: listening on %s\n", text);
    }
    (void)fflush(stdout);
    return STATUS_OK;
}

Status front_start(const FrontOptions *options, Front **out, Error *err)
{
    Status rc;
    TRY(NEW_ARRAY(*out, 1, err));
    Front *front = *out;
    front->registry = (Registry){*options, .start_time = clock_seconds(), .frozen_rank = -1};
    if (!(front->stop_task = task_new(&(Command){.kind = COMMAND_STOP, .ranks = options->ranks})))
        TRY(fail(err, STATUS_NO_MEMORY, "out of host memory"));
    journal_start(options->flags->log_requests == REQUEST_LOG_ON);
    TRY(catalog_open(&front->registry, err));
    TRY(open_sockets(front, err));
    TRY(announce(front, err));
    if ((errno = pthread_create(&front->thread, NULL, serve, front)) != 0)
        TRY(fail(err, STATUS_INTERNAL, "cannot start a thread: %m"));
    front->thread_started = true;
done:
    return rc;
}

void front_join(Front **front)
{
    Front *self = *front;
    if (!self)
        return;
    if (self->thread_started)
        pthread_join(self->thread, NULL);
    catalog_close(&self->registry);
    unpublish_addresses(self);
    exporter_stop(&self->exporter);
    wire_close_watched(&self->registry.socket, &self->watch);
    zmq_ctx_shutdown(self->context);
    zap_handler_join(&self->zap_handler);
    wire_end_context(&self->context);
    task_free(&self->registry, self->stop_task);
    free(self);
    *front = NULL;
}
