dnl KD_FORTRAN: looks for a compiler of the Fortran module, and sets WARNING_FCFLAGS and the conditional HAVE_FORTRAN.
AC_DEFUN([KD_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran module @<:@auto@:>@])],
    [], [enable_fortran=auto])
AS_IF([test "$enable_fortran" != no], [
    AC_MSG_CHECKING([for Fortran 2018's arrays of assumed rank])
    AC_LANG_PUSH([Fortran])
    AC_COMPILE_IFELSE([[
      subroutine probe(array)
        real, contiguous :: array(..)
      end]], [enable_fortran=yes],
        [AS_IF([test "$enable_fortran" = yes], [AC_MSG_ERROR([--enable-fortran needs a Fortran 2018 compiler])])
         enable_fortran=no])
    AC_LANG_POP([Fortran])
    AC_MSG_RESULT([$enable_fortran])])
AS_IF([test "$ac_cv_fc_compiler_gnu" = yes], [
    WARNING_FCFLAGS="-std=f2018 -frecursive -Wall -Wextra"
    AS_IF([test "$enable_werror" = yes], [WARNING_FCFLAGS="$WARNING_FCFLAGS -Werror"])])
AC_SUBST([WARNING_FCFLAGS])
AM_CONDITIONAL([HAVE_FORTRAN], [test "$enable_fortran" = yes])
AC_CONFIG_FILES([clients/fortran/krylovd-fortran.pc])
])
