"""Linear elasticity on grids of multilinear cells, in two or three dimensions."""

from functools import reduce
from itertools import product

import numpy as np
import scipy.sparse as sp


def cell_stiffness(edges, lam=0.577, mu=0.385):
    d, stiffness = len(edges), 0
    for point in product(0.5 + np.array([-1, 1]) / 12**0.5, repeat=d):
        factors = [
            [np.array([-1, 1]) / edges[i] if i == k else [1 - s, s] for i, s in enumerate(point)] for k in range(d)
        ]
        g = np.array([reduce(np.kron, along) for along in factors])
        pairs = np.einsum("ia,jb->aibj", g, g)
        stiffness += lam * pairs + mu * (pairs.swapaxes(1, 3) + np.einsum("ab,ij->aibj", g.T @ g, np.eye(d)))
    return stiffness.reshape(d * 2**d, -1) * np.prod(edges) / 2**d


def body(*nodes, modulus=None, edges=None):
    """The matrix of a free box, and its nodes' points. `modulus` is a function of the cells' first corners."""
    d, edges = len(nodes), np.array(edges or [1.0] * len(nodes))
    number, points = np.arange(np.prod(nodes)).reshape(nodes), np.indices(nodes).reshape(d, -1).T * edges
    corners = [
        number[tuple(slice(c, n - 1 + c) for c, n in zip(at, nodes, strict=True))].ravel()
        for at in product((0, 1), repeat=d)
    ]
    unknowns = (d * np.transpose(corners)[:, :, None] + np.arange(d)).reshape(len(corners[0]), -1)
    moduli = modulus(points[corners[0]]) if modulus else np.ones(len(unknowns))
    values = np.multiply.outer(moduli, cell_stiffness(edges)).ravel()
    side = unknowns.shape[1]
    return sp.csr_matrix((values, (np.repeat(unknowns, side, 1).ravel(), np.tile(unknowns, side).ravel()))), points


def clamp(a, fixed):
    """With the identity's rows and columns for these unknowns, and the pattern kept."""
    a, fixed = a.tocoo(), np.ravel(fixed)
    return sp.csr_matrix((np.where(fixed[a.row] | fixed[a.col], 1.0 * (a.row == a.col), a.data), (a.row, a.col)))


def wall(points):
    """The unknowns at x = 0."""
    return np.repeat(points[:, 0] == 0, points.shape[1])


def rigid_modes(points):
    d = points.shape[1]
    turns = [np.cross(axis, points) for axis in np.eye(3)] if d == 3 else [points[:, ::-1] * [-1, 1]]
    return np.transpose([np.tile(axis, len(points)) for axis in np.eye(d)] + [turn.ravel() for turn in turns])
