#include "kernels/cancellation.h"

static bool (*poll_cancelled)(void);

void cancellation_ask(bool (*whether_cancelled)(void)) { poll_cancelled = whether_cancelled; }

bool is_cancelled(void) { return poll_cancelled && poll_cancelled(); }
