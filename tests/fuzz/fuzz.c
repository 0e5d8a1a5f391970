#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

Bytes fuzz_take(Bytes *rest, const char *mark)
{
    const uint8_t *found = memmem(rest->data, rest->size, mark, strlen(mark));
    const Bytes taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    const size_t passed = taken.size + (found ? strlen(mark) : 0);
    *rest = (Bytes){rest->data + passed, rest->size - passed};
    return taken;
}

const char *fuzz_file(const void *data, size_t size)
{
    static char path[64];
    static int file = -1;
    if (file < 0) {
        file = memfd_create("input", MFD_CLOEXEC);
        EXPECT(file >= 0 && fchmod(file, S_IRUSR | S_IWUSR) == 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    EXPECT(ftruncate(file, (off_t)size) == 0 && pwrite(file, data, size, 0) == (ssize_t)size);
    return path;
}
