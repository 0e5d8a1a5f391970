"""In Python, a failure cannot pass for a result."""

import pickle

import numpy as np
import pytest
from serving import remove_all_kept
from systems import B, T, X, assert_solution, poisson, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1)

A, RHS = poisson(12, 12), np.arange(144.0)
SHORT = {"method": "cg", "pc": "none", "max_iter": 2}


def opened(client):
    client.keep("a", A, **SHORT)
    return client.open("a")


ROUTES = {
    "one call": lambda client, **check: krylovd.solve(A, RHS, server=client.address, **SHORT, **check),
    "matrix": lambda client, **check: client.matrix(A, **SHORT).solve(RHS, **check),
    "shared": lambda client, **check: client.matrix(A, **SHORT).solve(RHS, out=client.shared_zeros(144), **check),
    "request": lambda client, **check: client.matrix(A, **SHORT).submit_solve(RHS, **check).result(),
    "kept": lambda client, **check: opened(client).solve(RHS, **check),
    "job": lambda client, **check: client.job(opened(client).detach_solve(RHS).id).result(**check),
}


@pytest.mark.parametrize("route", ROUTES)
def test_not_converging_raises_unless_unchecked(client, route):
    try:
        with pytest.raises(krylovd.NotConvergedError, match="max_iterations after 2 iterations of cg") as caught:
            ROUTES[route](client)
        remove_all_kept(client)
        result = ROUTES[route](client, check=False)
    finally:
        remove_all_kept(client)
    assert (result.converged, result.reason) == (False, "max_iterations")
    assert result.relative_residual == pytest.approx(relative_residual(A, result.x, RHS))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.result.reason) == (krylovd.NotConvergedError, str(caught.value), result.reason)
    np.testing.assert_array_equal(copy.result.x, result.x)


def test_an_operator_raises_too(client):
    nodes = np.arange(20)
    mesh = krylovd.lagrange_basis(1, 2, 2), np.column_stack([nodes[:-1], nodes[1:]]), nodes[:, None]
    with client.operator(*mesh, diffusion=1, dirichlet=[0], **SHORT) as operator:
        with pytest.raises(krylovd.NotConvergedError):
            operator.solve(nodes)
        assert operator.solve(nodes, check=False).reason == "max_iterations"


def test_one_column_is_enough_and_is_named(client):
    with pytest.raises(krylovd.NotConvergedError, match="1 of 3 columns; column 1: max_iterations") as caught:
        client.solve(A, np.outer(RHS, [0, 1, 0]), **SHORT)
    assert [column.converged for column in caught.value.result.columns] == [True, False, True]


def test_a_dropped_solve_that_does_not_converge_is_seen(client):
    with client.matrix(A, **SHORT) as short, client.matrix(T) as other:
        short.submit_solve(RHS, out=np.zeros(144), check=False)
        assert_solution(other.solve(B), X)
        with pytest.raises(krylovd.NotConvergedError, match="earlier request"):
            short.submit_solve(RHS, out=np.zeros(144))
            other.solve(B)
        assert_solution(other.solve(B), X)


def test_closing_raises_what_no_later_call_could(daemon):
    with pytest.raises(krylovd.NotConvergedError, match="earlier request"), daemon.connect() as client:
        client.matrix(A, **SHORT).submit_solve(RHS, out=np.zeros(144)).wait()
    with pytest.raises(krylovd.InputError, match="closed"):
        client.status()
