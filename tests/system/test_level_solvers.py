"""Any node of the solver tree as multigrid's smoother or coarse solver."""

import numpy as np
import pytest
import scipy.sparse as sp
from harness import has_mumps
from systems import PRECONDITIONERS, poisson, random_ranges, relative_residual
from test_cpr import flow
from test_multigrid import leaky_flow
from textbook import sine
from textbook_amg import Level

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


def jacobi_cycle(levels, b, sweeps):
    a = levels[0].a
    if len(levels) == 1:
        return sp.linalg.spsolve(a.tocsc(), b)
    x = np.zeros_like(b)
    for sweep in range(2 * sweeps):
        if sweep == sweeps:
            x += levels[0].p @ jacobi_cycle(levels[1:], levels[0].p.T @ (b - a @ x), sweeps)
        x += (b - a @ x) / a.diagonal()
    return x


@pytest.mark.parametrize(("sweeps", "coarse_rows", "coarse"), [(1, 96, {}), (2, 500, {"amg.coarse": "lu"})], ids=str)
def test_it_is_the_textbooks_cycle(client, ranks, sweeps, coarse_rows, coarse):
    rng = np.random.default_rng([ranks, sweeps])
    matrix = leaky_flow(rng, (60, 60), 0.5)
    later = (300 * matrix + leaky_flow(rng, (60, 60), 0.5)).tocsr()
    first = Level(matrix, 0.3, 4)
    options = {"pc": "amg", "pc.precision": "fp64", "amg.smoother": "jacobi", "amg.sweeps": sweeps, **coarse}
    options |= {"amg.coarse_rows": coarse_rows, "amg.rank_rows": 1, "amg.structure": "keep"}
    with client.matrix(matrix, row_ranges=random_ranges(rng, matrix.shape[0], 1, ranks), **options) as resident:
        for reference in (first, Level(later, 0.3, 4, first)):
            levels = reference.levels[: 1 + sum(level.a.shape[0] > coarse_rows for level in reference.levels)]
            b = rng.standard_normal(matrix.shape[0])
            result = resident.solve(b, method="gmres", max_iter=1, check=False)
            assert result.amg_levels == len(levels) > 2
            assert sine(result.x, jacobi_cycle(levels, b, sweeps)) < 1e-7
            resident.update(later)


@pytest.mark.parametrize("slot", ["amg.smoother", "amg.coarse"])
def test_any_preconditioner_can_be_either(client, slot):
    matrix, b = poisson(30, 30), np.ones(900)
    with client.matrix(matrix, pc="amg", ranks="all", view=True, max_iter=40) as resident:
        for pc in PRECONDITIONERS:
            result = resident.solve(b, **{slot: pc, f"{slot}.method": "gmres", f"{slot}.max_iter": 8})
            assert result.method == "fgmres" and f"{slot}: method=gmres" in result.view
            assert relative_residual(matrix, result.x, b) < 1.01e-8


def test_auto_and_cpr_take_the_children_and_a_rebuild_replaces_them(client):
    rng = np.random.default_rng(0)
    for matrix, pc in ((poisson(40, 40), "amg"), (flow(rng, (10, 10, 6), 3, 1), "cpr")):
        b = rng.standard_normal(matrix.shape[0])
        with client.matrix(matrix, amg__smoother="bilu0", amg__structure="rebuild", view=True) as resident:
            first = resident.solve(b)
            resident.update(2 * matrix)
            second = resident.solve(b)
        assert (first.pc, second.pc) == (pc, pc) and relative_residual(2 * matrix, second.x, b) < 1.01e-8
        assert first.view.count("amg.smoother: pc=bilu0") == second.view.count("amg.smoother") == first.amg_levels - 1


@pytest.mark.skipif(not has_mumps(), reason="built without MUMPS")
def test_a_large_last_level_is_factored(client):
    result = client.solve(poisson(50, 50), np.ones(2500), amg__coarse_rows=2000, view=True, ranks="all")
    assert (result.method, result.amg_levels) == ("cg", 2) and "amg.coarse: pc=direct" in result.view


def test_a_child_that_fails_is_named_and_the_matrix_stays_usable(client):
    b = np.ones(2500)
    with client.matrix(poisson(50, 50), method="cg", pc="amg", ranks="all") as resident:
        with pytest.raises(krylovd.Error, match="vendor"):
            resident.solve(b, **{"amg.smoother": "dilu", "amg.smoother.kernels": "vendor"})
        assert resident.solve(b).converged
