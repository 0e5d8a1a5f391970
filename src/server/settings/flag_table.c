#include "src/server/settings/flag_table.h"

#include "proto/wire.h"

#include <string.h>

static Status flag_addresses(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    Fault fault;
    AddressList *list = field;
    if (list->count == MAX_ADDRESSES)
        return fail(err, STATUS_BAD_INPUT, "may be given at most %d times", MAX_ADDRESSES);
    if (!address_parse(text, &list->items[list->count++], &fault))
        return fail(err, STATUS_BAD_INPUT, "%.400s", fault.message);
    return STATUS_OK;
}

static Status flag_gpu_ids(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    GpuIds *ids = field;
    ids->count = 0;
    for (const char *at = text; ids->count < MAX_GPU_IDS; at++) {
        int64_t id;
        if (!read_whole_number(&at, &id) || id > INT_MAX || (*at && *at != ','))
            break;
        ids->items[ids->count++] = (int)id;
        if (!*at)
            return STATUS_OK;
    }
    return fail(err, STATUS_BAD_INPUT, "takes up to %d numbers between commas, such as 0,2, not '%.63s'", MAX_GPU_IDS,
                text);
}

static Status flag_users(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    UserNames *names = field;
    if (names->count == MAX_LOCAL_USERS)
        return fail(err, STATUS_BAD_INPUT, "may be given at most %d times", MAX_LOCAL_USERS);
    if (!*text || snprintf(names->items[names->count++], USER_NAME_BYTES, "%s", text) >= USER_NAME_BYTES)
        return fail(err, STATUS_BAD_INPUT, "takes a login name or a user id, not '%.63s'", text);
    return STATUS_OK;
}

static bool parse_tcp_address(const char *before, const char *text, const char *after, Address *address)
{
    Fault ignored;
    char whole[ADDRESS_BYTES];
    return snprintf(whole, sizeof whole, "%s%s%s", before, text, after) < ADDRESS_BYTES &&
           address_parse(whole, address, &ignored) && !address->is_ipc;
}

static Status flag_host(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    if (*text != '*' && parse_tcp_address("", text, ":0", field))
        return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT, "takes a host's name or address without a port, not '%.63s'", text);
}

static Status flag_port(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)flag;
    if (parse_tcp_address(strchr(text, ':') ? "" : "127.0.0.1:", text, "", field))
        return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT, "takes PORT or HOST:PORT, not '%.63s'", text);
}

Status flag_action(const Flag *flag, const char *text, void *field, Error *err)
{
    (void)text, (void)err;
    *(Action *)field = (Action)flag->low;
    return STATUS_OK;
}

#define AT(field) .offset = offsetof(Flags, field)

const Flag flag_table[MAX_FLAGS + 1] = {
    {"listen", "ADDRESS", flag_addresses, AT(listen),
     "tcp://HOST:PORT or ipc://PATH; may be repeated; port 0 takes a free one", DEFAULT_ADDRESS,
     .list_bytes = sizeof(AddressList)},
    {"trusted-network", NULL, flag_switch, AT(trusted_network),
     "admit everyone over TCP, also beyond loopback: whoever reaches the daemon may use and stop it"},
    {"authorized-keys", "FILE", flag_path, AT(authorized_keys),
     "encrypt TCP, and admit only the keys in this file; changes to it count within two seconds"},
    {"key", "FILE", flag_path, AT(key),
     "the daemon's secret key, from krylovctl keygen (default: a new one at each start)"},
    {"allow-user", "NAME", flag_users, AT(allowed_users),
     "admit this user of the host, or user id, besides the daemon's own; may be repeated",
     .list_bytes = sizeof(UserNames)},
    {"connection-file", "FILE", flag_path, AT(connection_file),
     "once ready, write the address and the public key here, for KRYLOVD_SERVER"},
    {"advertise", "HOST", flag_host, AT(advertise), "the host to name in the connection file"},

    {"ranks", "N", flag_int, AT(ranks), "start N ranks on this host, through the launcher of this build's MPI",
     .low = 1, .high = MAX_RANKS},
    {"device", "auto|gpu|cpu", flag_choice, AT(platform.device),
     "auto falls back to the CPU, and says so; gpu without a GPU is an error"},
    {"gpu-ids", "LIST", flag_gpu_ids, AT(gpu_ids), "the visible GPUs that a host's ranks take in turn, such as 0,2"},
    {"gpu-start", "eager|lazy", flag_choice, AT(platform.start),
     "start the GPU now (default), or with its first matrix", .low = GPU_START_EAGER},
    {"gpu-aware-mpi", "auto|on|off", flag_choice, AT(platform.gpu_aware_mpi),
     "hand MPI the GPU's memory; off sends halos through the host; auto is on where MPI says at run time that it can",
     "auto"},
    {"nccl", "auto|on|off", flag_choice, AT(platform.nccl),
     "iterate through NCCL or RCCL; auto is on where that library is found and each rank has a GPU of its own", "auto"},
    {"streams", "N", flag_int, AT(streams),
     "each rank's own ports for bulk data; 0 sends all of it through rank 0 (default: enough for four in all, and at "
     "least one)",
     .high = MAX_STREAMS},

    {"state-dir", "PATH", flag_path, AT(state_dir),
     "where kept matrices, detached jobs and their results outlast the daemon"},
    {"max-device-memory", "BYTES", flag_bytes, AT(limits.total.memory[MEMORY_GPU]),
     "on each rank's GPU (default: all of it)"},
    {"user-device-memory", "BYTES", flag_bytes, AT(limits.user.memory[MEMORY_GPU]), "the same for each user"},
    {"max-host-memory", "BYTES", flag_bytes, AT(limits.total.memory[MEMORY_HOST]),
     "on each host (default: 90% of its memory, or of its container's)"},
    {"user-host-memory", "BYTES", flag_bytes, AT(limits.user.memory[MEMORY_HOST]), "the same for each user"},
    {"max-matrices", "N", flag_count, AT(limits.total.counts[COUNT_MATRICES]), "resident at once", .high = INT32_MAX},
    {"user-matrices", "N", flag_count, AT(limits.user.counts[COUNT_MATRICES]), "the same for each user",
     .high = INT32_MAX},
    {"max-queue", "N", flag_count, AT(limits.total.counts[COUNT_REQUESTS]),
     "jobs that have not ended, attached or detached", "10000", .high = INT32_MAX},
    {"user-queue", "N", flag_count, AT(limits.user.counts[COUNT_REQUESTS]), "the same for each user",
     .high = INT32_MAX},
    {"max-stored", "N", flag_count, AT(limits.total.counts[COUNT_STORED]), "kept matrices, detached jobs and results",
     "100000", .high = INT32_MAX},
    {"user-stored", "N", flag_count, AT(limits.user.counts[COUNT_STORED]), "the same for each user", .high = INT32_MAX},
    {"max-stored-size", "BYTES", flag_bytes, AT(limits.total.counts[COUNT_STORED_BYTES]), "of their arrays"},
    {"user-stored-size", "BYTES", flag_bytes, AT(limits.user.counts[COUNT_STORED_BYTES]), "the same for each user"},
    {"max-header-size", "BYTES", flag_bytes, AT(limits.header_bytes), "of a request", "1M", .low = 8 << 10,
     .high = WIRE_HEADER_BYTES},
    {"max-chunk-size", "BYTES", flag_bytes, AT(limits.chunk_bytes), "of a message's payload", "4M", .low = 4 << 10,
     .high = WIRE_CHUNK_BYTES},
    {"max-job-time", "TIME", flag_seconds, AT(limits.job_seconds), "for which one job may hold the ranks"},
    {"lease", "TIME", flag_seconds, AT(limits.lease_seconds),
     "after which a client that is frozen or cut off loses its matrices; 0 means never", "1d"},
    {"rank-timeout", "TIME", flag_seconds, AT(limits.rank_seconds),
     "after which a frozen rank fails the waiting jobs; 0 means never", "10s"},

    {"metrics", "[HOST:]PORT", flag_port, AT(metrics), "serve /metrics and /healthz over HTTP, by default on loopback"},
    {"public-metrics", NULL, flag_switch, AT(public_metrics), "allow that beyond loopback, for anyone to read"},
    {"log-format", "text|json", flag_choice, AT(log_format), "of the log, on standard error", "text"},
    {"log-requests", "auto|on|off", flag_choice, AT(log_requests),
     "log a line for each request; auto is off only with --stop-on-eof", "auto"},
    {"config", "FILE", flag_path, AT(config),
     "read flags from lines of 'name = value'; the command line overrides them"},
    {"stop-on-eof", NULL, flag_switch, AT(stop_on_eof), "stop when standard input ends"},
    {"list-options", NULL, flag_action, AT(action), "print the options of matrices and solves",
     .low = ACTION_LIST_OPTIONS},
    {"version", NULL, flag_action, AT(action), "print the version", .low = ACTION_VERSION},
    {"help", NULL, flag_action, AT(action), "print this", .low = ACTION_HELP},
};
