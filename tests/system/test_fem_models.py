"""krylovctl's finite-element models, against the same discretisations in NumPy."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from formats import read_petsc
from scipy.sparse.csgraph import reverse_cuthill_mckee


def uniform(seed, count):
    """The models' random numbers: Knuth's linear congruential generator."""
    states = itertools.accumulate(
        range(count), lambda state, _: (state * 6364136223846793005 + 1442695040888963407) % 2**64, initial=seed
    )
    return np.array([(state >> 11) / 2**53 for state in states][1:])


def generate(krylovctl, folder, *model):
    krylovctl("generate", *model, folder / "a", "--seed", 5)
    matrix, b = read_petsc(folder / "a")
    assert matrix.has_canonical_format and abs(matrix - matrix.T).max() == 0
    return matrix, b


@pytest.mark.parametrize("size", [(3, 3, 3), (3, 6, 3), (7, 6, 5)])
def test_tets_are_linear_elements(krylovctl, tmp_path, size):
    """The spectrum and the sorted diagonal do not depend on the numbering."""
    grid = np.indices(size[::-1]).reshape(3, -1)[::-1].T
    inner = ((grid > 0) & (grid < np.subtract(size, 1))).all(axis=1)
    points = grid.astype(float)
    points[inner] += 0.4 * uniform(5, 3 * inner.sum()).reshape(-1, 3) - 0.2
    expected = np.zeros((len(grid), len(grid)))
    for cube in np.flatnonzero((grid < np.subtract(size, 1)).all(axis=1)):
        for path in itertools.permutations((1, size[0], size[0] * size[1])):
            nodes = np.cumsum([cube, *path])
            vandermonde = np.column_stack([np.ones(4), points[nodes]])
            gradients = np.linalg.inv(vandermonde)[1:]
            expected[np.ix_(nodes, nodes)] += gradients.T @ gradients * abs(np.linalg.det(vandermonde)) / 6
    expected = expected[np.ix_(inner, inner)]
    matrix, b = generate(krylovctl, tmp_path, "tets", *size)
    assert matrix.nnz == np.count_nonzero(expected) and (b == 1).all()
    assert np.sort(matrix.diagonal()) == pytest.approx(np.sort(expected.diagonal()), rel=1e-12)
    assert np.linalg.eigvalsh(matrix.toarray()) == pytest.approx(np.linalg.eigvalsh(expected), rel=1e-11)


def test_tets_are_as_banded_as_scipy_makes_them(krylovctl, tmp_path):
    matrix, _ = generate(krylovctl, tmp_path, "tets", 20, 20, 20)
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    ours, theirs = (np.abs(np.subtract(*each.nonzero())).mean() for each in (matrix, matrix[order][:, order]))
    assert ours == pytest.approx(theirs, rel=0.05)


def brick_stiffness(nu=0.3):
    """The integral of B^T D B, in Voigt's notation."""
    d = np.diag([1, 1, 1, 0.5, 0.5, 0.5]) / (1 + nu)
    d[:3, :3] += nu / (1 + nu) / (1 - 2 * nu)
    stiffness = np.zeros((24, 24))
    for point in itertools.product((1 + np.polynomial.legendre.leggauss(3)[0]) / 2, repeat=3):
        weight = np.prod([8 / 18 if t == 0.5 else 5 / 18 for t in point])
        strain = np.zeros((6, 8, 3))
        for row, (i, j) in enumerate([(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]):
            for component, direction in {(i, j), (j, i)}:
                factors = [[-1, 1] if axis == direction else [1 - t, t] for axis, t in enumerate(point)]
                strain[row, :, component] = np.einsum("i,j,k", *factors).ravel()
        stiffness += weight * strain.reshape(6, 24).T @ d @ strain.reshape(6, 24)
    return stiffness


@pytest.mark.parametrize("size", [(2, 2, 2), (5, 4, 3)])
def test_elasticity_is_a_clamped_beam(krylovctl, tmp_path, size):
    unknowns = np.arange(3 * np.prod(size)).reshape(*size, 3)
    expected, brick, modulus = np.zeros((unknowns.size,) * 2), brick_stiffness(), 10 ** uniform(5, size[0])
    for x, y, z in np.ndindex(*np.subtract(size, 1)):
        rows = unknowns[x : x + 2, y : y + 2, z : z + 2].ravel()
        expected[np.ix_(rows, rows)] += modulus[x] * brick
    free = np.arange(unknowns.size) >= unknowns[0].size
    expected = expected * np.outer(free, free) + np.diag(~free)
    matrix, b = generate(krylovctl, tmp_path, "elasticity", *size)
    assert abs(matrix - sp.csr_matrix(expected)).max() < 1e-13
    assert b.tolist() == (free * np.tile([0, 0, -1], np.prod(size))).tolist()
