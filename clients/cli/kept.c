/* upload, list, remove and dump. */
#include "clients/cli/commands.h"
#include "clients/cli/load.h"
#include "clients/cli/remote.h"
#include "clients/cli/save.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

static void put_matrix(json_t *item, const kd_matrix_info *matrix)
{
    put_text(item, "name", *matrix->name ? matrix->name : NULL);
    put_integer(item, "id", matrix->id);
    put_text(item, "type", matrix->type);
    put_integer(item, "rows", matrix->rows);
    put_integer(item, "columns", matrix->columns);
    put_integer(item, "entries", matrix->entries);
    put_integer(item, "block_size", matrix->block_size);
    put_bool(item, "complex", is_complex_type(matrix->value_type));
    put_integer(item, "ranks", matrix->ranks);
    put_text(item, "device", matrix->device);
    put_text(item, "options", matrix->options);
    if (*matrix->name)
        put_real(item, "kept_time", matrix->kept_time);
}

bool command_upload(const Arguments *arguments, json_t *report)
{
    const char *file = basename(arguments->operands.items[0]);
    char stem[NAME_MAX + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(file, "."), file);
    const char *name = arguments->name ? arguments->name : stem;
    LinearSystem system = {0};
    kd_client *client = NULL;
    kd_matrix *matrix = NULL;
    kd_matrix_info *info = NULL;
    const bool ok = remote_join(arguments, &client) && load_matrix(arguments, &system) &&
                    remote_keep(client, name, &system, &arguments->solver, &matrix) &&
                    remote_check(kd_matrix_get_info(matrix, &info));
    progress_clear();
    if (ok)
        put_matrix(report, info);
    if (ok && !arguments->json)
        print_line(stdout, "kept as %s: %" PRId64 " rows and %" PRId64 " entries on %d %s rank%s", info->name,
                   info->rows, info->entries, info->ranks, info->device, info->ranks == 1 ? "" : "s");
    if (ok && system.file_has_rhs)
        fputs("krylovctl: the file's right-hand side is not kept, so submit must be given one\n", stderr);
    kd_matrix_info_free(&info);
    kd_disconnect(&client);
    linear_system_free(&system);
    return ok;
}

static void print_matrices(const kd_matrix_list *list)
{
    printf("%15s %12s %14s %5s %5s %-6s %s\n", "id", "rows", "entries", "block", "ranks", "device", "name");
    for (int64_t i = 0; i < list->count; i++) {
        const kd_matrix_info *matrix = list->items[i];
        char id[24] = "-";
        if (!*matrix->name)
            snprintf(id, sizeof id, "%" PRId64, matrix->id);
        print_line(stdout, "%15s %12" PRId64 " %14" PRId64 " %5d %5d %-6s %s", id, matrix->rows, matrix->entries,
                   matrix->block_size, matrix->ranks, matrix->id ? matrix->device : "disk",
                   *matrix->name ? matrix->name : "-");
    }
}

bool command_list(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    kd_matrix_list *list = NULL;
    const bool ok = remote_join(arguments, &client) && remote_check(kd_list_matrices(client, &list));
    progress_clear();
    if (ok) {
        json_t *items = put_array(report, "matrices");
        for (int64_t i = 0; i < list->count; i++)
            put_matrix(append_object(items), list->items[i]);
        if (!arguments->json)
            print_matrices(list);
        report_damaged_files(report, list->damaged_files);
    }
    kd_matrix_list_free(&list);
    kd_disconnect(&client);
    return ok;
}

bool command_remove(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    if (!arguments->job == !arguments->operands.count)
        return fail("remove takes either a matrix's name or --job NUMBER");
    const bool ok = remote_join(arguments, &client) &&
                    remote_check(arguments->job ? kd_job_remove(client, arguments->job)
                                                : kd_matrix_remove(client, arguments->operands.items[0]));
    kd_disconnect(&client);
    put_bool(report, "removed", ok);
    return ok;
}

bool command_dump(const Arguments *arguments, json_t *report)
{
    const char *path = arguments->operands.items[1];
    LinearSystem system = {0};
    kd_client *client = NULL;
    kd_matrix *matrix = NULL;
    kd_matrix_info *info = NULL;
    bool is_partial = false;
    bool ok = save_check(path) && remote_join(arguments, &client) &&
              remote_check(kd_matrix_open(client, arguments->operands.items[0], &matrix)) &&
              remote_check(kd_matrix_get_info(matrix, &info)) && remote_dump(matrix, &system, &is_partial);
    kd_disconnect(&client);
    ok = ok && save_system(path, &system, report);
    progress_clear();
    if (ok) {
        put_text(report, "options", info->options);
        put_integer(report, "ranks", info->ranks);
        put_bool(report, "has_rhs", system.rhs.values != NULL);
        put_bool(report, "partial", is_partial);
    }
    if (ok && !arguments->json)
        print_members(report);
    if (ok && is_partial)
        fputs("krylovctl: the matrix has been given wells or a null space, which the dump leaves out\n", stderr);
    kd_matrix_info_free(&info);
    linear_system_free(&system);
    return ok;
}
