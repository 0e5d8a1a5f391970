#include "clients/cli/formats/words.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_blank(char c) { return c == ' ' || c == '\t'; }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_sign(char c) { return c == '+' || c == '-'; }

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

static const char *take_digits(const char *at, uint64_t *number)
{
    for (; is_digit(*at); at++)
        *number = *number * 10 + (uint64_t)(*at - '0');
    return at;
}

/* "", "e-5", "D+05", or the "-105" that Fortran writes when the exponent takes three digits. */
static bool parse_exponent(const char *at, bool after_point, int *exponent)
{
    *exponent = 0;
    if (!*at)
        return true;
    if (*at == 'e' || *at == 'E' || *at == 'd' || *at == 'D')
        at++;
    else if (!after_point || !is_sign(*at) || strlen(at) != 4)
        return false;
    uint64_t size = 0;
    const char *digits = at + is_sign(*at), *end = take_digits(digits, &size);
    if (end == digits || end - digits > 8 || *end)
        return false;
    *exponent = *at == '-' ? -(int)size : (int)size;
    return true;
}

static bool parse_with_libc(const char *word, double *value)
{
    char *end;
    *value = strtod(word, &end);
    return end > word && !*end;
}

bool parse_real(const char *word, double *value)
{
    static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                          1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    uint64_t mantissa = 0;
    const char *first = word + is_sign(*word), *point = take_digits(first, &mantissa);
    const bool has_point = *point == '.';
    const char *end = has_point ? take_digits(point + 1, &mantissa) : point;
    const int digits = (int)(end - first) - has_point, decimals = (int)(end - point) - has_point;
    if (!digits)
        return parse_with_libc(word, value); /* inf or nan */
    int exponent;
    if (!parse_exponent(end, has_point, &exponent))
        return false;

    /* With both operands exact, one rounding gives the nearest double. */
    const int power = exponent - decimals;
    if (digits <= 19 && mantissa <= UINT64_C(1) << 53 && abs(power) <= 22) {
        const double size =
            power < 0 ? (double)mantissa / exact_powers[-power] : (double)mantissa * exact_powers[power];
        *value = *word == '-' ? -size : size;
        return true;
    }
    if (!*end || *end == 'e' || *end == 'E')
        return parse_with_libc(word, value) && isfinite(*value);
    char respelled[128];
    return snprintf(respelled, sizeof respelled, "%.*se%d", (int)(end - word), word, exponent) <
               (int)sizeof respelled &&
           parse_with_libc(respelled, value) && isfinite(*value);
}

bool parse_integer(const char *word, int64_t *value)
{
    uint64_t size = 0;
    const char *first = word + is_sign(*word), *end = take_digits(first, &size);
    if (*end || end == first) {
        double real;
        if (!parse_real(word, &real) || real != trunc(real) || fabs(real) > 0x1p53)
            return false;
        *value = (int64_t)real;
        return true;
    }
    if (end - first <= 18) {
        *value = *word == '-' ? -(int64_t)size : (int64_t)size;
        return true;
    }
    errno = 0;
    *value = strtoll(word, NULL, 10);
    return !errno;
}
