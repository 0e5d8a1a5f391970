#include "src/server/settings/flag_parser.h"

#include "src/server/settings/flag_table.h"

#include <getopt.h>
#include <string.h>

enum { HELP_COLUMN = 30, HELP_WIDTH = 110, FIRST_ROW_CODE = 256 };

static void print_wrapped(FILE *out, int column, const char *text)
{
    while (*text) {
        const int length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH)
            column = fprintf(out, "\n%*s", HELP_COLUMN, "") - 1;
        column += fprintf(out, " %.*s", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', out);
}

void flags_print_help(FILE *out)
{
    fputs("Usage: [mpirun -np N --bind-to none] krylovd [FLAG]...\n"
          "Solves sparse linear systems for clients, on one GPU or CPU core for each rank.\n\n",
          out);
    for (const Flag *flag = flag_table; flag->name; flag++) {
        char usage[128], help[512];
        snprintf(usage, sizeof usage, "  --%s %s", flag->name, flag->value ? flag->value : "");
        if (flag->default_text)
            snprintf(help, sizeof help, "%s (default %s)", flag->help, flag->default_text);
        print_wrapped(out, fprintf(out, "%-*s", HELP_COLUMN, usage), flag->default_text ? help : flag->help);
    }
    fputs("\nkrylovctl stop, or SIGUSR1, stops it cleanly. krylovctl drain, or SIGUSR2, lets its jobs end first.\n",
          out);
}

/* One of the defaults, the configuration file and the command line. A list in a later one replaces the earlier list. */
typedef struct {
    Flags *flags;
    bool given[MAX_FLAGS];
} FlagSource;

static Status set_flag(FlagSource *source, const Flag *flag, const char *text, Error *err)
{
    void *field = (char *)source->flags + flag->offset;
    if (!source->given[flag - flag_table])
        memset(field, 0, flag->list_bytes);
    source->given[flag - flag_table] = true;
    return flag->read(flag, text, field, err);
}

static Status read_defaults(Flags *flags, Error *err)
{
    *flags = (Flags){.streams = STREAMS_AUTO};
    FlagSource source = {.flags = flags};
    for (const Flag *flag = flag_table; flag->name; flag++)
        if (flag->default_text && set_flag(&source, flag, flag->default_text, err) != STATUS_OK)
            return err->status;
    return STATUS_OK;
}

static Status read_command_line(int argc, char **argv, Flags *flags, Error *err)
{
    struct option known[MAX_FLAGS + 1] = {0};
    FlagSource source = {.flags = flags};
    for (int row = 0; flag_table[row].name; row++)
        known[row] = (struct option){flag_table[row].name, flag_table[row].value ? required_argument : no_argument,
                                     NULL, FIRST_ROW_CODE + row};
    optind = 0; /* resets getopt */
    for (int next = 1; next < argc; next = optind) {
        Error cause;
        const int code = getopt_long(argc, argv, "+:h", known, NULL);
        if (code == 'h') {
            flags->action = ACTION_HELP;
            continue;
        }
        if (code == ':')
            return fail(err, STATUS_BAD_INPUT, "%.63s needs a value", argv[next]);
        if (code < FIRST_ROW_CODE)
            return fail(err, STATUS_BAD_INPUT, "unknown argument '%.63s'; krylovd --help lists the flags", argv[next]);
        const Flag *flag = &flag_table[code - FIRST_ROW_CODE];
        if (set_flag(&source, flag, flag->value ? optarg : "true", &cause) != STATUS_OK)
            return fail(err, cause.status, "--%s%s %.440s", flag->name, *cause.message == '\'' ? ":" : "",
                        cause.message);
    }
    return STATUS_OK;
}

static const Flag *find_setting(const char *name)
{
    for (const Flag *flag = flag_table; flag->name; flag++)
        if (strcmp(flag->name, name) == 0 && flag->read != flag_action && flag->offset != offsetof(Flags, config))
            return flag;
    return NULL;
}

/* Explains shell or INI syntax in a path, which would silently become part of the file's name; or NULL. */
static const char *path_syntax_error(const char *path)
{
    if (*path == '~' || *path == '$')
        return "starts with ~ or $, which only a shell expands; write the whole path";
    if (*path == '"' || *path == '\'')
        return "lacks its closing quote; a # in a path needs double quotes";
    return strstr(path, " ;") || strstr(path, "\t;") ? "has a ; in it, but a comment starts with #" : NULL;
}

static bool read_setting(FlagSource *source, const TextFile *file, char *name, Fault *fault)
{
    char path[2 * PATH_MAX];
    Error cause;
    const char *value = text_split(name), *folder_end = strrchr(file->path, '/');
    const Flag *flag = find_setting(name);
    if (!flag)
        return text_refuse(file, fault,
                           "'%.63s' is not a setting; write 'name = value', with a flag's name less its --", name);
    if (!value && flag->value)
        return text_refuse(file, fault, "%s needs a value: %s = %s", name, name, flag->value);
    if (source->given[flag - flag_table] && !flag->list_bytes)
        return text_refuse(file, fault, "%s is set twice", name);
    if (!value)
        value = "true";
    if (flag->read == flag_path && path_syntax_error(value))
        return text_refuse(file, fault, "%s %s", name, path_syntax_error(value));
    if (flag->read == flag_path && *value && *value != '/' && folder_end) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(folder_end - file->path), file->path, value);
        value = path;
    }
    return set_flag(source, flag, value, &cause) == STATUS_OK || text_refuse(file, fault, "%s %s", name, cause.message);
}

static Status read_configuration(const char *path, Flags *flags, Error *err)
{
    FlagSource source = {.flags = flags};
    TextFile file;
    Fault fault;
    bool ok = text_open(&file, path, &fault);
    for (char *line; ok && (line = text_line(&file));)
        ok = read_setting(&source, &file, line, &fault);
    text_close(&file);
    return ok ? STATUS_OK : fail(err, STATUS_BAD_INPUT, "%.500s", fault.message);
}

static Status check_exposure(const Flags *flags, Error *err)
{
    const bool has_keys = *flags->authorized_keys.text;
    const Address *widest = addresses_widest(&flags->listen);
    if (has_keys && flags->trusted_network)
        return fail(err, STATUS_BAD_INPUT, "--trusted-network admits everyone, so it cannot go with --authorized-keys");
    if (!has_keys && *flags->key.text)
        return fail(err, STATUS_BAD_INPUT, "--key needs --authorized-keys, which says who may connect");
    if (!has_keys && !flags->trusted_network && !address_is_local(widest))
        return fail(
            err, STATUS_BAD_INPUT,
            "listening on %s would let anyone who reaches it use and stop the daemon; add --authorized-keys, or "
            "--trusted-network if that is safe",
            widest->host);
    if (flags->allowed_users.count > 0 && !addresses_have_ipc(&flags->listen) && (has_keys || flags->trusted_network))
        return fail(err, STATUS_BAD_INPUT, "with %s, --allow-user is for ipc, and no --listen names such an address",
                    has_keys ? "--authorized-keys" : "--trusted-network");
    if (*flags->metrics.host && !address_is_local(&flags->metrics) && !flags->public_metrics && !flags->trusted_network)
        return fail(err, STATUS_BAD_INPUT,
                    "metrics on %s would be open to anyone who reaches it; add --public-metrics if that is safe",
                    flags->metrics.host);
    return STATUS_OK;
}

Status flags_parse(int argc, char **argv, Flags *flags, Error *err)
{
    Status rc;
    TRY(read_defaults(flags, err));
    TRY(read_command_line(argc, argv, flags, err));
    if (*flags->config.text) {
        TRY(read_configuration(flags->config.text, flags, err));
        TRY(read_command_line(argc, argv, flags, err)); /* again, since it overrides the file */
    }
    TRY(check_exposure(flags, err));
    if (flags->log_requests == REQUEST_LOG_AUTO) /* a private daemon's log is an in-memory file, and would grow */
        flags->log_requests = flags->stop_on_eof ? REQUEST_LOG_OFF : REQUEST_LOG_ON;
    flags->platform.gpu_ids = flags->gpu_ids.count ? flags->gpu_ids.items : NULL;
    flags->platform.gpu_id_count = flags->gpu_ids.count;
done:
    return rc;
}
