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
SUFFIXES = .hip
EXTRA_DIST = CHANGELOG.md LICENSE README.md docs deploy clients/examples clients/python \
	.ci .clang-format .clang-tidy .dockerignore .gitignore .mypy.ini .ruff.toml

# EXTRA_DIST's folders come whole, with whatever Python's tools and a build in the source tree have left in them.
dist-hook:
	cd $(distdir) && rm -rf clients/python/build deploy/completions docs/man/*.[1-9]
	find $(distdir) \( -name __pycache__ -o -name '.*_cache' -o -name '*.egg-info' \) -prune -exec rm -rf {} +

include proto/build.am
if HAVE_SERVER
include kernels/build.am
include src/build.am
include src/matrix/dense/build.am
include src/server/build.am
endif
include clients/c/build.am
include clients/cli/build.am
include clients/petsc/build.am
include clients/openfoam/build.am
include clients/fortran/build.am
include clients/flow/build.am
include tests/build.am
include tests/bench/build.am
include tests/fuzz/build.am
include docs/man/build.am
include deploy/build.am
