#include "clients/cli/formats/variables.h"

#include <inttypes.h>
#include <string.h>

/* The SuiteSparse Matrix Collection's. Its other fields are never the system. */
static const char COLLECTION_MATRIX[] = "Problem.A";

bool variables_add(Variables *variables, const char *name, int64_t rows, int64_t columns, void *source)
{
    const int64_t count = variables->count;
    if (!(count & (count - 1)) && !RESIZE(variables->items, 2 * count + 1))
        return false;
    Variable *variable = &variables->items[variables->count++];
    *variable = (Variable){.rows = rows, .columns = columns, .source = source};
    snprintf(variable->name, sizeof variable->name, "%s", name);
    return true;
}

void list_item(char *list, size_t size, const char *item)
{
    const size_t used = strlen(list);
    if (used + strlen(item) + sizeof ", , ..." <= size)
        snprintf(list + used, size - used, "%s%s", used ? ", " : "", item);
    else if (used < 3 || strcmp(list + used - 3, "...") != 0)
        snprintf(list + used, size - used, "%s...", used ? ", " : "");
}

static const char *field_name(const Variable *v) { return strrchr(v->name, '.') ? strrchr(v->name, '.') + 1 : v->name; }

/* ---- Tests of a variable ---- */

typedef bool Test(const Variable *v, const void *argument);

static bool has_name(const Variable *v, const void *name) { return !strcmp(v->name, name); }
static bool has_field_name(const Variable *v, const void *name) { return !strcmp(field_name(v), name); }

static bool has_more_than(const Variable *v, const void *count)
{
    return (double)v->rows * (double)v->columns > *(const int *)count;
}

static bool is_matrix(const Variable *v, const void *must_be_square)
{
    return v->rows > 1 && v->columns > 1 && (v->rows == v->columns || !*(const bool *)must_be_square);
}

/* Given a matrix, it must be in the same struct. */
static bool is_named_as_rhs(const Variable *v, const void *matrix)
{
    const Variable *a = matrix;
    const size_t prefix = (size_t)(field_name(v) - v->name);
    if (a && (v == a || a->name + prefix != field_name(a) || strncmp(a->name, v->name, prefix) != 0))
        return false;
    return v->rows && v->columns && (!strcmp(field_name(v), "b") || !strcasecmp(field_name(v), "rhs"));
}

static bool has_shape_of_rhs(const Variable *v, const void *matrix)
{
    const Variable *a = matrix;
    return v != a &&
           (v->rows == a->rows ? v->columns && v->columns < a->columns : v->rows == 1 && v->columns == a->rows);
}

/* ---- Choosing ---- */

typedef struct {
    const Variable *first;
    int64_t count;
    char list[400];
} Matches;

static bool find(const Variables *variables, Test *test, const void *argument, Matches *matches)
{
    *matches = (Matches){0};
    for (int64_t i = 0; i < variables->count; i++) {
        const Variable *v = &variables->items[i];
        if (!test(v, argument))
            continue;
        char item[MAX_VARIABLE_NAME + 64];
        snprintf(item, sizeof item, "%s (%" PRId64 " x %" PRId64 ")", v->name, v->rows, v->columns);
        list_item(matches->list, sizeof matches->list, item);
        if (!matches->count++)
            matches->first = v;
    }
    return matches->count;
}

static bool find_wanted(const Variables *all, Want want, Matches *matches)
{
    if (want == WANT_MATRIX &&
        (find(all, has_name, COLLECTION_MATRIX, matches) || find(all, is_matrix, &(bool){true}, matches) ||
         find(all, is_matrix, &(bool){false}, matches)))
        return true;
    return (want == WANT_RHS && find(all, is_named_as_rhs, NULL, matches)) ||
           find(all, has_more_than, &(int){1}, matches) || find(all, has_more_than, &(int){-1}, matches);
}

static bool choose(const Input *in, const Variables *all, const Selection *selection, Matches *matches)
{
    const char *name = selection->name;
    if (!all->count)
        return fail("%s: it holds no array of numbers with one or two dimensions", in->name);
    if (name && !find(all, has_name, name, matches) && !find(all, has_field_name, name, matches)) {
        find(all, has_more_than, &(int){-1}, matches);
        return fail("%s: it has no array of numbers named '%s', but %s", in->name, name, matches->list);
    }
    if (!name)
        find_wanted(all, selection->want, matches);
    return matches->count == 1 ||
           fail("%s: it holds several %s: %s; choose one, as in %s:%s", in->name,
                selection->want == WANT_MATRIX ? "matrices" : "arrays", matches->list, in->path, matches->first->name);
}

static bool read_rhs(Input *in, const Variables *all, const Variable *matrix, EmbeddedRhs *rhs)
{
    Matches matches;
    if (find(all, is_named_as_rhs, matrix, &matches) && matches.count == 1)
        return all->load(in, all->context, matches.first, &rhs->vectors);
    if (matches.count || (!has_name(matrix, COLLECTION_MATRIX) && find(all, has_shape_of_rhs, matrix, &matches))) {
        snprintf(rhs->doubt, sizeof rhs->doubt, "the right-hand side may be %s", matches.list);
        snprintf(rhs->advice, sizeof rhs->advice, "name one after the matrix, as in %.200s:%s", in->path,
                 matches.first->name);
    }
    return true;
}

bool variables_read(Input *in, const Variables *variables, const Selection *selection)
{
    Matches matches;
    return choose(in, variables, selection, &matches) &&
           variables->load(in, variables->context, matches.first, selection->entries) &&
           (!selection->rhs || read_rhs(in, variables, matches.first, selection->rhs));
}
