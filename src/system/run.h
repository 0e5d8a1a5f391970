/* One run of a method: its targets, its history, and when it ends. */
#ifndef SYSTEM_RUN_H
#define SYSTEM_RUN_H

#include "src/system/iteration.h"

/* Collective. From the residual in r, watching that norm. The stagnation window starts anew whenever the norm differs
 * from it->run.norm. */
StopReason run_method(Iteration *it, NormKind norm);

/* Appends to the history, if one was asked for. */
void record_residual(Iteration *it, double relative_residual);

#endif
