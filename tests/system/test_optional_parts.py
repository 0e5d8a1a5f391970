"""configure leaves out a part that cannot be built, and says so."""

import pytest
from harness import ROOT, require, run

pytestmark = pytest.mark.heavy


@pytest.fixture
def configure(tmp_path):
    """Configures the clients with a PETSc and a Fortran compiler that pass any small test, but fail on our sources."""
    if not (ROOT / "configure").exists() or (ROOT / "config.status").exists():
        pytest.skip("it needs a source tree with configure, which has not been run there")
    petsc = [run([require("pkg-config"), flag, "PETSc"], status=None).stdout.strip() for flag in ("--cflags", "--libs")]
    if not all(petsc):
        pytest.skip("PETSc is not installed")
    headers = tmp_path / "headers/petsc/private"
    headers.mkdir(parents=True)
    (headers / "pcimpl.h").write_text("struct _p_PC { int renamed; };\n")
    compiler = tmp_path / "fortran"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *krylovd_operators*) exit 1;; esac\nexec {require("gfortran")} "$@"\n'
    )
    compiler.chmod(0o755)
    settings = [
        f"PETSC_CFLAGS=-I{tmp_path}/headers {petsc[0]}",
        f"PETSC_LIBS={petsc[1]}",
        f"FC={compiler}",
        "CFLAGS=-O0",
    ]
    command = [ROOT / "configure", "--disable-server", "--with-mpi", "--without-flow", *settings]
    return lambda *flags: run([*command, *flags], cwd=tmp_path, status=None)


def test_make_goes_on_without_them(configure, tmp_path):
    done = configure()
    assert done.returncode == 0, done.stderr
    assert "leaving out the PETSc plug-in" in done.stdout and "deferred_pc.c does not compile" in done.stdout
    assert "leaving out the Fortran module" in done.stdout and "krylovd_operators.f90" in done.stdout
    run([require("make"), "-j2"], cwd=tmp_path, timeout=600)
    assert {path.name for path in tmp_path.glob("clients/*/libkrylovd*.la")} == {"libkrylovd.la", "libkrylovd_mpi.la"}


@pytest.mark.parametrize(("flag", "part"), [("--with-petsc", "PETSc plug-in"), ("--enable-fortran", "Fortran module")])
def test_a_part_that_was_asked_for_is_an_error(configure, flag, part):
    done = configure(flag)
    assert done.returncode and f"cannot build the {part}" in done.stderr
