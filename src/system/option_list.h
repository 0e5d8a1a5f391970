/* Every option of a matrix or a solve. */
#ifndef SYSTEM_OPTION_LIST_H
#define SYSTEM_OPTION_LIST_H

#include "src/base/option_table.h"
#include "src/matrix/partition/partition.h"
#include "src/precond/precond.h"

enum { RANKS_AUTO = -1, RANKS_ALL = -2, BATCH_AUTO = -1 };
typedef enum { UPDATE_REBUILD, UPDATE_KEEP, UPDATE_AUTO } PrecondUpdate;
typedef enum { TWO_NORM, ONE_NORM } VectorNorm;
typedef enum { RELATIVE_TO_RHS, RELATIVE_TO_INITIAL } ToleranceReference;

typedef uint64_t OptionSet; /* a bit for each row of option_table */

/* What was given under the prefixes of children. Node 0 stands for the root, and has nothing. */
typedef struct {
    SolverTree tree;
    OptionSet given[MAX_SOLVER_NODES];
} NestedOptions;

typedef struct {
    /* Fixed when the matrix is created. */
    int ranks;
    Partition partition;
    DeviceChoice device;
    int dense_home; /* or -1 */

    SolverOptions solver; /* the root of the tree */
    NestedOptions nested;
    VectorNorm norm;
    ToleranceReference relative_to;
    int min_iter;
    int batch;
    double deadline;
    bool transpose, preonly, history, view;
    bool needs_rhs; /* only stored, for krylovctl to read back */
    PrecondUpdate update;
    double dense_tolerance;
} Options;

extern const Option option_table[];

#endif
