dnl KD_FORTRAN: looks for a compiler of the Fortran module, and sets WARNING_FCFLAGS and the conditionals HAVE_FORTRAN
dnl and FORTRAN_COPIES_COMPONENTS.
AC_DEFUN([KD_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran module @<:@auto@:>@])],
    [], [enable_fortran=auto])
AS_IF([test "$ac_cv_fc_compiler_gnu" = yes], [
    WARNING_FCFLAGS="-std=f2018 -frecursive -Wall -Wextra"
    AS_IF([test "$enable_werror" = yes], [WARNING_FCFLAGS="$WARNING_FCFLAGS -Werror"])])
have_fortran=no
AS_IF([test "$enable_fortran" != no], [
    AC_LANG_PUSH([Fortran])
    fortran_obstacle=
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [], [fortran_obstacle="no Fortran compiler works (Debian: gfortran)"])
    AM_PATH_PYTHON([3.9], [], [fortran_obstacle="its build needs Python 3.9 or later, to read krylovd.h"])
    AS_IF([test -z "$fortran_obstacle"], [
        KD_FORTRAN_COPIES
        KD_FORTRAN_PROBE])
    AC_LANG_POP([Fortran])
    AS_IF([test -z "$fortran_obstacle"], [have_fortran=yes],
        [test "$enable_fortran" = yes], [AC_MSG_ERROR([cannot build the Fortran module: $fortran_obstacle])],
        [AC_MSG_NOTICE([leaving out the Fortran module: $fortran_obstacle])])])
AC_SUBST([WARNING_FCFLAGS])
AM_CONDITIONAL([HAVE_FORTRAN], [test "$have_fortran" = yes])
AM_CONDITIONAL([FORTRAN_COPIES_COMPONENTS], [test "$fortran_copies" = yes])
AC_CONFIG_FILES([clients/fortran/krylovd-fortran.pc])
])

dnl KD_FORTRAN_PROBE: sets fortran_obstacle if the module does not compile. Compilers differ too much in their support
dnl of Fortran 2018 for a smaller test. The sources are in the order in which they use each other.
AC_DEFUN([KD_FORTRAN_PROBE], [
AC_MSG_CHECKING([whether $FC compiles the Fortran module])
AS_IF([test "$fortran_copies" = yes], [kd_requests=bind_c.F90], [kd_requests=class.f90])
kd_sources=`cd "$srcdir/clients/fortran" && pwd`
mkdir -p conftest.dir
cp "$kd_sources"/*.[[fF]]90 "$kd_sources"/*.inc conftest.dir
$PYTHON "$kd_sources/write_abi.py" >conftest.dir/krylovd_abi.f90 2>&AS_MESSAGE_LOG_FD
for kd_source in _abi.f90 _kinds.f90 _descriptors.f90 _results.f90 _clients.f90 _patterns.f90 _matrices.f90 _jobs.f90 \
    _types.F90 _requests_$kd_requests _dense.f90 _dense_types.F90 _operators.f90 _int64.f90 _int64_types.F90 .f90; do
    (cd conftest.dir && $FC $WARNING_FCFLAGS $FCFLAGS -O0 -c "krylovd$kd_source") \
        >&AS_MESSAGE_LOG_FD 2>&1 && continue
    fortran_obstacle="$FC does not compile krylovd$kd_source, which needs Fortran 2018; see config.log"
    break
done
rm -rf conftest.dir
AS_IF([test -z "$fortran_obstacle"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
])

dnl KD_FORTRAN_COPIES: sets fortran_copies, which chooses how requests take their arrays.
AC_DEFUN([KD_FORTRAN_COPIES], [
AC_MSG_CHECKING([whether Fortran copies a component for a class(*) dummy])
AC_RUN_IFELSE([[
      module probe
        use, intrinsic :: iso_c_binding
      contains
        type(c_ptr) function address(a)
          type(*), target :: a(..)
          address = c_loc(a)
        end function
        type(c_ptr) function passed(a)
          class(*), asynchronous, target :: a(..)
          passed = address(a)
        end function
      end module
      use probe
      type cell
        real :: p, s
      end type
      type(cell), target :: cells(2) = cell(0, 0)
      if (.not. c_associated(passed(cells%p), c_loc(cells))) stop 1
      end]], [fortran_copies=no], [fortran_copies=yes], [fortran_copies=yes])
rm -f probe.mod
AC_MSG_RESULT([$fortran_copies])
])
