/* Functions that take turns on one thread, each on a stack of its own. */
#ifndef BASE_COROUTINE_H
#define BASE_COROUTINE_H

typedef struct Coroutine Coroutine;

/* NULL if out of memory. The body starts at the first coroutine_resume. */
Coroutine *coroutine_create(void (*body)(void *context), void *context);

/* Accepts NULL. A body that has started must have returned. */
void coroutine_destroy(Coroutine *coroutine);

/* Runs the body until it yields, or returns. */
void coroutine_resume(Coroutine *coroutine);

/* From the body: goes back to the caller of coroutine_resume. */
void coroutine_yield(Coroutine *coroutine);

#endif
