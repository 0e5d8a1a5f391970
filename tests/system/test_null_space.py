"""Singular systems with a declared null space, judged by NumPy's pseudo-inverse."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import PRECONDITIONERS, B, T, X, assert_solution, assert_still_serves, poisson, relative_residual

import krylovd

PATH = sp.csr_matrix([[1.0, -1, 0], [-1, 2, -1], [0, -1, 1]])


def floating(couplings):
    """The matrix with these off-diagonal entries whose rows add up to zero."""
    couplings = couplings - sp.diags(couplings.diagonal())
    return sp.csr_matrix(couplings - sp.diags(couplings @ np.ones(couplings.shape[0])))


def drifting(rng, *sides):
    couplings = poisson(*sides)
    couplings.data *= rng.uniform(0.5, 1.5, couplings.nnz)
    return floating(couplings)


def assert_least_squares(result, matrix, b, reason):
    assert (result.reason, result.converged) == (reason, reason == "converged")
    np.testing.assert_allclose(result.x, np.linalg.pinv(matrix.toarray(), 1e-11) @ b, atol=1e-6)
    assert result.relative_residual == pytest.approx(relative_residual(matrix, result.x, b), abs=1e-12)


@pytest.mark.parametrize("block_size", [1, 3])
@pytest.mark.parametrize("method", ["bicgstab", "gmres", "fgmres", "cg"])
def test_constants(client, method, block_size):
    with client.matrix(PATH, block_size=block_size, method=method) as resident:
        resident.set_null_space(constants=True)
        for pc in PRECONDITIONERS:
            assert_least_squares(resident.solve([-1, 0, 1], pc=pc), PATH, [-1, 0, 1], "converged")
            assert_least_squares(resident.solve([1, 1, 1], pc=pc, check=False), PATH, np.ones(3), "inconsistent")
            assert_least_squares(
                resident.solve([0, 1, 2], pc=pc, guess=[5, 6, 9], check=False), PATH, np.arange(3), "inconsistent"
            )
        first, again = (resident.solve([-1, 0, 1], pc="bilu0") for _ in range(2))
        assert any("diagonal is larger" in note for note in first.notes) and not again.notes
    assert_still_serves(client)


@pytest.mark.parametrize("method", ["bicgstab", "gmres", "cg"])
@pytest.mark.parametrize(("sides", "rtol"), [((2000,), 1e-11), ((12, 11, 10), 1e-13)])
def test_tight_tolerances_are_met(shared_daemon, method, sides, rtol):
    matrix = floating(poisson(*sides)) / 3
    x = np.random.default_rng(0).normal(size=matrix.shape[0])
    with shared_daemon(1).connect() as client, client.matrix(matrix, method=method, rtol=rtol) as resident:
        resident.set_null_space(constants=True)
        result = resident.solve(matrix @ x)
    assert_solution(result, x - x.mean(), rtol=1e-4)
    assert result.iterations < 150


def test_inconsistency_counts_against_the_tolerance(client):
    matrix = floating(poisson(9, 8))
    consistent = matrix @ np.random.default_rng(0).normal(size=72)
    with client.matrix(matrix, rtol=1e-6, method="cg", pc="jacobi") as resident:
        resident.set_null_space(constants=True)
        for share, reason in [(0.97e-6, "converged"), (1.03e-6, "inconsistent")]:
            b = consistent + share * np.linalg.norm(consistent) / np.sqrt(72)
            result = resident.solve(b, check=False)
            assert result.reason == reason
            assert (relative_residual(matrix, result.x, b) <= 1e-6) == result.converged


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_any_spanning_vectors_will_do_and_outlast_updates(client, precision):
    matrix = sp.block_diag([floating(poisson(5, 4)), floating(poisson(7)), floating(poisson(3, 3))], format="csr")
    islands = np.repeat(np.eye(3), [20, 7, 9], axis=0)
    b = np.random.default_rng(1).normal(size=36)
    with client.matrix(matrix, rtol=1e-11) as resident:
        resident.set_null_space((islands @ [[1e30, 1, 2], [0, 3, 2], [0, 0, 2]]).astype(precision), constants=True)
        for factor in (1, 4):
            resident.update(factor * matrix)
            assert_least_squares(resident.solve(b, check=False), factor * matrix, b, "inconsistent")
            assert_least_squares(resident.solve(matrix @ b), factor * matrix, matrix @ b, "converged")
        assert resident.solve(b, check=False).analyses == 1


def test_the_transposed_matrix_may_have_another_null_space(client):
    rng = np.random.default_rng(2)
    matrix, b = drifting(rng, 6, 5), rng.normal(size=30)
    with client.matrix(matrix, rtol=1e-11, max_iter=200) as resident:
        resident.set_null_space(constants=True)
        assert_least_squares(resident.solve(matrix @ b), matrix, matrix @ b, "converged")
        nearest = resident.solve(b, transpose=True, check=False)
        assert nearest.reason == "inconsistent"
        np.testing.assert_allclose(matrix.T @ nearest.x, b - b.mean(), atol=1e-8)
        for method in ("bicgstab", "gmres"):
            hopeless = resident.solve(b - b.mean(), method=method, check=False)
            assert not hopeless.converged
            assert any("may be inconsistent" in note for note in hopeless.notes)
        resident.set_null_space(np.linalg.svd(matrix.toarray())[0][:, -1], transpose=True)
        for transpose, solved in [(False, matrix), (True, matrix.T)]:
            assert_least_squares(resident.solve(b, transpose=transpose, check=False), solved, b, "inconsistent")
            assert_least_squares(resident.solve(solved @ b, transpose=transpose), solved, solved @ b, "converged")


@pytest.mark.parametrize("hermitian", [False, True])
def test_complex(client, hermitian):
    rng = np.random.default_rng(3)
    phases, b = np.exp(2j * rng.random(30)), rng.normal(size=30) + 1j * rng.normal(size=30)
    matrix = sp.csr_matrix(
        sp.diags(phases.conj() if hermitian else phases) @ floating(poisson(6, 5)) @ sp.diags(phases)
    )
    with client.matrix(matrix, rtol=1e-11) as resident:
        resident.set_null_space((2 + 1j) / phases)
        for transpose, solved in [(False, matrix), (True, matrix.T)]:
            assert_least_squares(resident.solve(b, transpose=transpose, check=False), solved, b, "inconsistent")
            assert_least_squares(resident.solve(solved @ b, transpose=transpose), solved, solved @ b, "converged")


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_vectors_that_are_not_null_are_named(client, scale):
    b = np.array([-1, 0, 1]) * scale
    with client.matrix(scale * PATH) as resident:
        resident.set_null_space(np.array([[1, 1], [1, 1], [1, 1.001]]))
        with pytest.raises(krylovd.InputError, match=r"vector 1 .* not a null vector of the matrix"):
            resident.solve(b)
        resident.set_null_space(constants=True)
        assert_solution(resident.solve(b), [-1, 0, 1])
        resident.update(scale * T)
        with pytest.raises(krylovd.InputError, match=r"constant vector .* not a null vector of the matrix"):
            resident.solve(b)
        resident.set_null_space()
        resident.set_null_space(constants=True, transpose=True)
        with pytest.raises(krylovd.InputError, match="not a null vector of the transposed matrix"):
            resident.solve(b)
        resident.set_null_space(transpose=True)
        result = resident.solve(scale * B)
        assert_solution(result, X)
        assert not any("diagonal" in note for note in result.notes)


def test_refused_vectors_change_nothing(client):
    with client.matrix(PATH) as resident:
        resident.set_null_space(constants=True)
        for vectors, message in [
            (np.array([[1, 1], [1, 1], [1, np.nan]]), "null vector 1 is not finite .* row 2"),
            (np.zeros(3), "null vector 0 is zero"),
            (np.ones((3, 257)), "up to 256 vectors"),
        ]:
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_null_space(vectors)
        assert resident.solve([1, 1, 1], check=False).reason == "inconsistent"
