"""`converged` means that x is right, whatever the scale of the rows; and no system without a solution is solved."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from meshes import curved_box
from systems import PRECONDITIONERS, diffusion, poisson, random_blocks, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 2, 3)
METHODS = ("bicgstab", "gmres", "fgmres", "cg")


def error(x, right):
    return np.abs(x - right).max() / np.abs(right).max()


def exact_residual(matrix, x, b):
    """Relative, and in rational arithmetic."""
    residual = [Fraction(value) for value in b]
    entries = sp.coo_matrix(matrix)
    for row, column, value in zip(entries.row, entries.col, entries.data, strict=True):
        residual[row] -= Fraction(float(value)) * Fraction(float(x[column]))
    return np.linalg.norm(np.array(residual, float)) / np.linalg.norm(b)


def closed_box(side):
    return diffusion(np.random.default_rng(0), (side, side), 1, anchor=0)


def wall(side):
    inside = np.zeros((side, side), bool)
    inside[1:-1, 1:-1] = True
    return ~inside.ravel()


def well_conditioned(rng):
    """A matrix and its block size."""
    kind, side = rng.integers(5), rng.integers(6, 22)
    grid = poisson(side, side) + rng.uniform(0.05, 1) * sp.eye(side**2)
    if kind == 0:
        return grid, 1
    if kind == 1:
        return grid + rng.uniform(0, 3) * sp.diags([-1.0, 1.0], [-1, 0], shape=grid.shape), 1
    if kind == 2:
        return grid + 1j * sp.diags(rng.random(side**2)), 1
    size = rng.integers(1, 4)
    return random_blocks(rng, 6 * side, size, symmetric=kind == 3), size


def row_scales(rng, rows):
    exponents = rng.choice([3, 6, 10, 15, 15]) * rng.uniform(-1, 1, rows)
    bands = np.searchsorted(np.sort(rng.integers(rows, size=rng.integers(1, 6))), np.arange(rows))
    few = np.where(rng.random(rows) < 0.05, exponents[0], 0)
    return 10.0 ** (exponents, exponents, exponents[bands % rows], exponents[bands % rows], few)[rng.integers(5)]


@pytest.mark.parametrize("seed", range(12))
def test_rows_of_any_scale(client, ranks, seed):
    rng = np.random.default_rng([seed, ranks])
    matrix, block_size = well_conditioned(rng)
    scales = row_scales(rng, matrix.shape[0])
    b = rng.standard_normal(scales.size)
    if seed % 3 == 0:
        b[scales > np.median(scales)] = 0  # so that no x in fp64 may meet the plain tolerance
    right = np.linalg.solve(matrix.toarray(), b)
    with client.matrix(sp.csr_matrix(sp.diags(scales) @ matrix), block_size=block_size) as resident:
        assert error(resident.solve(scales * b).x, right) < 1e-5
        successes = 0
        for pc in PRECONDITIONERS:
            for method in METHODS if pc != "cpr" or not np.iscomplexobj(right) else ():
                try:
                    result = resident.solve(scales * b, method=method, pc=pc, max_iter=150, check=False)
                except krylovd.PreconditionerError:
                    continue
                assert not result.converged or error(result.x, right) < 1e-5, (method, pc)
                successes += result.converged
        assert successes >= 15


@pytest.mark.parametrize("seed", range(20))
def test_auto_solves_scaled_rows_that_need_pivoting(client, ranks, seed):
    rng = np.random.default_rng([seed, ranks, 1])
    matrix = sp.csr_matrix(well_conditioned(rng)[0])
    matrix = matrix[rng.permutation(matrix.shape[0])]
    scales, right = row_scales(rng, matrix.shape[0]), rng.standard_normal(matrix.shape[0])
    scaled = sp.csr_matrix(sp.diags(scales) @ matrix)
    assert error(client.solve(scaled, scaled @ right).x, right) < 1e-5


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("penalty", [1e6, 1e9, 1e20, 1e30, 1e100])
@pytest.mark.parametrize("side", [12, 75])
def test_dirichlet_values_by_penalty(client, side, penalty, value):
    matrix = sp.csc_matrix(closed_box(side) + sp.diags(penalty * wall(side)))
    b = np.where(wall(side), penalty * value, 10 / side**2)
    right = sl.spsolve(matrix, b)
    with client.matrix(matrix) as resident:
        for options in ({}, {"method": "gmres"}, {"method": "cg", "pc": "jacobi"}, {"guess": np.full(side**2, 0.5)}):
            assert error(resident.solve(b, **options).x, right) < 1e-5, options
        assert error(resident.solve(b, rtol=1e-4).x, right) < 0.05


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("coefficient", [1e-6, 1e-12, 1e-20, 1e12])
def test_identity_rows_beside_other_units(client, coefficient, transpose):
    matrix = sp.csr_matrix(sp.diags(coefficient * ~wall(30)) @ poisson(30, 30) + sp.diags(1.0 * wall(30)))
    right = np.random.default_rng(0).random(900)
    result = client.solve(matrix.T if transpose else matrix, matrix @ right, transpose=transpose)
    assert error(result.x, right) < 1e-5


@pytest.mark.parametrize("penalty", [1e6, 1e8, 1e10])
def test_a_penalty_that_ties_two_fields(client, penalty):
    rng, tie = np.random.default_rng(0), sp.kron(sp.diags(1.0 * wall(20)), [[1, -1], [-1, 1]])
    matrix = sp.csc_matrix(sp.kron(poisson(20, 20), np.eye(2)) + penalty * tie)
    b = rng.random(800) + penalty * np.kron(wall(20), [1, -1])
    assert error(client.solve(matrix, b, block_size=2).x, sl.spsolve(matrix, b)) < 1e-3


@pytest.mark.ranks(1, 2)
def test_inclined_rollers_by_penalty(client):
    """Multigrid takes each component by itself, and so sees the wall as clamped."""
    rng, normal = np.random.default_rng(0), np.array([0.6, 0.8])
    rollers = sp.kron(sp.diags(1e11 * wall(55)), np.outer(normal, normal))
    matrix = sp.csc_matrix(sp.kron(poisson(55, 55), np.eye(2)) + rollers)
    b = rng.random(2 * 55**2) / 55**2 + 1e11 * np.kron(wall(55), normal)
    assert error(client.solve(matrix, b, block_size=2).x, sl.spsolve(matrix, b)) < 1e-3


@pytest.mark.parametrize("contrast", [1e-4, 1e-6, 1e-7])
@pytest.mark.parametrize("side", [35, 77])
def test_regions_behind_nearly_sealing_layers(client, side, contrast):
    resistance = np.repeat(np.where(np.arange(side) // (side // 7) % 2, 1 / contrast, 1), side)
    line = sp.diags([-1.0, 1.0], [0, 1], shape=(side - 1, side))
    drop = sp.vstack([sp.kron(line, sp.eye(side)), sp.kron(sp.eye(side), line)]).tocsr()
    top = 2.0 * (np.arange(side**2) < side)
    matrix = drop.T @ sp.diags(2 / (abs(drop) @ resistance)) @ drop + sp.diags(top)
    assert error(client.solve(matrix, top).x, np.ones(side**2)) < 1e-4


def test_a_closed_box_keeps_the_level_of_its_guess(client):
    matrix, b = closed_box(40), np.repeat([3e-3, -3e-3], 800)  # eps |A| |x| is then 6e-8 of b
    result = client.solve(matrix, b, guess=np.full(1600, 101325.0))
    assert exact_residual(matrix, result.x, b) <= 1e-8


def test_new_values_bring_new_row_norms(client):
    matrix, right = poisson(20, 20), np.random.default_rng(0).random(400)
    with client.matrix(matrix) as resident:
        for changed in (matrix, matrix + sp.diags(1e30 * wall(20)), matrix):
            resident.update(changed)
            assert error(resident.solve(changed @ right).x, right) < 1e-5


def test_a_well_can_act_as_a_penalty(client):
    matrix, right = poisson(20, 20), np.random.default_rng(0).random(400)
    whole = matrix + sp.csr_matrix(([1e12], ([7], [7])), shape=matrix.shape)
    with client.matrix(matrix) as resident:
        resident.set_wells([krylovd.Well([7], [[1.0]], [[-1e12]], [[1.0]])])
        result = resident.solve(whole @ right, method="gmres", restart=200)
    assert error(result.x, right) < 1e-5


def test_an_operator_with_coefficients_in_other_units(client):
    mesh = curved_box(krylovd.lagrange_basis(2, 4, 5), (4, 4))
    beta = np.repeat(np.where(np.arange(16) < 8, 1e12, 1)[:, None], 25, axis=1)
    right = np.random.default_rng(0).random(len(mesh.coordinates))
    arrays = (mesh.basis, mesh.connectivity, mesh.coordinates)
    with client.operator(*arrays, diffusion=beta, dirichlet=mesh.boundary, ranks="all") as operator:
        b = operator.apply(right)
        assert error(operator.solve(b).x, right) < 1e-5
        limited = operator.solve(b, rtol=1e-20, check=False)
    assert (limited.reason, limited.pc) == ("rounding", "amg") and error(limited.x, right) < 1e-11


def test_slow_time_stepping_moves(client):
    matrix, source = sp.csc_matrix(sp.eye(900) + closed_box(30)), np.where(np.arange(900) % 30 < 15, 2e-3, 0)
    ours = right = np.full(900, 293.0)
    with client.matrix(matrix, rtol=1e-5) as resident:
        for _ in range(20):
            ours, right = resident.solve(ours + source, guess=ours).x, sl.spsolve(matrix, right + source)
        assert error(ours - 293, right - 293) < 0.02
        assert resident.solve(matrix @ right, guess=right).iterations == 0
        assert resident.solve(ours + source, guess=ours, max_iter=0).converged


@pytest.mark.parametrize("size", [1e10, 1e17, 1e160, 1e308])
def test_a_huge_guess_does_no_harm(client, size):
    matrix, b = poisson(50) + sp.eye(50), np.ones(50)
    result = client.solve(matrix, b, guess=np.full(50, size))
    assert error(result.x, np.linalg.solve(matrix.toarray(), b)) < 1e-7


def without_solution(rng):
    """A singular matrix, and a b that lies well outside the tolerance of its range."""
    kind = rng.integers(3)
    if kind == 0:
        rows = rng.integers(-4, 5, (rng.integers(2, 6),) * 2).astype(float)
        left = np.r_[rng.integers(-2, 3, len(rows) - 1), -1.0]
        rows[-1] = left[:-1] @ rows[:-1]
        b = rng.integers(-4, 5, len(rows)).astype(float)
        b[-1] = left[:-1] @ b[:-1] + rng.choice([1, -3, 2.0**-10, 2.0**-17])
        return sp.csr_matrix(rows), b
    if kind == 1:
        sides = rng.integers(2, 7, rng.integers(1, 3))
        rows, left = diffusion(rng, sides, rng.choice([1, 3, 100]), anchor=0) * rng.uniform(0.1, 3), 1.0
    else:
        size = rng.integers(3, 12)
        rows = rng.standard_normal((size, size - 1)) @ rng.standard_normal((size - 1, size))
        left = scipy.linalg.svd(rows)[0][:, -1]
    left = left * np.ones(rows.shape[0]) / np.linalg.norm(left * np.ones(rows.shape[0]))
    b = rng.standard_normal(left.size)
    b -= left * (left @ b)
    return sp.csr_matrix(rows), b + left * np.linalg.norm(b) * 10 ** rng.uniform(-7, 0)


@pytest.mark.heavy
def test_no_system_without_a_solution_succeeds(client, ranks):
    rng = np.random.default_rng(ranks)
    for case in range(5000 if ranks == 1 else 100):
        matrix, b = without_solution(rng)
        try:
            result = client.solve(matrix, b, check=False)
        except krylovd.PreconditionerError:
            continue
        assert not result.converged and result.reason != "rounding", (case, result)


def test_singular_systems_with_a_solution_need_no_declared_null_space(client):
    rng = np.random.default_rng(0)
    for _ in range(40):
        matrix = diffusion(rng, rng.integers(2, 30, rng.integers(1, 3)), rng.choice([1, 100]), anchor=0)
        b = matrix @ rng.standard_normal(matrix.shape[0])
        assert relative_residual(matrix, client.solve(matrix, b).x, b) < 1.01e-8


def test_a_residual_that_rounding_could_decide_is_exact(client):
    rng = np.random.default_rng(0)
    for matrix in (scipy.linalg.hilbert(8), scipy.linalg.hilbert(10), [[1, 1], [1, 1 + 1e-11]]):
        b = rng.standard_normal(len(matrix))
        result = client.solve(sp.csr_matrix(matrix), b, rtol=1e-12, check=False)
        assert result.relative_residual == pytest.approx(exact_residual(matrix, result.x, b), rel=1e-6)


def beam(rows):
    """Regular, but with a condition number that grows as rows ** 4."""
    return sp.csr_matrix(poisson(rows) @ poisson(rows) / 3), np.ones(rows)


def test_the_limit_of_fp64_is_a_success_unless_a_tolerance_was_named(client):
    matrix, b = beam(800)
    with client.matrix(matrix) as resident:
        result = resident.solve(b)
        assert (result.converged, result.reason) == (True, "rounding")
        assert 1e-8 < result.relative_residual < 1e-3
        assert error(result.x, sl.spsolve(matrix.tocsc(), b)) < 1e-4
        for named in ({"rtol": 1e-8}, {"atol": 1e-12}):
            strict = resident.solve(b, check=False, **named)
            assert (strict.converged, strict.reason) == (False, "rounding")
        both = resident.solve(np.c_[matrix @ np.cos(np.arange(800)), b])
        assert [each.reason for each in (*both.columns, both)] == ["converged", "rounding", "rounding"]
    with client.matrix(matrix, rtol=1e-8) as resident:
        assert not resident.solve(b, check=False).converged


@pytest.mark.ranks(1)
def test_the_limit_of_fp64_ends_the_search(client):
    result = client.solve(*beam(800))
    assert result.pc == "bilu0" and result.iterations < 10
    hopeless = client.solve(*beam(6000), check=False, max_iter=300)
    assert not hopeless.converged and not any("pc=lu" in note for note in hopeless.notes)
    assert any("singular to within rounding" in note for note in hopeless.notes)


def test_a_null_space_is_judged_in_the_scale_of_the_rows(client):
    box, rng = closed_box(12), np.random.default_rng(0)
    scales, right = np.where(np.arange(144) < 72, 1e10, 1), rng.random(144)
    matrix = sp.csr_matrix(sp.diags(scales) @ box)
    with client.matrix(matrix) as resident:
        resident.set_null_space(constants=True)
        resident.set_null_space(1 / scales, transpose=True)
        assert error(resident.solve(matrix @ right).x, right - right.mean()) < 1e-5
        assert resident.solve(matrix @ right + (scales == 1), check=False).reason == "inconsistent"


def test_an_empty_row_with_a_load_has_no_solution(client):
    matrix = sp.block_diag([1e12 * poisson(5), [[1e-3]], [[0]]], format="csr")
    assert not client.solve(matrix, np.r_[np.full(5, 1e12), 0, 1], pc="none", check=False).converged


def test_the_report_is_of_the_fp32_x_that_is_returned(client):
    matrix, b = poisson(60, 60), np.ones(3600, np.float32)
    with client.matrix(matrix) as resident:
        for options, ending in [({}, (True, "rounding")), ({"rtol": 1e-7}, (False, "rounding"))]:
            result = resident.solve(b, check=False, **options)
            assert (result.converged, result.reason, result.x.dtype) == (*ending, np.float32)
            assert result.relative_residual == pytest.approx(relative_residual(matrix, result.x.astype(float), b))
        assert resident.solve(b, rtol=1e-3).reason == "converged"


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.float32])
def test_dense_rows_of_any_scale(client, ranks, dtype, transpose):
    rng = np.random.default_rng(0)
    for _ in range(10):
        matrix = well_conditioned(rng)[0].toarray()
        matrix = (matrix if dtype == np.complex128 else matrix.real)[rng.permutation(len(matrix))]
        scaled = (row_scales(rng, len(matrix))[:, None] * matrix).astype(dtype)
        right = rng.standard_normal((len(matrix), 2))
        with client.dense(scaled.T if transpose else scaled, ranks=ranks) as resident:
            result = resident.solve((scaled @ right).astype(dtype), transpose=transpose)
        assert error(result.x, right) < (1e-3 if dtype == np.float32 else 1e-10)


@pytest.mark.parametrize("penalty", [1e6, 1e12, 3e12, 1e30])
def test_a_dense_matrix_with_a_penalty(client, penalty):
    rng = np.random.default_rng(0)
    matrix, right = rng.standard_normal((100, 100)) + np.diag(penalty * (rng.random(100) < 0.2)), rng.random(100)
    assert error(client.dense(matrix).solve(matrix @ right).x, right) < 1e-10


def test_a_dense_solve_keeps_to_the_tolerance(client, ranks):
    b = np.random.default_rng(0).standard_normal(12)
    for rows, options, ending in [
        (4, {"rtol": 1e-10}, (True, "converged")),
        (9, {}, (True, "rounding")),
        (9, {"rtol": 1e-10}, (False, "rounding")),
        (9, {"rtol": 1e-2}, (True, "converged")),
        (12, {"dense__tolerance": 0}, (False, "stagnation")),
    ]:
        with client.dense(scipy.linalg.hilbert(rows), ranks=ranks) as resident:
            result = resident.solve(b[:rows], check=False, **options)
        assert (result.converged, result.reason) == ending, (rows, options)


def test_no_dense_system_without_a_solution_succeeds(client):
    rng = np.random.default_rng(0)
    for case in range(300):
        matrix, b = without_solution(rng)
        with contextlib.suppress(krylovd.InputError), client.dense(matrix.toarray()) as resident:
            assert not resident.solve(b, check=False, dense__tolerance=0).converged, case


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_dense_residual_that_rounding_could_decide_is_exact(client, ranks, dtype, transpose):
    """3 fl(1 / 3) rounds to 1, so the residual in fp32 is zero. A small whole x is exact."""
    matrix = np.array([[3, 0], [0, 1]], dtype)
    with client.dense(matrix, ranks=ranks) as resident:
        result = resident.solve(np.array([[1, 6], [0, 1]], dtype), rtol=1e-12, transpose=transpose, check=False)
    assert [column.reason for column in result.columns] == ["rounding", "converged"]
    assert result.relative_residual == pytest.approx(abs(1 - 3 * complex(result.x[0, 0])))
