#include "clients/cli/commands.h"
#include "clients/cli/models/models.h"
#include "clients/cli/save.h"

bool command_generate(const Arguments *arguments, json_t *report)
{
    const WordList *operands = &arguments->operands;
    const char *path = operands->items[operands->count - 1];
    LinearSystem system = {0};
    bool ok = save_check(path) && model_generate(operands->items[0], operands->items + 1, operands->count - 2,
                                                 arguments->block_size, arguments->seed, &system);
    ok = ok && save_system(path, &system, report);
    if (ok && !arguments->json)
        print_members(report);
    linear_system_free(&system);
    return ok;
}
