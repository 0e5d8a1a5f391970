"""Complex systems, judged by NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import B, T, X, assert_solution, assert_still_serves, poisson, random_blocks

import krylovd

COMPLEX_T = sp.csr_matrix(T.toarray() + 1j * np.array([[1, 2, 0], [0, -1, 1], [0, 3, 2]]))
COMPLEX_X = X + 1j * B


def random_vector(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def with_phases(rng, matrix):
    matrix = matrix.astype(complex)
    matrix.data *= np.exp(2j * np.pi * rng.random(matrix.data.shape))
    return matrix


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("form", ["bsr", "column_major", "csr", "repeats"])
def test_every_format_solves_updates_and_transposes_without_conjugating(client, form, size):
    rng = np.random.default_rng(size)
    matrix = with_phases(rng, random_blocks(rng, 17, size))
    entries = matrix.tocoo()
    arrays = {
        "bsr": krylovd.bsr(matrix.indptr, matrix.indices, matrix.data, size),
        "column_major": krylovd.bsr(matrix.indptr, matrix.indices, matrix.data.swapaxes(1, 2), size, column_major=True),
        "csr": krylovd.csr(matrix.tocsr().indptr, matrix.tocsr().indices, matrix.tocsr().data),
        "repeats": krylovd.coo(
            17 * size, np.tile(entries.row, 2), np.tile(entries.col, 2), np.r_[entries.data - 1j, entries.nnz * [1j]]
        ),
    }[form]
    x = random_vector(rng, 17 * size, 2)
    with client.matrix(arrays, block_size=size, rtol=1e-11) as resident:
        for pc in ("vpbjacobi", "bilu0", "dilu"):
            for method in ("bicgstab", "gmres", "fgmres"):
                assert_solution(resident.solve(matrix @ x, method=method, pc=pc), x)
        assert_solution(resident.solve(matrix.T @ x, transpose=True), x)
        assert resident.solve(matrix @ x, guess=x).iterations == 0
        resident.update(2j * arrays.values)
        assert_solution(resident.solve(matrix @ x), x / 2j)
        assert_solution(resident.solve(matrix.T @ x, transpose=True), x / 2j)


@pytest.mark.parametrize("method", ["bicgstab", "gmres", "fgmres"])
def test_iterations_are_those_of_complex_arithmetic(client, method):
    """Four distinct eigenvalues take four steps. The real form has eight."""
    eigenvalues = np.tile([1 + 1j, 2 - 1j, -1 + 3j, 2j], 10)
    b = random_vector(np.random.default_rng(0), 40)
    result = client.solve(sp.diags(eigenvalues), b, method=method, pc="none")
    assert_solution(result, b / eigenvalues)
    assert result.iterations == 4
    assert client.solve(sp.diags(eigenvalues), b, method=method, pc="jacobi").iterations == 1


def test_cg_solves_a_hermitian_system(client):
    rng = np.random.default_rng(1)
    upper = with_phases(rng, sp.triu(poisson(9, 9), 1, format="csr"))
    matrix, x = upper + upper.conj().T + 4 * sp.eye(81), random_vector(rng, 81)
    assert_solution(client.solve(matrix, matrix @ x, method="cg", rtol=1e-11), x)


def test_single_precision_and_variable_blocks(client):
    b = (COMPLEX_T @ COMPLEX_X).astype(np.complex64)
    result = client.solve(COMPLEX_T.astype(np.complex64), b, pc="vpbjacobi", block_sizes=[3])
    assert (result.x.dtype, result.iterations) == (np.complex64, 1)
    assert_solution(result, COMPLEX_X)


def test_messages_count_complex_rows(client):
    b, broken = COMPLEX_T @ COMPLEX_X, COMPLEX_T.copy()
    with pytest.raises(krylovd.InputError, match=r"right-hand side .* row 2"):
        client.solve(COMPLEX_T, np.array([1, 1, complex(1, np.nan)]))
    broken[1, 2] = complex(0, np.inf)
    with pytest.raises(krylovd.InputError, match=r"row 1, column 2.* value 4"):
        client.solve(broken, b)
    singular = sp.csr_matrix(np.diag([1j, 1, 0]))
    for pc, place in [("jacobi", "row 2 "), ("bilu0", "row 2 "), ("vpbjacobi", r"block 2 \(rows 2 to 2\)")]:
        with pytest.raises(krylovd.PreconditionerError, match=place):
            client.solve(singular, b, pc=pc)
    with client.matrix(COMPLEX_T) as resident, client.matrix(T) as real:
        with pytest.raises(krylovd.InputError, match="needs 7 values, not 14"):
            resident.update(np.ones(14, complex))
        with pytest.raises(krylovd.InputError, match="both complex"):
            resident.solve(b, preconditioner_source=real)
    assert_still_serves(client)
