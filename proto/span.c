#include "proto/span.h"

#include <sys/param.h>

static Range common_items(const Overlap *overlap)
{
    const Range client = overlap->client, rank = overlap->rank;
    const int64_t first = MAX(client.first, rank.first);
    const int64_t end = MIN(client.first + client.count, rank.first + rank.count);
    return (Range){first, MAX(end - first, 0)};
}

int64_t overlap_bytes(const Overlap *overlap)
{
    return common_items(overlap).count * overlap->item_bytes * overlap->columns;
}

bool overlap_next(const Overlap *overlap, int64_t limit, int64_t *done, Span *span)
{
    const Range common = common_items(overlap), client = overlap->client, rank = overlap->rank;
    const int64_t total = overlap_bytes(overlap), item = overlap->item_bytes;
    if (total == 0 || *done >= total)
        return false;
    const bool columns_adjoin = client.count == common.count && rank.count == common.count;
    const int64_t run = columns_adjoin ? total : common.count * item;
    const int64_t column = *done / run, within = *done % run;
    span->client_offset = (column * client.count + common.first - client.first) * item + within;
    span->rank_offset = (column * rank.count + common.first - rank.first) * item + within;
    span->bytes = MIN(run - within, limit);
    *done += span->bytes;
    return true;
}
