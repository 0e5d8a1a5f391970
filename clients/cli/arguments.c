#include "clients/cli/arguments.h"

#include "clients/cli/formats/words.h"
#include "clients/cli/linear_system.h"

#include <getopt.h>
#include <inttypes.h>
#include <krylovd.h>
#include <math.h>
#include <string.h>

typedef enum { SWITCH, TEXT, INTEGER, REAL, LIST, OPTION, PAIRS, PRECISION } FlagType;

typedef struct {
    const char *name, *argument;
    unsigned groups;
    FlagType type;
    size_t offset;
    const char *help;
    const char *key;         /* OPTION: its name in the library */
    int64_t lowest, highest; /* INTEGER */
    char letter;
} ToolFlag;

enum { FLAGS_READING = FLAGS_SOLVER | FLAGS_SUBMIT | FLAGS_DENSE | FLAGS_INFO }; /* all that read files */

#define FIELD(name) offsetof(Arguments, name)

static const ToolFlag FLAGS[] = {
    {"server", "ADDRESS", FLAGS_SERVER, TEXT, FIELD(server),
     .help = "tcp://HOST:PORT, ipc://PATH or a connection file; default: $KRYLOVD_SERVER"},
    {"key", "FILE", FLAGS_SERVER, TEXT, FIELD(key),
     .help = "your secret key; default: $KRYLOVD_KEY, or ~/.config/krylovd/key"},
    {"ranks", "N", FLAGS_PRIVATE_DAEMON, OPTION, FIELD(connection), "start a private daemon with N ranks",
     .key = "ranks"},
    {"device", "KIND", FLAGS_PRIVATE_DAEMON, OPTION, FIELD(connection), "auto, gpu or cpu", .key = "device"},
    {"connect-timeout", "SECONDS", FLAGS_SERVER, OPTION, FIELD(connection), "for the daemon's first answer",
     .key = "connect_timeout"},
    {"timeout", "SECONDS", FLAGS_SERVER, OPTION, FIELD(connection), "for each later request", .key = "timeout"},
    {"method", "NAME", FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver), "auto, bicgstab, gmres, fgmres, cg or lu",
     .key = "method"},
    {"pc", "NAME", FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver),
     "auto, direct, amg, cpr, fieldsplit, bilu0, jacobi, none, ...", .key = "pc"},
    {"rtol", "R", FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver), "require |b - Ax| <= R |b|; default: 1e-8",
     .key = "rtol"},
    {"max-iter", "N", FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver), "give up after N iterations",
     .key = "max_iter"},
    {"transpose", NULL, FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver), "solve with the transpose of A",
     .key = "transpose"},
    {"deadline", "SECONDS", FLAGS_SOLVER | FLAGS_SUBMIT, OPTION, FIELD(solver),
     "fail a solve that has not ended by then, waiting included", .key = "deadline"},
    {"set", "KEY=VALUE", FLAGS_SOLVER | FLAGS_SUBMIT | FLAGS_DENSE, PAIRS, FIELD(solver),
     .help = "any solver option; may be repeated"},
    {"block-size", "B", FLAGS_SOLVER | FLAGS_MODEL, INTEGER, FIELD(block_size),
     "rows in a block; default: the file's or the model's", .lowest = 1, .highest = MAX_BLOCK},
    {"block-sizes", "FILE", FLAGS_SOLVER, TEXT, FIELD(block_sizes), .help = "the sizes of vpbjacobi's diagonal blocks"},
    {"coordinates", "FILE", FLAGS_SOLVER, TEXT, FIELD(coordinates),
     .help = "a point for each row or node, for multigrid"},
    {"fields", "FILE", FLAGS_SOLVER, TEXT, FIELD(fields), .help = "each row's field for fieldsplit, from 0"},
    {"row-ranges", "LIST", FLAGS_SOLVER, TEXT, FIELD(row_ranges),
     .help = "the ranks' rows as offsets from 0, such as 0,300,900"},
    {"cpr-weights", "FILE", FLAGS_SOLVE, TEXT, FIELD(cpr_weights),
     .help = "each row's weight in the pressure equations"},
    {"view", NULL, FLAGS_SOLVE, OPTION, FIELD(solver), "show the tree of solvers that ran", .key = "view"},
    {"plot", "FILE.svg", FLAGS_SOLVE, TEXT, FIELD(plot),
     .help = "draw the residual history, the fallbacks and the times"},
    {"guess", "FILE", FLAGS_SOLVE | FLAGS_SUBMIT, TEXT, FIELD(guess), .help = "start from this x"},
    {"pc-matrix", "FILE", FLAGS_SOLVE, TEXT, FIELD(pc_matrix), .help = "build the preconditioner from this matrix"},
    {"symmetric", NULL, FLAGS_READING, SWITCH, FIELD(read.symmetric),
     .help = "a PETSc file's upper triangle is half of a symmetric (SBAIJ) matrix"},
    {"hermitian", NULL, FLAGS_READING, SWITCH, FIELD(read.hermitian), .help = "it is half of a Hermitian matrix"},
    {"triangular", NULL, FLAGS_READING, SWITCH, FIELD(read.triangular), .help = "it is the whole matrix"},
    {"petsc-precision", "KIND", FLAGS_READING, PRECISION, FIELD(read.precision),
     .help = "of the values in PETSc files: single, double or quad"},
    {"output", "X.mtx", FLAGS_SOLVE | FLAGS_FETCH | FLAGS_DENSE, TEXT, FIELD(output),
     "write the result, with every bit", .letter = 'o'},
    {"write-unconverged", NULL, FLAGS_SOLVE | FLAGS_FETCH, SWITCH, FIELD(write_unconverged),
     .help = "without convergence, let -o write the last iterate, marked as such"},
    {"fp32", NULL, FLAGS_DENSE, SWITCH, FIELD(fp32), .help = "compute in single precision"},
    {"alpha", "R", FLAGS_PRODUCT, REAL, FIELD(alpha), .help = "the factor of A B; default: 1"},
    {"add", "FILE", FLAGS_PRODUCT, TEXT, FIELD(addend), .help = "the matrix C"},
    {"beta", "R", FLAGS_PRODUCT, REAL, FIELD(beta), .help = "the factor of C; default: 1"},
    {"dense", NULL, FLAGS_BENCH, SWITCH, FIELD(dense),
     .help = "time LU and the product at N (8192), and least squares (1000000 256)"},
    {"order", "P", FLAGS_BENCH, INTEGER, FIELD(order), "of bench tensor's polynomials; default: 4", .lowest = 1,
     .highest = KD_LARGEST_BASIS - 2},
    {"elements", "N", FLAGS_BENCH, INTEGER, FIELD(elements), "along each side of its box; default: 8", .lowest = 1,
     .highest = 1000},
    {"points", "Q", FLAGS_BENCH, INTEGER, FIELD(points), "Gauss points along each side of an element; default: P + 2",
     .lowest = 1, .highest = KD_LARGEST_BASIS},
    {"assembled", NULL, FLAGS_BENCH, SWITCH, FIELD(assembled),
     .help = "also time the same operator as a sparse matrix"},
    {"model", "NAME", FLAGS_BENCH, TEXT, FIELD(model),
     .help = "generate the system in memory; the operands are its sizes"},
    {"with-coordinates", NULL, FLAGS_BENCH, SWITCH, FIELD(with_coordinates),
     .help = "upload the points of the model elasticity too"},
    {"variant", "OPTIONS", FLAGS_BENCH, LIST, FIELD(variants), .help = "solver options to compare; may be repeated"},
    {"only", "PART", FLAGS_BENCH, TEXT, FIELD(only), .help = "first-solve (from plain arrays to x) or kernels"},
    {"coo", NULL, FLAGS_BENCH, SWITCH, FIELD(coo),
     .help = "send the first solve's entries as shuffled COO with duplicates"},
    {"columns", "N", FLAGS_BENCH, INTEGER, FIELD(columns),
     "add random multiples of b's entries, up to N right-hand sides", .lowest = 1, .highest = 1024},
    {"repeat", "N", FLAGS_BENCH, INTEGER, FIELD(repeat), "timed solves of each variant; default: 3", .lowest = 1,
     .highest = 1000},
    {"seed", "N", FLAGS_MODEL, INTEGER, FIELD(seed), "of the model's random numbers; default: 1", .highest = INT64_MAX},
    {"user", "NAME", FLAGS_KEYGEN, TEXT, FIELD(user), .help = "whose key it is; default: your login name"},
    {"admin", NULL, FLAGS_KEYGEN, SWITCH, FIELD(admin), .help = "mark its line as an administrator's"},
    {"wait", NULL, FLAGS_DRAIN, SWITCH, FIELD(wait), .help = "return only when the daemon has stopped"},
    {"name", "NAME", FLAGS_UPLOAD, TEXT, FIELD(name), .help = "default: the file's name, up to its first dot"},
    {"remove", NULL, FLAGS_FETCH, SWITCH, FIELD(remove), .help = "remove the job, once x has been written"},
    {"job", "NUMBER", FLAGS_REMOVE, INTEGER, FIELD(job), "a job that has ended, with its result", .lowest = 1,
     .highest = INT64_MAX},
    {"json", NULL, FLAGS_REPORT, SWITCH, FIELD(json), .help = "print one JSON object"},
    {"help", NULL, ~0U, SWITCH, FIELD(help), "print this text", .letter = 'h'},
};
enum { FLAG_COUNT = sizeof FLAGS / sizeof *FLAGS, FIRST_LONG_CODE = 256, OPERAND_CODE = 1 };

static const char SEPARATORS[] = " \t\r\n,";

bool options_append(OptionText *options, const char *pairs)
{
    const size_t used = strlen(options->text), capacity = sizeof options->text - used;
    return (size_t)snprintf(options->text + used, capacity, "%s%s", used && *pairs ? " " : "", pairs) < capacity ||
           fail("the options are longer than %d characters", MAX_OPTIONS - 1);
}

const char *options_find(const OptionText *options, const char *key)
{
    static OptionText copy;
    copy = *options;
    const char *found = NULL;
    char *rest;
    for (char *pair = strtok_r(copy.text, SEPARATORS, &rest); pair; pair = strtok_r(NULL, SEPARATORS, &rest))
        if (!strcmp(strsep(&pair, "="), key))
            found = pair;
    return found;
}

bool options_is_true(const OptionText *options, const char *key)
{
    const char *value = options_find(options, key);
    return value &&
           (!strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on") || !strcmp(value, "1"));
}

bool options_transpose(const OptionText *options) { return options_is_true(options, "transpose"); }

static bool add_word(WordList *list, const char *word)
{
    if (list->count == MAX_WORDS)
        return fail("too many arguments, from '%s' on", word);
    list->items[list->count++] = word;
    return true;
}

static bool add_option(OptionText *options, const ToolFlag *flag, const char *value)
{
    if (!*value || strpbrk(value, SEPARATORS))
        return fail("--%s takes one word without commas, not '%s'", flag->name, value);
    char pair[MAX_OPTIONS + 1];
    snprintf(pair, sizeof pair, "%s=%s", flag->key, value);
    return options_append(options, pair);
}

static bool set_integer(int64_t *field, const ToolFlag *flag, const char *value)
{
    return (parse_integer(value, field) && *field >= flag->lowest && *field <= flag->highest) ||
           fail("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", flag->name, flag->lowest,
                flag->highest, value);
}

static bool set_precision(Precision *field, const ToolFlag *flag, const char *value)
{
    *field = !strcasecmp(value, "single")   ? PRECISION_SINGLE
             : !strcasecmp(value, "double") ? PRECISION_DOUBLE
             : !strcasecmp(value, "quad")   ? PRECISION_QUAD
                                            : PRECISION_UNSTATED;
    return *field || fail("--%s takes single, double or quad, not '%s'", flag->name, value);
}

static bool apply_flag(const ToolFlag *flag, const char *value, Arguments *arguments)
{
    void *field = (char *)arguments + flag->offset;
    switch (flag->type) {
    case SWITCH: *(bool *)field = true; break;
    case TEXT: *(const char **)field = value; break;
    case INTEGER: return set_integer(field, flag, value);
    case REAL:
        return (parse_real(value, field) && isfinite(*(double *)field)) ||
               fail("--%s takes a finite number, not '%s'", flag->name, value);
    case LIST: return add_word(field, value);
    case OPTION: return add_option(field, flag, value);
    case PAIRS: return options_append(field, value);
    case PRECISION: return set_precision(field, flag, value);
    }
    return true;
}

static int code_of(const ToolFlag *flag) { return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - FLAGS); }

/* Says why getopt_long has refused `word`. */
static bool refuse_flag(const char *word, unsigned groups)
{
    const char *name = strncmp(word, "--", 2) ? "" : word + 2;
    const size_t length = strcspn(name, "=");
    const ToolFlag *match = NULL;
    for (const ToolFlag *flag = FLAGS; length && flag < FLAGS + FLAG_COUNT; flag++) {
        if (!(flag->groups & groups) || strncmp(flag->name, name, length) != 0)
            continue;
        if (match)
            return fail("'%s' fits several flags, such as --%s and --%s", word, match->name, flag->name);
        match = flag;
    }
    return match ? fail("--%s takes no value", match->name)
                 : fail("this command has no flag '%s'; --help lists its flags", word);
}

static bool apply_code(int code, const char *word, unsigned groups, Arguments *arguments)
{
    if (code == OPERAND_CODE)
        return add_word(&arguments->operands, optarg);
    if (code == ':')
        return fail("%s needs a value", word);
    for (const ToolFlag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++)
        if (flag->groups & groups && code == code_of(flag))
            return apply_flag(flag, flag->argument ? optarg : "true", arguments);
    return refuse_flag(word, groups);
}

bool arguments_parse(int argc, char **argv, unsigned groups, Arguments *arguments)
{
    *arguments = (Arguments){.seed = 1, .repeat = 3, .alpha = 1, .beta = NAN};
    struct option known[FLAG_COUNT + 1] = {0}, *next = known;
    for (const ToolFlag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++)
        if (flag->groups & groups)
            *next++ =
                (struct option){flag->name, flag->argument ? required_argument : no_argument, NULL, code_of(flag)};
    /* Parsing continues after an error, so that a later --json still sets the format of the message. */
    bool ok = true;
    for (int code, word = 1; (code = getopt_long(argc, argv, "-:ho:", known, NULL)) != -1; word = optind)
        if (ok || (code >= FIRST_LONG_CODE && FLAGS[code - FIRST_LONG_CODE].type == SWITCH))
            ok &= apply_code(code, argv[word], groups, arguments);
    while (ok && optind < argc)
        ok = add_word(&arguments->operands, argv[optind++]);
    if (ok && arguments->read.symmetric + arguments->read.hermitian + arguments->read.triangular > 1)
        return fail("give only one of --symmetric, --hermitian and --triangular");
    const char *ranks = options_find(&arguments->connection, "ranks");
    int64_t count;
    if (ok && ranks && (!parse_integer(ranks, &count) || count < 1))
        return fail("--ranks takes a positive whole number, not '%s'; --set ranks=all uses all of a daemon's", ranks);
    if (ok && ranks && arguments->server)
        return fail("--ranks starts a private daemon, so it cannot go with --server; --set ranks=N limits a solve");
    return ok;
}

void arguments_print_flags(FILE *out, unsigned groups)
{
    fputs("\nFlags:\n", out);
    for (const ToolFlag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (!(flag->groups & groups))
            continue;
        char short_form[8] = "", usage[64];
        if (flag->letter)
            snprintf(short_form, sizeof short_form, "-%c, ", flag->letter);
        snprintf(usage, sizeof usage, "%s--%s %s", short_form, flag->name, flag->argument ? flag->argument : "");
        fprintf(out, "  %-26s %s\n", usage, flag->help);
    }
}
