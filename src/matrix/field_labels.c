#include "src/matrix/field_labels.h"

#include <inttypes.h>

static Status narrow(const Distribution *d, const int32_t *given, uint8_t *labels, int64_t *sizes, Error *err)
{
    for (int64_t row = 0; row < labelled_rows(d); row++) {
        const int32_t label = given[row];
        if (label < 0 || label >= MAX_FIELDS)
            return fail(err, STATUS_BAD_INPUT, "row %" PRId64 " is in field %d, but fields run from 0 to %d",
                        client_row(d, row * d->parts), label, MAX_FIELDS - 1);
        labels[row] = (uint8_t)label;
        sizes[label]++;
    }
    return STATUS_OK;
}

static Status count_fields(const Team *team, const int64_t *sizes, int *count, Error *err)
{
    int first_empty = MAX_FIELDS;
    *count = 2;
    for (int field = 0; field < MAX_FIELDS; field++)
        if (team_total(team, sizes[field]))
            *count = field ? field + 1 : *count;
        else if (first_empty == MAX_FIELDS)
            first_empty = field;
    if (first_empty >= *count)
        return STATUS_OK;
    return fail(err, STATUS_BAD_INPUT,
                "field %d is empty: there must be at least two fields, numbered from 0 without gaps", first_empty);
}

Status field_labels_import(const Distribution *d, const FieldsInput *given, Arena *arena, FieldLabels *out, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const int64_t side = client_block_size(d), count = labelled_rows(d);
    int64_t sizes[MAX_FIELDS] = {0}, *rows = HOST_ARRAY(&scratch, int64_t, count);
    uint8_t *labels = HOST_ARRAY(arena, uint8_t, count);
    TRY(team_check(d->team, arena->backend, err));
    for (int64_t row = 0; row < count; row++)
        rows[row] = global_row(d, row / side) * side + row % side;
    const int32_t *own =
        distributed_lookup_items(&scratch, d->team, given->offsets, given->labels, sizeof *own, count, rows, err);
    TRY(own ? STATUS_OK : err->status);
    TRY(team_agree(d->team, narrow(d, own, labels, sizes, err), err));
    TRY(count_fields(d->team, sizes, &out->count, err));
    out->of_row = labels;
done:
    arena_free(&scratch);
    return rc;
}
