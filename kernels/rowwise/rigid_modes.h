/* The row kernel that makes rigid-body modes from coordinates. */
#ifndef KERNELS_ROWWISE_RIGID_MODES_H
#define KERNELS_ROWWISE_RIGID_MODES_H

#include "kernels/assembly.h"
#include "kernels/rowwise/common.h"

EVERYWHERE void row_evaluate_mode(const ModeValues *m, int32_t i)
{
    const int size = m->places ? m->places[i].node_size : m->largest_node;
    const int component = m->places ? m->places[i].component : (int)((m->first + i) % size);
    const ModeTerm term = m->terms[(size - 1) * m->largest_node + component];
    const double *point = m->points + (m->first % m->rows_per_point + i) / m->rows_per_point * m->stride;
    double *value = m->values + (int64_t)i * m->parts;
    value[0] = term.constant + multiply_unfused(term.slope, point[term.axis] - term.centre);
    if (m->parts == 2)
        value[1] = 0;
}

#endif
