/* Reads configuration and key files. Ignores a byte-order mark, CRLF, white space at the ends of a line and a missing
 * last newline. A # at the start of a word begins a comment. */
#ifndef PROTO_TEXT_FILE_H
#define PROTO_TEXT_FILE_H

#include "proto/fault.h"

#include <sys/stat.h>

enum { TEXT_FILE_BYTES = 4 << 20 };

typedef struct {
    const char *path;
    mode_t mode;
    char *text, *rest;
    size_t size;
    int line; /* number of the last line returned, from 1 */
} TextFile;

/* Reads the whole file. Call text_close even after a failure. */
bool text_open(TextFile *file, const char *path, Fault *fault);
void text_close(TextFile *file);

/* The next line that is neither blank nor a comment; NULL at the end. The caller may modify it. */
char *text_line(TextFile *file);

/* Splits "name = value" in place, and returns the unquoted value; NULL for a line without "=". */
char *text_split(char *line);

void text_set_fault(const TextFile *file, Fault *fault, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Sets an input error at the current line, and evaluates to false. */
#define text_refuse(file, fault, ...) (text_set_fault(file, fault, __VA_ARGS__), false)

typedef enum { TEXT_MUST_BE_NEW, TEXT_REPLACES } TextWriting;

/* Writes the file atomically. The umask applies to `mode`. */
bool text_write(const char *path, const char *text, mode_t mode, TextWriting writing, Fault *fault);

#endif
