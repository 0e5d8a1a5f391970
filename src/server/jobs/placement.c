#include "src/server/jobs/placement.h"

#include <string.h>
#include <sys/param.h>

typedef struct {
    bool is_full, is_busy;
    int64_t placed; /* on the fullest rank */
} Load;

static Load load_of(const Registry *registry, const Account *account, const SystemPlan *plan, int first, double bytes)
{
    const FrontOptions *options = &registry->options;
    const RankSpan ranks = {first, first + plan->ranks};
    double need[MEMORY_KINDS] = {0};
    Error ignored;
    need[plan->on_gpu ? MEMORY_GPU : MEMORY_HOST] = bytes;
    Load load = {.is_full = ledger_check(options->ledger, account, need, ranks, true, &ignored) != STATUS_OK};
    load.is_full |= span_has(ranks, registry->frozen_rank);
    for (int rank = ranks.first; rank < ranks.end; rank++) {
        load.is_busy |= queue_rank_state(options->queue, rank).has_job;
        load.placed = MAX(load.placed, ledger_placed(options->ledger, rank));
    }
    return load;
}

/* Where none may have room, the emptiest has the best chance. */
static bool is_lighter(Load a, Load b)
{
    if (a.is_full != b.is_full)
        return b.is_full;
    return a.is_busy != b.is_busy && !a.is_full ? b.is_busy : a.placed < b.placed;
}

static bool has_planned_gpus(const Platform *platform, const SystemPlan *plan, int first)
{
    for (int k = 0; plan->on_gpu && k < plan->ranks; k++) {
        const RankDevice *planned = platform_device(platform, k), *device = platform_device(platform, first + k);
        if (platform_shares_gpu(platform, first + k) || strcmp(device->name, planned->name) != 0)
            return false;
    }
    return true;
}

/* Spans begin at multiples of their length, so two of one length are equal or disjoint. */
static int place(const Registry *registry, const Account *account, const SystemPlan *plan, double bytes, bool is_system)
{
    int best = 0;
    Load least = load_of(registry, account, plan, best, bytes);
    for (int first = plan->ranks; first + plan->ranks <= registry->options.ranks; first += plan->ranks) {
        if (is_system && !has_planned_gpus(registry->options.platform, plan, first))
            continue;
        const Load load = load_of(registry, account, plan, first, bytes);
        if (is_lighter(load, least)) {
            least = load;
            best = first;
        }
    }
    return best;
}

int place_anywhere(const Registry *registry, const Account *account, const SystemPlan *plan, double bytes)
{
    return place(registry, account, plan, bytes, false);
}

static bool has_room(const Registry *registry, const Session *session, const SystemPlan *plan, int first)
{
    return !load_of(registry, session->account, plan, first, plan->device_bytes).is_full;
}

int place_system(const Registry *registry, const Session *session, const MatrixShape *shape, const SystemPlan *plan)
{
    if (registry->options.is_serial)
        return 0;
    const MatrixRecord *last = LIST_EMPTY(&session->handles) ? NULL : LIST_FIRST(&session->handles)->record;
    if (last && (last->type & (OBJECT_SPARSE | OBJECT_OPERATOR)) && last->shape.rows == shape->rows &&
        last->plan.ranks == plan->ranks && last->plan.on_gpu == plan->on_gpu &&
        has_room(registry, session, plan, last->first_rank))
        return last->first_rank;
    const int clients_gpu = session->local_reply || !plan->on_gpu ? -1 : session->buffer_owner.gpu_rank;
    const int first = clients_gpu - clients_gpu % plan->ranks;
    if (clients_gpu >= 0 && first + plan->ranks <= registry->options.ranks &&
        has_planned_gpus(registry->options.platform, plan, first) && has_room(registry, session, plan, first))
        return first;
    return place(registry, session->account, plan, plan->device_bytes, true);
}
