/* Files that the tool writes. A regular file is replaced whole or not at all, through a temporary file in its folder.
 * A stream is written in place: "-", which is standard output, a pipe, a device or /dev/fd/N. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct Output {
    FILE *file;
    const char *path;
    char target[PATH_MAX];    /* `path` with its symbolic links followed */
    char temporary[PATH_MAX]; /* empty if there is none */
    struct Output *next;      /* among those with a temporary file */
} Output;

/* Finds out early, and without touching it, whether the file could be written. */
bool output_check(const char *path);

bool output_is_stream(const char *path);
bool output_is_stdout(const char *path);

/* Open, write to `file`, close and commit; then discard, whatever the results. After the commit the data is on the
 * disk under its name, and before it the old file is intact. */
bool output_open(Output *output, const char *path);
bool output_close(Output *output);
bool output_commit(Output *output);
void output_discard(Output *output);

bool output_flush_stdout(void);

#endif
