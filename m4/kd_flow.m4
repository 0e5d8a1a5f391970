dnl KD_FLOW: sets FLOW_CXXFLAGS, FLOW_LIBS and the conditional HAVE_FLOW, for krylovd-flow. It is the only C++ on the
dnl host, so it has rules of its own, and libtool need not examine a C++ compiler in every build.
AC_DEFUN([KD_FLOW], [
AC_ARG_WITH([flow], [AS_HELP_STRING([--with-flow=auto|yes|no], [build krylovd-flow, for OPM Flow @<:@auto@:>@])],
    [], [with_flow=auto])
AC_ARG_VAR([CXX], [the C++ compiler, for the simulators' plug-ins])
AC_ARG_VAR([CXXFLAGS], [its flags])
have_flow=no
AS_IF([test "$with_flow" != no], [
    : "${CXXFLAGS=-O1}"
    AC_CHECK_PROGS([CXX], [g++ c++ clang++])
    AS_IF([test "$with_mpi" = no], [flow_obstacle="it needs --with-mpi"],
        [test -z "$CXX"], [flow_obstacle="there is no C++ compiler"],
        [! $PKG_CONFIG --exists 'opm-simulators = 2022.10' dune-common dune-istl],
        [flow_obstacle="pkg-config finds no opm-simulators 2022.10 with DUNE (Debian 12: libopm-simulators-dev, libdune-istl-dev)"])
    AS_IF([test -z "$flow_obstacle"], [have_flow=yes],
        [test "$with_flow" = yes], [AC_MSG_ERROR([cannot build krylovd-flow: $flow_obstacle])],
        [AC_MSG_NOTICE([leaving out krylovd-flow: $flow_obstacle])])])
AS_IF([test $have_flow = yes], [
    FLOW_CXXFLAGS=$("$srcdir/clients/flow/cxxflags" "$PKG_CONFIG")
    FLOW_LIBS="$($PKG_CONFIG --libs opm-simulators dune-common) -lopmcommon"
    KD_RPATH([FLOW_LIBS], [$FLOW_LIBS])])
AC_SUBST([FLOW_CXXFLAGS])
AM_CONDITIONAL([HAVE_FLOW], [test $have_flow = yes])
])
