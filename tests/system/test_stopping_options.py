"""The options that adapt the stopping test to a simulator's own: `relative_to`, `norm` and `min_iter`."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from systems import diffusion, poisson

import krylovd

pytestmark = pytest.mark.ranks(1, 2, 3)
METHODS = ("cg", "bicgstab", "gmres")
A = sp.csr_matrix(poisson(20, 20) + 0.05 * sp.eye(400))


def problem(matrix, seed=0):
    """b, and a guess that is off by about 1e-4."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(matrix.shape[0]).astype(matrix.dtype)
    return matrix @ x, x + 1e-4 * rng.standard_normal(x.size)


@pytest.mark.parametrize("matrix", [A, A + 0.1j * sp.diags([-1, 1], [-1, 1], shape=A.shape)], ids=["real", "complex"])
def test_a_solve_stops_at_the_first_iterate_that_passes(client, ranks, matrix):
    b, guess = problem(matrix)
    with client.matrix(matrix, ranks=ranks, pc="jacobi") as resident:
        for method, norm, relative_to in itertools.product(METHODS, (1, 2), ("rhs", "initial")):
            options = {"guess": guess, "method": method, "norm": norm, "relative_to": relative_to}
            reference = np.linalg.norm(b if relative_to == "rhs" else b - matrix @ guess, norm)
            for tolerance in ({"rtol": 1e-6}, {"rtol": 0, "atol": 1e-6 * reference}):
                result = resident.solve(b, **options, **tolerance)
                residual = np.linalg.norm(b - matrix @ result.x, norm)
                assert result.columns[0].residual_norm == pytest.approx(residual, rel=1e-4)
                assert result.relative_residual == pytest.approx(residual / reference, rel=1e-4)
                assert residual <= 1e-6 * reference
            earlier = resident.solve(b, **options, rtol=1e-6, max_iter=result.iterations - 1, check=False)
            assert np.linalg.norm(b - matrix @ earlier.x, norm) > 1e-6 * reference


def test_neither_a_poor_guess_nor_large_rows_loosen_the_test(client, ranks):
    b, guess = problem(A)
    right = sl.spsolve(A.tocsc(), b)
    scales = np.where(np.arange(400) % 20 == 0, 1e14, 1)
    poor = np.where(scales > 1, right, 1e6)
    options = {"ranks": ranks, "relative_to": "initial", "norm": 1, "rtol": 1e-6}
    for rows, start, error in ((np.ones(400), poor, 1e-3), (scales, poor, 1e-3), (scales, guess, 1e-7)):
        result = client.solve(sp.diags(rows) @ A, rows * b, guess=start, **options)
        assert np.abs(result.x - right).max() < error


def test_the_first_residual_of_a_singular_system(client, ranks):
    matrix = diffusion(np.random.default_rng(0), (15, 15), 1, anchor=0)
    b, guess = problem(matrix)
    with client.matrix(matrix, ranks=ranks, relative_to="initial", norm=1, rtol=1e-4) as resident:
        resident.set_null_space(constants=True)
        first = np.abs(b - matrix @ guess).sum()
        assert np.abs(b - matrix @ resident.solve(b, guess=guess).x).sum() <= 1e-4 * first
        assert resident.solve(b + 1e-2 * first / b.size, guess=guess, check=False).reason == "inconsistent"


def test_a_minimum_of_iterations(client, ranks):
    b, guess = problem(A)
    with client.matrix(A, ranks=ranks, pc="jacobi", restart=2) as resident:
        for method, start in itertools.product(METHODS, (None, guess)):
            forced = resident.solve(b, guess=start, method=method, rtol=1, min_iter=11)
            capped = resident.solve(b, guess=start, method=method, rtol=0, max_iter=11, check=False)
            assert forced.iterations == 11 and np.array_equal(forced.x, capped.x)
        assert resident.solve(b, rtol=1, min_iter=11, max_iter=4).iterations == 4
        assert resident.solve(0 * b, min_iter=11).iterations == 0
        exact = resident.solve(b, method="lu", pc="lu", min_iter=1000)
        assert exact.iterations < 5 and np.allclose(A @ exact.x, b, rtol=0, atol=1e-12)


def test_they_are_refused_where_they_would_be_ignored(client):
    with pytest.raises(krylovd.InputError, match="unknown option"):
        client.solve(A, np.ones(400), schwarz__local__norm=1)
    with client.dense(np.eye(3)) as dense, pytest.raises(krylovd.InputError, match="no option norm=1"):
        dense.solve(np.ones(3), norm=1)


def test_a_note_on_a_dense_matrix_comes_once(start_daemon):
    with start_daemon(device="auto").connect() as client, client.dense(np.eye(3)) as dense:
        first, second = dense.solve(np.ones(3)), dense.solve(np.ones(3))
    assert bool(first.notes) == (first.device == "cpu") and not second.notes


def test_a_note_on_the_placement_comes_once_and_with_failures(client):
    with client.matrix(poisson(5, 4), ranks="all", partition="graph") as resident:
        first = resident.solve(np.ones(20))
        assert bool(first.notes) == (first.ranks > 1)
        assert not resident.solve(np.ones(20)).notes
        assert set(first.notes) <= set(resident.solve(np.ones(20), max_iter=0, check=False).notes)
