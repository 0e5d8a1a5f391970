#include "clients/cli/formats/files.h"

#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/formats/petsc_binary.h"
#include "clients/cli/formats/words.h"

#include <string.h>
#include <sys/stat.h>

static const char RHS_MEMBER[] = "_b"; /* as in the SuiteSparse Matrix Collection */

static Entries empty_list(const Input *in)
{
    return (Entries){.name = in->name, .format = "list", .index_base = 1, .columns = 1, .block_size = 1};
}

static bool list_append(Input *in, Entries *list, double value)
{
    if (list->rows == MOST_ROWS)
        return input_fail(in, "more than %d numbers", MOST_ROWS);
    return entries_add(list, list->rows++, 0, value, 0);
}

static bool read_real_list(Input *in, char *line, Entries *list)
{
    *list = empty_list(in);
    for (; line; line = input_line(in)) {
        char *word;
        double value;
        const int count = split_words(line, &word, 1);
        if (!count)
            continue;
        if (count > 1 || !parse_real(word, &value))
            return input_fail(in,
                              "'%.40s%s': with no %%%%MatrixMarket banner, each line must be one number, with a "
                              "decimal point and no commas",
                              word, count > 1 ? " ..." : "");
        if (!list_append(in, list, value))
            return false;
    }
    return !in->failed;
}

static bool read_text(Input *in, bool may_be_list, Entries *entries)
{
    char *line = input_line(in);
    if (!line)
        return input_fail(in, "the file is blank");
    /* Comments above the banner do no harm. */
    while (line && (*line == '%' || *line == '#') && !matrix_market_is_banner(line))
        line = input_line(in);
    if (line && matrix_market_is_banner(line))
        return matrix_market_read(in, line, entries);
    if (may_be_list)
        return read_real_list(in, line, entries);
    return input_fail(in, "neither PETSc binary nor Matrix Market, which starts with a banner such as "
                          "%%%%MatrixMarket matrix coordinate real general");
}

static void swap(Entries *a, Entries *b)
{
    const Entries kept = *a;
    *a = *b;
    *b = kept;
}

static bool read_vectors(Input *in, Entries *vectors)
{
    if (!petsc_is_binary(in))
        return read_text(in, true, vectors) && entries_sort(vectors);
    Entries matrix = {0};
    const bool ok = petsc_read(in, &matrix, vectors);
    if (!vectors->format)
        swap(&matrix, vectors);
    entries_free(&matrix);
    return ok && entries_sort(vectors);
}

bool read_vector_file(const char *path, Entries *vectors)
{
    Input in;
    const bool ok = input_open(&in, path, RHS_MEMBER) && read_vectors(&in, vectors);
    input_close(&in);
    return ok;
}

static bool read_archived_rhs(const char *path, Entries *rhs)
{
    struct stat file;
    if (stat(path, &file) || !S_ISREG(file.st_mode))
        return true;
    Input in;
    const bool ok = input_open(&in, path, RHS_MEMBER) ? in.only_member || read_vectors(&in, rhs) : in.member_missing;
    input_close(&in);
    return ok;
}

bool read_matrix_file(const char *path, Entries *matrix, Entries *rhs)
{
    Input in;
    Entries vectors = {0};
    bool ok = input_open(&in, path, "");
    if (ok && petsc_is_binary(&in))
        ok = petsc_read(&in, matrix, &vectors) && petsc_read_info(path, &matrix->block_size);
    else if (ok)
        ok = read_text(&in, false, matrix) && (!rhs || !in.in_archive || read_archived_rhs(path, &vectors));
    input_close(&in);
    if (!matrix->format)
        swap(matrix, &vectors);
    if (rhs)
        swap(rhs, &vectors);
    entries_free(&vectors);
    return ok && entries_sort(matrix);
}

static bool read_integers(Input *in, Entries *list)
{
    static const char separators[] = " \t,;";
    *list = empty_list(in);
    for (char *line; (line = input_line(in));) {
        if (matrix_market_is_banner(line) && !list->count)
            return matrix_market_read(in, line, list) && entries_sort(list);
        line[strcspn(line, "%#")] = '\0';
        char *rest;
        for (char *word = strtok_r(line, separators, &rest); word; word = strtok_r(NULL, separators, &rest)) {
            int64_t value;
            if (!parse_integer(word, &value))
                return input_fail(in, "'%.40s' is not a whole number", word);
            if (!list_append(in, list, (double)value))
                return false;
        }
    }
    return !in->failed;
}

bool read_integer_list(const char *path, Entries *list)
{
    Input in;
    const bool ok = input_open(&in, path, "") && read_integers(&in, list);
    input_close(&in);
    return ok;
}
