"""The FEniCSx example through the PETSc plug-in, judged by its own run with MUMPS."""

import re
import sys

import numpy as np
import pytest
import test_petsc
from harness import ROOT, mpirun, run

plug_in, on_daemon = test_petsc.plug_in, test_petsc.on_daemon
pytestmark = [pytest.mark.ranks(2), pytest.mark.heavy]


@pytest.mark.parametrize(("pc", "processes"), [("lu", 1), ("gamg", 2)])
def test_heat_flow(on_daemon, tmp_path_factory, pc, processes):
    if run([sys.executable, "-c", "import dolfinx"], status=None).returncode:
        pytest.skip("FEniCSx is not installed")
    command = [*mpirun(processes), sys.executable, ROOT / "clients/examples/heat_fenicsx.py"]
    cache = {"XDG_CACHE_HOME": str(tmp_path_factory.getbasetemp() / "fenicsx")}
    options = " ".join(map(str, [*on_daemon, "-pc_type", pc, "-ksp_rtol 1e-10"]))
    alone, served = (run(command, env={**cache, "PETSC_OPTIONS": text}).stdout for text in ("-ksp_view", options))
    assert "mumps" in alone and "uploads=1, updates=9" in served
    steps = [np.array(re.findall(r"(\d+) Newton .* = (\S+), .* = (\S+)", text), float) for text in (alone, served)]
    assert steps[0].shape == (5, 3) and steps[1] == pytest.approx(steps[0], rel=1e-9)
