"""Unmodified PETSc programs with the plug-in, judged by the same programs without it."""

import functools
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from harness import mpirun, require, run
from test_near_null_space import beam

TUTORIALS = {"ex2": "ksp/ksp/tutorials/ex2.c", "ex5": "snes/tutorials/ex5.c", "ex19": "snes/tutorials/ex19.c"}

# A sanitized plug-in cannot be loaded into a plain program.
pytestmark = [pytest.mark.ranks(2), pytest.mark.heavy]


def petsc_prefix():
    return Path(run([require("pkg-config"), "--variable=prefix", "PETSc"], status=None).stdout.strip())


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
            source = petsc_prefix() / "share/petsc/examples/src" / TUTORIALS[name]
        if not source.exists():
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
        ("ex19", "-da_refine 1 -pc_type fieldsplit -snes_rtol 1e-11 -snes_view_solution"),
        ("ex19", "-da_refine 1 -dm_mat_type baij -snes_rtol 1e-11 -snes_view_solution"),
    ],
    ids=["ex2", "ex5", "ex19", "ex19-fieldsplit", "ex19-baij"],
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


class Outcome(NamedTuple):
    reason: str
    iterations: int
    error: float
    pc_failed: bool
    output: str


@pytest.fixture
def use(program, on_daemon):
    """Runs petsc_uses.c, with the plug-in unless it is `alone`."""

    def outcome(flags, processes=1, alone=False):
        launcher = mpirun(processes) if processes > 1 else []
        output = run([*launcher, program("petsc_uses"), "-malloc_dump", *([] if alone else on_daemon), *flags.split()])
        assert "space allocated" not in output.stdout, "PETSc has found a leak"
        reason, iterations, error, pc_failed = re.search(r"^result (.*)", output.stdout, re.M)[1].split()
        return Outcome(reason, int(iterations), float(error), pc_failed == "1", output.stdout)

    return outcome


@pytest.mark.parametrize(
    ("flags", "processes"),
    [
        ("-pc_type lu -then_apply -set_up_first", 1),
        ("-pc_type lu -then_apply_transpose", 1),
        ("-pc_type lu -then_alternate", 1),
        ("-pc_type lu -then_preonly", 1),
        ("-pc_type redundant -then_share -second_ksp_type preonly", 2),
        ("-pc_type bjacobi -then_share -second_ksp_rtol 1e-14", 2),
        ("-pc_type eisenstat -then_share -second_ksp_rtol 1e-14", 1),
        ("-pc_type lu -ksp_knoll", 1),
        ("-pc_type fieldsplit -pc_fieldsplit_block_size 2 -then_share -second_ksp_rtol 1e-14", 2),
        ("-hooks -ksp_rtol 1e-14", 2),
    ],
)
def test_the_programs_pc_stays_its_own(use, flags, processes):
    assert use(flags, processes, alone=True).error < 1e-11
    assert use(flags, processes).error < 1e-11


def test_petsc_builds_no_pc_for_the_daemon(use):
    served = use("-pc_type lu -ksp_pc_side right -ksp_monitor_true_residual -log_view")
    assert served.error < 1e-3 and "KSPSolve" in served.output and "MatLUFactor" not in served.output


@pytest.mark.usefixtures("with_mumps")
@pytest.mark.parametrize(("pc", "processes"), [("lu", 2), ("cholesky", 1)])
def test_factorisations_go_to_the_direct_solver(use, pc, processes):
    served = use(f"-pc_type {pc}", processes)
    assert " pc=direct" in served.output and served.iterations == 1 and served.error < 1e-11


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("gamg", "fields=0.* pc=amg"),
        ("hypre -pc_hypre_type euclid", " pc=(?!amg)"),
        ("fieldsplit -pc_fieldsplit_block_size 3 -pc_fieldsplit_0_fields 0,2 -pc_fieldsplit_1_fields 1", "fields=2"),
        ("fieldsplit -pc_fieldsplit_block_size 12", "fields=8.* pc=fieldsplit"),
    ],
)
def test_multigrid_and_field_split(use, flags, shown):
    served = use(f"-ksp_rtol 1e-10 -pc_type {flags}")
    assert re.search(shown, served.output, re.S) and served.error < 1e-8


@pytest.mark.usefixtures("with_mumps")
def test_a_system_without_a_solution_fails_unless_its_null_space_is_declared(use):
    assert use("-pc_type lu -inconsistent").reason.startswith("DIVERGED")
    assert use("-pc_type lu -inconsistent -declare").reason.startswith("CONVERGED_RTOL_NORMAL")


def test_a_change_of_pc_to_none(use):
    assert re.findall(r" pc=(\w+)", use("-pc_type jacobi -then_none").output) == ["jacobi", "none"]


@pytest.mark.parametrize(("size", "processes"), [(2, 1), (3, 2), (6, 1)])
def test_sbaij_blocks_given_as_triangles(use, size, processes):
    assert use(f"-triangular_blocks {size} -ksp_rtol 1e-10", processes).error < 1e-8


def test_transposed_solve_with_unequal_rows(use):
    assert use("-transpose -wall -coefficient 1e3 -ksp_rtol 1e-13", 2).error < 1e-6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-own_product", "MatMult differs from the matrix's entries in row 143"),
        ("-own_product -wall -coefficient 1e-20", "MatMult differs from the matrix's entries in row 143"),
        ("-own_product -transpose", "MatMultTranspose differs"),
    ],
)
def test_a_replaced_product_is_refused(program, on_daemon, flags, cause):
    done = run([*mpirun(2), program("petsc_uses"), *on_daemon, *flags.split()], status=None)
    assert done.returncode and cause in done.stderr


@pytest.mark.parametrize(
    ("flags", "largest_error"),
    [
        ("-ksp_initial_guess_nonzero -ksp_converged_use_initial_residual_norm", 1e-10),
        ("-ksp_initial_guess_nonzero -ksp_converged_use_min_initial_residual_norm", 1e-10),
        ("-ksp_converged_maxits -ksp_max_it 2", 1),
        ("-ksp_convergence_test skip -ksp_max_it 25 -ksp_rtol 0.1", 1e-6),
        ("-own_test -check_monitor -ksp_gmres_restart 100", 1e-10),
        ("-own_test -ksp_max_it 10 -ksp_rtol 0.1", 1),
        ("-own_test -reject", 1),
        ("-check_monitor", 1e-3),
    ],
)
def test_the_convergence_test_is_petscs(use, flags, largest_error):
    alone, served = use(flags, 2, alone=True), use(flags, 2)
    assert served.reason == alone.reason and max(served.error, alone.error) < largest_error


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("coefficient", ["1e-6", "1e-12", "1e12"])
def test_boundary_rows_of_another_scale(use, coefficient, processes):
    served = use(f"-wall -coefficient {coefficient}", processes)
    assert served.reason == "CONVERGED_RTOL" and served.error < 2e-3


def test_a_good_guess_still_improves(use):
    served = use("-ksp_initial_guess_nonzero")
    assert served.iterations > 0 and served.error < 0.9e-7


@pytest.mark.parametrize("flags", ["-ksp_rtol 1e-18", "-ksp_rtol 0 -own_test", "-ksp_convergence_test skip"])
def test_a_tolerance_below_rounding_is_met(use, flags):
    served = use(flags)
    assert served.reason.startswith("CONVERGED") and served.error < 1e-13 and served.iterations < 200


def test_newton_with_a_tolerance_below_rounding(program, on_daemon):
    output = run([program("ex5"), "-da_refine", "3", "-ksp_rtol", "1e-15", "-snes_converged_reason", *on_daemon]).stdout
    assert "Nonlinear solve converged" in output


def test_a_failed_preconditioner_leaves_petscs_signs(use):
    for outcome in use("-coefficient 0", alone=True), use("-coefficient 0"):
        assert outcome.reason == "DIVERGED_PC_FAILED" and outcome.pc_failed and np.isinf(outcome.error)


def test_nan_leaves_no_x_that_looks_like_a_solution(use):
    served = use("-coefficient 1e308")
    assert served.reason == "DIVERGED_NANORINF" and np.isinf(served.error)


@pytest.mark.parametrize("build", ["petsc3.*/*-complex", "petsc64-*/*-real"])
def test_another_build_of_petsc_is_refused(plug_in, tmp_path, build):
    package = next(Path("/usr/lib/petscdir").glob(f"{build}/lib/pkgconfig/PETSc.pc"), None)
    if not package or not petsc_prefix().is_relative_to("/usr/lib/petscdir"):
        pytest.skip("it needs several of Debian's builds of PETSc")
    flags = run(["pkg-config", "--cflags", "--libs", package]).stdout.split()
    run([require("mpicc"), Path(__file__).parent / "petsc_uses.c", "-o", tmp_path / "uses", *flags, "-lm"])
    assert "CONVERGED" in run([tmp_path / "uses"]).stdout
    done = run([tmp_path / "uses", *plug_in], status=None)
    assert done.returncode and "built for another PETSc" in done.stdout + done.stderr


@pytest.mark.parametrize("processes", [1, 3])
def test_petsc4py_passes_on_what_the_pc_knows(on_daemon, tmp_path, processes):
    python = petsc_prefix() / "bin/python3"  # of a conda environment
    if not python.exists():
        python = sys.executable
    if run([python, "-c", "import petsc4py"], status=None).returncode:
        pytest.skip("petsc4py is not installed")
    a, points = beam(30, 4)
    constraints = np.kron(np.eye(15), np.cos(np.arange(16)))
    np.savez(tmp_path / "system.npz", A=a.toarray(), B=constraints, points=points)
    expected = {
        "gamg": (0, 0, 0, "amg"),
        "near_null_space": (0, 3, 0, "amg"),
        "coordinates_first": (0, 3, 0, "amg"),
        "coordinates_last": (0, 0, 2, "amg"),
        "wrong_coordinates": (0, 0, 2, ""),
        "components": (2, 0, 0, "fieldsplit"),
        "plain_nest": (2, 3, 0, "(fieldsplit|direct)"),
        "nest_in_nest": (2, 0, 0, "(fieldsplit|direct)"),
        "index_sets": (2, 3, 0, "fieldsplit"),
        "given_schur": (2, 0, 0, "fieldsplit"),
    }
    script = [python, Path(__file__).parent / "petsc4py_cases.py", tmp_path / "system.npz", ",".join(expected)]
    output = run([*mpirun(processes), *script, *on_daemon, "-ksp_rtol", "1e-11"]).stdout
    cases = re.findall(r"case (\w+)\n(.*?)result (\S+) (\d+) (\S+)", output, re.S)
    assert [case[0] for case in cases] == list(expected)
    for name, view, reason, _, error in cases:
        assert int(reason) > 0 and float(error) < 1e-4 and "uploads=1, updates=1" in view, name
        shown = "fields={}, near null vectors={}, coordinates={}\n.* pc={}".format(*expected[name])
        assert re.search(shown, view, re.S), name
        assert ("not used: there are coordinates of" in view) == (name == "wrong_coordinates")
    if processes == 1:
        assert "not one of type normal" in run([*script[:-1], "shell_in_nest", *on_daemon], status=1).stderr
