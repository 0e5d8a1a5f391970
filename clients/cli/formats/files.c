#include "clients/cli/formats/files.h"

#include "clients/cli/formats/cells.h"
#include "clients/cli/formats/harwell_boeing.h"
#include "clients/cli/formats/hypre.h"
#include "clients/cli/formats/matlab.h"
#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/formats/members.h"
#include "clients/cli/formats/numpy.h"
#include "clients/cli/formats/petsc_binary.h"
#include "clients/cli/formats/table.h"
#include "clients/cli/formats/triangle.h"
#include "clients/cli/formats/words.h"

#include <string.h>
#include <unistd.h>

typedef struct Request {
    const char *path;
    const ReadOptions *options;
    MemberRole role; /* of the member that is wanted from an archive */
    Want want;
    bool (*read)(Input *in, const struct Request *request);
    Entries *entries;
    EmbeddedRhs *rhs; /* NULL unless it is wanted too */
    const char *name; /* from FILE:NAME, or NULL */
} Request;

/* ---- Formats ---- */

static bool has_variables(Input *in) { return numpy_is_array(in) || matlab_is_binary(in); }

static bool read_text(Input *in, Want want, Entries *entries, Entries *rhs)
{
    if (matlab_is_version_4(in))
        return input_fail(in, "it is a MAT-file of version 4, which is not read; save it with -v7");
    if (harwell_boeing_has_header(in))
        return harwell_boeing_read(in, entries, rhs);
    char *line = input_line(in);
    if (!line)
        return input_fail(in, "the file is blank");
    /* Comments above the banner do no harm. */
    for (; line && starts_comment(line) && !matrix_market_is_banner(line); line = input_line(in))
        if (!strncmp(line, "%%", 2) && (strcasestr(line, "matrix coordinate") || strcasestr(line, "matrix array")))
            return input_fail(in, "the banner must start with %%%%MatrixMarket");
    if (line && matrix_market_is_banner(line))
        return matrix_market_read(in, line, entries, rhs);
    if (line && hypre_is_part(in, line))
        return hypre_read(in, entries);
    return table_read(in, line, want == WANT_MATRIX, entries);
}

/* `own` gets the vectors that follow the matrix; without `seek_rhs`, only those that cost nothing. */
static bool read_content(Input *in, const Request *request, bool seek_rhs, EmbeddedRhs *own)
{
    if (has_variables(in)) {
        const Selection selection = {request->want, request->name, request->entries,
                                     seek_rhs && request->want == WANT_MATRIX ? own : NULL};
        return numpy_is_array(in) ? numpy_read(in, &selection) : matlab_read(in, &selection);
    }
    if (request->name)
        return input_fail(in, "only MATLAB and NumPy files and archives have parts that FILE:NAME can choose");
    if (!petsc_is_binary(in))
        return read_text(in, request->want, request->entries, &own->vectors);
    return petsc_read(in, request->options->precision, seek_rhs, request->entries, own) &&
           (request->want != WANT_MATRIX || petsc_read_info(in->path, &request->entries->block_size));
}

static bool sort_and_resolve(Entries *entries, const ReadOptions *options)
{
    return entries_sort(entries) && triangle_resolve(entries, options);
}

static bool read_vectors(Input *in, const Request *request)
{
    Entries *vectors = request->entries;
    const bool is_petsc = petsc_is_binary(in);
    EmbeddedRhs rhs = {0};
    bool ok = read_content(in, request, true, &rhs);
    if (rhs.vectors.format || !is_petsc) {
        if (rhs.vectors.format)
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
    EmbeddedRhs own = {0};
    const bool seek_rhs = request->rhs && !request->rhs->vectors.format;
    const bool ok = read_content(in, request, seek_rhs, &own) && entries_sort(&own.vectors);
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
    enum { BANNER_BYTES = 4096 };
    static const char separators[] = " \t,;";
    if (has_variables(in) || strcasestr(input_head(in, BANNER_BYTES), "%MatrixMarket"))
        return read_vectors(in, request);
    *list = (Entries){.name = in->name, .format = "table", .index_base = 1, .columns = 1, .block_size = 1};
    for (char *line; (line = input_line(in));) {
        line[strcspn(line, "%#")] = '\0';
        char *rest;
        for (char *word = strtok_r(line, separators, &rest); word; word = strtok_r(NULL, separators, &rest)) {
            int64_t value;
            if (!parse_integer(word, &value))
                return input_fail(in, "'%.40s' is not a whole number", word);
            if (list->rows == MAX_ROWS)
                return input_fail(in, "more than %d numbers", MAX_ROWS);
            if (!entries_add(list, list->rows++, 0, (double)value, 0))
                return false;
        }
    }
    return !in->failed;
}

/* ---- Archives ---- */

typedef struct {
    int files;
    char wanted[PATH_MAX], rhs[PATH_MAX]; /* the members that were read */
    char first[PATH_MAX], list[800];      /* of all members, for a message */
} Scan;

static bool read_member(Input *in, const Request *request, char name[PATH_MAX])
{
    if (request->entries->format)
        return fail("%s: the archive has both %s and %s; choose one, as in %s:%s, or unpack it", in->name,
                    *name ? name : "a vector in the matrix's file", in->member, in->path, in->member);
    snprintf(name, PATH_MAX, "%s", in->member ? in->member : "");
    Request content = *request;
    content.name = in->member ? NULL : request->name;
    return request->read(in, &content);
}

static MemberRole role_of(const Input *in, const Request *request, bool take_any)
{
    if (!in->member || take_any)
        return request->role;
    const MemberRole role = member_role(in->member, in->path);
    if (!request->name)
        return role;
    if (!strcmp(in->member, request->name) || !strcmp(basename(in->member), request->name))
        return request->role;
    return role == MEMBER_RHS && request->rhs ? MEMBER_POSSIBLE_RHS : role == request->role ? MEMBER_OTHER : role;
}

static bool is_npz(const Input *in)
{
    const char *ending = in->member ? strrchr(in->member, '.') : NULL;
    return ending && !strcmp(ending, ".npy");
}

/* One pass, since a pipe allows no second, and the right-hand side may come first. */
static bool scan_members(Input *in, const Request *request, bool take_any, Scan *scan)
{
    EmbeddedRhs *rhs = request->rhs;
    for (; input_next_member(in); scan->files++) {
        if (!scan->files && is_npz(in) && numpy_is_array(in))
            return request->read(in, request);
        if (in->member && !scan->files)
            snprintf(scan->first, sizeof scan->first, "%s", in->member);
        if (in->member)
            list_item(scan->list, sizeof scan->list, in->member);
        const MemberRole role = role_of(in, request, take_any);
        const Request for_rhs = {
            .options = request->options, .want = WANT_RHS, .read = read_vectors, .entries = rhs ? &rhs->vectors : NULL};
        if ((role == request->role && !read_member(in, request, scan->wanted)) ||
            (rhs && role == MEMBER_RHS && !read_member(in, &for_rhs, scan->rhs)))
            return false;
        if (rhs && role == MEMBER_POSSIBLE_RHS) {
            snprintf(rhs->doubt, sizeof rhs->doubt, "its member '%s' may be a right-hand side", in->member);
            snprintf(rhs->advice, sizeof rhs->advice,
                     "name it after the matrix, as in %.200s:%.200s, or unpack the archive", in->path, in->member);
        }
    }
    return !in->failed;
}

/* ---- Paths ---- */

const char *locate_file(const char *path, char file[PATH_MAX])
{
    if (access(path, F_OK)) {
        for (const char *colon = path; (colon = strchr(colon, ':')); colon++)
            if (snprintf(file, PATH_MAX, "%.*s", (int)(colon - path), path) < PATH_MAX && !access(file, F_OK))
                return colon + 1;
        /* hypre's programs name the parts without their numbers. */
        if (snprintf(file, PATH_MAX, "%s.00000", path) < PATH_MAX && !access(file, F_OK))
            return NULL;
    }
    snprintf(file, PATH_MAX, "%s", path);
    return NULL;
}

static bool open_and_scan(Input *in, const char *file, const Request *request, bool take_any, Scan *scan)
{
    if (!input_open(in, file))
        return false;
    if (in->name == file) /* entries keep the name for longer than `file` lasts */
        in->name = request->path;
    return scan_members(in, request, take_any, scan);
}

static bool read_file(Request *request)
{
    Input in;
    Scan scan = {0};
    char file[PATH_MAX];
    request->name = locate_file(request->path, file);
    bool ok = open_and_scan(&in, file, request, false, &scan);
    /* The only file is taken whatever its name, which is known only at the archive's end. */
    if (ok && !request->entries->format && scan.files == 1 && in.is_regular_file && !request->name) {
        input_close(&in);
        if (request->rhs) {
            entries_free(&request->rhs->vectors);
            *request->rhs->doubt = *scan.rhs = '\0';
        }
        ok = open_and_scan(&in, file, request, true, &scan);
    }
    if (ok && !request->entries->format)
        ok = fail("%s: the archive has no %s, but %s; choose one, as in %s:%s, or unpack it", in.name,
                  request->name                 ? request->name
                  : request->role == MEMBER_RHS ? "NAME/NAME_b.mtx"
                                                : "NAME/NAME.mtx",
                  scan.list, file, scan.first);
    if (ok && *scan.rhs && !members_match(scan.wanted, scan.rhs))
        ok = fail("%s: %s may not belong to %s; unpack the archive and name the files", in.name, scan.rhs, scan.wanted);
    input_close(&in);
    return ok;
}

bool read_matrix_file(const char *path, const ReadOptions *options, Entries *matrix, EmbeddedRhs *rhs)
{
    return read_file(&(Request){path, options, MEMBER_MATRIX, WANT_MATRIX, read_matrix, matrix, .rhs = rhs});
}

bool check_no_rhs_is_missed(const Entries *matrix, const EmbeddedRhs *rhs)
{
    return rhs->vectors.format || !*rhs->doubt ||
           fail("%s: %s; %s", matrix->name, rhs->doubt,
                *rhs->advice ? rhs->advice : "save the matrix, and b if there is one, in files of their own");
}

bool read_vector_file(const char *path, const ReadOptions *options, Entries *vectors)
{
    return read_file(&(Request){path, options, MEMBER_RHS, WANT_VECTORS, read_vectors, .entries = vectors});
}

bool read_rhs_file(const char *path, const ReadOptions *options, Entries *vectors)
{
    return read_file(&(Request){path, options, MEMBER_RHS, WANT_RHS, read_vectors, .entries = vectors});
}

bool read_integer_list(const char *path, Entries *list)
{
    return read_file(&(Request){path, &(ReadOptions){0}, MEMBER_MATRIX, WANT_VECTORS, read_integers, .entries = list});
}
