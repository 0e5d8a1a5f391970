dnl KD_MATIO: krylovctl loads libmatio when it meets a MATLAB file, so MATIO_CFLAGS also has the library's versioned name.
AC_DEFUN([KD_MATIO], [
kd_matio_soname=
PKG_CHECK_MODULES([MATIO], [matio >= 1.5.19], [
    kd_file=$($PKG_CONFIG --variable=libdir matio)/libmatio.so
    kd_matio_soname=$($OBJDUMP -p "$kd_file" 2>&AS_MESSAGE_LOG_FD | sed -n 's/^ *SONAME *//p')], [:])
AS_IF([test -n "$kd_matio_soname"], [
    kd_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $MATIO_CFLAGS"
    AC_CHECK_DECL([H5Idec_ref], [MATIO_CFLAGS="$MATIO_CFLAGS -DMATIO_HAS_HDF5"],
        [AC_MSG_WARN([krylovctl will not read MATLAB 7.3: libmatio brings no hdf5.h])], [#include <hdf5.h>])
    CPPFLAGS=$kd_cppflags
    MATIO_CFLAGS="$MATIO_CFLAGS -DMATIO_SONAME='\"$kd_matio_soname\"'"],
    [AC_MSG_WARN([krylovctl will not read MATLAB files: no shared libmatio (Debian: libmatio-dev)])])
])
