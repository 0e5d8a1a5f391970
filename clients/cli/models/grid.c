#include "clients/cli/models/models.h"

int stencil_axis(int point) { return point < CENTRE ? CENTRE - 1 - point : point == CENTRE ? 0 : point - CENTRE - 1; }

static int64_t stride(const Model *model, int axis)
{
    return axis == 0 ? 1 : axis == 1 ? model->size[0] : model->size[0] * model->size[1];
}

int64_t grid_coordinate(const Model *model, int64_t cell, int axis)
{
    return (uint32_t)cell / (uint32_t)stride(model, axis) % (uint32_t)model->size[axis];
}

int64_t grid_neighbour(const Model *model, int64_t cell, int point)
{
    const int axis = stencil_axis(point), side = (point > CENTRE) - (point < CENTRE);
    const int64_t to = grid_coordinate(model, cell, axis) + side;
    return to < 0 || to >= model->size[axis] ? -1 : cell + side * stride(model, axis);
}

bool grid_pattern(const Model *model, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    a->block_rows = model_cells(model);
    if (!RESIZE(a->row_start, a->block_rows + 1) || !RESIZE(a->column, a->block_rows * STENCIL))
        return false;
    for (int64_t cell = 0, k = 0; cell < a->block_rows; a->row_start[++cell] = k)
        for (int point = 0; point < STENCIL; point++) {
            const int64_t other = grid_neighbour(model, cell, point);
            if (other >= 0)
                a->column[k++] = (int32_t)other;
        }
    return model_allocate_values(system);
}

bool model_poisson(Model *model, LinearSystem *system)
{
    if (!grid_pattern(model, system))
        return false;
    const BlockMatrix *a = &system->matrix;
    for (int64_t cell = 0; cell < a->block_rows; cell++) {
        system->rhs.values[cell] = 1;
        for (int64_t k = a->row_start[cell]; k < a->row_start[cell + 1]; k++)
            a->values[k] = a->column[k] == cell ? STENCIL - 1 : -1;
    }
    return true;
}

bool model_blocks(Model *model, LinearSystem *system)
{
    if (!grid_pattern(model, system))
        return false;
    model_fill_diffusion(model, NULL, system);
    return true;
}
