#include "clients/cli/formats/table.h"

#include "clients/cli/formats/arrays.h"
#include "clients/cli/formats/cells.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char FORMAT[] = "table";
enum { MAX_HEADING_LINES = 50 };

typedef struct {
    Input *in;
    Cells cells;
    char separator;
    int64_t heading_lines, heading_cells, first_line;
    bool has_row_labels;
    int64_t index_columns[2]; /* where the heading has "row" and "column", or both 0 */

    double *values; /* row by row, each as two parts */
    int64_t count, capacity, rows, columns;
    int64_t short_line; /* a line with fewer cells than the first, or 0 */
    bool may_be_one_column;
    NumberStyle style;
} Table;

/* ---- Lines ---- */

static bool is_one_of(const char *cell, const char *const *words)
{
    while (*words && strcasecmp(cell, *words) != 0)
        words++;
    return *words;
}

/* Also as a word processor writes one: with a minus sign, a dash, a no-break space or full-width digits. */
static bool starts_like_number(const char *cell)
{
    static const char *const signs[] = {"\u00A0", "(", "+", "-", "\u2212", "\u2013", "."};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        cell += strncmp(cell, signs[i], strlen(signs[i])) ? 0 : strlen(signs[i]);
    return isdigit((unsigned char)*cell) || (strcmp(cell, "\uFF0B") >= 0 && strcmp(cell, "\uFF1A") < 0);
}

/* pandas and R leave the cell above their row labels empty, and may number the columns. Below a heading of its own
 * width, a line with numbers is a row, whatever its first cell holds. */
static bool is_heading(const Cells *cells, int64_t cells_above)
{
    static const char *const missing[] = {"na", "n/a", "null", "none", NULL};
    const char *first = cells->items[0];
    int64_t numbers = 0, counting[2] = {0};
    for (int64_t i = cells->count - 1; i >= 0; i--) {
        double value[2];
        if (!cell_parse(cells->items[i], &(NumberStyle){0}, value))
            continue;
        if (!i)
            return false;
        numbers++;
        for (int base = 0; base < 2; base++)
            counting[base] += value[0] == (double)(i - 1 + base);
    }
    if (numbers && cells->count == cells_above)
        return false;
    if (!*first)
        return counting[0] == numbers || counting[1] == numbers;
    return !starts_like_number(first) && *first != '#' && !is_one_of(first, missing) && 2 * numbers <= cells->count;
}

static bool take_heading(Table *t)
{
    static const char *const names[2][5] = {{"i", "row", "rows"}, {"j", "col", "cols", "column"}};
    t->heading_cells = t->cells.count;
    t->has_row_labels = !*t->cells.items[0];
    int64_t named[2] = {-1, -1};
    for (int64_t i = t->has_row_labels; i < t->cells.count; i++)
        for (int k = 0; k < 2; k++)
            named[k] = is_one_of(t->cells.items[i], names[k]) ? i - t->has_row_labels : named[k];
    if (t->cells.count - t->has_row_labels == 3 && named[0] >= 0 && named[1] >= 0)
        memcpy(t->index_columns, named, sizeof named);
    return ++t->heading_lines <= MAX_HEADING_LINES;
}

/* As "1,5" and "1,234.5" could. */
static bool could_be_one_number(const Cells *cells)
{
    if (cells->count != 2 || cells->items[1] != cells->items[0] + strlen(cells->items[0]) + 1)
        return false;
    const char *whole = cells->items[0] + (*cells->items[0] == '-'), *rest = cells->items[1];
    const size_t digits = strspn(rest, "0123456789");
    return !whole[strspn(whole, "0123456789")] && digits && (rest[digits] != '.' || digits == 3);
}

static bool take_row(Table *t)
{
    const Cells *cells = &t->cells;
    const int64_t count = cells->count - t->has_row_labels;
    if (!t->rows++) {
        t->columns = count;
        t->first_line = t->in->line;
        t->may_be_one_column = t->separator == ',' && t->heading_cells != 2;
    }
    t->may_be_one_column = t->may_be_one_column && could_be_one_number(cells);
    if (t->short_line || count > t->columns || (count < t->columns && t->separator != ' ')) {
        t->in->line = t->short_line ? t->short_line : t->in->line;
        return input_fail(t->in, "it does not have the %" PRId64 " number%s of line %" PRId64 "%s", t->columns,
                          t->columns == 1 ? "" : "s", t->first_line,
                          t->separator == ',' && t->columns < 3 ? "; for decimals, write a point and no comma" : "");
    }
    t->short_line = count < t->columns ? t->in->line : 0;
    if (t->count + count > t->capacity && !RESIZE(t->values, 2 * (t->capacity = 2 * t->capacity + count)))
        return false;
    for (int64_t i = t->has_row_labels; i < cells->count; i++) {
        const char *cell = cells->items[i];
        if (!*cell)
            return input_fail(t->in, "cell %" PRId64 " is empty", i + 1);
        /* Alone on its line, "2,5" may as well be two numbers. */
        if (!cell_parse(cell, &t->style, t->values + 2 * t->count++) || (t->style.has_comma && t->columns == 1))
            return input_fail(t->in, "'%.40s' is not a number that fits a double%s", cell,
                              strpbrk(cell, ", '") ? "; write a decimal point, and nothing between digits" : "");
    }
    return !(t->style.has_point && t->style.has_comma) ||
           input_fail(t->in, "the numbers have both points and commas; write a decimal point, and no commas");
}

static bool read_lines(Table *t, char *line)
{
    for (; line; line = input_line(t->in)) {
        if (t->rows && !strncmp(line, "# name:", strlen("# name:")))
            return input_fail(t->in, "a second variable of Octave's; save them with -v7, or each in its own file");
        if (!t->rows)
            t->separator = cells_separator(line);
        if (!cells_split(line, t->separator, &t->cells))
            return false;
        if (!t->cells.count)
            continue;
        if (t->rows || !is_heading(&t->cells, t->heading_cells)) {
            if (!take_row(t))
                return false;
        } else if (!take_heading(t)) {
            break;
        }
    }
    if (t->in->failed || !t->count)
        return input_fail(t->in, "no table of numbers starts here, and the file is in none of the other formats: "
                                 "Matrix Market, PETSc binary, MATLAB 5 to 7.3, NumPy, Harwell-Boeing and hypre's IJ");
    t->in->line = t->first_line;
    if (t->may_be_one_column)
        return input_fail(t->in, "each line may be two numbers, or one with a comma; write a decimal point and no "
                                 "commas, or a heading for each of two columns");
    if (t->style.has_comma && !t->style.has_decimal_comma)
        return input_fail(t->in, "the commas may mark decimals or thousands; write a decimal point, and no commas");
    return true;
}

/* ---- What the table stands for ---- */

static double cell_at(const Table *t, int64_t row, int64_t column)
{
    return t->values[2 * (row * t->columns + column)];
}

/* Whether the rows can be a square matrix's entries: (i, j, value), or spconvert's (i, j, real, imaginary). */
static bool may_be_triplets(const Table *t, int *base, double *size)
{
    if (t->columns != 3 && (t->columns != 4 || t->style.is_complex))
        return false;
    double last[2] = {0};
    *base = 1;
    for (int64_t k = 0; k < 2 * t->rows; k++) {
        const double *index = t->values + 2 * (k / 2 * t->columns + k % 2);
        if (!(*index >= 0 && *index == trunc(*index)) || index[1] != 0)
            return false;
        *base &= *index > 0;
        last[k % 2] = fmax(last[k % 2], *index);
    }
    *size = last[0] + 1 - *base;
    return last[0] == last[1];
}

/* For the few entries of a square table: whether they leave no row or column empty. */
static bool fills_all_lines(const Table *t, int base, double size)
{
    if (size > (double)t->rows)
        return false;
    unsigned seen[2] = {0};
    for (int64_t k = 0; k < 2 * t->rows; k++)
        seen[k % 2] |= 1U << ((int)cell_at(t, k / 2, k % 2) - base);
    return (seen[0] & seen[1]) == (1U << (int)size) - 1;
}

static bool take_triplets(const Table *t, int base, double size, Entries *entries)
{
    if (t->rows == t->columns)
        return input_fail(t->in, "the table may be a dense matrix, or a list of rows, columns and values; save it as "
                                 "Matrix Market, .npy or .mat");
    if (!entries_begin(t->in, "the matrix", FORMAT, base, size, size, entries))
        return false;
    entries->is_complex = t->style.is_complex || t->columns == 4;
    bool ok = entries_reserve(entries, t->rows);
    for (int64_t k = 0; ok && k < t->rows; k++) {
        const double *value = t->values + 2 * (k * t->columns + 2);
        ok = entries_add(entries, (int64_t)cell_at(t, k, 0) - base, (int64_t)cell_at(t, k, 1) - base, value[0],
                         value[t->columns == 4 ? 2 : 1]);
    }
    return ok;
}

/* Such a line must not be taken for an entry, and without the banner the symmetry is unknown. */
static bool starts_with_sizes(const Table *t)
{
    if (t->columns != 3 || t->rows == 3 || cell_at(t, 0, 2) != (double)t->rows - 1)
        return false;
    for (int64_t k = 0; k < 2 * t->rows; k++) {
        const double index = cell_at(t, k / 2, k % 2);
        if (index != trunc(index) || index < 0 || index > cell_at(t, 0, k % 2))
            return false;
    }
    return true;
}

static void order_by_heading(const Table *t)
{
    const int64_t *index = t->index_columns, order[] = {index[0], index[1], 3 - index[0] - index[1]};
    for (int64_t k = 0; k < t->rows; k++) {
        double *row = t->values + 6 * k, given[6];
        memcpy(given, row, sizeof given);
        for (int64_t i = 0; i < 3; i++)
            memcpy(row + 2 * i, given + 2 * order[i], 2 * sizeof *row);
    }
}

static bool interpret(const Table *t, bool as_matrix, Entries *entries)
{
    if (as_matrix && t->short_line) {
        t->in->line = t->short_line;
        return input_fail(t->in, "the file ends inside a row of %" PRId64 " numbers", t->columns);
    }
    if (as_matrix && t->columns == 3 && t->index_columns[0] != t->index_columns[1])
        order_by_heading(t);
    if (!t->short_line && starts_with_sizes(t))
        return input_fail(t->in, "this looks like a size line, which needs a banner such as %%%%MatrixMarket matrix "
                                 "coordinate real general above it");
    int base;
    double size;
    if (as_matrix && may_be_triplets(t, &base, &size) && (t->rows != t->columns || fills_all_lines(t, base, size)))
        return take_triplets(t, base, size, entries);
    NumberArray numbers = array_of_doubles(t->values, t->count, true);
    numbers.imaginary = t->style.is_complex ? numbers.imaginary : NULL;
    if (!entries_begin(t->in, "the table", FORMAT, 1, (double)(t->short_line ? t->count : t->rows),
                       t->short_line ? 1 : (double)t->columns, entries))
        return false;
    entries->may_be_wrapped = t->separator == ' ' && t->style.has_capital_exponent;
    return entries_add_dense(t->in, "the table", &numbers, false, entries);
}

bool table_read(Input *in, char *line, bool as_matrix, Entries *entries)
{
    Table table = {.in = in};
    const bool ok = read_lines(&table, line) && interpret(&table, as_matrix, entries);
    free(table.cells.items);
    free(table.values);
    return ok;
}
