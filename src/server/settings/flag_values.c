#include "src/server/settings/flag_values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int position_among(const char *words, const char *word)
{
    for (int position = 0; *words; position++) {
        const size_t length = strcspn(words, "|");
        if (length == strlen(word) && strncmp(words, word, length) == 0)
            return position;
        words += length + (words[length] == '|');
    }
    return -1;
}

Status flag_switch(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    const int position = position_among("false|true|no|yes|off|on|0|1", text);
    if (position < 0)
        return fail(err, STATUS_BAD_INPUT, "takes true or false, not '%.63s'", text);
    *(bool *)field = position % 2;
    return STATUS_OK;
}

Status flag_choice(const Flag *flag, const char *text, void *field, Error *err)
{
    const int position = position_among(flag->value, text);
    if (position >= 0) {
        *(int *)field = position + (int)flag->low;
        return STATUS_OK;
    }
    char words[256];
    const char *last_bar = strrchr(flag->value, '|');
    size_t at = 0;
    for (const char *letter = flag->value; *letter && at + sizeof " or " < sizeof words; letter++)
        at += (size_t)(*letter == '|' ? sprintf(words + at, "%s", letter == last_bar ? " or " : ", ")
                                      : sprintf(words + at, "%c", *letter));
    return fail(err, STATUS_BAD_INPUT, "takes %s, not '%.63s'", words, text);
}

bool read_whole_number(const char **text, int64_t *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

Status flag_count(const Flag *flag, const char *text, void *field, Error *err)
{
    const char *at = text;
    int64_t *count = field;
    if (read_whole_number(&at, count) && !*at && *count >= flag->low && *count <= flag->high)
        return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT, "takes a number from %" PRId64 " to %" PRId64 ", not '%.63s'", flag->low,
                flag->high, text);
}

Status flag_int(const Flag *flag, const char *text, void *field, Error *err)
{
    int64_t count;
    if (flag_count(flag, text, &count, err) != STATUS_OK)
        return err->status;
    *(int *)field = (int)count;
    return STATUS_OK;
}

/* A plain decimal number, or NaN. */
static double read_amount(const char *text, const char **unit)
{
    char *end;
    const size_t length = strspn(text, "0123456789.");
    const double amount = strtod(text, &end);
    *unit = end + strspn(end, " ");
    return length > 0 && end == text + length ? amount : NAN;
}

Status flag_bytes(const Flag *flag, const char *text, void *field, Error *err)
{
    static const char prefixes[] = "KMGT";
    const char *unit;
    double bytes = read_amount(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes *= (double)(INT64_C(1) << 10 * (prefix - prefixes + 1));
        unit += 1 + (unit[1] == 'i');
    }
    if (isnan(bytes) || (*unit && strcasecmp(unit, "B") != 0))
        return fail(err, STATUS_BAD_INPUT, "takes a size such as 4096, 512M or 1.5G, not '%.63s'", text);
    const int64_t max_bytes = flag->high ? flag->high : INT64_C(1) << 62;
    if (bytes < (double)flag->low || bytes > (double)max_bytes)
        return fail(err, STATUS_BAD_INPUT, "takes from %" PRId64 " to %" PRId64 " bytes, not '%.63s'", flag->low,
                    max_bytes, text);
    *(int64_t *)field = (int64_t)bytes;
    return STATUS_OK;
}

Status flag_seconds(const Flag *flag, const char *text, void *field, Error *err)
{
    static const double unit_seconds[] = {1, 60, 3600, 86400};
    (void)flag;
    const char *unit;
    const double amount = read_amount(text, &unit);
    const int position = *unit ? position_among("s|m|h|d", unit) : 0;
    if (!isfinite(amount) || position < 0)
        return fail(err, STATUS_BAD_INPUT, "takes a time such as 90s, 15m, 2h or 7d, not '%.63s'", text);
    *(double *)field = amount * unit_seconds[position];
    return STATUS_OK;
}

Status flag_path(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    FlagPath *path = field;
    if (!*text || snprintf(path->text, sizeof path->text, "%s", text) >= PATH_MAX)
        return fail(err, STATUS_BAD_INPUT, "takes a path of 1 to %d bytes", PATH_MAX - 1);
    return STATUS_OK;
}
