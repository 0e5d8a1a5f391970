/* Seeded matrices and vectors on the CPU back end and on the GPU, for tests that compare the two. */
#ifndef TESTS_UNIT_RIG_H
#define TESTS_UNIT_RIG_H

#include "kernels/arena.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef enum {
    GRID,      /* 7 points: no triangles */
    STENCIL,   /* 27 points */
    SCATTERED, /* random and not symmetric, with rows of any length */
    ARROW,     /* a full last row and column */
    CHAIN,     /* bidiagonal: as many levels as rows */
    DIAGONAL,
} Shape;

/* Host memory that lasts until the end of the test. */
extern Arena host_memory;

double random_number(void); /* from -1 to 1 */
double *random_vector(int64_t n);

/* About `rows` block rows. The diagonal blocks dominate; with `pivoting`, only after an exchange of rows. */
LocalMatrix random_matrix(Shape shape, int32_t rows, int block_size, bool pivoting);

/* The same matrix for the back end of `arena`. */
const LocalMatrix *matrix_on(Arena *arena, const LocalMatrix *a);
double *vector_on(Arena *arena, const double *host, int64_t n);

/* NaN throughout, so that a number which nothing wrote shows. */
double *poisoned_vector(Arena *arena, int64_t n);

/* Also asserts that the back end has not failed. */
double *fetch(Arena *arena, const double *device, int64_t n);

void assert_close(const double *got, const double *right, int64_t n, double tolerance, const char *what);

/* An arena on each back end, for the test in hand. */
extern Arena cpu, gpu;
int begin_test(void **state);
int end_test(void **state);
#define KERNEL_TEST(function) cmocka_unit_test_setup_teardown(function, begin_test, end_test)

/* Opens the back ends; false where there is no GPU. */
bool open_back_ends(void);
int close_back_ends(void **state);
enum { SKIPPED = 77 };

#endif
