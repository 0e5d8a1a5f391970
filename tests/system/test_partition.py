"""Graphs that are too large for PT-Scotch to get whole, and are contracted first."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import poisson, relative_residual

pytestmark = pytest.mark.ranks(2, 4)

SIDE = 48


def solve(client, a):
    b = np.ones(a.shape[0])
    result = client.solve(a, b, pc="bilu0", partition="graph")
    assert relative_residual(a, result.x, b) < 1e-8
    assert not result.notes
    return result


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_cube_is_cut_nearly_as_planes_would(client, shuffled):
    a = poisson(SIDE, SIDE, SIDE)
    order = np.random.default_rng(0).permutation(a.shape[0]) if shuffled else np.arange(a.shape[0])
    first, again = (solve(client, a[order][:, order]) for _ in range(2))
    # A half of a cube, and a quarter, each touch one face's worth of cells.
    assert first.halo_rows < 1.25 * SIDE**2
    assert np.array_equal(first.x, again.x)


def test_the_cut_follows_weak_couplings(client):
    """A bundle of long fibres, which a cut by its shape alone would sever."""
    side, length = 24, 200
    fibres = sp.kron(poisson(length), sp.eye(side**2)) + 1e-6 * sp.kron(sp.eye(length), poisson(side, side))
    result = solve(client, sp.csr_matrix(fibres))
    assert 0.9 * side * length < result.halo_rows < 1.5 * side * length


@pytest.mark.parametrize("shape", ["star", "no edges"])
def test_graphs_without_pairs_of_neighbours(client, shape):
    rows = 600_000
    a = sp.diags(np.linspace(1, 2, rows), format="csr")
    if shape == "star":
        spokes = sp.csr_matrix((np.full(rows - 1, 1e-6), (np.full(rows - 1, rows - 1), np.arange(rows - 1))), a.shape)
        a = a + spokes + spokes.T
    solve(client, a)
