#include "clients/cli/output.h"

#include "clients/cli/formats/matrix_market.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_to_write(const char *path) { return fail("cannot write %s: %s", path, strerror(errno)); }

bool output_check(const char *path)
{
    if (!strcmp(path, "-"))
        return true;
    if (length_without_compression(path) < strlen(path))
        return fail("cannot write %s: output is not compressed; leave out that ending", path);
    struct stat file;
    if (!stat(path, &file)) {
        errno = EISDIR;
        return (!S_ISDIR(file.st_mode) && !access(path, W_OK)) || fail_to_write(path);
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(basename(path) - path), path);
    return !access(folder, W_OK) || fail_to_write(path);
}

FILE *output_open(const char *path)
{
    FILE *out = strcmp(path, "-") ? fopen(path, "w") : stdout;
    if (!out)
        fail_to_write(path);
    return out;
}

bool output_close(FILE *out, const char *path)
{
    const bool written = !ferror(out), closed = !(out == stdout ? fflush(out) : fclose(out));
    return (written && closed) || fail_to_write(path);
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return other && !stat(path, &a) && !stat(other, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool output_check_flag(const Arguments *arguments)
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
