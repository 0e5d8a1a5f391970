"""The Fortran module under its users' compiler flags. Each program stops at its first wrong outcome."""

import pytest
from harness import ROOT, build, require, run

pytestmark = pytest.mark.ranks(2)


def build_and_run(name, flag, daemon, folder):
    if name == "requests" and int(run([require("gfortran"), "-dumpversion"]).stdout.split(".")[0]) < 12:
        pytest.skip("before version 12, gfortran's C descriptors lack the stride of a pointer to a component")
    source = ROOT / f"tests/system/fortran_{name}.f90"
    run([build("gfortran", source, folder, "krylovd-fortran", [flag]), daemon.address])


@pytest.mark.parametrize("flag", ["-O0", "-O2"])
def test_a_request_never_keeps_a_temporary_copy(daemon, tmp_path, flag):
    build_and_run("requests", flag, daemon, tmp_path)


@pytest.mark.parametrize("name", ["checks", "dense", "operators", "requests"])
def test_default_integers_of_64_bits(daemon, tmp_path, name):
    build_and_run(name, "-fdefault-integer-8", daemon, tmp_path)
