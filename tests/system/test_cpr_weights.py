"""The client's own weights for CPR, and what a report says of multigrid."""

import itertools

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import test_parallel_clients
from native import kd
from systems import B, T, assert_still_serves, poisson
from test_auto import two_phases
from test_models_in_groups import finish, submit
from test_parallel_clients import Group, one_error, solve_slices
from test_preconditioners import assert_applies, diagonal_blocks

import krylovd
from krylovd import _abi

pytestmark = pytest.mark.ranks(1, 3)

connect = test_parallel_clients.connect
CPR = {"pc": "cpr", "cpr__pressure_index": 0, "cpr__second_stage": "vpbjacobi", "pc__precision": "fp64"}


def cpr(dense, weights, transpose):
    """The preconditioner of a system so small that the cycle is an exact solve."""
    cells = len(weights)
    left = np.kron(np.eye(cells), [1, 1]) * weights.ravel()
    right = np.kron(np.eye(cells), [[1], [0]])
    if transpose:
        dense, left, right = dense.T, right.T, left.T
    first = right @ np.linalg.solve(left @ dense @ right, left)
    second = np.linalg.inv(diagonal_blocks(dense, range(0, 2 * cells + 1, 2)))
    inverse = first + second @ (np.eye(2 * cells) - dense @ first)
    return np.linalg.inv(inverse.T if transpose else inverse)


def test_the_pressure_equations_are_the_weighted_sums(client):
    rng, matrix = np.random.default_rng(0), two_phases(5)
    with client.matrix(matrix) as resident:
        found = resident.solve(np.ones(50), **CPR)
        for precision, transpose in itertools.product((np.float32, np.float64), (False, True)):
            weights = rng.uniform(0.5, 1, (25, 2)).astype(precision)
            resident.set_cpr_weights(weights)
            with pytest.raises(krylovd.NotFiniteError, match=r"weight is not finite .* row 49"):
                resident.set_cpr_weights([1] * 49 + [np.inf])
            expected = cpr(matrix.toarray(), weights, transpose)
            assert not assert_applies(resident, expected, rng, 1e-5, sides=[transpose], **CPR).pc_reused
            resident.update(matrix)
            assert_applies(resident, expected, rng, 1e-5, sides=[transpose], **CPR)
        resident.set_cpr_weights(None)
        assert resident.solve(np.ones(50), pc__update="keep", **CPR).pc_stale
        np.testing.assert_array_equal(resident.solve(np.ones(50), **CPR).x, found.x)


def test_unfit_weights_are_refused(client):
    for matrix, weights, message in [(T, [1, 1], "shape"), (T, [1j] * 3, "real"), (1j * T, B, "real matrix")]:
        with client.matrix(matrix) as resident, pytest.raises(krylovd.InputError, match=message):
            resident.set_cpr_weights(weights)
    assert_still_serves(client)


def test_each_member_brings_the_weights_of_its_rows(connect):
    matrix, cuts, group = sp.csr_matrix(two_phases(6)), [0, 30, 30, 72], Group(3)
    members = finish([group.join(connect(), k, matrix, cuts[k : k + 2], block_size=2).creation for k in range(3)])

    def set_weights(shares):
        call, desc = kd().kd_submit_cpr_weights, _abi.kd_cpr_weights_desc
        return [
            submit(call, desc, m, {"weights": w if len(w) else None}, count=len(w))
            for m, w in zip(members, shares, strict=True)
        ]

    weights = np.tile([1, 0.3], 36)
    assert "30 weights for 72 rows" in one_error(set_weights([weights[:30], [], []]))
    finish(set_weights(np.split(weights, cuts[1:-1])))
    x = np.concatenate(finish(solve_slices(members, matrix @ np.ones(72), cuts)))
    np.testing.assert_allclose(x, 1, rtol=1e-5)
    weights[71] = np.nan
    assert "row 71" in one_error(set_weights(np.split(weights, cuts[1:-1])))


def test_reports_describe_the_hierarchy(client):
    with client.matrix(poisson(40, 40)) as resident:
        amg, ilu = (resident.solve(np.ones(1600), pc=pc) for pc in ("amg", "bilu0"))
    assert amg.amg_levels > 1 and 1 < amg.amg_operator_complexity < 3 and amg.cpr_pressure_index == -1
    assert (ilu.amg_levels, ilu.amg_operator_complexity, ilu.cpr_pressure_index) == (0, 0, -1)


@pytest.mark.ranks(1)
def test_the_tool_takes_weights_and_reports_the_hierarchy(daemon, krylovctl, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", two_phases(30))
    command = ["solve", tmp_path / "a.mtx", "--block-size", 2, "--server", daemon.address]
    (tmp_path / "w.txt").write_text("1\r\n0.3\r\n" * 900)
    report = krylovctl.json(*command, "--cpr-weights", tmp_path / "w.txt")
    assert (report["pc"], report["cpr_pressure_index"]) == ("cpr", 0) and report["amg_operator_complexity"] > 1
    assert f"multigrid: {report['amg_levels']} levels" in krylovctl(*command, "--pc", "cpr").stdout
    assert "amg_levels" not in krylovctl.json(*command)
    (tmp_path / "w.txt").write_text("1\n" * 900)
    assert "1800 rows" in krylovctl(*command, "--cpr-weights", tmp_path / "w.txt", status=2).stderr
