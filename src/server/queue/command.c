#include "src/server/queue/command.h"

#include <stdlib.h>
#include <string.h>

/* The tail holds the row ranges, each array's rank offsets, each array's parts, and the options. */
static size_t offsets_size(int end_rank, int arrays)
{
    return sizeof(int64_t) * (size_t)(end_rank + 1) * (size_t)(1 + arrays);
}

static size_t tables_size(int end_rank, int arrays, int members)
{
    return offsets_size(end_rank, arrays) + sizeof(Part) * (size_t)members * (size_t)arrays;
}

size_t command_max_size(int ranks)
{
    return sizeof(Command) + tables_size(ranks, WIRE_ROLES, WIRE_MAX_MEMBERS) + WIRE_OPTIONS_BYTES + 1;
}

Command *command_new(const Command *head, const char *options)
{
    Command filled = *head;
    filled.array_count = 0;
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (command_has(head, role))
            filled.arrays[role].slot = filled.array_count++;
    const size_t tables = tables_size(command_span(head).end, filled.array_count, filled.members),
                 text = strlen(options) + 1;
    filled.size = sizeof filled + tables + text;
    Command *command = calloc(1, filled.size);
    if (command) {
        *command = filled;
        memcpy((char *)command->tail + tables, options, text);
    }
    return command;
}

const char *command_options(const Command *command)
{
    return (const char *)command->tail + tables_size(command_span(command).end, command->array_count, command->members);
}

int64_t *command_row_ranges(const Command *command) { return (int64_t *)command->tail; }

int64_t *command_rank_offsets(const Command *command, Kd__Role role)
{
    const ptrdiff_t length = command_span(command).end + 1;
    return command_row_ranges(command) + length * (1 + command->arrays[role].slot) + command->first;
}

Part *command_parts(const Command *command, Kd__Role role)
{
    Part *parts = (Part *)((char *)command->tail + offsets_size(command_span(command).end, command->array_count));
    return parts + (ptrdiff_t)command->members * command->arrays[role].slot;
}

Range command_share(const Command *command, Kd__Role role, int rank)
{
    const int64_t *offsets = command_rank_offsets(command, role);
    return (Range){offsets[rank], offsets[rank + 1] - offsets[rank]};
}

int64_t command_bytes(const Command *command, Kd__Role role, Range items)
{
    return items.count * command->arrays[role].item_bytes * command->arrays[role].columns;
}

Overlap command_overlap(const Command *command, Kd__Role role, int member, int rank)
{
    const ArrayShape *array = &command->arrays[role];
    return (Overlap){array->item_bytes, array->columns, command_parts(command, role)[member].items,
                     command_share(command, role, rank)};
}

bool command_stages_on_gpu(const Command *command, Kd__Role role)
{
    bool on_gpu = command->arrays[role].may_be_on_gpu && command->on_gpu;
    for (int member = 0; on_gpu && member < command->members; member++) {
        const Part *part = &command_parts(command, role)[member];
        on_gpu = part->place == KD__PLACE__STREAM || part->place == KD__PLACE__DEVICE_BUFFER || part->items.count == 0;
    }
    return on_gpu && command_rank_offsets(command, role)[command->ranks] > 0;
}

bool role_holds_values(Kd__Role role)
{
    return role != KD__ROLE__ROW_INDICES && role != KD__ROLE__COLUMN_INDICES && role != KD__ROLE__BLOCK_SIZES &&
           role != KD__ROLE__WELL_SIZES && role != KD__ROLE__WELL_PERFORATIONS && role != KD__ROLE__WELL_CELLS &&
           role != KD__ROLE__CONNECTIVITY && role != KD__ROLE__DIRICHLET_NODES && role != KD__ROLE__ROW_STARTS &&
           role != KD__ROLE__FIELD_LABELS;
}

const char *role_name(Kd__Role role)
{
    static const char *const names[WIRE_ROLES] = {"row indices",
                                                  "column indices",
                                                  "values",
                                                  "variable block sizes",
                                                  "right-hand side",
                                                  "guess",
                                                  "solution",
                                                  "null vectors",
                                                  "wells' sizes",
                                                  "wells' perforation counts",
                                                  "wells' cells",
                                                  "wells' B",
                                                  "wells' C",
                                                  "wells' D",
                                                  "basis",
                                                  "connectivity",
                                                  "coordinates",
                                                  "Dirichlet nodes",
                                                  "mass coefficient",
                                                  "diffusion coefficient",
                                                  "CPR's weights",
                                                  "row pointers",
                                                  "field labels"};
    return names[role];
}

const char *job_kind_name(Kd__Job__KindCase kind)
{
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(&kd__job__descriptor, kind);
    return field ? field->name : "nothing";
}
