/* One point at a random place in each cell of a grid, joined to those near it: about 13 neighbours, as in a mesh of
 * tetrahedra, but from 2 to over 20. The points are numbered breadth first, which keeps the band narrow. */
#include "clients/cli/models/models.h"

#include <stdlib.h>

enum { MAX_NEAR = 27 };
static const double REACH = 1.5;

typedef struct {
    float offset[3]; /* within its cell */
    int32_t number;  /* from 1; 0 until it has one */
} Point;

/* Lists the points within reach, the point itself among them. */
static int find_near(const Model *model, const Point *points, int64_t cell, int32_t *near)
{
    int64_t home[3];
    for (int axis = 0; axis < 3; axis++)
        home[axis] = grid_coordinate(model, cell, axis);
    int count = 0;
    for (int direction = 0; direction < MAX_NEAR; direction++) {
        const int step[3] = {direction % 3 - 1, direction / 3 % 3 - 1, direction / 9 - 1};
        bool inside = true;
        for (int axis = 0; axis < 3; axis++)
            inside &= home[axis] + step[axis] >= 0 && home[axis] + step[axis] < model->size[axis];
        if (!inside)
            continue;
        const int64_t other = cell + step[0] + model->size[0] * (step[1] + model->size[1] * step[2]);
        double square = 0;
        for (int axis = 0; axis < 3; axis++) {
            const double distance = step[axis] + (double)(points[other].offset[axis] - points[cell].offset[axis]);
            square += distance * distance;
        }
        if (square < REACH * REACH)
            near[count++] = (int32_t)other;
    }
    return count;
}

static void insert_in_order(int32_t *list, int count, int32_t value)
{
    for (; count && list[count - 1] > value; count--)
        list[count] = list[count - 1];
    list[count] = value;
}

/* Row `row` belongs to the cell queue[row]. */
static void connect_breadth_first(const Model *model, Point *points, int32_t *queue, BlockMatrix *a)
{
    int32_t numbered = 0, next_root = 0;
    for (int64_t row = 0; row < a->block_rows; row++) {
        if (row == numbered) {
            while (points[next_root].number)
                next_root++;
            queue[numbered++] = next_root;
            points[next_root].number = numbered;
        }
        int32_t near[MAX_NEAR];
        const int count = find_near(model, points, queue[row], near);
        for (int i = 0; i < count; i++) {
            if (!points[near[i]].number) {
                queue[numbered++] = near[i];
                points[near[i]].number = numbered;
            }
            insert_in_order(a->column + a->row_start[row], i, points[near[i]].number - 1);
        }
        a->row_start[row + 1] = a->row_start[row] + count;
    }
}

bool model_mesh(Model *model, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t count = a->block_rows = model_cells(model);
    Point *points = NULL;
    int32_t *queue = NULL;
    bool ok = RESIZE(points, count) && RESIZE(queue, count) && RESIZE(a->row_start, count + 1) &&
              RESIZE(a->column, count * MAX_NEAR);
    if (ok) {
        for (int64_t k = 0; k < 3 * count; k++)
            points[k / 3].offset[k % 3] = (float)model_uniform(model);
        connect_breadth_first(model, points, queue, a);
        ok = model_allocate_values(system);
    }
    if (ok)
        model_fill_diffusion(model, NULL, system);
    free(points);
    free(queue);
    return ok;
}
