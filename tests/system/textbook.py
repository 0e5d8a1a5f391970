"""Preconditioners as dense NumPy builds them, and the test that the daemon applies the same.

One step of GMRES from zero gives a multiple of inv(M) b.
"""

import itertools

import numpy as np
import scipy.linalg


def diagonal_blocks(dense, bounds):
    return scipy.linalg.block_diag(*(dense[first:end, first:end] for first, end in itertools.pairwise(bounds)))


def incomplete_lu(dense, size, diagonal_only, fill=0):
    count = len(dense) // size
    blocks = dense.reshape(count, size, count, size).transpose(0, 2, 1, 3).copy()
    level = np.where(blocks.any(axis=(2, 3)), 0, np.inf)
    for k in range(count if fill else 0):
        later = level[k + 1 :, k + 1 :]
        np.minimum(later, level[k + 1 :, k, None] + level[k, k + 1 :] + 1, out=later)
    stored = level <= fill
    changes = np.eye(count, dtype=bool) if diagonal_only else stored
    for i, k in zip(*np.nonzero(np.tril(stored, -1)), strict=True):
        blocks[i, k] = blocks[i, k] @ np.linalg.inv(blocks[k, k])
        for j in np.flatnonzero(changes[i] & stored[k] & (np.arange(count) > k)):
            blocks[i, j] -= blocks[i, k] @ blocks[k, j]
    factors = blocks.transpose(0, 2, 1, 3).reshape(dense.shape)
    lower = np.kron(np.tri(count, k=-1), np.ones((size, size))) * factors
    return (np.eye(len(dense)) + lower) @ (factors - lower)


def sine(x, y):
    """Of the angle between two vectors."""
    return np.linalg.norm(x - y * np.vdot(y, x) / np.vdot(y, y)) / np.linalg.norm(x)


def assert_applies(resident, expected, rng, tolerance=1e-11, sides=(False, True), **options):
    for transpose in sides:
        b = rng.standard_normal(len(expected))
        result = resident.solve(b, method="gmres", max_iter=1, transpose=transpose, check=False, **options)
        assert result.pc == options["pc"]
        assert result.kernels == options.get("kernels", "native")
        direction = np.linalg.solve(expected.T if transpose else expected, b)
        assert sine(result.x, direction) < tolerance, (transpose, options)
    return result
