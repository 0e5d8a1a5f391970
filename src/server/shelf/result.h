/* A detached job's end: its result, or its failure, takes the place of its file. */
#ifndef SERVER_SHELF_RESULT_H
#define SERVER_SHELF_RESULT_H

#include "src/server/shelf/item.h"

/* Ends a job with the reply in its mailbox, or else with the fault. */
void result_record(Registry *registry, Item *item, const Fault *fault);

#endif
