"""Dense algebra on the CPU that is too long for one call of a library: it must be right, and possible to cancel."""

import signal

import numpy as np
import pytest
import scipy.sparse as sp
from harness import wait_until
from systems import assert_still_serves, relative_residual

import krylovd

pytestmark = [pytest.mark.heavy, pytest.mark.ranks(2)]

ROWS = 1900


@pytest.fixture
def client(daemon):
    with daemon.connect() as connected:
        yield connected


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def frozen_factorisation(daemon):
    """The rank that factors, and its process for that, which now cannot end by itself."""
    ranks = daemon.rank_processes()
    child = wait_until(lambda: [c for rank in ranks for c in rank.children() if c.name() == "exe"], "a factorisation")[
        0
    ]
    child.suspend()
    return ranks.index(child.parent()), child


def test_factorisations_stop_on_whichever_rank_they_run(daemon, client):
    a, b, homes = random(ROWS, ROWS), random(ROWS), set()
    for matrix in [client.dense(a, device="cpu") for _ in range(2)]:
        request = matrix.submit_solve(b)
        home, child = frozen_factorisation(daemon)
        homes.add(home)
        request.cancel()
        with pytest.raises(krylovd.CancelledError):
            request.result()
        assert_still_serves(client)
        assert not child.is_running()
    assert homes == {0, 1}
    many = random(ROWS, 900)
    np.testing.assert_allclose(a @ matrix.solve(many).x, many, atol=1e-8)


def test_a_killed_factorisation_fails_its_request_alone(daemon, client):
    a = sp.csr_matrix(sp.diags([1.0, 0, 1], [-1, 0, 1], (ROWS, ROWS)))
    matrix, b = client.matrix(a, method="lu", device="cpu"), random(ROWS)
    request = matrix.submit_solve(b)
    frozen_factorisation(daemon)[1].kill()
    with pytest.raises(krylovd.OutOfMemoryError, match=f"factorisation of {ROWS} by {ROWS} has died"):
        request.result()
    assert relative_residual(a, matrix.solve(b).x, b) < 1e-12


def test_a_factorisation_outlasts_signals_that_are_meant_for_its_rank(daemon, client):
    """mpirun passes a signal on to each rank's whole process group."""
    a, b = random(ROWS, ROWS), random(ROWS)
    matrix = client.dense(a, device="cpu")
    request = matrix.submit_solve(b)
    child = frozen_factorisation(daemon)[1]
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGTERM):
        child.send_signal(number)
    child.resume()
    np.testing.assert_allclose(a @ request.result().x, b, atol=1e-8)


def test_least_squares_in_long_panels(client):
    """Two panels on one rank, whose columns lie apart."""
    a = (random(6600, 800) + 1j * random(800, 6600).T).astype(np.complex64)
    x = random(800, 160).astype(a.dtype)
    np.testing.assert_allclose(client.dense(a, device="cpu", ranks=1).lstsq(a @ x).x, x, atol=1e-4)


@pytest.mark.parametrize("transpose", [False, True])
def test_products_in_pieces(client, transpose):
    a, b, c = (random(*shape).astype(np.complex64) for shape in [(1501, 1403), (1403, 1455), (1501, 1455)])
    resident = client.dense(a.T if transpose else a, device="cpu", ranks=1)
    product = resident.multiply(b, alpha=2, beta=-1, out=c.copy(), transpose=transpose)
    np.testing.assert_allclose(product, 2 * a @ b - c, atol=2e-3)
