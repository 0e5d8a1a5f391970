/* Names and other text from outside, which are taken as UTF-8 whatever the user's locale. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdio.h>

/* Once, before any other call here or in libarchive. */
void text_use_utf8(void);

/* Replaces each byte that is not UTF-8 by '?', in place. */
void text_make_valid(char *text);

/* Also replaces each character that could steer a terminal, break a line or reorder it. */
void text_make_printable(char *text);

/* As fprintf, but makes the result printable and ends it with a newline. */
void print_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
