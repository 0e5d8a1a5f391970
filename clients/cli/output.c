#include "clients/cli/output.h"

#include "clients/cli/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static Output *volatile uncommitted;

static bool fail_to_write(const char *path) { return fail("cannot write %s: %s", path, strerror(errno)); }

/* ---- Paths ---- */

/* The path of `name` in the folder of `path`. */
static bool sibling(const char *path, const char *name, char result[PATH_MAX])
{
    errno = ENAMETOOLONG;
    return snprintf(result, PATH_MAX, "%.*s%s", (int)(basename(path) - path), path, name) < PATH_MAX;
}

static bool is_in_proc(const char *path)
{
    char folder[PATH_MAX];
    struct statfs file_system;
    return sibling(path, ".", folder) && !statfs(folder, &file_system) && file_system.f_type == PROC_SUPER_MAGIC;
}

/* Unlike realpath, it follows a link to a file that does not exist yet, and stops at /proc/self/fd/N. */
static bool follow_links(const char *path, char target[PATH_MAX])
{
    if (!sibling("", path, target))
        return false;
    for (int links = 0; links < MAX_LINKS; links++) {
        char link[PATH_MAX] = "", next[PATH_MAX];
        if (is_in_proc(target))
            return true;
        if (readlink(target, link, sizeof link - 1) < 0)
            return errno == EINVAL || (errno == ENOENT && *target);
        if (!sibling(*link == '/' ? "" : target, link, next))
            return false;
        memcpy(target, next, sizeof next);
    }
    errno = ELOOP;
    return false;
}

bool output_is_stdout(const char *path)
{
    struct stat file, out;
    return !strcmp(path, "-") || (!stat(path, &file) && !S_ISCHR(file.st_mode) && !fstat(STDOUT_FILENO, &out) &&
                                  file.st_dev == out.st_dev && file.st_ino == out.st_ino);
}

bool output_is_stream(const char *path)
{
    char target[PATH_MAX];
    struct stat file;
    return output_is_stdout(path) ||
           (!stat(path, &file) && (!S_ISREG(file.st_mode) || (follow_links(path, target) && is_in_proc(target))));
}

bool output_check(const char *path)
{
    if (output_is_stdout(path))
        return true;
    if (length_without_compression(path) < strlen(path))
        return fail("cannot write %s: output is not compressed; leave out that ending", path);
    struct stat file;
    const bool exists = !stat(path, &file);
    if (exists)
        errno = EISDIR;
    if (exists ? S_ISDIR(file.st_mode) || access(path, W_OK) : errno != ENOENT)
        return fail_to_write(path);
    char target[PATH_MAX], folder[PATH_MAX];
    return output_is_stream(path) ||
           (follow_links(path, target) && sibling(target, ".", folder) && !access(folder, W_OK)) ||
           fail("cannot write %s: a new file cannot be made in its folder: %s", path, strerror(errno));
}

/* ---- Temporary files ---- */

static void remove_uncommitted(int signal_number)
{
    for (const Output *output = uncommitted; output; output = output->next)
        unlink(output->temporary);
    raise(signal_number);
}

static void remove_on_signals(Output *output)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    output->next = uncommitted;
    uncommitted = output;
    const struct sigaction action = {.sa_handler = remove_uncommitted, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction old;
        if (!sigaction(signals[i], NULL, &old) && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
    }
}

static void forget_temporary(Output *output)
{
    Output *volatile *link = &uncommitted;
    while (*link != output)
        link = &(*link)->next;
    *link = output->next;
    *output->temporary = '\0';
}

/* Best effort, since not every user or file system can: what fails leaves the file more private. */
static void copy_permissions(const char *path, const struct stat *old, int descriptor)
{
    static const char ACL[] = "system.posix_acl_access";
    static char acl[XATTR_SIZE_MAX];
    const bool same_group =
        !fchown(descriptor, old->st_uid, old->st_gid) || !fchown(descriptor, (uid_t)-1, old->st_gid);
    const ssize_t size = getxattr(path, ACL, acl, sizeof acl);
    fremovexattr(descriptor, ACL);
    const bool same_acl = size <= 0 || !fsetxattr(descriptor, ACL, acl, (size_t)size, 0);
    fchmod(descriptor, old->st_mode & (same_group && same_acl ? 0777 : 0707));
}

/* Not by mkstemp, whose mode 0600 would override the umask and the folder's default ACL. */
static FILE *open_temporary(Output *output)
{
    struct stat old;
    const bool replaces = !stat(output->target, &old);
    char name[64], path[PATH_MAX];
    int descriptor = -1;
    for (int attempt = 0; descriptor < 0; attempt++) {
        snprintf(name, sizeof name, ".krylovctl-%d-%d", (int)getpid(), attempt);
        if (!sibling(output->target, name, path))
            return NULL;
        descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
        if (descriptor < 0 && errno != EEXIST)
            return NULL;
    }
    memcpy(output->temporary, path, sizeof path);
    remove_on_signals(output);
    if (replaces)
        copy_permissions(output->target, &old, descriptor);
    FILE *file = fdopen(descriptor, "w");
    if (!file)
        close(descriptor);
    return file;
}

/* ---- Writing ---- */

bool output_open(Output *output, const char *path)
{
    *output = (Output){.path = path};
    if (output_is_stdout(path))
        output->file = stdout;
    else if (output_is_stream(path))
        output->file = fopen(path, "a"); /* whoever opened /dev/fd/N chose whether to truncate it */
    else if (follow_links(path, output->target))
        output->file = open_temporary(output);
    return output->file || fail_to_write(path);
}

/* Pipes, terminals and some file systems' folders have nothing to synchronise. */
static bool synchronise(int descriptor) { return !fsync(descriptor) || errno == EINVAL || errno == EROFS; }

bool output_close(Output *output)
{
    FILE *file = output->file;
    if (fflush(file) || ferror(file) || !synchronise(fileno(file)))
        return fail_to_write(output->path);
    output->file = NULL;
    return file == stdout || !fclose(file) || fail_to_write(output->path);
}

bool output_commit(Output *output)
{
    if (!*output->temporary)
        return true;
    if (rename(output->temporary, output->target))
        return fail_to_write(output->path);
    forget_temporary(output);
    char path[PATH_MAX];
    const int folder = sibling(output->target, ".", path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (folder < 0) /* a folder may be writable and not readable */
        return errno == EACCES || fail_to_write(output->path);
    const bool ok = synchronise(folder) || fail_to_write(output->path);
    close(folder);
    return ok;
}

void output_discard(Output *output)
{
    if (output->file && output->file != stdout)
        fclose(output->file);
    output->file = NULL;
    if (*output->temporary) {
        unlink(output->temporary);
        forget_temporary(output);
    }
}

bool output_flush_stdout(void) { return (!fflush(stdout) && !ferror(stdout)) || fail_to_write("standard output"); }
