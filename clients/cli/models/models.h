/* Generated systems. The same name, sizes and seed give the same system. */
#ifndef CLI_MODELS_MODELS_H
#define CLI_MODELS_MODELS_H

#include "clients/cli/linear_system.h"

#include <stdio.h>

typedef struct {
    int64_t size[3];
    int64_t block_size;
    uint64_t random; /* the generator's state, which starts as the seed */
} Model;

/* `sizes` are words from the command line; with none, the model has its benchmark size. A block size of 0 means the
 * model's own. Free the system whatever the result. */
bool model_generate(const char *name, const char *const *sizes, int size_count, int64_t block_size, int64_t seed,
                    LinearSystem *system);
void model_print_list(FILE *out);

/* ---- For the models themselves ---- */

bool model_reservoir(Model *model, LinearSystem *system);
bool model_poisson(Model *model, LinearSystem *system);
bool model_tets(Model *model, LinearSystem *system);
bool model_elasticity(Model *model, LinearSystem *system);
bool model_blocks(Model *model, LinearSystem *system);
bool model_mesh(Model *model, LinearSystem *system);
bool model_mixed(Model *model, LinearSystem *system);

/* In [0, 1). */
static inline double model_uniform(Model *model)
{
    model->random = model->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(model->random >> 11) / 0x1p53;
}

static inline int64_t model_cells(const Model *model) { return model->size[0] * model->size[1] * model->size[2]; }

/* The 7-point stencil, in the order of rising cell numbers. */
enum { STENCIL = 7, CENTRE = 3 };
int stencil_axis(int point);
int64_t grid_coordinate(const Model *model, int64_t cell, int axis);

/* The cell at a point of the stencil, or -1 beyond a wall. */
int64_t grid_neighbour(const Model *model, int64_t cell, int point);

/* Allocates the grid's system, with zero values. */
bool grid_pattern(const Model *model, LinearSystem *system);

/* Allocates the values and the right-hand side for a finished pattern. */
bool model_allocate_values(LinearSystem *system);

/* Random couplings, unsymmetric and negative, on a barely dominant diagonal. Where `group` is given, block rows of
 * different groups couple weakly. */
void model_fill_diffusion(Model *model, const int32_t *group, LinearSystem *system);

#endif
