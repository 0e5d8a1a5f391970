/* A file or pipe as a stream of bytes or lines, whether plain, compressed or inside an archive. */
#ifndef CLI_FORMATS_INPUT_H
#define CLI_FORMATS_INPUT_H

#include "clients/cli/console.h"

typedef struct {
    const char *name; /* for messages */
    const char *path;
    int64_t line;       /* the last one returned, from 1 */
    const char *member; /* the current one's path in an archive, or NULL */
    bool is_regular_file;
    bool is_unterminated; /* the last line returned has no line end */
    bool failed;

    struct gzFile_s *source;
    struct archive *unpacker, *archive; /* each reads from the one before */
    char *source_bytes, *buffer;
    size_t start, end, capacity;
    bool started, drained, damaged;
} Input;

/* "-" is standard input. Close the input whatever the result. */
bool input_open(Input *in, const char *path);
void input_close(Input *in);

/* Moves to an archive's next file; any other input counts as an archive of one. False after a failure, or at the end,
 * where the checksums are tested. */
bool input_next_member(Input *in);

/* The next `count` bytes, without taking them; NULL if fewer are left or reading failed. */
const unsigned char *input_peek(Input *in, size_t count);
void input_skip(Input *in, size_t count);

/* At least the next `count` bytes, or all that are left, with a NUL after them. It does not take them. */
const char *input_head(Input *in, size_t count);

/* Takes up to `count` bytes into new memory, which grows only with what is read, and returns how many there were. */
size_t input_take(Input *in, size_t count, unsigned char **bytes);

/* Whether `path` holds the very bytes that are read. */
bool input_is_plain_file(const Input *in);

/* The next line that is not blank, from its first visible character; the caller may write to it. NULL at the end or
 * after a failure. */
char *input_line(Input *in);

/* Likewise, but also a blank line, and with its leading blanks. */
char *input_whole_line(Input *in);

enum { INPUT_BLOCK = 1 << 19 };

/* Moves the next lines that end in LF to `block`, with a NUL after them, and returns their length, which is less than
 * INPUT_BLOCK. With 0, input_line has to take the rest, and reports what stopped the reading. It touches neither `line`
 * nor `failed`, so another thread may go through an earlier block meanwhile. */
size_t input_take_lines(Input *in, char *block);

/* Counts and returns the line at `*rest` in such a block, even a blank one. NULL after a failure. */
char *input_cut_line(Input *in, char **rest, const char *end);

/* Records a failure at the current line, unless reading has already failed. */
void input_complain(Input *in, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define input_fail(in, ...) (input_complain(in, __VA_ARGS__), false)

/* The length of `path` without an ending such as ".gz". */
size_t length_without_compression(const char *path);

#endif
