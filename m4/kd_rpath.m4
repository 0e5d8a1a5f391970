dnl KD_RPATH(VARIABLE, LIBS): appends to VARIABLE a run-time search path for each folder that the linker flags LIBS name.
dnl It leaves out the system's own folders, and those below Debian's, among which its alternatives choose.
AC_DEFUN([KD_RPATH], [
kd_multiarch=$($CC -print-multiarch 2>/dev/null)
kd_rpath=
for kd_word in $(printf '%s\n' "$2" | tr ',=:' '   '); do
    kd_folder=[${kd_word#-[LR]}]
    AS_CASE([${kd_folder%/}/],
        [/lib/ | /lib64/ | /usr/lib/ | /usr/lib64/ | /usr/lib/"$kd_multiarch"/*], [],
        [/*], [AS_CASE(["$kd_rpath "], [*",$kd_folder "*], [],
                       [test ! -d "$kd_folder" || kd_rpath="$kd_rpath -Wl,-rpath,$kd_folder"])])
done
$1="$$1$kd_rpath"
AC_SUBST([$1])
])
