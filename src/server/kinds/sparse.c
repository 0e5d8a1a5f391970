/* The jobs that create a square sparse matrix, and give it new values. */
#include "src/server/kinds/dense.h"
#include "src/server/kinds/row_attributes.h"
#include "src/server/kinds/sparse_indices.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_VARIABLE_BLOCKS = INT32_MAX / sizeof(int32_t) };

/* ---- Creating ---- */

static DeclaredSize extent(const Kd__Job *given)
{
    const Kd__Create *create = given->create;
    return (DeclaredSize){create->member, create->rows, create->entries, create->index_base};
}

static bool same_matrix(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    const Kd__Create *a = first->create, *b = other->create;
    bool agree = same(pair, "the matrix's rows", a->rows, b->rows) &&
                 same(pair, "the block size", a->block_size, b->block_size) &&
                 same(pair, "the entry size", a->entry_size, b->entry_size) &&
                 same(pair, "the block layout", a->column_major, b->column_major) &&
                 same(pair, "the index base", a->index_base, b->index_base) &&
                 same(pair, "the bytes of an index", a->index_bytes, b->index_bytes) &&
                 same(pair, "the bytes of a value", a->value_bytes, b->value_bytes) &&
                 same(pair, "whether the values are complex", a->is_complex, b->is_complex) &&
                 same(pair, "the number of near null vectors", a->near_null_vectors, b->near_null_vectors) &&
                 same(pair, "the number of row range offsets", (int64_t)a->n_row_ranges, (int64_t)b->n_row_ranges);
    for (size_t i = 0; agree && i < a->n_row_ranges; i++)
        agree = same(pair, "the row ranges", a->row_ranges[i], b->row_ranges[i]);
    return agree;
}

static bool add_up_members(Job *job, MatrixShape *shape, Fault *fault)
{
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Create *create = member_job(job, member)->create;
        if (create->entries < 0 || create->variable_block_count < 0)
            return refuse(fault, INPUT, "a matrix cannot have %" PRId64 " entries and %" PRId64 " variable blocks",
                          create->entries, create->variable_block_count);
        const double bytes = ((double)shape->entries + (double)create->entries) * shape->entry_size *
                             shape->entry_size * shape_parts(shape) * create->value_bytes;
        if (bytes > MAX_BYTES)
            return refuse(fault, MEMORY, "the matrix's values would take %.3g bytes", bytes);
        if (create->variable_block_count > MAX_VARIABLE_BLOCKS - shape->variable_block_count)
            return refuse(fault, MEMORY, "a matrix may have at most %d variable blocks", MAX_VARIABLE_BLOCKS);
        job->calls[member]->membership.entries.first = shape->entries;
        shape->entries += create->entries;
        shape->variable_block_count += create->variable_block_count;
    }
    return true;
}

static bool read_shape(Job *job, MatrixShape *shape, Fault *fault)
{
    const Kd__Create *create = member_job(job, 0)->create;
    if (!is_valid_width(create->index_bytes) || !is_valid_width(create->value_bytes))
        return refuse(fault, INPUT, "indices and values have 4 or 8 bytes, not %d and %d", create->index_bytes,
                      create->value_bytes);
    if (create->index_base != 0 && create->index_base != 1)
        return refuse(fault, INPUT, "the index base is 0 or 1, not %d", create->index_base);
    if (create->block_size < 1)
        return refuse(fault, INPUT, "the block size must be positive, not %d", create->block_size);
    if (create->entry_size != 1 && create->entry_size != create->block_size)
        return refuse(fault, INPUT, "the entry size is 1 or the block size, not %d", create->entry_size);
    if (create->n_row_ranges == 1)
        return refuse(fault, INPUT, "row ranges need at least two offsets");
    *shape = (MatrixShape){.rows = create->rows,
                           .block_size = create->block_size,
                           .entry_size = create->entry_size,
                           .column_major = create->column_major,
                           .index_base = create->index_base,
                           .is_complex = create->is_complex,
                           .row_range_count = create->n_row_ranges ? (int)create->n_row_ranges - 1 : 0};
    return add_up_members(job, shape, fault);
}

static void add_values(Command *head, const MatrixRecord *record)
{
    const int64_t entry_size = record->shape.entry_size;
    head->value_type = value_type_of(record->value_bytes);
    head->arrays[KD__ROLE__VALUES] =
        (ArrayShape){.item_bytes = entry_size * entry_size * shape_parts(&record->shape) * record->value_bytes,
                     .columns = 1,
                     .may_be_on_gpu = record->type == OBJECT_SPARSE};
}

static bool has_entry_ranges(const Kd__Create *create, int ranks)
{
    const int64_t *ranges = create->entry_ranges;
    bool valid = create->n_entry_ranges == (size_t)ranks + 1 && ranges[0] == 0 && ranges[ranks] == create->entries;
    for (int rank = 0; valid && rank < ranks; rank++)
        valid = ranges[rank] <= ranges[rank + 1];
    return valid;
}

/* Any rank may receive any entries, but entry_ranges sends them straight to their owners, which saves an exchange. */
static void share_entries(const Job *job, MatrixRecord *record)
{
    const int ranks = record->plan.ranks;
    memset(record->entry_offsets, 0, sizeof(int64_t) * (size_t)(ranks + 1));
    for (int member = 0; member < job->call_count; member++) {
        const Kd__Create *create = member_job(job, member)->create;
        if (!has_entry_ranges(create, ranks)) {
            share_evenly(record->shape.entries, ranks, record->entry_offsets);
            return;
        }
        for (int rank = 0; rank <= ranks; rank++)
            record->entry_offsets[rank] += create->entry_ranges[rank];
    }
}

static int64_t first_input_row(const Job *job, int rank)
{
    const Kd__Create *create = member_job(job, 0)->create;
    if ((size_t)rank < create->n_row_ranges)
        return create->row_ranges[rank];
    return even_share_start(create->rows / create->block_size, job->new_record->plan.ranks, rank) * create->block_size;
}

static bool declare_create(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__Job *given = member_job(job, 0);
    MatrixShape shape;
    SystemPlan plan;
    Error err;
    if (!read_shape(job, &shape, fault) ||
        !status_to_fault(system_plan(registry->options.platform, &shape, given->options, &plan, &err), &err, fault))
        return false;
    if (shape.row_range_count > plan.ranks)
        return refuse(fault, INPUT, "%d row ranges are given for %d ranks", shape.row_range_count, plan.ranks);
    if (!declare_row_attributes(job, &shape, head, fault) ||
        !declare_object(registry, job, OBJECT_SPARSE, &shape, &plan, fault))
        return false;
    share_entries(job, job->new_record);
    /* plan.host_bytes includes the staged values, and a third of plan.device_bytes is for the factors. */
    const double values = (double)shape.entries * shape.entry_size * shape.entry_size * shape_parts(&shape);
    job->need = (MemoryNeed){.host_bytes = plan.host_bytes - values * sizeof(double) / plan.ranks,
                             .device_bytes = plan.device_bytes * 2 / 3};
    job->new_record->value_bytes = given->create->value_bytes;
    add_values(head, job->new_record);
    if (shape.variable_block_count)
        head->arrays[KD__ROLE__BLOCK_SIZES] = (ArrayShape){.item_bytes = sizeof(int32_t), .columns = 1};
    return declare_indices(job, head, first_input_row, fault);
}

static int64_t variable_blocks(const Job *job, int member, Kd__Role role)
{
    (void)role;
    return member_job(job, member)->create->variable_block_count;
}

static void lay_out_create(const Job *job, Kd__Role role)
{
    const Kd__Create *create = member_job(job, 0)->create;
    for (size_t i = 0; role == KD__ROLE__VALUES && i < create->n_row_ranges; i++)
        command_row_ranges(job->task.command)[i] = create->row_ranges[i];
    if (role == KD__ROLE__BLOCK_SIZES)
        lay_out_list(job, role, variable_blocks);
    else if (!lay_out_row_attribute(job, role))
        lay_out_entries(job, role, first_input_row);
}

static MatrixValues my_values(const Work *work)
{
    return (MatrixValues){work->shares.array[KD__ROLE__VALUES], work->command->value_type,
                          .on_gpu = command_stages_on_gpu(work->command, KD__ROLE__VALUES)};
}

/* Collective. Only the leader has task->block_offsets. */
static void count_blocks(const Work *work)
{
    const int64_t mine = system_stored_blocks(work->resident->system), end = team_total_before(work->team, mine) + mine;
    int64_t *offsets = work->task->block_offsets;
    MPI_Gather(&end, 1, MPI_INT64_T, offsets ? offsets + 1 : NULL, 1, MPI_INT64_T, 0, work->team->comm);
}

static Status create(Work *work)
{
    const Command *command = work->command;
    ResidentMatrix *resident = work->resident;
    Arena scratch = work_arena(work);
    MatrixEntries entries;
    int32_t *block_sizes = NULL;
    Status rc = find_entries(work, &scratch, &entries);
    if (rc == STATUS_OK && command_has(command, KD__ROLE__BLOCK_SIZES))
        rc = NEW_ARRAY(block_sizes, command->shape.variable_block_count, work->err);
    TRY(team_agree(work->team, rc, work->err));
    if (block_sizes)
        allgather_array(work, KD__ROLE__BLOCK_SIZES, block_sizes);

    entries.variable_block_sizes = block_sizes;
    entries.row_ranges = command->shape.row_range_count ? command_row_ranges(command) : NULL;
    TRY(system_create(work->rank->platform, &command->shape, command_options(command), &entries, my_values(work),
                      &resident->system, work->err));
    if ((rc = set_row_attributes(work)) != STATUS_OK) {
        system_destroy(&resident->system);
        goto done;
    }
    count_blocks(work);
    if (work->task->vector_offsets)
        memcpy(work->task->vector_offsets, system_vector_offsets(resident->system),
               sizeof(int64_t) * (size_t)(command->ranks + 1));
done:
    arena_free(&scratch);
    free(block_sizes);
    return rc;
}

const JobKind kind_create = {
    .extent = extent, .agree = same_matrix, .declare = declare_create, .lay_out = lay_out_create, .run = create};

/* ---- New values ---- */

static bool declare_update(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const int64_t entry_size = job->record->shape.entry_size;
    for (int member = 0; member < job->call_count; member++) {
        const int64_t given = member_job(job, member)->update->count;
        const int64_t needed = job->calls[member]->membership.entries.count * entry_size * entry_size;
        if (given != needed)
            return refuse(fault, INPUT, "an update needs %" PRId64 " values, not %" PRId64, needed, given);
    }
    add_values(head, job->record);
    return job->record->type != OBJECT_RECTANGULAR || declare_dense_job(job, head, job->record, fault);
}

static Status update(Work *work)
{
    System *system = work->resident->system;
    return system ? system_update(system, my_values(work), work->err) : update_rectangular(work);
}

const JobKind kind_update = {.objects = OBJECT_SPARSE | OBJECT_RECTANGULAR,
                             .changes = true,
                             .agree = always_agree,
                             .declare = declare_update,
                             .lay_out = lay_out_by_entries,
                             .run = update};
