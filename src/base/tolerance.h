/* The terms of the stopping test, which sparse and dense solves share. D divides each row of A by its norm. */
#ifndef BASE_TOLERANCE_H
#define BASE_TOLERANCE_H

#include <math.h>
#include <stdbool.h>

typedef struct {
    double rtol, atol;
    bool is_named; /* the user set rtol or atol, so that "rounding" is no success */
} Tolerance;

/* The test is |r| <= tol |b| and |D r| <= this * tol |D b|. Where no rows dominate, the two relative residuals mostly
 * end within a factor 3. */
#define SCALED_TOLERANCE_FACTOR 5.0

/* An x that misses the tolerance through rounding is a solution only if |D r| / |D b| is below this. */
#define MAX_ROUNDING_RESIDUAL 1e-3

/* tol = max(rtol, atol / |b|) */
static inline double relative_tolerance(const Tolerance *tolerance, double b_norm)
{
    return b_norm > 0 ? fmax(tolerance->rtol, tolerance->atol / b_norm) : tolerance->rtol;
}

/* For scaling without rounding: a power of two near 1 / size, well within fp64's range; 1 for zero. */
static inline double power_of_two_inverse(double size)
{
    enum { MAX_EXPONENT = 1000 };
    return size > 0 ? ldexp(1, (int)fmax(-MAX_EXPONENT, fmin(MAX_EXPONENT, -logb(size)))) : 1;
}

#endif
