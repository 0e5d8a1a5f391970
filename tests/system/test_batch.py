"""Right-hand sides that are solved together: each ends as it would alone, to the bit."""

import numpy as np
import pytest
import scipy.sparse as sp
from harness import SpreadClient
from systems import diffusion, endless, poisson, random_blocks, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


def varied_columns(rng, matrix, count):
    """They need different numbers of iterations, and have different sizes. The second is zero."""
    b = rng.standard_normal((matrix.shape[0], count)) * 10.0 ** rng.integers(-30, 30, count)
    b = b.astype(matrix.dtype)
    b[:, 1] = 0
    b[:, 2] = matrix @ np.ones(matrix.shape[0])
    return b


def outcomes(result):
    return [(column.reason, column.iterations, column.residual_norm, list(column.history)) for column in result.columns]


def solve_both_ways(resident, b, batch=16, **options):
    """Checks that a batch has run, and has changed nothing."""
    resident.solve(b, batch=1, check=False, **options | {"max_iter": 1})  # the set-up has its own peak of memory
    alone, together, alone_again = (
        resident.solve(b, batch=k, history=True, check=False, **options) for k in (1, batch, 1)
    )
    # The peak includes other tests' matrices, which may be released in between.
    assert together.device_bytes > min(alone.device_bytes, alone_again.device_bytes)
    assert outcomes(together) == outcomes(alone)
    np.testing.assert_array_equal(together.x, alone.x)
    return together


def assert_solves(matrix, result, b):
    assert result.converged
    for x, column in zip(result.x.T, b.T, strict=True):
        assert relative_residual(matrix, x, column) <= 1e-8 if column.any() else not x.any()


@pytest.mark.parametrize(
    "options",
    [
        {"pc": "amg"},
        {"pc": "amg", "amg__coarsening": "aggregation"},
        {"method": "gmres", "pc": "amg", "amg__smoother": "bilu0"},
        {"method": "cg", "pc": "amg", "amg__sweeps": 2},
        {"method": "cg", "pc": "jacobi", "norm": 1},
        {"method": "bicgstab", "pc": "bilu0", "ilu__overlap": 1},
        {"method": "bicgstab", "pc": "eisenstat"},
        {"method": "gmres", "restart": 4, "pc": "bilu0", "ilu__schedule": "levels", "pc__precision": "fp32"},
        {"method": "fgmres", "pc": "cpr", "cpr__second_stage__method": "gmres", "cpr__second_stage__max_iter": 2},
    ],
    ids=str,
)
def test_each_solver_gives_the_bits_of_single_solves(client, options):
    rng = np.random.default_rng(1)
    matrix = diffusion(rng, (7, 6, 5), 10, anchor=1)
    b = varied_columns(rng, matrix, 6)
    with client.matrix(matrix) as resident:
        result = solve_both_ways(resident, b, **options)
    assert_solves(matrix, result, b)


@pytest.mark.parametrize(("pc", "factor", "batch"), [("cpr", 1, 16), ("bilu0", 1 + 2j, 7)])
def test_blocks_in_several_batches_from_a_guess(client, pc, factor, batch):
    rng = np.random.default_rng(2)
    matrix = factor * random_blocks(rng, 40, 3, symmetric=True)
    b = varied_columns(rng, matrix, 19)
    with client.matrix(matrix) as resident:
        result = solve_both_ways(resident, b, batch, pc=pc, guess=b / 7, transpose=True)
    assert_solves(matrix.T, result, b)


def test_wells_and_a_null_space_stay_with_each_column(client):
    rng = np.random.default_rng(3)
    matrix = diffusion(rng, (12, 11), 10, anchor=0)
    b = rng.standard_normal((132, 5))
    b[:, 1:] -= b[:, 1:].mean(axis=0)
    with client.matrix(matrix) as resident:
        resident.set_null_space(constants=True)
        result = solve_both_ways(resident, b, method="cg", pc="amg")
    assert [column.reason for column in result.columns] == ["inconsistent"] + ["converged"] * 4
    with client.matrix(matrix) as resident:
        resident.set_wells([krylovd.Well([0, 131], [[1, 1]], [[1, 1]], [[-1]])])
        result = solve_both_ways(resident, b, method="bicgstab", pc="bilu0")
    ends = np.eye(132)[0] + np.eye(132)[131]
    assert_solves(matrix.toarray() + np.outer(ends, ends), result, b)


def easy_and_hard():
    """CG solves for all but column 2 of b, which alone reaches the matrix's indefinite part."""
    hard = poisson(30) - 1.1 * sp.eye(30)
    matrix = sp.block_diag([poisson(6, 6), hard], format="csr")
    b = np.random.default_rng(4).standard_normal((66, 5))
    b[36:, [0, 1, 3, 4]] = 0
    return matrix, b


def test_a_failure_stays_with_its_column(client):
    matrix, b = easy_and_hard()
    with client.matrix(matrix) as resident:
        result = solve_both_ways(resident, b, method="cg", pc="jacobi")
        assert [column.converged for column in result.columns] == [True, True, False, True, True]
        result = solve_both_ways(resident, b, pc="jacobi", max_iter=3)
        assert {(column.reason, column.iterations) for column in result.columns} == {("max_iterations", 3)}


def test_a_column_that_fails_goes_on_alone(client):
    matrix, b = easy_and_hard()
    with client.matrix(matrix) as resident:
        alone = resident.solve(b[:, :3], pc="jacobi", batch=1, history=True)
    with client.matrix(matrix) as resident:
        result = resident.solve(b, pc="jacobi", batch=16, history=True)
    assert_solves(matrix, result, b)
    assert any("method=cg pc=jacobi ended with indefinite" in note for note in result.notes)
    assert outcomes(result)[:3] == outcomes(alone)


def test_a_kept_preconditioner_is_rebuilt_for_the_columns_that_need_it(client):
    rng = np.random.default_rng(5)
    first, second = diffusion(rng, (14, 14), 1, anchor=1), diffusion(rng, (14, 14), 1e6, anchor=1)
    b = varied_columns(rng, second, 5)
    with client.matrix(first, method="cg", pc="amg", pc__update="auto", batch=16) as resident:
        resident.solve(b)
        resident.update(second)
        result = resident.solve(b)
    assert_solves(second, result, b)
    assert any("was rebuilt" in note for note in result.notes)


@pytest.mark.usefixtures("with_mumps")
def test_a_batch_may_follow_a_factorisation(client):
    matrix = poisson(12, 12)
    b = varied_columns(np.random.default_rng(7), matrix, 4)
    with client.matrix(matrix, batch=16) as resident:
        resident.solve(b[:, 0])
        resident.solve(b[:, 0], pc="direct")
        result = resident.solve(b)
    assert_solves(matrix, result, b)
    assert result.pc == "bilu0"


def test_a_dump_has_the_last_column(client):
    b = np.random.default_rng(8).standard_normal((36, 3))
    with client.matrix(poisson(6, 6), method="cg", pc="bilu0", batch=16) as resident:
        resident.solve(b)
        np.testing.assert_array_equal(resident.dump().b, b[:, -1])


def test_bad_input_names_its_column(client):
    b = np.ones((36, 5))
    with client.matrix(poisson(6, 6), method="cg", pc="bilu0", batch=16) as resident:
        b[7, 3] = np.nan
        with pytest.raises(krylovd.InputError, match="row 7 of column 3"):
            resident.solve(b)
        assert_solves(poisson(6, 6), resident.solve(b[:, :3]), b[:, :3])


def test_a_deadline_ends_a_batch(client):
    matrix, b, options = endless()
    with client.matrix(matrix) as resident:
        with pytest.raises(krylovd.DeadlineError):
            resident.solve(np.outer(b, [1, 2, 3]), batch=16, deadline=0.1, **options)
        assert resident.solve(np.outer(b, [1, 2, 3]), batch=16, method="cg", pc="amg", rtol=1e-3).converged


@pytest.mark.ranks(1)
def test_a_limit_on_memory_makes_the_batch_smaller(start_daemon, client, device):
    matrix = poisson(50, 50)
    b = varied_columns(np.random.default_rng(6), matrix, 16)
    options = {"method": "gmres", "restart": 100, "pc": "amg"}
    with client.matrix(matrix) as resident:
        whole = resident.solve(b, batch=16, **options)
    limited = start_daemon(1, arguments=[f"--user-{'host' if device == 'cpu' else 'device'}-memory=20M"])
    with SpreadClient(limited) as other, other.matrix(matrix) as resident:
        smaller = solve_both_ways(resident, b, **options)
    assert smaller.device_bytes < 20 << 20 < whole.device_bytes
    np.testing.assert_array_equal(smaller.x, whole.x)
