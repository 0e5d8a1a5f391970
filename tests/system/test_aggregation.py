"""Smoothed aggregation: the textbook's V-cycle, and the inputs that break aggregation."""

import numpy as np
import pytest
import scipy.sparse as sp
from elastic_bodies import body, clamp, rigid_modes, wall
from scipy.sparse.linalg import spsolve
from systems import poisson, random_ranges
from textbook import sine
from textbook_aggregation import Level

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


def solves(resident, a, b, most_iterations, right=None, **options):
    result = resident.solve(b, **{"pc": "amg", "method": "cg", **options})
    right = spsolve(a.tocsc(), b) if right is None else right
    assert abs(result.x - right).max() < 1e-6 * abs(right).max()
    assert result.iterations <= most_iterations
    return result


def gravity(points):
    return -1.0 * np.tile(np.eye(points.shape[1])[-1], len(points)) * ~wall(points)


def beam(*nodes, **how):
    a, points = body(*nodes, **how)
    return clamp(a, wall(points)), points, gravity(points)


@pytest.mark.parametrize(
    ("nodes", "sweeps", "precision", "rank_rows", "has_modes"),
    [((40, 24), 2, "fp64", 1, True), ((20, 7, 6), 3, "fp32", "auto", True), ((36, 24), 1, "fp64", 100, False)],
    ids=str,
)
def test_it_is_the_textbooks_cycle(client, ranks, nodes, sweeps, precision, rank_rows, has_modes):
    """The moduli are random, so that no two couplings tie. One step of GMRES gives a multiple of the cycle's result."""
    rng, n = np.random.default_rng([ranks, sweeps]), len(nodes)
    (a, points), (later, _) = (body(*nodes, modulus=lambda at: 30 ** rng.random(len(at))) for _ in range(2))
    fixed = wall(points) | ((points[:, -1:] == 0) & (np.arange(n) == n - 1)).ravel()
    vectors = rigid_modes(points)[:, : None if has_modes else n]
    options = {"amg__sweeps": sweeps, "amg__rank_rows": rank_rows, "pc__precision": precision, "amg__threshold": 0.4}
    options |= {"amg__structure": "keep", "amg__coarsening": "auto" if has_modes else "aggregation"}
    reference = None
    with client.matrix(a, block_size=n, row_ranges=random_ranges(rng, len(points), n, ranks), **options) as resident:
        resident.set_near_null_space(vectors if has_modes else None)
        for matrix in clamp(a, fixed), clamp(later, fixed):
            resident.update(matrix)
            reference, b = Level(matrix, n, vectors, 0.4, reference), rng.standard_normal(len(fixed))
            result = resident.solve(b, pc="amg", method="gmres", max_iter=1, check=False)
            assert result.amg_levels == len(reference.levels) >= 3
            assert sine(result.x, reference.v_cycle(b, sweeps)) < {"fp64": 1e-6, "fp32": 1e-5}[precision]


def test_coordinates_take_effect_and_can_be_withdrawn(client):
    a, points, b = beam(121, 9)
    with client.matrix(a, block_size=2, pc__update="keep") as resident:
        classical = solves(resident, a, b, 300).iterations
        resident.set_coordinates(points + np.array([5e5, 6.5e6]))
        assert 3 * solves(resident, a, b, 25).iterations < classical
        solves(resident, a, b, 25, amg__sweeps=3, pc__precision="fp64")
        solves(resident, a, b, 25, amg__smoother="bilu0", method="gmres", amg__coarse_rows=300)
        assert solves(resident, a, b, 300, amg__coarsening="standard").iterations == classical
        solves(resident, a, b, 25)
        resident.set_coordinates(None)
        assert solves(resident, a, b, 300).iterations == classical


def test_new_coordinates_reach_a_local_solver(client):
    a, points, b = beam(30, 10)
    options = {"block_size": 2, "method": "gmres", "pc": "schwarz", "schwarz.local": "amg", "partition": "rows"}
    with client.matrix(a, **options) as resident:
        resident.solve(b, max_iter=1, check=False)
        resident.set_coordinates(points)
        later = resident.solve(b, max_iter=5, check=False)
    np.testing.assert_array_equal(later.x, client.solve(a, b, coordinates=points, max_iter=5, check=False, **options).x)


def test_rows_in_no_blocks(client):
    """Rollers are eliminated, so nodes have two or three rows."""
    a, points = body(14, 6, 6)
    free = ~(wall(points) | ((points[:, 2:] == 0) & (np.arange(3) == 2)).ravel())
    with client.matrix(a[free][:, free], coordinates=np.repeat(points, 3, 0)[free]) as resident:
        solves(resident, a[free][:, free], np.ones(free.sum()), 25)


def test_a_scalar_problem(client):
    a = poisson(50, 50)
    with client.matrix(a) as resident:
        assert solves(resident, a, np.ones(2500), 16, amg__coarsening="aggregation").amg_operator_complexity < 1.5


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("nodes", [(13, 5, 5), (4, 3, 3)], ids=str)
def test_a_free_body_far_from_the_origin(client, nodes, declared):
    a, points = body(*nodes)
    q = np.linalg.qr(rigid_modes(points))[0]
    right = np.random.default_rng(0).standard_normal(a.shape[0])
    with client.matrix(a, block_size=3) as resident:
        resident.set_near_null_space(rigid_modes(points + np.array([5e5, 6.5e6, -2e3])))
        resident.set_null_space(q if declared else None)
        result = resident.solve(a @ right, pc="amg", method="cg")
    error = result.x - right
    assert abs(error - q @ (q.T @ error)).max() < 1e-5
    assert result.iterations <= 20


def test_lone_nodes_and_separate_bodies(client):
    """Shuffled bodies on rollers, nodes on springs, and pairs: many aggregates cannot carry six modes."""
    rng, blocks, points = np.random.default_rng(5), [], []
    for nodes in (12, 6, 6), (8, 4, 4), (3, 2, 2), (2, 2, 2):
        a, at = body(*nodes)
        blocks.append(clamp(a, wall(at) | ((at[:, 2:] == 0) & (np.arange(3) == 2)).ravel()))
        points.append(at)
    blocks += [0.3 * sp.eye(90), sp.kron(sp.eye(30), np.kron([[1.1, -1], [-1, 1.1]], np.eye(3)))]
    points = np.vstack([*points, rng.random((90, 3))])
    order = rng.permutation(len(points))
    rows = (3 * order[:, None] + np.arange(3)).ravel()
    a, b = sp.block_diag(blocks, "csr")[rows][:, rows].sorted_indices(), rng.random(len(rows))
    with client.matrix(a, block_size=3, coordinates=points[order]) as resident:
        solves(resident, a, b, 20)
        solves(resident, a, b, 20, amg__coarse_rows=1000)
        resident.update(clamp(a, np.ones(len(b), bool)))
        solves(resident, None, b, 1, right=b)
        resident.update(a)
        solves(resident, a, b, 20)


@pytest.mark.parametrize("structure", ["auto", "keep"])
@pytest.mark.parametrize("coarsening", ["aggregation", "standard"])
def test_excavation_leaves_rows_of_zeros(client, structure, coarsening):
    whole, points, b = beam(30, 30)
    dug = beam(30, 30, modulus=lambda at: 1.0 * ((abs(at[:, 1] - 15) > 5) | (at[:, 0] < 18)))[0]
    live, right = dug.diagonal() != 0, np.zeros(len(b))
    right[live] = spsolve(dug[live][:, live].tocsc(), b[live])
    most = {"aggregation": 30, "standard": 80}[coarsening]
    with client.matrix(whole, block_size=2, coordinates=points, amg__coarsening=coarsening) as resident:
        solves(resident, whole, b, most, amg__structure=structure)
        resident.update(dug)
        assert not solves(resident, dug, b * live, most, right, amg__structure=structure).x[~live].any()


def test_a_constraint_that_appears_twice(client):
    """The rigid-body modes reach the displacements' block of a field split; alone, amg names a multiplier's row."""
    k, points, f = beam(60, 8)
    floor = 2 * np.flatnonzero((points[:, 1] == 0) & (points[:, 0] > 55)) + 1
    c = sp.eye(len(f), format="csr")[np.r_[floor, floor[0]]]
    a, b = sp.bmat([[k, c.T], [c, None]], "csr"), np.r_[f, np.zeros(c.shape[0])]
    right = spsolve(a[:-1, :-1].tocsc(), b[:-1])[: len(f)]
    with client.matrix(a, fieldsplit__0="amg") as resident:
        resident.set_near_null_space(np.vstack([rigid_modes(points), np.zeros((c.shape[0], 3))]))
        result = resident.solve(b, pc="fieldsplit", method="fgmres", restart=100)
        assert abs(result.x[: len(f)] - right).max() < 1e-6 * abs(right).max()
        assert result.iterations <= 45
        with pytest.raises(krylovd.PreconditionerError, match=f"diagonal entry of row {len(f)} is zero"):
            resident.solve(b, pc="amg")


def test_boundary_conditions_by_penalty_or_by_rows_alone(client):
    steel, points = body(16, 6, 6, modulus=lambda at: np.full(len(at), 2e11))
    fixed = wall(points) | ((points[:, 2:] == 0) & (np.arange(3) == 2)).ravel()
    b = np.random.default_rng(1).random(len(fixed)) * ~fixed
    penalty = steel + sp.diags(1e30 * fixed)
    with client.matrix(penalty, block_size=3, coordinates=points) as resident:
        most = solves(resident, penalty, b, 18).iterations
    rows = (sp.diags(1.0 * ~fixed) @ steel + sp.diags(1.0 * fixed)).tocsr()
    with client.matrix(rows, block_size=3, coordinates=points) as resident:
        solves(resident, rows, b, most + 2, spsolve(clamp(steel, fixed).tocsc(), b), method="gmres")
        solves(resident, rows.T, b, most + 2, method="gmres", transpose=True)


@pytest.mark.parametrize("factor", [-1, 2.0**-400, -(2.0**400)])
def test_neither_sign_nor_scale_matters(client, factor):
    a, points, b = beam(30, 10)
    plain, scaled = (client.solve(f * a, b, block_size=2, coordinates=points, pc="amg") for f in (1, factor))
    assert scaled.iterations == plain.iterations
    np.testing.assert_allclose(scaled.x * factor, plain.x, atol=1e-7 * abs(plain.x).max())


def test_damped_vibration_is_complex(client):
    k, points, b = beam(14, 5, 5)
    a = ((1 + 0.3j) * k - 1e-5 * sp.eye(len(b))).tocsr()
    with client.matrix(a, block_size=3, coordinates=points) as resident:
        solves(resident, a, b + 0j, 20, method="gmres")
        solves(resident, a.T, b + 0j, 20, method="gmres", transpose=True)


def test_new_values_keep_the_aggregates_until_the_couplings_move(client):
    a, points, b = beam(40, 20)
    layered = beam(40, 20, modulus=lambda at: 1e4 ** (at[:, 1] // 3 % 2))[0]
    with client.matrix(a, block_size=2, coordinates=points) as resident:
        solves(resident, a, b, 20)
        resident.update(3 * a)
        assert not any("chosen again" in note for note in solves(resident, 3 * a, b, 20).notes)
        resident.update(layered)
        assert any("chosen again" in note for note in solves(resident, layered, b, 60).notes)


def test_too_many_vectors_and_too_large_blocks_are_noted(client):
    rng = np.random.default_rng(2)
    for n, vectors, note in (2, 13, "only the first 12"), (13, 1, "so amg is classical"):
        a = sp.kron(poisson(12, 12), np.eye(n), "csr")
        with client.matrix(a, block_size=n) as resident:
            resident.set_near_null_space(1 + rng.random((a.shape[0], vectors)))
            assert note in " ".join(solves(resident, a, np.ones(a.shape[0]), 30).notes)
