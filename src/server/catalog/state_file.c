#include "src/server/catalog/state_file.h"

#include "proto/keys.h"
#include "proto/wire.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#define MAGIC "krylovd"

/* The same in every version, so that a newer file can be told from a damaged one. */
typedef struct {
    char magic[8];
    uint32_t version, message_bytes;
    uint64_t payload_bytes;
    uint32_t body_checksum, head_checksum; /* CRC-32 of all after the header; of the fields before */
} Head;
_Static_assert(sizeof(Head) == STATE_HEAD_BYTES, "the header is stored without conversion");

static uint32_t checksum_of(const Head *head)
{
    return (uint32_t)crc32_z(0, (const Bytef *)head, offsetof(Head, head_checksum));
}

bool check_name(const char *name, Fault *fault)
{
    const size_t length = strlen(name);
    if (length < 1 || length > WIRE_NAME_BYTES)
        return refuse(fault, INPUT, "a matrix's name has from 1 to %d bytes", WIRE_NAME_BYTES);
    if (strspn(name, "0123456789") == length)
        return refuse(fault, INPUT, "a name cannot be all digits: those are the ids of unnamed matrices");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at < ' ' || *at == 0x7F || (at[0] == 0xC2 && at[1] < 0xA0))
            return refuse(fault, INPUT, "a matrix's name cannot hold control characters");
    json_t *text = json_string(name);
    json_decref(text);
    return text || refuse(fault, INPUT, "a matrix's name must be UTF-8");
}

static bool is_complete_job(const Kd__Stored *stored, int64_t payload_bytes)
{
    const Kd__JobInfo *job = stored->job;
    switch (job->state) {
    case KD__JOB_STATE__QUEUED: return stored->declaration && stored->n_sources > 0;
    case KD__JOB_STATE__DONE: return stored->done && job->result_bytes == payload_bytes;
    case KD__JOB_STATE__FAILED: return job->failure;
    default: return false;
    }
}

static bool is_complete(const Kd__Stored *stored, int64_t payload_bytes)
{
    Fault ignored;
    if (stored->id < 1 || stored->id > INT64_MAX || !*stored->user || strlen(stored->user) >= USER_NAME_BYTES ||
        !stored->matrix == !stored->job)
        return false;
    if (stored->matrix)
        return stored->declaration && check_name(stored->matrix->name, &ignored);
    return stored->job->id == stored->id && stored->job->result_bytes >= 0 &&
           stored->job->result_bytes < INT64_C(1) << 60 && is_complete_job(stored, payload_bytes);
}

static bool read_head(const void *bytes, size_t size, Head *head, Fault *fault)
{
    if (size < sizeof *head)
        return refuse(fault, INTERNAL, "it has only %zu bytes", size);
    memcpy(head, bytes, sizeof *head);
    if (memcmp(head->magic, MAGIC, sizeof head->magic) != 0)
        return refuse(fault, INTERNAL, "it does not begin like a state file");
    return (head->head_checksum == checksum_of(head) && head->version > 0) ||
           refuse(fault, INTERNAL, "its header fails its checksum");
}

static bool read_body(const Head *head, const uint8_t *body, size_t size, StateContents *contents, Fault *fault)
{
    if (head->message_bytes > size || head->payload_bytes != size - head->message_bytes)
        return refuse(fault, INTERNAL, "it has %zu bytes after its header, not %" PRIu64 " and %" PRIu32, size,
                      head->payload_bytes, head->message_bytes);
    if (crc32_z(0, body, size) != head->body_checksum)
        return refuse(fault, INTERNAL, "its contents fail their checksum");
    Kd__Stored *stored = kd__stored__unpack(NULL, head->message_bytes, body + head->payload_bytes);
    if (!stored || !is_complete(stored, (int64_t)head->payload_bytes)) {
        kd__stored__free_unpacked(stored, NULL);
        return refuse(fault, INTERNAL, "its metadata is incomplete");
    }
    *contents = (StateContents){stored, (const char *)body, (int64_t)head->payload_bytes};
    return true;
}

StateVerdict state_parse(const void *bytes, size_t size, StateContents *contents, Fault *fault)
{
    Head head;
    *contents = (StateContents){0};
    if (!read_head(bytes, size, &head, fault))
        return STATE_DAMAGED;
    if (head.version > STATE_VERSION) {
        fault_set(fault, KD__STATUS__INPUT, "it is of version %" PRIu32 ", and this daemon reads up to %d",
                  head.version, STATE_VERSION);
        return STATE_NEWER;
    }
    return read_body(&head, (const uint8_t *)bytes + sizeof head, size - sizeof head, contents, fault) ? STATE_SOUND
                                                                                                       : STATE_DAMAGED;
}

/* The payload's chunks arrived in any order, so it is read back. */
static int add_checksums(int file, Head *head)
{
    uint8_t piece[1 << 16];
    const int64_t body = (int64_t)head->payload_bytes + head->message_bytes;
    for (int64_t done = 0; done < body; done += sizeof piece) {
        const int64_t count = MIN(body - done, (int64_t)sizeof piece);
        const int error = read_at(file, piece, count, STATE_HEAD_BYTES + done);
        if (error)
            return error;
        head->body_checksum = (uint32_t)crc32_z(head->body_checksum, piece, (size_t)count);
    }
    head->head_checksum = checksum_of(head);
    return 0;
}

int state_seal(int file, int64_t payload_bytes, const Kd__Stored *stored)
{
    const size_t size = kd__stored__get_packed_size(stored);
    uint8_t *message = size < UINT32_MAX ? malloc(size + 1) : NULL;
    if (!message)
        return ENOMEM;
    kd__stored__pack(stored, message);
    Head head = {MAGIC, STATE_VERSION, (uint32_t)size, .payload_bytes = (uint64_t)payload_bytes};
    int error = write_at(file, message, (int64_t)size, STATE_HEAD_BYTES + payload_bytes);
    free(message);
    if (!error && ftruncate(file, STATE_HEAD_BYTES + payload_bytes + (int64_t)size) != 0)
        error = errno;
    if (!error)
        error = add_checksums(file, &head);
    return error ? error : write_at(file, &head, sizeof head, 0);
}
