/* The small files that people edit: settings and keys. A byte-order mark, CRLF, white space at the ends of a line and a
 * missing last newline make no difference, and a # that starts a word starts a comment. */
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
    int line; /* the last one returned, from 1 */
} TextFile;

/* Reads all of it. Close it whatever the result. */
bool text_open(TextFile *file, const char *path, Fault *fault);
void text_close(TextFile *file);

/* The next line that says something, which the caller may write to; NULL at the end. */
char *text_line(TextFile *file);

/* Cuts "name = value" in two, and gives the value without quotes around it; NULL for a line without "=". */
char *text_split(char *line);

void text_complain(const TextFile *file, Fault *fault, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Records bad input at the current line, and is false. */
#define text_refuse(file, fault, ...) (text_complain(file, fault, __VA_ARGS__), false)

typedef enum { TEXT_MUST_BE_NEW, TEXT_REPLACES } TextWriting;

/* The file appears whole or not at all. The umask applies to `mode`. */
bool text_write(const char *path, const char *text, mode_t mode, TextWriting writing, Fault *fault);

#endif
