#include "src/base/option_table.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int choice_position(const char *choices, const char *word)
{
    for (int position = 0; choices && *choices; position++) {
        const size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncasecmp(choices, word, length) == 0)
            return position;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

int edit_distance(const char *known, const char *typed)
{
    const size_t length = strnlen(typed, OPTION_NAME_CAPACITY - 1);
    int cost[OPTION_NAME_CAPACITY];
    for (size_t j = 0; j <= length; j++)
        cost[j] = (int)j;
    for (; *known; known++) {
        int diagonal = cost[0]++;
        for (size_t j = 1; j <= length; j++) {
            const int replace = diagonal + (*known != typed[j - 1]);
            const int skip = 1 + (cost[j] < cost[j - 1] ? cost[j] : cost[j - 1]);
            diagonal = cost[j];
            cost[j] = replace < skip ? replace : skip;
        }
    }
    return cost[length];
}

static void describe_values(const Option *option, char *text, size_t size)
{
    const char *words = option->type == OPTION_BOOL ? "true|false" : option->choices ? option->choices : "";
    size_t at = 0;
    for (; *words && at + 2 < size; words++)
        at += (size_t)(*words == '|' ? sprintf(text + at, ", ") : sprintf(text + at, "%c", *words));
    if (option->type == OPTION_INT || option->type == OPTION_REAL)
        snprintf(text + at, size - at, "%sa %snumber from %.10g to %.10g", at ? " or " : "",
                 option->type == OPTION_INT ? "whole " : "", option->low, option->high);
}

/* Also with Fortran's exponent, as in 1d-8. NaN for anything but a number. */
static double read_number(const char *text)
{
    char respelled[64], *end;
    const size_t letter = strspn(text, "+-.0123456789");
    if ((text[letter] == 'd' || text[letter] == 'D') && strlen(text) < sizeof respelled) {
        snprintf(respelled, sizeof respelled, "%.*se%s", (int)letter, text, text + letter + 1);
        text = respelled;
    }
    const double number = strtod(text, &end);
    return end != text && !*end ? number : NAN;
}

static bool parse_value(const Option *option, const char *text, void *field)
{
    const int word =
        choice_position(option->type == OPTION_BOOL ? "false|true|no|yes|off|on|0|1" : option->choices, text);
    const double number = read_number(text);
    const bool in_range = number >= option->low && number <= option->high;
    if (option->type == OPTION_BOOL && word >= 0)
        *(bool *)field = word % 2;
    else if (option->type == OPTION_CHOICE && word >= 0)
        *(int *)field = word;
    else if (option->type == OPTION_INT && word >= 0)
        *(int *)field = -1 - word;
    else if (option->type == OPTION_INT && in_range && number == floor(number))
        *(int *)field = (int)number;
    else if (option->type == OPTION_REAL && word >= 0)
        *(double *)field = -1 - word;
    else if (option->type == OPTION_REAL && in_range)
        *(double *)field = number;
    else
        return false;
    return true;
}

const Option *option_find(const Option *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

size_t option_size(const Option *option)
{
    return option->type == OPTION_REAL ? sizeof(double) : option->type == OPTION_BOOL ? sizeof(bool) : sizeof(int);
}

Status option_store(const Option *option, const char *key, const char *text, void *field, Error *err)
{
    if (parse_value(option, text, field))
        return STATUS_OK;
    char allowed[256];
    describe_values(option, allowed, sizeof allowed);
    return fail(err, STATUS_BAD_INPUT, "option %s cannot be '%.63s'; it takes %s", key, text, allowed);
}

void options_set_defaults(const Option *table, void *values)
{
    for (const Option *option = table; option->name; option++) {
        const bool valid = parse_value(option, option->default_text, (char *)values + option->offset);
        assert(valid);
        (void)valid;
    }
}

Status options_parse(const char *text, Status (*set)(void *values, const char *key, const char *value, Error *),
                     void *values, Error *err)
{
    static const char separators[] = " \t\r\n,";
    Status rc = STATUS_OK;
    char *copy = strdup(text ? text : ""), *rest;
    if (!copy)
        return fail(err, STATUS_NO_MEMORY, "out of host memory while reading options");
    for (char *pair = strtok_r(copy, separators, &rest); pair; pair = strtok_r(NULL, separators, &rest)) {
        char *equals = strchr(pair, '=');
        if (!equals)
            TRY(fail(err, STATUS_BAD_INPUT, "option '%.63s' has no value; write key=value, without spaces", pair));
        *equals = '\0';
        TRY(set(values, pair, equals + 1, err));
    }
done:
    free(copy);
    return rc;
}

bool options_changed(const Option *table, const char *prefix, const void *values)
{
    for (const Option *option = table; option->name; option++) {
        if (strncmp(option->name, prefix, strlen(prefix)) != 0)
            continue;
        union {
            double real;
            int integer;
            bool flag;
        } default_value = {0};
        parse_value(option, option->default_text, &default_value);
        if (memcmp(&default_value, (const char *)values + option->offset, option_size(option)) != 0)
            return true;
    }
    return false;
}

void options_print(const Option *table, FILE *out)
{
    fputs("| Option | Default | Values | Meaning |\n|---|---|---|---|\n", out);
    for (const Option *option = table; option->name; option++) {
        char allowed[256];
        describe_values(option, allowed, sizeof allowed);
        fprintf(out, "| `%s` | %s | %s | %s |\n", option->name, option->default_text, allowed, option->help);
    }
}
