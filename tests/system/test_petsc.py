"""Unmodified PETSc programs with the plug-in, judged by the same programs without it."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from harness import mpirun, require, run

TUTORIALS = {"ex2": "ksp/ksp/tutorials/ex2.c", "ex5": "snes/tutorials/ex5.c", "ex19": "snes/tutorials/ex19.c"}

# A sanitized plug-in cannot be loaded into a plain program.
pytestmark = [pytest.mark.ranks(2), pytest.mark.heavy]


@pytest.fixture(scope="module")
def plug_in(prefix):
    path = prefix / "lib" / "libkrylovd_petsc.so"
    if not path.exists():
        pytest.skip("the PETSc plug-in was not built")
    return ["-dll_append", path, "-ksp_type", "krylovd"]


@pytest.fixture(scope="module")
def program(plug_in, tmp_path_factory):
    compiler, folder = require("mpicc"), tmp_path_factory.mktemp("petsc")
    found = run([require("pkg-config"), "--cflags", "--libs", "PETSc"], status=None)
    if found.returncode:
        pytest.skip("PETSc is not installed")

    @functools.cache
    def build(name):
        source = Path(__file__).parent / f"{name}.c"
        if name in TUTORIALS:
            source = next(Path("/usr/share/petsc").glob(f"*/share/petsc/examples/src/{TUTORIALS[name]}"), None)
        if not source:
            pytest.skip("PETSc's tutorials are not installed")
        run([compiler, source, "-o", folder / name, *found.stdout.split(), "-lm"])
        return folder / name

    return build


@pytest.fixture
def on_daemon(plug_in, daemon):
    return [*plug_in, "-ksp_krylovd_server", daemon.address, "-ksp_krylovd_options", "ranks=all", "-ksp_view"]


def last_vector(path):
    """The last of the vectors in a PETSc binary file, which have one length."""
    data = path.read_bytes()
    return np.frombuffer(data[-8 * int.from_bytes(data[4:8], "big") :], ">f8")


@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("ex2", "-m 20 -n 17 -random_exact_sol -ksp_rtol 1e-11 -ksp_view_solution"),
        ("ex5", "-da_refine 2 -snes_rtol 1e-11 -snes_view_solution"),
        ("ex19", "-da_refine 2 -lidvelocity 10 -grashof 100 -snes_rtol 1e-11 -snes_view_solution"),
        ("ex19", "-da_refine 1 -dm_mat_type baij -snes_rtol 1e-11 -snes_view_solution"),
    ],
    ids=["ex2", "ex5", "ex19", "ex19-baij"],
)
def test_tutorials(program, on_daemon, device, tmp_path, name, flags, processes):
    command = [*mpirun(processes), program(name), *flags.split()]
    run([*command, f"binary:{tmp_path / 'alone'}"])
    output = run([*command, f"binary:{tmp_path / 'served'}", *on_daemon]).stdout
    alone, served = last_vector(tmp_path / "alone"), last_vector(tmp_path / "served")
    assert np.linalg.norm(served - alone) <= 1e-8 * np.linalg.norm(alone)
    assert f"device={device}, ranks=2" in output
    sent = re.findall(r"uploads=(\d+), updates=(\d+)", output)
    assert sent == [("1", str(solve)) for solve in range(len(sent))] and (name == "ex2" or len(sent) > 1)


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize("kind", ["aij", "baij"])
def test_what_simulations_do(program, on_daemon, kind, processes):
    output = run([*mpirun(processes), program("petsc_cases"), "-mat_type", kind, "-malloc_dump", *on_daemon]).stdout
    assert "bytes" not in output, "PETSc has found a leak"
    views, reasons, iterations, errors = {}, {}, {}, {}
    for name, view, reason, count, error in re.findall(r"step (\w+)\n(.*?)result (\w+) (\d+) (\S+)", output, re.S):
        views[name], reasons[name], iterations[name], errors[name] = view, reason, int(count), float(error)

    unsolved = {
        "atol": "CONVERGED_ATOL",
        "limit": "DIVERGED_ITS",
        "nan": "DIVERGED_NANORINF",
        "zero_pmat": "DIVERGED_PC_FAILED",
    }
    assert {name: reasons[name] for name in unsolved} == unsolved
    for name in reasons.keys() - unsolved.keys():
        assert reasons[name].startswith("CONVERGED") and errors[name] < 1e-7, name
    for name, sent in {"same": "1, updates=0", "values": "1, updates=1", "pattern": "2, updates=2"}.items():
        assert f"uploads={sent}" in views[name]
    assert "earlier values" in views["kept"] and "earlier values" not in views["transpose"]
    assert iterations["guess"] == 0
    assert "pc=vpbjacobi" in views["point_blocks"] and iterations["variable_blocks"] <= 4 < iterations["point_blocks"]
    assert "pc=jacobi" in views["another_pc"]
    assert iterations["pmat_blocks"] <= 4 and errors["own_arrays_changed"] < 1e-7


def test_a_solver_that_outlasts_petsc(program, plug_in, start_daemon):
    """PetscFinalize closes the plug-in, and the thread that renews the lease wakes up afterwards."""
    server = ["-ksp_krylovd_server", start_daemon(arguments=["--lease=2"]).address]
    assert "CONVERGED" in run([program("petsc_cases"), "-abandon", *plug_in, *server]).stdout


def test_private_daemon_monitor_and_symmetric_storage(program, plug_in, device):
    flags = (
        f"-mat_type sbaij -mat_ignore_lower_triangular -ksp_monitor -ksp_rtol 1e-9 -ksp_krylovd_connect device={device}"
    )
    output = run([*mpirun(2), program("ex2"), *plug_in, *flags.split(), "-ksp_norm_type", "natural"]).stdout
    norms = [float(norm) for norm in re.findall(r"KSP Residual norm (\S+)", output)]
    error, iterations = re.search(r"Norm of error (\S+) iterations (\d+)", output).groups()
    assert float(error) < 1e-7 and len(norms) == int(iterations) + 1
    # b = A*1 on the 8 x 7 grid is 2 in the corners and 1 along the sides.
    assert norms[0] == pytest.approx(np.sqrt(4 * 4 + 22)) and norms[-1] <= 1e-9 * norms[0]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("ex5", "-ksp_krylovd_options rtoll=1", "rtoll"),
        ("ex5", "-snes_mf_operator", "not one of type mffd"),
        ("petsc_cases", "-rectangle", "square"),
    ],
)
def test_errors_name_the_cause(program, on_daemon, name, flags, cause):
    done = run([program(name), *on_daemon, *flags.split()], status=None)
    assert done.returncode and cause in done.stderr
