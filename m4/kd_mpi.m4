dnl KD_MPI: finds Open MPI, MPICH or an MPI derived from one, and sets MPI_CFLAGS, MPI_LIBS, MPICC and MPIEXEC.
AC_DEFUN([KD_MPI], [
AC_ARG_VAR([MPICC], [the compiler wrapper of the MPI to use])
AC_ARG_VAR([MPIEXEC], [that MPI's launcher, with which the daemon starts its ranks])
AC_ARG_VAR([MPI_CFLAGS], [compiler flags for MPI, in place of MPICC's])
AC_ARG_VAR([MPI_LIBS], [linker flags for MPI, in place of MPICC's])
kd_mpi_bindir=/nonexistent
AC_MSG_CHECKING([for MPI])
dnl What the user has chosen comes before what the system has. Cray's cc links MPI by itself.
AS_IF([test -n "$MPI_LIBS"], [],
      [test -n "$MPICC"], [KD_MPI_FROM_WRAPPER([$MPICC])],
      [KD_MPI_LINKS([], [
          KD_MPI_FROM_PKG_CONFIG([PKG_CONFIG_LIBDIR=])
          AS_IF([test -z "$MPI_LIBS"], [KD_MPI_FROM_WRAPPER([mpicc])])
          AS_IF([test -z "$MPI_LIBS"], [KD_MPI_FROM_PKG_CONFIG])])])
KD_MPI_LINKS([], [AC_MSG_ERROR([no MPI was found that links (Debian: libopenmpi-dev or libmpich-dev); MPICC names
its compiler wrapper, which must know -show. With Cray's wrappers, give CC=cc and no MPICC])])
AC_MSG_RESULT([${MPI_LIBS:-part of $CC}])

kd_saved_CPPFLAGS=$CPPFLAGS CPPFLAGS="$MPI_CFLAGS $CPPFLAGS"
AC_CHECK_DECL([OPEN_MPI], [kd_mpi_suffix=openmpi], [kd_mpi_suffix=mpich], [[#include <mpi.h>]])
CPPFLAGS=$kd_saved_CPPFLAGS
dnl The launcher is beside the wrapper, or else beside the libraries. Debian's MPIs share /usr/bin, where each has a suffix.
for kd_word in $MPI_LIBS; do
    test ! -x "$kd_mpi_bindir/mpiexec" || break
    kd_folder=[${kd_word#-L}]
    AS_CASE([$kd_word], [-L/usr/lib/*-linux-*], [kd_mpi_bindir=/usr/bin], [-L/*], [kd_mpi_bindir=$(dirname "$kd_folder")/bin])
done
AC_PATH_PROGS([MPICC], [mpicc.$kd_mpi_suffix mpicc], [], [$kd_mpi_bindir])
AC_PATH_PROGS([MPIEXEC], [mpiexec.$kd_mpi_suffix mpiexec], [], [$kd_mpi_bindir])
AC_DEFINE_UNQUOTED([MPIEXEC], ["$MPIEXEC"], [MPI's launcher, or "" if it is to be found on PATH.])
AS_CASE([$("${MPIEXEC:-mpiexec}" --version 2>&1 </dev/null):$kd_mpi_suffix],
    [*HYDRA*:mpich], [AC_DEFINE([MPIEXEC_IS_HYDRA], [1], [Define if that launcher is MPICH's Hydra.])])
])

dnl KD_MPI_LINKS(IF-SO, IF-NOT)
AC_DEFUN([KD_MPI_LINKS], [
kd_saved_CPPFLAGS=$CPPFLAGS kd_saved_LIBS=$LIBS
CPPFLAGS="$MPI_CFLAGS $CPPFLAGS" LIBS="$MPI_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return MPI_Init(0, 0);]])], [kd_links=yes], [kd_links=no])
CPPFLAGS=$kd_saved_CPPFLAGS LIBS=$kd_saved_LIBS
AS_IF([test $kd_links = yes], [$1], [$2])
])

dnl KD_MPI_FROM_WRAPPER(PROGRAM): takes the flags that concern MPI out of the command that the wrapper would run.
AC_DEFUN([KD_MPI_FROM_WRAPPER], [
for kd_word in $($1 -show 2>&AS_MESSAGE_LOG_FD); do
    AS_CASE([$kd_word],
        [-I* | -pthread], [MPI_CFLAGS="${MPI_CFLAGS:+$MPI_CFLAGS }$kd_word"],
        [-L* | -l* | -Wl,*], [MPI_LIBS="${MPI_LIBS:+$MPI_LIBS }$kd_word"])
done
test -z "$MPI_LIBS" || kd_mpi_bindir=$(dirname "$(command -v $1)")
])

dnl KD_MPI_FROM_PKG_CONFIG([SETTING]): with a setting for pkg-config's environment.
AC_DEFUN([KD_MPI_FROM_PKG_CONFIG], [
for kd_module in ompi-c mpich; do
    if test -z "$MPI_LIBS" && $1 $PKG_CONFIG --exists $kd_module; then
        MPI_CFLAGS=$($PKG_CONFIG --cflags $kd_module)
        MPI_LIBS=$($PKG_CONFIG --libs $kd_module)
        kd_mpi_bindir=$($PKG_CONFIG --variable=prefix $kd_module)/bin
    fi
done
])
