"""Wells as a separate term, judged by NumPy on the dense A - B^T inv(D) C."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import B, T, X, assert_solution, assert_still_serves, poisson, random_blocks, relative_residual

import krylovd

ENDS = krylovd.Well([0, 2], [[1, 1]], [[1, 1]], [[1]])
B_WITH_WELL = np.array([-2.0, 3, 4])


def random_well(rng, cells, size, block_size):
    """Its D has a zero diagonal, where it has more than one unknown, and rows of any scale."""
    shape, scale = (size, len(cells) * block_size), 10.0 ** rng.integers(-9, 9, (size, 1))
    d = np.roll(np.eye(size), 1, axis=0) * (2 + shape[1]) + np.triu(rng.random((size, size)), 1) / size
    return krylovd.Well(
        cells, rng.normal(size=shape) / scale, rng.normal(size=shape) * scale, d * scale * (1 / scale.T)
    )


def with_wells(matrix, wells, block_size):
    dense = matrix.toarray()
    for well in wells:
        spread = np.kron(np.eye(len(dense) // block_size)[np.asarray(well.cells, int)], np.eye(block_size))
        dense -= (well.b @ spread).T @ np.linalg.solve(well.d, well.c @ spread)
    return dense


@pytest.mark.parametrize("method", ["bicgstab", "gmres", "fgmres"])
def test_a_well_across_ranks(client, method):
    with client.matrix(T, partition="rows", method=method) as resident:
        resident.set_wells([ENDS])
        assert_solution(resident.solve(B_WITH_WELL), X)
        resident.set_wells([])
        assert_solution(resident.solve(B), X)


@pytest.mark.parametrize("block_size", [1, 3])
def test_newton_steps_with_wells_that_change(client, block_size):
    rng = np.random.default_rng(block_size)
    matrix = random_blocks(rng, 60, block_size)
    layout = [
        ([3], 1),
        ([], 2),
        (rng.permutation(60)[:25], 4),
        ([7, 7, 8], 2),
        (rng.permutation(60)[:9], 13),
        ([3, 59], 3),
    ]
    with client.matrix(matrix, rtol=1e-11) as resident:
        for step, open_wells in enumerate([layout, layout, layout[::-1], layout[1:3]], 1):
            wells = [random_well(rng, cells, size, block_size) for cells, size in open_wells]
            resident.set_wells(wells)
            resident.update(step * matrix.data)
            dense, b = with_wells(step * matrix, wells, block_size), rng.normal(size=60 * block_size)
            for transpose, solved in [(False, dense), (True, dense.T)]:
                assert_solution(resident.solve(b, transpose=transpose), np.linalg.solve(solved, b))
                early = resident.solve(b, transpose=transpose, max_iter=1, check=False)
                assert early.relative_residual == pytest.approx(relative_residual(solved, early.x, b))
        assert early.analyses == 2


def test_cg_with_long_wells_that_are_streamed(client):
    matrix, rng = poisson(200, 200) + sp.eye(40_000), np.random.default_rng(0)
    u, x = rng.normal(size=(2, 40_000)) / 100, rng.normal(size=40_000)
    with client.matrix(matrix, method="cg", rtol=1e-12) as resident:
        resident.set_wells([krylovd.Well(np.arange(40_000), u, u, -np.eye(2))])
        assert_solution(resident.solve(matrix @ x + u.T @ (u @ x)), x)


def test_the_null_space_is_that_of_the_whole_operator(client):
    """A is regular, and a well that closes the ring makes the constants its null space."""
    matrix = sp.csr_matrix([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])
    with client.matrix(matrix) as resident:
        resident.set_null_space(constants=True)
        resident.set_wells([krylovd.Well([0, 2], [[1, 1]], [[1, 1]], [[2]])])
        assert_solution(resident.solve([-2, 0, 2]), [-1, 0, 1])
        resident.set_wells([ENDS])
        with pytest.raises(krylovd.InputError, match="not a null vector"):
            resident.solve([-2, 0, 2])


def test_refused_wells_change_nothing(client):
    ones = np.ones((2, 2))
    with client.matrix(T) as resident:
        resident.set_wells([ENDS])
        for well, message in [
            (krylovd.Well([0, 3], ones, ones, np.eye(2)), "perforation 1 of well 1 has cell 3, which is out of range"),
            (krylovd.Well([-1, 0], ones, ones, np.eye(2)), "perforation 0 of well 1 has cell -1"),
            (krylovd.Well([2, 2], ones, ones, ones), "D is singular in well 1"),
            (krylovd.Well([0, 1], ones * [1, np.nan], ones, np.eye(2)), "B is not finite .* perforation 1 of well 1"),
            (krylovd.Well([0, 1], ones, ones * [np.inf, 1], np.eye(2)), "C is not finite .* perforation 0 of well 1"),
            (krylovd.Well([0, 1], ones, ones, ones * np.nan), "D is not finite .* well 1"),
            (krylovd.Well([0, 1], ones, ones * 1e200, np.eye(2) * 1e-200), "overflows in well 1"),
            (krylovd.Well([0], np.ones((257, 1)), np.ones((257, 1)), np.eye(257)), "well 1 has 257 unknowns"),
        ]:
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_wells([ENDS, well])
            assert_solution(resident.solve(B_WITH_WELL), X)
    with client.matrix(T * 1j) as resident, pytest.raises(krylovd.InputError, match="real"):
        resident.set_wells([ENDS])
    assert_still_serves(client)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_include_the_wells(client, dtype):
    rng = np.random.default_rng(0)
    matrix = random_blocks(rng, 60, 3).astype(dtype)
    layout = [([3], 1), (rng.permutation(60)[:25], 4), ([7, 7, 8], 2), ([], 1), ([59], 3), ([30], 2)]
    wells = [random_well(rng, cells, size, 3) for cells, size in layout]
    x, c = rng.normal(size=(2, 180, 2)).astype(dtype)
    with client.matrix(matrix) as resident:
        for open_wells in (wells, wells[:1], []):
            resident.set_wells(open_wells)
            right = 2 * with_wells(matrix.astype(float), open_wells, 3) @ x - c
            product = resident.multiply(x, alpha=2, beta=-1, out=c.copy())
            np.testing.assert_allclose(product, right, atol=200 * np.finfo(dtype).eps * np.abs(right).max())
