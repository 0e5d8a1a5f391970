#include "clients/cli/formats/triangle.h"

#include <inttypes.h>
#include <string.h>

bool triangle_mirror(Entries *entries, Symmetry symmetry, const char *declarer, const char *general)
{
    if (symmetry == GENERAL)
        return true;
    /* A file that lists a(i,j) and a(j,i) may mean one value or their sum. Such pairs merge in the second sort. */
    const bool may_clash = entries_triangles(entries) == 2;
    if (may_clash && !entries_sort(entries))
        return false;
    if (!entries_add_transposed(entries, symmetry == SKEW_SYMMETRIC ? -1 : 1, symmetry == SYMMETRIC ? 1 : -1))
        return false;
    const int64_t expanded = entries->count;
    if (!may_clash)
        return true;
    if (!entries_sort(entries))
        return false;
    return entries->count == expanded ||
           fail("%s: %s declares a symmetry, but %" PRId64 " positions are listed on both sides of the "
                "diagonal; keep one triangle, or write '%s' in %s",
                entries->name, declarer, (expanded - entries->count) / 2, general, declarer);
}

/* ---- PETSc's SBAIJ ---- */

/* Nothing is stored below the diagonal blocks, and something other than zero above them. */
static bool is_upper_block_triangle(const Entries *a, int64_t size)
{
    bool above = false;
    for (int64_t k = 0; k < a->count; k++) {
        if (a->column[k] / size < a->row[k] / size)
            return false;
        above |= a->column[k] / size > a->row[k] / size && !entries_is_zero(a, k);
    }
    return above;
}

/* FILE.info may be missing. Since SBAIJ stores whole blocks, their size is then the lower bandwidth plus 1. */
static int64_t apparent_block_size(const Entries *a)
{
    int64_t size = 1;
    for (int64_t k = 0; k < a->count; k++)
        if (a->row[k] - a->column[k] >= size)
            size = a->row[k] - a->column[k] + 1;
    for (int64_t k = 0; k < a->count; k++)
        if (a->column[k] % size != k % size)
            return 1;
    return size;
}

static bool may_be_sbaij(const Entries *a)
{
    return !strcmp(a->format, "petsc") && a->rows == a->columns &&
           (is_upper_block_triangle(a, a->block_size) || is_upper_block_triangle(a, apparent_block_size(a)));
}

/* The diagonal blocks come with their lower halves. */
static void drop_lower_triangle(Entries *a)
{
    const int width = entries_width(a);
    int64_t kept = 0;
    for (int64_t k = 0; k < a->count; k++) {
        if (a->column[k] < a->row[k])
            continue;
        a->row[kept] = a->row[k];
        a->column[kept] = a->column[k];
        memmove(a->values + kept++ * width, a->values + k * width, sizeof(double) * (size_t)width);
    }
    a->count = kept;
}

bool triangle_resolve(Entries *matrix, const ReadOptions *options)
{
    const bool mirror = options->symmetric || options->hermitian;
    if (!may_be_sbaij(matrix))
        return !mirror || matrix->rows != matrix->columns || entries_triangles(matrix) != 1 ||
               fail("%s: --%s completes only the upper triangle of a PETSc file; in Matrix Market, the banner says so",
                    matrix->name, options->symmetric ? "symmetric" : "hermitian");
    if (!mirror)
        return options->triangular ||
               fail("%s: it holds only an upper triangle, which is also how PETSc saves a symmetric (SBAIJ) matrix; "
                    "give --symmetric to mirror it,%s or --triangular to take it as it is",
                    matrix->name, matrix->is_complex ? " --hermitian to mirror its conjugate," : "");
    drop_lower_triangle(matrix);
    return entries_add_transposed(matrix, 1, options->hermitian ? -1 : 1) && entries_sort(matrix);
}
