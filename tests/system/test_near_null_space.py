"""Coordinates, near null spaces and blocks that the client has not declared, on elastic bodies."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import B, T, X, assert_solution, poisson, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


def test_bad_coordinates_are_refused_and_change_nothing(client):
    faults = [
        (np.ones((2, 3)), "2 points for 3 rows"),
        (np.ones((6, 1)), "6 points for 3 rows"),
        (np.ones((3, 4)), r"shape \(points, 1 to 3\)"),
        (np.ones(3) * 1j, "must be real"),
        ([[0, 0], [1, 0], [2, np.nan]], "point 2 are not finite"),
    ]
    with client.matrix(T, coordinates=[[0, 1, 2]], pc="amg") as resident:
        for points, message in faults:
            with pytest.raises(krylovd.InputError, match=message):
                client.matrix(T, coordinates=points)
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_coordinates(points)
            assert_solution(resident.solve(B), X)
        for vectors, message in ([1, np.inf, 1], "not finite.* row 1"), (np.ones((3, 25)), "up to 24"):
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_near_null_space(vectors)
        resident.submit_near_null_space(np.ones(3)).result()
        assert_solution(resident.solve(B), X)
        resident.submit_coordinates(None).result()
        assert_solution(resident.solve(B), X)
    with pytest.raises(krylovd.InputError, match="row 0 shares its coordinates"):
        client.matrix(poisson(5, 4), coordinates=np.zeros((20, 2)))


@pytest.mark.parametrize("pc", ["fieldsplit", "schwarz"])
def test_nested(client, pc):
    a = sp.kron(poisson(9, 9), np.eye(3) + 0.1).tocsr()
    points = np.indices((9, 9)).reshape(2, -1).T
    with client.matrix(a, coordinates=points, fields=np.arange(243) % 3 // 2, pc=pc) as resident:
        assert relative_residual(a, resident.solve(np.ones(243)).x, np.ones(243)) < 1e-7
        resident.set_near_null_space(np.random.default_rng(0).random((243, 3)))
        assert relative_residual(a, resident.solve(np.ones(243)).x, np.ones(243)) < 1e-7
