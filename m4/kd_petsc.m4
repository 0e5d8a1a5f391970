dnl KD_PETSC: sets PETSC_CFLAGS and the conditional HAVE_PETSC, for the plug-in.
AC_DEFUN([KD_PETSC], [
AC_ARG_WITH([petsc], [AS_HELP_STRING([--with-petsc=auto|yes|no], [build the PETSc plug-in @<:@auto@:>@])],
    [], [with_petsc=auto])
have_petsc=no
AS_IF([test "$with_petsc" != no], [PKG_CHECK_MODULES([PETSC], [PETSc >= 3.18], [have_petsc=yes], [:])])
AS_IF([test "$have_petsc" = yes], [
    PETSC_CFLAGS=`echo " $PETSC_CFLAGS" | sed 's/ -I/ -isystem /g; s/ -D_FORTIFY_SOURCE=.//'`
    kd_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $PETSC_CFLAGS $MPI_CFLAGS"
    AC_MSG_CHECKING([whether PETSc has real double scalars and this MPI])
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <petsc/private/kspimpl.h>]],
        [[_Static_assert(_Generic((PetscScalar)0, double: 1, default: 0), "real double");]])], [], [have_petsc=no])
    AC_MSG_RESULT([$have_petsc])
    CPPFLAGS=$kd_saved_CPPFLAGS
])
AS_IF([test "$with_petsc$have_petsc" = yesno],
    [AC_MSG_ERROR([the plug-in needs PETSc 3.18 or later with real doubles (Debian: libpetsc-real-dev)])])
AM_CONDITIONAL([HAVE_PETSC], [test "$have_petsc" = yes])
])
