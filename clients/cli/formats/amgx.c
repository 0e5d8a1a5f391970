#include "clients/cli/formats/amgx.h"

#include "clients/cli/formats/arrays.h"
#include "clients/cli/formats/words.h"
#include "clients/cli/linear_system.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_HEADER_WORDS = 16 };

bool amgx_is_header(const char *comment)
{
    const size_t length = strcspn(comment, " \t");
    return length >= strlen("%%AMGX") &&
           (!strncasecmp(comment, "%%AMGX", length) || !strncasecmp(comment, "%%NVAMG", length));
}

bool amgx_parse_header(Input *in, char *comment, AmgxExtras *extras, Entries *matrix)
{
    char *words[MAX_HEADER_WORDS];
    const int count = split_words(comment + strspn(comment, "%"), words, MAX_HEADER_WORDS);
    int64_t size, block_size = 0;
    for (int i = 1; i < count && i < MAX_HEADER_WORDS; i++) {
        if (parse_integer(words[i], &size)) {
            if (size < 1 || size > MAX_BLOCK || (block_size && size != block_size))
                return input_fail(in, "AmgX's blocks must be square, with 1 to %d rows", MAX_BLOCK);
            matrix->block_size = block_size = size;
        } else if (!strcasecmp(words[i], "diagonal")) {
            extras->has_diagonal = true;
        } else if (!strcasecmp(words[i], "rhs")) {
            extras->has_rhs = true;
        } else if (!strcasecmp(words[i], "solution")) {
            extras->has_solution = true;
        } else if (!strcasecmp(words[i], "base0")) {
            matrix->index_base = 0;
        } else if (strcasecmp(words[i], "sorted") != 0) {
            return input_fail(in, "'%.40s' is none of AmgX's words: diagonal, rhs, solution, sorted and base0",
                              words[i]);
        }
    }
    return true;
}

bool amgx_take_tail(Input *in, const AmgxExtras *extras, Entries *matrix, Entries *rhs)
{
    const int64_t rows = matrix->rows, size = matrix->block_size, width = entries_width(matrix);
    if (rows != matrix->columns || size > MAX_BLOCK || rows % size)
        return input_fail(in, "AmgX's matrix must be square, and of whole blocks");
    const int64_t diagonal = extras->has_diagonal ? rows * size : 0, vectors = extras->has_rhs + extras->has_solution;
    const int64_t count = extras->tail.count, needed = (diagonal + vectors * rows) * width;
    const double *numbers = extras->tail.values;
    /* Each vector may start with its length. If it seems to, a number too few is more likely than a coincidence. */
    const bool has_lengths = vectors && count > diagonal * width && numbers[diagonal * width] == (double)rows;
    if (count != needed + has_lengths * vectors)
        return input_fail(in,
                          "the entries are followed by %" PRId64 " numbers, but AmgX's header calls for %" PRId64 "%s",
                          count, needed + has_lengths * vectors, has_lengths ? ", with each vector's length" : "");
    const NumberArray blocks = array_of_doubles(numbers, diagonal, matrix->is_complex && diagonal);
    for (int64_t k = 0; k < diagonal; k++)
        if (!entries_add_number(matrix, k / size, k / size / size * size + k % size, &blocks, k))
            return false;
    if (!extras->has_rhs || !rows)
        return true;
    const NumberArray b = array_of_doubles(numbers + diagonal * width + has_lengths, rows, matrix->is_complex);
    return entries_begin(in, "b", matrix->format, matrix->index_base, (double)rows, 1, rhs) &&
           entries_add_dense(in, "b", &b, true, rhs);
}
