/* The library's insides. Every call is a request in its client's list, and `pump` moves the first one along: on the
 * caller's thread while that waits, and otherwise on the client's own. Whoever pumps holds the client's lock. */
#ifndef CLIENT_CLIENT_H
#define CLIENT_CLIENT_H

#include "clients/c/array.h"
#include "clients/c/call_parts.h"
#include "clients/c/contact.h"
#include "clients/c/error.h"
#include "clients/c/launch.h"
#include "clients/c/streams.h"

#include <pthread.h>
#include <stdatomic.h>

/* What a call may replace in a matrix. */
enum {
    CHANGES_VALUES = 1,
    CHANGES_WELLS = 2,
    CHANGES_NULL_SPACE = 4,
    CHANGES_TRANSPOSED_NULL_SPACE = 8,
    CHANGES_CPR_WEIGHTS = 16,
    CHANGES_ALL = 31
};

typedef struct FailedChange FailedChange;

struct kd_matrix {
    kd_client *client;
    kd_matrix *next;
    uint64_t id;                      /* 0 until the daemon has made it */
    int64_t rows;                     /* this member's */
    int64_t value_count;              /* likewise */
    int64_t entry_values;             /* numbers in an entry */
    int64_t elements, element_points; /* of a matrix-free operator */
    int value_bytes, block_size, index_base;
    bool in_group, is_dense;
    int in_doubt; /* the changes of which the daemon never told whether they took effect */
    double upload_seconds, assembly_seconds;
};

typedef enum { REQUEST_QUEUED, REQUEST_WAITING, REQUEST_UPLOADING, REQUEST_DOWNLOADING, REQUEST_ENDED } RequestState;

struct kd_request {
    kd_client *client; /* NULL after kd_disconnect */
    kd_request *next;
    kd_matrix *matrix, *source;
    RequestState state;
    uint64_t id;
    uint64_t position; /* among its client's calls, from 1 */

    Kd__Job job; /* with the parts that it points to */
    Kd__Create create;
    Kd__Member member;
    Kd__Update update;
    Kd__Solve solve;
    Kd__Empty measure;
    Kd__NullSpace null_space;
    Kd__Wells wells;
    Kd__CprWeights cpr_weights;
    DenseCall dense;
    TensorCall tensor;
    Array arrays[WIRE_ROLES];
    char name[WIRE_NAME_BYTES + 1]; /* that job.name points to, if the matrix is to be kept */
    int64_t *detached_job;          /* where its number goes */
    uint64_t fetched_job;           /* if not 0, it asks for that job's result and is no job itself */
    bool peek;                      /* that result does not count as fetched */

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
    const char *connection_file; /* while connecting through one */
    ClientKey key;               /* if the daemon has one */
    char address_text[ADDRESS_BYTES], contact_text[CONTACT_BYTES];
    PrivateDaemon daemon;
    pid_t process;

    void *context, *socket, *watch;
    Kd__Reply *greeting;
    Streams streams;
    uint64_t last_id;
    Fault loss; /* once set, every call fails with it */
    double last_ping, silence;

    uint64_t question; /* a request outside the list, which the front end answers at once */
    Kd__Reply *answer;

    kd_request *requests; /* those that have not ended, in order */
    kd_request *ended;    /* those that await kd_request_finish */
    uint64_t submitted;   /* the last one's position */
    FailedChange *failed_changes;
    kd_matrix *matrices;
    kd_buffer *buffers;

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

/* thread.c: every public call on a client lies between client_enter and client_leave. */
bool client_enter(kd_client *client, Fault *fault);
void client_leave(kd_client *client);
/* Leaves the thread asleep, for a caller that comes straight back to pump. */
void client_step_out(kd_client *client);
bool client_start_thread(kd_client *client, Fault *fault);
void client_leave_for_good(kd_client *client); /* and end the thread */

/* pump.c */
void pump(kd_client *client, double until);
void client_send(kd_client *client, Kd__Request *request, zmq_msg_t *payload);
void client_send_empty(kd_client *client, Kd__Request__KindCase kind, uint64_t id);
void client_send_release(kd_client *client, uint64_t matrix);
void client_lose(kd_client *client, const Fault *fault);
/* Sends a request and waits for its reply, which is of that kind and the caller's to free; or NULL. */
Kd__Reply *client_ask(kd_client *client, Kd__Request *request, Kd__Reply__KindCase kind, double seconds, Fault *fault);

/* matrix.c */
bool describe_solve(const kd_solve_desc *given, kd_request *request, Fault *fault);

/* A kind of job that makes a matrix, and what fills it in from the caller's description. */
typedef struct {
    Kd__Job__KindCase kind;
    bool (*describe)(const void *desc, kd_request *request, Fault *fault);
    const void *desc;
} Creation;

kd_status submit_creation(kd_client *client, Creation creation, const char *options, bool background,
                          kd_matrix **matrix, kd_request **out);
kd_status create_and_wait(kd_client *client, Creation creation, const char *options, kd_matrix **matrix);

/* request.c */
bool job_creates(Kd__Job__KindCase kind);
/* NULL without memory, or without a matrix. */
kd_request *request_new(kd_matrix *matrix, Kd__Job__KindCase kind, const char *options);
bool request_set_name(kd_request *request, const char *name, Fault *fault);
void request_free(kd_request *request);
void request_unlink(kd_request **list, kd_request *request);
void request_advance(kd_request *request);
/* May take over the reply. */
void request_receive(kd_request *request, Kd__Reply **reply, zmq_msg_t *payload);
void request_interrupt(kd_request *request, const Fault *fault);
void request_cancel(kd_request *request);
/* With NULL for success. */
void request_end(kd_request *request, const Fault *fault);
/* Ends it without the daemon's answer, so the daemon may yet carry it out. */
void request_abandon(kd_request *request, const Fault *fault);

/* changes.c */
/* One of CHANGES_..., or 0. */
int change_made_by(const kd_request *request);
/* False if the request relies on a change that has failed, or whose outcome is unknown. */
bool changes_check(const kd_request *request, Fault *fault);
void changes_note_end(const kd_request *request);
/* The caller is being told how the request ended. */
void changes_note_reported(const kd_request *request);
/* Drops the matrix's failed `changes` from before that position, and all that can no longer stop a call. */
void changes_forget(kd_client *client, const kd_matrix *matrix, int changes, uint64_t before);

/* wait.c */
/* Queues a request from request_new, which may be NULL. The client's thread carries on a `background` one. */
kd_status request_submit(kd_request *request, bool background, kd_request **out);
/* The asynchronous and the blocking form of a call on a matrix. `request` is what request_new made of it. */
kd_status request_start(const kd_matrix *matrix, kd_request *request, kd_request **out);
kd_status request_run(const kd_matrix *matrix, kd_request *request, kd_report **report);
/* Waits for the end and takes the request out of its client; then it is the caller's to free. */
bool request_conclude(kd_request *request, Fault *fault);
/* Cancels the requests that `uses` picks, or all with NULL, and waits until they have ended. */
void client_withdraw(kd_client *client, bool (*uses)(const kd_request *, const void *), const void *subject);

/* buffer.c */
/* Whether the array lies in a shared buffer; if so, it says so in array->wire. */
bool buffers_place(const kd_client *client, Array *array);
/* Takes an array that buffers_place has placed out of the daemon's reach; its buffer is then ordinary memory. */
void buffers_reclaim(const kd_client *client, const Array *array);
void buffers_detach(kd_client *client);

/* report.c: both take over the request's last reply. */
kd_status report_new(kd_request *request, kd_report **report);
kd_status measurements_new(kd_request *request, kd_measurements **measurements);

#endif
