#include "clients/cli/formats/files.h"

#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/formats/members.h"
#include "clients/cli/formats/petsc_binary.h"
#include "clients/cli/formats/triangle.h"
#include "clients/cli/formats/words.h"

#include <limits.h>
#include <string.h>

typedef struct Request {
    const char *path;
    const ReadOptions *options;
    MemberRole role; /* of the member that is wanted from an archive */
    bool (*read)(Input *in, const struct Request *request);
    Entries *entries;
    EmbeddedRhs *rhs; /* NULL unless it is wanted too */
} Request;

static Entries empty_list(const Input *in)
{
    return (Entries){.name = in->name, .format = "list", .index_base = 1, .columns = 1, .block_size = 1};
}

static bool list_append(Input *in, Entries *list, double value)
{
    if (list->rows == MAX_ROWS)
        return input_fail(in, "more than %d numbers", MAX_ROWS);
    return entries_add(list, list->rows++, 0, value, 0);
}

/* A column saved as CSV may be quoted, and end with a separator. */
static char *strip_csv_cell(char *word)
{
    size_t length = strlen(word);
    while (length && strchr(",;", word[length - 1]))
        length--;
    const bool quoted = length >= 2 && word[0] == '"' && word[length - 1] == '"';
    if (length)
        word[length - quoted] = '\0';
    return word + quoted;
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
        word = strip_csv_cell(word);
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

static bool sort_and_resolve(Entries *entries, const ReadOptions *options)
{
    return entries_sort(entries) && triangle_resolve(entries, options);
}

static bool read_vectors(Input *in, const Request *request)
{
    Entries *vectors = request->entries;
    if (!petsc_is_binary(in))
        return read_text(in, true, vectors) && entries_sort(vectors);
    EmbeddedRhs rhs = {0};
    bool ok = petsc_read(in, request->options->precision, true, vectors, &rhs);
    if (rhs.vectors.format) {
        entries_swap(vectors, &rhs.vectors);
        ok = ok && entries_sort(vectors);
    } else {
        /* A square matrix here may be A itself, followed by the right-hand sides. */
        ok = ok && (vectors->rows != vectors->columns || check_no_rhs_is_missed(vectors, &rhs)) &&
             sort_and_resolve(vectors, request->options);
    }
    entries_free(&rhs.vectors);
    return ok;
}

static bool read_matrix(Input *in, const Request *request)
{
    Entries *matrix = request->entries;
    if (!petsc_is_binary(in))
        return read_text(in, false, matrix) && sort_and_resolve(matrix, request->options);
    EmbeddedRhs own = {0};
    const bool seek_rhs = request->rhs && !request->rhs->vectors.format;
    const bool ok = petsc_read(in, request->options->precision, seek_rhs, matrix, &own) &&
                    petsc_read_info(request->path, &matrix->block_size);
    if (!matrix->format)
        entries_swap(matrix, &own.vectors);
    if (seek_rhs && (own.vectors.format || *own.doubt))
        *request->rhs = own;
    else
        entries_free(&own.vectors);
    return ok && sort_and_resolve(matrix, request->options);
}

static bool read_integers(Input *in, const Request *request)
{
    Entries *list = request->entries;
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

/* ---- Archives ---- */

typedef struct {
    int files;
    char wanted[PATH_MAX], rhs[PATH_MAX]; /* the members that were read */
} Scan;

static bool read_member(Input *in, const Request *request, char name[PATH_MAX])
{
    if (request->entries->format)
        return fail("%s: the archive has both %s and %s; unpack it and name the file", in->name,
                    *name ? name : "a vector in the matrix's file", in->member);
    snprintf(name, PATH_MAX, "%s", in->member ? in->member : "");
    return request->read(in, request);
}

/* One pass, since a pipe allows no second, and the right-hand side may come first. */
static bool scan_members(Input *in, const Request *request, bool take_any, Scan *scan)
{
    EmbeddedRhs *rhs = request->rhs;
    for (; input_next_member(in); scan->files++) {
        const MemberRole role = in->member && !take_any ? member_role(in->member, in->name) : request->role;
        if (role == request->role && !read_member(in, request, scan->wanted))
            return false;
        if (rhs && role == MEMBER_RHS &&
            !read_member(in, &(Request){.options = request->options, .read = read_vectors, .entries = &rhs->vectors},
                         scan->rhs))
            return false;
        if (rhs && role == MEMBER_POSSIBLE_RHS)
            snprintf(rhs->doubt, sizeof rhs->doubt, "its member '%s' may be a right-hand side", in->member);
    }
    return !in->failed;
}

static bool read_file(const Request *request)
{
    Input in;
    Scan scan = {0};
    bool ok = input_open(&in, request->path) && scan_members(&in, request, false, &scan);
    /* The only file is taken whatever its name, which is known only at the archive's end. */
    if (ok && !request->entries->format && scan.files == 1 && in.is_regular_file) {
        input_close(&in);
        if (request->rhs) {
            entries_free(&request->rhs->vectors);
            *request->rhs->doubt = *scan.rhs = '\0';
        }
        ok = input_open(&in, request->path) && scan_members(&in, request, true, &scan);
    }
    if (ok && !request->entries->format)
        ok = input_fail(&in, "the archive has no NAME/NAME%s.mtx; unpack it and name the file",
                        request->role == MEMBER_RHS ? "_b" : "");
    if (ok && *scan.rhs && !members_match(scan.wanted, scan.rhs))
        ok = fail("%s: %s may not belong to %s; unpack the archive and name the files", in.name, scan.rhs, scan.wanted);
    input_close(&in);
    return ok;
}

bool read_matrix_file(const char *path, const ReadOptions *options, Entries *matrix, EmbeddedRhs *rhs)
{
    return read_file(&(Request){path, options, MEMBER_MATRIX, read_matrix, matrix, rhs});
}

bool check_no_rhs_is_missed(const Entries *matrix, const EmbeddedRhs *rhs)
{
    return rhs->vectors.format || !*rhs->doubt ||
           fail("%s: %s; save the matrix, and b if there is one, in files of their own", matrix->name, rhs->doubt);
}

bool read_vector_file(const char *path, const ReadOptions *options, Entries *vectors)
{
    return read_file(&(Request){path, options, MEMBER_RHS, read_vectors, vectors, NULL});
}

bool read_integer_list(const char *path, Entries *list)
{
    return read_file(&(Request){path, NULL, MEMBER_MATRIX, read_integers, list, NULL});
}
