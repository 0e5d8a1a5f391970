/* Plans, creates, updates and destroys a system. */
#include "src/system/system.h"
#include "src/system/nested_options.h"
#include "src/system/system_impl.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With fewer rows than this for each, another rank costs more in messages and lost couplings than it gains. The
 * count depends on the entries only where memory does, so that two matrices of one size mostly get the same ranks. */
static const double MIN_ROWS_PER_CPU = 1e4, MIN_ROWS_PER_GPU = 5e5, MAX_VALUES_PER_RANK = 2e8;

static Status check_shape(const MatrixShape *shape, Error *err)
{
    if (shape->rows < 0 || shape->entries < 0 || shape->variable_block_count < 0 || shape->row_range_count < 0)
        return fail(err, STATUS_BAD_INPUT, "the numbers of rows, entries, blocks and ranges cannot be negative");
    if (shape->block_size < 1 || shape->block_size > MAX_BLOCK / shape_parts(shape))
        return fail(err, STATUS_BAD_INPUT, "the block size is %d; it can be 1 to %d", shape->block_size,
                    MAX_BLOCK / shape_parts(shape));
    if (shape->rows % shape->block_size)
        return fail(err, STATUS_BAD_INPUT, "the matrix has %" PRId64 " rows, which is no multiple of the block size %d",
                    shape->rows, shape->block_size);
    if (shape->entry_size != 1 && shape->entry_size != shape->block_size)
        return fail(err, STATUS_BAD_INPUT, "entries of size %d do not fit blocks of size %d", shape->entry_size,
                    shape->block_size);
    if (shape->index_base != 0 && shape->index_base != 1)
        return fail(err, STATUS_BAD_INPUT, "the index base is %d; it can be 0 or 1", shape->index_base);
    if (shape->variable_block_count > shape->rows)
        return fail(err, STATUS_BAD_INPUT, "%" PRId64 " variable blocks are more than the %" PRId64 " rows",
                    shape->variable_block_count, shape->rows);
    return STATUS_OK;
}

static double value_count(const MatrixShape *shape)
{
    return (double)shape->entries * shape->entry_size * shape->entry_size * shape_parts(shape);
}

static Status choose_ranks(const Platform *platform, const MatrixShape *shape, int requested, SystemPlan *plan,
                           Error *err)
{
    const int available = platform_ranks(platform);
    if (shape->row_range_count > available)
        return fail(err, STATUS_BAD_INPUT, "there are %d row ranges, but the daemon has only %d ranks",
                    shape->row_range_count, available);
    if (requested > available)
        return fail(err, STATUS_BAD_INPUT, "option ranks is %d, but the daemon has only %d", requested, available);
    if (shape->row_range_count && requested > 0 && requested != shape->row_range_count)
        return fail(err, STATUS_BAD_INPUT, "option ranks is %d, but there are %d row ranges", requested,
                    shape->row_range_count);
    const double worthwhile = fmax(floor((double)shape->rows / (plan->on_gpu ? MIN_ROWS_PER_GPU : MIN_ROWS_PER_CPU)),
                                   ceil(value_count(shape) / MAX_VALUES_PER_RANK));
    if (shape->row_range_count)
        plan->ranks = shape->row_range_count;
    else if (requested == RANKS_AUTO)
        plan->ranks = (int)fmax(1, fmin(worthwhile, plan->on_gpu ? platform_distinct_gpus(platform) : available));
    else
        plan->ranks = requested == RANKS_ALL ? available : requested;
    return STATUS_OK;
}

static Status check_size(const Platform *platform, const MatrixShape *shape, SystemPlan *plan, Error *err)
{
    const double parts = shape_parts(shape), rows = (double)shape->rows * parts, values = value_count(shape);
    const double stored = fmax(values, rows * shape->block_size) * parts * sizeof(double);
    /* The matrix, its factors and new values; twelve vectors. */
    plan->device_bytes = (3 * stored + 12 * sizeof(double) * rows) / plan->ranks;
    plan->host_bytes =
        (values * sizeof(double) + 36 * (double)shape->entries + 48 * rows / shape->block_size) / plan->ranks;
    const double memory = (double)platform_device(platform, 0)->memory_bytes;
    const double least = (2 * stored + 3 * sizeof(double) * rows) / plan->ranks;
    const bool fits_int32 = fmax(rows, (double)shape->entries) / plan->ranks < INT32_MAX;
    if (fits_int32 && (least <= memory || plan->on_gpu != platform_device(platform, 0)->is_gpu))
        return STATUS_OK;
    char limit[96];
    if (fits_int32)
        snprintf(limit, sizeof limit, "each needs at least %.1f GB, and has %.1f GB", least / 1e9, memory / 1e9);
    else
        snprintf(limit, sizeof limit, "each can hold %d rows and as many entries", INT32_MAX - 1);
    return fail(err, STATUS_NO_MEMORY,
                "a matrix of %" PRId64 " rows and %" PRId64 " entries (%.0f values, %.0f bytes) is too large for %d "
                "ranks: %s",
                shape->rows, shape->entries, values, values * sizeof(double), plan->ranks, limit);
}

static Status make_plan(const Platform *platform, const MatrixShape *shape, const char *text, Options *options,
                        SystemPlan *plan, Error *err)
{
    Status rc = STATUS_OK;
    const char *no_gpu = platform_no_gpu_reason(platform);
    TRY(options_for_matrix(text, options, err));
    TRY(check_shape(shape, err));
    if (options->device == DEVICE_GPU && no_gpu)
        TRY(fail(err, STATUS_DEVICE, "device=gpu was asked for, but %s", no_gpu));
    plan->on_gpu = options->device != DEVICE_CPU && !no_gpu;
    TRY(choose_ranks(platform, shape, options->ranks, plan, err));
    TRY(check_size(platform, shape, plan, err));
done:
    return rc;
}

Status system_plan(const Platform *platform, const MatrixShape *shape, const char *options, SystemPlan *plan,
                   Error *err)
{
    Options parsed;
    return make_plan(platform, shape, options, &parsed, plan, err);
}

Status system_check_options(const char *options, Error *err)
{
    Options parsed;
    return options_for_matrix(options, &parsed, err);
}

double system_deadline(const char *of_matrix, const char *of_job)
{
    Options parsed;
    Error ignored;
    options_for_matrix(of_matrix, &parsed, &ignored);
    options_parse(of_job, options_set_nested, &parsed, &ignored);
    return parsed.deadline;
}

void system_print_options(FILE *out) { options_print_all(out); }

Status system_begin(Platform *platform, const MatrixShape *shape, const char *options, System **system, Destination *to,
                    Error *err)
{
    static int64_t last_id;
    Status rc = STATUS_OK;
    Options parsed;
    SystemPlan plan;
    TRY(make_plan(platform, shape, options, &parsed, &plan, err));
    *to = (Destination){.team = platform_team(platform, plan.ranks), .partition = parsed.partition};
    TRY(team_agree(to->team, NEW_ARRAY(*system, 1, err), err));
    **system = (System){.id = ++last_id, .platform = platform, .options = parsed};
    TRY(team_agree(to->team, NEW_ARRAY((*system)->vector_offsets, plan.ranks + 1, err), err));
    TRY(platform_backend(platform, false, &to->cpu, err));
    TRY(team_agree(to->team, platform_backend(platform, plan.on_gpu, &to->backend, err), err));
done:
    return rc;
}

Status system_create(Platform *platform, const MatrixShape *shape, const char *options, const MatrixEntries *entries,
                     MatrixValues values, System **out, Error *err)
{
    Status rc = STATUS_OK;
    System *system = NULL;
    Destination to;
    TRY(system_begin(platform, shape, options, &system, &to, err));
    TRY(matrix_upload(&to, shape, entries, values, &system->rows, &system->plain.a, err));
    for (int rank = 0; rank <= to.team->size; rank++)
        system->vector_offsets[rank] = system->rows->home[rank] * shape->block_size;
    *out = system;
    system = NULL;
done:
    system_destroy(&system);
    return rc;
}

Status system_update(System *system, MatrixValues values, Error *err)
{
    system->version++;
    return matrix_set_values(system->plain.a, values, err);
}

static void view_near_null_space(System *system, bool from_coordinates)
{
    const NullSpace *space = system->null_spaces[NEAR_NULL_SPACE];
    const Basis basis = space ? space->basis : (Basis){0};
    system->near_null_space = (NearNullSpace){basis.count, basis.first, from_coordinates, ++system->version};
    const int node_size = space ? space->node_size : 0;
    if (node_size != system->rows->node_size && system->rows->block_size == 1) {
        precond_destroy(&system->plain.pc);
        precond_destroy(&system->transposed.pc);
    }
    system->rows->node_size = node_size;
}

Status system_set_null_space(System *system, NullSpaceKind kind, const NullSpaceInput *input, Error *err)
{
    Status rc = STATUS_OK;
    Backend *cpu;
    system->version++;
    TRY(platform_backend(system->platform, false, &cpu, err));
    TRY(null_space_set(system->rows, cpu, input, &system->null_spaces[kind], err));
    if (kind == NEAR_NULL_SPACE)
        view_near_null_space(system, false);
done:
    return rc;
}

Status system_set_coordinates(System *system, const CoordinatesInput *input, Error *err)
{
    if (!input)
        return system_set_null_space(system, NEAR_NULL_SPACE, &(NullSpaceInput){0}, err);
    const Status rc = rigid_body_modes(system->rows, input, &system->null_spaces[NEAR_NULL_SPACE], err);
    if (rc == STATUS_OK)
        view_near_null_space(system, true);
    return rc;
}

Status system_set_wells(System *system, const WellsInput *input, Error *err)
{
    system->version++;
    return wells_set(system->rows, input, &system->wells, err);
}

Status system_set_cpr_weights(System *system, const MatrixValues *weights, Error *err)
{
    const Status rc = cpr_weights_set(system->rows, weights, &system->weights, err);
    system->version += rc == STATUS_OK;
    return rc;
}

Status system_set_fields(System *system, const FieldsInput *input, Error *err)
{
    Arena arena = arena_on(system->rows->arena.backend);
    FieldLabels fields = {0};
    const Status rc = input ? field_labels_import(system->rows, input, &arena, &fields, err) : STATUS_OK;
    arena_free(rc == STATUS_OK ? &system->field_arena : &arena);
    if (rc != STATUS_OK)
        return rc;
    system->fields = fields;
    system->field_arena = arena;
    system->version++;
    return STATUS_OK;
}

static void state_destroy(OperatorState *state)
{
    precond_destroy(&state->pc);
    matrix_destroy(&state->source);
    matrix_destroy(&state->a);
    arena_free(&state->row_norms.arena);
}

void system_destroy(System **pointer)
{
    System *system = *pointer;
    if (!system)
        return;
    state_destroy(&system->plain);
    state_destroy(&system->transposed);
    wells_destroy(&system->wells);
    arena_free(&system->weights.arena);
    arena_free(&system->field_arena);
    for (int kind = 0; kind < NULL_SPACE_KINDS; kind++)
        null_space_destroy(&system->null_spaces[kind]);
    arena_free(&system->space.arena);
    distribution_destroy(&system->rows);
    free(system->vector_offsets);
    free(system);
    *pointer = NULL;
}

const int64_t *system_vector_offsets(const System *system) { return system->vector_offsets; }

Status system_operator_state(System *system, const Options *options, OperatorState **state, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = system->plain.a;
    *state = options->transpose ? &system->transposed : &system->plain;
    if (options->transpose && a->matrix_free)
        return fail(err, STATUS_BAD_INPUT, "option transpose does not apply to a matrix-free operator");
    if (options->transpose)
        TRY(matrix_copy(a, a->backend, system->rows, true, &system->transposed.a, err));
    TRY(matrix_prepare((*state)->a, options->solver.pc.kernels, err));
done:
    return rc;
}
