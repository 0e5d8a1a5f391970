#include "clients/cli/entries.h"

#include <math.h>
#include <stdlib.h>

bool entries_reserve(Entries *entries, int64_t count)
{
    if (count <= entries->capacity)
        return true;
    const int64_t capacity = count > 2 * entries->capacity ? count : 2 * entries->capacity;
    if (!RESIZE(entries->row, capacity) || !RESIZE(entries->column, capacity) ||
        !RESIZE(entries->values, capacity * entries_width(entries)))
        return false;
    entries->capacity = capacity;
    return true;
}

bool entries_add(Entries *entries, int64_t row, int64_t column, double real, double imaginary)
{
    if (!entries_reserve(entries, entries->count + 1))
        return false;
    const int64_t k = entries->count++;
    entries->row[k] = (int32_t)row;
    entries->column[k] = (int32_t)column;
    entries->values[k * entries_width(entries)] = real;
    if (entries->is_complex)
        entries->values[2 * k + 1] = imaginary;
    return true;
}

typedef struct {
    int64_t position, index;
} SortKey;

static int64_t position_of(const Entries *entries, int64_t k)
{
    return (int64_t)entries->row[k] << 32 | entries->column[k];
}

static bool is_sorted(const Entries *entries)
{
    for (int64_t k = 1; k < entries->count; k++)
        if (position_of(entries, k - 1) >= position_of(entries, k))
            return false;
    return true;
}

static int compare_keys(const void *left, const void *right)
{
    const SortKey *a = left, *b = right;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static void sort_bucket(SortKey *keys, int64_t count)
{
    for (int64_t k = 1; k < count; k++)
        if (keys[k - 1].position > keys[k].position) {
            qsort(keys, (size_t)count, sizeof *keys, compare_keys);
            return;
        }
}

/* A bucket is one row, or several where there are more rows than entries. */
static bool sort_keys(const Entries *entries, SortKey *keys)
{
    int shift = 0;
    while (entries->rows >> shift > entries->count)
        shift++;
    const int64_t buckets = (entries->rows >> shift) + 1;
    int64_t *next = NULL;
    if (!RESIZE(next, buckets + 1))
        return false;
    for (int64_t k = 0; k < entries->count; k++)
        next[(entries->row[k] >> shift) + 1]++;
    for (int64_t b = 0; b < buckets; b++)
        next[b + 1] += next[b];
    for (int64_t k = 0; k < entries->count; k++)
        keys[next[entries->row[k] >> shift]++] = (SortKey){position_of(entries, k), k};
    for (int64_t b = 0, first = 0; b < buckets; first = next[b++])
        sort_bucket(keys + first, next[b] - first);
    free(next);
    return true;
}

bool entries_sort(Entries *entries)
{
    if (is_sorted(entries))
        return true;
    const int width = entries_width(entries);
    SortKey *keys = NULL;
    double *values = NULL;
    if (!RESIZE(keys, entries->count) || !sort_keys(entries, keys) || !RESIZE(values, entries->count * width)) {
        free(keys);
        return false;
    }
    int64_t last = -1;
    for (int64_t k = 0; k < entries->count; k++) {
        const bool repeated = k && keys[k].position == keys[k - 1].position;
        last += !repeated;
        entries->row[last] = (int32_t)(keys[k].position >> 32);
        entries->column[last] = (int32_t)(keys[k].position & INT32_MAX);
        for (int part = 0; part < width; part++) {
            const double value = entries->values[keys[k].index * width + part];
            values[last * width + part] = repeated ? values[last * width + part] + value : value;
        }
    }
    free(keys);
    free(entries->values);
    entries->values = values;
    entries->count = entries->capacity = last + 1;
    return true;
}

int entries_triangles(const Entries *entries)
{
    bool above = false, below = false;
    for (int64_t k = 0; k < entries->count; k++) {
        above |= entries->row[k] < entries->column[k];
        below |= entries->row[k] > entries->column[k];
    }
    return above + below;
}

bool entries_add_transposed(Entries *entries, double real_sign, double imaginary_sign)
{
    for (int64_t k = 0, listed = entries->count; k < listed; k++) {
        const double *value = entries->values + k * entries_width(entries);
        if (entries->row[k] != entries->column[k] &&
            !entries_add(entries, entries->column[k], entries->row[k], real_sign * value[0],
                         entries->is_complex ? imaginary_sign * value[1] : 0))
            return false;
    }
    return true;
}

bool entries_check_finite(const Entries *entries)
{
    const int width = entries_width(entries);
    for (int64_t k = 0; k < entries->count * width; k++)
        if (!isfinite(entries->values[k]))
            return fail("%s: the value in row %d, column %d is %s", entries->name,
                        entries->row[k / width] + entries->index_base, entries->column[k / width] + entries->index_base,
                        isnan(entries->values[k]) ? "NaN" : "infinite");
    return true;
}

void entries_free(Entries *entries)
{
    free(entries->row);
    free(entries->column);
    free(entries->values);
    *entries = (Entries){0};
}
