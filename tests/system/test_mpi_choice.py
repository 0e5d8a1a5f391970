"""Which MPI configure takes. Stand-ins for other installations lead to the MPI on PATH, each with a flag of its own."""

import os
import re

import pytest
from harness import ROOT, require, require_build_host, run

pytestmark = pytest.mark.heavy


def install_mpi(folder):
    flags = run([require("mpicc"), "-show"]).stdout.split()[1:]
    cflags = " ".join([f"-I{folder}/include", *(flag for flag in flags if flag.startswith("-I"))])
    libs = " ".join(flag for flag in flags if not flag.startswith("-I"))
    for name, text in {
        "bin/mpicc": f"#!/bin/sh\necho cc -O9 {cflags} {libs}\n",
        "bin/mpiexec": "#!/bin/sh\n",
        "pkgconfig/mpich.pc": f"prefix={folder}\nName: a\nDescription: a\nVersion: 1\nCflags: {cflags}\nLibs: {libs}\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def configure(tmp_path):
    require_build_host()
    if not (ROOT / "configure").exists() or (ROOT / "config.status").exists():
        pytest.skip("needs a generated configure, and no build in the source tree")
    parts = ["--disable-server", "--with-mpi", "--without-petsc", "--disable-fortran", "--disable-dependency-tracking"]
    return lambda *settings, **keywords: run([ROOT / "configure", *parts, *settings], cwd=tmp_path, **keywords)


@pytest.mark.parametrize("winner", ["MPICC", "PKG_CONFIG_PATH", "PATH"])
def test_the_users_choice_comes_before_the_systems(configure, tmp_path, winner):
    places = {name: install_mpi(tmp_path / name) for name in ("MPICC", "PKG_CONFIG_PATH", "PATH")}
    configure(
        env={
            "MPICC": f"{places['MPICC']}/bin/mpicc" * (winner == "MPICC"),
            "PKG_CONFIG_PATH": f"{places['PKG_CONFIG_PATH']}/pkgconfig" * (winner != "PATH"),
            "PATH": f"{places['PATH']}/bin:{os.environ['PATH']}",
        }
    )
    package = (tmp_path / "clients/c/krylovd-mpi.pc").read_text()
    assert f"Cflags: -I{places[winner]}/include" in package
    assert "-O9" not in package
    assert re.search(r'MPIEXEC "(.*)"', (tmp_path / "config.h").read_text())[1] == f"{places[winner]}/bin/mpiexec"


def test_a_compiler_that_links_mpi_by_itself(configure):
    assert "for MPI... part of" in configure(f"CC={require('mpicc')}").stdout


def test_a_wrapper_that_fails_is_not_replaced(configure):
    assert "no MPI was found" in configure("MPICC=false", status=1).stderr
