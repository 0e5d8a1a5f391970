#include "src/server/queue/host.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A missing file, and the word "max", mean no limit. */
static int64_t read_limit(const char *root, const char *group, const char *name)
{
    char path[2 * PATH_MAX], text[32] = "";
    snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INT64_MAX;
    const int64_t limit = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
    fclose(file);
    return limit > 0 ? limit : INT64_MAX;
}

static int64_t min_ancestor_limit(const char *root, char *group, const char *name)
{
    int64_t smallest = INT64_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        const int64_t limit = read_limit(root, group, name);
        smallest = MIN(smallest, limit);
    }
    return smallest;
}

int64_t host_memory_bytes(void)
{
    int64_t smallest = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        int64_t limit = INT64_MAX;
        if (group && !*controllers)
            limit = min_ancestor_limit("/sys/fs/cgroup", group, "memory.max");
        else if (group && strcmp(controllers, "memory") == 0)
            limit = min_ancestor_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
        smallest = MIN(smallest, limit);
    }
    if (groups)
        fclose(groups);
    return smallest;
}

void host_memory_events_path(char *path, size_t size)
{
    static const char unified[] = "0::";
    FILE *groups = fopen("/proc/self/cgroup", "re");
    *path = '\0';
    for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);)
        if (strncmp(line, unified, strlen(unified)) == 0)
            snprintf(path, size, "/sys/fs/cgroup%.*s/memory.events", (int)strcspn(line + strlen(unified), "\n"),
                     line + strlen(unified));
    if (groups)
        fclose(groups);
}
