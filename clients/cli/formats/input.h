/* A file or pipe as a stream of bytes or lines, whether plain, compressed or inside an archive. */
#ifndef CLI_FORMATS_INPUT_H
#define CLI_FORMATS_INPUT_H

#include "clients/cli/console.h"

typedef struct {
    const char *name; /* for messages */
    int64_t line;     /* the last one returned, from 1 */
    bool in_archive;
    bool only_member;    /* taken for that reason, not for its name */
    bool member_missing; /* why input_open failed */
    bool failed;

    struct gzFile_s *source;
    struct archive *unpacker, *archive; /* each reads from the one before */
    char *source_bytes, *buffer;
    size_t start, end, capacity;
    bool drained;
} Input;

/* "-" is standard input. Of an archive it takes NAME + `member_suffix` + ".mtx", where NAME is the archive's or the
 * member's folder's, or else the only file. Close the input whatever the result. */
bool input_open(Input *in, const char *path, const char *member_suffix);
void input_close(Input *in);

/* The next `count` bytes, without taking them; NULL if fewer are left or reading failed. */
const unsigned char *input_peek(Input *in, size_t count);
void input_skip(Input *in, size_t count);

/* The next line that is not blank, from its first visible character; the caller may write to it. NULL at the end or
 * after a failure. */
char *input_line(Input *in);

/* Records a failure at the current line, unless reading has already failed. */
void input_complain(Input *in, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define input_fail(in, ...) (input_complain(in, __VA_ARGS__), false)

/* The length of `path` without an ending such as ".gz". */
size_t length_without_compression(const char *path);

#endif
