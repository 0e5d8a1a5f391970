#include "src/server/shelf/fetch.h"

#include "src/server/jobs/replies.h"
#include "src/server/shelf/item.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Errand errand; /* first */
    Asker asker;
    const Folder *folder;
    Account *account;
    uint64_t job;
    int file;
    bool is_inline, peek, succeeded, damaged;
    Mapping mapping;
    Fault fault;
} Fetch;

static void note_fetched(const Registry *registry, const Account *account, uint64_t job)
{
    Item *item = item_by_id(registry->shelf, account, job);
    if (item)
        item->fetched = true;
    registry->shelf->has_news = true;
}

void fetch_review(const Registry *registry, Session *session)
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
    store_withdraw(registry->options.store, session->download);
    fetch_review(registry, session);
    session->download_job = 0;
    close(session->download->file);
    free(session->download);
    session->download = NULL;
}

static void check_result(Errand *errand)
{
    Fetch *fetch = (Fetch *)errand;
    fetch->succeeded =
        folder_read(fetch->folder, (FileId){fetch->job, true}, &fetch->file, &fetch->mapping, &fetch->damaged,
                    &fetch->fault) &&
        (fetch->mapping.contents.stored->done ||
         refuse(&fetch->fault, INTERNAL, "the state file of job %" PRIu64 " holds no result", fetch->job));
}

static bool send_inline(const Registry *registry, Session *session, Fetch *fetch)
{
    const StateContents *contents = &fetch->mapping.contents;
    zmq_msg_t payload;
    if (zmq_msg_init_size(&payload, (size_t)contents->payload_bytes) != 0)
        return out_of_memory(&fetch->fault);
    memcpy(zmq_msg_data(&payload), contents->payload, (size_t)contents->payload_bytes);
    reply_with_done(registry, session, fetch->asker.request, contents->stored->done, &payload);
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
    store_offer(registry->options.store, spool);
    layout.role = KD__ROLE__SOLUTION;
    layout.n_rank_offsets = 2;
    layout.rank_offsets = offsets;
    transfer.n_layouts = 1;
    transfer.layouts = &pointer;
    done.transfer = &transfer;
    reply_with_done(registry, session, fetch->asker.request, &done, NULL);
    return true;
}

static void finish_fetch(void *context, Errand *errand)
{
    Registry *registry = context;
    Fetch *fetch = (Fetch *)errand;
    Session *session = asker_session(registry, &fetch->asker);
    Item *lost = fetch->damaged ? item_by_id(registry->shelf, fetch->account, fetch->job) : NULL;
    registry->shelf->damaged_files += fetch->damaged;
    if (lost)
        item_free(registry, lost);
    if (session) {
        session->fetches--;
        if (!fetch->succeeded ||
            !(fetch->is_inline ? send_inline(registry, session, fetch) : offer_stream(registry, session, fetch)))
            reply_failure(registry, session, fetch->asker.request, &fetch->fault);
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

bool fetch_acknowledge(const Registry *registry, const Item *item, Fault *fault)
{
    if (!check_ended(item->stored->job, fault))
        return false;
    note_fetched(registry, item->account, item->stored->id);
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

bool fetch_result(Registry *registry, Session *session, uint64_t id, const Item *item, const Kd__Fetch *given,
                  Fault *fault)
{
    if (!check_fetch(item->stored->job, given, fault))
        return false;
    if (session->fetches >= WIRE_WINDOW)
        return refuse(fault, PROTOCOL, "more than %d fetches await their replies", WIRE_WINDOW);
    const int file = item->file < 0 ? -1 : fcntl(item->file, F_DUPFD_CLOEXEC, 0);
    Fetch *fetch = item->file < 0 || file >= 0 ? malloc(sizeof *fetch) : NULL;
    if (!fetch) {
        if (file >= 0)
            close(file);
        return out_of_memory(fault);
    }
    *fetch = (Fetch){{.run = check_result, .finish = finish_fetch},
                     asker_of(session, id),
                     &registry->shelf->folder,
                     session->account,
                     given->job,
                     file,
                     .is_inline = given->place == KD__PLACE__INLINE,
                     .peek = given->peek};
    session->fetches++;
    errands_send(&registry->shelf->errands, &fetch->errand);
    return true;
}
