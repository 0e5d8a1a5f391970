#include "kernels/cancellation.h"

static bool (*oracle)(void);

void cancellation_ask(bool (*whether_cancelled)(void)) { oracle = whether_cancelled; }

bool is_cancelled(void) { return oracle && oracle(); }
