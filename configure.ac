AC_PREREQ([2.69])
AC_INIT([krylovd], [0.3.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_PROG_CC
AC_PROG_FC
AM_PROG_AR
LT_INIT([disable-static])

dnl libtool's current:revision:age. When a public struct or Fortran type changes, raise the first: it is the soname's number.
AC_SUBST([LIBKRYLOVD_VERSION_INFO], [1:0:0])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build tests/fuzz; tests/fuzz/run gives the flags that it needs])])
AM_CONDITIONAL([HAVE_FUZZERS], [test "$enable_fuzzers" = yes])

AM_CONDITIONAL([CAN_RUN_PROGRAMS], [test "$cross_compiling" != yes])
KD_PARTS

PKG_CHECK_MODULES([ZMQ], [libzmq >= 4.3.3])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c])
PKG_CHECK_MODULES([ARCHIVE], [libarchive])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([JANSSON], [jansson])
KD_MATIO
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])
AS_IF([test "$with_mpi" != no], [KD_MPI])
AS_IF([test "$enable_server" != no], [
    PKG_CHECK_MODULES([MICROHTTPD], [libmicrohttpd >= 0.9.71])
    PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
    KD_SCOTCH
    KD_BLAS])
KD_MUMPS
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
KD_PETSC
KD_FLOW
KD_GPU
KD_DENSE
KD_COLLECTIVES
KD_FORTRAN

dnl libtool drops the linker flags of a convenience library, so each program that links the solver names SOLVER_RPATH.
KD_RPATH([SOLVER_RPATH], [$MPI_LIBS $GPU_LIBS $MUMPS_LIBS $SCOTCH_LIBS $BLAS_LIBS $MICROHTTPD_LIBS])
KD_RPATH([MPI_LIBS], [$MPI_LIBS])
KD_RPATH([LDFLAGS], [$ZMQ_LIBS $PROTOBUF_C_LIBS $ARCHIVE_LIBS $ZLIB_LIBS $JANSSON_LIBS $MATIO_LIBS])

AC_CONFIG_FILES([Makefile clients/c/krylovd.pc clients/c/krylovd-mpi.pc])
AC_OUTPUT
AC_MSG_NOTICE([GPU back end: $with_gpu $with_gpu_arch])
