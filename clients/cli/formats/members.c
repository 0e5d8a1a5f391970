#include "clients/cli/formats/members.h"

#include <ctype.h>
#include <string.h>

/* What follows NAME in the member's own name, or NULL if it starts otherwise. */
static const char *after_name(const char *member, const char *name, size_t length)
{
    const char *file = basename(member);
    return length && !strncmp(file, name, length) && (file[length] == '.' || file[length] == '_') ? file + length
                                                                                                  : NULL;
}

static const char *after_folder_name(const char *member)
{
    const char *end = strrchr(member, '/'), *start = end;
    while (start && start > member && start[-1] != '/')
        start--;
    return end ? after_name(member, start, (size_t)(end - start)) : NULL;
}

/* In the collection, a capital B is a second matrix. */
static bool mentions_rhs(const char *text)
{
    for (const char *b = text; (b = strchr(b, 'b')); b++)
        if ((b == text || !isalpha((unsigned char)b[-1])) && !isalpha((unsigned char)b[1]))
            return true;
    return strcasestr(text, "rhs");
}

MemberRole member_role(const char *member, const char *archive_path)
{
    const char *archive = basename(archive_path), *rest = NULL;
    const char *const rests[] = {after_name(member, archive, strcspn(archive, ".")), after_folder_name(member)};
    for (int i = 0; i < 2; i++) {
        rest = rests[i] ? rests[i] : rest;
        if (rest && (!strcmp(rest, ".mtx") || !strcmp(rest, ".rb")))
            return MEMBER_MATRIX;
        if (rest && !strcmp(rest, "_b.mtx"))
            return MEMBER_RHS;
    }
    const char *file = basename(member);
    const bool possible =
        rest ? mentions_rhs(rest) : !*file || mentions_rhs(file) || strcasestr(file, ".mtx") || strcasestr(file, ".mm");
    return possible ? MEMBER_POSSIBLE_RHS : MEMBER_OTHER;
}

bool members_match(const char *matrix, const char *rhs)
{
    const size_t length = strlen(rhs) - strlen("_b.mtx");
    return !strncmp(matrix, rhs, length) && strrchr(matrix, '.') == matrix + length;
}
