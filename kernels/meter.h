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

/* False, with nothing counted, if that would pass the limit. */
bool meter_take(MemoryKind kind, int64_t bytes);
void meter_give_back(MemoryKind kind, int64_t bytes);

int64_t meter_left(MemoryKind kind);
const char *meter_limit(MemoryKind kind);

static inline const char *memory_name(MemoryKind kind) { return kind == MEMORY_GPU ? "GPU" : "host"; }

#endif
