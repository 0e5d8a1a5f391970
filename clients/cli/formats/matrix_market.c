#include "clients/cli/formats/matrix_market.h"

#include "clients/cli/formats/amgx.h"
#include "clients/cli/formats/data_lines.h"
#include "clients/cli/formats/triangle.h"
#include "clients/cli/formats/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef enum { FIELD_REAL, FIELD_DOUBLE, FIELD_INTEGER, FIELD_UNSIGNED, FIELD_COMPLEX, FIELD_PATTERN } MarketField;

typedef struct {
    int is_vector, is_array, field, symmetry;
    int64_t announced; /* data lines */
    AmgxExtras amgx;
} MarketHeader;

static const char BANNER[] = "MatrixMarket";

bool matrix_market_is_banner(const char *line)
{
    return *line == '%' && !strncasecmp(line + strspn(line, "%"), BANNER, strlen(BANNER));
}

/* The place of `word` among the `choices`, which ", " separates. */
static bool choose(Input *in, const char *word, const char *choices, int *choice)
{
    const char *at = choices;
    for (*choice = 0; *at; ++*choice) {
        const size_t length = strcspn(at, ",");
        if (length == strlen(word) && !strncasecmp(at, word, length))
            return true;
        at += length + strspn(at + length, ", ");
    }
    return input_fail(in, "the banner has '%.40s' where one of these belongs: %s", word, choices);
}

static bool parse_banner(Input *in, char *banner, MarketHeader *header)
{
    char *words[5], quoted[100];
    snprintf(quoted, sizeof quoted, "%s", banner);
    if (split_words(banner + strspn(banner, "%"), words, 5) != 5)
        return input_fail(
            in, "the banner needs five words, as in %%%%MatrixMarket matrix coordinate real general, not '%s'", quoted);
    if (!choose(in, words[1], "matrix, vector", &header->is_vector) ||
        !choose(in, words[2], "coordinate, array", &header->is_array) ||
        !choose(in, words[3], "real, double, integer, unsigned-integer, complex, pattern", &header->field) ||
        !choose(in, words[4], "general, symmetric, skew-symmetric, hermitian", &header->symmetry))
        return false;
    if (header->is_array && header->field == FIELD_PATTERN)
        return input_fail(in, "an array cannot be a pattern");
    return true;
}

/* DUNE writes "% ISTL_STRUCT blocked 3 3" in a matrix, and "3 1" in a vector. */
static bool parse_comment(Input *in, char *comment, Entries *entries)
{
    char *words[4], *tag = comment;
    while (*tag && !isalnum((unsigned char)*tag))
        tag++;
    if (strncasecmp(tag, "ISTL_STRUCT", strlen("ISTL_STRUCT")) != 0 || !strcasestr(tag, "blocked"))
        return true;
    const int count = split_words(tag, words, 4);
    int64_t height, width;
    if (count < 4 || !parse_integer(words[2], &height) || !parse_integer(words[3], &width) || height < 1 || width < 1)
        return input_fail(in, "'ISTL_STRUCT blocked' needs two positive sizes, separated by blanks");
    entries->block_size = width == height || width == 1 ? height : 1;
    return true;
}

static bool parse_sizes(Input *in, char **words, int count, MarketHeader *header, Entries *entries)
{
    const int dimensions = header->is_vector ? 1 : 2, expected = dimensions + !header->is_array;
    if (count != expected)
        return input_fail(in, "the size line has %d word%s, but must give the rows%s%s", count, count == 1 ? "" : "s",
                          header->is_vector ? "" : ", columns", header->is_array ? "" : ", entries");
    int64_t sizes[3] = {0};
    for (int i = 0; i < count; i++) {
        if (!parse_integer(words[i], &sizes[i]) || sizes[i] < 0)
            return input_fail(in, "the size '%.40s' is not a whole number of 0 or more", words[i]);
        if (i < dimensions && sizes[i] > MAX_ROWS)
            return input_fail(in, "the size %" PRId64 " is past the limit of %d rows or columns", sizes[i], MAX_ROWS);
    }
    const int64_t rows = entries->rows = sizes[0];
    entries->columns = header->is_vector ? 1 : sizes[1];
    if (header->symmetry != GENERAL && rows != entries->columns)
        return input_fail(in, "a matrix with symmetry must be square, not %" PRId64 " x %" PRId64, rows,
                          entries->columns);
    if (!header->is_array)
        header->announced = sizes[dimensions];
    else if (header->symmetry == GENERAL)
        header->announced = rows * entries->columns;
    else
        header->announced = rows * (header->symmetry == SKEW_SYMMETRIC ? rows - 1 : rows + 1) / 2;
    return true;
}

static bool read_sizes(Input *in, MarketHeader *header, Entries *entries)
{
    for (char *line; (line = input_line(in));) {
        char *words[3];
        const int count = split_words(line, words, 3);
        if (count)
            return parse_sizes(in, words, count, header, entries);
        if (!(amgx_is_header(line) ? amgx_parse_header(in, line, &header->amgx, entries)
                                   : parse_comment(in, line, entries)))
            return false;
    }
    return input_fail(in, "the file ends before its size line");
}

/* An array lists its columns in turn; with symmetry, only their lower parts. */
static int64_t first_row_of_column(const MarketHeader *header, int64_t column)
{
    return header->symmetry == GENERAL ? 0 : column + (header->symmetry == SKEW_SYMMETRIC);
}

static bool read_data(Input *in, MarketHeader *header, Entries *entries)
{
    const LineFormat format = {.indices = header->is_array ? 0 : 2 - header->is_vector,
                               .parts = header->field == FIELD_PATTERN ? 0 : entries_width(entries),
                               .is_integer = header->field == FIELD_INTEGER || header->field == FIELD_UNSIGNED,
                               .announced = header->announced,
                               .tail = amgx_has_tail(&header->amgx) ? &header->amgx.tail : NULL};
    if (!data_lines_read(in, &format, entries))
        return false;
    for (int64_t k = 0, row = first_row_of_column(header, 0), column = 0; header->is_array && k < entries->count; k++) {
        entries->row[k] = (int32_t)row;
        entries->column[k] = (int32_t)column;
        if (++row == entries->rows)
            row = first_row_of_column(header, ++column);
    }
    return true;
}

bool matrix_market_read(Input *in, char *banner, Entries *entries, Entries *rhs)
{
    MarketHeader header = {0};
    *entries = (Entries){.name = in->name, .format = "matrix-market", .index_base = 1, .block_size = 1};
    if (!parse_banner(in, banner, &header))
        return false;
    entries->is_complex = header.field == FIELD_COMPLEX;
    const bool ok = read_sizes(in, &header, entries) && read_data(in, &header, entries) &&
                    triangle_mirror(entries, (Symmetry)header.symmetry, "the banner", "general") &&
                    (!amgx_has_tail(&header.amgx) || amgx_take_tail(in, &header.amgx, entries, rhs));
    entries_free(&header.amgx.tail);
    return ok;
}

void matrix_market_write_matrix(FILE *out, const BlockMatrix *matrix)
{
    const int64_t size = matrix->block_size, rows = block_matrix_rows(matrix);
    fprintf(out, "%%%%MatrixMarket matrix coordinate %s general\n", matrix->is_complex ? "complex" : "real");
    if (size > 1)
        fprintf(out, "%% ISTL_STRUCT blocked %" PRId64 " %" PRId64 "\n", size, size);
    fprintf(out, "%" PRId64 " %" PRId64 " %" PRId64 "\n", rows, rows, block_matrix_values(matrix));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = matrix->row_start[row / size]; k < matrix->row_start[row / size + 1]; k++)
            for (int64_t j = 0; j < size; j++) {
                const double *value =
                    block_matrix_block(matrix, k) + (row % size * size + j) * block_matrix_width(matrix);
                fprintf(out, "%" PRId64 " %" PRId64 " %.17g", row + 1, matrix->column[k] * size + j + 1, value[0]);
                if (matrix->is_complex)
                    fprintf(out, " %.17g", value[1]);
                fputc('\n', out);
            }
}

void matrix_market_write_vectors(FILE *out, const Vectors *vectors, const char *comment)
{
    const int width = vectors->is_complex ? 2 : 1;
    fprintf(out, "%%%%MatrixMarket matrix array %s general\n", vectors->is_complex ? "complex" : "real");
    if (comment)
        print_line(out, "%% %s", comment);
    fprintf(out, "%" PRId64 " %" PRId64 "\n", vectors->length / width, vectors->count);
    for (int64_t k = 0; k < vectors->length * vectors->count; k++)
        fprintf(out, "%.17g%c", vectors->values[k], k % width == width - 1 ? '\n' : ' ');
}
