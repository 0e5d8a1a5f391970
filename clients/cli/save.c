#include "clients/cli/save.h"

#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/formats/petsc_binary.h"
#include "clients/cli/output.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

typedef void Writer(FILE *out, const LinearSystem *system);

static void write_petsc(FILE *out, const LinearSystem *system) { petsc_write(out, &system->matrix, &system->rhs); }
static void write_matrix(FILE *out, const LinearSystem *system) { matrix_market_write_matrix(out, &system->matrix); }
static void write_rhs(FILE *out, const LinearSystem *system) { matrix_market_write_vectors(out, &system->rhs); }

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
} Part;

static bool write_part(const Part *part, const char *stem, int stem_length, const LinearSystem *system, json_t *report)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%.*s%s%s", stem_length, stem, part->infix, part->ending);
    progress_show("writing %s", path);
    FILE *out = output_open(path);
    if (!out)
        return false;
    part->write(out, system);
    put_text(report, part->key, path);
    return output_close(out, path);
}

bool save_check(const char *path)
{
    return strcmp(path, "-") ? output_check(path) : fail("a system takes more than one file, so it needs a file name");
}

bool save_system(const char *path, const LinearSystem *system, json_t *report)
{
    const char *dot = strrchr(path, '.');
    const bool as_text = dot && (!strcasecmp(dot, ".mtx") || !strcasecmp(dot, ".mm"));
    const int stem_length = (int)(as_text ? (size_t)(dot - path) : strlen(path));
    const char *ending = path + stem_length;
    const Part parts[] = {
        {"matrix_file", as_text ? write_matrix : write_petsc, "", ending},
        as_text ? (Part){"rhs_file", write_rhs, "_rhs", ending} : (Part){"info_file", write_info, "", ".info"},
        {"block_sizes_file", write_block_sizes, "", ".blocks"},
    };
    const bool wanted[] = {true, !as_text || system->rhs.values, system->variable_block_count > 0};
    if (!as_text && system->matrix.is_complex)
        return fail("a complex system is written as Matrix Market only; end the file's name with .mtx");
    put_integer(report, "rows", block_matrix_rows(&system->matrix));
    put_integer(report, "entries", block_matrix_values(&system->matrix));
    put_integer(report, "block_size", system->matrix.block_size);
    for (int i = 0; i < 3; i++)
        if (wanted[i] && !write_part(&parts[i], path, stem_length, system, report))
            return false;
    return true;
}
