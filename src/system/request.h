/* What one solve is asked to do. */
#ifndef SYSTEM_REQUEST_H
#define SYSTEM_REQUEST_H

#include <stdbool.h>
#include <stdint.h>

typedef struct System System;

typedef struct {
    const char *options;
    int columns;
    const double *b;     /* this rank's rows of each column, not yet checked; only a copy is checked and used */
    const double *guess; /* likewise, or NULL on every rank for zeros; may be x */
    double *x;
    bool x_in_fp32; /* x is to be rounded to fp32, and the report to describe the rounded x */
    int64_t stride; /* real numbers from one column to the next, in all three */

    System *preconditioner_source; /* NULL, or a system of the same rows and blocks to build it from */

    /* Optional, on any rank; called after each iteration. */
    void (*monitor)(void *context, int column, int64_t iteration, double relative_residual);
    void *monitor_context;
} SolveRequest;

#endif
