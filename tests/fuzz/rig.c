#include "tests/fuzz/rig.h"

#include "src/server/catalog/catalog.h"
#include "src/server/daemon.h"
#include "src/server/front/dispatch.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/monitor/journal.h"
#include "src/server/monitor/metrics.h"
#include "src/server/rank_loop.h"
#include "src/server/settings/flag_parser.h"

#include <poll.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { TASK_MICROSECONDS = 10000 };

static Flags flags;
static Daemon server;
static Registry registry;
static void *router, *clients[RIG_CLIENTS];
static uint64_t tickets[RIG_CLIENTS]; /* the last that each was given */
static uint64_t last_job;             /* its number comes from the clock, so no input can know it */
static Task *_Atomic running;

static void interrupt_task(int signal)
{
    (void)signal;
    if (running)
        running->cancelled = true;
}

static void start_once(void)
{
    char *arguments[] = {"krylovd",
                         "--device=cpu",
                         "--streams=0",
                         "--max-host-memory=8M",
                         "--max-stored-size=8M",
                         "--trusted-network", /* inproc has no user ids */

                         NULL};
    Error err;
    int threading;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    __lsan_disable();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    daemon_init(&server);
    EXPECT(flags_parse(sizeof arguments / sizeof *arguments - 1, arguments, &flags, &err) == STATUS_OK);
    EXPECT(daemon_open(&server, &flags, &err) == STATUS_OK);
    __lsan_enable();
    metrics_start();
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = interrupt_task, .sa_flags = SA_RESTART}, NULL);
    void *context = zmq_ctx_new();
    EXPECT(zmq_bind(router = wire_socket(context, ZMQ_ROUTER), "inproc://daemon") == 0);
    for (int client = 0; client < RIG_CLIENTS; client++)
        EXPECT(zmq_connect(clients[client] = wire_socket(context, ZMQ_DEALER), "inproc://daemon") == 0);
}

/* A solve may rightly ask for a billion iterations. The timer stands in for its client's cancellation. */
static void run_task(Task *task)
{
    const bool is_job = task->command->kind == COMMAND_RUN;
    running = is_job ? task : NULL;
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = TASK_MICROSECONDS}, NULL);
    rank_serve_task(&server.rank, &server.queue, task);
    running = NULL;
    if (is_job && task->cancelled) {
        task->cancelled = false;
        job_abort(&registry, (Job *)task, &(Fault){KD__STATUS__CANCELLED, "it took too long"});
    }
}

static void settle(void)
{
    for (const char *activity;;) {
        catalog_advance(&registry, true);
        queue_describe(&server.queue, &activity);
        Task *task = queue_take_finished(&server.queue);
        if (task)
            task->finish(&registry, task);
        else if (strcmp(activity, "idle") != 0)
            run_task(queue_take(&server.queue, 0, 0));
        else if (catalog_is_busy(&registry))
            poll(&(struct pollfd){.fd = server.queue.finished_event, .events = POLLIN}, 1, 10);
        else
            return;
    }
}

static void read_replies(int client)
{
    for (Envelope envelope; wire_receive(clients[client], false, &envelope); envelope_close(&envelope)) {
        Kd__Reply *reply = kd__reply__unpack(NULL, zmq_msg_size(&envelope.header), zmq_msg_data(&envelope.header));
        EXPECT(reply);
        if (reply->kind_case == KD__REPLY__KIND_FAILURE)
            EXPECT(reply->failure->status > KD__STATUS__NOT_CONVERGED);
        if (reply->kind_case == KD__REPLY__KIND_READY)
            tickets[client] = reply->ready->ticket;
        if (reply->kind_case == KD__REPLY__KIND_DONE && reply->done->transfer)
            tickets[client] = reply->done->transfer->ticket;
        if (reply->kind_case == KD__REPLY__KIND_DONE && reply->done->job)
            last_job = reply->done->job;
        kd__reply__free_unpacked(reply, NULL);
    }
}

/* ZeroMQ's sockets look at their peers' news only now and then, unless asked. */
static void catch_up(void *socket) { zmq_getsockopt(socket, ZMQ_EVENTS, &(int){0}, &(size_t){sizeof(int)}); }

void rig_send_bytes(int client, Bytes header, Bytes payload)
{
    Inbound inbound;
    catch_up(clients[client]);
    EXPECT(zmq_send(clients[client], header.data, header.size, ZMQ_SNDMORE) >= 0);
    EXPECT(zmq_send(clients[client], payload.data, payload.size, 0) >= 0);
    catch_up(router);
    EXPECT(inbound_receive(router, &inbound));
    if (inbound.request)
        dispatch_request(&registry, &inbound);
    inbound_close(&inbound);
    settle();
    for (int each = 0; each < RIG_CLIENTS; each++)
        read_replies(each);
}

static uint64_t *job_named_in(Kd__Request *request)
{
    switch (request->kind_case) {
    case KD__REQUEST__KIND_FETCH: return &request->fetch->job;
    case KD__REQUEST__KIND_LIST_JOBS:
    case KD__REQUEST__KIND_CANCEL_JOB:
    case KD__REQUEST__KIND_REMOVE: return &request->remove->job; /* they share this pointer */
    default: return NULL;
    }
}

void rig_send(int client, Kd__Request *request, Bytes payload)
{
    uint64_t *job = job_named_in(request);
    if (job && *job && last_job)
        *job = last_job;
    request->instance = server.shared.instance;
    if (request->kind_case == KD__REQUEST__KIND_PUT || request->kind_case == KD__REQUEST__KIND_GET)
        request->put->ticket = request->put->ticket ? tickets[client] : 0;
    uint8_t *header = malloc(kd__request__get_packed_size(request));
    rig_send_bytes(client, (Bytes){header, kd__request__pack(request, header)}, payload);
    free(header);
}

void rig_begin(const char *state_dir)
{
    Error err;
    Kd__Hello hello = KD__HELLO__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    hello.protocol = WIRE_PROTOCOL;
    request.kind_case = KD__REQUEST__KIND_HELLO;
    request.hello = &hello;
    if (!router)
        start_once();
    snprintf(flags.state_dir.text, sizeof flags.state_dir.text, "%s", state_dir ? state_dir : "");
    last_job = 0;
    registry = (Registry){server.shared, router, .frozen_rank = -1};
    EXPECT(catalog_open(&registry, &err) == STATUS_OK);
    journal_start(false); /* the greetings' lines would be the same in every run */
    for (int client = 0; client < RIG_CLIENTS; client++)
        rig_send(client, &request, (Bytes){0});
    journal_start(true);
}

void rig_end(void)
{
    while (!LIST_EMPTY(&registry.sessions))
        end_session(&registry, LIST_FIRST(&registry.sessions));
    settle();
    catalog_stop(&registry, &(Fault){KD__STATUS__LOST, "the daemon is stopping"});
    settle();
    catalog_close(&registry);
    EXPECT(LIST_EMPTY(&registry.jobs) && !registry.records.count && registry.matrices == 0 &&
           !server.rank.store.by_id.count);
    EXPECT(ledger_rank_usage(server.rank.ledger, 0).bytes[MEMORY_HOST] == 0);
    for (Count what = 0; what < COUNTS; what++)
        EXPECT(ledger_total(server.rank.ledger, what) == 0);
}
