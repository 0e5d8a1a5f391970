"""The Python and Fortran bindings read krylovd.h, and must agree with the C compiler."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, build, run

import krylovd
from krylovd import _abi, _errors, _header, _library

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "clients/c/krylovd.h").read_text(), flags=re.DOTALL)


def evaluate(tmp_path, expressions):
    """The values that the C compiler gives to integer expressions."""
    source = tmp_path / "layout.c"
    lines = [f'printf("%ld\\n", (long)({expression}));' for expression in expressions]
    source.write_text("\n".join(["#include <krylovd.h>", "#include <stdio.h>", "int main(void) {", *lines, "}"]))
    return dict(zip(expressions, map(int, run([build("cc", source, tmp_path)]).stdout.split()), strict=True))


def offset_and_size(struct, member):
    return f"offsetof({struct}, {member})", f"sizeof((({struct} *)0)->{member})"


def test_python_structs_and_constants(tmp_path):
    claims = dict(_header.CONSTANTS)
    for name in _header.STRUCTS:
        struct = getattr(_abi, name)
        claims[f"sizeof({name})"] = ctypes.sizeof(struct)
        for member, kind in struct._fields_:
            field = getattr(struct, member)
            claims.update(zip(offset_and_size(name, member), (field.offset, field.size), strict=True))
            claims[f"_Generic((({name} *)0)->{member}, double: 1, default: 0)"] = kind is ctypes.c_double
    assert {f"sizeof({name})" for name in re.findall(r"typedef struct (\w+) {", HEADER)} <= set(claims)
    assert claims == evaluate(tmp_path, list(claims))


def test_every_function_of_the_library_is_read():
    symbols = run(["nm", "--dynamic", "--defined-only", _library.library()._name]).stdout
    assert set(re.findall(r" T (kd_\w+)", symbols)) == set(_abi.FUNCTIONS)


def test_every_failing_status_has_its_exception():
    codes = map(int, re.findall(r"KD_ERR_\w+ = (\d+)", HEADER))
    assert {_library.library().kd_status_name(code).decode() for code in codes} == set(_errors.BY_STATUS_NAME)


@pytest.mark.parametrize("struct", ["kd_report", "kd_result"])
def test_every_member_of_a_report_is_passed_on(struct):
    members = {member for *_, member in _header.STRUCTS[struct]}
    for source in ("python/krylovd/_results.py", "fortran/krylovd_results.f90"):
        assert members <= set(re.findall(r"\w+", (ROOT / "clients" / source).read_text())), source


def test_python_package_has_the_librarys_version():
    assert f'version = "{krylovd.library_version()}"' in (ROOT / "clients/python/pyproject.toml").read_text()


def test_fortran_structs_and_constants(tmp_path):
    claims, structs = {name: name for name in _header.CONSTANTS}, _header.STRUCTS
    for struct, members in structs.items():
        claims[f"sizeof({struct})"] = f"sizeof(a_{struct})"
        for *_, member in members:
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
