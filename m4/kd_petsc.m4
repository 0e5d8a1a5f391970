dnl KD_PETSC: sets PETSC_CFLAGS, PETSC_LIBS and the conditional HAVE_PETSC, for the plug-in.
AC_DEFUN([KD_PETSC], [
AC_ARG_WITH([petsc], [AS_HELP_STRING([--with-petsc=auto|yes|no], [build the PETSc plug-in @<:@auto@:>@])],
    [], [with_petsc=auto])
have_petsc=no
AS_IF([test "$with_petsc" != no], [
    PKG_CHECK_MODULES([PETSC], [PETSc >= 3.18], [KD_PETSC_PROBE],
        [petsc_obstacle="pkg-config finds no PETSc 3.18 or later (Debian: libpetsc-real-dev)"])
    AS_IF([test -z "$petsc_obstacle"], [have_petsc=yes],
        [test "$with_petsc" = yes], [AC_MSG_ERROR([cannot build the PETSc plug-in: $petsc_obstacle])],
        [AC_MSG_NOTICE([leaving out the PETSc plug-in: $petsc_obstacle])])])
AM_CONDITIONAL([HAVE_PETSC], [test "$have_petsc" = yes])
])

dnl KD_PETSC_PROBE: sets petsc_obstacle if the plug-in cannot be built. PETSc's private headers change with releases,
dnl so only the plug-in's own sources can tell.
AC_DEFUN([KD_PETSC_PROBE], [
PETSC_CFLAGS=`echo " $PETSC_CFLAGS" | sed 's/ -I/ -isystem /g; s/ -D_FORTIFY_SOURCE=.//'`
petsc_obstacle=
kd_saved_CPPFLAGS=$CPPFLAGS kd_saved_CFLAGS=$CFLAGS kd_saved_LIBS=$LIBS
CPPFLAGS="-D_GNU_SOURCE -I$srcdir -I$srcdir/clients/c $PETSC_CFLAGS $MPI_CFLAGS $CPPFLAGS"
AC_MSG_CHECKING([whether the plug-in builds with this PETSc])
dnl A static PETSc must not be copied into the plug-in. Its symbols then come from the program.
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <petscconf.h>]], [[return !PETSC_USE_SHARED_LIBRARIES;]])],
    [], [PETSC_LIBS=])
LIBS="$PETSC_LIBS $MPI_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <petscsystypes.h>]],
    [[_Static_assert(_Generic((PetscScalar)0, double: 1, default: 0), "real double");]])],
    [], [petsc_obstacle="this PETSc does not link, or its scalars are not real doubles"])
CFLAGS="-std=c11 $WARNING_CFLAGS $CFLAGS"
for kd_source in "$srcdir"/clients/petsc/*.c; do
    test -z "$petsc_obstacle" || break
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include "$kd_source"]])], [],
        [petsc_obstacle="$kd_source does not compile with this PETSc and this MPI; see config.log"])
done
AS_IF([test -z "$petsc_obstacle"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
CPPFLAGS=$kd_saved_CPPFLAGS CFLAGS=$kd_saved_CFLAGS LIBS=$kd_saved_LIBS
])
