#include "src/krylov/lookahead.h"

#include <math.h>
#include <sys/param.h>

/* An iteration beyond the last still applies the operators, so the first ones are queued in small numbers. */
enum { GROWTH = 4 };

Lookahead lookahead_begin(const Krylov *k)
{
    const bool host_reads_vectors = k->residual_norm || k->uses_eisenstat;
    const int interval = host_reads_vectors || k->wait ? 1 : MAX(1, k->options->check_interval);
    return (Lookahead){.interval = interval, .norms = {k->r_norm, k->r_norm}};
}

/* As many as are left at the last rate of convergence. */
int lookahead_next(Lookahead *l, const Krylov *k, int most)
{
    const double allowed = fmin(MIN(MIN(l->interval, most), GROWTH * l->queued), (double)(k->limit - k->iterations));
    const double left = l->taken * log(l->norms[1] / k->target) / log(l->norms[0] / l->norms[1]);
    l->queued = l->norms[1] > k->target ? (int)fmax(1, left > 0 ? fmin(allowed, ceil(left)) : allowed) : 1;
    l->taken = 0;
    l->norms[0] = l->norms[1];
    return l->queued;
}
