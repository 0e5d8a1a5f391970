dnl KD_PARTS: decides between the whole product and the clients alone, and sets the conditionals HAVE_SERVER and HAVE_MPI.
AC_DEFUN([KD_PARTS], [
AC_ARG_ENABLE([server], [AS_HELP_STRING([--disable-server],
    [build only the client libraries and krylovctl, which need no MPI and no GPU])], [], [enable_server=yes])
AC_ARG_WITH([mpi], [AS_HELP_STRING([--with-mpi],
    [with --disable-server, still build libkrylovd_mpi and the PETSc plug-in])], [], [with_mpi=$enable_server])
AS_IF([test "$with_mpi" = no], [
    AS_IF([test "$enable_server" != no], [AC_MSG_ERROR([the daemon needs MPI; add --disable-server])])
    AS_IF([test "$with_petsc" = yes], [AC_MSG_ERROR([the PETSc plug-in needs --with-mpi])])
    with_petsc=no])
AS_IF([test "$enable_server" = no], [
    AS_IF([test "$enable_fuzzers" = yes], [AC_MSG_ERROR([the fuzzers need the daemon])])
    with_gpu=no])
AM_CONDITIONAL([HAVE_SERVER], [test "$enable_server" != no])
AM_CONDITIONAL([HAVE_MPI], [test "$with_mpi" != no])
])
