dnl KD_FORTRAN: looks for a compiler of the Fortran module, and sets WARNING_FCFLAGS and the conditionals HAVE_FORTRAN
dnl and FORTRAN_COPIES_COMPONENTS. The first probe uses what the module needs of Fortran 2018.
AC_DEFUN([KD_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran module @<:@auto@:>@])],
    [], [enable_fortran=auto])
have_fortran=no
AS_IF([test "$enable_fortran" != no], [
    AC_MSG_CHECKING([for Fortran 2018's assumed rank and C descriptors])
    AC_LANG_PUSH([Fortran])
    AC_LINK_IFELSE([[
      module probe
        use, intrinsic :: iso_c_binding
        interface
          integer(c_int) function f(a) bind(c, name='CFI_is_contiguous')
            import
            type(*) :: a(..)
          end function
        end interface
      contains
        subroutine show(a)
          real(c_double), contiguous :: a(..)
          logical(8) :: flag
          flag = is_contiguous(a)
          print *, f(a), flag, size(a, rank(a), c_int64_t)
        end subroutine
      end module
      end]], [have_fortran=yes])
    rm -f probe.mod
    AC_LANG_POP([Fortran])
    AC_MSG_RESULT([$have_fortran])
    AS_CASE([$have_fortran,$enable_fortran],
        [no,yes], [AC_MSG_ERROR([--enable-fortran needs a Fortran 2018 compiler; see config.log])],
        [no,*], [AC_MSG_NOTICE([leaving out the Fortran module: it needs a Fortran 2018 compiler])])])
AS_IF([test "$have_fortran" = yes], [KD_FORTRAN_COPIES])
AM_CONDITIONAL([FORTRAN_COPIES_COMPONENTS], [test "$fortran_copies" = yes])
AS_IF([test "$ac_cv_fc_compiler_gnu" = yes], [
    WARNING_FCFLAGS="-std=f2018 -frecursive -Wall -Wextra"
    AS_IF([test "$enable_werror" = yes], [WARNING_FCFLAGS="$WARNING_FCFLAGS -Werror"])])
AC_SUBST([WARNING_FCFLAGS])
AM_CONDITIONAL([HAVE_FORTRAN], [test "$have_fortran" = yes])
AC_CONFIG_FILES([clients/fortran/krylovd-fortran.pc])
])

dnl KD_FORTRAN_COPIES: sets fortran_copies, which chooses how requests take their arrays.
AC_DEFUN([KD_FORTRAN_COPIES], [
AC_MSG_CHECKING([whether Fortran copies a component for a class(*) dummy])
AC_LANG_PUSH([Fortran])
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
AC_LANG_POP([Fortran])
AC_MSG_RESULT([$fortran_copies])
])
