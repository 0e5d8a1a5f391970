#include "kernels/meter.h"

static Usage used;
static Allowance left[MEMORY_KINDS] = {{INT64_MAX / 2, "any machine's size"}, {INT64_MAX / 2, "any GPU's size"}};

Usage meter_read(void) { return used; }

void meter_allow(MemoryKind kind, const Allowance *allowance) { left[kind] = *allowance; }

bool meter_take(MemoryKind kind, int64_t bytes)
{
    if (bytes > left[kind].bytes)
        return false;
    left[kind].bytes -= bytes;
    used.bytes[kind] += bytes;
    return true;
}

void meter_give_back(MemoryKind kind, int64_t bytes)
{
    left[kind].bytes += bytes;
    used.bytes[kind] -= bytes;
}

int64_t meter_left(MemoryKind kind) { return left[kind].bytes; }

const char *meter_limit(MemoryKind kind) { return left[kind].limit; }
