/* Hashes and samples of an assembled pattern; kernels/assembly.h describes each kernel. */
#ifndef KERNELS_ROWWISE_INSPECT_H
#define KERNELS_ROWWISE_INSPECT_H

#include "kernels/assembly.h"

EVERYWHERE int32_t row_length(const Pattern *a, int32_t row) { return a->row_start[row + 1] - a->row_start[row]; }

/* One thread would take too long over a dense row, so such a row is told apart by its position. */
EVERYWHERE void row_hash_rows(const RowHashes *p, int32_t i)
{
    enum { MAX_HASHED = 4096 };
    const Pattern *a = &p->part.device;
    const int32_t row = p->part.row_of ? p->part.row_of[i] : i, length = row_length(a, i);
    uint64_t hash = length > MAX_HASHED ? scrambled(-2 - (int64_t)row) : 0;
    for (int32_t k = 0; length <= MAX_HASHED && k < length; k++)
        hash += scrambled(row_number(&p->columns, a->column[a->row_start[i] + k]));
    p->hash[row] += hash;
}

EVERYWHERE void row_find_equal_neighbours(const EqualNeighbours *p, int32_t i)
{
    if (p->hash[i] == p->hash[i + 1] && !*p->found)
        *p->found = 1;
}

EVERYWHERE void row_sample_lengths(const RowSample *p, int32_t k) { p->length[k] = row_length(&p->a, p->row[k]); }

EVERYWHERE int32_t find_block(const Pattern *a, int32_t row, int32_t column)
{
    return find_column(a->column, a->row_start[row], a->row_start[row + 1], column);
}

EVERYWHERE void row_sample_blocks(const RowSample *p, int32_t at)
{
    const int32_t k = first_not_below(p->start, 0, p->count, at + 1) - 1, row = p->row[k], place = at - p->start[k];
    const int32_t diagonal = find_block(&p->a, row, row);
    int32_t block = p->a.row_start[row] + (place - 1) / 2;
    block += block >= diagonal;
    p->position[at] = !place ? diagonal : place % 2 ? block : find_block(&p->a, p->a.column[block], row);
}

EVERYWHERE void row_sample_walks(const RowSample *p, int32_t k)
{
    const Pattern *a = &p->a;
    const int32_t row = p->row[k];
    int32_t *end = p->ends + (int64_t)k * MAX_WALKS;
    if (row_length(a, row) > MAX_WALK_DEGREE + 1)
        return;
    for (int32_t step = a->row_start[row]; step < a->row_start[row + 1]; step++) {
        const int32_t via = a->column[step];
        if (via == row || row_length(a, via) > MAX_WALK_DEGREE + 1)
            continue;
        for (int32_t e = a->row_start[via]; e < a->row_start[via + 1]; e++)
            if (a->column[e] != row)
                *end++ = 1 + a->column[e];
    }
}

EVERYWHERE void row_scaled_noise(const ScaledNoise *p, int32_t i)
{
    const double u = (double)(int64_t)scrambled(p->seed + i) * 0x1p-63;
    p->x[i] = p->row_norms[i] > 0 ? u / sqrt(p->row_norms[i]) : 0;
}

#endif
