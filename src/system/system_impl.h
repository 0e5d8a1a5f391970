/* What a System holds; shared by the files that implement system.h. */
#ifndef SYSTEM_SYSTEM_IMPL_H
#define SYSTEM_SYSTEM_IMPL_H

#include "src/matrix/null_space.h"
#include "src/matrix/upload.h"
#include "src/precond/cpr_weights.h"
#include "src/precond/direct/direct.h"
#include "src/system/last_choice.h"

typedef struct {
    int64_t source_id; /* of the system that was analysed, or 0 */
    DirectCost cost;
} DirectPrediction;

/* How pc.update=auto has fared with a preconditioner that can be refreshed. */
typedef struct {
    double usual_iterations; /* a moving average of those after a whole set-up */
    int pause, last_pause;   /* solves until the next refresh is tried, and how many that was at first */
} RefreshRecord;

/* A or its transpose, with a preconditioner. Both are kept, so alternating them repeats no analysis. */
typedef struct {
    Matrix *a;
    Precond *pc;
    SolverTree built_with;
    int64_t source_id; /* of the system that pc is built from */
    Matrix *source;    /* a copy of its matrix, if that is another system or is shifted */
    bool shifted;
    int64_t built_version; /* of the values that pc is set up with; 0 if it is not */
    int64_t built_system_version;
    int64_t refreshed_version; /* of the values that its last set-up or refresh saw */
    int64_t fresh_iterations;  /* of the first solve after that set-up */
    int64_t last_iterations;
    RefreshRecord refreshes;
    LastChoice last_choices[METHOD_COUNT][PRECOND_COUNT]; /* for each pair that the options may name */
    DirectPrediction direct;
    RowNorms row_norms;
    NullBases null;
    int64_t null_version; /* of the system, when they were checked */
} OperatorState;

struct System {
    int64_t id;
    Platform *platform;
    Options options;
    Distribution *rows;
    int64_t *vector_offsets;
    OperatorState plain, transposed;
    Wells *wells;
    CprWeights weights;
    FieldLabels fields;
    Arena field_arena;
    NullSpace *null_spaces[NULL_SPACE_KINDS];
    NearNullSpace near_null_space; /* a view of the last of those */
    int64_t version;               /* counts the changes of values, wells, weights, fields and null spaces */
    Workspace space;
    int64_t analyses;
    LastNotes last_notes;
};

/* Collective. A system that has no matrix yet, and where that is to go. The caller destroys it, whatever the status. */
Status system_begin(Platform *platform, const MatrixShape *shape, const char *options, System **system, Destination *to,
                    Error *err);

/* Collective. The state of A or of its transpose, as the options ask, its matrix up to date and ready for SpMV. */
Status system_operator_state(System *system, const Options *options, OperatorState **state, Error *err);

#endif
