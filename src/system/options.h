/* Every option of a matrix or a solve. */
#ifndef SYSTEM_OPTIONS_H
#define SYSTEM_OPTIONS_H

#include "src/base/option_table.h"
#include "src/base/tolerance.h"
#include "src/matrix/partition/partition.h"
#include "src/precond/precond.h"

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

enum { RANKS_AUTO = -1, RANKS_ALL = -2 };
typedef enum { UPDATE_REBUILD, UPDATE_KEEP, UPDATE_AUTO } PrecondUpdate;

typedef struct {
    /* Fixed when the matrix is created. */
    int ranks;
    Partition partition;
    DeviceChoice device;
    int dense_home; /* or -1 */

    int method; /* a position in METHOD_CHOICES */
    Tolerance tolerance;
    double deadline;
    int max_iter, restart;
    bool transpose, history;
    bool needs_rhs; /* only stored, for krylovctl to read back */
    PrecondOptions pc;
    PrecondUpdate update;
    double dense_tolerance;
} Options;

extern const Option option_table[];

/* The defaults, with `text` over them. */
Status options_for_matrix(const char *text, Options *options, Error *err);

/* A matrix's options, with `text` over them. */
Status options_for_solve(const Options *of_matrix, const char *text, Options *options, Error *err);

#endif
