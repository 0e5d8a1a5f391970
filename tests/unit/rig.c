#include "config.h"

#include "tests/unit/rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

Arena host_memory, cpu, gpu;
static uint64_t seed;

double random_number(void)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (double)(seed >> 11) / 4503599627370496.0 - 1;
}

double *random_vector(int64_t n)
{
    double *vector = HOST_ARRAY(&host_memory, double, n);
    for (int64_t i = 0; i < n; i++)
        vector[i] = random_number();
    return vector;
}

static int32_t list_grid_row(Shape shape, int32_t side, int32_t rows, int32_t row, int32_t *column)
{
    int32_t count = 0;
    for (int k = 0; k < 27; k++) {
        const int dx = k % 3 - 1, dy = k / 3 % 3 - 1, dz = k / 9 - 1;
        const int32_t x = row % side + dx, y = row / side % side + dy, other = row + dx + (dy + dz * side) * side;
        if (x >= 0 && x < side && y >= 0 && y < side && other >= 0 && other < rows &&
            (shape == STENCIL || abs(dx) + abs(dy) + abs(dz) <= 1))
            column[count++] = other;
    }
    return count;
}

static int32_t list_row(Shape shape, int32_t rows, int32_t row, int32_t *column)
{
    if (shape == GRID || shape == STENCIL)
        return list_grid_row(shape, 2 + (int32_t)cbrt(rows), rows, row, column);
    const double density = shape == SCATTERED ? (row % 97 == 50 ? 150 : 1 + row % 13) / (double)rows : 0;
    int32_t count = 0;
    for (int32_t other = 0; other < rows; other++)
        if (other == row || (shape == ARROW && (row == rows - 1 || other == rows - 1)) ||
            (shape == CHAIN && other == row - 1) || (shape == SCATTERED && fabs(random_number()) < density))
            column[count++] = other;
    return count;
}

LocalMatrix random_matrix(Shape shape, int32_t rows, int n, bool pivoting)
{
    int32_t *start = HOST_ARRAY(&host_memory, int32_t, rows + 1),
            *column = HOST_ARRAY(&host_memory, int32_t, 40 * rows + 400);
    for (int32_t row = 0; row < rows; row++)
        start[row + 1] = start[row] + list_row(shape, rows, row, column + start[row]);
    double *values = random_vector((int64_t)start[rows] * n * n);
    for (int32_t row = 0; row < rows; row++)
        for (int64_t k = start[row]; k < start[row + 1]; k++)
            for (int i = 0; column[k] == row && i < n; i++)
                values[(k * n + i) * n + (i + pivoting) % n] += 1 + n * (start[row + 1] - start[row]);
    const Pattern pattern = {rows, n, start, column};
    return (LocalMatrix){.host = pattern, .device = pattern, .values = values};
}

const LocalMatrix *matrix_on(Arena *arena, const LocalMatrix *a)
{
    const int64_t rows = a->host.rows, blocks = a->host.row_start[rows], n = a->host.block_size;
    LocalMatrix *copy = HOST_ARRAY(arena, LocalMatrix, 1);
    *copy = *a;
    copy->device.row_start = arena_upload(arena, a->host.row_start, rows + 1, sizeof(int32_t));
    copy->device.column = arena_upload(arena, a->host.column, blocks, sizeof(int32_t));
    copy->row_of = a->row_of ? arena_upload(arena, a->row_of, rows, sizeof(int32_t)) : NULL;
    copy->values = vector_on(arena, a->values, blocks * n * n);
    return copy;
}

double *vector_on(Arena *arena, const double *host, int64_t n) { return arena_upload(arena, host, n, sizeof *host); }

double *poisoned_vector(Arena *arena, int64_t n)
{
    double *host = HOST_ARRAY(&host_memory, double, n);
    for (int64_t i = 0; i < n; i++)
        host[i] = NAN;
    return vector_on(arena, host, n);
}

double *fetch(Arena *arena, const double *device, int64_t n)
{
    Backend *backend = arena->backend;
    double *host = HOST_ARRAY(&host_memory, double, n);
    backend->ops->copy(backend, host, device, (size_t)n * sizeof *host);
    backend->ops->wait(backend);
    if (backend->failure != BACKEND_OK)
        fail_msg("%s", backend->message);
    return host;
}

void assert_close(const double *got, const double *right, int64_t n, double tolerance, const char *what)
{
    double largest = 0;
    for (int64_t i = 0; i < n; i++)
        largest = fmax(largest, fabs(right[i]));
    for (int64_t i = 0; i < n; i++)
        if (!(fabs(got[i] - right[i]) <= tolerance * largest))
            fail_msg("%s: number %ld of %ld is %.17g, not %.17g", what, (long)i, (long)n, got[i], right[i]);
}

int begin_test(void **state)
{
    (void)state;
    seed = 1;
    return 0;
}

int end_test(void **state)
{
    (void)state;
    arena_free(&host_memory);
    arena_free(&cpu);
    arena_free(&gpu);
    return cpu.backend->bytes_in_use || (gpu.backend && gpu.backend->bytes_in_use) ? -1 : 0;
}

bool open_back_ends(void)
{
    char why_not[256] = "this build has no GPU back end";
    host_memory = cpu = arena_on(cpu_backend_open());
#ifdef HAVE_GPU
    if (gpu_count(why_not, sizeof why_not))
        gpu = arena_on(gpu_backend_open(0, why_not, sizeof why_not));
#endif
    if (!gpu.backend)
        printf("GPU tests skipped: %s\n", why_not);
    return gpu.backend != NULL;
}

int close_back_ends(void **state)
{
    (void)state;
    cpu.backend->ops->close(cpu.backend);
    if (gpu.backend)
        gpu.backend->ops->close(gpu.backend);
    return 0;
}
