"""Classical AMG in SciPy, from its definitions, for a matrix with a positive diagonal."""

import numpy as np
import scipy.sparse as sp

MAX_COARSE_ROWS = 96


def row_sums(matrix):
    return matrix @ np.ones(matrix.shape[1])


def inverse_diagonal(numbers):
    return sp.diags(np.divide(1, numbers, out=np.zeros(len(numbers)), where=numbers != 0))


def strength(a, threshold):
    """i depends on j if -a_ij >= threshold * max_k(-a_ik), unless the diagonal dominates row i tenfold."""
    couplings = (-a).maximum(0).tocoo()
    largest = couplings.max(axis=1).toarray().ravel()
    coupled = row_sums(couplings) > 0.1 * a.diagonal()
    strong = (couplings.data >= threshold * largest[couplings.row]) & coupled[couplings.row]
    return sp.csr_matrix((np.ones(strong.sum()), (couplings.row[strong], couplings.col[strong])), a.shape)


def random_weights(count):
    """The daemon's hash of each row's number, in [0, 1)."""
    bits = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return ((bits ^ bits >> np.uint64(29)) >> np.uint64(32)) / 2**32


def pmis(strong):
    """The C-points (De Sterck, Yang and Heys, 2006). A point that depends on no other starts as an F-point."""
    weights = row_sums(strong.T) + random_weights(strong.shape[0])
    neighbours = (strong + strong.T).sign()
    coarse, undecided = np.zeros(len(weights), bool), row_sums(strong) > 0
    while undecided.any():
        rivals = (neighbours @ sp.diags(weights * undecided)).max(axis=1).toarray().ravel()
        coarse |= undecided & (weights > rivals)
        undecided &= ~coarse & (strong @ coarse == 0)
    return coarse


def mis2(strong):
    """Aggressive coarsening (Bell, Dalton and Olson, 2012), over the points that each depends on within two steps."""
    weights = 1 + row_sums(strong.T) + random_weights(strong.shape[0])
    nearby = (strong + strong @ strong).sign()
    coarse, undecided = np.zeros(len(weights), bool), row_sums(strong) > 0
    while undecided.any():
        rivals = (nearby @ sp.diags(weights * undecided)).max(axis=1).toarray().ravel()
        covered = nearby @ coarse > 0
        coarse |= undecided & ~covered & (weights >= rivals)
        undecided &= ~coarse & ~covered
    return coarse


def extended_e(a, strong, coarse):
    """P, in the matrix-product form of Li, Sjögreen and Yang (2021), with no row sum above 1:

    W = -inv(D_gamma + D_tau) (A_FF inv(D_lambda) + I) A_FC, over the strong entries, where lambda = beta + mu.
    """
    on_fine, on_coarse = sp.diags(1.0 * ~coarse), sp.diags(1.0 * coarse)
    a_strong = on_fine @ a.minimum(0).multiply(strong)
    a_ff, a_fc = a_strong @ on_fine, a_strong @ on_coarse
    mu = inverse_diagonal(strong @ ~coarse) @ row_sums(a_ff)
    through_fine = a_ff @ inverse_diagonal(row_sums(a_fc) + mu)
    numerators = -(through_fine @ a_fc + a_fc)
    gamma, tau = row_sums(a - a_strong), through_fine @ mu
    w = inverse_diagonal(np.maximum(gamma + tau, row_sums(numerators))) @ numerators
    return (w + on_coarse).tocsr()[:, coarse]


def largest_weights(p, count):
    """The pattern of each row's `count` largest weights, down to a tenth of the first."""
    pattern = p.copy()
    for row in np.split(pattern.data, p.indptr[1:-1]):
        row[:] = (np.argsort(np.argsort(-row)) < count) & (row >= 0.1 * row.max(initial=0))
    return pattern


def chebyshev(a, b, x, degree, lowest, inverse=None):
    """Chebyshev iteration for the eigenvalues of inv(D) A in [lowest, 1]. By default D has the rows' 1-norms."""
    inverse = inverse_diagonal(row_sums(abs(a))) if inverse is None else inverse
    centre, radius = (1 + lowest) / 2, (1 - lowest) / 2
    rho, step = radius / centre, inverse @ (b - a @ x) / centre
    for _ in range(degree - 1):
        x = x + step
        previous, rho = rho, 1 / (2 * centre / radius - rho)
        step = rho * previous * step + 2 * rho / radius * (inverse @ (b - a @ x))
    return x + step


class Level:
    """A level and all below it. With `structure`, it keeps that level's strong entries, C-points and pattern of P."""

    def __init__(self, a, threshold, weights, structure=None, coarsen=pmis):
        self.a, self.levels = a, [self]
        self.is_aggressive = structure.is_aggressive if structure else coarsen is mis2
        if a.shape[0] <= MAX_COARSE_ROWS:
            return
        self.strong = structure.strong if structure else strength(a, threshold)
        self.coarse = structure.coarse if structure else coarsen(self.strong)
        full = extended_e(a, self.strong, self.coarse)
        self.pattern = structure.pattern if structure else largest_weights(full, weights)
        kept = full.multiply(self.pattern)
        self.p = sp.diags(row_sums(full)) @ inverse_diagonal(row_sums(kept)) @ kept
        galerkin = (self.p.T @ a @ self.p).tocsr()
        self.levels += Level(galerkin, threshold, weights, structure and structure.levels[1]).levels

    def v_cycle(self, b, degree, lowest=None):
        if len(self.levels) == 1:
            return np.linalg.solve(self.a.toarray(), b)
        lowest = lowest or (0.2 if self.is_aggressive and degree == 1 else 1 / 3)
        x = chebyshev(self.a, b, np.zeros_like(b), degree, lowest)
        x += self.p @ self.levels[1].v_cycle(self.p.T @ (b - self.a @ x), degree, lowest)
        return chebyshev(self.a, b, x, degree, lowest)
