/* The files of a state directory. An input is read as one file, and also as a series of descriptions and payloads.
 * Those get sound checksums, so that a daemon starts on them, runs their jobs, and is asked for all that they hold. */
#include "src/server/catalog/state_file.h"
#include "src/server/rank/file_io.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILES = 4 };

static char folder[] = "/dev/shm/krylovd-fuzz-XXXXXX"; /* where fsync costs nothing */

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void write_file(const Kd__Stored *stored, Bytes payload)
{
    char path[sizeof folder + 32];
    snprintf(path, sizeof path, "%s/%" PRIu64 ".%s", folder, stored->id, stored->job ? "job" : "matrix");
    const int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    EXPECT(file >= 0 && write_at(file, payload.data, (int64_t)payload.size, STATE_HEAD_BYTES) == 0);
    EXPECT(state_seal(file, (int64_t)payload.size, stored) == 0);
    close(file);
}

static void ask(Kd__Request__KindCase kind, void *content)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = kind;
    request.open = content; /* all kinds share this pointer */
    rig_send(0, &request, (Bytes){0});
}

static void ask_for(const Kd__Stored *stored)
{
    Kd__Subject subject = KD__SUBJECT__INIT;
    Kd__Fetch fetch = KD__FETCH__INIT;
    ask(KD__REQUEST__KIND_LIST_MATRICES, &subject);
    ask(KD__REQUEST__KIND_LIST_JOBS, &subject);
    if (stored->job) {
        fetch.job = subject.job = stored->id;
        fetch.bytes = stored->job->result_bytes;
        ask(KD__REQUEST__KIND_FETCH, &fetch);
    } else if (stored->matrix) {
        subject.name = stored->matrix->name;
        ask(KD__REQUEST__KIND_OPEN, &subject); /* the first has it loaded */
        ask(KD__REQUEST__KIND_OPEN, &subject);
    }
    ask(KD__REQUEST__KIND_REMOVE, &subject);
}

static void parse_as_it_is(const uint8_t *data, size_t size)
{
    StateContents contents;
    Fault fault = {0};
    if (state_parse(data, size, &contents, &fault) == STATE_SOUND)
        EXPECT(contents.payload_bytes >= 0 && contents.payload + contents.payload_bytes <= (const char *)data + size);
    else
        EXPECT(*fault.message && !contents.stored);
    kd__stored__free_unpacked(contents.stored, NULL);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return mutate_messages(&kd__stored__descriptor, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Kd__Stored *files[MAX_FILES];
    int count = 0;
    parse_as_it_is(data, size);
    memset(folder + sizeof folder - sizeof "XXXXXX", 'X', strlen("XXXXXX"));
    EXPECT(mkdtemp(folder));
    for (Bytes rest = {data, size}; rest.size > 0 && count < MAX_FILES;) {
        Bytes payload = fuzz_take(&rest, NEXT_MESSAGE);
        const Bytes message = fuzz_take(&payload, ITS_PAYLOAD);
        if ((files[count] = kd__stored__unpack(NULL, message.size, message.data)))
            write_file(files[count++], payload);
    }
    if (count > 0) {
        rig_begin(folder);
        for (int i = 0; i < count; i++)
            ask_for(files[i]);
        rig_end();
    }
    while (count > 0)
        kd__stored__free_unpacked(files[--count], NULL);
    EXPECT(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    return 0;
}
