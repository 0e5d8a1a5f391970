/* Exports a system's blocks and last right-hand side, in the client's numbering. */
#include "src/system/system.h"
#include "src/system/system_impl.h"

#include <string.h>

int64_t system_stored_blocks(const System *system) { return system->plain.a->local.blocks; }

typedef struct {
    const Matrix *a;
    const double *values;
    char *items;
} Export;

static void export_block(void *context, int32_t block, int32_t row, int32_t column)
{
    const Export *export = context;
    const Distribution *rows = export->a->rows;
    const int64_t n = rows->block_size, parts = rows->parts, side = client_block_size(rows);
    const int64_t place[] = {global_row(rows, row), matrix_global_column(export->a, column)};
    const double *stored = export->values + block * n * n;
    char *out = export->items + block * exported_block_bytes((int)side, (int)parts);
    memcpy(out, place, sizeof place);
    out += sizeof place;
    /* The first column of a complex number's real form holds both of its parts. */
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            for (int64_t part = 0; part < parts; part++, out += sizeof(double))
                memcpy(out, &stored[(i * parts + part) * n + j * parts], sizeof(double));
}

Status system_export_blocks(const System *system, void *items, Error *err)
{
    const Matrix *a = system->plain.a;
    Arena scratch = arena_on(a->backend);
    Export export = {a, matrix_host_values(a, &scratch), items};
    const Status rc = team_check(a->team, a->backend, err);
    if (rc == STATUS_OK)
        matrix_visit(a, export_block, &export);
    arena_free(&scratch);
    return rc;
}

Status system_export_last_b(const System *system, double *b, Error *err)
{
    return vector_export(system->rows, system->space.vectors, b, err);
}
