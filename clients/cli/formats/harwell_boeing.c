#include "clients/cli/formats/harwell_boeing.h"

#include "clients/cli/formats/arrays.h"
#include "clients/cli/formats/triangle.h"
#include "clients/cli/formats/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char FORMAT[] = "harwell-boeing";
enum { MAX_FIELDS = 256, MAX_WIDTH = 100, HEADER_BYTES = 1024 };

/* A Fortran format such as (1P,4E20.12). */
typedef struct {
    int fields, width, scale;
} Layout;

typedef struct {
    char type[4], rhs_type;
    int64_t entries, rhs_count, rhs_entries;
    Layout pointers, indices, values, rhs;
} BoeingHeader;

/* The first line is a title, which may be anything. The third starts with the type, and the fourth with a format. */
bool harwell_boeing_has_header(Input *in)
{
    const char *lines[4] = {input_head(in, HEADER_BYTES)};
    for (int i = 1; i < 4; i++) {
        const char *end = lines[i - 1] + strcspn(lines[i - 1], "\r\n");
        lines[i] = end + strspn(end, " \t\r\n");
    }
    const char *type = lines[2];
    return isdigit((unsigned char)*lines[1]) && *lines[3] == '(' && strchr("rcpiq", tolower((unsigned char)type[0])) &&
           strchr("suhzr", tolower((unsigned char)type[1])) && strchr("ae", tolower((unsigned char)type[2]));
}

/* ---- The header ---- */

static bool next_line(Input *in, char **line)
{
    return (*line = input_line(in)) || input_fail(in, "the file ends inside its header");
}

static bool parse_counts(Input *in, char *text, int needed, int64_t counts[5])
{
    char *words[5];
    const int count = split_words(text, words, 5);
    memset(counts, 0, 5 * sizeof *counts);
    for (int i = 0; i < count && i < 5; i++)
        if (!parse_integer(words[i], &counts[i]) || counts[i] < 0 || counts[i] > (int64_t)1 << 53)
            return input_fail(in, "the size '%.40s' is not a whole number of 0 or more", words[i]);
    return count >= needed || input_fail(in, "this line of the header has %d sizes, but needs %d", count, needed);
}

static bool parse_layout(Input *in, char **text, const char *what, Layout *layout)
{
    char *at = strchr(*text, '('), *end = at ? strchr(at, ')') : NULL;
    if (!end)
        return input_fail(in, "the Fortran format of the %s is missing", what);
    const char *start = at;
    long scale = 0, fields = strtol(at + 1, &at, 10);
    if (toupper((unsigned char)*at) == 'P') {
        scale = fields;
        fields = strtol(at + 1 + strspn(at + 1, ", "), &at, 10);
    }
    at += strspn(at, "( ");
    const size_t letters = strspn(at, "IEDFGSiedfgs");
    const long width = strtol(at + letters, NULL, 10);
    if (!letters || fields < 0 || fields > MAX_FIELDS || width < 1 || width > MAX_WIDTH || scale < -99 || scale > 99)
        return input_fail(in, "the format of the %s is '%.*s', not one like (16I5) or (1P,4E20.12)", what,
                          (int)MIN(end + 1 - start, 40), start);
    *layout = (Layout){fields ? (int)fields : 1, (int)width, (int)scale};
    *text = end;
    return true;
}

static bool is_pattern(const BoeingHeader *header) { return header->type[0] == 'p' || header->type[0] == 'q'; }

static bool read_header(Input *in, BoeingHeader *header, Entries *matrix)
{
    char *line;
    int64_t lines[5], sizes[5];
    if (!input_whole_line(in) || !next_line(in, &line) || !parse_counts(in, line, 4, lines) || !next_line(in, &line))
        return false;
    for (int i = 0; i < 3 && *line; i++)
        header->type[i] = (char)tolower((unsigned char)*line++);
    if (header->type[2] != 'a')
        return input_fail(in, "the type '%s' is a list of element matrices; assemble them first", header->type);
    if (!parse_counts(in, line, 3, sizes) ||
        !entries_begin(in, "the matrix", FORMAT, 1, (double)sizes[0], (double)sizes[1], matrix))
        return false;
    if (strchr("shz", header->type[1]) && sizes[0] != sizes[1])
        return input_fail(in, "a matrix with symmetry must be square, not %" PRId64 " x %" PRId64, sizes[0], sizes[1]);
    header->entries = sizes[2];
    if (!next_line(in, &line) || !parse_layout(in, &line, "pointers", &header->pointers) ||
        !parse_layout(in, &line, "indices", &header->indices) ||
        (!is_pattern(header) && !parse_layout(in, &line, "values", &header->values)))
        return false;
    if (!lines[4])
        return true;
    if (!parse_layout(in, &line, "right-hand sides", &header->rhs) || !next_line(in, &line))
        return false;
    header->rhs_type = (char)tolower((unsigned char)*line);
    if (header->rhs_type != 'f' && header->rhs_type != 'm')
        return input_fail(in, "the type of the right-hand sides must start with F or M");
    if (!parse_counts(in, line + strcspn(line, "0123456789"), 1, sizes))
        return false;
    header->rhs_count = sizes[0];
    header->rhs_entries = sizes[1];
    return true;
}

/* ---- Numbers ---- */

/* Fortran ignores blanks in a field, as in "1.5E 03", and scales only a number without an exponent. */
static bool parse_field(const char *field, size_t length, const Layout *layout, double *value)
{
    char word[MAX_WIDTH + 1], *end = word;
    for (size_t i = 0; i < length; i++)
        if (field[i] != ' ' || (end > word && isdigit((unsigned char)end[-1]) && i + 1 < length && field[i + 1] != ' '))
            *end++ = field[i];
    *end = '\0';
    if (!parse_real(word, value))
        return false;
    if (layout->scale && !strpbrk(word + 1, "EeDd+-"))
        *value /= pow(10, layout->scale);
    return true;
}

/* Some writers, such as SciPy's, do not keep to the widths that they declare, but leave blanks. */
static bool parse_words(const char *line, int count, const Layout *layout, double *values)
{
    for (int i = 0; i < count; i++) {
        line += strspn(line, " \t");
        const size_t length = strcspn(line, " \t");
        if (length > MAX_WIDTH || !parse_field(line, length, layout, &values[i]))
            return false;
        line += length;
    }
    return !line[strspn(line, " \t")];
}

static bool parse_fields(Input *in, const char *line, int count, const Layout *layout, const char *what, double *values)
{
    size_t length = strlen(line), width = (size_t)layout->width;
    while (length && line[length - 1] == ' ')
        length--;
    if (length == (size_t)count * (width - 1)) /* SciPy's again */
        width--;
    /* Past a full line, a punched card may have its number. */
    if (length <= (size_t)(count - 1) * width || (count < layout->fields && length > (size_t)count * width))
        return input_fail(in, "by the header, this line has %d of the %s, each %d wide", count, what, layout->width);
    for (size_t i = 0; i < (size_t)count; i++)
        if (!parse_field(line + i * width, MIN(width, length - i * width), layout, &values[i]))
            return input_fail(in, "'%.*s' among the %s is not a number", (int)width, line + i * width, what);
    return true;
}

static bool read_numbers(Input *in, const Layout *layout, int64_t count, const char *what, double **numbers)
{
    int64_t capacity = 0;
    for (int64_t done = 0; done < count;) {
        const char *line = input_whole_line(in);
        if (!line)
            return input_fail(in, "the file ends after %" PRId64 " of the %" PRId64 " %s that its header announces",
                              done, count, what);
        if (!line[strspn(line, " \t")])
            continue;
        const int fields = (int)MIN(layout->fields, count - done);
        if (done + fields > capacity && !RESIZE(*numbers, capacity = MIN(2 * capacity + MAX_FIELDS, count)))
            return false;
        if (in->is_unterminated && (int64_t)strlen(line) < (int64_t)fields * layout->width)
            return input_fail(in, "the file ends inside a line of %s", what);
        if (!parse_words(line, fields, layout, *numbers + done) &&
            !parse_fields(in, line, fields, layout, what, *numbers + done))
            return false;
        done += fields;
    }
    return true;
}

/* `layout` is that of the values, or NULL for a pattern. */
static bool read_sparse(Input *in, const BoeingHeader *header, const Layout *layout, int64_t count, const char *what,
                        Entries *entries)
{
    const bool is_complex = header->type[0] == 'c';
    double *starts = NULL, *indices = NULL, *values = NULL;
    bool ok = read_numbers(in, &header->pointers, entries->columns + 1, "column pointers", &starts);
    if (ok && starts[entries->columns] != (double)count + 1)
        ok = input_fail(in, "the last column pointer is %.15g, but the header announces %" PRId64 " entries",
                        starts[entries->columns], count);
    ok = ok && read_numbers(in, &header->indices, count, "row indices", &indices) &&
         (!layout || read_numbers(in, layout, count * (1 + is_complex), "values", &values));
    const int64_t line = in->line;
    in->line = 0; /* a fault is placed by its number */
    ok = ok &&
         entries_add_compressed(in, what,
                                &(Compressed){array_of_doubles(starts, entries->columns + 1, false),
                                              array_of_doubles(indices, count, false),
                                              array_of_doubles(values, count, is_complex && values), true, 1, 1, 1},
                                entries);
    in->line = line;
    free(starts);
    free(indices);
    free(values);
    return ok;
}

static bool read_rhs(Input *in, const BoeingHeader *header, int64_t rows, Entries *rhs)
{
    static const char what[] = "the right-hand side";
    if (!entries_begin(in, what, FORMAT, 1, (double)rows, (double)header->rhs_count, rhs))
        return false;
    if (header->rhs_type == 'm')
        return read_sparse(in, header, &header->rhs, header->rhs_entries, what, rhs);
    const int64_t count = rows * rhs->columns;
    const bool is_complex = header->type[0] == 'c';
    double *values = NULL;
    bool ok = read_numbers(in, &header->rhs, count * (1 + is_complex), "values of right-hand sides", &values);
    const NumberArray numbers = array_of_doubles(values, count, is_complex && values);
    ok = ok && entries_add_dense(in, what, &numbers, true, rhs);
    free(values);
    return ok;
}

bool harwell_boeing_read(Input *in, Entries *matrix, Entries *rhs)
{
    BoeingHeader header = {0};
    if (!read_header(in, &header, matrix) ||
        !read_sparse(in, &header, is_pattern(&header) ? NULL : &header.values, header.entries, "the matrix", matrix) ||
        (header.rhs_count && !read_rhs(in, &header, matrix->rows, rhs)))
        return false;
    const char letter = header.type[1];
    const Symmetry symmetry = letter == 's'   ? SYMMETRIC
                              : letter == 'h' ? HERMITIAN
                              : letter == 'z' ? SKEW_SYMMETRIC
                                              : GENERAL;
    return triangle_mirror(matrix, symmetry, "the type", "U");
}
