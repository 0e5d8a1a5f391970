#include "clients/c/binding.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each launcher's variable, and its value where nothing was bound. Slurm comes last, since the others run inside it. */
static const struct {
    const char *variable, *unbound;
} SIGNS[] = {
    {"OMPI_MCA_orte_bound_at_launch", "0"}, /* Open MPI 4 */
    {"PRTE_LAUNCHED", "0"},                 /* Open MPI 5, which does not say whether it has bound */
    {"HYDRA_USER_PROVIDED_BINDING", "0"},   /* MPICH */
    {"PALS_RANKID", ""},                    /* Cray */
    {"SLURM_CPU_BIND_TYPE", "none"},
};

/* In a file of /proc/PID whose records end in `separator`: the number after `key`, or -1 if no record starts so. */
static long number_after(pid_t pid, const char *name, int separator, const char *key)
{
    char path[64], *record = NULL;
    size_t capacity = 0;
    long number = -1;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    while (file && number < 0 && getdelim(&record, &capacity, separator, file) > 0)
        if (strncmp(record, key, strlen(key)) == 0)
            number = labs(strtol(record + strlen(key), NULL, 10));
    if (file)
        fclose(file);
    free(record);
    return number;
}

/* The nearest ancestor that was started without the variable has set it. 0 if that is outside our PID namespace. */
static pid_t ancestor_that_set(const char *variable)
{
    char key[64];
    snprintf(key, sizeof key, "%s=", variable);
    pid_t pid = getppid();
    while (pid > 0 && number_after(pid, "environ", '\0', key) >= 0)
        pid = (pid_t)number_after(pid, "status", '\n', "PPid:");
    return pid;
}

bool cpus_of_binding_launcher(cpu_set_t *cpus)
{
    for (size_t i = 0; i < sizeof SIGNS / sizeof *SIGNS; i++) {
        const char *value = getenv(SIGNS[i].variable);
        if (!value || strcmp(value, SIGNS[i].unbound) == 0)
            continue;
        const pid_t launcher = ancestor_that_set(SIGNS[i].variable);
        if (launcher <= 0 || sched_getaffinity(launcher, sizeof *cpus, cpus) != 0)
            memset(cpus, 0xff, sizeof *cpus); /* the kernel cuts this down to the cpuset */
        return true;
    }
    return false;
}
