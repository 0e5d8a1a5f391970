/* Numbers as most files spell them, at several times strtod's speed. Text must be readable for SCAN_PADDING bytes past
 * the number's end. Each function returns that end, or NULL to leave the word to parse_real or parse_integer. */
#ifndef CLI_FORMATS_DECIMAL_H
#define CLI_FORMATS_DECIMAL_H

#include <stddef.h>
#include <stdint.h>

enum { SCAN_PADDING = 8 };

/* Once, before scan_real. */
void decimal_prepare(void);

/* Gives the same bits as strtod. */
const char *scan_real(const char *at, double *value);

/* Up to 18 digits, without a sign. */
static inline const char *scan_digits(const char *at, int64_t *value)
{
    const char *first = at;
    uint64_t number = 0;
    for (unsigned digit; (digit = (unsigned)(*at - '0')) < 10; at++)
        number = 10 * number + digit;
    *value = (int64_t)number;
    return at > first && at - first <= 18 ? at : NULL;
}

#endif
