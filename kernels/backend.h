/* One rank's arithmetic, behind a typed table. Nothing here knows of MPI or sockets.
 *
 * Calls are asynchronous, run in order and return nothing: a back end keeps its first failure, which the caller checks
 * after `wait`. Vectors are plain arrays in the matrix's own order, on every back end. */
#ifndef KERNELS_BACKEND_H
#define KERNELS_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_BLOCK = 256, MAX_EISENSTAT_BLOCK = 8 };

typedef struct Backend Backend;

/* Block CSR structure. The columns of a row ascend. */
typedef struct {
    int32_t rows;
    int block_size;
    const int32_t *row_start, *column;
} Pattern;

/* The interior part is square, and stores every diagonal block. The boundary part has the off-rank columns, and lists
 * only its nonempty rows. */
typedef struct {
    Pattern host, device;  /* on a GPU, the host may have only the sizes */
    const int32_t *row_of; /* device; in a boundary part, the row of the result that each row adds to; else NULL */
    double *values;        /* device; one row-major block after another */
} LocalMatrix;

/* An indexed copy of `count` items, each of `width` numbers. */
typedef struct {
    int64_t count;
    int width;
    int transposed_size; /* if not 0, an item is a square block of this size, and is transposed */
    /* An item's source position; or -1 for zeros; or -2 - k for the sum, in order, of the items at
     * duplicate_source[duplicate_start[k]] up to duplicate_source[duplicate_start[k + 1]]. NULL: the identity. */
    const int32_t *source, *duplicate_start, *duplicate_source;
    /* If not 0, the numbers are complex, and the items fill blocks of this size. The result is the blocks' real form,
     * in which a + bi is [a -b; b a]. */
    int complex_block_size;
    bool transposed_in_pairs; /* the items are real forms already, whose 2 x 2 blocks move whole */
} GatherMap;

/* The real numbers in an item that a map reads, and in all that it writes. */
static inline int64_t gather_item_size(const GatherMap *map)
{
    return (int64_t)map->width * (map->complex_block_size ? 2 : 1);
}
static inline int64_t gather_result_size(const GatherMap *map)
{
    return map->count * map->width * (map->complex_block_size ? 4 : 1);
}

typedef struct {
    int64_t first_not_finite; /* or -1 */
    double largest;           /* in magnitude, if all are finite */
} FiniteCheck;

/* factor * (s[over] / s[under]) * (s[times] / s[by]) for scalars s on the device, where s[0] is 1. */
typedef struct {
    double factor;
    int over, under, times, by;
} Coefficient;

enum { MAX_TERMS = 3, MAX_DOTS = 2 };

/* Fused axpy and dot products: out = sum_t coefficient_t vector_t, then scalars[slot] = with . out. A term whose
 * coefficient is zero or not finite is left out, so that a breakdown leaves the iterate as it was. */
typedef struct {
    double *out; /* NULL to take the dot products alone; may be one of the terms */
    struct {
        const double *vector; /* NULL ends the list */
        Coefficient coefficient;
    } terms[MAX_TERMS];
    struct {
        int slot;           /* of the scalars, and not one that a coefficient reads; 0 ends the list */
        const double *with; /* NULL for the sum itself */
    } dots[MAX_DOTS];
    bool is_complex;     /* vectors and scalars are pairs (re, im), and a dot product conjugates `with` */
    bool conjugate_dots; /* it conjugates the sum instead */
    int skip_slot;       /* if neither this nor that scalar is 0, nothing is done */
} Combination;

/* `count` vectors, `stride` numbers apart. */
typedef struct {
    const double *first;
    int64_t stride;
    int count;
    bool is_complex; /* as are then the weights and all results; a dot product conjugates the basis */
} Basis;

typedef enum { SCHEDULE_AUTO, SCHEDULE_LEVELS, SCHEDULE_DATAFLOW } Schedule;

typedef struct {
    bool diagonal_only; /* DILU: elimination changes only the diagonal blocks */
    bool fp32;          /* how the factors are stored; arithmetic stays in fp64 */
    bool eisenstat;     /* for ilu_left and ilu_eisenstat: DILU in fp64, up to MAX_EISENSTAT_BLOCK */
    Schedule schedule;
    int spin_limit; /* how often a dataflow kernel polls for one result before it times out */
} IluSettings;

typedef struct {
    int64_t singular; /* the first block (row) that has no inverse, or -1 */
    bool exceeds_fp32;
    double last_change; /* of Chow-Patel: the largest inverse_change in the last sweep */
} SetupOutcome;

/* For a list of row kernels, X(name, Arguments): their slots in a table, and their entries in its initialiser. */
#define ROW_KERNEL_SLOT(name, Arguments) void (*(name))(Backend *, int32_t count, const Arguments *);
#define ROW_KERNEL_ENTRY(name, Arguments) name,

typedef struct Spmv Spmv;
typedef struct Ilu Ilu;
typedef struct BlockInverse BlockInverse;
typedef struct CapturedGraph CapturedGraph;

/* SpMV and ILU, which exist both as our own kernels and as the vendor's. A `create` is the symbolic phase: it reads
 * only the pattern, keeps the pointer `a`, and returns NULL on failure. A `destroy` accepts NULL. */
typedef struct {
    Spmv *(*spmv_create)(Backend *, const LocalMatrix *a);
    /* y = A x; for a boundary part, y += A x. */
    void (*spmv)(Spmv *, const double *x, double *y);
    void (*spmv_destroy)(Spmv *);

    Ilu *(*ilu_create)(Backend *, const LocalMatrix *a, const IluSettings *);
    /* The numeric phase: exact if `sweeps` is 0, else that many Chow-Patel sweeps. Synchronises. */
    SetupOutcome (*ilu_factor)(Ilu *, int sweeps);
    /* z = scale * inv(LU) r. They must not overlap. */
    void (*ilu_apply)(Ilu *, double scale, const double *r, double *z);
    /* Optional. After synchronising: true, once, if a dataflow kernel has timed out. Applications since the last call
     * may then be wrong, and later ones use the `levels` schedule. */
    bool (*ilu_stalled)(Ilu *);
    void (*ilu_destroy)(Ilu *);

    /* Optional. DILU as left = D + L and right = I + inv(D) U. First: out = inv(left) r. */
    void (*ilu_left)(Ilu *, const double *r, double *out);
    /* t = inv(right) v and w = inv(left) A t. Eisenstat's trick needs no SpMV, since L and U are A's own:
     * w = t + inv(I + inv(D) L) (v + K t), where K = inv(D) diag(A) - 2 I. No two vectors may overlap. */
    void (*ilu_eisenstat)(Ilu *, const double *v, double *t, double *w);
} SparseOps;

typedef struct {
    /* For pool.h, on a GPU. Memory with any contents, or NULL. Pinned memory is on the host. */
    void *(*allocate)(Backend *, size_t bytes, bool pinned);
    void (*release)(Backend *, void *memory, bool pinned);
    /* Whether little of the device's memory would be free, with `bytes` more taken. */
    bool (*runs_short)(Backend *, size_t bytes);
    /* Between any two of host and device. The host's memory is in use until the next wait. */
    void (*copy)(Backend *, void *to, const void *from, size_t bytes);
    void (*clear)(Backend *, void *on_device, size_t bytes);
    void (*wait)(Backend *);
    /* event_wait waits only for what was queued before event_record. */
    void (*event_record)(Backend *);
    void (*event_wait)(Backend *);
    /* Optional: page-locks memory that the caller owns. */
    bool (*pin)(Backend *, void *memory, size_t bytes);
    void (*unpin)(Backend *, void *memory);

    /* Runs `body`, which must queue the same calls each time and never synchronise. The back end may use graph capture:
     * it then keeps a CUDA or HIP graph in `*captured`, NULL at first, and launches that instead. */
    void (*run_captured)(Backend *, CapturedGraph **captured, void (*body)(void *), void *context);
    void (*graph_release)(Backend *, CapturedGraph *);
    /* Runs `body` and synchronises. Returns the seconds that its calls took on the device. */
    double (*time)(Backend *, void (*body)(void *), void *context);

    void (*gather)(Backend *, const GatherMap *, const void *from, bool from_fp32, double *to);
    /* The reverse, for a map with nothing but a `source`: item i goes to position source[i], unless that is -1. */
    void (*scatter)(Backend *, const GatherMap *, const double *from, double *to);
    /* Multiplies the width x width blocks on the diagonal of an interior part by `factor`. */
    void (*scale_diagonal)(Backend *, const LocalMatrix *a, int width, double factor);
    /* Synchronises. */
    FiniteCheck (*check_finite)(Backend *, const void *numbers, bool fp32, int64_t count);

    /* n counts real numbers. Sums are taken in an order that depends only on n and the device. */
    void (*combine)(Backend *, int64_t n, const Combination *, double *scalars);
    /* dots[k] = basis[k] . w */
    void (*multi_dot)(Backend *, int64_t n, const Basis *, const double *w, double *dots);
    /* w += sign * sum of weights[k] * basis[k]; then *square = w . w */
    void (*multi_axpy)(Backend *, int64_t n, const Basis *, double sign, const double *weights, double *w,
                       double *square);

    /* The inverses of a's diagonal blocks; block k has the scalar rows start[k] up to start[k + 1], a host array. */
    BlockInverse *(*blocks_create)(Backend *, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32);
    /* Synchronises. */
    SetupOutcome (*blocks_invert)(BlockInverse *);
    void (*blocks_apply)(BlockInverse *, const double *r, double *z);
    void (*blocks_destroy)(BlockInverse *);

    const SparseOps *native, *vendor;      /* vendor may be NULL */
    const struct TensorOps *tensor;        /* see tensor.h */
    const struct MultigridOps *multigrid;  /* see multigrid.h */
    const struct ResidualOps *residual;    /* see residual.h */
    const struct AssemblyOps *assembly;    /* see assembly.h */
    const struct PrimitiveOps *primitives; /* see primitives.h */
    const struct BatchOps *batch;          /* see batch.h */
    void (*close)(Backend *);
} BackendOps;

typedef enum { BACKEND_OK, BACKEND_NO_MEMORY, BACKEND_BROKEN, BACKEND_CANCELLED } BackendFailure;

/* See pool.h. */
typedef struct {
    struct PoolBlock *newest;
    int64_t cached, in_use, peak; /* bytes */
} MemoryPool;

struct Backend {
    const BackendOps *ops;
    bool is_gpu;
    MemoryPool pools[2];              /* of device memory, and of pinned memory */
    int64_t bytes_in_use, peak_bytes; /* of device memory, which on the CPU back end is the host's */
    int64_t synchronisations;         /* calls of wait and event_wait */
    BackendFailure failure;
    char message[256];
};

/* Keeps the first failure. */
void backend_fail(Backend *, BackendFailure, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* NULL if out of memory. */
Backend *cpu_backend_open(void);

typedef struct {
    char name[96];
    char bus_id[32];
    int64_t memory_bytes, shared_memory_per_block;
} GpuInfo;

/* These exist where HAVE_GPU is defined. Counting and describing start nothing on a device. */
int gpu_count(char *why_none, size_t size);
bool gpu_describe(int id, GpuInfo *info);
Backend *gpu_backend_open(int id, char *why_not, size_t size);
bool gpu_is_amd(void);

/* For any thread: selects its GPU; and copies to or from that GPU, beside the back end's stream. The copy has ended on
 * return, and gives NULL or the cause of its failure. */
bool gpu_select(int id);
const char *gpu_transfer(void *to, const void *from, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
