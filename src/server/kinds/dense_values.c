/* The jobs that create a dense or a rectangular sparse matrix, replace its values and download them. */
#include "src/server/kinds/dense.h"
#include "src/server/kinds/sparse_indices.h"

#include <inttypes.h>

static void destroy(void *matrix) { dense_destroy(matrix); }

void set_dense_object(Work *work, DenseMatrix *a)
{
    work->resident->object = a;
    work->resident->destroy = destroy;
}

static bool declare_whole(Job *job, Command *head, const MatrixRecord *record, const Kd__DenseArray *given,
                          Kd__Role role, Fault *fault)
{
    const DenseShape *shape = &dense_record(record)->shape;
    const Expectation expected = {"the array", role, shape->rows, shape->columns, .like_a = true};
    need_dense_memory(job, shape, role_is_output(role) ? 0 : dense_bytes(shape));
    return declare_dense_argument(job, head, record, given, expected, fault);
}

/* ---- Dense matrices ---- */

static DeclaredSize dense_extent(const Kd__Job *given)
{
    const Kd__CreateDense *create = given->create_dense;
    return (DeclaredSize){.rows = create->array ? create->array->rows : 0, .index_base = create->index_base};
}

static bool declare_create(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__CreateDense *create = member_job(job, 0)->create_dense;
    const Kd__DenseArray *array = create->array;
    if (!array)
        return refuse(fault, PROTOCOL, "the job does not describe the array");
    const MatrixShape given = {.rows = array->rows,
                               .block_size = 1,
                               .entry_size = 1,
                               .index_base = create->index_base,
                               .is_complex = array->is_complex};
    DenseShape shape = {.rows = array->rows, .columns = (int32_t)array->columns};
    if (array->matrix)
        return refuse(fault, INPUT, "the array cannot be a resident matrix");
    if (!check_dense_sizes(array->rows, array->columns, fault) ||
        !read_number_type(array->value_bytes, array->is_complex, &shape.type, fault) ||
        !declare_dense_object(registry, job, head, OBJECT_DENSE, shape, &given, fault) ||
        !declare_whole(job, head, job->new_record, array, KD__ROLE__VALUES, fault))
        return false;
    if (create->zeros)
        head->arrays[KD__ROLE__VALUES] = (ArrayShape){0};
    return true;
}

static Status create(Work *work, DenseWork *w, DenseMatrix *a)
{
    DenseOperand values = find_dense_operand(work, KD__ROLE__VALUES);
    Status rc;
    TRY(dense_create(w, &dense_command(work)->a.shape, command_has(work->command, KD__ROLE__VALUES) ? &values : NULL,
                     &a));
    set_dense_object(work, a);
done:
    return rc;
}

static Status run_create(Work *work) { return run_dense(work, create); }

const JobKind kind_create_dense = {
    .extent = dense_extent, .declare = declare_create, .lay_out = lay_out_dense, .run = run_create};

static bool declare_update(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    return declare_dense_job(job, head, job->record, fault) &&
           declare_whole(job, head, job->record, member_job(job, 0)->update_dense, KD__ROLE__VALUES, fault);
}

static Status update(Work *work, DenseWork *w, DenseMatrix *a)
{
    DenseOperand values = find_dense_operand(work, KD__ROLE__VALUES);
    return dense_update(w, a, &values);
}

static Status run_update(Work *work) { return run_dense(work, update); }

const JobKind kind_update_dense = {
    .objects = OBJECT_DENSE, .changes = true, .declare = declare_update, .lay_out = lay_out_dense, .run = run_update};

static bool declare_download(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    return declare_dense_job(job, head, job->record, fault) &&
           declare_whole(job, head, job->record, member_job(job, 0)->download, KD__ROLE__SOLUTION, fault);
}

static Status download(Work *work, DenseWork *w, DenseMatrix *a)
{
    return local_rows_export(w, a->values, work->shares.array[KD__ROLE__SOLUTION], dense_command(work)->out.row_major);
}

static Status run_download(Work *work) { return run_dense(work, download); }

const JobKind kind_download = {
    .objects = OBJECT_DENSE, .declare = declare_download, .lay_out = lay_out_dense, .run = run_download};

/* ---- Rectangular sparse matrices ---- */

static DeclaredSize rectangular_extent(const Kd__Job *given)
{
    const Kd__Create *create = given->create_rectangular->create;
    return create ? (DeclaredSize){NULL, create->rows, create->entries, create->index_base} : (DeclaredSize){0};
}

static bool check_entries(const Kd__Create *create, int64_t columns, Fault *fault)
{
    const int64_t entry_size = create->entry_size;
    if (create->member || create->variable_block_count || create->field_labels || create->coordinates ||
        create->near_null_vectors || create->n_row_ranges)
        return refuse(fault, INPUT, "a matrix for products takes no member, variable blocks or row ranges");
    if (!is_valid_width(create->index_bytes))
        return refuse(fault, INPUT, "indices have 4 or 8 bytes, not %d", create->index_bytes);
    if (create->entries < 0 || entry_size < 1 || entry_size > MAX_BLOCK || create->rows % entry_size ||
        columns % entry_size)
        return refuse(fault, INPUT,
                      "a matrix of %" PRId64 " x %" PRId64 " cannot have %" PRId64 " entries of size %" PRId64,
                      create->rows, columns, create->entries, entry_size);
    return create->entries <= INT32_MAX / entry_size / entry_size ||
           refuse(fault, MEMORY, "a matrix for products can have %d values, not %.0f", INT32_MAX,
                  (double)create->entries * (double)(entry_size * entry_size));
}

static int64_t first_held_row(const Job *job, int rank)
{
    return dense_share(&dense_record(job->new_record)->shape, rank).first;
}

static void lay_out_rectangular(const Job *job, Kd__Role role) { lay_out_entries(job, role, first_held_row); }

static bool declare_rectangular(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__Create *create = member_job(job, 0)->create_rectangular->create;
    const int64_t columns = member_job(job, 0)->create_rectangular->columns;
    if (!create)
        return refuse(fault, PROTOCOL, "the job does not describe the matrix");
    const MatrixShape given = {.rows = create->rows,
                               .entries = create->entries,
                               .block_size = create->entry_size,
                               .entry_size = create->entry_size,
                               .column_major = create->column_major,
                               .index_base = create->index_base,
                               .is_complex = create->is_complex};
    DenseShape shape = {.rows = create->rows, .columns = (int32_t)columns};
    if (!check_dense_sizes(create->rows, columns, fault) || !check_entries(create, columns, fault) ||
        !read_number_type(create->value_bytes, create->is_complex, &shape.type, fault) ||
        !declare_dense_object(registry, job, head, OBJECT_RECTANGULAR, shape, &given, fault))
        return false;
    const int64_t entry_bytes = (int64_t)given.entry_size * given.entry_size * (int64_t)number_bytes(shape.type);
    head->arrays[KD__ROLE__VALUES] = (ArrayShape){.item_bytes = entry_bytes, .columns = 1};
    shape = dense_record(job->new_record)->shape;
    need_dense_memory(job, &shape, (double)given.entries * (double)entry_bytes + 4 * (double)shape.rows);
    shape.rows = given.entries; /* split the entries evenly over the ranks that hold rows */
    for (int rank = 0; rank <= job->new_record->plan.ranks; rank++)
        job->new_record->entry_offsets[rank] = dense_share(&shape, rank).first;
    return declare_indices(job, head, first_held_row, fault);
}

static Status create_rectangular(Work *work, DenseWork *w, DenseMatrix *a)
{
    Arena scratch = work_arena(work);
    MatrixEntries entries;
    Status rc;
    TRY(team_agree(work->team, find_entries(work, &scratch, &entries), work->err));
    TRY(dense_create_sparse(w, &dense_command(work)->a.shape, &work->command->shape, &entries,
                            work->shares.array[KD__ROLE__VALUES], &a));
    set_dense_object(work, a);
done:
    arena_free(&scratch);
    return rc;
}

static Status run_rectangular(Work *work) { return run_dense(work, create_rectangular); }

const JobKind kind_create_rectangular = {.extent = rectangular_extent,
                                         .declare = declare_rectangular,
                                         .lay_out = lay_out_rectangular,
                                         .run = run_rectangular};

static Status replace_entries(Work *work, DenseWork *w, DenseMatrix *a)
{
    return dense_update_sparse(w, a, work->shares.array[KD__ROLE__VALUES]);
}

Status update_rectangular(Work *work) { return run_dense(work, replace_entries); }
