#include "src/server/flags.h"

#include "src/server/listener.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ADDRESS "tcp://127.0.0.1:5795"

void flags_print_help(FILE *out)
{
    fputs("Usage: [mpirun -np N --bind-to none] krylovd [FLAG]...\n"
          "Solves sparse linear systems for clients, on one GPU or CPU core for each rank.\n\n"
          "  --listen ADDRESS        tcp://HOST:PORT or ipc://PATH; may be repeated; port 0 takes a free one\n"
          "                          (default " DEFAULT_ADDRESS ")\n"
          "  --trusted-network       allow an address beyond loopback: whoever reaches it may use and stop the daemon\n"
          "  --device auto|gpu|cpu   auto falls back to the CPU, and says so; gpu without a GPU is an error\n"
          "  --gpu-ids LIST          the visible GPUs that a host's ranks take in turn, such as 0,2\n"
          "  --gpu-start eager|lazy  start the GPU now (default), or with its first matrix\n"
          "  --streams N             each rank's own ports for bulk data; 0 sends all of it through rank 0\n"
          "                          (default: enough for four in all, and at least one)\n"
          "  --stop-on-eof           stop when standard input ends\n"
          "  --list-options          print the options of matrices and solves\n"
          "  --version, --help\n\n"
          "krylovctl stop, or SIGUSR1, stops it cleanly.\n",
          out);
}

static bool read_number(const char **text, long most, int *number)
{
    char *end;
    const long value = strtol(*text, &end, 10);
    const bool valid = isdigit((unsigned char)**text) && value <= most;
    *text = end;
    *number = (int)value;
    return valid;
}

static Status set_gpu_ids(Flags *flags, const char *text, Error *err)
{
    PlatformOptions *platform = &flags->platform;
    platform->gpu_ids = flags->gpu_ids;
    platform->gpu_id_count = 0;
    for (const char *at = text; platform->gpu_id_count < MOST_GPU_IDS; at++) {
        if (!read_number(&at, INT_MAX, &flags->gpu_ids[platform->gpu_id_count++]) || (*at && *at != ','))
            break;
        if (!*at)
            return STATUS_OK;
    }
    return fail(err, STATUS_BAD_INPUT, "--gpu-ids takes up to %d numbers between commas, such as 0,2, not '%.63s'",
                MOST_GPU_IDS, text);
}

static Status set_streams(Flags *flags, const char *text, Error *err)
{
    const char *at = text;
    if (read_number(&at, MOST_STREAMS, &flags->streams) && !*at)
        return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT, "--streams takes a number from 0 to %d, not '%.63s'", MOST_STREAMS, text);
}

static Status set_device(Flags *flags, const char *text, Error *err)
{
    static const char *const words[] = {[DEVICE_AUTO] = "auto", [DEVICE_GPU] = "gpu", [DEVICE_CPU] = "cpu"};
    for (flags->platform.device = 0; flags->platform.device <= DEVICE_CPU; flags->platform.device++)
        if (strcmp(text, words[flags->platform.device]) == 0)
            return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT, "--device takes auto, gpu or cpu, not '%.63s'", text);
}

static Status set_gpu_start(Flags *flags, const char *text, Error *err)
{
    const bool lazy = strcmp(text, "lazy") == 0;
    if (!lazy && strcmp(text, "eager") != 0)
        return fail(err, STATUS_BAD_INPUT, "--gpu-start takes eager or lazy, not '%.63s'", text);
    flags->platform.start = lazy ? GPU_START_LAZY : GPU_START_EAGER;
    return STATUS_OK;
}

static Status add_address(Flags *flags, const char *text, Error *err)
{
    Fault fault;
    if (flags->address_count == MOST_ADDRESSES)
        return fail(err, STATUS_BAD_INPUT, "--listen may be given at most %d times", MOST_ADDRESSES);
    if (!address_parse(text, &flags->addresses[flags->address_count++], &fault))
        return fail(err, STATUS_BAD_INPUT, "--listen: %.400s", fault.message);
    return STATUS_OK;
}

static Status set_flag(Flags *flags, int letter, const char *typed, Error *err)
{
    switch (letter) {
    case 'l': return add_address(flags, optarg, err);
    case 'd': return set_device(flags, optarg, err);
    case 'i': return set_gpu_ids(flags, optarg, err);
    case 'g': return set_gpu_start(flags, optarg, err);
    case 's': return set_streams(flags, optarg, err);
    case 't': flags->trusted_network = true; break;
    case 'e': flags->stop_on_eof = true; break;
    case 'o': flags->action = ACTION_LIST_OPTIONS; break;
    case 'v': flags->action = ACTION_VERSION; break;
    case 'h': flags->action = ACTION_HELP; break;
    case ':': return fail(err, STATUS_BAD_INPUT, "%.63s needs a value", typed);
    default: return fail(err, STATUS_BAD_INPUT, "unknown argument '%.63s'; krylovd --help lists the flags", typed);
    }
    return STATUS_OK;
}

Status flags_parse(int argc, char **argv, Flags *flags, Error *err)
{
    static const struct option known[] = {{"listen", required_argument, NULL, 'l'},
                                          {"device", required_argument, NULL, 'd'},
                                          {"gpu-ids", required_argument, NULL, 'i'},
                                          {"gpu-start", required_argument, NULL, 'g'},
                                          {"streams", required_argument, NULL, 's'},
                                          {"trusted-network", no_argument, NULL, 't'},
                                          {"stop-on-eof", no_argument, NULL, 'e'},
                                          {"list-options", no_argument, NULL, 'o'},
                                          {"version", no_argument, NULL, 'v'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    Status rc = STATUS_OK;
    *flags = (Flags){.streams = STREAMS_AUTO};
    while (optind < argc) {
        const char *typed = argv[optind];
        TRY(set_flag(flags, getopt_long(argc, argv, "+:h", known, NULL), typed, err));
    }
    if (flags->address_count == 0)
        TRY(add_address(flags, DEFAULT_ADDRESS, err));
    for (int i = 0; i < flags->address_count; i++)
        if (!flags->trusted_network && !listener_is_local(&flags->addresses[i]))
            TRY(fail(err, STATUS_BAD_INPUT,
                     "listening on %s would let anyone who reaches it use and stop the daemon; add --trusted-network "
                     "if that is safe",
                     flags->addresses[i].host));
done:
    return rc;
}
