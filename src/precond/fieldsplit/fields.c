#include "src/precond/fieldsplit/fields.h"

#include "src/matrix/submatrix.h"

#include <string.h>

/* Each of these writes labels, and returns the number of fields. They are collective. */

static int label_components(const Distribution *d, uint8_t *labels)
{
    const int side = client_block_size(d);
    for (int64_t row = 0; row < labelled_rows(d); row++)
        labels[row] = (uint8_t)(row % side);
    return side;
}

/* With labels 0 and 1: makes one field of them if either is empty. */
static int count_two(const Distribution *d, uint8_t *labels)
{
    int64_t second = 0;
    for (int64_t row = 0; row < labelled_rows(d); row++)
        second += labels[row];
    second = team_total(d->team, second);
    if (second && second < all_block_rows(d) * client_block_size(d))
        return 2;
    memset(labels, 0, (size_t)labelled_rows(d));
    return 1;
}

static int label_zeros(const Distribution *d, const double *diagonal, uint8_t *labels)
{
    for (int64_t row = 0; row < labelled_rows(d); row++)
        labels[row] = is_zero_at(diagonal, d->parts, row);
    return count_two(d, labels);
}

/* A stabilised or regularised saddle point has the rarer sign where the zeros would be. */
static int label_signs(const Distribution *d, const double *diagonal, uint8_t *labels)
{
    int64_t balance = 0;
    for (int64_t row = 0; row < labelled_rows(d); row++)
        balance += diagonal[row * d->parts] < 0 ? -1 : 1;
    const bool mostly_negative = team_total(d->team, balance) < 0;
    for (int64_t row = 0; row < labelled_rows(d); row++)
        labels[row] = (diagonal[row * d->parts] < 0) != mostly_negative;
    return count_two(d, labels);
}

static int label_rows(const Precond *pc, const double *diagonal, uint8_t *labels)
{
    const Distribution *d = pc->a->rows;
    const FieldSource source = pc->options.fieldsplit.fields;
    const FieldLabels *given = &pc->auxiliary.fields;
    if (source == FIELDS_AUTO && given->count) {
        memcpy(labels, given->of_row, (size_t)labelled_rows(d));
        return given->count;
    }
    if (source != FIELDS_COMPONENTS && label_zeros(d, diagonal, labels) > 1)
        return 2;
    const int side = client_block_size(d);
    if (source == FIELDS_COMPONENTS || (source == FIELDS_AUTO && side > 1 && side <= MAX_FIELDS))
        return label_components(d, labels);
    return label_signs(d, diagonal, labels);
}

/* Collective. The last of the fields with the most zeros on the diagonal; or -1 if there are no zeros. */
static int field_of_constraints(const Distribution *d, const FieldLabels *fields, const double *diagonal)
{
    int64_t zeros[MAX_FIELDS] = {0}, most = 1;
    int found = -1;
    for (int64_t row = 0; row < labelled_rows(d); row++)
        zeros[fields->of_row[row]] += is_zero_at(diagonal, d->parts, row);
    for (int field = 0; field < fields->count; field++) {
        const int64_t count = team_total(d->team, zeros[field]);
        found = count >= most ? field : found;
        most = count >= most ? count : most;
    }
    return found;
}

Status split_choose(const Precond *pc, const GatherMap *diagonal_map, Arena *arena, Split *out, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = pc->a->rows;
    if (pc->options.fieldsplit.fields == FIELDS_COMPONENTS && client_block_size(d) > MAX_FIELDS)
        return fail(err, STATUS_BAD_INPUT, "fieldsplit.fields=components takes blocks of up to %d, and these are of %d",
                    MAX_FIELDS, client_block_size(d));
    Arena scratch = arena_on(arena->backend);
    uint8_t *labels = HOST_ARRAY(arena, uint8_t, labelled_rows(d));
    const double *diagonal = diagonal_fetch(&scratch, pc->a, diagonal_map);
    TRY(team_check(d->team, arena->backend, err));
    const int count = label_rows(pc, diagonal, labels);
    *out = (Split){.fields = {count, labels}, .type = count > 1 ? pc->options.fieldsplit.type : SPLIT_ADDITIVE};
    const int constraints = field_of_constraints(d, &out->fields, diagonal);
    if (out->type == SPLIT_AUTO)
        out->type = count == 2 || constraints >= 0 ? SPLIT_SCHUR : SPLIT_MULTIPLICATIVE;
    if (out->type == SPLIT_SCHUR)
        out->schur_field = constraints >= 0 ? constraints : count - 1;
done:
    arena_free(&scratch);
    return rc;
}

bool split_equals(const Distribution *rows, const Split *a, const Split *b)
{
    return a->fields.count == b->fields.count && a->type == b->type && a->schur_field == b->schur_field &&
           !team_total(rows->team, memcmp(a->fields.of_row, b->fields.of_row, (size_t)labelled_rows(rows)) != 0);
}

FieldLabels split_inner_fields(const Distribution *rows, const Split *split, Arena *arena)
{
    if (split->type != SPLIT_SCHUR || split->fields.count == 2)
        return (FieldLabels){0};
    uint8_t *inner = HOST_ARRAY(arena, uint8_t, labelled_rows(rows)), *next = inner;
    for (int64_t row = 0; inner && row < labelled_rows(rows); row++) {
        const int field = split->fields.of_row[row];
        if (field != split->schur_field)
            *next++ = (uint8_t)(field - (field > split->schur_field));
    }
    return (FieldLabels){split->fields.count - 1, inner};
}
