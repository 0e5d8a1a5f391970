/* Two readings of the same bytes are compared by minimum description length. Real data has exponents that cluster, and
 * often short significands. A wrong reading moves bits between the exponent and the significand, and so loses both. */
#include "clients/cli/formats/precision.h"

#include <endian.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLES = 64, MAX_PROBES = 4096, MAX_SHORT_FRACTION = 16 };
enum { QUAD_MANT_DIG = 113, QUAD_BIAS = 16383, QUAD_MAX_EXPONENT = 0x7FFF };

/* Doubles are far more common, so the other reading must win in total, and in one object by more than the
 * noise of its values. */
static const double MIN_BITS = 6, MIN_BITS_PER_SAMPLE = 1;

static uint64_t load_64(const unsigned char *bytes)
{
    uint64_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return be64toh(bits);
}

static double decode_quad(uint64_t high, uint64_t low)
{
    const int exponent = (int)(high >> 48 & QUAD_MAX_EXPONENT);
    /* The leading 63 bits of the fraction; the last is a sticky bit, for correct rounding. */
    const uint64_t fraction = high << 16 >> 1 | low >> 49 | (low << 15 != 0);
    const double size = exponent == QUAD_MAX_EXPONENT
                            ? (fraction ? NAN : INFINITY)
                            : ldexp((double)(UINT64_C(1) << 63 | fraction), exponent - QUAD_BIAS - 63);
    return high >> 63 ? -size : size;
}

double precision_decode(const unsigned char *bytes, Precision precision)
{
    if (precision == PRECISION_QUAD)
        return decode_quad(load_64(bytes), load_64(bytes + 8));
    if (precision == PRECISION_SINGLE) {
        uint32_t bits;
        memcpy(&bits, bytes, sizeof bits);
        const union {
            uint32_t bits;
            float value;
        } number = {be32toh(bits)};
        return number.value;
    }
    const union {
        uint64_t bits;
        double value;
    } number = {load_64(bytes)};
    return number.value;
}

/* ---- Description lengths, in bits ---- */

/* The code length of an integer d, where P(|d| >= k) = scale / (scale + k). */
static double offset_bits(int d, double scale)
{
    return log2((scale + abs(d)) * (scale + abs(d) + 1) / scale) + (d != 0);
}

/* The shortest of: a whole single or double, a short binary fraction, an integer and a decimal fraction. To
 * state a fraction's length costs 2 bits. */
static double significand_bits(double value, Precision precision)
{
    int exponent;
    const uint64_t significand = (uint64_t)ldexp(frexp(fabs(value), &exponent), DBL_MANT_DIG);
    const int length = DBL_MANT_DIG - 1 - __builtin_ctzll(significand);
    double bits = length < FLT_MANT_DIG ? FLT_MANT_DIG - 1 : DBL_MANT_DIG - 1;
    if (length <= MAX_SHORT_FRACTION)
        bits = length ? length + 2 : 0;
    if (value == trunc(value))
        bits = fmin(bits, exponent);
    for (int digits = 1; digits * log2(10) + 2 < bits; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (value == (precision == PRECISION_SINGLE ? strtof(text, NULL) : strtod(text, NULL)))
            return fmin(bits, digits * log2(10) + 2);
    }
    return bits;
}

static int compare_ints(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

/* The exponents' code length, as offsets from their median at the best scale. The median is an offset from `*centre`,
 * which it then replaces. */
static double exponent_bits(int *exponents, int count, int *centre)
{
    if (!count)
        return 0;
    qsort(exponents, (size_t)count, sizeof *exponents, compare_ints);
    const int median = exponents[count / 2];
    double least = INFINITY;
    for (int power = -1; power <= 9; power++) {
        double bits = offset_bits(median - *centre, 4);
        for (int i = 0; i < count; i++)
            bits += offset_bits(exponents[i] - median, ldexp(1, power));
        least = fmin(least, bits);
    }
    *centre = median;
    return least;
}

static double description_bits(const unsigned char *const *samples, int count, int size, Precision precision)
{
    static const unsigned char zeros[PRECISION_QUAD];
    double bits = 0;
    int centre = 0;
    for (int offset = 0; offset < size; offset += (int)precision) { /* the real parts, then the imaginary ones */
        int exponents[MAX_SAMPLES], normal = 0;
        for (int i = 0; i < count; i++) {
            const unsigned char *bytes = samples[i] + offset;
            const double value = precision_decode(bytes, precision);
            if (!(*bytes & 0x7F) && !memcmp(bytes + 1, zeros, precision - 1))
                continue;
            if (!isnormal(value) || (precision == PRECISION_SINGLE && fabs(value) < FLT_MIN)) {
                bits += 8.0 * precision + 8; /* rare in data, and common in a wrong reading */
                continue;
            }
            const bool exceeds_double = precision == PRECISION_QUAD && load_64(bytes + 8) << 4;
            bits += 1 + (exceeds_double ? QUAD_MANT_DIG - 1 : significand_bits(value, precision));
            exponents[normal++] = ilogb(value);
        }
        bits += exponent_bits(exponents, normal, &centre);
    }
    return bits;
}

void precision_sample(const unsigned char *values, int64_t count, int size, PrecisionEvidence *evidence)
{
    const int64_t prime = 2654435761; /* as a stride, it spreads the probes and repeats none */
    const unsigned char *samples[MAX_SAMPLES];
    int distinct = 0;
    for (int64_t probe = 0; probe < count && probe < MAX_PROBES && distinct < MAX_SAMPLES; probe++) {
        const unsigned char *value = values + probe * prime % count * size;
        int i = 0;
        while (i < distinct &&
               ((*samples[i] ^ *value) & 0x7F || memcmp(samples[i] + 1, value + 1, (size_t)size - 1) != 0))
            i++;
        if (i == distinct)
            samples[distinct++] = value;
    }
    const double bits = description_bits(samples, distinct, size, PRECISION_DOUBLE) -
                        description_bits(samples, distinct, size, size == 8 ? PRECISION_SINGLE : PRECISION_QUAD);
    evidence->bits += bits;
    evidence->is_significant |= bits > MIN_BITS_PER_SAMPLE * distinct;
}

bool precision_is_ambiguous(const PrecisionEvidence *evidence)
{
    return evidence->is_significant && evidence->bits > MIN_BITS;
}
