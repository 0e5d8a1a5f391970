#include "clients/c/settings.h"

#include "proto/options_text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 4096 };

/* In the C locale, whichever the program has chosen; NaN for anything but a number. */
static double read_number(char *text)
{
    char *letter = text + strspn(text, "+-.0123456789");
    const char typed = *letter;
    char *end = NULL;
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return NAN;
    if (typed == 'd' || typed == 'D') /* Fortran's exponent */
        *letter = 'e';
    const double number = strtod_l(text, &end, plain);
    *letter = typed;
    freelocale(plain);
    return end != text && !*end ? number : NAN;
}

static bool set_seconds(const char *name, char *text, double *seconds, Fault *fault)
{
    *seconds = read_number(text);
    return *seconds > 0 ||
           refuse(fault, INPUT, "option %s takes a positive number of seconds, not '%.63s'", name, text);
}

static bool set_count(const char *name, char *text, int *count, Fault *fault)
{
    const double number = read_number(text);
    if (!(number >= 0 && number <= MAX_RANKS) || number != (int)number)
        return refuse(fault, INPUT, "option %s takes a whole number up to %d, not '%.63s'", name, MAX_RANKS, text);
    *count = (int)number;
    return true;
}

static bool set_device(const char *text, const char **device, Fault *fault)
{
    *device = strcasecmp(text, "gpu") == 0 ? "gpu" : strcasecmp(text, "cpu") == 0 ? "cpu" : NULL;
    return *device || strcasecmp(text, "auto") == 0 ||
           refuse(fault, INPUT, "option device takes auto, gpu or cpu, not '%.63s'", text);
}

static bool set(char *name, Settings *settings, Fault *fault)
{
    char *text = strchr(name, '=');
    if (!text)
        return refuse(fault, INPUT, "option '%.63s' has no value; write key=value, without spaces", name);
    *text++ = '\0';
    if (strcmp(name, "connect_timeout") == 0)
        return set_seconds(name, text, &settings->connect_timeout, fault);
    if (strcmp(name, "timeout") == 0)
        return set_seconds(name, text, &settings->timeout, fault);
    if (strcmp(name, "silence_timeout") == 0)
        return set_seconds(name, text, &settings->silence_timeout, fault);
    if (strcmp(name, "group_timeout") == 0)
        return set_seconds(name, text, &settings->group_timeout, fault);
    if (strcmp(name, "ranks") == 0)
        return set_count(name, text, &settings->ranks, fault);
    if (strcmp(name, "streams") == 0)
        return set_count(name, text, &settings->streams, fault);
    if (strcmp(name, "copy_threads") == 0)
        return set_count(name, text, &settings->copy_threads, fault);
    if (strcmp(name, "key") == 0)
        return snprintf(settings->key, sizeof settings->key, "%s", text) < PATH_MAX ||
               refuse(fault, INPUT, "the path of the key is too long");
    if (strcmp(name, "device") == 0)
        return set_device(text, &settings->device, fault);
    return refuse(fault, INPUT,
                  "unknown option '%.63s'; a connection takes connect_timeout, timeout, silence_timeout, "
                  "group_timeout, streams, copy_threads, key, ranks and device, and the solver's options go with a "
                  "matrix or a solve",
                  name);
}

bool settings_parse(const char *options, Settings *settings, Fault *fault)
{
    *settings = (Settings){
        .timeout = INFINITY, .silence_timeout = 10, .group_timeout = 60, .streams = INT_MAX, .copy_threads = 8};
    char *copy = strdup(options ? options : ""), *rest;
    if (!copy)
        return refuse(fault, MEMORY, "out of memory while reading options");
    bool valid = true;
    for (char *pair = strtok_r(copy, OPTION_SEPARATORS, &rest); pair && valid;
         pair = strtok_r(NULL, OPTION_SEPARATORS, &rest))
        valid = set(pair, settings, fault);
    free(copy);
    return valid;
}
