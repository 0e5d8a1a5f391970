#include "clients/cli/output.h"

#include "clients/cli/formats/files.h"
#include "clients/cli/formats/matrix_market.h"

#include <string.h>
#include <sys/stat.h>

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return other && !stat(path, &a) && !stat(other, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool check_output(const Arguments *arguments)
{
    const char *path = arguments->output, *const *operands = arguments->operands.items;
    if (!path)
        return true;
    if (!strcmp(path, "-") && arguments->json)
        return fail("-o - and --json cannot share standard output");
    if (is_same_file(path, operands[0]) || is_same_file(path, operands[1]) ||
        is_same_file(path, arguments->pc_matrix) || is_same_file(path, arguments->block_sizes) ||
        is_same_file(path, arguments->cpr_weights))
        return fail("-o %s would overwrite an input file", path);
    return output_check(path);
}

bool write_vectors(const char *path, const Vectors *vectors)
{
    FILE *out = output_open(path);
    if (!out)
        return false;
    matrix_market_write_vectors(out, vectors);
    return output_close(out, path);
}
