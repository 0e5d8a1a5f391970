#include "clients/cli/formats/input.h"

#include "proto/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK = 1 << 18, MAX_LINE = 1 << 26 };

/* Escapes non-ASCII bytes, to reveal a no-break space or the like. `shown` has four times the size of `text`. */
static void escape_beyond_ascii(const char *text, char *shown)
{
    for (*shown = '\0'; *text; text++)
        shown += sprintf(shown, *text & 0x80 ? "\\x%02X" : "%c", (unsigned char)*text);
}

void input_complain(Input *in, const char *format, ...)
{
    if (in->failed)
        return;
    char cause[256], shown[4 * sizeof cause], place[32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (in->line)
        snprintf(place, sizeof place, ", line %" PRId64, in->line);
    escape_beyond_ascii(cause, shown);
    failure_set(EXIT_BAD_INPUT, "input", "%s%s%s%s: %s", in->name, in->member ? ", member " : "",
                in->member ? in->member : "", place, shown);
    in->failed = true;
}

static bool fail_to_read(Input *in, struct archive *archive)
{
    const char *cause = archive_error_string(archive);
    return input_fail(in, "cannot be read: %s", cause ? cause : "it is damaged or cut short");
}

/* libarchive would ignore a gzip file's checksum, so zlib unpacks those. It passes other files on as they are. */
static la_ssize_t read_source(struct archive *archive, void *context, const void **bytes)
{
    Input *in = context;
    const int got = gzread(in->source, in->source_bytes, CHUNK);
    const int cause = errno;
    int error;
    gzerror(in->source, &error);
    *bytes = in->source_bytes;
    if (error == Z_OK)
        return got;
    archive_set_error(archive, cause, "%s",
                      error == Z_ERRNO ? strerror(cause) : "its gzip data is damaged or cut short");
    return -1;
}

/* Decompression is separate from the archive reader, which would stop before the checksum. */
static la_ssize_t read_unpacked(struct archive *archive, void *context, const void **bytes)
{
    const Input *in = context;
    size_t size = 0;
    const int status = archive_read_data_block(in->unpacker, bytes, &size, &(la_int64_t){0});
    if (status == ARCHIVE_OK || status == ARCHIVE_EOF)
        return (la_ssize_t)size;
    archive_copy_error(archive, in->unpacker);
    return -1;
}

/* The data that is wanted may end long before the checksum that covers it. */
static bool read_to_checksum(Input *in)
{
    const void *ignored;
    la_ssize_t got = !gzdirect(in->source) || archive_filter_code(in->unpacker, 0) != ARCHIVE_FILTER_NONE;
    while (got > 0)
        got = read_unpacked(in->archive, in, &ignored);
    return !got || fail_to_read(in, in->archive);
}

static bool open_unpacker(Input *in)
{
    struct archive_entry *entry;
    archive_read_support_filter_bzip2(in->unpacker);
    archive_read_support_filter_xz(in->unpacker);
    archive_read_support_filter_zstd(in->unpacker);
    archive_read_support_format_empty(in->unpacker);
    archive_read_support_format_raw(in->unpacker);
    if (archive_read_open(in->unpacker, in, NULL, read_source, NULL) != ARCHIVE_OK)
        return fail_to_read(in, in->unpacker);
    const int status = archive_read_next_header(in->unpacker, &entry);
    if (status == ARCHIVE_EOF)
        return input_fail(in, "the file is empty");
    return status == ARCHIVE_OK || fail_to_read(in, in->unpacker);
}

static bool open_archive(Input *in, const char *path)
{
    const int file = path ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file < 0)
        return input_fail(in, "%s", strerror(errno));
    if (!(in->source = gzdopen(file, "r")))
        close(file);
    if (!in->source || !(in->unpacker = archive_read_new()) || !(in->archive = archive_read_new()))
        return input_fail(in, "out of memory");
    archive_read_support_format_tar(in->archive);
    archive_read_support_format_zip_streamable(in->archive);
    archive_read_support_format_raw(in->archive);
    return open_unpacker(in) && (archive_read_open(in->archive, in, NULL, read_unpacked, NULL) == ARCHIVE_OK ||
                                 fail_to_read(in, in->archive));
}

bool input_open(Input *in, const char *path)
{
    const bool piped = !strcmp(path, "-");
    *in = (Input){.name = piped ? "standard input" : path, .path = path, .capacity = INPUT_BLOCK};
    struct stat file = {0};
    if (!piped && stat(path, &file))
        return input_fail(in, "%s", strerror(errno));
    if (S_ISDIR(file.st_mode))
        return input_fail(in, "%s", strerror(EISDIR));
    in->is_regular_file = S_ISREG(file.st_mode);
    return RESIZE(in->buffer, (int64_t)in->capacity) && RESIZE(in->source_bytes, CHUNK) &&
           open_archive(in, piped ? NULL : path);
}

void input_close(Input *in)
{
    archive_read_free(in->archive);
    archive_read_free(in->unpacker);
    if (in->source)
        gzclose(in->source);
    free(in->source_bytes);
    free(in->buffer);
    *in = (Input){0};
}

static size_t read_bytes(Input *in, char *to, size_t count)
{
    if (in->drained)
        return 0;
    const la_ssize_t got = archive_read_data(in->archive, to, count);
    in->drained = got <= 0;
    in->damaged = got < 0;
    progress_show("reading %.50s: %" PRId64 " MB", basename(in->name), archive_filter_bytes(in->archive, 0) / 1000000);
    return got > 0 ? (size_t)got : 0;
}

/* Appends to the unread bytes, which stay followed by a NUL. False if there are no more. */
static bool refill(Input *in)
{
    if (in->failed || (in->drained && !in->damaged))
        return false;
    if (in->start) {
        memmove(in->buffer, in->buffer + in->start, in->end - in->start);
        in->end -= in->start;
        in->start = 0;
    }
    if (in->end + CHUNK >= in->capacity && !RESIZE(in->buffer, (int64_t)(in->capacity *= 2))) {
        in->failed = true;
        return false;
    }
    const size_t got = read_bytes(in, in->buffer + in->end, CHUNK);
    in->end += got;
    in->buffer[in->end] = '\0';
    return in->damaged ? fail_to_read(in, in->archive) : got > 0;
}

bool input_next_member(Input *in)
{
    const bool is_first = !in->started;
    if (in->member && in->end) /* a zip file has a checksum after each member */
        while (refill(in))
            in->start = in->end;
    const bool more = is_first || in->member;
    in->started = true;
    in->member = NULL;
    in->line = 0;
    in->start = in->end = 0;
    *in->buffer = '\0';
    in->drained = false;
    while (more && !in->failed) {
        struct archive_entry *entry;
        const int status = archive_read_next_header(in->archive, &entry);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_to_read(in, in->archive);
        if (archive_format(in->archive) == ARCHIVE_FORMAT_RAW)
            return true;
        const char *member = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "";
        if (archive_entry_filetype(entry) == AE_IFREG && *basename(member) != '.') {
            in->member = member;
            return true;
        }
    }
    if (!in->failed && read_to_checksum(in) && is_first)
        input_complain(in, "the file is empty");
    return false;
}

const unsigned char *input_peek(Input *in, size_t count)
{
    while (in->end - in->start < count)
        if (!refill(in))
            return NULL;
    return (const unsigned char *)in->buffer + in->start;
}

void input_skip(Input *in, size_t count) { in->start += count; }

const char *input_head(Input *in, size_t count)
{
    input_peek(in, count);
    return in->buffer + in->start;
}

size_t input_take(Input *in, size_t count, unsigned char **bytes)
{
    size_t taken = 0, capacity = 0;
    *bytes = NULL;
    while (taken < count && input_peek(in, 1)) {
        const size_t length = MIN(in->end - in->start, count - taken);
        if (taken + length > capacity && !RESIZE(*bytes, (int64_t)(capacity = MIN(2 * capacity + length, count)))) {
            in->failed = true;
            break;
        }
        memcpy(*bytes + taken, in->buffer + in->start, length);
        in->start += length;
        taken += length;
    }
    return taken;
}

bool input_is_plain_file(const Input *in)
{
    return in->is_regular_file && !in->member && gzdirect(in->source) &&
           archive_filter_code(in->unpacker, 0) == ARCHIVE_FILTER_NONE;
}

/* Brings the next line and the byte after its end into the buffer, so that CR LF is never split. */
static bool buffer_line(Input *in)
{
    size_t length = 0;
    do {
        length += strcspn(in->buffer + in->start + length, "\r\n");
        if (length >= MAX_LINE)
            return input_fail(in, "the next line is longer than %d MiB", MAX_LINE >> 20);
    } while (in->start + length + 1 >= in->end && refill(in));
    return !in->failed && in->start < in->end;
}

char *input_cut_line(Input *in, char **rest, const char *end)
{
    char *line = text_cut_line(rest);
    in->line++;
    if (*rest < end && *rest == line + strlen(line)) {
        input_complain(in, "a NUL byte: this is neither ASCII or UTF-8 text, nor a binary file of PETSc, NumPy or "
                           "MATLAB 5 to 7.3");
        return NULL;
    }
    return line;
}

char *input_whole_line(Input *in)
{
    if (!buffer_line(in))
        return NULL;
    char *start = in->buffer + in->start, *rest = start;
    in->is_unterminated = !strpbrk(start, "\r\n");
    char *line = input_cut_line(in, &rest, in->buffer + in->end);
    in->start = (size_t)(rest - in->buffer);
    while (line && line > start && (line[-1] == ' ' || line[-1] == '\t'))
        line--;
    return line;
}

char *input_line(Input *in)
{
    for (char *line; (line = input_whole_line(in));)
        if (*(line += strspn(line, " \t")))
            return line;
    return NULL;
}

size_t input_take_lines(Input *in, char *block)
{
    size_t size = in->end - in->start;
    if (size >= INPUT_BLOCK - 1)
        return 0;
    memcpy(block, in->buffer + in->start, size);
    size += read_bytes(in, block + size, INPUT_BLOCK - 1 - size);
    const char *last = memrchr(block, '\n', size);
    const size_t length = last ? (size_t)(last + 1 - block) : 0;
    in->start = 0;
    in->end = size - length;
    memcpy(in->buffer, block + length, in->end);
    in->buffer[in->end] = block[length] = '\0';
    return length;
}

size_t length_without_compression(const char *path)
{
    static const char *const endings[] = {".gz", ".bz2", ".xz", ".zst"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < sizeof endings / sizeof *endings; i++)
        if (!strcmp(dot, endings[i]))
            return (size_t)(dot - path);
    return strlen(path);
}
