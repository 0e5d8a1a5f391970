#include "clients/cli/formats/words.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

int split_words(char *line, char **words, int max_words)
{
    for (int count = 0;; count++) {
        while (is_blank(*line))
            line++;
        if (!*line || *line == '%' || *line == '#')
            return count;
        if (count < max_words)
            words[count] = line;
        while (*line && !is_blank(*line))
            line++;
        if (*line)
            *line++ = '\0';
    }
}

/* Fortran writes "1.5D+05", and "1.5-105" where the exponent takes three digits. `exponent` is where strtod stopped. */
static bool parse_fortran_real(const char *word, const char *exponent, double *value)
{
    const bool has_letter = *exponent == 'd' || *exponent == 'D';
    if (!has_letter && !(strchr(word, '.') && strchr("+-", *exponent) && strlen(exponent) == 4))
        return false;
    char respelled[128], *end;
    const int length =
        snprintf(respelled, sizeof respelled, "%.*se%s", (int)(exponent - word), word, exponent + has_letter);
    *value = strtod(respelled, &end);
    return end - respelled == length;
}

bool parse_real(const char *word, double *value)
{
    char *end;
    *value = strtod(word, &end);
    if (end == word || strpbrk(word, "xX") || (*end && !parse_fortran_real(word, end, value)))
        return false;
    return !isinf(*value) || strpbrk(word, "iI");
}

bool parse_integer(const char *word, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(word, &end, 10);
    if (end > word && !*end)
        return !errno;
    double real;
    if (!parse_real(word, &real) || real != trunc(real) || fabs(real) > 0x1p53)
        return false;
    *value = (int64_t)real;
    return true;
}
