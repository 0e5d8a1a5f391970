/* Words and numbers in a line of text. */
#ifndef CLI_FORMATS_WORDS_H
#define CLI_FORMATS_WORDS_H

#include <stdbool.h>
#include <stdint.h>

/* Cuts `line` at blanks, up to a comment that starts with % or #. Stores at most `max_words` words and counts all. */
int split_words(char *line, char **words, int max_words);

/* A decimal number, correctly rounded, with Fortran's exponents too; or inf or nan. False if it overflows. */
bool parse_real(const char *word, double *value);

/* A whole number that fits 64 bits, also when written as 12.0 or 1.2e1. */
bool parse_integer(const char *word, int64_t *value);

#endif
