/* Preloaded, it makes MPI's handler of a crash wait for ever, as it does when the signal comes inside malloc. */
#include <execinfo.h>
#include <unistd.h>

int backtrace(void **array, int size)
{
    (void)array, (void)size;
    for (;;)
        pause();
}
