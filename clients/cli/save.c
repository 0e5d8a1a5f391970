#include "clients/cli/save.h"

#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/formats/petsc_binary.h"
#include "clients/cli/output.h"

#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RHS_COMMENT "krylovctl wrote this right-hand side together with its matrix."

typedef void Writer(FILE *out, const LinearSystem *system);

static void write_petsc(FILE *out, const LinearSystem *system) { petsc_write(out, &system->matrix, &system->rhs); }
static void write_matrix(FILE *out, const LinearSystem *system) { matrix_market_write_matrix(out, &system->matrix); }
static void write_rhs(FILE *out, const LinearSystem *system)
{
    matrix_market_write_vectors(out, &system->rhs, RHS_COMMENT);
}

static void write_info(FILE *out, const LinearSystem *system)
{
    fprintf(out, "-matload_block_size %" PRId64 "\n", system->matrix.block_size);
}

static void write_block_sizes(FILE *out, const LinearSystem *system)
{
    for (int64_t i = 0; i < system->variable_block_count; i++)
        fprintf(out, "%d\n", system->variable_block_sizes[i]);
}

typedef struct {
    const char *key;
    Writer *write;
    const char *infix, *ending; /* follow the stem in the file's name */
    const char *pattern;        /* of a companion file: matches the start of one that `write` wrote */
} SavedFile;

enum { MAX_PARTS = 3 };

static int list_parts(const char *text_ending, const LinearSystem *system, SavedFile parts[MAX_PARTS])
{
    int count = 0;
    parts[count++] =
        (SavedFile){"matrix_file", text_ending ? write_matrix : write_petsc, "", text_ending ? text_ending : "", NULL};
    if (!text_ending)
        parts[count++] = (SavedFile){"info_file", write_info, "", ".info", "^-matload_block_size [0-9]+\n$"};
    else if (system->rhs.values)
        parts[count++] = (SavedFile){"rhs_file", write_rhs, "_rhs", text_ending, "^[^\n]*\n% " RHS_COMMENT "\n"};
    if (system->variable_block_count)
        parts[count++] = (SavedFile){"block_sizes_file", write_block_sizes, "", ".blocks", "^[0-9\n]+$"};
    return count;
}

static bool start_matches(const char *path, const char *pattern)
{
    char start[256] = "";
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    start[fread(start, 1, sizeof start - 1, file)] = '\0';
    fclose(file);
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
        return false;
    const bool matches = !regexec(&compiled, start, 0, NULL, 0);
    regfree(&compiled);
    return matches;
}

static bool is_unchanged(const SavedFile *part, const char *path, const LinearSystem *system)
{
    char *bytes = NULL;
    size_t size = 0, same = 0;
    FILE *memory = open_memstream(&bytes, &size);
    if (!memory)
        return false;
    part->write(memory, system);
    FILE *file = fclose(memory) ? NULL : fopen(path, "r");
    while (file && same < size && getc(file) == (unsigned char)bytes[same])
        same++;
    const bool unchanged = file && same == size && getc(file) == EOF;
    if (file)
        fclose(file);
    free(bytes);
    return unchanged;
}

/* The user named only the matrix's file. So a companion may change only if the tool wrote it for the matrix that is
 * being replaced, or if it holds no more than a block size. */
static bool check_companion(const SavedFile *part, const char *path, const char *matrix_path,
                            const LinearSystem *system)
{
    if (access(path, F_OK) || output_is_stream(path) ||
        ((part->write == write_info || !access(matrix_path, F_OK)) && start_matches(path, part->pattern)) ||
        is_unchanged(part, path, system))
        return true;
    return fail("writing %s would also replace %s; move that away, or choose another name", matrix_path, path);
}

bool save_check(const char *path)
{
    return output_is_stdout(path) ? fail("a system takes more than one file, so it needs a file name")
                                  : output_check(path);
}

bool save_system(const char *path, const LinearSystem *system, json_t *report)
{
    const char *dot = strrchr(path, '.');
    const bool as_text = dot && (!strcasecmp(dot, ".mtx") || !strcasecmp(dot, ".mm"));
    if (!as_text && system->matrix.is_complex)
        return fail("a complex system is written as Matrix Market only; end the file's name with .mtx");
    SavedFile parts[MAX_PARTS];
    int count = list_parts(as_text ? dot : NULL, system, parts);
    if (!as_text && output_is_stream(path))
        count = 1; /* such as /dev/null, beside which nothing belongs */
    const int stem_length = (int)(as_text ? (size_t)(dot - path) : strlen(path));
    char paths[MAX_PARTS][PATH_MAX + 16];
    for (int i = 0; i < count; i++) {
        snprintf(paths[i], sizeof paths[i], "%.*s%s%s", stem_length, path, parts[i].infix, parts[i].ending);
        if (i && !(check_companion(&parts[i], paths[i], path, system) && output_check(paths[i])))
            return false;
    }

    /* All are written before any is replaced, so that a failure never pairs a new matrix with an old b. */
    Output outputs[MAX_PARTS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        progress_show("writing %s", paths[i]);
        if ((ok = output_open(&outputs[i], paths[i])))
            parts[i].write(outputs[i].file, system);
        ok = ok && output_close(&outputs[i]);
    }
    put_integer(report, "rows", block_matrix_rows(&system->matrix));
    put_integer(report, "entries", block_matrix_values(&system->matrix));
    put_integer(report, "block_size", system->matrix.block_size);
    for (int i = 0; i < count; i++) {
        if ((ok = ok && output_commit(&outputs[i])))
            put_text(report, parts[i].key, paths[i]);
        output_discard(&outputs[i]);
    }
    return ok;
}
