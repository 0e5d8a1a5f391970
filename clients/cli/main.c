#include "clients/cli/commands.h"
#include "clients/cli/models/models.h"
#include "clients/cli/output.h"

#include <krylovd.h>
#include <locale.h>
#include <signal.h>
#include <string.h>

typedef struct {
    const char *name, *operands;
    int min_operands, max_operands;
    unsigned flags;
    bool (*run)(const Arguments *, json_t *);
    const char *help;
} Subcommand;

enum { FLAGS_DAEMON = FLAGS_SERVER | FLAGS_PRIVATE_DAEMON };

static const Subcommand COMMANDS[] = {
    {"solve", "MATRIX [RHS]", 1, 2, FLAGS_DAEMON | FLAGS_SOLVER | FLAGS_SOLVE, command_solve, "solve A x = b"},
    {"lstsq", "A [B]", 1, 2, FLAGS_DAEMON | FLAGS_DENSE, command_lstsq, "find the X with the least |B - A X|, by QR"},
    {"multiply", "A B", 2, 2, FLAGS_DAEMON | FLAGS_DENSE | FLAGS_PRODUCT, command_multiply,
     "compute alpha A B + beta C"},
    {"bench", "[MATRIX [RHS] | --model NAME [SIZES] | tensor | --dense [N [ROWS COLUMNS]]]", 0, 3,
     FLAGS_DAEMON | FLAGS_SOLVER | FLAGS_BENCH | FLAGS_MODEL, command_bench,
     "time the first solve, new values and kernels, variants side by side"},
    {"info", "FILE", 1, 1, FLAGS_INFO, command_info, "describe a matrix file, without a daemon"},
    {"generate", "MODEL SIZES FILE", 3, 5, FLAGS_MODEL, command_generate,
     "write a model system: Matrix Market for .mtx and .mm, else PETSc binary"},
    {"upload", "MATRIX", 1, 1, FLAGS_SERVER | FLAGS_SOLVER | FLAGS_UPLOAD, command_upload,
     "keep a matrix on a daemon, under a name"},
    {"list", "", 0, 0, FLAGS_SERVER, command_list, "show your matrices"},
    {"remove", "NAME | --job NUMBER", 0, 1, FLAGS_SERVER | FLAGS_REMOVE, command_remove,
     "remove a kept matrix, or a job that has ended"},
    {"submit", "NAME [RHS]", 1, 2, FLAGS_SERVER | FLAGS_SUBMIT, command_submit,
     "hand in a solve with a kept matrix, and print the job's number"},
    {"jobs", "", 0, 0, FLAGS_SERVER, command_jobs, "show your detached jobs"},
    {"wait", "JOB", 1, 1, FLAGS_SERVER, command_wait, "wait for a job's end, and exit as its solve would have"},
    {"fetch", "JOB", 1, 1, FLAGS_SERVER | FLAGS_FETCH, command_fetch, "get a job's report and solution"},
    {"cancel", "JOB", 1, 1, FLAGS_SERVER, command_cancel, "end a job early"},
    {"dump", "NAME|ID FILE", 2, 2, FLAGS_SERVER, command_dump,
     "write a resident system: Matrix Market for .mtx and .mm, else PETSc binary"},
    {"status", "", 0, 0, FLAGS_SERVER, command_status, "show what a daemon is doing"},
    {"devices", "", 0, 0, FLAGS_DAEMON, command_devices, "show each rank's host and device"},
    {"stop", "", 0, 0, FLAGS_SERVER, command_stop, "ask a daemon to end"},
    {"drain", "", 0, 0, FLAGS_SERVER | FLAGS_DRAIN, command_drain, "ask a daemon to finish its jobs, and then end"},
    {"keygen", "[FILE]", 0, 1, FLAGS_KEYGEN, command_keygen, "make a key; by default ~/.config/krylovd/key"},
};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static void print_overview(FILE *out)
{
    fputs("Usage: krylovctl COMMAND [ARGUMENTS]\n\nCommands:\n", out);
    for (const Subcommand *command = COMMANDS; command < COMMANDS + COMMAND_COUNT; command++)
        fprintf(out, "  %-10s %s\n", command->name, command->help);
    fputs("\n'krylovctl COMMAND --help' lists a command's flags. With no server named, a private daemon is started.\n"
          "Exit status: 0 converged; 1 not converged, or no preconditioner; 2 bad input or usage; 3 the server is\n"
          "unreachable, refused the request or was lost.\n",
          out);
}

static void print_help(const Subcommand *command)
{
    printf("Usage: krylovctl %s [FLAGS] %s\n  %s\n", command->name, command->operands, command->help);
    arguments_print_flags(stdout, command->flags | FLAGS_REPORT);
    if (command->flags & FLAGS_MODEL)
        model_print_list(stdout);
}

static bool check_operands(const Subcommand *command, int count)
{
    return (count >= command->min_operands && count <= command->max_operands) ||
           fail("too %s operands; usage: krylovctl %s [FLAGS] %s", count < command->min_operands ? "few" : "many",
                command->name, command->operands);
}

static bool run_command(const Subcommand *command, int argc, char **argv)
{
    Arguments arguments;
    bool ok = arguments_parse(argc, argv, command->flags | FLAGS_REPORT, &arguments);
    if (arguments.help) {
        print_help(command);
        return true;
    }
    if (arguments.output && !arguments.json && output_is_stdout(arguments.output))
        arguments.output = "-"; /* which sends the text elsewhere */
    json_t *report =
        command->run == command_solve || command->run == command_fetch ? solve_report_new() : json_object();
    ok = ok && check_operands(command, arguments.operands.count) && command->run(&arguments, report);
    progress_clear();
    if (!ok) {
        put_text(report, "error", last_failure()->message);
        if (!json_is_string(json_object_get(report, "reason")))
            put_text(report, "reason", last_failure()->kind);
    }
    if (arguments.json)
        print_json(report);
    json_decref(report);
    return ok;
}

static bool run(int argc, char **argv)
{
    const char *name = argv[1];
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        print_overview(stdout);
        return true;
    }
    if (!strcmp(name, "--version")) {
        printf("krylovctl %s\n", kd_version());
        return true;
    }
    for (const Subcommand *command = COMMANDS; command < COMMANDS + COMMAND_COUNT; command++)
        if (!strcmp(name, command->name))
            return run_command(command, argc - 1, argv + 1);
    return fail("there is no command '%s'; 'krylovctl --help' lists them", name);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the names in archives */
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    if (run(argc, argv) && output_flush_stdout())
        return 0;
    fflush(stdout);
    fprintf(stderr, "krylovctl: %s\n", last_failure()->message);
    if (last_failure()->status == EXIT_INTERRUPTED) {
        /* Dying of the signal lets a shell loop stop too. */
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    return (int)last_failure()->status;
}
