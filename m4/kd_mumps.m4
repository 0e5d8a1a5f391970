dnl KD_MUMPS: sets MUMPS_CFLAGS, MUMPS_LIBS and the conditional HAVE_MUMPS. It follows KD_SCOTCH and KD_BLAS.
AC_DEFUN([KD_MUMPS], [
AC_ARG_WITH([mumps], [AS_HELP_STRING([--with-mumps=auto|yes|no], [build pc=direct on MUMPS @<:@auto@:>@])],
    [], [with_mumps=auto])
AC_ARG_VAR([MUMPS_CFLAGS], [compiler flags for MUMPS])
AC_ARG_VAR([MUMPS_LIBS], [linker flags for MUMPS, in real and complex double precision and with Scotch])
have_mumps=no
AS_IF([test "$with_mumps" != no && test "$enable_server" != no], [
    : "${MUMPS_LIBS=-ldmumps_ptscotch -lzmumps_ptscotch}"
    kd_saved_CPPFLAGS=$CPPFLAGS kd_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $MUMPS_CFLAGS $MPI_CFLAGS" LIBS="$MUMPS_LIBS $SCOTCH_LIBS $BLAS_LIBS $MPI_LIBS $LIBS"
    kd_obstacle=
    AC_MSG_CHECKING([for MUMPS])
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <dmumps_c.h>
#include <mpi.h>
#include <zmumps_c.h>
_Static_assert(sizeof(MUMPS_INT) == 4, "32-bit indices");]], [[dmumps_c(0); zmumps_c(0); return MPI_Init(0, 0);]])],
        [AS_IF([test "$(ldd ./conftest$EXEEXT 2>/dev/null | grep -cE 'libmpi(ch)?\.so')" -gt 1],
            [kd_obstacle="this MUMPS was built for another MPI"], [have_mumps=yes])],
        [kd_obstacle="no MUMPS with 32-bit indices links with this MPI (Debian: libmumps-ptscotch-dev)"])
    AC_MSG_RESULT([$have_mumps])
    CPPFLAGS=$kd_saved_CPPFLAGS LIBS=$kd_saved_LIBS
    AS_IF([test "$have_mumps" = yes], [],
        [test "$with_mumps" = yes], [AC_MSG_ERROR([$kd_obstacle; MUMPS_CFLAGS and MUMPS_LIBS choose another])],
        [AC_MSG_WARN([leaving out pc=direct: $kd_obstacle; MUMPS_CFLAGS and MUMPS_LIBS choose another])])])
AS_IF([test "$have_mumps" = no], [MUMPS_CFLAGS= MUMPS_LIBS=])
AM_CONDITIONAL([HAVE_MUMPS], [test "$have_mumps" = yes])
])
