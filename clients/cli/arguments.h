/* The command line. Each flag is declared once, for the parser and for --help. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "clients/cli/console.h"
#include "clients/cli/formats/read_options.h"

#include <stdio.h>

/* A command takes the flags of some of these groups. */
enum {
    FLAGS_REPORT = 1 << 0,
    FLAGS_SERVER = 1 << 1,
    FLAGS_PRIVATE_DAEMON = 1 << 2,
    FLAGS_SOLVER = 1 << 3,
    FLAGS_SOLVE = 1 << 4,
    FLAGS_BENCH = 1 << 5,
    FLAGS_MODEL = 1 << 6,
    FLAGS_DENSE = 1 << 7,
    FLAGS_PRODUCT = 1 << 8,
    FLAGS_KEYGEN = 1 << 9,
    FLAGS_DRAIN = 1 << 10,
    FLAGS_UPLOAD = 1 << 11,
    FLAGS_SUBMIT = 1 << 12,
    FLAGS_FETCH = 1 << 13,
    FLAGS_REMOVE = 1 << 14,
    FLAGS_INFO = 1 << 15,
};

enum { MAX_WORDS = 64, MAX_OPTIONS = 4096 };

typedef struct {
    const char *items[MAX_WORDS];
    int count;
} WordList;

/* key=value pairs, as the library takes them. */
typedef struct {
    char text[MAX_OPTIONS];
} OptionText;

typedef struct {
    WordList operands, variants;
    OptionText connection, solver;
    ReadOptions read;
    const char *name, *server, *output, *guess, *cpr_weights, *pc_matrix, *block_sizes, *fields, *coordinates,
        *row_ranges, *model, *addend;
    const char *key, *user, *only, *plot;
    int64_t order, elements, points; /* 0 for the defaults */
    bool assembled, coo, with_coordinates;
    int64_t job, block_size, seed, repeat, columns;
    double alpha, beta; /* beta is NaN unless it is given */
    bool dense, fp32, remove, json, help, admin, wait, write_unconverged;
} Arguments;

/* `argv[0]` is the command's name. */
bool arguments_parse(int argc, char **argv, unsigned groups, Arguments *arguments);
void arguments_print_flags(FILE *out, unsigned groups);

bool options_append(OptionText *options, const char *pairs);

/* The last value of `key`, or NULL. The next call overwrites it. */
const char *options_find(const OptionText *options, const char *key);
bool options_is_true(const OptionText *options, const char *key);
bool options_transpose(const OptionText *options);

#endif
