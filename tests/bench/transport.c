/* usage: transport ADDRESS
 * Against a one-rank daemon on loopback TCP: a tiny solve's latency, the rate of uploads over sockets beside bare
 * ZeroMQ's, and their rate through shared chunks into the memory of the daemon's device. */
#include "clients/c/krylovd.h"
#include "kernels/clock.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zmq.h>

enum { CHUNK_BYTES = 4 << 20, CHUNKS = 64, WINDOW = 4, MAX_STREAMS = 4, UPLOADS = 9, SOLVES = 5001 };
enum { SIDE = 8, BYTES = CHUNKS * CHUNK_BYTES, VALUES = BYTES / sizeof(double), BLOCKS = VALUES / SIDE / SIDE };

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "transport: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void check(kd_status status) { require(status == KD_OK, kd_last_error()); }

static int ascending(const void *a, const void *b)
{
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double quantile(double *samples, int count, double share)
{
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return samples[(int)(share * (count - 1))];
}

/* ---- Bare ZeroMQ: an I/O thread for each end of each stream, no copy on sending, and the data is dropped ---- */

typedef struct {
    void *sender, *receiver;
    const char *bytes;
    int chunks;
} Stream;

static void *send_chunks(void *argument)
{
    const Stream *stream = argument;
    for (size_t chunk = 0; chunk < (size_t)stream->chunks; chunk++)
        require(zmq_send_const(stream->sender, stream->bytes + chunk * CHUNK_BYTES, CHUNK_BYTES, 0) > 0, "zmq_send");
    return NULL;
}

static void *receive_chunks(void *argument)
{
    const Stream *stream = argument;
    for (int chunk = 0; chunk < stream->chunks; chunk++)
        require(zmq_recv(stream->receiver, NULL, 0, 0) == CHUNK_BYTES, "zmq_recv");
    return NULL;
}

static void *open_end(void *context, int type, int io_thread)
{
    void *socket = zmq_socket(context, type);
    zmq_setsockopt(socket, ZMQ_AFFINITY, &(uint64_t){UINT64_C(1) << io_thread}, sizeof(uint64_t));
    zmq_setsockopt(socket, ZMQ_RCVHWM, &(int){WINDOW}, sizeof(int));
    return socket;
}

static Stream open_stream(void *context, int number, int count, const double *values)
{
    const Stream stream = {open_end(context, ZMQ_PUSH, 2 * number), open_end(context, ZMQ_PULL, 2 * number + 1),
                           (const char *)values + (size_t)number * BYTES / (size_t)count, CHUNKS / count};
    char address[64];
    size_t size = sizeof address;
    require(zmq_bind(stream.receiver, "tcp://127.0.0.1:*") == 0 &&
                zmq_getsockopt(stream.receiver, ZMQ_LAST_ENDPOINT, address, &size) == 0 &&
                zmq_connect(stream.sender, address) == 0,
            "cannot open a loopback stream");
    return stream;
}

static double time_bare(Stream *streams, int count)
{
    pthread_t threads[2 * MAX_STREAMS];
    const double start = clock_seconds();
    for (int i = 0; i < 2 * count; i++)
        require(pthread_create(&threads[i], NULL, i % 2 ? send_chunks : receive_chunks, &streams[i / 2]) == 0,
                "thread");
    for (int i = 0; i < 2 * count; i++)
        pthread_join(threads[i], NULL);
    return clock_seconds() - start;
}

/* ---- The daemon ---- */

/* One block, SIDE times the identity in all, sent as many repeats: much to upload and next to nothing to solve. */
static kd_matrix *create_repeats(kd_client *client, double *values, const char *options)
{
    static const int32_t zeros[BLOCKS];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = i / SIDE % SIDE == i % SIDE ? (double)SIDE / BLOCKS : 0;
    const int32_t row_start[] = {0, BLOCKS};
    const kd_matrix_desc desc = {KD_MATRIX_DESC_INIT, .format = KD_BSR,       .block_size = SIDE,    .rows = SIDE,
                                 .entries = BLOCKS,   .row_index = row_start, .column_index = zeros, .values = values};
    kd_matrix *matrix;
    check(kd_matrix_create(client, &desc, options, &matrix));
    return matrix;
}

/* The last upload's time in the client, less what the daemon spent on the arrays once they had all arrived. */
static double last_transfer_seconds(kd_matrix *matrix)
{
    double b[SIDE] = {SIDE}, x[SIDE];
    kd_report *report;
    check(kd_solve(matrix, b, x, NULL, &report));
    require(fabs(x[0] - 1) < 1e-8, "the solution is wrong");
    const double seconds = report->upload_seconds - report->assembly_seconds;
    kd_report_free(&report);
    return seconds;
}

static double time_upload(kd_matrix *matrix, const double *values)
{
    check(kd_matrix_update(matrix, values, VALUES));
    return last_transfer_seconds(matrix);
}

static void time_shared_chunks(const char *address, double *values)
{
    double first[UPLOADS], later[UPLOADS];
    for (int round = 0; round < UPLOADS; round++) {
        kd_client *client;
        usleep(300000); /* for the daemon to free what the last client held */
        check(kd_connect(address, NULL, &client));
        kd_matrix *matrix = create_repeats(client, values, NULL);
        first[round] = BYTES / last_transfer_seconds(matrix) / 1e9;
        later[round] = BYTES / time_upload(matrix, values) / 1e9;
        kd_disconnect(&client);
    }
    printf("shared chunks: a client's first upload %.1f GB/s, its second %.1f GB/s (target 20, with a GPU)\n",
           quantile(first, UPLOADS, 0.5), quantile(later, UPLOADS, 0.5));
}

static void compare_uploads(const char *address, int count, double *values)
{
    char options[64];
    kd_client *client;
    Stream streams[MAX_STREAMS];
    double bare[UPLOADS], ours[UPLOADS];
    snprintf(options, sizeof options, "streams=%d copy_threads=0", count);
    check(kd_connect(address, options, &client));
    kd_matrix *matrix = create_repeats(client, values, "device=cpu");
    void *context = zmq_ctx_new();
    zmq_ctx_set(context, ZMQ_IO_THREADS, 2 * count);
    for (int i = 0; i < count; i++)
        streams[i] = open_stream(context, i, count, values);
    for (int round = 0; round < UPLOADS; round++) {
        bare[round] = BYTES / time_bare(streams, count) / 1e9;
        ours[round] = BYTES / time_upload(matrix, values) / 1e9;
    }
    const double bare_rate = quantile(bare, UPLOADS, 0.5), our_rate = quantile(ours, UPLOADS, 0.5);
    printf("%d stream%s: upload %.2f GB/s, bare ZeroMQ %.2f GB/s: %.0f%% (target 70%%)\n", count, count > 1 ? "s" : "",
           our_rate, bare_rate, 100 * our_rate / bare_rate);
    for (int i = 0; i < count; i++) {
        zmq_close(streams[i].sender);
        zmq_close(streams[i].receiver);
    }
    zmq_ctx_term(context);
    kd_disconnect(&client);
}

static void time_tiny_solves(const char *address)
{
    static double seconds[SOLVES];
    const int32_t row_start[] = {0, 2, 5, 7}, column[] = {0, 1, 0, 1, 2, 1, 2};
    const double values[] = {4, -1, -2, 4, -1, -2, 4};
    kd_client *client;
    kd_matrix *matrix;
    check(kd_connect(address, NULL, &client));
    check(kd_matrix_create_csr(client, 3, row_start, column, values, "device=cpu", &matrix));
    for (int k = 1; k <= SOLVES; k++) {
        double b[] = {2.0 * k, 3.0 * k, 8.0 * k}, x[3];
        const double start = clock_seconds();
        check(kd_solve(matrix, b, x, NULL, NULL));
        seconds[k - 1] = clock_seconds() - start;
        require(fabs(x[2] / k - 3) < 1e-8, "the solution is wrong");
    }
    printf("tiny solve: median %.3f ms (target 0.5), 99th percentile %.3f ms\n", 1e3 * quantile(seconds, SOLVES, 0.5),
           1e3 * quantile(seconds, SOLVES, 0.99));
    kd_disconnect(&client);
}

int main(int argc, char **argv)
{
    require(argc == 2, "give the address of a one-rank daemon on loopback TCP");
    double *values = malloc(BYTES);
    require(values, "out of memory");
    time_tiny_solves(argv[1]);
    compare_uploads(argv[1], 1, values);
    compare_uploads(argv[1], MAX_STREAMS, values);
    time_shared_chunks(argv[1], values);
    free(values);
    return EXIT_SUCCESS;
}
