"""Prints the Fortran module krylovd_abi: krylovd.h, with c_ in place of kd_ in the names of functions."""

import runpy
from pathlib import Path

HEADER = runpy.run_path(str(Path(__file__).parents[1] / "python/krylovd/_header.py"))


def fortran_type(kind: str, stars: int) -> tuple[str, str]:
    """The type and its zero. Fortran has no unsigned integers."""
    if stars:
        return "type(c_ptr)", "c_null_ptr"
    if kind in HEADER["CALLBACKS"]:
        return "type(c_funptr)", "c_null_funptr"
    return f"{'real' if kind in ('float', 'double') else 'integer'}(c_{kind.removeprefix('u')})", "0"


def dummy_argument(kind: str, stars: int, name: str) -> str:
    """A string or a struct that is left out becomes NULL."""
    if stars > 1:
        return f"type(c_ptr) :: {name}"
    if stars and kind == "char":
        return f"character(kind=c_char), intent(in), optional :: {name}(*)"
    if stars and kind in HEADER["STRUCTS"]:
        return f"type({kind}), optional :: {name}"
    return f"{fortran_type(kind, stars)[0]}, value :: {name}"


print("module krylovd_abi\nuse, intrinsic :: iso_c_binding\nimplicit none")
for name, value in HEADER["CONSTANTS"].items():
    print(f"integer(c_int), parameter :: {name} = {value}")
for struct, members in HEADER["STRUCTS"].items():
    print(f"type, bind(c) :: {struct}")
    for kind, stars, name in members:
        declared, zero = fortran_type(kind, stars)
        print(f"    {declared} :: {name} = {zero}")
    print("end type")
print("interface")
for (kind, stars, name), *parameters in HEADER["FUNCTIONS"].values():
    procedure = "subroutine" if (kind, stars) == ("void", 0) else f"{fortran_type(kind, stars)[0]} function"
    names = ", &\n        ".join(parameter.name for parameter in parameters)
    print(f"{procedure} c_{name.removeprefix('kd_')}({names}) &\n        bind(c, name='{name}')\n    import")
    for parameter in parameters:
        print("   ", dummy_argument(*parameter))
    print("end")
print("end interface\nend module")
