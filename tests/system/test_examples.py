"""The programs in clients/examples, built and run as their first lines say."""

import math
import sys

import pytest
import scipy.optimize
from harness import ROOT, build, mpirun, run

EXAMPLES = ROOT / "clients" / "examples"
pytestmark = pytest.mark.ranks(2)


def command_for(name, language, tmp_path):
    source = EXAMPLES / f"{name}.{language}"
    return {
        "c": lambda: [build("cc", source, tmp_path)],
        "f90": lambda: [build("gfortran", source, tmp_path, "krylovd-fortran")],
        "py": lambda: [sys.executable, source],
    }[language]()


@pytest.mark.parametrize("language", ["c", "f90", "py"])
def test_poisson_on_a_deformed_box(daemon, tmp_path, language):
    output = run(command_for("poisson", language, tmp_path), env={"KRYLOVD_SERVER": daemon.address}).stdout
    assert 1e-8 < float(output.removeprefix("largest error:")) < 1e-5


@pytest.mark.parametrize("language", ["c", "f90", "py"])
def test_one_solve(daemon, tmp_path, language):
    command = command_for("solve", language, tmp_path)
    assert run(command, env={"KRYLOVD_SERVER": daemon.address}).stdout == "x = 1.000000 2.000000 3.000000\n"
    assert "nobody" in run(command, env={"KRYLOVD_SERVER": "nobody://"}, status=1).stderr


@pytest.mark.parametrize("processes", [1, 2, 3])
def test_newton_loop(daemon, tmp_path, processes):
    program = build("mpicc", EXAMPLES / "newton_mpi.c", tmp_path, "krylovd-mpi")
    theta = scipy.optimize.brentq(lambda theta: theta - math.sqrt(2) * math.cosh(theta / 4), 1, 2)
    exact = 2 * math.log(math.cosh(theta / 4))
    output = run([*mpirun(processes), program], env={"KRYLOVD_SERVER": daemon.address}).stdout
    assert output == f"u(0.5) = {exact:.4f}\n"
