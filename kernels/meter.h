/* Counts the memory that this process's arenas and staging areas hold, and stops them at a limit. For one thread. */
#ifndef KERNELS_METER_H
#define KERNELS_METER_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { MEMORY_HOST, MEMORY_GPU, MEMORY_KINDS } MemoryKind;

typedef struct {
    int64_t bytes[MEMORY_KINDS];
} Usage;

/* How much more may be taken, and the limit behind that, in words. */
typedef struct {
    int64_t bytes;
    char limit[96];
} Allowance;

Usage meter_read(void);

/* Holds from now on; until the first call there is no limit. */
void meter_allow(MemoryKind kind, const Allowance *allowance);

/* Limits on host memory that other processes draw on too. Until the next call, what is taken or given back also changes
 * each counter that is not NULL, which may not pass the `bytes` of its ceiling. */
enum { SHARED_LIMITS = 2 };
typedef struct {
    _Atomic int64_t *counters[SHARED_LIMITS];
    Allowance ceilings[SHARED_LIMITS];
} SharedLimits;
void meter_share(const SharedLimits *limits);

/* False, with nothing counted, if that would pass the limit. */
bool meter_take(MemoryKind kind, int64_t bytes);
void meter_give_back(MemoryKind kind, int64_t bytes);

int64_t meter_left(MemoryKind kind);

/* The limit that the last refusal would have passed. */
const char *meter_limit(MemoryKind kind);

static inline const char *memory_name(MemoryKind kind) { return kind == MEMORY_GPU ? "GPU" : "host"; }

#endif
