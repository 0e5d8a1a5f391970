#include "proto/text_file.h"

#include "proto/text.h"
#include "proto/wire.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char BLANKS[] = " \t";

static bool read_all(TextFile *file, FILE *stream, Fault *fault)
{
    struct stat status;
    if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode))
        return refuse(fault, INPUT, "%.300s is not a regular file", file->path);
    if (status.st_size > TEXT_FILE_BYTES)
        return refuse(fault, INPUT, "%.300s is larger than %d bytes", file->path, TEXT_FILE_BYTES);
    file->mode = status.st_mode;
    if (!(file->text = calloc((size_t)status.st_size + 1, 1)))
        return refuse(fault, MEMORY, "out of memory while reading %.300s", file->path);
    file->size = fread(file->text, 1, (size_t)status.st_size, stream);
    if (ferror(stream))
        return refuse(fault, INPUT, "cannot read %.300s: %m", file->path);
    return strlen(file->text) == file->size ||
           refuse(fault, INPUT, "%.300s has zero bytes in it: save it as UTF-8 text, not as UTF-16", file->path);
}

bool text_open(TextFile *file, const char *path, Fault *fault)
{
    *file = (TextFile){.path = path};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* do not block on a FIFO */
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!stream) {
        fault_set(fault, KD__STATUS__INPUT, "cannot read %.300s: %m", path);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    if (read_all(file, stream, fault))
        file->rest = file->text;
    fclose(stream);
    return file->rest;
}

void text_close(TextFile *file)
{
    if (file->text)
        explicit_bzero(file->text, file->size); /* it may be a secret key */
    free(file->text);
    file->text = file->rest = NULL;
}

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

static void cut_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (*at == '#' && !quoted && (at == line || strchr(BLANKS, at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

char *text_line(TextFile *file)
{
    while (*file->rest) {
        char *line = text_cut_line(&file->rest);
        file->line++;
        cut_comment(line);
        if (*(line = trim(line)))
            return line;
    }
    return NULL;
}

char *text_split(char *line)
{
    char *value = strchr(line, '=');
    if (!value)
        return NULL;
    *value = '\0';
    trim(line);
    value = trim(value + 1);
    const size_t length = strlen(value);
    if (length < 2 || (*value != '"' && *value != '\'') || value[length - 1] != *value)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

void text_set_fault(const TextFile *file, Fault *fault, const char *format, ...)
{
    char cause[sizeof fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fault_set(fault, KD__STATUS__INPUT, "%.300s:%d: %s", file->path, file->line, cause);
}

bool text_write(const char *path, const char *text, mode_t mode, TextWriting writing, Fault *fault)
{
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%s.%016" PRIx64, path, wire_secret());
    const int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        return refuse(fault, INPUT, "cannot write %.300s: %m", path);
    const bool written = dprintf(descriptor, "%s", text) >= 0 && fsync(descriptor) == 0 &&
                         (writing == TEXT_REPLACES ? rename : link)(temporary, path) == 0;
    if (!written)
        fault_set(fault, KD__STATUS__INPUT, "cannot write %.300s: %m", path);
    close(descriptor);
    unlink(temporary);
    return written;
}
