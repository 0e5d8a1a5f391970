/* An MPI launcher often binds each process to one core, which a whole daemon should not inherit. */
#ifndef CLIENT_BINDING_H
#define CLIENT_BINDING_H

#include <sched.h>
#include <stdbool.h>

/* If a launcher has bound this process, gives the CPUs that the launcher itself may use. */
bool cpus_of_binding_launcher(cpu_set_t *cpus);

#endif
