/* The text that a client gives: the options of matrices, solves and connections, and addresses. */
#include "src/system/options.h"
#include "clients/c/settings.h"
#include "proto/keys.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void expect_within_bounds(const Options *options)
{
    for (const Option *option = option_table; option->name; option++) {
        const void *field = (const char *)options + option->offset;
        if (option->type != OPTION_REAL && option->type != OPTION_INT)
            continue;
        const double value = option->type == OPTION_REAL ? *(const double *)field : *(const int *)field;
        EXPECT((value >= option->low && value <= option->high) || (option->choices && value < 0));
    }
}

static void try_solver_options(const char *text)
{
    Options defaults, of_matrix, of_solve;
    Error err = {0};
    EXPECT(options_for_matrix("", &defaults, &err) == STATUS_OK);
    const bool suits_a_solve = options_for_solve(&defaults, text, &of_solve, &err) == STATUS_OK;
    EXPECT(suits_a_solve || *err.message);
    if (options_for_matrix(text, &of_matrix, &err) == STATUS_OK)
        expect_within_bounds(&of_matrix);
    else
        EXPECT(!suits_a_solve && err.status == STATUS_BAD_INPUT);
}

static void try_connection_options(const char *text)
{
    Settings settings;
    Fault fault = {0};
    if (settings_parse(text, &settings, &fault))
        EXPECT(settings.timeout > 0 && settings.silence_timeout > 0 && settings.ranks >= 0 && settings.streams >= 0);
    else
        EXPECT(fault.status == KD__STATUS__INPUT && *fault.message);
}

/* What kd_client_address gives must lead to the same daemon. */
static void try_address(const char *text)
{
    Contact first, second;
    Fault fault;
    char written[CONTACT_BYTES];
    if (!contact_parse(text, &first, &fault))
        return;
    contact_format(&first, written);
    EXPECT(contact_parse(written, &second, &fault));
    EXPECT(strcmp(first.address.host, second.address.host) == 0 && first.address.port == second.address.port);
    EXPECT(first.address.is_ipc == second.address.is_ipc && first.has_key == second.has_key);
    EXPECT(!first.has_key || memcmp(&first.key, &second.key, sizeof first.key) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    try_solver_options(text);
    try_connection_options(text);
    try_address(text);
    free(text);
    return 0;
}
