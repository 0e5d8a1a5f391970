#include "src/server/rank/file_io.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

int write_at(int file, const void *bytes, int64_t count, int64_t offset)
{
    for (int64_t done = 0; done < count;) {
        const ssize_t moved = pwrite(file, (const char *)bytes + done, (size_t)(count - done), offset + done);
        if (moved < 0 && errno != EINTR)
            return errno;
        done += MAX(moved, 0);
    }
    return 0;
}

int read_at(int file, void *bytes, int64_t count, int64_t offset)
{
    for (int64_t done = 0; done < count;) {
        const ssize_t moved = pread(file, (char *)bytes + done, (size_t)(count - done), offset + done);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return moved ? errno : EIO;
        done += MAX(moved, 0);
    }
    return 0;
}
