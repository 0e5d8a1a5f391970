#include "clients/cli/formats/hypre.h"

#include "clients/cli/formats/words.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { PART_DIGITS = 5, MAX_PARTS = 100000 };

typedef struct {
    int words;                       /* on a part's first line: 4 for a matrix, 2 for a vector */
    int64_t first_row, first_column; /* of the first part, from which the indices count */
    int64_t last_column;             /* the largest that an entry has */
} Parts;

/* The first and last row, and for a matrix the first and last column. Returns how many there are, or 0. */
static int parse_ranges(const char *line, int64_t ranges[4])
{
    char copy[128], *words[4];
    snprintf(copy, sizeof copy, "%s", line);
    const int count = split_words(copy, words, 4);
    if (count != 2 && count != 4)
        return 0;
    for (int i = 0; i < count; i++)
        if (strchr(words[i], '.') || !parse_integer(words[i], &ranges[i]) || ranges[i] < -1 ||
            ranges[i] > (int64_t)1 << 53)
            return 0;
    return count;
}

bool hypre_is_part(const Input *in, const char *line)
{
    const size_t length = length_without_compression(in->path);
    const char *number = length > PART_DIGITS ? in->path + length - PART_DIGITS : NULL;
    return number && !in->member && number[-1] == '.' && strspn(number, "0123456789") == PART_DIGITS &&
           parse_ranges(line, (int64_t[4]){0});
}

static bool read_ranges(Input *in, Parts *parts, Entries *entries)
{
    const char *line = input_line(in);
    int64_t ranges[4] = {0};
    const int words = line ? parse_ranges(line, ranges) : 0;
    if (!parts->words) {
        *parts = (Parts){words, ranges[0], ranges[2], -1};
        entries->index_base = ranges[0] == 1;
    }
    if (!words || words != parts->words)
        return input_fail(in, "a part of hypre's starts with its first and last row, and in a matrix its columns");
    const int64_t row = parts->first_row + entries->rows, column = parts->first_column + entries->columns;
    if (ranges[0] != row || (words == 4 && ranges[2] != column))
        return input_fail(in,
                          "its ranges do not continue those of the part before, from row %" PRId64 ": is it left "
                          "from another run?",
                          row);
    if (ranges[1] < ranges[0] - 1 || ranges[3] < ranges[2] - 1 || ranges[1] - parts->first_row >= MAX_ROWS ||
        ranges[3] - parts->first_column >= MAX_ROWS)
        return input_fail(in, "its ranges fall, or pass the limit of %d rows or columns", MAX_ROWS);
    entries->rows = ranges[1] + 1 - parts->first_row;
    entries->columns = ranges[3] + 1 - parts->first_column;
    return true;
}

static bool read_entry(Input *in, char *line, int64_t first_row, Parts *parts, Entries *entries)
{
    char *words[3];
    const int count = split_words(line, words, 3), expected = parts->words == 4 ? 3 : 2;
    int64_t row, column = 0;
    double value;
    if (!count)
        return true;
    if (in->is_unterminated)
        return input_fail(in, "the line has no end, so the file may be cut short");
    if (count != expected || !parse_integer(words[0], &row) || (expected == 3 && !parse_integer(words[1], &column)) ||
        !parse_real(words[expected - 1], &value))
        return input_fail(in, "each line must be a row%s and a real value", expected == 3 ? ", a column" : "");
    if (row < parts->first_row + first_row || row >= parts->first_row + entries->rows)
        return input_fail(in, "row %" PRId64 " is outside this part's %" PRId64 " to %" PRId64, row,
                          parts->first_row + first_row, parts->first_row + entries->rows - 1);
    if (column < parts->first_column || column >= parts->first_column + MAX_ROWS)
        return input_fail(in, "column %" PRId64 " is outside the matrix", column);
    parts->last_column = MAX(parts->last_column, column - parts->first_column);
    return entries_add(entries, row - parts->first_row, column - parts->first_column, value, 0);
}

static bool read_part(const char *path, Parts *parts, Entries *entries)
{
    Input in;
    const int64_t first_row = entries->rows;
    int64_t rows_read = first_row;
    bool ok = input_open(&in, path) && input_next_member(&in) && read_ranges(&in, parts, entries);
    for (char *line; ok && (line = input_line(&in));) {
        ok = read_entry(&in, line, first_row, parts, entries);
        rows_read = entries->count ? MAX(rows_read, entries->row[entries->count - 1] + 1) : rows_read;
    }
    if (ok && rows_read < entries->rows)
        ok = input_fail(&in, "the file ends before row %" PRId64 ", but its first line announces rows up to %" PRId64,
                        parts->first_row + rows_read, parts->first_row + entries->rows - 1);
    ok = ok && !input_next_member(&in) && !in.failed;
    input_close(&in);
    return ok;
}

bool hypre_read(const Input *in, Entries *entries)
{
    *entries = (Entries){.name = in->name, .format = "hypre", .block_size = 1};
    const size_t length = length_without_compression(in->path);
    Parts parts = {0};
    char path[PATH_MAX + PART_DIGITS];
    bool has_input = false;
    for (int part = 0; part < MAX_PARTS; part++) {
        snprintf(path, sizeof path, "%.*s%05d%s", (int)length - PART_DIGITS, in->path, part, in->path + length);
        if (has_input && access(path, F_OK))
            break;
        has_input |= !strcmp(path, in->path);
        if (!read_part(path, &parts, entries))
            return false;
    }
    return parts.last_column < entries->columns ||
           fail("%s: an entry is in column %" PRId64 ", but the parts end at column %" PRId64 ": is %s missing?",
                in->name, parts.first_column + parts.last_column, parts.first_column + entries->columns - 1, path);
}
