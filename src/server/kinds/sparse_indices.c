/* The array ROW_STARTS joins the members' row pointers, each with its end. So the pointer of row i, if member m holds
 * it, is item i + m. A member without pointers leaves a gap there, and one with them a gap in ROW_INDICES. */
#include "src/server/kinds/sparse_indices.h"

#include <inttypes.h>
#include <sys/param.h>

/* ---- On the front end ---- */

static const Kd__Create *create_of(const Job *job, int member)
{
    const Kd__Job *given = member_job(job, member);
    return given->kind_case == KD__JOB__KIND_CREATE ? given->create : given->create_rectangular->create;
}

/* In units of the entry size, as are all rows below. */
static int64_t member_rows(const Job *job, int member)
{
    return job->calls[member]->membership.rows.count / job->new_record->shape.entry_size;
}

static bool has_row_starts(const Job *job, int member)
{
    return find_array(member_job(job, member), KD__ROLE__ROW_STARTS) && job->calls[member]->membership.rows.count > 0;
}

static bool check_cuts(const Job *job, int member, Fault *fault)
{
    const Kd__Create *create = create_of(job, member);
    const int64_t scalar_rows = job->calls[member]->membership.rows.count;
    if (scalar_rows % create->entry_size != 0)
        return refuse(fault, INPUT, "%" PRId64 " rows are not a multiple of the block size %d", scalar_rows,
                      create->entry_size);
    bool valid = create->n_row_cuts == create->n_entry_cuts;
    for (size_t i = 0; valid && i < create->n_row_cuts; i++)
        valid =
            create->row_cuts[i] > (i ? create->row_cuts[i - 1] : 0) && create->row_cuts[i] < member_rows(job, member) &&
            create->entry_cuts[i] >= (i ? create->entry_cuts[i - 1] : 0) && create->entry_cuts[i] <= create->entries;
    return valid || refuse(fault, INPUT, "the cuts must be pairs of a row and an entry that ascend inside the matrix");
}

/* A place between two rows, as an item of ROW_STARTS and as an entry. */
typedef struct {
    int64_t pointer, entry;
} Cut;

static Cut nearest_cut(const Job *job, int64_t row)
{
    const MatrixShape *shape = &job->new_record->shape;
    const int64_t all_rows = shape->rows / shape->entry_size;
    int64_t first = 0;
    int member = 0;
    for (; member < job->call_count && row >= first + member_rows(job, member); member++)
        first += member_rows(job, member);
    if (member == job->call_count)
        return (Cut){all_rows + member, shape->entries};
    const Kd__Create *create = create_of(job, member);
    const int64_t first_entry = job->calls[member]->membership.entries.first;
    const size_t count = has_row_starts(job, member) ? create->n_row_cuts : 0;
    int64_t best = 0, best_entry = 0;
    for (size_t i = 0; i < count && row - first - best > create->row_cuts[i] - (row - first); i++) {
        best = create->row_cuts[i];
        best_entry = create->entry_cuts[i];
    }
    if (row - first - best > first + member_rows(job, member) - row)
        return (Cut){first + member_rows(job, member) + member + 1, first_entry + create->entries};
    return (Cut){first + best + member, first_entry + best_entry};
}

/* Either output may be NULL. Row ranges are checked only later, so they may be in any order. */
static void choose_cuts(const Job *job, FirstRow *first_row, int64_t *pointers, int64_t *entries)
{
    const MatrixRecord *record = job->new_record;
    int64_t row = 0;
    for (int rank = 1; rank <= record->plan.ranks; rank++) {
        row = rank < record->plan.ranks ? MAX(row, first_row(job, rank) / record->shape.entry_size) : INT64_MAX;
        const Cut cut = row > 0 ? nearest_cut(job, row) : (Cut){0, 0};
        if (pointers)
            pointers[rank] = cut.pointer;
        if (entries)
            entries[rank] = cut.entry;
    }
}

bool declare_indices(const Job *job, Command *head, FirstRow *first_row, Fault *fault)
{
    const int64_t index_bytes = create_of(job, 0)->index_bytes;
    const bool is_square = job->new_record->type == OBJECT_SPARSE;
    bool any_starts = false, any_indices = false;
    for (int member = 0; member < job->call_count; member++) {
        if (!has_row_starts(job, member))
            any_indices |= member_rows(job, member) > 0 || create_of(job, member)->entries > 0;
        else if (check_cuts(job, member, fault))
            any_starts = true;
        else
            return false;
    }
    head->arrays[KD__ROLE__COLUMN_INDICES] = (ArrayShape){index_bytes, 1, .may_be_on_gpu = is_square};
    if (any_indices || !any_starts)
        head->arrays[KD__ROLE__ROW_INDICES] = (ArrayShape){index_bytes, 1, .may_be_on_gpu = is_square && !any_starts};
    if (!any_starts)
        return true;
    head->arrays[KD__ROLE__ROW_STARTS] = (ArrayShape){
        index_bytes, 1, .may_be_on_gpu = is_square && job->call_count == 1 && job->new_record->plan.ranks == 1};
    choose_cuts(job, first_row, NULL, job->new_record->entry_offsets);
    return true;
}

void lay_out_entries(const Job *job, Kd__Role role, FirstRow *first_row)
{
    const Command *command = job->task.command;
    Part *parts = command_parts(command, role);
    if (role == KD__ROLE__ROW_STARTS)
        choose_cuts(job, first_row, command_rank_offsets(command, role), NULL);
    else
        lay_out_by_entries(job, role);
    int64_t rows_before = 0;
    for (int member = 0; member < command->members; rows_before += member_rows(job, member++)) {
        if (role == KD__ROLE__ROW_STARTS && has_row_starts(job, member))
            parts[member].items = (Range){rows_before + member, member_rows(job, member) + 1};
        if (role == KD__ROLE__ROW_INDICES && has_row_starts(job, member))
            parts[member].items.count = 0;
    }
}

/* ---- On the ranks ---- */

static int64_t index_at(const void *indices, bool narrow, int64_t k)
{
    return narrow ? ((const int32_t *)indices)[k] : ((const int64_t *)indices)[k];
}

static void set_index(void *indices, bool narrow, int64_t k, int64_t value)
{
    if (narrow)
        ((int32_t *)indices)[k] = (int32_t)value;
    else
        ((int64_t *)indices)[k] = value;
}

/* One member's rows on this rank. */
typedef struct {
    Range rows;
    int64_t first_pointer; /* in this rank's share of ROW_STARTS */
    bool has_end;          /* the share holds the pointer behind the last row */
    int64_t start, end;    /* what the first pointer and that one must be */
    int64_t shift;         /* from a pointer to a position in this rank's entries */
} Piece;

static Piece piece_of(const Work *work, int member)
{
    const Range part = command_parts(work->command, KD__ROLE__ROW_STARTS)[member].items;
    const Range own = command_parts(work->command, KD__ROLE__VALUES)[member].items;
    const Range pointers = my_share(work, KD__ROLE__ROW_STARTS), entries = my_share(work, KD__ROLE__VALUES);
    const int64_t first = MAX(part.first, pointers.first), last = part.first + part.count - 1;
    const int64_t end = pointers.first + pointers.count, origin = own.first - work->command->shape.index_base;
    return (Piece){.rows = {first - member, MAX(MIN(last, end) - first, 0)},
                   .first_pointer = first - pointers.first,
                   .has_end = last < end,
                   .start = MAX(own.first, entries.first) - origin,
                   .end = MIN(own.first + own.count, entries.first + entries.count) - origin,
                   .shift = origin - entries.first};
}

static Status refuse_pointer(const Work *work, int64_t row, const char *side, int64_t given, int64_t declared)
{
    return fail(work->err, STATUS_BAD_INPUT,
                "by the row pointers, row %" PRId64 " %s at %" PRId64 ", but by the declared entries at %" PRId64,
                row + work->command->shape.index_base, side, given, declared);
}

/* Checks the piece's pointers, reading each once. Writes either its rows' ends into `starts`, or its entries' rows. */
static Status convert_piece(const Work *work, const Piece *piece, const MatrixEntries *entries, void *starts)
{
    const void *given = work->shares.array[KD__ROLE__ROW_STARTS];
    const bool narrow = entries->narrow;
    const int base = work->command->shape.index_base;
    int64_t start = index_at(given, narrow, piece->first_pointer);
    if (start != piece->start)
        return refuse_pointer(work, piece->rows.first, "starts", start, piece->start);
    for (int64_t i = 0; i < piece->rows.count; i++) {
        const int64_t row = piece->rows.first + i;
        const bool is_last = i + 1 == piece->rows.count;
        const int64_t end =
            is_last && !piece->has_end ? piece->end : index_at(given, narrow, piece->first_pointer + i + 1);
        if (end < start)
            return fail(work->err, STATUS_BAD_INPUT,
                        "row %" PRId64 " ends at %" PRId64 ", before its start at %" PRId64, row + base, end, start);
        if (is_last && end != piece->end)
            return refuse_pointer(work, row, "ends", end, piece->end);
        /* A pointer beyond the piece's end is refused where the next ones decrease. */
        const int64_t safe_end = MIN(end, piece->end);
        if (starts)
            set_index(starts, narrow, row - entries->first_row + 1, safe_end + piece->shift);
        for (int64_t entry = start; !starts && entry < safe_end; entry++)
            set_index(work->shares.array[KD__ROLE__ROW_INDICES], narrow, entry + piece->shift, row + base);
        start = end;
    }
    return STATUS_OK;
}

/* Makes one array of pointers for this rank's rows. If some member gives a row for each entry, fills the gaps in that
 * array instead. */
static Status join_pieces(const Work *work, Arena *scratch, MatrixEntries *entries)
{
    Status rc = STATUS_OK;
    const Command *command = work->command;
    void *starts = NULL;
    if (!entries->row) {
        if (entries->narrow && entries->count > INT32_MAX)
            return fail(work->err, STATUS_BAD_INPUT, "rank %d's %" PRId64 " entries need indices of 64 bits",
                        work->team->rank, entries->count);
        for (int member = command->members - 1; member >= 0; member--) {
            const Range rows = piece_of(work, member).rows;
            entries->first_row = rows.count > 0 ? rows.first : entries->first_row;
            entries->row_count += rows.count;
        }
        entries->row_start = starts =
            arena_host(scratch, entries->row_count + 1, (size_t)command->arrays[KD__ROLE__ROW_STARTS].item_bytes);
        TRY(backend_status(scratch->backend, work->err));
    }
    for (int member = 0; member < command->members; member++) {
        const Piece piece = piece_of(work, member);
        if (piece.rows.count > 0)
            TRY(convert_piece(work, &piece, entries, starts));
    }
done:
    return rc;
}

Status find_entries(const Work *work, Arena *scratch, MatrixEntries *entries)
{
    const Command *command = work->command;
    const Range share = my_share(work, KD__ROLE__VALUES);
    *entries = (MatrixEntries){.count = share.count,
                               .first = share.first,
                               .narrow = command->arrays[KD__ROLE__COLUMN_INDICES].item_bytes == sizeof(int32_t),
                               .row = work->shares.array[KD__ROLE__ROW_INDICES],
                               .column = work->shares.array[KD__ROLE__COLUMN_INDICES]};
    if (!command_has(command, KD__ROLE__ROW_STARTS))
        return STATUS_OK;
    if (command->members > 1 || command->ranks > 1)
        return join_pieces(work, scratch, entries);
    entries->row_start = work->shares.array[KD__ROLE__ROW_STARTS];
    entries->row_count = all_items(command, KD__ROLE__ROW_STARTS) - 1;
    entries->first_offset = command->shape.index_base;
    return STATUS_OK;
}
