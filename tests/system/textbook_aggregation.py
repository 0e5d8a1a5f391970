"""Smoothed aggregation in SciPy (Vaněk, Mandel and Brezina, 1996), for a positive definite matrix."""

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from textbook_amg import MAX_COARSE_ROWS, chebyshev, mis2, random_weights, row_sums


def spectral_radius(a, d, inverse, start):
    """The largest Ritz value of inv(D) A on ten Krylov vectors, with a margin of 8%, rounded up to 64ths."""
    basis = [inverse @ start]
    for _ in range(9):
        basis = [*np.linalg.qr(np.transpose(basis))[0].T]
        basis.append(inverse @ (a @ basis[-1]))
    v = np.transpose(basis)
    return np.ceil(64 * 1.08 * la.eigvalsh(v.T @ (a @ v), v.T @ (d @ v))[-1]) / 64


def strength(a, n, scale, threshold):
    """The norms of the scaled blocks that reach `threshold` times the largest of their row."""
    nodes = sp.kron(sp.eye(a.shape[0] // n), np.ones((n, 1)))
    norms = (nodes.T @ (sp.diags(scale) @ a @ sp.diags(scale)).power(2) @ nodes).sqrt().toarray()
    np.fill_diagonal(norms, 0)
    return norms * (norms >= threshold * norms.max(axis=1, keepdims=True))


def aggregate(strong):
    """Each node's aggregate, or -1. Around the roots, two layers of nodes each follow their strongest coupling."""
    roots = mis2(sp.csr_matrix(np.sign(strong)))
    number = np.where(roots, np.cumsum(roots) - 1, -1)
    for _ in range(2):
        pull = strong * (number >= 0)
        number = np.where((number < 0) & pull.any(axis=1), number[pull.argmax(axis=1)], number)
    return number


def tentative(aggregate_of_row, vectors):
    """T and the coarse vectors, by a QR factorisation in each aggregate. A dependent vector leaves zeros."""
    m, count = vectors.shape[1], aggregate_of_row.max() + 1
    t = np.zeros((len(vectors), count, m))
    for number in range(count):
        rows = aggregate_of_row == number
        ranks = [0] + [np.linalg.matrix_rank(vectors[rows, : v + 1], 1e-9) for v in range(m)]
        independent = np.flatnonzero(np.diff(ranks))
        q, r = np.linalg.qr(vectors[rows][:, independent])
        t[np.flatnonzero(rows)[:, None], number, independent] = q * np.sign(r.diagonal())
    t = sp.csr_matrix(t.reshape(len(vectors), -1))
    return t, t.T @ vectors


class Level:
    """A level, with n unknowns in a node, and all below it. With `structure`, it keeps that level's aggregates."""

    def __init__(self, a, n, vectors, threshold, structure=None):
        self.a, self.levels = a + sp.diags(1.0 * (a.diagonal() == 0)), [self]
        if a.shape[0] <= MAX_COARSE_ROWS:
            return
        a, diagonal = self.a, self.a.diagonal()
        coupled = row_sums(abs(a)) > 1.02 * diagonal
        self.decoupled = ~coupled / diagonal
        mask = sp.diags(1.0 * coupled)
        d = mask @ a.multiply(sp.kron(sp.eye(len(diagonal) // n), np.ones((n, n)))) @ mask
        blocks = (d + sp.diags(1.0 * ~coupled)).tobsr((n, n))
        blocks.data = np.linalg.inv(blocks.data)
        inverse, noise = mask @ blocks, (random_weights(len(diagonal)) - 0.5) * np.sqrt(diagonal)
        self.inverse = inverse / spectral_radius(a, d, inverse, noise)

        scale = coupled / np.sqrt(diagonal)
        self.number = structure.number if structure else aggregate(strength(a, n, scale, threshold))
        t, coarse_vectors = tentative(np.repeat(self.number, n), vectors * coupled[:, None])
        self.p = t - 1.4 * self.inverse @ a @ t
        galerkin = (self.p.T @ a @ self.p).tocsr()
        self.levels += Level(
            galerkin, vectors.shape[1], coarse_vectors, threshold, structure and structure.levels[1]
        ).levels

    def smooth(self, b, x, degree):
        """The decoupled unknowns are solved for exactly."""
        x = x + self.decoupled * (b - self.a @ x)
        return chebyshev(self.a, b, x, degree, 1 / 8 if degree > 1 else 1 / 3, self.inverse)

    def v_cycle(self, b, degree):
        if len(self.levels) == 1:
            return np.linalg.solve(self.a.toarray(), b)
        x = self.smooth(b, np.zeros_like(b), degree)
        x += self.p @ self.levels[1].v_cycle(self.p.T @ (b - self.a @ x), degree)
        return self.smooth(b, x, degree)
