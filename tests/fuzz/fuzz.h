/* What the fuzzers share. Each is one file with libFuzzer's entry point. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise is a finding, as a crash is. */
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

/* Takes the bytes up to the next mark, or all. Marks, unlike lengths, outlast the fuzzer's insertions. */
Bytes fuzz_take(Bytes *rest, const char *mark);
#define NEXT_MESSAGE "|M|"
#define ITS_PAYLOAD "|P|"

/* The path of a file in memory, of mode 0600, that holds these bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

#endif
