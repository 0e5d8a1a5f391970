#include "clients/cli/formats/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static double decode_half(uint64_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                       : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double decode(const NumberArray *array, const void *part, int64_t k)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        unsigned char bytes[8];
    } number = {.u64 = 0};
    const unsigned char *bytes = (const unsigned char *)part + k * array->stride;
    const int size = array->size;
    for (int i = 0; i < size; i++)
        number.bytes[i] = bytes[array->is_swapped ? size - 1 - i : i];
    if (array->kind == 'f')
        return size == 8 ? number.f64 : size == 4 ? number.f32 : decode_half(number.u16);
    const uint64_t bits = size == 8 ? number.u64 : size == 4 ? number.u32 : size == 2 ? number.u16 : number.u8;
    const int unused = 64 - 8 * size;
    return array->kind == 'u' ? (double)bits : (double)((int64_t)(bits << unused) >> unused);
}

double array_real(const NumberArray *array, int64_t k) { return decode(array, array->real, k); }

bool entries_begin(Input *in, const char *what, const char *format, int index_base, double rows, double columns,
                   Entries *entries)
{
    if (!(rows >= 0 && rows <= MAX_ROWS && columns >= 0 && columns <= MAX_ROWS))
        return input_fail(in, "%s is %.0f x %.0f, but rows and columns number from 0 to %d", what, rows, columns,
                          MAX_ROWS);
    *entries = (Entries){.name = in->name,
                         .format = format,
                         .index_base = index_base,
                         .rows = (int64_t)rows,
                         .columns = (int64_t)columns,
                         .block_size = 1};
    return true;
}

bool entries_add_number(Entries *entries, int64_t row, int64_t column, const NumberArray *values, int64_t k)
{
    return entries_add(entries, row, column, values->real ? array_real(values, k) : 1,
                       values->imaginary ? decode(values, values->imaginary, k) : 0);
}

bool entries_add_dense(Input *in, const char *what, const NumberArray *values, bool by_columns, Entries *entries)
{
    const int64_t rows = entries->rows, columns = entries->columns;
    if (values->count != rows * columns)
        return input_fail(in, "%s is %" PRId64 " x %" PRId64 ", but has %" PRId64 " values", what, rows, columns,
                          values->count);
    entries->is_complex = values->imaginary;
    bool ok = entries_reserve(entries, values->count);
    for (int64_t k = 0; ok && k < values->count; k++)
        ok = entries_add_number(entries, k / columns, k % columns, values,
                                by_columns ? k % columns * rows + k / columns : k);
    return ok;
}

bool array_index(Input *in, const char *what, const NumberArray *indices, int64_t k, int base, int64_t size,
                 int64_t *index)
{
    const double number = array_real(indices, k);
    if (!(number >= base && number < (double)(base + size) && number == trunc(number)))
        return input_fail(in, "%s: index number %" PRId64 " is %.15g, outside %d to %" PRId64, what, k + base, number,
                          base, base + size - 1);
    *index = (int64_t)number - base;
    return true;
}

static bool check_starts(Input *in, const char *what, const Compressed *a, int64_t lines)
{
    const char *line = a->by_columns ? "column" : "row";
    if (a->starts.count != lines + 1)
        return input_fail(in, "%s has %" PRId64 " %ss, but %" PRId64 " %s pointers", what, lines, line, a->starts.count,
                          line);
    const int64_t block = a->block_rows * a->block_columns;
    const int64_t stored =
        a->values.real && a->values.count / block < a->indices.count ? a->values.count / block : a->indices.count;
    double previous = a->base;
    for (int64_t i = 0; i <= lines; i++) {
        const double start = array_real(&a->starts, i);
        if (!(start >= previous && start <= (double)(a->base + (i ? stored : 0))))
            return input_fail(in, "%s: %s pointer %" PRId64 " is %.15g, but they must rise from %d to %" PRId64, what,
                              line, i + a->base, start, a->base, a->base + stored);
        previous = start;
    }
    return true;
}

bool entries_add_compressed(Input *in, const char *what, const Compressed *a, Entries *entries)
{
    const int64_t height = a->block_rows, width = a->block_columns;
    if (height < 1 || width < 1 || entries->rows % height || entries->columns % width)
        return input_fail(in, "%s cannot be in blocks of %" PRId64 " x %" PRId64, what, height, width);
    const int64_t rows = entries->rows / height, columns = entries->columns / width;
    const int64_t lines = a->by_columns ? columns : rows, across = a->by_columns ? rows : columns;
    entries->is_complex = a->values.imaginary;
    bool ok = check_starts(in, what, a, lines) &&
              entries_reserve(entries, ((int64_t)array_real(&a->starts, lines) - a->base) * height * width);
    for (int64_t line = 0, k = 0; ok && line < lines; line++)
        for (const int64_t end = (int64_t)array_real(&a->starts, line + 1) - a->base; ok && k < end; k++) {
            int64_t index = 0;
            ok = array_index(in, what, &a->indices, k, a->base, across, &index);
            const int64_t row = a->by_columns ? index : line, column = a->by_columns ? line : index;
            for (int64_t i = 0; ok && i < height; i++)
                for (int64_t j = 0; ok && j < width; j++)
                    ok = entries_add_number(entries, row * height + i, column * width + j, &a->values,
                                            (k * height + i) * width + j);
        }
    return ok;
}
