"""Small linear systems with known solutions, and SciPy as the judge of any other."""

import numpy as np
import scipy.sparse as sp

T = sp.csr_matrix([[4.0, -1, 0], [-2, 4, -1], [0, -2, 4]])
B = np.array([2.0, 3, 8])
X = np.array([1.0, 2, 3])


def poisson(*sides):
    """The finite-difference Laplacian on a grid of any dimension."""
    matrix = sp.csr_matrix((1, 1))
    for side in sides:
        matrix = sp.kronsum(matrix, sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side)), format="csr")
    return matrix


def relative_residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


def assert_solution(result, expected, rtol=1e-6):
    assert result.converged, result.reason
    np.testing.assert_allclose(result.x, expected, rtol=rtol, atol=rtol * np.abs(expected).max() * 1e-3)


def assert_still_serves(client):
    assert_solution(client.solve(T, B), X)
