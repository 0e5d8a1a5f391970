"""pc=direct against SciPy, and when `auto` takes it."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from elastic_bodies import body, clamp, rigid_modes, wall
from scipy.sparse.linalg import spsolve
from systems import B, T, X, assert_solution, assert_still_serves, poisson, random_ranges, relative_residual

import krylovd

pytestmark = [pytest.mark.ranks(1, 3), pytest.mark.usefixtures("with_mumps")]

# On a matrix of one rank, both are the same.
PLACES = pytest.mark.parametrize("place", [{}, {"direct__ranks": "all"}], ids=["rank0", "distributed"])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def stokes(side, pinned=True):
    """On a staggered grid in a closed box, with the pressures first."""
    drop = sp.diags([-1.0, 1], [0, 1], (side - 1, side))
    gradient = sp.vstack([sp.kron(sp.eye(side), drop), sp.kron(drop, sp.eye(side))], "csc")[:, int(pinned) :]
    viscous = sp.block_diag([poisson(side - 1, side), poisson(side, side - 1)])
    return sp.bmat([[None, gradient.T], [gradient, viscous]], "csr")


def out_of_order(side):
    return poisson(side, side)[np.random.default_rng(0).permutation(side**2)]


def mid_spectrum(side):
    """Its diagonal all but vanishes, so that most pivots are delayed."""
    rng = np.random.default_rng(1)
    upper = sp.triu(poisson(side, side), 1, "csr")
    upper.data *= rng.uniform(0.8, 1.2, upper.nnz)
    return sp.csr_matrix(upper + upper.T + sp.diags(rng.uniform(-1e-6, 1e-6, side**2)))


def scattered(rows):
    """Well conditioned, on a random graph whose factors fill."""
    rng = np.random.default_rng(0)
    links = sp.csr_matrix((rng.random(5 * rows), rng.integers(rows, size=(2, 5 * rows))), (rows, rows))
    return sp.csr_matrix(links + 4 * sp.eye(rows))


def with_values(matrix, values):
    return sp.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def assert_exact(result, matrix, b):
    assert_solution(result, spsolve(matrix.tocsc(), b), rtol=1e-6)
    assert (result.method, result.pc, result.iterations) == ("lu", "direct", 1)


GRID = poisson(12, 12)
SKEW = sp.triu(GRID, 1) - sp.tril(GRID, -1)
KINDS = {
    "saddle point": stokes(7, pinned=True),
    "out of order": out_of_order(12),
    "delayed pivots": mid_spectrum(60),
    "one unsymmetric entry": GRID + sp.csr_matrix(([1e-6], ([70], [71])), GRID.shape),
    "complex symmetric": GRID - (3.3 + 0.1j) * sp.eye(144),
    "hermitian": GRID + 1j * SKEW,
    "complex": out_of_order(12) + 1j * SKEW,
    "tiny": 1e-200 * (GRID + 0.5 * SKEW),
    "dense border": sp.bmat([[GRID, noise(144, 3)], [noise(3, 144), None]]),
}


@PLACES
@pytest.mark.parametrize("kind", KINDS)
def test_one_step_solves_each_kind(client, kind, place):
    matrix = sp.csr_matrix(KINDS[kind])
    b = noise(matrix.shape[0]).astype(matrix.dtype)
    for block_size in (1, 3):
        with client.matrix(matrix, pc="direct", block_size=block_size, **place) as resident:
            assert_exact(resident.solve(b), matrix, b)
            assert_exact(resident.solve(b, transpose=True), matrix.T, b)


@PLACES
@pytest.mark.ranks(2, 4)
def test_any_ranges_of_rows(client, ranks, place):
    matrix, b = KINDS["out of order"], noise(144)
    uneven = random_ranges(np.random.default_rng(3), 144, 1, ranks)
    for ranges in ([0] * ranks + [144], [0] + [144] * ranks, uneven):
        assert_exact(client.solve(matrix, b, pc="direct", row_ranges=ranges, **place), matrix, b)
    assert_solution(client.solve(T, B, pc="direct", **place), X)
    assert_solution(client.solve(sp.csr_matrix([[2.0]]), [6], pc="direct", **place), [3])


@PLACES
def test_new_values_may_change_the_symmetry_and_the_pivots(client, place):
    pattern = sp.csr_matrix(poisson(30, 30))
    rows = pattern.tocoo().row
    on_diagonal, b = rows == pattern.indices, noise(900)
    unsymmetric = pattern.data * np.random.default_rng(1).uniform(0.5, 1, pattern.nnz)
    waves = mid_spectrum(30).sorted_indices().data
    sequence = [2 * pattern.data, waves, unsymmetric, unsymmetric * ~on_diagonal, 3 * unsymmetric * ~on_diagonal]
    sequence += [pattern.data * 10.0 ** (rows % 7), pattern.data]
    with client.matrix(pattern, pc="direct", **place) as resident:
        for values in sequence:
            resident.update(with_values(pattern, values))
            result = resident.solve(b)
            assert_solution(result, spsolve(with_values(pattern, values).tocsc(), b), rtol=1e-5)
            assert result.iterations <= 2 and result.analyses == 1
        assert resident.solve(b).pc_reused


@pytest.mark.ranks(1)
@pytest.mark.parametrize("update", ["keep", "auto", "rebuild"])
def test_a_prediction_for_new_values_leaves_the_factors_usable(client, update):
    matrix = KINDS["saddle point"]
    unsymmetric = with_values(matrix, matrix.data * (1 + 1e-4 * noise(matrix.nnz)))
    b = noise(matrix.shape[0])
    with client.matrix(matrix) as resident:
        resident.solve(b, pc="direct")
        resident.update(unsymmetric)
        result = resident.solve(b, pc__update=update)
    assert_solution(result, spsolve(unsymmetric.tocsc(), b), rtol=1e-5)
    assert (result.pc, result.pc_reused) == ("direct", update != "rebuild")


def singular_systems():
    constraints = sp.eye(144, format="csr")[[3, 50, 90, 50]]
    live = sp.diags(1.0 * (np.arange(144) % 9 > 0))
    yield stokes(8, pinned=False)
    yield sp.bmat([[GRID, constraints.T], [constraints, None]], "csr")
    yield sp.csr_matrix(live @ GRID @ live)
    yield sp.csr_matrix(live @ out_of_order(12))


@PLACES
def test_a_singular_system_is_solved_if_it_can_be(client, place):
    for matrix in singular_systems():
        x = noise(matrix.shape[0])
        with client.matrix(matrix, pc="direct", **place) as resident:
            result = resident.solve(matrix @ x)
            assert relative_residual(matrix, result.x, matrix @ x) < 1e-8 and abs(result.x).max() < 1e4
            for options in ({}, {"pc": "auto"}):
                failed = resident.solve(x + 1, check=False, **options)
                assert (failed.converged, failed.reason) == (False, "inconsistent")
                assert "has no solution" in " ".join(failed.notes)
    with pytest.raises(krylovd.PreconditionerError, match="every pivot is zero"):
        client.solve(sp.csr_matrix((3, 3)), B, pc="direct")


def test_a_declared_null_space_needs_no_shift(client):
    matrix = stokes(8, pinned=False)
    constant = 1.0 * (np.arange(matrix.shape[0]) < 64)
    x = noise(matrix.shape[0])
    x -= constant * x[:64].mean()
    with client.matrix(matrix, pc="direct") as resident:
        resident.set_null_space(constant)
        assert_solution(resident.solve(matrix @ x), x)
        assert resident.solve(matrix @ x + constant, check=False).reason == "inconsistent"


@PLACES
@pytest.mark.parametrize("block_size", [1, 3])
def test_a_solid_is_ordered_by_its_nodes(client, place, block_size):
    free, points = body(6, 5, 4)
    fixed, b, options = clamp(free, wall(points)), noise(360), {"pc": "direct", "block_size": block_size, **place}
    without_diagonal = fixed - sp.diags(fixed.diagonal() * (np.arange(360) % 3 == 2) * ~wall(points))
    for matrix in (fixed, fixed - 0.9 * sp.eye(360), without_diagonal, fixed + 0.1j * sp.eye(360)):
        assert_exact(client.solve(matrix, b.astype(matrix.dtype), **options), matrix, b)
    result = client.solve(free, free @ b, **options)
    modes = np.linalg.qr(rigid_modes(points))[0]
    np.testing.assert_allclose(result.x - b, modes @ (modes.T @ (result.x - b)), atol=1e-6)


@pytest.mark.ranks(1)
def test_nested_dissection_repeats_its_bits(client):
    matrix, b = scattered(3500), noise(3500)
    first, second = (client.solve(matrix, b, pc="direct") for _ in range(2))
    assert relative_residual(matrix, first.x, b) < 1e-13
    np.testing.assert_array_equal(first.x, second.x)


@pytest.mark.parametrize("ranks_of_daemon", [None, 2])
def test_memory_is_charged_before_the_factorisation_and_nothing_is_printed(start_daemon, ranks_of_daemon):
    daemon = start_daemon(ranks_of_daemon, arguments=["--user-host-memory=60M"])
    matrix, b = poisson(30, 30, 30), np.ones(27_000)
    with daemon.connect() as client, client.matrix(matrix, ranks="all", direct__ranks="all") as resident:
        with pytest.raises(krylovd.OutOfMemoryError, match=r"factorisation needs \d+ MB.*--user-host-memory") as error:
            resident.solve(b, pc="direct")
        assert 60 < int(re.search(r"(\d+) MB", str(error.value))[1]) < 400
        assert relative_residual(matrix, resident.solve(b).x, b) < 1e-8
        for other in (*singular_systems(), mid_spectrum(40)):
            with client.matrix(other, pc="direct", ranks="all", direct__ranks="all") as troubled:
                troubled.solve(np.ones(other.shape[0]), check=False)
        assert_still_serves(client)
    daemon.stop()
    assert [line for line in daemon.log().splitlines() if not line.startswith("krylovd: ")] == []


@pytest.mark.ranks(1)
def test_a_deadline_is_answered_during_the_factorisation(client):
    with client.matrix(poisson(32, 32, 32)) as resident, pytest.raises(krylovd.DeadlineError):
        resident.solve(np.ones(32**3), pc="direct", deadline=0.1)
    assert_still_serves(client)


def steps(result):
    return [note for note in result.notes if note.startswith("auto: ")]


@pytest.mark.parametrize("kind", ["saddle point", "out of order", "complex"])
def test_auto_begins_with_a_cheap_factorisation(client, kind):
    matrix = sp.csr_matrix(KINDS[kind])
    b = noise(matrix.shape[0]).astype(matrix.dtype)
    result = client.solve(matrix, b)
    assert_exact(result, matrix, b)
    assert (steps(result), result.analyses) == ([], 1)


@pytest.mark.ranks(1)
def test_auto_iterates_where_the_factors_would_fill(client):
    matrix, b = scattered(8000), noise(8000)
    result = client.solve(matrix, b)
    assert relative_residual(matrix, result.x, b) < 1e-8
    assert (result.pc, steps(result), result.analyses) == ("bilu0", [], 1)


@pytest.mark.ranks(1)
def test_a_preconditioner_that_was_rebuilt_within_a_solve_is_left_as_soon(client):
    grid, b = poisson(60, 60) + 4 * sp.eye(3600), noise(3600)
    hard = sp.csr_matrix(grid - 7.3 * sp.eye(3600))
    iterations = {}
    for update in ("rebuild", "auto"):
        with client.matrix(grid, pc__update=update) as resident:
            trial = 2 * resident.solve(b).iterations + 5
            resident.update(hard)
            result = resident.solve(b)
        assert result.pc == "direct" and any("was rebuilt" in note for note in result.notes) == (update == "auto")
        iterations[update] = result.iterations
    assert iterations["auto"] <= iterations["rebuild"] + trial


def test_one_hard_step_does_not_send_later_ones_to_the_factorisation(client, device):
    grid, b = poisson(80, 80), noise(6400)
    hard = sp.csr_matrix(grid - 0.05 * sp.eye(6400))  # looks like diffusion, but is indefinite
    with client.matrix(grid) as resident:
        fresh = resident.solve(b)
        for _ in range(3):
            resident.update(hard)
            result = resident.solve(b)
            assert relative_residual(hard, result.x, b) < 1e-8 and result.pc == "direct"
            assert result.iterations < (100 if device == "cpu" else 500)
        for _ in range(2):
            resident.update(grid)
            result = resident.solve(b)
    assert (result.pc, result.iterations) == ("amg", fresh.iterations)
