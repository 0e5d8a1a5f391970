"""The Python and Fortran bindings restate krylovd.h, and must agree with the C compiler's reading of it."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, build, run

import krylovd
from krylovd import _abi, _errors, _library

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "clients/c/krylovd.h").read_text(), flags=re.DOTALL)
FORTRAN_ABI = re.sub(r"&\n", "", (ROOT / "clients/fortran/krylovd_abi.f90").read_text())


def fortran_members(body):
    return [name.split("=")[0].strip() for line in re.findall(r"::(.*)", body) for name in line.split(",")]


def evaluate(tmp_path, expressions):
    """The values that the C compiler gives to integer expressions."""
    source = tmp_path / "layout.c"
    lines = [f'printf("%ld\\n", (long)({expression}));' for expression in expressions]
    source.write_text("\n".join(["#include <krylovd.h>", "#include <stdio.h>", "int main(void) {", *lines, "}"]))
    return dict(zip(expressions, map(int, run([build("cc", source, tmp_path)]).stdout.split()), strict=True))


def offset_and_size(struct, member):
    return f"offsetof({struct}, {member})", f"sizeof((({struct} *)0)->{member})"


def test_python_structs_and_constants(tmp_path):
    claims = {name: value for name, value in vars(_abi).items() if name.startswith("KD_")}
    for name, struct in vars(_abi).items():
        if isinstance(struct, type) and issubclass(struct, ctypes.Structure) and name.startswith("kd_"):
            claims[f"sizeof({name})"] = ctypes.sizeof(struct)
            for member, kind in struct._fields_:
                field = getattr(struct, member)
                claims.update(zip(offset_and_size(name, member), (field.offset, field.size), strict=True))
                claims[f"_Generic((({name} *)0)->{member}, double: 1, default: 0)"] = kind is ctypes.c_double
    assert {f"sizeof({name})" for name in re.findall(r"typedef struct (\w+) {", HEADER)} <= set(claims)
    assert claims == evaluate(tmp_path, list(claims))


def test_python_functions_take_the_declared_number_of_arguments():
    declared = dict(re.findall(r"\b(kd_\w+)\(([^()]*)\);", HEADER))
    for name, (_, *arguments) in _abi.FUNCTIONS.items():
        assert len(arguments) == (0 if declared[name] == "void" else declared[name].count(",") + 1), name


def test_every_failing_status_has_its_exception():
    codes = map(int, re.findall(r"KD_ERR_\w+ = (\d+)", HEADER))
    assert {_library.library().kd_status_name(code).decode() for code in codes} == set(_errors.BY_STATUS_NAME)


def test_python_package_has_the_librarys_version():
    assert f'version = "{krylovd.library_version()}"' in (ROOT / "clients/python/pyproject.toml").read_text()


def test_fortran_structs_and_constants(tmp_path):
    claims = {name: name for name in re.findall(r"\bKD_\w+", FORTRAN_ABI)}
    structs = dict(re.findall(r"type, bind\(c\) :: (\w+)(.*?)end type", FORTRAN_ABI, re.DOTALL))
    for struct, body in structs.items():
        claims[f"sizeof({struct})"] = f"sizeof(a_{struct})"
        for member in fortran_members(body):
            offset, size = offset_and_size(struct, member)
            claims[offset] = f"loc(a_{struct}%{member}) - loc(a_{struct})"
            claims[size] = f"sizeof(a_{struct}%{member})"
    assert "offsetof(kd_report, notes)" in claims

    source = tmp_path / "layout.f90"
    variables = [f"type({struct}) :: a_{struct}" for struct in structs]
    source.write_text(
        "\n".join(["use krylovd_abi", *variables, *(f"print *, {each}" for each in claims.values()), "end"])
    )
    numbers = map(int, run([build("gfortran", source, tmp_path, "krylovd-fortran")]).stdout.split())
    assert dict(zip(claims, numbers, strict=True)) == evaluate(tmp_path, list(claims))


@pytest.mark.ranks(2)
def test_fortran_module(daemon, tmp_path):
    program = build("gfortran", ROOT / "tests/system/fortran_checks.f90", tmp_path, "krylovd-fortran")
    assert run([program, daemon.address]).stdout.strip() == krylovd.library_version()


@pytest.mark.ranks(2)
def test_fortran_group(daemon, tmp_path):
    program = build("gfortran", ROOT / "tests/system/fortran_group.f90", tmp_path, "krylovd-fortran")
    with ThreadPoolExecutor(3) as pool:
        slices = pool.map(lambda member: run([program, daemon.address, tmp_path.name, member]).stdout.split(), range(3))
    assert list(slices) == [["1", "2", "2", "4"], [], ["3", "6"]]
