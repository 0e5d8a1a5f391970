/* Dense diagonal blocks of random sizes, laid out on a square lattice. Each row also touches one row in each of the
 * four blocks around its own. */
#include "clients/cli/models/models.h"

#include <math.h>
#include <stdlib.h>

enum { LARGEST = 12, SIDES = 4 };

static void draw_blocks(Model *model, LinearSystem *system, int32_t *block_of, int32_t *first_row)
{
    const int32_t rows = (int32_t)model->size[0];
    int32_t count = 0;
    for (int32_t row = 0; row < rows; count++) {
        const int32_t drawn = 1 + (int32_t)(LARGEST * model_uniform(model));
        const int32_t size = system->variable_block_sizes[count] = drawn < rows - row ? drawn : rows - row;
        first_row[count] = row;
        for (int32_t i = 0; i < size; i++)
            block_of[row++] = count;
    }
    system->variable_block_count = count;
}

static void connect_blocks(LinearSystem *system, const int32_t *block_of, const int32_t *first_row)
{
    BlockMatrix *a = &system->matrix;
    const int32_t *sizes = system->variable_block_sizes;
    const int32_t side = 2 + (int32_t)sqrt((double)system->variable_block_count);
    const int32_t steps[SIDES + 1] = {-side, -1, 0, 1, side};
    int64_t k = 0;
    for (int32_t row = 0; row < a->block_rows; a->row_start[++row] = k)
        for (int s = 0; s <= SIDES; s++) {
            const int32_t block = block_of[row] + steps[s];
            if (block < 0 || block >= system->variable_block_count)
                continue;
            if (steps[s])
                a->column[k++] = first_row[block] + row % sizes[block];
            else
                for (int32_t j = 0; j < sizes[block]; j++)
                    a->column[k++] = first_row[block] + j;
        }
}

bool model_mixed(Model *model, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t rows = a->block_rows = model->size[0];
    int32_t *block_of = NULL, *first_row = NULL;
    bool ok = RESIZE(block_of, rows) && RESIZE(first_row, rows) && RESIZE(system->variable_block_sizes, rows) &&
              RESIZE(a->row_start, rows + 1) && RESIZE(a->column, rows * (LARGEST + SIDES));
    if (ok) {
        draw_blocks(model, system, block_of, first_row);
        connect_blocks(system, block_of, first_row);
        ok = model_allocate_values(system);
    }
    if (ok)
        model_fill_diffusion(model, block_of, system);
    free(block_of);
    free(first_row);
    return ok;
}
