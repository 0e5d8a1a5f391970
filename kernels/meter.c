#include "kernels/meter.h"

#include <stdatomic.h>
#include <stddef.h>

static Usage used;
static Allowance left[MEMORY_KINDS] = {{INT64_MAX / 2, "any machine's size"}, {INT64_MAX / 2, "any GPU's size"}};
static SharedLimits shared;
static const char *passed[MEMORY_KINDS] = {left[MEMORY_HOST].limit, left[MEMORY_GPU].limit};

Usage meter_read(void) { return used; }

void meter_allow(MemoryKind kind, const Allowance *allowance) { left[kind] = *allowance; }

void meter_share(const SharedLimits *limits) { shared = *limits; }

/* Returns a ceiling that has been passed, or NULL. */
static const Allowance *add_to_shared(MemoryKind kind, int64_t bytes)
{
    const Allowance *ceiling = NULL;
    for (int k = 0; kind == MEMORY_HOST && k < SHARED_LIMITS; k++)
        if (shared.counters[k] && atomic_fetch_add(shared.counters[k], bytes) + bytes > shared.ceilings[k].bytes)
            ceiling = &shared.ceilings[k];
    return ceiling;
}

bool meter_take(MemoryKind kind, int64_t bytes)
{
    passed[kind] = left[kind].limit;
    if (bytes > left[kind].bytes)
        return false;
    const Allowance *ceiling = add_to_shared(kind, bytes);
    if (ceiling && bytes > 0) {
        passed[kind] = ceiling->limit;
        add_to_shared(kind, -bytes);
        return false;
    }
    left[kind].bytes -= bytes;
    used.bytes[kind] += bytes;
    return true;
}

void meter_give_back(MemoryKind kind, int64_t bytes)
{
    add_to_shared(kind, -bytes);
    left[kind].bytes += bytes;
    used.bytes[kind] -= bytes;
}

int64_t meter_left(MemoryKind kind) { return left[kind].bytes; }

const char *meter_limit(MemoryKind kind) { return passed[kind]; }
