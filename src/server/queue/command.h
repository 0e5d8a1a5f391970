/* A command from rank 0 to the ranks: one block of memory without pointers, so that MPI can send it as bytes. */
#ifndef SERVER_QUEUE_COMMAND_H
#define SERVER_QUEUE_COMMAND_H

#include "kernels/meter.h"
#include "proto/span.h"
#include "proto/wire.h"
#include "src/base/team.h"
#include "src/matrix/input.h"

typedef enum {
    COMMAND_PREPARE, /* allocate a job's staging areas */
    COMMAND_RUN,
    COMMAND_PUT, /* one chunk, to or from a rank that the client cannot reach */
    COMMAND_GET,
    COMMAND_RELEASE,
    COMMAND_EVICT, /* unmap a client's shared buffers */
    COMMAND_STOP,
} CommandKind;

#define ROLE_END ((Kd__Role)WIRE_ROLES)

/* Bytes of one rank's share of an array. */
typedef struct {
    uint64_t ticket;
    int rank;
    Kd__Role role;
    int64_t offset, bytes;
} Chunk;

/* One member's part of an array. The array is the parts, concatenated. */
typedef struct {
    Range items;
    Kd__Place place;
    uint64_t owner, buffer;
    int64_t offset;
} Part;

typedef struct {
    int64_t item_bytes; /* 0: the job has no such array */
    int64_t columns;
    bool may_be_on_gpu; /* the job touches it only through the back end's `copy` */
    int slot;           /* index among the job's arrays */
} ArrayShape;

/* Storage for a pointer-free struct that is specific to one kind of job or object. */
typedef struct {
    _Alignas(int64_t) char bytes[256];
} Details;

#define DETAILS(Type, details)                                                                                         \
    ((Type *)(void *)((details)->bytes + 0 * sizeof(char[sizeof(Type) <= sizeof(Details) ? 1 : -1])))

/* The limits on a host's memory, which jobs that run side by side draw on together. Each host counts what its ranks
 * take, in shared memory: for all users in counter 0, and for each user with a running job in another. */
typedef struct {
    int counters[SHARED_LIMITS];
    Allowance ceilings[SHARED_LIMITS];
} HostCeilings;

typedef struct {
    size_t size;
    CommandKind kind;
    int first, ranks;  /* the ranks that run it. The first one leads: it has the outcome */
    RankSpan operands; /* covers those of the other matrices that it reads; or is empty */
    uint64_t matrix;
    uint64_t owner; /* of the buffers to evict */
    Chunk chunk;
    Allowance allowances[MEMORY_KINDS]; /* for each of its ranks */
    HostCeilings ceilings;              /* for the rank that it is sent to */

    Kd__Job__KindCase job;
    uint64_t stage;   /* id of the staging areas: the matrix's, or a guest handle's */
    uint64_t operand; /* a second matrix that the job reads, or 0 */
    uint64_t stored;  /* id of the detached job that it runs, or of the kept matrix that it loads; or 0 */
    uint64_t ticket;
    MatrixShape shape;
    ValueType value_type;
    bool on_gpu, creates;
    bool exceeds_matrix; /* some of its ranks have only operands, so its staging areas are its own */
    Details details;
    int members, array_count;
    ArrayShape arrays[WIRE_ROLES];
    int64_t tail[];
} Command;

/* Copies `head`, and appends a tail that is zeroed but for the options. NULL if out of memory. */
Command *command_new(const Command *head, const char *options);
size_t command_max_size(int ranks);

static inline RankSpan command_span(const Command *command)
{
    return (RankSpan){command->first, command->first + command->ranks};
}

/* All the ranks that receive the command. */
static inline RankSpan command_reach(const Command *command)
{
    return command->kind == COMMAND_RUN ? span_hull(command_span(command), command->operands) : command_span(command);
}

static inline bool command_is_relay(const Command *command)
{
    return command->kind == COMMAND_PUT || command->kind == COMMAND_GET;
}

/* Below, ranks count from the command's first. Rank offsets follow `first` zeros, for a client's view of them. */
const char *command_options(const Command *command);
int64_t *command_row_ranges(const Command *command);
int64_t *command_rank_offsets(const Command *command, Kd__Role role); /* ranks + 1 */
Part *command_parts(const Command *command, Kd__Role role);           /* one for each member */

static inline bool command_has(const Command *command, Kd__Role role) { return command->arrays[role].item_bytes > 0; }
static inline bool place_is_buffer(Kd__Place place)
{
    return place == KD__PLACE__BUFFER || place == KD__PLACE__DEVICE_BUFFER;
}
static inline bool role_is_output(Kd__Role role) { return role == KD__ROLE__SOLUTION; }
bool role_holds_values(Kd__Role role); /* rather than indices or sizes */
const char *role_name(Kd__Role role);

Range command_share(const Command *command, Kd__Role role, int rank);
int64_t command_bytes(const Command *command, Kd__Role role, Range items);
Overlap command_overlap(const Command *command, Kd__Role role, int member, int rank);

/* Whether the array's staging area is in the GPU's memory, so that chunks and device buffers go straight there. */
bool command_stages_on_gpu(const Command *command, Kd__Role role);

/* The name in the schema, such as "create" or "solve". */
const char *job_kind_name(Kd__Job__KindCase kind);

#endif
