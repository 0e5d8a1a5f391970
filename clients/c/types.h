/* The library's structs. Every call is a request in its client's list, and `pump` advances the first one, holding the
 * client's lock: on the caller's thread while that waits, and otherwise on the client's own. */
#ifndef CLIENT_TYPES_H
#define CLIENT_TYPES_H

#include "clients/c/array.h"
#include "clients/c/call_parts.h"
#include "clients/c/contact.h"
#include "clients/c/error.h"
#include "clients/c/gpu.h"
#include "clients/c/launch.h"
#include "clients/c/streams.h"
#include "proto/hash_index.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* What a call may replace in a matrix. */
enum {
    CHANGES_VALUES = 1,
    CHANGES_WELLS = 2,
    CHANGES_NULL_SPACE = 4,
    CHANGES_TRANSPOSED_NULL_SPACE = 8,
    CHANGES_CPR_WEIGHTS = 16,
    CHANGES_FIELDS = 32,
    CHANGES_NEAR_NULL_SPACE = 64,
    CHANGES_ALL = 127,
    CHANGE_KINDS = 7
};

typedef struct Copiers Copiers;
typedef struct FailedChange FailedChange;
typedef TAILQ_HEAD(FailedChanges, FailedChange) FailedChanges;

/* Ties a request that has not ended to one of the matrices that it names. */
typedef struct Use {
    TAILQ_ENTRY(Use) in_matrix;
    kd_request *request;
    kd_matrix *matrix;
} Use;

enum { MAX_USES = 5 };

struct kd_matrix {
    kd_client *client;
    LIST_ENTRY(kd_matrix) in_client;
    TAILQ_HEAD(, Use) uses;                 /* in the order of their requests */
    FailedChanges failed[CHANGE_KINDS + 1]; /* see changes.c */
    uint64_t id;                            /* 0 until the daemon has made it */
    int64_t rows;                           /* this member's */
    int64_t value_count;                    /* likewise */
    int64_t entry_values;                   /* numbers in an entry */
    int64_t elements, element_points;       /* of a matrix-free operator */
    int value_bytes, block_size, index_base;
    bool in_group, is_dense;
    int unconfirmed; /* CHANGES_... that were sent but never acknowledged */
    double upload_seconds, assembly_seconds;
};

typedef enum { REQUEST_QUEUED, REQUEST_WAITING, REQUEST_UPLOADING, REQUEST_DOWNLOADING, REQUEST_ENDED } RequestState;

struct kd_request {
    kd_client *client; /* NULL after kd_disconnect */
    TAILQ_ENTRY(kd_request) in_client;
    HashNode by_name; /* once its upload under that name has failed */
    Use uses[MAX_USES];
    int use_count;
    kd_matrix *matrix, *source;
    RequestState state;
    uint64_t id;
    uint64_t position; /* among its client's calls, from 1 */

    Kd__Job job; /* with the parts that it points to */
    Kd__Create create;
    Kd__Member member;
    Kd__Coordinates coordinates;
    union { /* by job.kind_case */
        Kd__Update update;
        Kd__Solve solve;
        Kd__Empty empty;
        Kd__NullSpace null_space;
        Kd__Wells wells;
        Kd__CprWeights cpr_weights;
        Kd__Fields fields;
    };
    DenseCall dense;
    TensorCall tensor;
    Array arrays[WIRE_ROLES];
    char *host_copies;                  /* of those in device memory, or NULL */
    void *global_rows, *global_columns; /* that those point to, if the caller's indices are local */
    char name[WIRE_NAME_BYTES + 1];     /* that job.name points to, if the matrix is to be kept */
    int64_t *detached_job;              /* where its number goes */
    uint64_t fetched_job;               /* if not 0, it asks for that job's result and is no job itself */
    bool peek;                          /* that result does not count as fetched */

    double start_time, deadline;
    bool interrupted, timed_out;
    kd_progress progress;

    Fault fault; /* before the start: why it cannot be sent */
    Kd__Reply *ready, *done;
    double seconds, upload_seconds, assembly_seconds;
};

struct kd_client {
    Settings settings;
    Contact contact;
    Address endpoint;            /* the contact's, with a numeric host */
    Refusal refusal;             /* of the last attempt to connect */
    int last_probe;              /* see contact_explain_disconnect */
    const char *connection_file; /* while connecting through one */
    ClientKey key;               /* if the daemon has one */
    char address_text[ADDRESS_BYTES], contact_text[CONTACT_BYTES];
    PrivateDaemon daemon;
    pid_t process;

    void *context, *socket, *watch;
    Descriptor descriptor; /* of the socket */
    Kd__Reply *greeting;
    Streams streams;
    Copiers *copiers; /* or NULL */
    uint64_t last_id;
    Fault loss; /* once set, every call fails with it */
    double last_ping, silence;
    bool awaits_pong;

    uint64_t question; /* the id of a query outside the list, which the front end answers at once */
    Kd__Reply *answer;

    TAILQ_HEAD(, kd_request) requests; /* those that have not ended, in order */
    TAILQ_HEAD(, kd_request) ended;    /* those that await kd_request_finish */
    uint64_t submitted;                /* the last one's position */
    HashIndex failed_uploads, failed_changes;
    uint64_t changes_passed; /* the position up to which failed changes have been sorted by kind */
    LIST_HEAD(, kd_matrix) matrices;
    void *buffers; /* a tsearch tree, by address */

    Gpu gpu; /* see kd_use_gpu */
    void *callers_stream;
    kd_buffer *staging; /* see device_arrays.h */
    double staging_retry_time;

    kd_progress_fn progress;
    void *progress_context;
    double next_progress;
    bool in_callback;

    pthread_mutex_t lock;
    pthread_cond_t released;
    pthread_t thread;
    bool thread_runs, closing;
    atomic_bool caller_waits;
    int wake_signal;
};

static inline kd_request *client_first_request(const kd_client *client) { return TAILQ_FIRST(&client->requests); }

#endif
