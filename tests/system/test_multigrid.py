"""Algebraic multigrid: the textbook's V-cycle, and few iterations at any size and on any ranks."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import diffusion, poisson, random_ranges, relative_residual
from textbook import sine
from textbook_amg import Level, mis2, pmis

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


def iterations(resident, matrix, b, **options):
    result = resident.solve(b, **{"pc": "amg", "method": "cg", **options})
    assert result.converged, result.reason
    assert relative_residual(matrix, result.x, b) < 1.01e-8
    return result.iterations


def iterations_for(client, matrix, **options):
    b = matrix @ np.random.default_rng(0).standard_normal(matrix.shape[0])
    with client.matrix(matrix) as resident:
        return iterations(resident, matrix, b, **options)


def leaky_flow(rng, sides, drift):
    """Diffusion with upwind convection. Every cell leaks, a few so much that they need no coarse correction.

    The coefficients are random, so that no two interpolation weights tie.
    """
    fluxes = diffusion(rng, sides, 100)
    upwind = sp.tril(fluxes, -1)
    leaks = rng.choice([1e-3, 20], fluxes.shape[0], p=[0.99, 0.01]) * fluxes.diagonal()
    return (fluxes + drift * upwind + sp.diags(leaks - drift * upwind.sum(axis=1).A1)).tocsr()


def assert_cycle(resident, reference, rng, sweeps, tolerance):
    """One step of GMRES from zero gives a multiple of the cycle's result."""
    b = rng.standard_normal(reference.a.shape[0])
    result = resident.solve(b, pc="amg", method="gmres", max_iter=1, amg__sweeps=sweeps, check=False)
    assert result.amg_levels == len(reference.levels) >= 4
    assert sine(result.x, reference.v_cycle(b, sweeps)) < tolerance


@pytest.mark.parametrize(
    ("sides", "drift", "threshold", "weights", "sweeps", "precision", "rank_rows", "coarsening"),
    [
        ((60, 60), 0, 0.3, 4, 1, "fp64", 1, "auto"),
        ((60, 60), 0, 0.3, 4, 1, "fp32", "auto", "auto"),
        ((60, 60), 2, 0.25, 2, 3, "fp64", 300, "standard"),
        ((15, 15, 15), 0.5, 0.5, 8, 2, "fp64", 1, "auto"),
        ((80, 80), 0.5, 0.3, 4, 1, "fp64", 1, "aggressive"),
    ],
    ids=str,
)
def test_it_is_the_textbooks_cycle(
    client, ranks, sides, drift, threshold, weights, sweeps, precision, rank_rows, coarsening
):
    rng = np.random.default_rng([ranks, sweeps])
    matrix = leaky_flow(rng, sides, drift)
    # Close enough that each F-point keeps a negative coupling to a C-point, without which P is not defined.
    later = (300 * matrix + leaky_flow(rng, sides, drift)).tocsr()
    reference = Level(matrix, threshold, weights, coarsen=mis2 if coarsening == "aggressive" else pmis)
    # The coarse solve shifts its diagonal by 1e-10.
    tolerance = {"fp64": 1e-8, "fp32": 1e-6}[precision]
    with client.matrix(
        matrix,
        row_ranges=random_ranges(rng, matrix.shape[0], 1, ranks),
        amg__threshold=threshold,
        amg__weights=weights,
        amg__rank_rows=rank_rows,
        amg__structure="keep",
        amg__coarsening=coarsening,
        pc__precision=precision,
    ) as resident:
        assert_cycle(resident, reference, rng, sweeps, tolerance)
        resident.update(later)
        assert_cycle(resident, Level(later, threshold, weights, structure=reference), rng, sweeps, tolerance)


@pytest.mark.ranks(1, 4)
@pytest.mark.parametrize("sides", [(3000,), (150, 150), pytest.param((50, 50, 50), marks=pytest.mark.heavy)], ids=str)
def test_poisson(client, sides):
    matrix = poisson(*sides)
    b = np.ones(matrix.shape[0])
    result = client.solve(matrix, b, method="cg", pc="amg", amg__coarsening="standard")
    assert relative_residual(matrix, result.x, b) < 1.01e-8
    assert result.iterations <= 16
    assert result.amg_levels >= 4
    assert 1.5 < result.amg_operator_complexity <= 3


@pytest.mark.ranks(1, 2)
@pytest.mark.heavy
def test_auto_coarsens_aggressively_unless_the_coefficients_are_rough(client):
    smooth, rough = poisson(48, 48, 48), diffusion(np.random.default_rng(8), (48, 48, 48), 1e6)
    for matrix, most_iterations, complexity in [(smooth, 22, 1.5), (rough, 16, 2.7)]:
        b = matrix @ np.random.default_rng(0).standard_normal(48**3)
        result = client.solve(matrix, b, rtol=1e-8)
        assert relative_residual(matrix, result.x, b) < 1.01e-8
        assert result.iterations <= most_iterations
        assert result.amg_operator_complexity == pytest.approx(complexity, abs=0.2)


@pytest.mark.parametrize("anisotropy", [(1, 1, 1), (1, 1e-2, 1e3)], ids=str)
def test_conductances_that_vary_a_millionfold(client, anisotropy):
    assert iterations_for(client, diffusion(np.random.default_rng(1), (20, 20, 20), 1e6, anisotropy)) <= 25


def test_convection(client):
    upwind = sp.kron(sp.eye(60), sp.diags([-1.0, 1.0], [-1, 0], shape=(60, 60)))
    assert iterations_for(client, (poisson(60, 60) + 0.5 * upwind).tocsr(), method="bicgstab") <= 10


@pytest.mark.parametrize("factor", [-1, 2.0**-400, -(2.0**400)])
def test_neither_sign_nor_scale_matters(client, factor):
    matrix = poisson(40, 40)
    b = np.ones(1600)
    plain, scaled = (client.solve(f * matrix, b, method="cg", pc="amg") for f in (1, factor))
    assert plain.converged
    np.testing.assert_array_equal(scaled.x * factor, plain.x)


@pytest.mark.parametrize("options", [{}, {"amg__sweeps": 2}, {"amg__sweeps": 3, "amg__rank_rows": 1}], ids=str)
def test_the_cycle_is_symmetric(client, options):
    """One step of CG gives a multiple of inv(M) b. The multiples cancel around a triangle of three vectors."""
    rng = np.random.default_rng(2)
    matrix = diffusion(rng, (30, 30), 100)
    b = rng.standard_normal((900, 3))
    z = client.solve(matrix, b, method="cg", pc="amg", max_iter=1, pc__precision="fp64", check=False, **options).x
    inner = b.T @ z
    assert inner[0, 1] * inner[1, 2] * inner[2, 0] == pytest.approx(inner[1, 0] * inner[2, 1] * inner[0, 2], rel=1e-9)


@pytest.mark.ranks(2, 3, 4)
@pytest.mark.parametrize("rank_rows", [1, 200, 10**6])
def test_any_spread_does_as_well_as_one_rank(client, ranks, rank_rows):
    rng = np.random.default_rng([ranks, rank_rows])
    order = rng.permutation(12**3)
    matrix = diffusion(rng, (12, 12, 12), 1e3)[order][:, order]
    b = rng.standard_normal(len(order))
    with client.matrix(matrix, ranks=1) as alone:
        expected = iterations(alone, matrix, b)
    for ranges in (random_ranges(rng, len(b), 1, ranks), [0, *[0] * (ranks - 2), 5, len(b)]):
        with client.matrix(matrix, row_ranges=ranges) as spread:
            assert abs(iterations(spread, matrix, b, amg__rank_rows=rank_rows) - expected) <= 2


def test_a_small_matrix_is_solved_directly(client):
    assert iterations_for(client, poisson(5, 6)) <= 2


def test_a_matrix_with_nothing_to_coarsen(client):
    assert iterations_for(client, (poisson(30, 30) + 100 * sp.eye(900)).tocsr()) <= 8


def test_a_row_that_meets_all_others(client):
    hub = sp.csr_matrix(np.full((1, 2500), -0.5))
    matrix = sp.bmat([[poisson(50, 50) + 0.5 * sp.eye(2500), hub.T], [hub, [[1251.0]]]], format="csr")
    assert iterations_for(client, matrix) <= 25


def test_a_dense_row_that_stays_fine(client):
    """Of two hubs that depend on each other, one becomes fine, with hundreds of coarse neighbours."""
    cells = np.arange(3600)
    member = sp.csr_matrix((np.ones(3600), (cells, (cells >= 1200).astype(int))))
    ties = sp.diags(np.random.default_rng(0).choice([2, 0.01], 3600))
    hubs = [[1202.001, -2], [-2, 2402.001]]
    matrix = sp.bmat([[poisson(60, 60) + ties, -ties @ member], [-member.T, hubs]], format="csr")
    assert iterations_for(client, matrix, method="bicgstab") <= 12


@pytest.mark.parametrize("declared", [False, True])
def test_a_closed_box(client, declared):
    matrix = diffusion(np.random.default_rng(3), (14, 14, 14), 100, anchor=0)
    b = matrix @ np.random.default_rng(4).standard_normal(14**3)
    with client.matrix(matrix) as resident:
        if declared:
            resident.set_null_space(constants=True)
        assert iterations(resident, matrix, b) <= 16


def test_each_unknown_of_a_block_gets_its_own_cycle(client):
    matrix = sp.kron(poisson(30, 30), [[1, 0.2, 0], [0.2, 1, 5], [0, 5, 1e3]], format="bsr")
    assert iterations_for(client, matrix) <= 16


def test_new_values_refresh_the_levels(client):
    rng = np.random.default_rng(5)
    first = diffusion(np.random.default_rng(6), (16, 16, 16), 1e3)
    scale = sp.diags(np.repeat(rng.uniform(0.9, 1.1, 16), 256))
    later = (7 * diffusion(np.random.default_rng(6), (16, 16, 16), 3e3) + 1e-3 * scale).tocsr()
    b = rng.standard_normal(16**3)
    with client.matrix(first, method="cg", pc="amg", amg__rank_rows=100) as resident:
        fresh = resident.solve(b)
        resident.update(later)
        assert iterations(resident, later, b) <= iterations_for(client, later) + 3
        resident.update(first)
        again = resident.solve(b)
    assert not again.pc_reused
    assert not again.notes
    np.testing.assert_array_equal(again.x, fresh.x)


def test_levels_are_chosen_again_once_the_strong_couplings_move(client):
    along_x, along_y = (diffusion(np.random.default_rng(7), (48, 48), 2, each) for each in [(1, 1e-4), (1e-4, 1)])
    b = np.ones(48 * 48)
    results = {}
    for policy in ("auto", "keep", "rebuild"):
        with client.matrix(along_x, method="cg", pc="amg", amg__structure=policy) as resident:
            resident.solve(b)
            resident.update(along_y)
            results[policy] = resident.solve(b)
        assert any("chosen again" in note for note in results[policy].notes) == (policy == "auto")
    np.testing.assert_array_equal(results["auto"].x, results["rebuild"].x)
    assert results["keep"].converged
    assert results["keep"].iterations > 3 * results["auto"].iterations


def test_aggressive_levels_are_chosen_again_for_new_barriers(client):
    smooth, rough = (diffusion(np.random.default_rng(9), (14, 14, 14), contrast) for contrast in (1, 1e6))
    b = np.ones(14**3)
    with client.matrix(smooth, method="cg", pc="amg", amg__coarsening="aggressive") as resident:
        resident.solve(b)
        for matrix, expected in [(3 * smooth, False), (rough, True)]:
            resident.update(matrix)
            assert any("chosen again" in note for note in resident.solve(b).notes) == expected


def test_standard_levels_are_chosen_again_once_couplings_fade(client):
    even, along_x = (diffusion(np.random.default_rng(7), (32, 32), 1, each) for each in [(1, 1), (1, 1e-3)])
    with client.matrix(even, method="cg", pc="amg") as resident:
        resident.solve(np.ones(32**2))
        resident.update(along_x)
        assert "couplings have moved" in " ".join(resident.solve(np.ones(32**2)).notes)


def test_a_zero_on_the_diagonal_is_named(client):
    matrix = poisson(20, 20).tolil()
    matrix[301, 301] = 0
    with pytest.raises(krylovd.PreconditionerError, match="amg: the diagonal entry of row 301 is zero or missing"):
        client.solve(matrix.tocsr(), np.ones(400), pc="amg")


@pytest.mark.parametrize("conductivity", [1, 1e4])
def test_rows_of_the_identity_do_not_slow_the_transposed_solve(client, conductivity):
    wall = 1.0 * np.isin(np.arange(60**2) % 60, [0, 59])
    matrix = sp.csr_matrix(sp.diags(1 - wall) @ (conductivity * poisson(60, 60)) + sp.diags(wall))
    with client.matrix(matrix, pc="amg", method="bicgstab") as resident:
        forward, adjoint = resident.solve(1 - wall), resident.solve(np.ones(60**2), transpose=True)
    assert relative_residual(matrix.T, adjoint.x, np.ones(60**2)) < 1.001e-8
    assert adjoint.iterations <= 2 * forward.iterations
