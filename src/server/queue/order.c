#include "src/server/queue/order.h"

#include <stdlib.h>
#include <string.h>

/* The tail holds the row ranges, each array's rank offsets, each array's parts, and the options. */
static size_t offsets_size(int ranks, int arrays)
{
    return sizeof(int64_t) * (size_t)(ranks + 1) * (size_t)(1 + arrays);
}

static size_t tables_size(int ranks, int arrays, int members)
{
    return offsets_size(ranks, arrays) + sizeof(Part) * (size_t)members * (size_t)arrays;
}

size_t order_largest_size(int ranks)
{
    return sizeof(Order) + tables_size(ranks, WIRE_ROLES, WIRE_MAX_MEMBERS) + WIRE_OPTIONS_BYTES + 1;
}

Order *order_new(const Order *head, const char *options)
{
    Order filled = *head;
    filled.array_count = 0;
    for (Kd__Role role = 0; role < ROLE_END; role++)
        if (order_has(head, role))
            filled.arrays[role].slot = filled.array_count++;
    const size_t tables = tables_size(filled.ranks, filled.array_count, filled.members), text = strlen(options) + 1;
    filled.size = sizeof filled + tables + text;
    Order *order = calloc(1, filled.size);
    if (order) {
        *order = filled;
        memcpy((char *)order->tail + tables, options, text);
    }
    return order;
}

const char *order_options(const Order *order)
{
    return (const char *)order->tail + tables_size(order->ranks, order->array_count, order->members);
}

int64_t *order_row_ranges(const Order *order) { return (int64_t *)order->tail; }

int64_t *order_rank_offsets(const Order *order, Kd__Role role)
{
    return order_row_ranges(order) + (ptrdiff_t)(order->ranks + 1) * (1 + order->arrays[role].slot);
}

Part *order_parts(const Order *order, Kd__Role role)
{
    Part *parts = (Part *)((char *)order->tail + offsets_size(order->ranks, order->array_count));
    return parts + (ptrdiff_t)order->members * order->arrays[role].slot;
}

Range order_share(const Order *order, Kd__Role role, int rank)
{
    const int64_t *offsets = order_rank_offsets(order, role);
    return (Range){offsets[rank], offsets[rank + 1] - offsets[rank]};
}

int64_t order_bytes(const Order *order, Kd__Role role, Range items)
{
    return items.count * order->arrays[role].item_bytes * order->arrays[role].columns;
}

Overlap order_overlap(const Order *order, Kd__Role role, int member, int rank)
{
    const ArrayShape *array = &order->arrays[role];
    return (Overlap){array->item_bytes, array->columns, order_parts(order, role)[member].items,
                     order_share(order, role, rank)};
}

bool role_holds_values(Kd__Role role)
{
    return role != KD__ROLE__ROW_INDICES && role != KD__ROLE__COLUMN_INDICES && role != KD__ROLE__BLOCK_SIZES &&
           role != KD__ROLE__WELL_SIZES && role != KD__ROLE__WELL_PERFORATIONS && role != KD__ROLE__WELL_CELLS &&
           role != KD__ROLE__CONNECTIVITY && role != KD__ROLE__DIRICHLET_NODES;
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
                                                  "CPR's weights"};
    return names[role];
}

const char *job_kind_name(Kd__Job__KindCase kind)
{
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(&kd__job__descriptor, kind);
    return field ? field->name : "nothing";
}
