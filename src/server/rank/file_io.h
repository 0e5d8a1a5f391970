#ifndef SERVER_RANK_FILE_IO_H
#define SERVER_RANK_FILE_IO_H

#include <stdint.h>

/* All of the bytes. 0 or an errno. */
int write_at(int file, const void *bytes, int64_t count, int64_t offset);
int read_at(int file, void *bytes, int64_t count, int64_t offset);

#endif
