"""Inputs that have broken other solvers."""

import contextlib

import numpy as np
import pytest
import scipy.sparse as sp
from systems import PRECONDITIONERS, B, T, X, assert_solution, assert_still_serves

import krylovd

GENERAL_METHODS = ("bicgstab", "gmres", "fgmres")
METHODS = (*GENERAL_METHODS, "cg")
SPLITS_OF_T = {1: [0, 3], 2: [0, 2, 3], 3: [0, 2, 2, 3], 4: [0, 0, 2, 2, 3]}


@contextlib.contextmanager
def fails(client, error, match):
    with pytest.raises(error, match=match):
        yield
    assert_still_serves(client)


def all_on_the_last_rank(rows, ranks):
    return [0] * ranks + [rows]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", ["split", "one block"])
def test_rank_with_no_rows(client, ranks, layout, method):
    matrix = (T + T.T) if method == "cg" else T
    placement = {"row_ranges": SPLITS_OF_T[ranks]} if layout == "split" else {"block_size": 3}
    with client.matrix(matrix, method=method, **placement) as resident:
        for pc in PRECONDITIONERS:
            assert_solution(resident.solve(matrix @ X, pc=pc), X)


@pytest.mark.parametrize("blocks", [{"block_size": 2}, {"block_sizes": [2, 2]}], ids=["fixed", "variable"])
def test_failure_on_one_rank_only(client, ranks, blocks):
    matrix = sp.csr_matrix([[2.0, 0, 0, 0], [0, 2, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]])
    with client.matrix(matrix, row_ranges=[0, *[2] * (ranks - 1), 4], **blocks) as resident:
        with fails(client, krylovd.PreconditionerError, r"block (row )?1\b"):
            resident.solve([2, 3, 3, 2], pc="vpbjacobi")
        assert_solution(resident.solve([2, 3, 3, 2], method="gmres", pc="none"), np.ones(4))


@pytest.mark.parametrize("pc", ["vpbjacobi", "bilu0", "dilu"])
@pytest.mark.parametrize(
    ("block", "x"),
    [(1e-12 * np.eye(4), np.ones(4)), (1e120 * np.eye(4), np.ones(4)), (np.array([[0.0, 1], [1, 0]]), [1, 2])],
    ids=["tiny", "huge", "exchange"],
)
def test_blocks_are_inverted_with_pivoting_at_any_scale(client, pc, block, x):
    result = client.solve(sp.csr_matrix(block), block @ x, block_size=len(block), pc=pc)
    assert_solution(result, x)
    assert (result.iterations, result.pc) == (1, pc)


def test_unsorted_rows(client):
    values = np.array([-1.0, 4, -1, 4, -2, 4, -2])
    with client.matrix(krylovd.csr([0, 2, 5, 7], [1, 0, 2, 1, 0, 2, 1], values), pc="bilu0") as resident:
        assert_solution(resident.solve(B), X)
        resident.update(2 * values)
        assert_solution(resident.solve(B), X / 2)


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_repeated_entries_add_up(client, form):
    columns, values = [0, 1, 0, 0, 1, 2, 1, 2], [1.5, -1, 2.5, -2, 4, -1, -2, 4]
    arrays = {
        "csr": krylovd.csr([0, 3, 6, 8], columns, values),
        "coo": krylovd.coo(3, [0, 0, 0, 1, 1, 1, 2, 2], columns, values),
    }
    with client.matrix(arrays[form]) as resident:
        assert_solution(resident.solve(B), X)
        resident.update([7, -1, -3, *values[3:]])
        assert_solution(resident.solve(B), X)


@pytest.mark.parametrize("base", [0, 1])
def test_diagonal_entry_missing_from_the_pattern(client, ranks, base):
    starts, columns = np.array([0, 2, 4, 6]), np.array([0, 2, 1, 2, 0, 1])
    arrays = krylovd.csr(starts + base, columns + base, [2, 1, 2, 1, 1, 1], index_base=base)
    assert_solution(client.solve(arrays, [5, 7, 3], pc="bilu0", row_ranges=all_on_the_last_rank(3, ranks)), X)
    with fails(client, krylovd.PreconditionerError, rf"row {2 + base}\b"):
        client.solve(arrays, [5, 7, 3], pc="jacobi")


@pytest.mark.parametrize("method", METHODS)
def test_zero_or_tiny_right_hand_side(client, method):
    matrix = (T + T.T) if method == "cg" else T
    with client.matrix(matrix, method=method) as resident:
        for guess in (None, X):
            zero = resident.solve(np.zeros(3), guess=guess)
            assert (zero.converged, zero.iterations, zero.relative_residual) == (True, 0, 0)
            assert not zero.x.any()
        assert_solution(resident.solve(1e-20 * (matrix @ X)), 1e-20 * X)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_right_hand_side_whose_square_leaves_the_range_of_doubles(client, scale):
    assert_solution(client.solve(T, scale * B), scale * X)


@pytest.mark.parametrize("method", METHODS)
def test_lucky_breakdown(client, method):
    exact_guess = client.solve(T, B, guess=X, method=method)
    assert_solution(exact_guess, X)
    assert exact_guess.iterations == 0
    identity = client.solve(sp.identity(3), B, method=method, pc="none")
    assert_solution(identity, B)
    assert identity.iterations == 1


@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_exact_factorisation_needs_one_iteration(client, ranks, method):
    result = client.solve(T, B, method=method, pc="bilu0", row_ranges=all_on_the_last_rank(3, ranks))
    assert_solution(result, X)
    assert result.iterations == 1


def test_false_convergence(client):
    matrix = sp.csr_matrix([[1e-12, 0, 0], [0, 2, 1], [0, 1, 2]])
    result = client.solve(matrix, [1, 1, 0], method="gmres", pc="jacobi")
    assert result.converged
    np.testing.assert_allclose(result.x, [1e12, 2 / 3, -1 / 3], rtol=1e-6)


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_nan_or_infinity_is_refused_with_its_position(client, poison, base):
    def matrix_of(values):
        return krylovd.csr(T.indptr + base, T.indices + base, values, index_base=base)

    values, vector = T.data.copy(), B.copy()
    values[5] = vector[2] = poison
    entry = rf"\b{5 + base}\b|\b{2 + base}\b\D+\b{1 + base}\b"  # by its position, or by its row and column
    with fails(client, krylovd.NotFiniteError, entry):
        client.matrix(matrix_of(values))
    with client.matrix(matrix_of(T.data)) as resident:
        with fails(client, krylovd.NotFiniteError, entry):
            resident.update(values)
        with fails(client, krylovd.NotFiniteError, rf"(?=.*right-hand side).*\b{2 + base}\b"):
            resident.solve(vector)
        with fails(client, krylovd.NotFiniteError, rf"(?=.*guess).*\b{2 + base}\b"):
            resident.solve(B, guess=vector)
        assert_solution(resident.solve(B), X)


def test_chow_patel_blows_up(client):
    matrix = sp.diags([-35.0, 1, 35], [-1, 0, 1], shape=(1000, 1000), format="csr")
    result = client.solve(matrix, matrix @ np.ones(1000), pc="chow-patel", rtol=1e-10)
    assert_solution(result, np.ones(1000))
    assert result.notes, "the fall-back must be stated"
    assert_still_serves(client)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6, 7, 8, 16, 33])
def test_any_block_size_in_both_layouts(client, ranks, size):
    block = np.eye(size) + 0.1 * np.triu(np.ones((size, size)), 1)
    blocks = T.data[:, None, None] * block
    b = sp.kron(T, block) @ np.ones(3 * size)
    for column_major, values in ((False, blocks), (True, blocks.transpose(0, 2, 1))):
        with client.matrix(krylovd.bsr(T.indptr, T.indices, values, size, column_major=column_major)) as resident:
            for pc in ("bilu0", "vpbjacobi"):
                assert_solution(resident.solve(b, pc=pc, rtol=1e-10), np.ones(3 * size))


def test_rows_that_do_not_fill_their_blocks_are_refused(client):
    with fails(client, krylovd.InputError, r"(?=.*\b7\b).*\b3\b"):
        client.matrix(sp.identity(7, format="csr"), block_size=3)


def test_stale_values(client):
    shifted = T + 2 * sp.identity(3, format="csr")
    with client.matrix(T, pc="bilu0") as resident:
        first = resident.solve(B)
        assert_solution(first, X)
        assert not first.pc_reused

        resident.update(shifted)
        kept = resident.solve([4, 7, 14], pc__update="keep")
        assert_solution(kept, X)
        assert kept.pc_reused and kept.pc_stale

        with fails(client, krylovd.InputError, r"(?=.*\b6\b).*\b7\b"):
            resident.update(T.data[:-1])
        rebuilt = resident.solve([4, 7, 14], pc__update="rebuild")
        assert_solution(rebuilt, X)
        assert not rebuilt.pc_reused and not rebuilt.pc_stale


@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_an_error_is_not_carried_over(client, method):
    with client.matrix(T, method=method, pc="none") as resident:
        limited = resident.solve(B, max_iter=1, check=False)
        assert (limited.converged, limited.reason, limited.iterations) == (False, "max_iterations", 1)
        assert limited.relative_residual == pytest.approx(np.linalg.norm(B - T @ limited.x) / np.linalg.norm(B))
        assert_solution(resident.solve(B), X)


def test_file_shorter_than_its_header_says(daemon, client, krylovctl, tmp_path):
    entries = [f"{row + 1} {column + 1} {value}\n" for row, column, value in zip(*sp.find(T), strict=True)]
    path = tmp_path / "short.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n3 3 7\n" + "".join(entries[:6]))
    complaint = krylovctl("solve", path, "--server", daemon.address, status=2).stderr
    assert f"{path}, line 8" in complaint
    assert_still_serves(client)


@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_each_column_has_its_own_result(client, method):
    result = client.solve(T, np.outer(B, [1, 0, 1e6]), method=method)
    assert [column.converged for column in result.columns] == [True] * 3
    assert [column.iterations > 0 for column in result.columns] == [True, False, True]
    np.testing.assert_allclose(result.x, np.outer(X, [1, 0, 1e6]), rtol=1e-6)


@pytest.mark.parametrize("block_size", [1, 3])
def test_transpose(client, block_size):
    with client.matrix(T, block_size=block_size) as resident:
        for pc in PRECONDITIONERS:
            assert_solution(resident.solve([0, 1, 10], transpose=True, pc=pc), X)
            assert_solution(resident.solve(B, pc=pc), X)
