/* The idea of Eisel and Lemire: the digits, as a 64-bit integer, times the leading 64 bits of a power of ten give the
 * significand to within a few units of its 64th bit. That decides the rounding unless it is next to a tie. */
#include "clients/cli/formats/decimal.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128_t;

/* With up to 19 digits, these powers give neither subnormal numbers nor overflow. */
enum { MIN_POWER = -307, MAX_POWER = 289, EXTRA_BITS = 64 - 53 };

/* significand <= 10^k / 2^exponent < significand + 1.001, and 2^63 <= significand. */
static struct {
    uint64_t significand;
    int exponent;
} powers[MAX_POWER - MIN_POWER + 1];

/* Each step rounds down, in the 120th bit or beyond. */
void decimal_prepare(void)
{
    for (int step = -1; step <= 1; step += 2) {
        uint128_t significand = (uint128_t)1 << 127;
        for (int k = 0, exponent = -63; k >= MIN_POWER && k <= MAX_POWER; k += step) {
            for (; !(significand >> 127); exponent--)
                significand <<= 1;
            powers[k - MIN_POWER].significand = (uint64_t)(significand >> 64);
            powers[k - MIN_POWER].exponent = exponent;
            significand = step < 0 ? significand / 10 : significand / 16 * 10;
            exponent += step < 0 ? 0 : 4;
        }
    }
}

static bool round_to_double(uint64_t digits, int64_t power, bool truncated, uint64_t *bits)
{
    if (power < MIN_POWER || power > MAX_POWER)
        return false;
    const int shift = __builtin_clzll(digits);
    uint64_t product = (uint64_t)((uint128_t)(digits << shift) * powers[power - MIN_POWER].significand >> 64);
    const int short_by = !(product >> 63);
    product <<= short_by;
    /* The product is too small by less than 2 * 2.001 units, and by 2^64 / 10^18 < 19 more if digits were dropped. */
    const uint64_t tie = 1 << (EXTRA_BITS - 1), extra = product & (2 * tie - 1);
    if (tie - extra <= (truncated ? 23U : 4U))
        return false;
    const int exponent = powers[power - MIN_POWER].exponent + 127 - shift - short_by;
    /* The leading bit adds 1 to the exponent's field, and so does a carry out of the significand. */
    *bits = ((uint64_t)(exponent + 1022) << 52) + (product >> EXTRA_BITS) + (extra > tie);
    return true;
}

static bool is_digit(char c) { return (unsigned)(c - '0') < 10; }

/* All in one register: neighbouring digits are merged into pairs, fours, and then the eight. */
static bool eight_digits(const char *at, uint64_t *number)
{
    uint64_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    bytes = le64toh(bytes) ^ 0x3030303030303030;
    if ((bytes | (bytes + 0x7676767676767676)) & 0x8080808080808080)
        return false;
    bytes = (bytes * 10 + (bytes >> 8)) & 0x00FF00FF00FF00FF;
    bytes = (bytes * 100 + (bytes >> 16)) & 0x0000FFFF0000FFFF;
    *number = (bytes * 10000 + (bytes >> 32)) & 0xFFFFFFFF;
    return true;
}

/* Stops at 19 significant digits. */
static const char *append_digits(const char *at, uint64_t *digits)
{
    for (; is_digit(*at) && *digits < 1000000000000000000; at++)
        *digits = 10 * *digits + (uint64_t)(*at - '0');
    return at;
}

const char *scan_real(const char *at, double *value)
{
    const bool negative = *at == '-';
    const char *first = at + (negative || *at == '+');
    uint64_t digits = 0, bits = 0;
    int64_t power = 0;
    bool truncated = false;
    at = append_digits(first, &digits);
    if (is_digit(*at) || (at == first && !(*at == '.' && is_digit(at[1]))))
        return NULL;
    if (*at == '.') {
        const char *decimals = ++at;
        for (uint64_t eight; digits < 100000000000 && eight_digits(at, &eight); at += 8)
            digits = 100000000 * digits + eight;
        at = append_digits(at, &digits);
        power = decimals - at;
        for (; is_digit(*at); at++)
            truncated = true;
    }
    if ((*at | 0x20) == 'e' || (*at | 0x20) == 'd') {
        const bool down = at[1] == '-';
        int64_t exponent;
        if (!(at = scan_digits(at + 1 + (down || at[1] == '+'), &exponent)))
            return NULL;
        power += down ? -exponent : exponent;
    }
    if (digits && !round_to_double(digits, power, truncated, &bits))
        return NULL;
    bits |= (uint64_t)negative << 63;
    memcpy(value, &bits, sizeof bits);
    return at;
}
