# One non-recursive build. Each folder adds to these lists from its own build.am.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS)

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
include_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md docs deploy clients/examples clients/python

include proto/build.am
include kernels/build.am
include src/build.am
include src/matrix/dense/build.am
include src/server/build.am
include clients/c/build.am
include clients/cli/build.am
include clients/petsc/build.am
include clients/fortran/build.am
include tests/build.am
include tests/bench/build.am
include tests/fuzz/build.am
