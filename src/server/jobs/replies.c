#include "config.h"

#include "src/server/jobs/replies.h"

#include "kernels/clock.h"
#include "proto/handover.h"
#include "src/server/jobs/kind.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* A reply of one kind, as in REPLY(id, DONE, .done = &done). */
#define REPLY(number, kind, content)                                                                                   \
    (&(Kd__Reply){PROTOBUF_C_MESSAGE_INIT(&kd__reply__descriptor), number, KD__REPLY__KIND_##kind, {content}})

static void send_reply(Registry *registry, Session *session, const Kd__Reply *reply, zmq_msg_t *payload)
{
    session_note_send(registry, session,
                      backlog_send(session->backlog, registry->socket, &session->peer, reply, payload));
}

void reply_failure(Registry *registry, Session *session, uint64_t id, const Fault *fault)
{
    if (session->local_reply) {
        session->local_reply->fault = *fault;
        session->local_reply->is_ready = true;
    } else {
        session_note_send(registry, session, send_failure(registry->socket, &session->peer, id, fault));
    }
}

void reply_with_done(Registry *registry, Session *session, uint64_t id, Kd__Done *done, zmq_msg_t *payload)
{
    LocalReply *local_reply = session->local_reply;
    if (!local_reply) {
        send_reply(registry, session, REPLY(id, DONE, .done = done), payload);
        return;
    }
    local_reply->is_ready = true;
    if ((local_reply->done = message_copy(&done->base)) && payload)
        zmq_msg_move(&local_reply->payload, payload);
    if (payload)
        zmq_msg_close(payload);
}

void reply_listing(Registry *registry, Session *session, uint64_t id, Kd__Listing *listing)
{
    send_reply(registry, session, REPLY(id, LISTING, .listing = listing), NULL);
}

/* If out of memory, sends the client an error and returns NULL. */
static void *new_messages(Registry *registry, Session *session, uint64_t id, const ProtobufCMessageDescriptor *type,
                          size_t count)
{
    void *messages = messages_new(type, count);
    if (!messages)
        reply_failure(registry, session, id, &(Fault){KD__STATUS__MEMORY, "the daemon is out of memory for its reply"});
    return messages;
}

void send_probe(Registry *registry, Session *session)
{
    const Kd__Reply nothing = KD__REPLY__INIT;
    if (wire_send(registry->socket, &session->peer, &nothing.base, NULL) == EHOSTUNREACH)
        session_mark_gone(registry, session);
}

static void describe_port(const FrontOptions *options, const Session *session, const PortAddress *port, Kd__Port *out)
{
    const bool has_key = session->credentials.kind == CREDENTIALS_KEY;
    const bool takes_tcp = *port->text && (has_key || !options->admission->keyring);
    out->address = (char *)(takes_tcp ? port->text : port->ipc);
    if (has_key)
        out->key = (ProtobufCBinaryData){KEY_BYTES, (uint8_t *)port->key.bytes};
}

void reply_welcome(Registry *registry, Session *session, const Kd__Request *hello)
{
    const uint64_t id = hello->id;
    const FrontOptions *options = &registry->options;
    Kd__Welcome welcome = KD__WELCOME__INIT;
    welcome.protocol = MIN(hello->hello->protocol, WIRE_PROTOCOL);
    welcome.boot_id = (char *)host_boot_id();
    welcome.version = PACKAGE_VERSION;
    welcome.instance = options->instance;
    welcome.ranks = options->ranks;
    welcome.chunk_bytes = inbound_chunk_bytes();
    welcome.lease_seconds = session->renews_lease ? options->flags->limits.lease_seconds : 0;
    welcome.keeps = true;
    welcome.window = WIRE_WINDOW;
    welcome.buffer_key = options->buffer_key;
    welcome.buffer_owner = session->buffer_owner.id;
    if (!options->admission->trusts_network || options->admission->local_count > 1) {
        welcome.shared_case = KD__WELCOME__SHARED_DAEMON_UID;
        welcome.daemon_uid = geteuid();
    }
    welcome.n_ports = (size_t)options->ranks * (size_t)options->ports_per_rank;
    if (!(welcome.ports = new_messages(registry, session, id, &kd__port__descriptor, welcome.n_ports)))
        return;
    for (size_t i = 0; i < welcome.n_ports; i++) {
        welcome.ports[i]->rank = (int)i / options->ports_per_rank;
        describe_port(options, session, &options->ports[i], welcome.ports[i]);
    }
    send_reply(registry, session, REPLY(id, WELCOME, .welcome = &welcome), NULL);
    free(welcome.ports);
}

static void describe_device(const Registry *registry, int rank, Kd__Device *out)
{
    const RankDevice *device = platform_device(registry->options.platform, rank);
    const Usage held = ledger_rank_usage(registry->options.ledger, rank);
    const RankState state = queue_rank_state(registry->options.queue, rank);
    out->activity = (char *)state.activity;
    out->busy_seconds = state.busy_seconds;
    out->host_bytes_held = held.bytes[MEMORY_HOST];
    out->gpu_bytes_held = held.bytes[MEMORY_GPU];
    out->host = (char *)device->host;
    out->gpu = device->is_gpu;
    out->name = (char *)device->name;
    out->fallback = (char *)device->fallback;
    out->gpu_id = device->gpu_id;
    out->memory_bytes = device->memory_bytes;
    out->shared_memory_per_block = device->shared_memory_per_block;
}

void reply_status(Registry *registry, Session *session, uint64_t id)
{
    Kd__ServerStatus status = KD__SERVER_STATUS__INIT;
    const char *activity;
    status.queued_requests = queue_describe(registry->options.queue, &activity) + registry->waiting_in_catalog;
    status.activity = (char *)activity;
    status.uptime_seconds = clock_seconds() - registry->start_time;
    status.clients = registry->clients;
    status.matrices = registry->matrices;
    status.finished_solves = registry->finished_solves;
    status.device_bytes = ledger_device_bytes(registry->options.ledger);
    status.streamed_bytes = registry->streamed_bytes;
    status.relayed_bytes = registry->relayed_bytes;
    status.shared_bytes = registry->shared_bytes;
    status.draining = registry->draining;
    status.unfetched_results = registry->unfetched_results;
    status.user = session->user.name;
    status.is_admin = session->user.is_admin;
    status.n_devices = (size_t)registry->options.ranks;
    if (!(status.devices = new_messages(registry, session, id, &kd__device__descriptor, status.n_devices)))
        return;
    for (int rank = 0; rank < registry->options.ranks; rank++)
        describe_device(registry, rank, status.devices[rank]);
    send_reply(registry, session, REPLY(id, STATUS, .status = &status), NULL);
    free(status.devices);
}

void reply_progress(Registry *registry, Session *session, uint64_t id)
{
    Kd__Progress progress = KD__PROGRESS__INIT;
    if (session->call) {
        const Task *task = &session->call->job->task;
        progress.solving = task->solving;
        progress.column = task->column;
        progress.iteration = task->iteration;
        progress.relative_residual = task->relative_residual;
    }
    send_reply(registry, session, REPLY(id, PROGRESS, .progress = &progress), NULL);
}

void reply_stopping(Registry *registry, Session *session, uint64_t id)
{
    Kd__Empty empty = KD__EMPTY__INIT;
    send_reply(registry, session, REPLY(id, STOPPING, .stopping = &empty), NULL);
}

typedef struct {
    Kd__Transfer message;
    Kd__Layout layouts[WIRE_ROLES], *pointers[WIRE_ROLES];
} Transfer;

/* The member's streamed inputs, or its streamed outputs. */
static void describe_transfer(const Job *job, int member, bool outputs, Transfer *transfer)
{
    const Command *command = job->task.command;
    const int first = job->entry ? 0 : command->first; /* rank 0 spools what is to be stored */
    kd__transfer__init(&transfer->message);
    transfer->message.ticket = command->ticket;
    transfer->message.layouts = transfer->pointers;
    for (Kd__Role role = 0; role < ROLE_END; role++) {
        if (!command_has(command, role) || role_is_output(role) != outputs ||
            command_parts(command, role)[member].place != KD__PLACE__STREAM)
            continue;
        Kd__Layout *layout = transfer->pointers[transfer->message.n_layouts++] = &transfer->layouts[role];
        kd__layout__init(layout);
        layout->role = role;
        layout->first = command_parts(command, role)[member].items.first;
        layout->n_rank_offsets = (size_t)(first + command->ranks) + 1;
        layout->rank_offsets = command_rank_offsets(command, role) - first;
    }
}

void reply_ready(Registry *registry, const Job *job, int member)
{
    const MemberRequest *call = job->calls[member];
    Transfer transfer;
    describe_transfer(job, member, false, &transfer);
    send_reply(registry, call->session, REPLY(call->request->id, READY, .ready = &transfer.message), NULL);
}

static void describe_result(const ColumnResult *column, Kd__Result *out)
{
    out->converged = column->succeeded;
    out->reason = (char *)stop_reason_name(column->reason);
    out->iterations = column->iterations;
    out->residual_norm = column->residual_norm;
    out->relative_residual = column->relative_residual;
    out->n_history = (size_t)column->history_length;
    out->history = column->history;
    FallbackHistory *fallbacks = column->fallbacks;
    if (!fallbacks)
        return;
    out->n_fallback_iterations = out->n_fallback_methods = out->n_fallback_pcs = (size_t)fallbacks->count;
    out->fallback_iterations = fallbacks->iterations;
    out->fallback_methods = (char **)fallbacks->methods;
    out->fallback_pcs = (char **)fallbacks->pcs;
}

/* The caller has allocated out->results and out->notes. */
static void describe_report(const SolveReport *report, Kd__Report *out, Kd__Multigrid *multigrid)
{
    for (out->n_results = 0; out->n_results < (size_t)report->column_count; out->n_results++)
        describe_result(&report->columns[out->n_results], out->results[out->n_results]);
    for (out->n_notes = 0; out->n_notes < (size_t)report->note_count; out->n_notes++)
        out->notes[out->n_notes] = (char *)report->notes[out->n_notes];
    out->method = (char *)report->method;
    out->pc = (char *)report->pc;
    out->device = (char *)report->device;
    out->kernels = (char *)report->kernels;
    out->view = (char *)report->view;
    out->ranks = report->ranks;
    out->pc_reused = report->pc_reused;
    out->pc_stale = report->pc_stale;
    out->analyses = report->analyses;
    out->synchronisations = report->synchronisations;
    out->device_bytes = report->device_bytes;
    out->halo_rows = report->halo_rows;
    out->halo_neighbours = report->halo_neighbours;
    multigrid->levels = report->amg_levels;
    multigrid->operator_complexity = report->amg_operator_complexity;
    multigrid->pressure_index = report->cpr_pressure_index;
    out->multigrid = report->amg_levels ? multigrid : NULL;
    out->analysis_seconds = report->analysis_seconds;
    out->setup_seconds = report->setup_seconds;
    out->solve_seconds = report->solve_seconds;
}

static void send_done(Registry *registry, const Job *job, int member, Kd__Done done)
{
    MemberRequest *call = job->calls[member];
    const uint64_t id = call->request->id;
    const size_t columns = (size_t)job->report.column_count;
    char *notes[MAX_NOTES];
    Transfer transfer;
    Kd__Report report = KD__REPORT__INIT;
    Kd__Multigrid multigrid = KD__MULTIGRID__INIT;
    report.notes = notes;
    if (!(report.results = new_messages(registry, call->session, id, &kd__result__descriptor, columns)))
        return;
    describe_report(&job->report, &report, &multigrid);
    describe_transfer(job, member, true, &transfer);
    done.report = columns || job->report.method ? &report : NULL;
    done.transfer = transfer.message.n_layouts ? &transfer.message : NULL;
    zmq_msg_t solution;
    zmq_msg_init(&solution);
    zmq_msg_move(&solution, &call->solution);
    reply_with_done(registry, call->session, id, &done,
                    command_has(job->task.command, KD__ROLE__SOLUTION) ? &solution : NULL);
    free(report.results);
}

void reply_done(Registry *registry, const Job *job, int member)
{
    const Task *task = &job->task;
    Kd__Done done = KD__DONE__INIT;
    done.matrix = task->command->stage;
    done.seconds = task->seconds;
    Kd__Measurement measurements[MAX_MEASUREMENTS], *pointers[MAX_MEASUREMENTS];
    done.measurements = pointers;
    for (int i = 0; i < task->measurement_count; i++) {
        Kd__Measurement *out = pointers[done.n_measurements++] = &measurements[i];
        kd__measurement__init(out);
        out->name = (char *)task->measurements[i].name;
        out->seconds = task->measurements[i].seconds;
        out->bytes = task->measurements[i].bytes;
        out->error = task->measurements[i].error;
    }
    Details scratch;
    if (job->kind->describe)
        job->kind->describe(job, &done, &scratch);
    send_done(registry, job, member, done);
}
