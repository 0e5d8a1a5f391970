dnl KD_SCOTCH: finds PT-Scotch, which has no pkg-config file, and sets SCOTCH_CFLAGS and SCOTCH_LIBS.
AC_DEFUN([KD_SCOTCH], [
AC_ARG_VAR([SCOTCH_CFLAGS], [compiler flags for PT-Scotch])
AC_ARG_VAR([SCOTCH_LIBS], [linker flags for PT-Scotch])
: "${SCOTCH_CFLAGS=-isystem /usr/include/scotch}"
: "${SCOTCH_LIBS=-lptscotch -lscotch -lptscotcherr}"
kd_saved_CPPFLAGS=$CPPFLAGS kd_saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $SCOTCH_CFLAGS $MPI_CFLAGS" LIBS="$SCOTCH_LIBS $MPI_LIBS $LIBS"
AC_MSG_CHECKING([for PT-Scotch])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <stdint.h>
#include <stdio.h>
#include <mpi.h>
#include <ptscotch.h>]], [[SCOTCH_Dgraph graph; return MPI_Init(0, 0) + SCOTCH_dgraphInit(&graph, MPI_COMM_WORLD);]])],
    [AC_MSG_RESULT([yes])
     AS_IF([test "$(ldd ./conftest$EXEEXT 2>/dev/null | grep -cE 'libmpi(ch)?\.so')" -gt 1],
         [AC_MSG_ERROR([this PT-Scotch was built for another MPI; SCOTCH_CFLAGS and SCOTCH_LIBS choose another, or MPICC its MPI])])],
    [AC_MSG_ERROR([PT-Scotch is missing (Debian: libptscotch-dev); or set SCOTCH_CFLAGS and SCOTCH_LIBS])])
AC_CHECK_FUNC([SCOTCH_contextBindDgraph], [],
    [AC_MSG_ERROR([PT-Scotch 7.0 or later is needed, and this one is older; SCOTCH_CFLAGS and SCOTCH_LIBS choose another])])
CPPFLAGS=$kd_saved_CPPFLAGS LIBS=$kd_saved_LIBS
])
