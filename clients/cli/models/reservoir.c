/* One Newton system of three-phase flow: two-point upwind fluxes, cells of SPE10's size, a layered log-normal
 * permeability and a five-spot of wells. A cell's unknowns are (Sw, p, Sg), so pressure is at index 1, as in OPM Flow;
 * its equations conserve water, oil and gas. Units: m, bar, day, cP, mD. */
#include "clients/cli/models/models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PHASES = 3, WATER = 0, PRESSURE = 1, MODES = 24 };

typedef struct {
    double permeability, pressure, saturation[PHASES];
} Cell;

typedef struct {
    double block[STENCIL][PHASES][PHASES], rhs[PHASES];
} Row;

static const double CELL_SIZE[3] = {6.096, 3.048, 0.6096}, ANISOTROPY[3] = {1, 1, 0.1};
static const double VISCOSITY[PHASES] = {0.3, 3.0, 0.05}, COMPRESSIBILITY[PHASES] = {4e-5, 1e-4, 3e-3};
static const double SATURATION_BY_UNKNOWN[PHASES][PHASES] = {{1, 0, 0}, {-1, 0, -1}, {0, 0, 1}};
static const double DARCY = 0.00852702, POROSITY = 0.2, TIME_STEP = 10, REFERENCE_PRESSURE = 300, DRAWDOWN = 5;

static void fill_layer(Model *model, int z, Cell *cell)
{
    const int nx = (int)model->size[0], ny = (int)model->size[1];
    const double layer_mean = 0.5 + 1.5 * model_uniform(model), gas = 0.005 + 0.1 * exp(-0.5 * z);
    double mode[MODES][3];
    for (int m = 0; m < MODES; m++) {
        mode[m][0] = 0.8 * (model_uniform(model) - 0.5);
        mode[m][1] = 0.3 * (model_uniform(model) - 0.5);
        mode[m][2] = 2 * M_PI * model_uniform(model);
    }
    for (int y = 0; y < ny; y++)
        for (int x = 0; x < nx; x++) {
            const double radius = hypot((x + 0.5) / nx - 0.5, (y + 0.5) / ny - 0.5);
            double field = 0;
            for (int m = 0; m < MODES; m++)
                field += cos(mode[m][0] * x + mode[m][1] * y + mode[m][2]);
            field *= sqrt(2.0 / MODES);
            const double water = 0.2 + 0.25 * (1 + tanh(10 * (0.2 + 0.08 * field - radius)));
            *cell++ = (Cell){.permeability = fmin(2e4, pow(10, layer_mean + 1.2 * field)),
                             .pressure = REFERENCE_PRESSURE + 10 - 20 * radius,
                             .saturation = {water, 1 - water - gas, gas}};
        }
}

static double cell_volume(void) { return CELL_SIZE[0] * CELL_SIZE[1] * CELL_SIZE[2]; }

static double density(const Cell *cell, int phase)
{
    return exp(COMPRESSIBILITY[phase] * (cell->pressure - REFERENCE_PRESSURE));
}

/* Adds one phase's flux, conductance * mobility(upwind) * drop, to the row, with its derivatives in the upwind cell's
 * block. Returns d flux / d drop. */
static double add_flux(Row *row, int phase, const Cell *upwind, int point, double conductance, double drop)
{
    const double s = upwind->saturation[phase], scale = conductance * density(upwind, phase) / VISCOSITY[phase];
    for (int u = 0; u < PHASES; u++)
        row->block[point][phase][u] += scale * 2 * s * SATURATION_BY_UNKNOWN[phase][u] * drop;
    row->block[point][phase][PRESSURE] += scale * s * s * COMPRESSIBILITY[phase] * drop;
    row->rhs[phase] -= scale * s * s * drop;
    return scale * s * s;
}

static void add_storage(Row *row, int phase, const Cell *cell)
{
    const double storage = cell_volume() * POROSITY * density(cell, phase) / TIME_STEP;
    for (int u = 0; u < PHASES; u++)
        row->block[CENTRE][phase][u] += storage * SATURATION_BY_UNKNOWN[phase][u];
    row->block[CENTRE][phase][PRESSURE] += storage * COMPRESSIBILITY[phase] * cell->saturation[phase];
}

static void add_face(Row *row, int phase, const Cell *cell, const Cell *other, int point)
{
    const int axis = stencil_axis(point);
    const double permeability =
        2 * cell->permeability * other->permeability / (cell->permeability + other->permeability) * ANISOTROPY[axis];
    const double conductance = DARCY * permeability * cell_volume() / (CELL_SIZE[axis] * CELL_SIZE[axis]);
    const double drop = cell->pressure - other->pressure;
    const double slope = add_flux(row, phase, drop >= 0 ? cell : other, drop >= 0 ? CENTRE : point, conductance, drop);
    row->block[CENTRE][phase][PRESSURE] += slope;
    row->block[point][phase][PRESSURE] -= slope;
}

/* Producers stand in the corners, and water goes in at the centre. */
static void add_wells(Row *row, const Model *model, const Cell *cell, int64_t index)
{
    const double well = DARCY * cell->permeability * 1.5;
    const int64_t x = grid_coordinate(model, index, 0), y = grid_coordinate(model, index, 1);
    if ((x == 0 || x == model->size[0] - 1) && (y == 0 || y == model->size[1] - 1))
        for (int phase = 0; phase < PHASES; phase++) {
            const double slope = add_flux(row, phase, cell, CENTRE, well, DRAWDOWN);
            row->block[CENTRE][phase][PRESSURE] += slope;
        }
    if (x == model->size[0] / 2 && y == model->size[1] / 2) {
        row->block[CENTRE][WATER][PRESSURE] += well / VISCOSITY[WATER];
        row->rhs[WATER] += DRAWDOWN * well / VISCOSITY[WATER];
    }
}

static void assemble_row(const Model *model, const Cell *cells, int64_t index, LinearSystem *system)
{
    Row row = {0};
    int64_t neighbour[STENCIL];
    for (int phase = 0; phase < PHASES; phase++)
        add_storage(&row, phase, &cells[index]);
    for (int point = 0; point < STENCIL; point++) {
        neighbour[point] = grid_neighbour(model, index, point);
        for (int phase = 0; phase < PHASES && point != CENTRE && neighbour[point] >= 0; phase++)
            add_face(&row, phase, &cells[index], &cells[neighbour[point]], point);
    }
    add_wells(&row, model, &cells[index], index);

    int64_t k = system->matrix.row_start[index];
    for (int point = 0; point < STENCIL; point++)
        if (neighbour[point] >= 0)
            memcpy(block_matrix_block(&system->matrix, k++), row.block[point], sizeof row.block[point]);
    memcpy(system->rhs.values + index * PHASES, row.rhs, sizeof row.rhs);
}

bool model_reservoir(Model *model, LinearSystem *system)
{
    Cell *cells = NULL;
    if (!grid_pattern(model, system) || !RESIZE(cells, model_cells(model)))
        return false;
    for (int z = 0; z < model->size[2]; z++)
        fill_layer(model, z, cells + z * model->size[0] * model->size[1]);
    for (int64_t index = 0; index < model_cells(model); index++)
        assemble_row(model, cells, index, system);
    free(cells);
    return true;
}
