"""What becomes of the preconditioner after new values, and what the report says of it."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import poisson, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 3)

GRID = sp.csr_matrix(poisson(20, 20) + 2 * sp.eye(400))
RHS = np.random.default_rng(0).normal(size=400)
REBUILT, CURRENT, STALE = (False, False), (True, False), (True, True)


def drifted(spread):
    """GRID with its rows scaled by up to that factor, which only a rebuilt preconditioner undoes."""
    matrix = GRID.copy()
    matrix.data *= np.repeat(spread ** np.random.default_rng(1).random(400), np.diff(GRID.indptr))
    return matrix


def step(resident, matrix, expected, **options):
    if matrix is not None:
        resident.update(matrix)
    result = resident.solve(RHS, **options)
    assert result.converged
    assert (result.pc_reused, result.pc_stale) == expected
    if matrix is not None:
        assert relative_residual(matrix.T if options.get("transpose") else matrix, result.x, RHS) <= 1.001e-8
    return result


def test_rebuild_sets_up_once_for_each_set_of_values(client):
    with client.matrix(GRID) as resident:
        step(resident, None, REBUILT)
        step(resident, None, CURRENT)
        step(resident, drifted(100), REBUILT)
        with pytest.raises(krylovd.InputError):
            resident.update(GRID.data * np.nan)
        assert step(resident, None, CURRENT).analyses == 1


def test_keep_never_rebuilds_unless_the_preconditioner_is_another(client):
    with client.matrix(GRID, pc__update="keep") as resident:
        fresh = step(resident, None, REBUILT)
        for _ in range(2):
            assert step(resident, drifted(100), STALE).iterations > 2 * fresh.iterations
        assert step(resident, None, REBUILT, pc__update="rebuild").iterations <= fresh.iterations + 2
        assert step(resident, drifted(2), REBUILT, pc="jacobi").analyses == 2


def test_auto_keeps_while_iterations_hold_and_rebuilds_once_they_have_grown(client):
    with client.matrix(GRID, pc__update="auto", method="gmres") as resident:
        fresh = step(resident, None, REBUILT)
        for spread in (1.01, 1.02, 1.03):
            step(resident, drifted(spread), STALE)
        assert step(resident, drifted(4), STALE).iterations > 1.5 * fresh.iterations + 1
        step(resident, None, REBUILT)
        assert step(resident, drifted(4.01), STALE).analyses == 1


def test_auto_rebuilds_within_a_solve_that_the_old_preconditioner_would_lose(client):
    with client.matrix(GRID, pc__update="auto", max_iter=60, history=True) as resident:
        step(resident, None, REBUILT)
        resident.update(drifted(1e5))
        assert not resident.solve(RHS, pc__update="keep", check=False).converged
        step(resident, GRID, REBUILT, pc__update="rebuild")
        result = step(resident, drifted(1e5), REBUILT)
        assert any("rebuilt after" in note for note in result.notes)
        assert len(result.columns[0].history) == result.iterations + 1


def test_the_transposed_preconditioner_is_kept_apart(client):
    with client.matrix(GRID, pc__update="keep") as resident:
        step(resident, None, REBUILT)
        step(resident, drifted(2), REBUILT, transpose=True)
        step(resident, None, STALE)
        assert step(resident, None, CURRENT, transpose=True).analyses == 2


def test_a_failed_set_up_is_never_kept(client):
    with client.matrix(GRID, pc__update="keep") as resident:
        step(resident, None, REBUILT)
        resident.update(0 * GRID.data)
        with pytest.raises(krylovd.PreconditionerError):
            resident.solve(RHS, pc__update="rebuild")
        assert step(resident, drifted(2), REBUILT).analyses == 1


@pytest.mark.parametrize("update", ["rebuild", "auto"])
def test_cg_is_left_when_the_values_lose_their_symmetry(client, update):
    at_rest = sp.csr_matrix(poisson(72, 72) + sp.eye(72**2))
    moving = at_rest + 0.8 * (sp.triu(at_rest, 1) - sp.tril(at_rest, -1))
    b = np.ones(72**2)
    with client.matrix(at_rest, pc__update=update) as resident:
        first = resident.solve(b)
        resident.update(2 * at_rest)
        assert resident.solve(b).method == first.method == "cg"
        resident.update(moving)
        result = resident.solve(b, max_iter=50)
        assert result.method != "cg" and relative_residual(moving, result.x, b) <= 1e-8
