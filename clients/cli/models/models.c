#include "clients/cli/models/models.h"

#include "clients/cli/formats/words.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *name;
    bool (*build)(Model *, LinearSystem *);
    int dimensions;
    int64_t size[3], min_size, block_size;
    bool any_block_size;
    const char *help;
} ModelKind;

static const ModelKind KINDS[] = {
    {"reservoir", model_reservoir, 3, {60, 220, 85}, 1, 3, false, "a Newton system of three-phase flow, in 3x3 blocks"},
    {"poisson", model_poisson, 3, {200, 200, 200}, 1, 1, false, "the 7-point Laplacian with Dirichlet walls, b = 1"},
    {"tets", model_tets, 3, {120, 120, 120}, 3, 1, false, "diffusion on jittered tetrahedra; the sizes count nodes"},
    {"elasticity", model_elasticity, 3, {160, 42, 42}, 2, 3, false, "a clamped beam of trilinear bricks; likewise"},
    {"blocks", model_blocks, 3, {100, 100, 100}, 1, 3, true, "a 7-point grid of dense blocks of --block-size"},
    {"mesh", model_mesh, 3, {100, 100, 100}, 1, 1, true, "an unstructured 3-D mesh, in blocks of --block-size"},
    {"mixed", model_mixed, 1, {3000000, 1, 1}, 1, 1, false, "weakly coupled diagonal blocks of 1 to 12 rows"},
};
enum { KIND_COUNT = sizeof KINDS / sizeof *KINDS };

static const char *size_names(const ModelKind *kind) { return kind->dimensions == 1 ? "N" : "NX NY NZ"; }

void model_print_list(FILE *out)
{
    fputs("\nModels:\n", out);
    for (const ModelKind *kind = KINDS; kind < KINDS + KIND_COUNT; kind++)
        fprintf(out, "  %-10s %-13s %s\n", kind->name, size_names(kind), kind->help);
}

static bool parse_sizes(const ModelKind *kind, const char *const *sizes, int count, Model *model)
{
    memcpy(model->size, kind->size, sizeof model->size);
    if (count && count != kind->dimensions)
        return fail("the model %s takes the sizes %s", kind->name, size_names(kind));
    for (int axis = 0; axis < count; axis++)
        if (!parse_integer(sizes[axis], &model->size[axis]) || model->size[axis] < 1)
            return fail("the size '%s' is not a positive whole number", sizes[axis]);
    for (int axis = 0; axis < count; axis++)
        if (model->size[axis] < kind->min_size)
            return fail("the model %s needs sizes of at least %" PRId64, kind->name, kind->min_size);
    const double rows =
        (double)model->size[0] * (double)model->size[1] * (double)model->size[2] * (double)model->block_size;
    const int max_rows = MAX_ROWS;
    return rows <= max_rows || fail("%.0f rows are past the limit of %d", rows, max_rows);
}

bool model_generate(const char *name, const char *const *sizes, int size_count, int64_t block_size, int64_t seed,
                    LinearSystem *system)
{
    for (const ModelKind *kind = KINDS; kind < KINDS + KIND_COUNT; kind++) {
        if (strcmp(name, kind->name) != 0)
            continue;
        Model model = {.block_size = block_size ? block_size : kind->block_size, .random = (uint64_t)seed};
        if (!kind->any_block_size && model.block_size != kind->block_size)
            return fail("the model %s always has block size %" PRId64, name, kind->block_size);
        if (!parse_sizes(kind, sizes, size_count, &model))
            return false;
        progress_show("generating %s", name);
        system->rhs_origin = "model";
        system->matrix.block_size = model.block_size;
        return kind->build(&model, system);
    }
    return fail("there is no model '%s'; 'krylovctl generate --help' lists them", name);
}

bool model_allocate_values(LinearSystem *system)
{
    system->rhs = (Vectors){.length = block_matrix_rows(&system->matrix), .count = 1};
    return RESIZE(system->matrix.values, block_matrix_values(&system->matrix)) &&
           RESIZE(system->rhs.values, system->rhs.length);
}

static void fill_diffusion_row(Model *model, const int32_t *group, const BlockMatrix *a, int64_t row, int64_t i)
{
    const double weak = 0.05, between_unknowns = 0.2 / (double)a->block_size, dominance = group ? 1e-4 : 1e-3;
    double sum = 0, *diagonal = NULL;
    for (int64_t k = a->row_start[row]; k < a->row_start[row + 1]; k++) {
        double *values = block_matrix_block(a, k) + i * a->block_size;
        const double strength = group && group[a->column[k]] != group[row] ? weak : 1;
        for (int64_t j = 0; j < a->block_size; j++) {
            values[j] = -strength * (j == i ? 1 : between_unknowns) * (0.5 + model_uniform(model));
            sum -= values[j];
        }
        if (a->column[k] == row)
            diagonal = values + i;
    }
    if (diagonal)
        *diagonal += sum * (1 + dominance);
}

void model_fill_diffusion(Model *model, const int32_t *group, LinearSystem *system)
{
    const BlockMatrix *a = &system->matrix;
    for (int64_t row = 0; row < block_matrix_rows(a); row++) {
        fill_diffusion_row(model, group, a, row / a->block_size, row % a->block_size);
        system->rhs.values[row] = 2 * model_uniform(model) - 1;
    }
}
