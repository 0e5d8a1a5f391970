#include "clients/cli/result_file.h"

#include "clients/cli/formats/files.h"
#include "clients/cli/formats/matrix_market.h"
#include "clients/cli/outcome.h"
#include "clients/cli/output.h"

#include <string.h>
#include <sys/stat.h>

static bool is_input(const char *path, const char *input)
{
    struct stat a, b;
    char file[PATH_MAX];
    if (!input)
        return false;
    locate_file(input, file);
    return !stat(path, &a) && !stat(strcmp(input, "-") ? file : "/dev/stdin", &b) && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool check_inputs_stay(const char *flag, const char *path, const Arguments *arguments)
{
    const char *const *operands = arguments->operands.items;
    if (is_input(path, operands[0]) || is_input(path, operands[1]) || is_input(path, arguments->pc_matrix) ||
        is_input(path, arguments->block_sizes) || is_input(path, arguments->fields) ||
        is_input(path, arguments->coordinates) || is_input(path, arguments->cpr_weights))
        return fail("%s %s would overwrite an input file", flag, path);
    return output_check(path);
}

/* Its ending keeps it apart from standard output and the files of numbers. */
static bool check_plot(const Arguments *arguments)
{
    const char *path = arguments->plot, *ending = strrchr(path, '.');
    if (!ending || strcasecmp(ending, ".svg") != 0)
        return fail("--plot writes SVG, so its file must end in .svg, unlike '%s'", path);
    if (arguments->output && !strcmp(path, arguments->output))
        return fail("--plot and -o cannot share a file");
    return check_inputs_stay("--plot", path, arguments);
}

bool result_file_check(const Arguments *arguments)
{
    const char *path = arguments->output;
    if (arguments->plot && !check_plot(arguments))
        return false;
    if (!path)
        return !arguments->write_unconverged || fail("--write-unconverged needs a file, named with -o");
    if (!strcmp(path, "-") && arguments->json)
        return fail("-o - and --json cannot share standard output");
    return check_inputs_stay("-o", path, arguments);
}

bool write_vectors(const char *path, const Vectors *vectors, const char *comment)
{
    Output output;
    bool ok = output_open(&output, path);
    if (ok)
        matrix_market_write_vectors(output.file, vectors, comment);
    ok = ok && output_close(&output) && output_commit(&output);
    output_discard(&output);
    return ok;
}

bool solution_is_wanted(const Arguments *arguments, const kd_report *outcome)
{
    return arguments->output && (outcome->converged || arguments->write_unconverged);
}

bool write_solution(const Arguments *arguments, const Vectors *x, const kd_report *outcome)
{
    char mark[160];
    snprintf(mark, sizeof mark, "NOT CONVERGED (%s): the last iterate, with relative residual %.2e", outcome->reason,
             outcome->relative_residual);
    return !solution_is_wanted(arguments, outcome) ||
           write_vectors(arguments->output, x, outcome->converged ? NULL : mark);
}

bool check_solution(const Arguments *arguments, const kd_report *outcome)
{
    if (outcome_converged(outcome))
        return true;
    const Failure *failure = last_failure();
    if (arguments->output && !solution_is_wanted(arguments, outcome))
        failure_set(failure->status, failure->kind,
                    "%s; x was not written%s (--write-unconverged writes the last iterate)", failure->message,
                    arguments->remove ? ", and the job was not removed" : "");
    return false;
}
