#include "src/matrix/near_null_space.h"

#include "kernels/assembly.h"

#include <inttypes.h>
#include <math.h>

/* A node's first `dimension` unknowns are displacements. In a node of six, the rest are rotations. Any other unknown,
 * such as a pressure, is a scalar with a constant mode of its own; so are all of a node that has too few. */
enum { WITH_ROTATIONS = 6 };

/* This rank's input range. */
typedef struct {
    const Distribution *d;
    int64_t first, rows;
    int64_t point_count;
    int rows_per_point;
    int stride;           /* numbers in a point */
    const double *points; /* of these rows, with up to MAX_NODE_SIZE more on either side */
    int64_t before, after;
    int node_size;    /* 1 if a node is a run of rows with the same point */
    RowPlace *places; /* of each row in such nodes */

    int smallest_node, largest_node, dimension;
    int axis[3]; /* each displacement's number in a point, or -1 */
    double centre[3], radius;
} Body;

static Status check_points(const Distribution *d, const CoordinatesInput *given, Error *err)
{
    const int64_t first = given->offsets[d->team->rank], count = given->offsets[d->team->rank + 1] - first;
    for (int64_t i = 0; i < count * given->dimension; i++)
        if (!isfinite(given->points[i]))
            return fail(err, STATUS_NOT_FINITE, "the coordinates of point %" PRId64 " are not finite (NaN or infinity)",
                        first + i / given->dimension + d->index_base);
    return STATUS_OK;
}

static Status fetch_points(Body *body, const CoordinatesInput *given, Arena *arena, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = body->d;
    const int64_t first = body->first / body->rows_per_point;
    body->point_count = body->rows ? (body->first + body->rows - 1) / body->rows_per_point + 1 - first : 0;
    const int64_t left = given->offsets[d->team->size] - first - body->point_count;
    body->before = first < MAX_NODE_SIZE ? first : MAX_NODE_SIZE;
    body->after = left < MAX_NODE_SIZE ? left : MAX_NODE_SIZE;
    const int64_t count = body->before + body->point_count + body->after;
    const bool has_all = d->team->size == 1;
    int64_t *keys = has_all ? NULL : HOST_UNINIT(arena, int64_t, count);
    body->places = body->node_size == 1 ? HOST_ARRAY(arena, RowPlace, body->rows) : NULL;
    body->points = given->points;
    TRY(team_check(d->team, arena->backend, err));
    if (has_all)
        goto done;
    for (int64_t k = 0; k < count; k++)
        keys[k] = first - body->before + k;
    const double *points = distributed_lookup_items(arena, d->team, given->offsets, given->points,
                                                    body->stride * sizeof *points, count, keys, err);
    TRY(points ? STATUS_OK : err->status);
    body->points = points + body->before * body->stride;
done:
    return rc;
}

static bool same_point(const Body *body, int64_t row, int64_t other)
{
    bool same = other >= -body->before && other < body->rows + body->after;
    for (int k = 0; same && k < body->stride; k++)
        same = body->points[row * body->stride + k] == body->points[other * body->stride + k];
    return same;
}

static Status place_rows(Body *body, Error *err)
{
    for (int64_t row = 0; body->places && row < body->rows; row++) {
        int component = 0, size = 1;
        for (; size <= MAX_NODE_SIZE && same_point(body, row, row - component - 1); size++)
            component++;
        while (size <= MAX_NODE_SIZE && same_point(body, row, row - component + size))
            size++;
        if (size > MAX_NODE_SIZE)
            return fail(err, STATUS_BAD_INPUT, "row %" PRId64 " shares its coordinates with over %d others in a row",
                        body->first + row + body->d->index_base, MAX_NODE_SIZE - 1);
        body->places[row] = (RowPlace){(uint8_t)component, (uint8_t)size};
    }
    return STATUS_OK;
}

static RowPlace place_of(const Body *body, int64_t row)
{
    return body->places ? body->places[row]
                        : (RowPlace){(uint8_t)((body->first + row) % body->node_size), (uint8_t)body->node_size};
}

/* Collective. Whether most rows are alone in their nodes. */
static bool is_scalar(Body *body)
{
    int64_t balance = 0;
    int smallest = MAX_NODE_SIZE, largest = 1;
    for (int64_t row = 0; row < body->rows && (body->places || row == 0); row++) {
        const int size = place_of(body, row).node_size;
        balance += size == 1 ? 1 : -1;
        largest = size > largest ? size : largest;
        smallest = size < smallest ? size : smallest;
    }
    body->smallest_node = (int)team_min(body->d->team, smallest);
    body->largest_node = (int)team_max(body->d->team, largest);
    return team_total(body->d->team, balance) >= 0;
}

/* Collective. Many programs give three coordinates for a plane, so flat axes are dropped if nodes are too small. */
static void find_axes(Body *body)
{
    int spare = body->stride - body->largest_node;
    body->dimension = 0;
    for (int k = 0; k < body->stride; k++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t point = 0; point < body->point_count; point++) {
            const double x = body->points[point * body->stride + k];
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        low = team_min(body->d->team, low);
        high = team_max(body->d->team, high);
        if (low == high && spare-- > 0)
            continue;
        body->radius = fmax(body->radius, high / 2 - low / 2);
        body->centre[body->dimension] = low / 2 + high / 2;
        body->axis[body->dimension++] = k;
    }
    body->radius = isnormal(body->radius) ? body->radius : 1;
    for (int k = body->dimension; k < 3; k++)
        body->axis[k] = -1;
    if (body->largest_node == WITH_ROTATIONS)
        body->dimension = 3;
}

static int rigid_modes(const Body *body)
{
    return body->largest_node < body->dimension ? 0 : body->dimension * (body->dimension + 1) / 2;
}

/* Which of its node's scalars a row is; or -1. */
static int scalar_number(const Body *body, RowPlace place)
{
    if (place.node_size < body->dimension)
        return place.component;
    return place.component < body->dimension || body->largest_node == WITH_ROTATIONS
               ? -1
               : place.component - body->dimension;
}

static ModeTerm position(const Body *body, int k, double sign)
{
    return body->axis[k] < 0 ? (ModeTerm){0} : (ModeTerm){0, sign / body->radius, body->centre[k], body->axis[k]};
}

/* The translations come first, then the rotations u = e x (point - centre) / radius about z, x and y, then scalars. */
static ModeTerm mode_term(const Body *body, int mode, RowPlace place)
{
    const int component = place.component, scalar = scalar_number(body, place);
    if (scalar >= 0 || mode >= rigid_modes(body))
        return (ModeTerm){.constant = scalar >= 0 && mode == rigid_modes(body) + scalar};
    if (mode < body->dimension)
        return (ModeTerm){.constant = component == mode};
    const int from = mode - body->dimension, to = (from + 1) % 3, about = (from + 2) % 3;
    return component == from ? position(body, to, -1)
           : component == to ? position(body, from, 1)
                             : (ModeTerm){.constant = component == 3 + about ? 1 / body->radius : 0};
}

/* ModeValues.terms for each mode, on the device. */
static const ModeTerm *list_terms(const Body *body, int modes, Arena *arena)
{
    const int n = body->largest_node;
    ModeTerm *terms = HOST_ARRAY(arena, ModeTerm, modes * n * n);
    for (int mode = 0; terms && mode < modes; mode++)
        for (int size = 1; size <= n; size++)
            for (int component = 0; component < size; component++)
                terms[(mode * n + size - 1) * n + component] =
                    mode_term(body, mode, (RowPlace){(uint8_t)component, (uint8_t)size});
    return arena_share(arena, terms, modes * n * n, sizeof *terms);
}

/* Collective. */
static int count_modes(const Body *body)
{
    int last = -1;
    /* Nodes of one size are all alike. */
    const bool alike = body->smallest_node == body->largest_node;
    for (int64_t row = 0; row < body->rows && !(alike && row == MAX_NODE_SIZE); row++) {
        const int scalar = scalar_number(body, place_of(body, row));
        last = scalar > last ? scalar : last;
    }
    return rigid_modes(body) + (int)team_max(body->d->team, last + 1);
}

static Status import_modes(const Body *body, Arena *scratch, NullSpace **out, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = body->d;
    const int count = count_modes(body);
    NullSpace *space = *out = arena_object(scratch->backend, sizeof *space);
    double *vectors = space ? DEVICE_UNINIT(&space->arena, double, scalar_rows(d) * count) : NULL;
    const bool rows_move = !d->to_owners.is_local;
    const int64_t length = body->rows * d->parts;
    double *at_home = rows_move ? DEVICE_UNINIT(scratch, double, length) : NULL;
    double *on_host = rows_move ? HOST_UNINIT(scratch, double, length) : NULL;
    ModeValues values = {.first = body->first,
                         .rows_per_point = body->rows_per_point,
                         .stride = body->stride,
                         .points = arena_share(scratch, body->points, body->point_count * body->stride, sizeof(double)),
                         .places =
                             body->places ? arena_share(scratch, body->places, body->rows, sizeof(RowPlace)) : NULL,
                         .largest_node = body->largest_node,
                         .terms = list_terms(body, count, scratch),
                         .parts = d->parts};
    TRY(team_check(d->team, scratch->backend, err));
    for (int mode = 0; mode < count; mode++, values.terms += body->largest_node * body->largest_node) {
        values.values = rows_move ? at_home : vectors + mode * scalar_rows(d);
        ASSEMBLY_STEP(scratch->backend, evaluate_mode, (int32_t)body->rows, &values);
        if (!rows_move)
            continue;
        scratch->backend->ops->copy(scratch->backend, on_host, at_home, (size_t)length * sizeof *at_home);
        TRY(team_check(d->team, scratch->backend, err));
        TRY(vector_import(d, on_host, vectors + mode * scalar_rows(d), err));
    }
    space->basis = (Basis){vectors, scalar_rows(d), count, d->parts == 2};
    space->node_size = body->smallest_node == body->largest_node ? body->largest_node : 0;
    TRY(team_check(d->team, scratch->backend, err));
done:
    return rc;
}

Status rigid_body_modes(const Distribution *d, const CoordinatesInput *given, NullSpace **space, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(d->arena.backend);
    NullSpace *modes = NULL;
    const int side = client_block_size(d);
    const int rows_per_point = (int)(all_block_rows(d) * side / given->offsets[d->team->size]);
    Body body = {.d = d,
                 .first = d->home[d->team->rank] * side,
                 .rows = home_rows(d) * side,
                 .rows_per_point = rows_per_point,
                 .stride = given->dimension,
                 .node_size = rows_per_point > 1 ? rows_per_point : side};
    TRY(team_agree(d->team, check_points(d, given, err), err));
    TRY(fetch_points(&body, given, &scratch, err));
    TRY(team_agree(d->team, place_rows(&body, err), err));
    if (!is_scalar(&body)) {
        find_axes(&body);
        TRY(import_modes(&body, &scratch, &modes, err));
    }
    null_space_destroy(space);
    *space = modes;
    modes = NULL;
done:
    null_space_destroy(&modes);
    arena_free(&scratch);
    return rc;
}

/* ---- Subsets ---- */

/* A vector is dependent if the others leave at most this fraction of its squared norm. */
static const double DEPENDENT_BELOW = 1e-12;

/* Cholesky's elimination on the Gram matrix. Returns the number of vectors that it lists as `kept`. */
static int choose_independent(double *gram, int n, int *kept, double *squares)
{
    int count = 0;
    for (int k = 0; k < n; k++)
        squares[k] = gram[k * n + k];
    for (int k = 0; k < n; k++) {
        if (!(gram[k * n + k] > DEPENDENT_BELOW * squares[k]))
            continue;
        kept[count++] = k;
        for (int i = k + 1; i < n; i++)
            for (int j = k + 1; j < n; j++)
                gram[i * n + j] -= gram[i * n + k] / gram[k * n + k] * gram[k * n + j];
    }
    return count;
}

Status near_null_space_restrict(const NearNullSpace *whole, const RowSubset *subset, Arena *arena, NearNullSpace *out,
                                Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    const Team *team = subset->rows->team;
    const int n = whole->count;
    const int64_t length = scalar_rows(subset->rows), stride = scalar_rows(subset->whole->rows);
    *out = (NearNullSpace){.version = whole->version};
    if (!n)
        return STATUS_OK;
    Arena scratch = arena_on(backend);
    double *vectors = arena_device(arena, n * length, sizeof *vectors),
           *products = arena_device(&scratch, n * n, sizeof *products);
    double *squares = HOST_ARRAY(&scratch, double, n);
    int *kept = HOST_ARRAY(&scratch, int, n);
    TRY(team_check(team, backend, err));
    for (int k = 0; k < n; k++)
        backend->ops->gather(backend, &subset->from_whole, whole->vectors + k * stride, false, vectors + k * length);
    for (int k = 0; k < n; k++)
        backend->ops->multi_dot(backend, length, &(Basis){vectors, length, n, false}, vectors + k * length,
                                products + k * n);
    double *gram = arena_download(&scratch, products, n * n, sizeof *gram);
    TRY(team_check(team, backend, err));
    MPI_Allreduce(MPI_IN_PLACE, gram, n * n, MPI_DOUBLE, MPI_SUM, team->comm);
    const int count = choose_independent(gram, n, kept, squares);
    for (int k = 0; k < count; k++)
        if (kept[k] != k)
            backend->ops->copy(backend, vectors + k * length, vectors + kept[k] * length, length * sizeof *vectors);
    if (count > whole->from_coordinates) /* a scalar field has just its constant */
        *out = (NearNullSpace){count, vectors, whole->from_coordinates, whole->version};
done:
    if (rc != STATUS_OK)
        out->version = -1;
    arena_free(&scratch);
    return rc;
}
