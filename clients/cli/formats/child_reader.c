#include "clients/cli/formats/child_reader.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child sends this, and after a success the arrays of the entries and of the right-hand sides. */
typedef struct {
    bool ok;
    Failure failure;
    Entries entries;
    EmbeddedRhs rhs;
} Reply;

static bool send_arrays(FILE *to, const Entries *e)
{
    const size_t n = (size_t)e->count;
    return !n || (fwrite(e->row, sizeof *e->row, n, to) == n && fwrite(e->column, sizeof *e->column, n, to) == n &&
                  fwrite(e->values, entries_width(e) * sizeof *e->values, n, to) == n);
}

static _Noreturn void run_child(Reader *reader, Input *in, Selection selection, int descriptor)
{
    Reply reply = {0};
    selection.entries = &reply.entries;
    selection.rhs = selection.rhs ? &reply.rhs : NULL;
    reply.ok = reader(in, &selection);
    reply.failure = *last_failure();
    FILE *to = fdopen(descriptor, "w");
    const bool sent = to && fwrite(&reply, sizeof reply, 1, to) == 1 &&
                      (!reply.ok || (send_arrays(to, &reply.entries) && send_arrays(to, &reply.rhs.vectors)));
    _exit(!sent || fclose(to));
}

/* Replaces the child's pointers. */
static bool receive_arrays(FILE *from, Entries *e)
{
    const size_t n = (size_t)e->count;
    e->capacity = 0;
    e->row = e->column = NULL;
    e->values = NULL;
    return !n || (entries_reserve(e, e->count) && fread(e->row, sizeof *e->row, n, from) == n &&
                  fread(e->column, sizeof *e->column, n, from) == n &&
                  fread(e->values, entries_width(e) * sizeof *e->values, n, from) == n);
}

static bool receive_reply(FILE *from, const Selection *selection)
{
    Reply reply;
    if (fread(&reply, sizeof reply, 1, from) != 1)
        return false;
    if (!reply.ok) {
        failure_set(reply.failure.status, reply.failure.kind, "%s", reply.failure.message);
        return false;
    }
    *selection->entries = reply.entries;
    const bool ok = receive_arrays(from, selection->entries);
    if (!ok || !selection->rhs)
        return ok;
    *selection->rhs = reply.rhs;
    return receive_arrays(from, &selection->rhs->vectors);
}

static bool fail_to_start(Input *in) { return input_fail(in, "its reader cannot be started: %s", strerror(errno)); }

static bool collect(Input *in, pid_t child, int descriptor, const Selection *selection)
{
    FILE *from = fdopen(descriptor, "r");
    const bool ok = from ? receive_reply(from, selection) : fail_to_start(in);
    const bool ended_early = from && (feof(from) || ferror(from));
    if (from)
        fclose(from);
    else
        close(descriptor);
    int status = 0;
    waitpid(child, &status, 0);
    if (ended_early)
        return input_fail(in, "the file is damaged, or too large for this host: its reader stopped (%s)",
                          WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reply");
    return ok;
}

bool read_in_child(Reader *reader, Input *in, const Selection *selection)
{
    int ends[2];
    if (pipe(ends))
        return fail_to_start(in);
    const pid_t child = fork();
    if (child <= 0)
        close(ends[0]);
    if (!child)
        run_child(reader, in, *selection, ends[1]);
    close(ends[1]);
    return child > 0 ? collect(in, child, ends[0], selection) : fail_to_start(in);
}
