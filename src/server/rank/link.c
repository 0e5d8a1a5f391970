#include "src/server/rank/link.h"

#include "kernels/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A chunk passes in this time, if both sides drive it. */
static const double SPIN_SECONDS = 1e-3;

enum { PIECE_BYTES = 64 << 10 };

static void await(MPI_Request *request)
{
    for (const double start = clock_seconds();;) {
        int done = 0;
        for (int call = 0; call < CALLS_PER_LOOK && !done; call++)
            MPI_Test(request, &done, MPI_STATUS_IGNORE);
        if (done)
            return;
        if (clock_seconds() > start + SPIN_SECONDS)
            nap(start + SPIN_SECONDS);
    }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): MPI_Test ends the requests
void link_send(const Rank *rank, const void *bytes, int64_t count, int to, int tag)
{
    MPI_Request request;
    MPI_Isend(bytes, (int)count, MPI_BYTE, to, tag, rank->world.comm, &request);
    await(&request);
}

void link_receive(const Rank *rank, void *bytes, int64_t count, int from, int tag)
{
    MPI_Request request;
    MPI_Irecv(bytes, (int)count, MPI_BYTE, from, tag, rank->world.comm, &request);
    await(&request);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/* ---- Commands and notices ---- */

void link_send_command(const Rank *rank, const Command *command, int to)
{
    const size_t no_size = 0;
    doorbell_ring(&rank->doorbell, to, TAG_COMMAND);
    link_send(rank, command ? (const void *)command : &no_size, (int64_t)(command ? command->size : sizeof no_size), to,
              TAG_COMMAND);
}

bool link_receive_command(const Rank *rank)
{
    link_receive(rank, rank->inbox, (int64_t)command_max_size(rank->world.size), 0, TAG_COMMAND);
    return rank->inbox->size > 0;
}

typedef struct {
    int64_t kind, solving, column, iteration;
    double relative_residual;
} Notice;

void link_send_notice(const Rank *rank, const Task *task, NoticeKind kind)
{
    const Notice notice = {kind, task->solving, task->column, task->iteration, task->relative_residual};
    doorbell_ring(&rank->doorbell, rank->world.rank, TAG_NOTICE);
    link_send(rank, &notice, sizeof notice, 0, TAG_NOTICE);
}

NoticeKind link_receive_notice(const Rank *rank, Task *task)
{
    Notice notice;
    link_receive(rank, &notice, sizeof notice, task->command->first, TAG_NOTICE);
    task->column = notice.column;
    task->iteration = notice.iteration;
    task->relative_residual = notice.relative_residual;
    task->solving = notice.solving;
    return (NoticeKind)notice.kind;
}

/* ---- Outcomes ---- */

/* One list of fields serves both directions. Small ones are gathered into messages of PIECE_BYTES, each of which
 * begins with its length. */
typedef struct {
    const Rank *rank;
    int leader;
    bool is_sending;
    size_t position;
    struct {
        size_t length;
        char bytes[PIECE_BYTES];
    } piece;
} Stream;

static void next_piece(Stream *stream)
{
    stream->piece.length = stream->position;
    if (stream->is_sending)
        link_send(stream->rank, &stream->piece, (int64_t)(sizeof(size_t) + stream->position), 0, TAG_OUTCOME);
    else
        link_receive(stream->rank, &stream->piece, sizeof stream->piece, stream->leader, TAG_OUTCOME);
    stream->position = 0;
}

/* Bytes received for NULL are dropped. */
static void pass(Stream *stream, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        const size_t room = (stream->is_sending ? PIECE_BYTES : stream->piece.length) - stream->position;
        const size_t part = MIN(room, count - done);
        char *place = stream->piece.bytes + stream->position;
        if (stream->is_sending)
            memcpy(place, (char *)bytes + done, part);
        else if (bytes)
            memcpy((char *)bytes + done, place, part);
        stream->position += part;
        done += part;
        if (done < count)
            next_piece(stream);
    }
}

typedef struct Name Name;
struct Name {
    Name *next;
    char text[96];
};

/* A copy that lasts as long as the process. The names of methods and the like are few. */
static const char *intern(const Name *given)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Name *names;
    pthread_mutex_lock(&lock);
    Name **link = &names;
    while (*link && strcmp((*link)->text, given->text) != 0)
        link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof *given)))
        **link = *given;
    const char *text = *link ? (*link)->text : "unknown";
    pthread_mutex_unlock(&lock);
    return text;
}

/* A static string has another address in each process. Its pointer has been passed, and tells whether there is one. */
static void pass_name(Stream *stream, const char **string)
{
    Name name = {0};
    if (!*string)
        return;
    if (stream->is_sending)
        strncpy(name.text, *string, sizeof name.text - 1);
    pass(stream, name.text, sizeof name.text);
    if (!stream->is_sending)
        *string = intern(&name);
}

/* Returns a copy for the receiver, or NULL if it has no memory. */
static FallbackHistory *pass_fallbacks(Stream *stream, FallbackHistory *sent)
{
    FallbackHistory received = {0}, *fallbacks = stream->is_sending ? sent : &received;
    pass(stream, fallbacks, sizeof *fallbacks);
    for (int k = 0; k < fallbacks->count; k++) {
        pass_name(stream, &fallbacks->methods[k]);
        pass_name(stream, &fallbacks->pcs[k]);
    }
    if (stream->is_sending)
        return sent;
    FallbackHistory *copy = malloc(sizeof received);
    if (copy)
        *copy = received;
    return copy;
}

/* Returns whether the receiver had memory for them. */
static bool pass_columns(Stream *stream, SolveReport *report)
{
    const int count = report->column_count;
    if (!stream->is_sending && !(report->columns = count ? calloc((size_t)count, sizeof(ColumnResult)) : NULL))
        report->column_count = 0;
    bool is_whole = report->column_count == count;
    for (int k = 0; k < count; k++) {
        ColumnResult dropped = {0}, *column = report->columns ? &report->columns[k] : &dropped;
        pass(stream, column, sizeof *column);
        const size_t bytes = (size_t)column->history_length * sizeof(double);
        if (!stream->is_sending)
            column->history = bytes && report->columns ? malloc(bytes) : NULL;
        is_whole &= !bytes || column->history;
        pass(stream, column->history, bytes);
        if (column->fallbacks)
            column->fallbacks = pass_fallbacks(stream, column->fallbacks);
        if (!report->columns)
            free(dropped.fallbacks);
    }
    return is_whole;
}

/* The notes and the view are mostly empty, and would make the message too long to be sent at once. */
static void pass_report_struct(Stream *stream, SolveReport *report)
{
    const size_t notes = offsetof(SolveReport, notes), after_notes = notes + sizeof report->notes;
    const size_t view = offsetof(SolveReport, view), after_view = view + sizeof report->view;
    size_t view_length = strlen(report->view);
    _Static_assert(offsetof(SolveReport, notes) < offsetof(SolveReport, view), "they are passed in this order");
    pass(stream, report, notes);
    pass(stream, (char *)report + after_notes, view - after_notes);
    pass(stream, (char *)report + after_view, sizeof *report - after_view);
    pass(stream, report->notes, (size_t)report->note_count * sizeof *report->notes);
    pass(stream, &view_length, sizeof view_length);
    pass(stream, report->view, view_length + 1);
}

static void pass_outcome(Stream *stream, Task *task, RankUsage *usages)
{
    const Command *command = task->command;
    pass(stream, &task->outcome, sizeof task->outcome);
    pass(stream, usages, (size_t)span_ranks(command_reach(command)) * sizeof *usages);
    if (command->kind != COMMAND_RUN || task->outcome.status != STATUS_OK)
        return;
    pass(stream, &task->result, sizeof task->result);
    pass(stream, &task->measurement_count, sizeof task->measurement_count);
    pass(stream, task->measurements, (size_t)task->measurement_count * sizeof *task->measurements);
    bool has_offsets = stream->is_sending && task->vector_offsets[command->ranks] >= 0;
    pass(stream, &has_offsets, sizeof has_offsets);
    pass(stream, task->vector_offsets, has_offsets * (size_t)(command->ranks + 1) * sizeof(int64_t));
    pass(stream, task->block_offsets, has_offsets * (size_t)(command->ranks + 1) * sizeof(int64_t));
    pass_report_struct(stream, task->report);
    pass_name(stream, &task->report->method);
    pass_name(stream, &task->report->pc);
    pass_name(stream, &task->report->device);
    pass_name(stream, &task->report->kernels);
    if (!pass_columns(stream, task->report))
        error_set(&task->outcome, STATUS_NO_MEMORY, "the daemon is out of host memory for the job's report");
}

static void begin_stream(Stream *stream, const Rank *rank, const Task *task)
{
    stream->rank = rank;
    stream->leader = task->command->first;
    stream->is_sending = rank->world.rank != 0;
    stream->position = stream->piece.length = 0;
}

void link_send_outcome(const Rank *rank, Task *task, RankUsage *usages)
{
    Stream stream;
    begin_stream(&stream, rank, task);
    link_send_notice(rank, task, NOTICE_OUTCOME);
    pass_outcome(&stream, task, usages);
    next_piece(&stream);
}

void link_receive_outcome(const Rank *rank, Task *task, RankUsage *usages)
{
    Stream stream;
    begin_stream(&stream, rank, task);
    pass_outcome(&stream, task, usages);
}
