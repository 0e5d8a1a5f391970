"""Small linear systems with known solutions, and SciPy as the judge of any other."""

import re

import numpy as np
import scipy.sparse as sp
from harness import ROOT

T = sp.csr_matrix([[4.0, -1, 0], [-2, 4, -1], [0, -2, 4]])
B = np.array([2.0, 3, 8])
X = np.array([1.0, 2, 3])

# From the source's own list, so that no new one escapes the tests that go through them all.
PRECONDITIONERS = re.findall(r'X\("([\w-]+)", precond_\w+\)', (ROOT / "src/precond/options.h").read_text())


def poisson(*sides):
    """The finite-difference Laplacian on a grid of any dimension."""
    matrix = sp.csr_matrix((1, 1))
    for side in sides:
        matrix = sp.kronsum(matrix, sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side)), format="csr")
    return matrix


def diffusion(rng, sides, contrast, anisotropy=(1, 1, 1), anchor=1e-2):
    """Two-point fluxes in a closed box, between cells whose conductances vary by `contrast`. One cell leaks."""
    cells = np.arange(np.prod(sides)).reshape(sides[::-1]).T
    resistance = contrast ** rng.random(cells.size)
    matrix = sp.csr_matrix(([anchor], ([0], [0])), shape=(cells.size,) * 2)
    for axis, factor in zip(range(len(sides)), anisotropy, strict=False):
        low, high = np.delete(cells, -1, axis).ravel(), np.delete(cells, 0, axis).ravel()
        drop = sp.eye(cells.size, format="csr")[low] - sp.eye(cells.size, format="csr")[high]
        matrix += drop.T @ sp.diags(2 * factor / (resistance[low] + resistance[high])) @ drop
    return matrix.sorted_indices()


def relative_residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


def assert_solution(result, expected, rtol=1e-6):
    assert result.converged, result.reason
    np.testing.assert_allclose(result.x, expected, rtol=rtol, atol=rtol * np.abs(expected).max() * 1e-3)


def assert_still_serves(client):
    with client.matrix(T) as matrix:
        assert_solution(matrix.solve(B), X)


def random_blocks(rng, block_rows, size, symmetric=False):
    """A BSR matrix of random pattern that every method solves. Unless symmetric, its blocks need pivoting."""
    pattern = rng.random((block_rows, block_rows)) < rng.choice([1, 3, 8]) / block_rows
    pattern[rng.integers(block_rows)] |= rng.random(block_rows) < 0.7  # one long row, like a well's
    pattern |= np.eye(block_rows, dtype=bool)
    dense = np.kron(pattern, np.ones((size, size))) * rng.uniform(-1, 1, (block_rows * size,) * 2)
    if symmetric:
        dense += dense.T
    magnitudes = np.abs(dense)
    dense += np.diag(1 + 1.2 * np.maximum(magnitudes.sum(axis=0), magnitudes.sum(axis=1)))
    if not symmetric:
        dense = dense[np.concatenate([first + rng.permutation(size) for first in range(0, len(dense), size)])]
    return sp.bsr_matrix(dense, blocksize=(size, size))


def random_ranges(rng, block_rows, size, ranks):
    """Row ranges that end between blocks. Some may be empty."""
    return size * np.sort([0, *rng.integers(block_rows + 1, size=ranks - 1), block_rows])


def random_block_sizes(rng, rows, largest):
    sizes = []
    while sum(sizes) < rows:
        sizes.append(min(rng.integers(1, largest + 1), rows - sum(sizes)))
    return sizes


def endless():
    """A matrix, right-hand side and options whose solve makes steady progress, but would take hours."""
    options = {"method": "gmres", "restart": 4, "pc": "none", "rtol": 1e-14, "max_iter": 10**9}
    return poisson(20_000), np.ones(20_000), options
