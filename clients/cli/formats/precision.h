/* Big-endian IEEE numbers of a precision that the file does not record. */
#ifndef CLI_FORMATS_PRECISION_H
#define CLI_FORMATS_PRECISION_H

#include "clients/cli/formats/read_options.h"

#include <stdint.h>

/* Rounded to the nearest double. */
double precision_decode(const unsigned char *bytes, Precision precision);

/* Evidence that the values are not doubles: that those of 8 bytes are complex singles, or those of 16 bytes are real
 * quads. */
typedef struct {
    double bits; /* log2 of the likelihood ratio */
    bool is_significant;
} PrecisionEvidence;

/* Samples `count` values of `size` bytes each, which is 8 or 16. */
void precision_sample(const unsigned char *values, int64_t count, int size, PrecisionEvidence *evidence);
bool precision_is_ambiguous(const PrecisionEvidence *evidence);

#endif
