/* What a System holds; shared by the files that implement system.h. */
#ifndef KRYLOV_RESIDENT_H
#define KRYLOV_RESIDENT_H

#include "src/krylov/krylov.h"

/* A or its transpose, with a preconditioner. Keeping both spares a code that alternates them any analysis. */
typedef struct {
    Matrix *a;
    Precond *pc;
    int64_t source_id;        /* of the system that pc is built from */
    Matrix *source;           /* a copy of its matrix, if that is another system */
    int64_t built_version;    /* of the values that pc is set up with; 0 if it is not */
    int64_t fresh_iterations; /* of the first solve after that set-up */
    int64_t last_iterations;
} Side;

struct System {
    int64_t id;
    Platform *platform;
    Options options;
    Distribution *rows;
    int64_t *vector_offsets;
    Side plain, transposed;
    Workspace space;
    int64_t analyses;
};

/* Collective. The side that these options solve with, its matrix up to date and ready for products. */
Status system_side(System *system, const Options *options, Side **side, Error *err);

#endif
