#include "src/server/catalog/fetch.h"

#include "src/server/catalog/entry.h"
#include "src/server/jobs/replies.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    IoTask io_task; /* first */
    Requester requester;
    const StateDir *dir;
    Account *account;
    uint64_t job;
    int file;
    bool is_inline, peek, succeeded, damaged;
    Mapping mapping;
    Fault fault;
} Fetch;

static void note_fetched(Registry *registry, const Account *account, uint64_t job)
{
    CatalogEntry *entry = entry_by_id(registry->catalog, account, job);
    if (!entry)
        return;
    entry->fetched = true;
    entry_recount(registry, entry);
}

void fetch_check_complete(Registry *registry, Session *session)
{
    const Spool *spool = session->download;
    if (!session->download_job || spool->arrays[KD__ROLE__SOLUTION].copied < spool->arrays[KD__ROLE__SOLUTION].bytes)
        return;
    note_fetched(registry, session->account, session->download_job);
    session->download_job = 0;
}

void fetch_end(Registry *registry, Session *session)
{
    if (!session->download)
        return;
    store_remove_spool(registry->options.store, session->download);
    fetch_check_complete(registry, session);
    session->download_job = 0;
    close(session->download->file);
    free(session->download);
    session->download = NULL;
}

static void check_result(IoTask *io_task)
{
    Fetch *fetch = (Fetch *)io_task;
    fetch->succeeded =
        state_dir_read(fetch->dir, (FileId){fetch->job, true}, &fetch->file, &fetch->mapping, &fetch->damaged,
                       &fetch->fault) &&
        (fetch->mapping.contents.stored->done ||
         refuse(&fetch->fault, INTERNAL, "the state file of job %" PRIu64 " holds no result", fetch->job));
}

static bool send_inline(Registry *registry, Session *session, Fetch *fetch)
{
    const StateContents *contents = &fetch->mapping.contents;
    zmq_msg_t payload;
    if (zmq_msg_init_size(&payload, (size_t)contents->payload_bytes) != 0)
        return out_of_memory(&fetch->fault);
    memcpy(zmq_msg_data(&payload), contents->payload, (size_t)contents->payload_bytes);
    reply_with_done(registry, session, fetch->requester.request, contents->stored->done, &payload);
    if (!session->gone && !fetch->peek)
        note_fetched(registry, session->account, fetch->job);
    return true;
}

static bool offer_stream(Registry *registry, Session *session, Fetch *fetch)
{
    int64_t offsets[] = {0, fetch->mapping.contents.payload_bytes};
    Kd__Layout layout = KD__LAYOUT__INIT, *pointer = &layout;
    Kd__Transfer transfer = KD__TRANSFER__INIT;
    Kd__Done done = *fetch->mapping.contents.stored->done;
    fetch_end(registry, session);
    Spool *spool = session->download = calloc(1, sizeof *spool);
    if (!spool)
        return out_of_memory(&fetch->fault);
    spool->ticket = transfer.ticket = wire_secret();
    session->download_job = fetch->peek ? 0 : fetch->job;
    spool->access = ACCESS_GET;
    spool->file = fetch->file;
    fetch->file = -1;
    spool->arrays[KD__ROLE__SOLUTION].offset = STATE_HEAD_BYTES;
    spool->arrays[KD__ROLE__SOLUTION].bytes = offsets[1];
    store_add_spool(registry->options.store, spool);
    layout.role = KD__ROLE__SOLUTION;
    layout.n_rank_offsets = 2;
    layout.rank_offsets = offsets;
    transfer.n_layouts = 1;
    transfer.layouts = &pointer;
    done.transfer = &transfer;
    reply_with_done(registry, session, fetch->requester.request, &done, NULL);
    return true;
}

static void finish_fetch(void *context, IoTask *io_task)
{
    Registry *registry = context;
    Fetch *fetch = (Fetch *)io_task;
    Session *session = requester_session(registry, &fetch->requester);
    CatalogEntry *lost = fetch->damaged ? entry_by_id(registry->catalog, fetch->account, fetch->job) : NULL;
    registry->catalog->damaged_files += fetch->damaged;
    if (lost)
        entry_free(registry, lost);
    if (session) {
        session->fetches--;
        if (!fetch->succeeded ||
            !(fetch->is_inline ? send_inline(registry, session, fetch) : offer_stream(registry, session, fetch)))
            reply_failure(registry, session, fetch->requester.request, &fetch->fault);
    }
    mapping_close(&fetch->mapping);
    if (fetch->file >= 0)
        close(fetch->file);
    free(fetch);
}

static bool check_ended(const Kd__JobInfo *job, Fault *fault)
{
    return job->state != KD__JOB_STATE__QUEUED ||
           refuse(fault, INPUT, "job %" PRIu64 " has not ended; wait for it first", job->id);
}

bool fetch_acknowledge(Registry *registry, const CatalogEntry *entry, Fault *fault)
{
    if (!check_ended(entry->stored->job, fault))
        return false;
    note_fetched(registry, entry->account, entry->stored->id);
    return true;
}

static bool check_fetch(const Kd__JobInfo *job, const Kd__Fetch *given, Fault *fault)
{
    if (!check_ended(job, fault))
        return false;
    if (job->state == KD__JOB_STATE__FAILED && !job->failure)
        return out_of_memory(fault);
    if (job->state == KD__JOB_STATE__FAILED) {
        fault_from_wire(fault, job->failure);
        return false;
    }
    if (given->bytes != job->result_bytes)
        return refuse(fault, INPUT, "the result of job %" PRIu64 " has %" PRId64 " bytes, not %" PRId64, job->id,
                      job->result_bytes, given->bytes);
    return given->place == KD__PLACE__STREAM ||
           (given->place == KD__PLACE__INLINE && given->bytes <= inbound_chunk_bytes()) ||
           refuse(fault, PROTOCOL, "a result comes as a stream, or inline if it fits in one chunk");
}

bool fetch_result(Registry *registry, Session *session, uint64_t id, const CatalogEntry *entry, const Kd__Fetch *given,
                  Fault *fault)
{
    if (!check_fetch(entry->stored->job, given, fault))
        return false;
    if (session->fetches >= WIRE_WINDOW)
        return refuse(fault, PROTOCOL, "more than %d fetches await their replies", WIRE_WINDOW);
    const int file = entry->file < 0 ? -1 : fcntl(entry->file, F_DUPFD_CLOEXEC, 0);
    Fetch *fetch = entry->file < 0 || file >= 0 ? malloc(sizeof *fetch) : NULL;
    if (!fetch) {
        if (file >= 0)
            close(file);
        return out_of_memory(fault);
    }
    *fetch = (Fetch){{.run = check_result, .finish = finish_fetch},
                     requester_of(session, id),
                     &registry->catalog->dir,
                     session->account,
                     given->job,
                     file,
                     .is_inline = given->place == KD__PLACE__INLINE,
                     .peek = given->peek};
    session->fetches++;
    io_worker_submit(&registry->catalog->io_worker, &fetch->io_task);
    return true;
}
