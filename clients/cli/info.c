#include "clients/cli/commands.h"
#include "clients/cli/formats/files.h"

#include <math.h>

/* Long doubles keep the squares of very large and very small values in range. */
static void put_sums(json_t *report, const Entries *entries)
{
    const int width = entries_width(entries);
    long double sum[2] = {0}, weighted = 0, squares = 0;
    int64_t not_finite = 0;
    for (int64_t k = 0; k < entries->count; k++) {
        const double *value = entries->values + k * width;
        weighted += (entries->row[k] + 1 + 2.0L * (entries->column[k] + 1)) * value[0];
        not_finite += !isfinite(value[0]) || !isfinite(value[width - 1]);
        for (int part = 0; part < width; part++) {
            sum[part] += value[part];
            squares += (long double)value[part] * value[part];
        }
    }
    put_real(report, "frobenius_norm", (double)sqrtl(squares));
    put_real(report, "sum", (double)sum[0]);
    put_real(report, "imaginary_sum", (double)sum[1]);
    put_real(report, "weighted_sum", (double)weighted);
    put_integer(report, "not_finite", not_finite);
}

bool command_info(const Arguments *arguments, json_t *report)
{
    Entries matrix = {0};
    EmbeddedRhs rhs = {0};
    const bool ok = read_matrix_file(arguments->operands.items[0], &arguments->read, &matrix, &rhs);
    if (ok) {
        put_text(report, "format", matrix.format);
        put_integer(report, "rows", matrix.rows);
        put_integer(report, "columns", matrix.columns);
        put_integer(report, "entries", matrix.count);
        put_integer(report, "block_size", matrix.block_size);
        put_bool(report, "complex", matrix.is_complex);
        put_integer(report, "vectors", rhs.vectors.columns);
        put_sums(report, &matrix);
        if (!arguments->json)
            print_members(report);
    }
    entries_free(&matrix);
    entries_free(&rhs.vectors);
    return ok;
}
