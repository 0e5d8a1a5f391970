/* What an archive's member is, by its name. */
#ifndef CLI_FORMATS_MEMBERS_H
#define CLI_FORMATS_MEMBERS_H

#include <stdbool.h>

/* NAME is the archive's or the member's folder's, as in the SuiteSparse Matrix Collection. */
typedef enum {
    MEMBER_MATRIX,       /* NAME.mtx or NAME.rb */
    MEMBER_RHS,          /* NAME_b.mtx */
    MEMBER_POSSIBLE_RHS, /* a name with the word b or rhs, or a Matrix Market file that is not NAME_... */
    MEMBER_OTHER,
} MemberRole;

MemberRole member_role(const char *member, const char *archive_path);

/* Whether a MEMBER_RHS has the folder and the NAME of a MEMBER_MATRIX. */
bool members_match(const char *matrix, const char *rhs);

#endif
