/* The Krylov methods by name, their options, and the reasons for which they stop. */
#ifndef KRYLOV_OPTIONS_H
#define KRYLOV_OPTIONS_H

#include "src/base/tolerance.h"

#define METHODS(X)                                                                                                     \
    X("bicgstab", method_bicgstab)                                                                                     \
    X("gmres", method_gmres)                                                                                           \
    X("fgmres", method_fgmres)                                                                                         \
    X("cg", method_cg)                                                                                                 \
    X("lu", method_lu)

#define METHOD_CHOICE(name, method) "|" name
#define METHOD_CHOICES "auto" METHODS(METHOD_CHOICE)

/* A method's position in METHOD_CHOICES. */
#define METHOD_INDEX(method) index_of_##method
#define METHOD_ENUMERATOR(name, method) METHOD_INDEX(method),
enum { METHOD_AUTO, METHODS(METHOD_ENUMERATOR) METHOD_COUNT };

const char *method_name(int method);

enum { CHECK_INTERVAL_AUTO = -1, MAX_CHECK_INTERVAL = 64 };
enum { RESTART_AUTO = -1, DEFAULT_RESTART = 30 };

typedef struct {
    int method; /* a position in METHOD_CHOICES */
    int max_iter, restart, check_interval;
    Tolerance tolerance;
} KrylovOptions;

static inline int restart_of(const KrylovOptions *options)
{
    return options->restart == RESTART_AUTO ? DEFAULT_RESTART : options->restart;
}

typedef enum {
    REASON_CONVERGED,
    REASON_MAX_ITERATIONS,
    REASON_BREAKDOWN,
    REASON_STAGNATION,
    REASON_DIVERGED,
    REASON_INDEFINITE,
    REASON_NOT_FINITE,
    REASON_INCONSISTENT,
    REASON_ROUNDING, /* x solves the system as well as its precision allows, which is short of the tolerance */
} StopReason;

#endif
