/* The daemon's settings. */
#ifndef SERVER_SETTINGS_FLAGS_H
#define SERVER_SETTINGS_FLAGS_H

#include "proto/keys.h"
#include "src/base/platform.h"
#include "src/server/monitor/log.h"
#include "src/server/settings/addresses.h"
#include "src/server/settings/flag_values.h"
#include "src/server/settings/limits.h"

#include <stdio.h>

enum { MAX_GPU_IDS = 256, MAX_LOCAL_USERS = 256, MAX_STREAMS = 16, STREAMS_AUTO = -1, MAX_RANKS = 4096 };

typedef enum { ACTION_SERVE, ACTION_HELP, ACTION_VERSION, ACTION_LIST_OPTIONS } Action;

typedef struct {
    int items[MAX_GPU_IDS];
    int count;
} GpuIds;

typedef struct {
    char items[MAX_LOCAL_USERS][USER_NAME_BYTES];
    int count;
} UserNames;

typedef enum { REQUEST_LOG_AUTO, REQUEST_LOG_ON, REQUEST_LOG_OFF } RequestLog;

typedef struct {
    Action action;
    AddressList listen;
    bool trusted_network, stop_on_eof;
    int ranks, streams;
    PlatformOptions platform;
    GpuIds gpu_ids;
    FlagPath config, authorized_keys, key, connection_file;
    UserNames allowed_users;
    Address advertise, metrics; /* the host is empty if the flag is not given */
    bool public_metrics;
    LogFormat log_format;
    RequestLog log_requests;
    Limits limits;
    FlagPath state_dir;
} Flags;

#endif
