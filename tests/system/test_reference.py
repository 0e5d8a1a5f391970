"""Real systems: SciPy recomputes each residual, and PETSc's iteration counts are the yardstick."""

import numpy as np
import pytest
import reference
from harness import SpreadClient
from systems import relative_residual

pytestmark = pytest.mark.usefixtures("matrices")

METHODS = {"bcgs": "bicgstab", "gmres30": "gmres", "cg": "cg"}
PRECONDITIONERS = {"ilu0": "bilu0", "bjacobi_ilu0": "bilu0", "pbjacobi": "vpbjacobi", "vpbjacobi": "vpbjacobi"}


def comparable_runs():
    for run in reference.PETSC_RUNS:
        system = reference.SYSTEMS[run["system"]]
        if run["method"].split("+")[1] in PRECONDITIONERS:
            name = "{system}-{method}-bs{block_size}-{rtol}-np{ranks}".format(**run)
            marks = [pytest.mark.xdist_group("reference")] + [pytest.mark.heavy] * (int(system["rows"]) > 10_000)
            yield pytest.param(run, id=name, marks=marks)


def assert_solves(result, matrix, b, rtol):
    assert result.converged, f"{result.reason} at {result.relative_residual} after {result.iterations} iterations"
    residual = relative_residual(matrix, result.x, b)
    assert residual <= rtol * 1.001  # SciPy adds in another order
    assert result.relative_residual == pytest.approx(residual, rel=0.01, abs=rtol * 1e-3)


def options_of(run, rows):
    method, pc = run["method"].split("+")
    options = {"method": METHODS[method], "pc": PRECONDITIONERS[pc], "rtol": run["rtol"], "restart": 30}
    options["ilu__overlap"] = 0  # as in PETSc's block Jacobi
    if run["block_size"] == "variable":
        return {**options, "block_sizes": reference.variable_blocks(run["system"])}
    size, ranks = int(run["block_size"]), int(run["ranks"])
    share, remainder = divmod(rows // size, ranks)
    options.update(block_size=size, row_ranges=[size * (r * share + min(r, remainder)) for r in range(ranks + 1)])
    return {**options, "pc": "jacobi"} if (pc, size) == ("pbjacobi", 1) else options


@pytest.mark.parametrize("run", list(comparable_runs()))
def test_iterations_match_petsc(shared_daemon, run):
    matrix, b = reference.load(run["system"])
    options, expected = options_of(run, matrix.shape[0]), int(run["iterations"])
    rtol, rng = float(run["rtol"]), np.random.default_rng(0)
    with SpreadClient(shared_daemon(int(run["ranks"]))) as client, client.matrix(matrix, **options) as resident:

        def iterations(rhs):
            result = resident.solve(rhs, history=True)
            assert_solves(result, matrix, rhs, rtol)
            # PETSc stops at the plain residual, where the scaled one may still lag.
            return np.argmax(result.columns[0].history <= rtol)

        count = iterations(b)
        if abs(count - expected) <= max(2, 0.15 * expected):
            return
        erratic = options["method"] == "bicgstab" and (expected >= 90 or options["pc"] != "bilu0")
        assert erratic, f"PETSc needs {expected} iterations, and we {count}"
        # Rounding steers BiCGStab in long runs and under Jacobi: the last bits of b move the count from 350 to 1,150 on
        # orsirr_1. PETSc's count is then one draw from such a distribution, and must be a plausible one from ours.
        counts = [iterations(np.nextafter(b, b * rng.choice([0, 2], b.size))) for _ in range(15)]
    ratio = np.median(counts) / expected
    assert abs(np.log(ratio)) <= 0.15 + 3 * np.std(np.log(counts)) and ratio <= 1.5, (expected, counts)


@pytest.mark.heavy
@pytest.mark.xdist_group("reek")
def test_graph_partition_keeps_reek_converging_on_four_ranks(shared_daemon):
    matrix, b = reference.load("reek_early")
    iterations = {}
    for ranks in (1, 4):
        with SpreadClient(shared_daemon(ranks)) as client:
            result = client.solve(matrix, b, block_size=3, method="bicgstab", pc="bilu0", max_iter=2000)
        assert_solves(result, matrix, b, 1e-8)
        iterations[ranks] = result.iterations
    assert iterations[4] <= 1.25 * iterations[1]


@pytest.mark.heavy
def test_newton_sequence_is_analysed_once(client):
    (first, _), *_ = steps = [reference.load(f"spe9_seq{step}") for step in (1, 2, 3)]
    with client.matrix(first, block_size=3, pc="bilu0", pc__update="rebuild") as resident:
        for matrix, b in steps:
            if matrix is not first:
                resident.update(matrix)
            result = resident.solve(b)
            assert_solves(result, matrix, b, 1e-8)
            assert (result.analyses, result.pc_reused) == (1, False)
