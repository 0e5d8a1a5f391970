"""The convergence test on the device: iterations that are queued ahead change nothing but the waiting."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import poisson, relative_residual
from test_cpr import flow

pytestmark = pytest.mark.ranks(1, 3)


def cases():
    """Each matrix with its options, and the reason for which the solve ends."""
    rng = np.random.default_rng(0)
    grid, identity = poisson(30, 30), sp.identity(900)
    penalty = grid + sp.diags(1e9 * (np.arange(900) < 30))
    clusters = sp.diags(1 + np.arange(900) % 3 + 1e-4 * rng.random(900))
    cg, bicgstab = {"method": "cg", "pc": "jacobi"}, {"method": "bicgstab", "pc": "bilu0"}
    return {
        "cg": (grid, cg, "converged"),
        "negative": (-grid, cg | {"pc": "amg"}, "converged"),
        "blocks": (flow(rng, (8, 8, 5), 3, 1), bicgstab, "converged"),
        "complex": (grid + 0.1j * identity, bicgstab, "converged"),
        "scaled rows": (sp.diags(10.0 ** rng.uniform(-9, 9, 900)) @ grid, bicgstab, "converged"),
        "the scaled residual lags": (penalty, cg, "converged"),
        "min_iter": (grid, cg | {"rtol": 1e-2, "min_iter": 60}, "converged"),
        "gmres": (grid, {"method": "gmres", "pc": "jacobi", "restart": 20}, "converged"),
        "complex fgmres": (grid + 0.1j * identity, {"method": "fgmres", "pc": "bilu0"}, "converged"),
        "gmres orthogonalises twice": (clusters, {"method": "gmres", "pc": "none", "rtol": 1e-12}, "converged"),
        "max_iter": (grid, cg | {"max_iter": 37}, "max_iterations"),
        "indefinite": (grid - 0.03 * identity, cg, "indefinite"),
    }


@pytest.mark.parametrize("name", cases())
def test_a_solve_ends_at_the_same_iteration_with_the_same_bits(client, name):
    matrix, options, reason = cases()[name]
    b = matrix @ np.random.default_rng(1).standard_normal(matrix.shape[0])
    with client.matrix(matrix, ranks="all", history=True, **options) as resident:
        each, *ahead = (resident.solve(b, check=False, check_interval=n) for n in (1, 3, 64))
    assert each.reason == reason and each.iterations > 6
    for result in ahead:
        assert (result.reason, result.iterations) == (reason, each.iterations)
        assert np.array_equal(result.x, each.x)
        assert np.array_equal(result.columns[0].history, each.columns[0].history)


@pytest.mark.ranks(1)
@pytest.mark.parametrize("method", ["cg", "gmres"])
def test_the_host_waits_less_often(client, method):
    matrix, b = poisson(60, 60), np.ones(3600)
    with client.matrix(matrix, method=method, pc="jacobi") as resident:
        each, ahead = resident.solve(b), resident.solve(b, check_interval=16)
        outside = resident.solve(b, max_iter=0, check=False).synchronisations
    assert each.synchronisations > each.iterations == ahead.iterations > 5 * (ahead.synchronisations - outside)


def test_a_fallback_counts_the_iterations_that_ran_ahead(client):
    matrix = sp.csr_matrix(poisson(40, 40) - 3.3 * sp.identity(1600))
    result = client.solve(matrix, np.ones(1600), check_interval=16, history=True)
    assert relative_residual(matrix, result.x, np.ones(1600)) < 1e-8 and "too slow" in " ".join(result.notes)
    assert len(result.columns[0].history) == result.iterations + 1
