"""The programs in clients/examples, built and run as their first lines say."""

import sys

import pytest
from harness import ROOT, build, run

EXAMPLES = ROOT / "clients" / "examples"
pytestmark = pytest.mark.ranks(2)


@pytest.mark.parametrize("language", ["c", "f90", "py"])
def test_one_solve(daemon, tmp_path, language):
    source = EXAMPLES / f"solve.{language}"
    command = {
        "c": lambda: [build("cc", source, tmp_path)],
        "f90": lambda: [build("gfortran", source, tmp_path, "krylovd-fortran")],
        "py": lambda: [sys.executable, source],
    }[language]()
    assert run(command, env={"KRYLOVD_SERVER": daemon.address}).stdout == "x = 1.000000 2.000000 3.000000\n"
    assert "nobody" in run(command, env={"KRYLOVD_SERVER": "nobody://"}, status=1).stderr
