#include "src/base/coroutine.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* As much as a thread has. Only the pages that are used take memory. */
enum { STACK_BYTES = 8 << 20, GUARD_BYTES = 64 << 10 };

typedef struct {
    ucontext_t registers;
    const void *stack;
    size_t stack_bytes;
} Context;

struct Coroutine {
    Context own, caller;
    void (*body)(void *context);
    void *context;
    void *mapping;
};

/* makecontext can pass only integers. */
static _Thread_local Coroutine *resumed;

#ifdef __SANITIZE_ADDRESS__
/* AddressSanitizer must be told of each change of stack, and warns of swapcontext even so. */
static void arrive(void *fake_stack, Context *from)
{
    __sanitizer_finish_switch_fiber(fake_stack, &from->stack, &from->stack_bytes);
}

static void switch_context(Context *from, Context *to, bool for_good)
{
    void *fake_stack = NULL;
    volatile bool is_back = false;
    __sanitizer_start_switch_fiber(for_good ? NULL : &fake_stack, to->stack, to->stack_bytes);
    if (for_good) /* the locals are gone with the fake stack */
        setcontext(&to->registers);
    getcontext(&from->registers);
    if (!is_back) {
        is_back = true;
        setcontext(&to->registers);
    }
    arrive(fake_stack, to);
}
#else
static void arrive(void *fake_stack, Context *from) { (void)fake_stack, (void)from; }

static void switch_context(Context *from, Context *to, bool for_good)
{
    (void)for_good;
    swapcontext(&from->registers, &to->registers);
}
#endif

static void start(void)
{
    Coroutine *coroutine = resumed;
    arrive(NULL, &coroutine->caller);
    coroutine->body(coroutine->context);
    switch_context(&coroutine->own, &coroutine->caller, true);
}

static void prepare_start(Context *own)
{
    getcontext(&own->registers);
    own->registers.uc_stack = (stack_t){.ss_sp = (void *)own->stack, .ss_size = own->stack_bytes};
    own->registers.uc_link = NULL;
    makecontext(&own->registers, start, 0);
}

Coroutine *coroutine_create(void (*body)(void *context), void *context)
{
    Coroutine *coroutine = malloc(sizeof *coroutine);
    if (!coroutine)
        return NULL;
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    *coroutine = (Coroutine){.body = body, .context = context, .mapping = mapping};
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0) {
        coroutine_destroy(coroutine);
        return NULL;
    }
    coroutine->own.stack = mapping + GUARD_BYTES;
    coroutine->own.stack_bytes = STACK_BYTES;
    prepare_start(&coroutine->own);
    return coroutine;
}

void coroutine_destroy(Coroutine *coroutine)
{
    if (coroutine && coroutine->mapping != MAP_FAILED) {
#ifdef __SANITIZE_ADDRESS__
        ASAN_UNPOISON_MEMORY_REGION(coroutine->own.stack,
                                    coroutine->own.stack_bytes); /* the last frames never return */
#endif
        munmap(coroutine->mapping, GUARD_BYTES + STACK_BYTES);
    }
    free(coroutine);
}

void coroutine_resume(Coroutine *coroutine)
{
    resumed = coroutine;
    switch_context(&coroutine->caller, &coroutine->own, false);
}

void coroutine_yield(Coroutine *coroutine) { switch_context(&coroutine->own, &coroutine->caller, false); }
