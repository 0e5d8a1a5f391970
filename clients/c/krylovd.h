/* libkrylovd: solve sparse linear systems on a krylovd daemon.
 *
 *     kd_client *client;
 *     kd_matrix *a;
 *     if (kd_connect(NULL, NULL, &client) ||
 *         kd_matrix_create_csr(client, n, row_start, column, values, NULL, &a) ||
 *         kd_solve(a, b, x, "rtol=1e-10", NULL))
 *         fprintf(stderr, "%s\n", kd_last_error());
 *     kd_disconnect(&client);
 *
 * The library never prints, exits or aborts, and every wait has a deadline. A client and its matrices belong to
 * one thread at a time; separate clients are independent.
 *
 * The structs that you fill start with their own size, which the KD_..._INIT macros set; zero is the default of every
 * other field. Those that you read are allocated by the library.
 *
 * `options` is NULL or key=value pairs, separated by white space or commas. docs/options.md lists them. */
#ifndef KRYLOVD_H
#define KRYLOVD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kd_status {
    KD_OK = 0,
    KD_NOT_CONVERGED = 1,      /* x holds the last finite iterate, and the report says why */
    KD_ERR_PRECONDITIONER = 2, /* it cannot be built from these values */
    KD_ERR_INPUT = 3,          /* a mistake in the call: its arguments, sizes, indices or options */
    KD_ERR_MEMORY = 4,         /* out of memory, or past a limit of size */
    KD_ERR_DEVICE = 5,         /* there is no GPU, or it failed */
    KD_ERR_UNREACHABLE = 6,    /* no daemon answered, or a private one did not start */
    KD_ERR_LOST = 7,           /* the daemon died, stopped or restarted; its matrices are gone */
    KD_ERR_TIMEOUT = 8,
    KD_ERR_CANCELLED = 9,
    KD_ERR_REFUSED = 10, /* the daemon declines the request or this client */
    KD_ERR_PROTOCOL = 11,
    KD_ERR_INTERNAL = 12,
    KD_ERR_NOT_FINITE = 13, /* the values hold NaN or infinity, or overflow; the call itself is right */
} kd_status;

/* The message of this thread's last call that did not return KD_OK. It is UTF-8, and safe to print. */
const char *kd_last_error(void);
/* "ok", "not_converged", "preconditioner", "input", ... */
const char *kd_status_name(kd_status status);
const char *kd_version(void);
/* For layers on top of this library: sets kd_last_error() and returns `status`. */
kd_status kd_set_last_error(kd_status status, const char *message);

/* ---- Connections ---- */

typedef struct kd_client kd_client;

/* `address` is tcp://HOST:PORT, HOST:PORT, ipc://PATH or the path of a connection file. NULL means $KRYLOVD_SERVER
 * or, without that, a private daemon that ends with the client or its process. These options belong to the library:
 *   connect_timeout=SECONDS  for the daemon's first answer
 *   timeout=SECONDS          for each later call; by default a call waits as long as the daemon shows that it lives
 *   silence_timeout=SECONDS  after which a daemon that answers nothing counts as lost
 *   group_timeout=SECONDS    for the other members of a group to make the same call
 *   streams=N                the most connections to each rank for bulk data; 0 sends all of it through rank 0
 *   key=FILE                 the secret key, for a daemon that asks for one; by default as in kd_key_create
 *   ranks=N                  start a private daemon with N ranks, whatever $KRYLOVD_SERVER says
 *   device=auto|gpu|cpu      of a private daemon, and the default of this client's matrices on any daemon */
kd_status kd_connect(const char *address, const char *options, kd_client **client);

/* Cancels the client's requests, releases its matrices, whose handles end with it, and clears the pointer.
 * Accepts NULL. */
void kd_disconnect(kd_client **client);

/* Where other clients can reach the same daemon. A private one takes only its user's, on its host. */
const char *kd_client_address(const kd_client *client);

typedef struct kd_key {
    const char *path, *public_path; /* the secret, and the line for a daemon's list of authorised keys */
    const char *user, *public_key;
} kd_key;

/* Makes a key and writes its two files, which must be new. NULL for `path` means $KRYLOVD_KEY, or else
 * ~/.config/krylovd/key; for `user`, the login name. `is_admin` only marks the line: a daemon's list decides. */
kd_status kd_key_create(const char *path, const char *user, int is_admin, kd_key **key);
void kd_key_free(kd_key **key);

/* ---- Shared memory ---- */

/* Memory that a daemon on the same host reads and writes in place. Any array of any call may lie in it, and needs
 * no other change. Where the daemon is elsewhere, or its memory limits are reached, it is ordinary memory. */
typedef struct kd_buffer kd_buffer;

kd_status kd_buffer_create(kd_client *client, size_t bytes, kd_buffer **buffer);
/* Zeroed and page-aligned. It stays valid until kd_buffer_free, also after kd_disconnect. */
void *kd_buffer_data(const kd_buffer *buffer);
/* Whether every rank has mapped it. */
int kd_buffer_is_shared(const kd_buffer *buffer);
/* Cancels the requests that use it, and clears the pointer. Accepts NULL. */
void kd_buffer_free(kd_buffer **buffer);

/* From now on a call's values, b, guess and x may lie in the memory of this GPU, numbered as for cudaSetDevice or
 * hipSetDevice; indices and sizes stay on the host. Such a call first waits for the work queued on `stream`, a
 * cudaStream_t or hipStream_t, or NULL for the default one. Once it has ended, any stream may use its arrays.
 * Call this again to change the stream. It loads libcuda or libamdhip64. */
kd_status kd_use_gpu(kd_client *client, int device, void *stream);
/* A buffer in that GPU's memory. If it is shared, the memory is the daemon's, and ends with the connection. */
kd_status kd_buffer_create_on_gpu(kd_client *client, size_t bytes, kd_buffer **buffer);

/* ---- Matrices ---- */

typedef struct kd_matrix kd_matrix;

typedef enum kd_format { KD_CSR = 0, KD_BSR = 1, KD_COO = 2 } kd_format;
typedef enum kd_block_layout { KD_ROW_MAJOR = 0, KD_COLUMN_MAJOR = 1 } kd_block_layout;
typedef enum kd_index_type { KD_INT32 = 0, KD_INT64 = 1 } kd_index_type;

/* A complex value is a pair (re, im), as in C, C++, Fortran and NumPy, and is one number in every count and position.
 * A matrix and its vectors are both real or both complex; their precisions may differ. */
typedef enum kd_value_type { KD_FP64 = 0, KD_FP32 = 1, KD_COMPLEX_FP64 = 2, KD_COMPLEX_FP32 = 3 } kd_value_type;

/* One of several clients, usually processes, that hold a matrix together. Each passes its own rows of the matrix,
 * of b and of x. All make the same calls on the matrix, in the same order and with the same options, and all get the
 * same status and message. krylovd_mpi.h fills this in from a communicator. */
typedef struct kd_member {
    size_t struct_size;
    const char *group;       /* the same for all members, and for no other matrix that is being created */
    int32_t number, count;   /* this member, from 0, and how many there are */
    int64_t first_row, rows; /* scalar rows, always counted from 0; there may be none */
} kd_member;
#define KD_MEMBER_INIT .struct_size = sizeof(kd_member)

/* A square matrix. Rows may be unsorted, and duplicates are summed. In KD_BSR an entry is a whole block, and the
 * indices count blocks. In KD_CSR and KD_COO an entry is one number, and block_size tells how to group them. */
typedef struct kd_matrix_desc {
    size_t struct_size;
    kd_format format;
    kd_index_type index_type; /* of row_index and column_index */
    kd_value_type value_type;
    kd_block_layout block_layout;
    int32_t index_base; /* 0 or 1: of the indices, and of the positions in every message */
    int32_t block_size; /* 0 means 1 */
    int64_t rows;       /* scalar rows, in every format */
    int64_t entries;
    const void *row_index; /* KD_CSR, KD_BSR: where each (block) row starts, then the end. KD_COO: each entry's row */
    const void *column_index;
    const void *values;

    /* Optional: the diagonal blocks of pc=vpbjacobi, in scalar rows. */
    int64_t variable_block_count;
    const int32_t *variable_block_sizes;

    /* Optional: rank r owns the scalar rows from row_ranges[r] up to row_ranges[r + 1], always counted from 0. */
    int64_t row_range_count;
    const int64_t *row_ranges;

    /* Optional. `rows` and the row ranges are then the whole matrix's; the entries, their arrays and the variable
     * blocks are this member's. In KD_COO its entries may lie in any row. */
    const kd_member *member;

    /* Optional: as in kd_matrix_set_fields. A kept matrix can get its fields only here. */
    int64_t field_label_count;
    const int32_t *field_labels;

    /* Optional: as in kd_matrix_set_coordinates, and likewise. */
    int64_t point_count;
    int32_t dimension;
    const double *coordinates;

    /* Optional, in their place: as in kd_matrix_set_near_null_space, in the matrix's value_type. */
    int64_t near_null_vector_count;
    const void *near_null_vectors;

    /* Optional. With local_indices, the columns and KD_COO's rows count this member's own (block) rows, and then its
     * ghosts. Each ghost is the global index of any row, from index_base, and may be listed more than once. */
    int32_t local_indices;
    int64_t ghost_count;
    const int64_t *ghosts;
} kd_matrix_desc;
#define KD_MATRIX_DESC_INIT .struct_size = sizeof(kd_matrix_desc)

/* Uploads a matrix, which stays on the daemon until it is released. `options` are also the defaults of its solves. */
kd_status kd_matrix_create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix);

/* The same for plain CSR, counted from 0. */
kd_status kd_matrix_create_csr(kd_client *client, int32_t rows, const int32_t *row_start, const int32_t *column,
                               const double *values, const char *options, kd_matrix **matrix);

/* Replaces all values, in the type and order of the upload. `count` counts numbers, not blocks. After a failure the
 * old values stay in force. */
kd_status kd_matrix_update(kd_matrix *matrix, const void *values, int64_t count);

/* Frees the matrix on the daemon and clears the pointer. Accepts NULL. */
void kd_matrix_release(kd_matrix **matrix);

/* A member that finds a mistake of its own calls one of these in place of its group's next call: the first for a
 * creation, the second for any other. The call then fails for all members, with KD_ERR_INPUT and this message. */
kd_status kd_member_fail(kd_client *client, const kd_member *member, const char *message);
kd_status kd_matrix_fail(kd_matrix *matrix, const char *message);

/* ---- Null spaces, wells and CPR's weights; docs/diffusion.md and docs/reservoirs.md have the details ---- */

/* Any vectors that span the null space of a singular matrix. */
typedef struct kd_null_space_desc {
    size_t struct_size;
    kd_value_type value_type;
    int32_t constants;   /* non-zero: the vector of ones is among them, without being listed */
    int32_t transposed;  /* non-zero: this is the null space of the transposed matrix */
    int64_t count;       /* of the listed vectors */
    const void *vectors; /* one after another, each like b */
} kd_null_space_desc;
#define KD_NULL_SPACE_DESC_INIT .struct_size = sizeof(kd_null_space_desc)

/* Replaces the null space; a description without vectors or constants withdraws it. Solves then test it, and return
 * the x that is orthogonal to it. With the reason "inconsistent", x is the least-squares solution. */
kd_status kd_matrix_set_null_space(kd_matrix *matrix, const kd_null_space_desc *desc);

/* Replaces the near null space: up to 24 vectors that the matrix maps to almost nothing, which multigrid interpolates.
 * It outlasts updates, and may change how fast a solve converges but not its answer. */
kd_status kd_matrix_set_near_null_space(kd_matrix *matrix, const kd_null_space_desc *desc);

/* Replaces the near null space by the rigid-body modes of these points: `dimension` numbers (1 to 3) for each row of
 * the matrix or of this member, or for each node. No points withdraw it. After a failure the old one stays. */
kd_status kd_matrix_set_coordinates(kd_matrix *matrix, const double *coordinates, int64_t points, int32_t dimension);

/* Wells of a real matrix. In a group each member passes whole wells, or none; their cells may be anyone's. */
typedef struct kd_wells_desc {
    size_t struct_size;
    kd_index_type index_type; /* of cells */
    kd_value_type value_type;
    kd_block_layout block_layout;
    int64_t count;
    const int32_t *sizes;              /* each well's unknowns */
    const int32_t *perforation_counts; /* each well's perforations */
    const void *cells;                 /* each perforation's block row, from the matrix's index_base, well by well */
    const void *b, *c;                 /* for each perforation, a block of its well's size x the matrix's block_size */
    const void *d;                     /* for each well, a square of its size */
} kd_wells_desc;
#define KD_WELLS_DESC_INIT .struct_size = sizeof(kd_wells_desc)

/* Replaces all wells: solves and products then use A - B^T inv(D) C for A. After a failure the old wells stay in
 * force. */
kd_status kd_matrix_set_wells(kd_matrix *matrix, const kd_wells_desc *desc);

/* With pc=cpr, a block's pressure equation is the sum of its equations, each times its weight. */
typedef struct kd_cpr_weights_desc {
    size_t struct_size;
    kd_value_type value_type; /* real */
    int64_t count;            /* the rows of the matrix, or of this member; or 0 */
    const void *weights;      /* like b */
} kd_cpr_weights_desc;
#define KD_CPR_WEIGHTS_DESC_INIT .struct_size = sizeof(kd_cpr_weights_desc)

/* Replaces the weights, which outlast updates. With a count of 0, CPR finds its own again. */
kd_status kd_matrix_set_cpr_weights(kd_matrix *matrix, const kd_cpr_weights_desc *desc);

/* Replaces the fields of pc=fieldsplit, which outlast updates: a label from 0 for each of the `count` rows of the
 * matrix, or of this member. With a count of 0, it finds its own again. After a failure the old fields stay. */
kd_status kd_matrix_set_fields(kd_matrix *matrix, const int32_t *labels, int64_t count);

/* ---- Solves ---- */

/* One right-hand side. The norms are recomputed from the matrix and from the x that is returned, also in fp32.
 * Judge by `converged`. The reason "rounding" means that x is as good as fp64 allows, short of the tolerance: that is a
 * success unless the options name rtol or atol. */
typedef struct kd_result {
    int32_t converged;
    const char *reason; /* "converged", "rounding", "max_iterations", "breakdown", "stagnation", "diverged", ... */
    int64_t iterations;
    double residual_norm, relative_residual;
    int64_t history_length; /* with history=true: the relative residual at the start and after each iteration */
    const double *history;
    int64_t
        fallback_count; /* with history=true: how often auto changed the solver, after which iterations, and to what */
    const int64_t *fallback_iterations;
    const char *const *fallback_methods;
    const char *const *fallback_pcs;
} kd_result;

typedef struct kd_report {
    /* Over all right-hand sides: the first reason that is not a success, or else "rounding" if any has it; and the
     * largest numbers. */
    int32_t converged;
    const char *reason;
    int64_t iterations;
    double relative_residual;

    int64_t result_count;
    const kd_result *const *results;

    const char *method, *pc, *device, *kernels; /* what ran: never "auto" */
    int32_t ranks;
    int32_t pc_reused;    /* no set-up ran for this solve */
    int32_t pc_stale;     /* the preconditioner comes from earlier values */
    int64_t analyses;     /* how often a preconditioner has analysed this matrix's pattern so far */
    int64_t device_bytes; /* the most that a rank held, for all its matrices */

    double upload_seconds;   /* this matrix's last kd_matrix_create or kd_matrix_update, timed in the client */
    double assembly_seconds; /* the part of that which the daemon spent after the last byte had arrived */
    double analysis_seconds; /* the part of setup_seconds that depends on the pattern alone */
    double setup_seconds, solve_seconds;
    double total_seconds; /* this solve, timed in the client */

    int64_t note_count; /* a sentence for each fallback */
    const char *const *notes;

    int64_t halo_rows;       /* the most entries of x that a rank receives for one SpMV */
    int64_t halo_neighbours; /* the most ranks that one receives them from */

    int64_t amg_levels;             /* of pc=amg, or of the pressure system of pc=cpr; otherwise 0 */
    double amg_operator_complexity; /* nnz of all levels / nnz of the finest */
    int64_t cpr_pressure_index;     /* the unknown of each block that CPR took for pressure, from 0; otherwise -1 */

    const char *view; /* with view=true: the tree of solvers that ran, a line for each; otherwise empty */

    int64_t synchronisations; /* the most times that a rank waited for its device */
} kd_report;

void kd_report_free(kd_report **report);

/* Solves a real A x = b from x = 0. `report` may be NULL; it is set with KD_OK and KD_NOT_CONVERGED, and NULL
 * otherwise. */
kd_status kd_solve(kd_matrix *matrix, const double *b, double *x, const char *options, kd_report **report);

typedef struct kd_progress {
    const char *phase;   /* "upload", "waiting" or "solve" */
    int64_t done, total; /* bytes in "upload"; in "solve", the current right-hand side and their number */
    int64_t iteration;
    double relative_residual;
} kd_progress;

/* Called on the caller's thread, about ten times a second, while a call waits. Non-zero cancels that call.
 * It must not call the library with this client. */
typedef int (*kd_progress_fn)(void *context, const kd_progress *progress);
void kd_set_progress(kd_client *client, kd_progress_fn callback, void *context);

typedef struct kd_solve_desc {
    size_t struct_size;
    kd_value_type value_type; /* of b, guess and x */
    int64_t columns;          /* right-hand sides, one after another; 0 means 1 */
    const void *b;
    const void *guess; /* NULL for zeros; may be x */
    void *x;
    kd_matrix *preconditioner_source; /* optional: a matrix of the same rows and blocks to build it from */
} kd_solve_desc;
#define KD_SOLVE_DESC_INIT .struct_size = sizeof(kd_solve_desc)

kd_status kd_solve_with(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, kd_report **report);

/* ---- Dense matrices and products; docs/dense.md has the details ---- */

/* A dense matrix, or a vector, in your memory. Its values are only read, unless it is a call's result. */
typedef struct kd_dense_desc {
    size_t struct_size;
    kd_value_type value_type; /* the same for all the matrices of one call */
    kd_block_layout layout;
    int64_t rows, columns;
    int64_t leading_dimension; /* numbers from one row to the next, or one column in KD_COLUMN_MAJOR; 0 for no gaps */
    void *values;
    kd_matrix *resident; /* in place of all the above, for the b of a solve, and for B and C of a product */
    int32_t index_base;  /* at creation: 0 or 1, of the positions in messages */
} kd_dense_desc;
#define KD_DENSE_DESC_INIT .struct_size = sizeof(kd_dense_desc)

/* Uploads a matrix, or makes one of zeros where `values` is NULL. kd_matrix_release frees it. */
kd_status kd_dense_create(kd_client *client, const kd_dense_desc *desc, const char *options, kd_matrix **matrix);

/* Both take the matrix's shape and type, in any layout. After a failed update the old values stay in force. */
kd_status kd_dense_update(kd_matrix *matrix, const kd_dense_desc *desc);
kd_status kd_dense_download(kd_matrix *matrix, const kd_dense_desc *desc);

/* Factors now: a square matrix by LU, any other by QR. Without it, the first solve with new values does. The factors
 * stay on the daemon. A singular or rank-deficient matrix gives KD_ERR_INPUT. `report` may be NULL, here and below. */
kd_status kd_dense_factor(kd_matrix *matrix, const char *options, kd_report **report);

/* Solves A x = b for each column of b, by LU with partial pivoting. x may be b. It takes transpose=true. As in a
 * sparse solve, a column has converged only if its residual meets the tolerance. */
kd_status kd_dense_solve(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                         kd_report **report);

/* For each column of b, the x with the least |b - A x|, which is the result's residual_norm; or, where A has more
 * columns than rows, the solution of least norm. */
kd_status kd_least_squares(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                           kd_report **report);

/* Uploads a sparse matrix of desc->rows x `columns`, for products. kd_matrix_update replaces its values. */
kd_status kd_rectangular_create(kd_client *client, const kd_matrix_desc *desc, int64_t columns, const char *options,
                                kd_matrix **matrix);

/* C = alpha A B + beta C, for a dense A, or a sparse one with its wells. With a beta of 0, C is not read. */
kd_status kd_multiply(double alpha, kd_matrix *a, const kd_dense_desc *b, double beta, const kd_dense_desc *c,
                      const char *options, kd_report **report);

/* ---- Asynchronous calls ---- */

/* A call in progress. A thread of the library runs it, and its arrays belong to the library until it has
 * ended; the structs and the options may go at once. A client's calls run one after another, in the order made.
 * Errors in the arguments, too, are reported by kd_request_finish.
 *
 * If a change to a matrix fails or is cancelled, the calls that read the matrix fail with KD_ERR_INPUT, up to a change
 * of that kind that succeeds. Calls made after kd_request_finish has reported the failure use the old values. */
typedef struct kd_request kd_request;

/* `*matrix` may be used in further calls at once, and must be released even if its creation fails. */
kd_status kd_submit_create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix,
                           kd_request **request);
kd_status kd_submit_update(kd_matrix *matrix, const void *values, int64_t count, kd_request **request);
kd_status kd_submit_null_space(kd_matrix *matrix, const kd_null_space_desc *desc, kd_request **request);
kd_status kd_submit_wells(kd_matrix *matrix, const kd_wells_desc *desc, kd_request **request);
kd_status kd_submit_cpr_weights(kd_matrix *matrix, const kd_cpr_weights_desc *desc, kd_request **request);
kd_status kd_submit_near_null_space(kd_matrix *matrix, const kd_null_space_desc *desc, kd_request **request);
kd_status kd_submit_coordinates(kd_matrix *matrix, const double *coordinates, int64_t points, int32_t dimension,
                                kd_request **request);
kd_status kd_submit_fields(kd_matrix *matrix, const int32_t *labels, int64_t count, kd_request **request);
kd_status kd_submit_solve(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, kd_request **request);
kd_status kd_submit_dense_create(kd_client *client, const kd_dense_desc *desc, const char *options, kd_matrix **matrix,
                                 kd_request **request);
kd_status kd_submit_dense_update(kd_matrix *matrix, const kd_dense_desc *desc, kd_request **request);
kd_status kd_submit_dense_download(kd_matrix *matrix, const kd_dense_desc *desc, kd_request **request);
kd_status kd_submit_dense_factor(kd_matrix *matrix, const char *options, kd_request **request);
kd_status kd_submit_dense_solve(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x, const char *options,
                                kd_request **request);
kd_status kd_submit_least_squares(kd_matrix *matrix, const kd_dense_desc *b, const kd_dense_desc *x,
                                  const char *options, kd_request **request);
kd_status kd_submit_rectangular_create(kd_client *client, const kd_matrix_desc *desc, int64_t columns,
                                       const char *options, kd_matrix **matrix, kd_request **request);
kd_status kd_submit_multiply(double alpha, kd_matrix *a, const kd_dense_desc *b, double beta, const kd_dense_desc *c,
                             const char *options, kd_request **request);

/* Non-zero once the call has ended. kd_request_wait waits that long for it; a negative time means no limit. */
int kd_request_poll(kd_request *request);
int kd_request_wait(kd_request *request, double seconds);

/* Asks for an early end, and returns at once. A call that was too far along still succeeds. */
void kd_request_cancel(kd_request *request);

/* Waits for the end, returns what the blocking call would have, frees the request and clears the pointer. Every
 * request needs it, also after kd_disconnect. `report` may be NULL. */
kd_status kd_request_finish(kd_request **request, kd_report **report);

/* ---- Matrix-free operators on tensor-product elements; docs/operators.md has the details ---- */

enum { KD_LARGEST_BASIS = 32 };

typedef enum kd_quadrature { KD_GAUSS = 0, KD_GAUSS_LOBATTO = 1 } kd_quadrature;

/* An element has P^d nodes and Q^d quadrature points, both numbered with the first direction running fastest. */
typedef struct kd_basis {
    size_t struct_size;
    int32_t dimension;        /* d: 1 to 3 */
    int32_t nodes, points;    /* P and Q: 1 to KD_LARGEST_BASIS */
    kd_quadrature quadrature; /* of the Lagrange basis on Gauss-Lobatto nodes, which applies if the tables are NULL */
    const double *interpolation, *gradient; /* for each point, the values and derivatives of the P functions */
    const double *weights;                  /* Q */
} kd_basis;
#define KD_BASIS_INIT .struct_size = sizeof(kd_basis)

/* The Lagrange basis on [-1, 1]: P, Q, Q, Q * P and Q * P numbers. Any of the arrays may be NULL. Needs no daemon. */
kd_status kd_basis_lagrange(int32_t nodes, int32_t points, kd_quadrature quadrature, double *node_positions,
                            double *point_positions, double *weights, double *interpolation, double *gradient);

typedef enum kd_basis_action { KD_INTERPOLATE = 0, KD_GRADIENT = 1, KD_WEIGHTS = 2 } kd_basis_action;

/* Values at the nodes lie as [element][component][node], those at the points as [element][component][point], and
 * gradients, which are along the reference directions, as [element][component][direction][point]. */
typedef struct kd_basis_batch {
    size_t struct_size;
    kd_basis_action action;
    int32_t transposed; /* non-zero: from the points to the nodes */
    int64_t elements;
    int64_t components;  /* 0 means 1 */
    const double *input; /* not for KD_WEIGHTS */
    double *output;
} kd_basis_batch;
#define KD_BASIS_BATCH_INIT .struct_size = sizeof(kd_basis_batch)

/* Of the options, `device` and `ranks` apply. */
kd_status kd_basis_apply(kd_client *client, const kd_basis *basis, const kd_basis_batch *batch, const char *options);

/* alpha is `mass` times `mass_at_points`, and beta likewise. A number that is 0 leaves its term out. */
typedef struct kd_coefficients {
    size_t struct_size;
    double mass, diffusion;
    const double *mass_at_points, *diffusion_at_points; /* [element][point], or NULL for ones */
} kd_coefficients;
#define KD_COEFFICIENTS_INIT .struct_size = sizeof(kd_coefficients)

/* The weak form of alpha u - div(beta grad u), with a row for each node. A Dirichlet node's row is that of the
 * identity, so b holds its value. */
typedef struct kd_operator_desc {
    size_t struct_size;
    const kd_basis *basis;
    const kd_coefficients *coefficients;
    kd_index_type index_type; /* of connectivity and dirichlet_nodes */
    int32_t index_base;       /* 0 or 1: of those indices, and of the positions in every message */
    int64_t elements, nodes;
    const void *connectivity;  /* [element][P^d] */
    const double *coordinates; /* [node][d] */
    int64_t dirichlet_count;
    const void *dirichlet_nodes;
} kd_operator_desc;
#define KD_OPERATOR_DESC_INIT .struct_size = sizeof(kd_operator_desc)

/* An operator is a kd_matrix: it is solved with, measured, given a null space and released as any other. */
kd_status kd_operator_create(kd_client *client, const kd_operator_desc *desc, const char *options, kd_matrix **matrix);

/* Replaces both coefficients. After a failure the old ones stay in force. */
kd_status kd_operator_update(kd_matrix *matrix, const kd_coefficients *coefficients);

/* y = A x, for `columns` vectors, one after another. y may be x. */
kd_status kd_operator_apply(kd_matrix *matrix, int64_t columns, const double *x, double *y);

/* The first two in the background, as kd_submit_create and kd_submit_update. */
kd_status kd_submit_operator_create(kd_client *client, const kd_operator_desc *desc, const char *options,
                                    kd_matrix **matrix, kd_request **request);
kd_status kd_submit_operator_update(kd_matrix *matrix, const kd_coefficients *coefficients, kd_request **request);

/* ---- Kept matrices and detached jobs; docs/jobs.md has the details ----
 *
 * They belong to the user and outlast the client; with the daemon's --state-dir, the daemon too. Times are seconds
 * since 1970. */

/* As kd_matrix_create, and keeps the matrix under a name: UTF-8 without control characters, up to 255 bytes, and not
 * all digits. A kept matrix cannot be changed. `matrix` may be NULL. The option keep=NAME does the same for any call
 * that creates a matrix. */
kd_status kd_matrix_keep(kd_client *client, const char *name, const kd_matrix_desc *desc, const char *options,
                         kd_matrix **matrix);

/* A handle for solves and dumps, which kd_matrix_release frees: of a kept matrix, or of any of the user's by its id
 * in decimal. */
kd_status kd_matrix_open(kd_client *client, const char *name, kd_matrix **matrix);

/* Open handles go on working. It is refused while a detached job needs the matrix. */
kd_status kd_matrix_remove(kd_client *client, const char *name);

typedef struct kd_matrix_info {
    const char *name; /* "" unless it is kept */
    int64_t id;       /* 0 for a kept matrix that has not been used since the daemon's start */
    const char *type; /* "sparse", "dense", "rectangular", "operator", ... */
    int64_t rows, columns;
    int64_t entries; /* numbers, as uploaded; of an operator, its elements */
    int32_t block_size;
    kd_value_type value_type;
    int32_t ranks;
    const char *device, *options;
    double kept_time;
} kd_matrix_info;

typedef struct kd_matrix_list {
    int64_t count;
    const kd_matrix_info *const *items;
    int64_t damaged_files; /* that the daemon has set aside, whoever owned them */
} kd_matrix_list;

/* All of the user's matrices, kept or not. */
kd_status kd_list_matrices(kd_client *client, kd_matrix_list **matrices);
void kd_matrix_list_free(kd_matrix_list **matrices);

kd_status kd_matrix_get_info(kd_matrix *matrix, kd_matrix_info **info);
void kd_matrix_info_free(kd_matrix_info **info); /* only for kd_matrix_get_info's */

/* Submits a solve with a kept matrix, and returns when the daemon has stored it. desc->x is not used. The job's
 * number needs all 64 bits of its variable. A private daemon refuses. */
kd_status kd_job_submit(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, int64_t *job);

typedef struct kd_job_info {
    int64_t id;
    const char *kind, *matrix, *options;
    const char *state; /* "queued", "running", "done", "failed" or "cancelled" */
    int32_t ended;
    kd_status status;    /* once it has ended: what the blocking call would have returned */
    const char *message; /* of a failure */
    const char *reason;  /* this and the next two as in kd_report; the numbers also while it runs */
    int64_t iterations;
    double relative_residual;
    double accepted_time, ended_time;
    int64_t result_rows, result_columns, result_bytes;
    kd_value_type value_type;
} kd_job_info;

typedef struct kd_job_list {
    int64_t count;
    const kd_job_info *const *items;
    int64_t damaged_files;
} kd_job_list;

kd_status kd_list_jobs(kd_client *client, kd_job_list **jobs);
void kd_job_list_free(kd_job_list **jobs);

/* Waits at most that long for the job's end; a negative time means no limit. It returns KD_OK however the job stands.
 * The progress callback can end the wait, which leaves the job alone. */
kd_status kd_job_wait(kd_client *client, int64_t job, double seconds, kd_job_info **info);
void kd_job_info_free(kd_job_info **info); /* only for kd_job_wait's */

/* For a job that has ended: returns what kd_solve_with would have. `bytes` is the size of x, the job's result_bytes. */
kd_status kd_job_fetch(kd_client *client, int64_t job, void *x, size_t bytes, kd_report **report);

/* kd_job_fetch in two steps, for a caller that saves x in between: after kd_job_peek the result is still among the
 * unfetched_results that a drain waits for, until kd_job_acknowledge. */
kd_status kd_job_peek(kd_client *client, int64_t job, void *x, size_t bytes, kd_report **report);
kd_status kd_job_acknowledge(kd_client *client, int64_t job);

/* Returns once the job has ended, and no restart can undo that. One that was too far along still succeeds. */
kd_status kd_job_cancel(kd_client *client, int64_t job);

/* Deletes a job that has ended, with its result. */
kd_status kd_job_remove(kd_client *client, int64_t job);

/* A square sparse matrix as the daemon holds it: in KD_BSR, counted from 0, with sorted rows and no duplicates. */
typedef struct kd_dump {
    int64_t rows, blocks;
    int32_t block_size;
    kd_value_type value_type; /* KD_FP64 or KD_COMPLEX_FP64 */
    int64_t *row_start, *column;
    double *values;     /* each block row by row */
    double *b;          /* the last right-hand side of its last solve, or NULL */
    int32_t is_partial; /* it has been given wells or a null space, which are left out */
} kd_dump;

kd_status kd_matrix_dump(kd_matrix *matrix, kd_dump **dump);
void kd_dump_free(kd_dump **dump);

/* ---- Benchmarks ---- */

typedef struct kd_measurement {
    const char *name; /* "copy", "values", "product", "pc_analysis", "pc_setup", "pc_apply" */
    double seconds;   /* the median, on the slowest rank */
    double bytes;     /* the least that must move through one rank's device memory, or 0 */
    double error;     /* of the result, relative to the CPU back end's */
} kd_measurement;

typedef struct kd_measurements {
    int64_t count;
    const kd_measurement *const *items;
} kd_measurements;

/* Times the kernels that a solve with these options would run. */
kd_status kd_measure(kd_matrix *matrix, const char *options, kd_measurements **measurements);
void kd_measurements_free(kd_measurements **measurements);

/* ---- The daemon ---- */

typedef struct kd_device {
    int32_t rank;
    const char *host;
    const char *kind; /* "gpu" or "cpu" */
    const char *name;
    const char *fallback; /* why device=auto left this rank on its CPU, or "" */
    int32_t gpu_id;       /* -1 on the CPU */
    int64_t memory_bytes, shared_memory_per_block;
    int64_t host_bytes_held, gpu_bytes_held; /* for all users, as the limits count them, after the rank's last job */
    const char *activity;                    /* "idle", or the kind of request that the rank is running */
    double busy_seconds;                     /* since the daemon started */
} kd_device;

typedef struct kd_server_info {
    const char *version, *address;
    const char *activity; /* "idle", or the kind of the request that has run longest */
    uint64_t instance;    /* differs after a restart */
    double uptime_seconds;
    int64_t clients, matrices, queued_requests, finished_solves;
    int64_t device_bytes; /* the most that a rank held after its last request */
    int32_t ranks;
    const kd_device *const *devices; /* one for each rank */
    int64_t streamed_bytes;          /* of arrays that came or went in chunks, */
    int64_t relayed_bytes;           /* the part of them that rank 0 passed on for other ranks, */
    int64_t shared_bytes;            /* and of arrays in shared memory */
    const char *user;                /* this client's user name on the daemon */
    int32_t is_admin, draining;
    int64_t unfetched_results; /* of detached jobs, ended or not, that no state directory holds */
} kd_server_info;

/* Answered at once, also during a solve. */
kd_status kd_server_status(kd_client *client, kd_server_info **info);
void kd_server_info_free(kd_server_info **info);

/* Asks the daemon to cancel what it is doing and end. This and the next are for administrators. */
kd_status kd_server_stop(kd_client *client);

/* Asks it to take no new jobs, and to end when those that it has are over and it has no unfetched_results. Returns at
 * once. */
kd_status kd_server_drain(kd_client *client);

#ifdef __cplusplus
}
#endif

#endif
