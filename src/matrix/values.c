/* A matrix's values: from the client, and from one matrix to another. */
#include "src/matrix/assembly.h"

#include "kernels/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    int64_t block;
    int32_t row, column;
} BlockPlace;

static void note_place(void *context, int32_t block, int32_t row, int32_t column)
{
    BlockPlace *place = context;
    if (block == place->block)
        *place = (BlockPlace){block, row, column};
}

/* Collective. Names the first value of the client's that is not finite, on the rank that received it. */
static int64_t first_bad_value(const Matrix *a, MatrixValues values, const void *staged)
{
    const int64_t width = gather_item_size(&a->local.map);
    const bool fp32 = values.type == VALUES_FP32;
    const int64_t count = a->entry_plan.sent * width;
    int64_t bad =
        a->entry_plan.is_local ? a->backend->ops->check_finite(a->backend, staged, fp32, count).first_not_finite : -1;
    for (int64_t i = 0; !a->entry_plan.is_local && bad < 0 && i < count; i++)
        bad = isfinite(number_at(values.data, fp32, i)) ? -1 : i;
    int64_t first = bad < 0 ? INT64_MAX : (a->first_entry * width + bad) / (width / a->local.map.width);
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT64_T, MPI_MIN, a->team->comm);
    return first;
}

/* Collective. Finds the row and column by assembling the refused values into a temporary. Without the memory for that,
 * the message names only the position in the client's array. */
static Status refuse_values(Matrix *a, MatrixValues values, const void *staged, Error *err)
{
    Backend *backend = a->backend;
    const int64_t position = first_bad_value(a, values, staged), n = a->rows->block_size,
                  numbers = a->local.blocks * n * n;
    char which[48] = "a value";
    if (position != INT64_MAX)
        snprintf(which, sizeof which, "value %" PRId64, position + a->index_base);

    Status rc = STATUS_OK;
    Arena scratch = arena_on(backend);
    double *aside = DEVICE_ARRAY(&scratch, double, numbers);
    if (aside)
        backend->ops->gather(backend, &a->local.map, staged, values.type == VALUES_FP32, aside);
    const int64_t bad = aside ? backend->ops->check_finite(backend, aside, false, numbers).first_not_finite : -1;
    backend_status(backend, err);
    arena_free(&scratch);
    if (bad >= 0) {
        BlockPlace place = {.block = bad / (n * n)};
        matrix_visit(a, note_place, &place);
        rc = fail(err, STATUS_NOT_FINITE,
                  "the matrix is not finite (NaN or infinity) in row %" PRId64 ", column %" PRId64
                  "; the first such number in the array is %s",
                  client_row(a->rows, place.row * n + bad / n % n),
                  (matrix_global_column(a, place.column) * n + bad % n) / a->rows->parts + a->rows->index_base, which);
    }
    if (team_agree(a->team, rc, err) != STATUS_OK)
        return err->status;
    return fail(err, STATUS_NOT_FINITE, "%s of the matrix is not finite (NaN or infinity)", which);
}

/* A matrix's first values have none to spoil, so they go straight into place: from the host to a GPU, only by a plain
 * copy. False if they have not, or are not finite. */
static bool place_first_values(Matrix *a, const void *values, bool fp32, bool on_gpu)
{
    Backend *backend = a->backend;
    const GatherMap *map = &a->local.map;
    if (backend->is_gpu && !on_gpu && (fp32 || map->source || map->transposed_size || map->complex_block_size))
        return false;
    backend->ops->gather(backend, map, values, fp32, a->local.interior.values);
    return backend->ops->check_finite(backend, a->local.interior.values, false, gather_result_size(map))
               .first_not_finite < 0;
}

Status matrix_set_values(Matrix *a, MatrixValues values, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    Arena scratch = arena_on(backend);
    const bool fp32 = values.type == VALUES_FP32;
    const size_t size = fp32 ? sizeof(float) : sizeof(double);
    const int64_t width = gather_item_size(&a->local.map), count = a->entry_plan.received * width;
    if (backend->is_gpu && !a->entry_plan.is_local) {
        if (values.on_gpu)
            values.data = arena_download(&scratch, values.data, a->entry_plan.sent * width, size);
        values.on_gpu = false;
        TRY(team_check(a->team, backend, err));
    }
    const void *arrived = exchange_forward(&a->entry_plan, &scratch, values.data, size * width, err);
    TRY(arrived ? STATUS_OK : err->status);

    if (!a->version && !team_total(a->team, !place_first_values(a, arrived, fp32, values.on_gpu)))
        goto placed;
    /* New values wait until every rank has found them finite. */
    const void *staged = arrived;
    if (backend->is_gpu ? !values.on_gpu : a->entry_plan.is_local) {
        void *copy = arena_device_uninit(&scratch, count, size);
        if ((staged = copy))
            backend->ops->copy(backend, copy, arrived, (size_t)count * size);
    }
    const bool finite = !staged || backend->ops->check_finite(backend, staged, fp32, count).first_not_finite < 0;
    TRY(team_check(a->team, backend, err));
    if (team_total(a->team, !finite))
        TRY(refuse_values(a, values, staged, err));
    backend->ops->gather(backend, &a->local.map, staged, fp32, a->local.interior.values);
placed:
    a->version++;
    TRY(team_check(a->team, backend, err));
done:
    arena_free(&scratch);
    return rc;
}

const double *matrix_host_values(const Matrix *a, Arena *arena)
{
    if (!a->backend->is_gpu)
        return a->local.interior.values;
    matrix_fetch_pattern(a);
    const int64_t count = a->local.blocks * a->rows->block_size * a->rows->block_size;
    return arena_download(arena, a->local.interior.values, count, sizeof(double));
}

typedef struct {
    const Matrix *a;
    int64_t *row, *column;
} BlockList;

static void list_block(void *context, int32_t block, int32_t row, int32_t column)
{
    const BlockList *listing = context;
    listing->row[block] = global_row(listing->a->rows, row);
    listing->column[block] = matrix_global_column(listing->a, column);
}

/* A's blocks are uploaded as a client's would be, so a transpose or another distribution needs no code of its own. */
static Status copy_pattern(const Matrix *a, Backend *backend, const Distribution *rows, bool transposed, Matrix **copy,
                           Error *err)
{
    Status rc = STATUS_OK;
    const MatrixShape shape = {
        .block_size = rows->block_size, .entry_size = a->rows->block_size, .column_major = transposed};
    if (a->team->size == 1 && rows->block_size != shape.entry_size) { /* then it can stay on the device */
        const Pattern *own = &a->local.interior.device;
        const MatrixEntries entries = {.count = a->local.blocks,
                                       .narrow = true,
                                       .column = own->column,
                                       .row_start = own->row_start,
                                       .row_count = a->rows->rows};
        return matrix_create(backend, rows, &shape, &entries, copy, err);
    }
    Arena scratch = arena_on(backend);
    BlockList listing = {a, HOST_ARRAY(&scratch, int64_t, a->local.blocks),
                         HOST_ARRAY(&scratch, int64_t, a->local.blocks)};
    matrix_fetch_pattern(a);
    TRY(team_check(a->team, a->backend, err));
    TRY(team_check(a->team, backend, err));
    matrix_visit(a, list_block, &listing);
    const MatrixEntries entries = {.count = a->local.blocks,
                                   .row = transposed ? listing.column : listing.row,
                                   .column = transposed ? listing.row : listing.column};
    TRY(matrix_create(backend, rows, &shape, &entries, copy, err));
    (*copy)->local.map.transposed_in_pairs = rows->parts == 2;
done:
    arena_free(&scratch);
    return rc;
}

Status matrix_copy(const Matrix *a, Backend *backend, const Distribution *rows, bool transposed, Matrix **copy,
                   Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    if (a->matrix_free)
        return a->matrix_free->approximate(a, copy, err);
    if (!*copy)
        TRY(copy_pattern(a, backend, rows, transposed, copy, err));
    Matrix *b = *copy;
    if (b->version == a->version)
        goto done;
    if (b->entry_plan.is_local && b->backend == a->backend) {
        backend->ops->gather(backend, &b->local.map, a->local.interior.values, false, b->local.interior.values);
    } else {
        const double *values = b->backend == a->backend ? a->local.interior.values : matrix_host_values(a, &scratch);
        TRY(team_check(a->team, a->backend, err));
        TRY(matrix_set_values(
            b, (MatrixValues){values, VALUES_FP64, .on_gpu = backend->is_gpu && b->backend == a->backend}, err));
    }
    b->version = a->version;
done:
    arena_free(&scratch);
    return rc;
}
