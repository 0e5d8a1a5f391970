#include "src/matrix/dense/redistribute.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* The largest message, and the largest buffer for a transposition. */
enum { MESSAGE_BYTES = 4 << 20, TRANSPOSE_BYTES = 64 << 20 };
enum { TAG_ROWS = 71 };

DenseWork dense_work_begin(const Team *team, Backend *backend, int index_base, Error *err)
{
    return (DenseWork){team, backend, dense_ops(backend), index_base, err, .arena = arena_on(backend)};
}

void dense_work_end(DenseWork *w)
{
    arena_free(&w->arena);
    scratch_free(&w->scratch);
}

static RowRange common_rows(RowRange a, RowRange b)
{
    const int64_t first = MAX(a.first, b.first), end = MIN(a.first + a.count, b.first + b.count);
    return (RowRange){first, (int32_t)MAX(end - first, 0)};
}

static Dense view_rows(LocalRows a, RowRange rows)
{
    return dense_rows(a.local, rows.count ? (int32_t)(rows.first - a.first) : 0, rows.count);
}

static void pass_piece(DenseWork *w, Dense piece, void *buffer, int peer, bool sending)
{
    const Dense host = dense_view(buffer, piece.type, piece.rows, piece.columns);
    const int bytes = piece.rows * piece.columns * (int)number_bytes(piece.type);
    if (!sending)
        MPI_Recv(buffer, bytes, MPI_BYTE, peer, TAG_ROWS, w->team->comm, MPI_STATUS_IGNORE);
    w->ops->transfer(w->backend, sending ? host : piece, sending ? piece : host);
    w->backend->ops->wait(w->backend);
    if (sending)
        MPI_Send(buffer, bytes, MPI_BYTE, peer, TAG_ROWS, w->team->comm);
}

static void pass_rows(DenseWork *w, Dense rows, void *buffer, int peer, bool sending)
{
    const int64_t capacity = MESSAGE_BYTES / (int64_t)number_bytes(rows.type);
    const int64_t height = MIN(rows.rows, capacity), width = height ? capacity / height : rows.columns;
    for (int64_t column = 0; column < rows.columns; column += width)
        for (int64_t row = 0; row < rows.rows; row += height)
            pass_piece(w,
                       dense_part(rows, row, column, MIN(height, rows.rows - row), MIN(width, rows.columns - column)),
                       buffer, peer, sending);
}

Status local_rows_copy(DenseWork *w, LocalRows to, LocalRows from)
{
    const int me = w->team->rank, ranks = w->team->size;
    const struct {
        RowRange has, wants;
    } mine = {local_range(from), local_range(to)}, *all;
    void *table = arena_host(&w->arena, ranks, sizeof mine);
    void *buffer = ranks > 1 ? arena_host(&w->arena, MESSAGE_BYTES, 1) : NULL;
    const RowRange own = common_rows(mine.has, mine.wants);
    Status rc;
    TRY(dense_check(w));
    w->ops->transfer(w->backend, view_rows(to, own), view_rows(from, own));
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, table, sizeof mine, MPI_BYTE, w->team->comm);
    all = table;
    /* All ranks take the pairs by sender and then by receiver, which rules out deadlock. */
    for (int sender = 0; sender < ranks; sender++) {
        if (sender != me)
            pass_rows(w, view_rows(to, common_rows(all[sender].has, mine.wants)), buffer, sender, false);
        for (int receiver = 0; sender == me && receiver < ranks; receiver++)
            if (receiver != me)
                pass_rows(w, view_rows(from, common_rows(mine.has, all[receiver].wants)), buffer, receiver, true);
    }
done:
    arena_drop(&w->arena, table);
    arena_drop(&w->arena, buffer);
    return rc;
}

Status local_rows_fetch(DenseWork *w, LocalRows from, RowRange wanted, LocalRows *out)
{
    const bool is_local = common_rows(local_range(from), wanted).count == wanted.count;
    const LocalRows copy =
        local_rows_new(&w->arena, from.local.type, is_local ? (RowRange){0} : wanted, from.local.columns);
    *out = is_local ? (LocalRows){wanted.first, view_rows(from, wanted)} : copy;
    return local_rows_copy(w, copy, from);
}

/* A row-major host matrix is its column-major transpose, which is copied and transposed in bands. */
static void host_transfer_by_rows(DenseWork *w, Dense device, void *values, bool to_device)
{
    const Dense host = dense_view(values, device.type, device.columns, device.rows);
    const int64_t height = MIN(device.rows, MAX(1, TRANSPOSE_BYTES / (int64_t)number_bytes(device.type) / host.rows));
    const Dense workspace = dense_new(&w->arena, device.type, host.rows, height);
    for (int64_t row = 0; workspace.values && row < device.rows; row += height) {
        const int32_t count = MIN(height, device.rows - row);
        const Dense band = dense_part(workspace, 0, 0, host.rows, count),
                    there = dense_part(host, 0, row, host.rows, count);
        if (to_device) {
            w->ops->transfer(w->backend, band, there);
            w->ops->convert(w->backend, dense_rows(device, row, count), band, REGION_ALL, FORM_TRANSPOSED);
        } else {
            w->ops->convert(w->backend, band, dense_rows(device, row, count), REGION_ALL, FORM_TRANSPOSED);
            w->ops->transfer(w->backend, there, band);
        }
    }
    arena_drop(&w->arena, workspace.values);
}

static void host_transfer(DenseWork *w, Dense device, void *values, bool row_major, bool to_device)
{
    const Dense host = dense_view(values, device.type, device.rows, device.columns);
    if (row_major && device.rows > 1 && device.columns > 1)
        host_transfer_by_rows(w, device, values, to_device);
    else
        w->ops->transfer(w->backend, to_device ? device : host, to_device ? host : device);
}

static Status check_finite(DenseWork *w, LocalRows a, const char *name, const char *fault, double *largest)
{
    const Dense local = a.local;
    const int64_t parts = number_parts(local.type), count = (int64_t)local.rows * local.columns * parts;
    FiniteCheck check = {-1, 0};
    if (count && w->backend->failure == BACKEND_OK)
        check = w->backend->ops->check_finite(w->backend, local.values, numbers_are_fp32(local.type), count);
    Status rc = backend_status(w->backend, w->err);
    const int64_t at = check.first_not_finite;
    if (rc == STATUS_OK && at >= 0)
        rc = fail(w->err, STATUS_NOT_FINITE, "row %" PRId64 ", column %" PRId64 " of %s %s",
                  a.first + at / parts % local.rows + w->index_base, at / parts / local.rows + w->index_base, name,
                  fault);
    if ((rc = team_agree(w->team, rc, w->err)) == STATUS_OK)
        *largest = team_max(w->team, check.largest);
    return rc;
}

Status local_rows_import(DenseWork *w, LocalRows to, const void *values, bool row_major, const char *name,
                         double *largest)
{
    host_transfer(w, to.local, (void *)values, row_major, true);
    return check_finite(w, to, name, "is not finite", largest);
}

Status local_rows_export(DenseWork *w, LocalRows from, void *values, bool row_major)
{
    host_transfer(w, from.local, values, row_major, false);
    return dense_check(w);
}

Status local_rows_check_result(DenseWork *w, LocalRows a, const char *name, double *largest)
{
    return check_finite(w, a, name, numbers_are_fp32(a.local.type) ? "overflows in fp32" : "overflows", largest);
}

Status local_rows_norms(DenseWork *w, LocalRows a, const double *weights, double **norms)
{
    const int64_t columns = a.local.columns;
    double *all = *norms = HOST_ARRAY(&w->arena, double, columns * w->team->size);
    if (all && a.local.rows)
        w->ops->norms(w->backend, &w->scratch, a.local, REGION_ALL, false, weights ? weights + a.first : NULL,
                      all + columns * w->team->rank);
    const Status rc = dense_check(w);
    if (rc != STATUS_OK)
        return rc;
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, (int)columns, MPI_DOUBLE, w->team->comm);
    for (int64_t k = columns; k < columns * w->team->size; k++)
        all[k % columns] = hypot(all[k % columns], all[k]);
    return STATUS_OK;
}
