#include "config.h"

#include "src/server/front/gauges.h"

#include "kernels/clock.h"
#include "src/server/catalog/catalog.h"
#include "src/server/monitor/metrics.h"

#include <string.h>

static void publish_rank(const FrontOptions *options, int rank)
{
    const RankDevice *device = platform_device(options->platform, rank);
    const Usage usage = ledger_rank_usage(options->ledger, rank), limits = ledger_rank_limits(options->ledger, rank);
    char number[16];
    snprintf(number, sizeof number, "%d", rank);
    metric_set(METRIC_RANK, LABELS(number, device->host, device->name), 1);
    const RankState state = queue_rank_state(options->queue, rank);
    metric_set(METRIC_RANK_BUSY, LABELS(number), strcmp(state.activity, "idle") != 0);
    metric_set(METRIC_RANK_SECONDS, LABELS(number), state.busy_seconds);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++) {
        const char *memory = kind == MEMORY_GPU ? "gpu" : "host";
        metric_set(METRIC_MEMORY, LABELS(number, memory), (double)usage.bytes[kind]);
        metric_set(METRIC_MEMORY_LIMIT, LABELS(number, memory), (double)limits.bytes[kind]);
    }
}

void gauges_publish(const Registry *registry)
{
    Keyring *keyring = registry->options.admission->keyring;
    const char *activity;
    metric_set(METRIC_BUILD, LABELS(PACKAGE_VERSION), 1);
    metric_set(METRIC_UPTIME, NULL, clock_seconds() - registry->start_time);
    metric_set(METRIC_DRAINING, NULL, registry->draining);
    metric_set(METRIC_CLIENTS, NULL, registry->clients);
    metric_set(METRIC_MATRICES, NULL, (double)registry->matrices);
    metric_set(METRIC_QUEUED, NULL,
               (double)(queue_describe(registry->options.queue, &activity) + registry->waiting_in_catalog));
    metric_set(METRIC_BUSY, NULL, strcmp(activity, "idle") != 0);
    metric_set(METRIC_TRANSFERRED, LABELS("streamed"), (double)registry->streamed_bytes);
    metric_set(METRIC_TRANSFERRED, LABELS("relayed"), (double)registry->relayed_bytes);
    metric_set(METRIC_TRANSFERRED, LABELS("shared"), (double)registry->shared_bytes);
    metric_set(METRIC_STORED, NULL, (double)ledger_total(registry->options.ledger, COUNT_STORED));
    metric_set(METRIC_STORED_BYTES, NULL, (double)ledger_total(registry->options.ledger, COUNT_STORED_BYTES));
    metric_set(METRIC_DAMAGED, NULL, (double)catalog_damaged_files(registry));
    for (int rank = 0; rank < registry->options.ranks; rank++)
        publish_rank(&registry->options, rank);
    if (keyring) {
        const KeyringState state = keyring_state(keyring);
        metric_set(METRIC_KEYS, NULL, (double)state.keys);
        metric_set(METRIC_KEYS_FAULTY, NULL, state.faulty);
    }
}
