#include "clients/cli/entries.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static void copy_entry(Entries *to, int64_t place, const Entries *from, int64_t k)
{
    to->row[place] = from->row[k];
    to->column[place] = from->column[k];
    if (from->is_complex)
        memcpy(to->values + 2 * place, from->values + 2 * k, 2 * sizeof *to->values);
    else
        to->values[place] = from->values[k];
}

/* A stable counting sort, which leaves each bucket's end in `next`. Returns the size of the largest. */
static int64_t fill_buckets(const Entries *entries, int shift, int64_t buckets, int64_t *next, Entries *grouped)
{
    int64_t largest = 0;
    for (int64_t k = 0; k < entries->count; k++)
        next[(entries->row[k] >> shift) + 1]++;
    for (int64_t b = 0; b < buckets; b++) {
        largest = next[b + 1] > largest ? next[b + 1] : largest;
        next[b + 1] += next[b];
    }
    for (int64_t k = 0; k < entries->count; k++)
        copy_entry(grouped, next[entries->row[k] >> shift]++, entries, k);
    return largest;
}

static void append_bucket(Entries *entries, const Entries *grouped, int64_t first, int64_t count, SortKey *keys)
{
    bool sorted = true;
    for (int64_t k = 0; k < count; k++) {
        keys[k] = (SortKey){position_of(grouped, first + k), first + k};
        sorted &= !k || keys[k - 1].position <= keys[k].position;
    }
    if (!sorted)
        qsort(keys, (size_t)count, sizeof *keys, compare_keys);
    for (int64_t k = 0; k < count; k++) {
        if (!k || keys[k].position != keys[k - 1].position)
            copy_entry(entries, entries->count++, grouped, keys[k].index);
        else
            for (int part = 0, width = entries_width(entries); part < width; part++)
                entries->values[(entries->count - 1) * width + part] += grouped->values[keys[k].index * width + part];
    }
}

/* A bucket is one row, or several where there are more rows than entries. */
bool entries_sort(Entries *entries)
{
    if (is_sorted(entries))
        return true;
    int shift = 0;
    while (entries->rows >> shift > entries->count)
        shift++;
    const int64_t buckets = (entries->rows >> shift) + 1;
    Entries grouped = *entries;
    grouped.capacity = 0;
    grouped.row = grouped.column = NULL;
    grouped.values = NULL;
    int64_t *next = NULL;
    SortKey *keys = NULL;
    const bool ok = RESIZE(next, buckets + 1) && entries_reserve(&grouped, entries->count) &&
                    RESIZE(keys, fill_buckets(entries, shift, buckets, next, &grouped));
    if (ok && is_sorted(&grouped)) { /* as from a file in the order of columns */
        entries_swap(entries, &grouped);
    } else if (ok) {
        entries->count = 0;
        for (int64_t b = 0, first = 0; b < buckets; first = next[b++])
            append_bucket(entries, &grouped, first, next[b] - first, keys);
    }
    free(next);
    free(keys);
    entries_free(&grouped);
    return ok;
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
    const int64_t listed = entries->count, width = entries_width(entries);
    if (!entries_reserve(entries, 2 * listed))
        return false;
    int64_t end = listed;
    for (int64_t k = 0; k < listed; k++) {
        entries->row[end] = entries->column[k];
        entries->column[end] = entries->row[k];
        entries->values[end * width] = real_sign * entries->values[k * width];
        if (entries->is_complex)
            entries->values[2 * end + 1] = imaginary_sign * entries->values[2 * k + 1];
        end += entries->row[k] != entries->column[k];
    }
    entries->count = end;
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

void entries_swap(Entries *a, Entries *b)
{
    const Entries kept = *a;
    *a = *b;
    *b = kept;
}

void entries_free(Entries *entries)
{
    free(entries->row);
    free(entries->column);
    free(entries->values);
    *entries = (Entries){0};
}
