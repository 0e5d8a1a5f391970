"""Each preconditioner is the operator M that its name promises, as textbook NumPy builds it.

A wrong one usually still converges, only slower.
"""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from systems import random_block_sizes, random_blocks, random_ranges
from textbook import assert_applies, diagonal_blocks, incomplete_lu

TOLERANCES = {"fp64": 1e-11, "fp32": 1e-5}


def split_pivots(dense, size):
    """The pivot blocks of a complete block elimination."""
    while len(dense):
        pivot = dense[:size, :size]
        yield pivot
        dense = dense[size:, size:] - dense[size:, :size] @ np.linalg.solve(pivot, dense[:size, size:])


class Case:
    def __init__(self, ranks, size, symmetric=False):
        self.rng = np.random.default_rng([ranks, size])
        self.size = size
        self.matrix = random_blocks(self.rng, 70, size, symmetric)
        self.ranges = random_ranges(self.rng, 70, size, ranks)

    def factors(self, diagonal_only=False):
        return incomplete_lu(diagonal_blocks(self.matrix.toarray(), self.ranges), self.size, diagonal_only)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6, 7, 8, 9])
@pytest.mark.parametrize("pc", ["bilu0", "dilu"])
def test_incomplete_factors_of_each_ranks_rows(client, ranks, pc, size):
    case = Case(ranks, size)
    expected = case.factors(diagonal_only=pc == "dilu")
    with client.matrix(case.matrix, row_ranges=case.ranges) as resident:
        for schedule, (precision, tolerance) in itertools.product(("levels", "dataflow"), TOLERANCES.items()):
            assert_applies(
                resident, expected, case.rng, tolerance, pc=pc, ilu__schedule=schedule, pc__precision=precision
            )


@pytest.mark.ranks(1)
@pytest.mark.parametrize("pc", ["bilu0", "dilu"])
def test_short_rows_below_a_dense_one(client, pc):
    rng = np.random.default_rng(1)
    dense = np.triu(np.tril(rng.uniform(0.5, 1, (200, 200)), 1), -1) + 4 * np.eye(200)
    dense[0, 1:], dense[1:, 0] = rng.uniform(0.1, 0.2, (2, 199))
    with client.matrix(sp.csr_matrix(dense), pc__precision="fp64") as resident:
        assert_applies(resident, incomplete_lu(dense, 1, pc == "dilu"), rng, pc=pc)


@pytest.mark.ranks(1)
@pytest.mark.parametrize("size", [1, 3, 8])
def test_eisenstat_takes_the_steps_of_bicgstab_on_the_split_system(client, ranks, size):
    case = Case(ranks, size)
    a, b = case.matrix.toarray(), case.rng.standard_normal(70 * size)
    strictly_lower = np.kron(np.tri(70, k=-1), np.ones((size, size))) * a
    dilu = case.factors(diagonal_only=True)
    left = strictly_lower + scipy.linalg.block_diag(*split_pivots(dilu, size))
    right = np.linalg.solve(left, dilu)
    split, r = np.linalg.solve(left, a) @ np.linalg.inv(right), np.linalg.solve(left, b)
    alpha = (r @ r) / (r @ split @ r)
    s = r - alpha * split @ r
    omega = (s @ split @ s) / np.linalg.norm(split @ s) ** 2
    with client.matrix(case.matrix, pc="eisenstat", method="bicgstab") as resident:
        first = resident.solve(b, max_iter=1, check=False)
        assert not first.notes
        np.testing.assert_allclose(right @ first.x, alpha * r + omega * s, atol=1e-11 * np.linalg.norm(r))
        assert np.linalg.norm(b - a @ resident.solve(b, rtol=1e-12).x) <= 1.01e-12 * np.linalg.norm(b)

        # Kept factors no longer hold the operator's L and U, so the trick would solve the old system.
        resident.update(1.1 * case.matrix)
        kept = resident.solve(b, pc__update="keep")
        assert "ran as dilu" in kept.notes[0]
        assert np.linalg.norm(b - 1.1 * a @ kept.x) <= 1.01e-8 * np.linalg.norm(b)


@pytest.mark.parametrize("size", [1, 3])
def test_chow_patel_sweeps_reach_the_exact_factors(client, ranks, size):
    case = Case(ranks, size)
    with client.matrix(case.matrix, row_ranges=case.ranges, pc__precision="fp64") as resident:
        assert_applies(resident, case.factors(), case.rng, pc="chow-patel", ilu__sweeps=30)


@pytest.mark.parametrize("size", [1, 3])
def test_subdomains_span_from_exact_factors_to_block_jacobi(client, ranks, size):
    case = Case(ranks, size)
    with client.matrix(case.matrix, row_ranges=case.ranges, pc__precision="fp64") as resident:
        assert_applies(resident, case.factors(), case.rng, pc="subdomain-ilu", ilu__subdomain_rows=70)
        point_blocks = diagonal_blocks(case.matrix.toarray(), range(0, 70 * size + 1, size))
        assert_applies(resident, point_blocks, case.rng, pc="subdomain-ilu", ilu__subdomain_rows=1)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_vendor_factors(client, ranks, size):
    case = Case(ranks, size, symmetric=True)  # the vendor's factorisation does not pivot
    case.matrix = sp.bsr_matrix(sp.diags(case.rng.uniform(1, 2, 70 * size)) @ case.matrix, blocksize=(size, size))
    with client.matrix(case.matrix, row_ranges=case.ranges) as resident:
        assert_applies(resident, case.factors(), case.rng, pc="bilu0", kernels="vendor")


@pytest.mark.parametrize("size", [1, 3])
def test_factors_of_a_separate_matrix(client, ranks, size):
    case = Case(ranks, size)
    operator = case.matrix + random_blocks(case.rng, 70, size)
    with (
        client.matrix(operator, row_ranges=case.ranges, pc__precision="fp64") as resident,
        client.matrix(case.matrix, row_ranges=case.ranges) as source,
    ):
        assert_applies(resident, case.factors(), case.rng, pc="bilu0", preconditioner_source=source)


def test_point_jacobi(client, ranks):
    case = Case(ranks, 3, symmetric=True)
    with client.matrix(case.matrix, pc__precision="fp64") as resident:
        assert_applies(resident, np.diag(case.matrix.diagonal()), case.rng, pc="jacobi")


@pytest.mark.parametrize("size", [2, 3, 8])
def test_point_block_jacobi(client, ranks, size):
    case = Case(ranks, size)
    expected = diagonal_blocks(case.matrix.toarray(), range(0, 70 * size + 1, size))
    with client.matrix(case.matrix, pc__precision="fp64") as resident:
        assert_applies(resident, expected, case.rng, pc="vpbjacobi")


@pytest.mark.parametrize("partition", ["graph", "rows"])
@pytest.mark.parametrize("largest", [3, 12, 64])
def test_variable_blocks_are_never_split(client, ranks, largest, partition):
    rng = np.random.default_rng([ranks, largest])
    matrix = random_blocks(rng, 300, 1).tocsr()
    sizes = [largest, *random_block_sizes(rng, 300 - largest, largest)]
    with client.matrix(matrix, block_sizes=sizes, partition=partition) as resident:
        for precision, tolerance in TOLERANCES.items():
            expected = diagonal_blocks(matrix.toarray(), np.cumsum([0, *sizes]))
            assert_applies(resident, expected, rng, tolerance, pc="vpbjacobi", pc__precision=precision)
            matrix.data *= rng.uniform(0.9, 1.1, matrix.nnz)
            resident.update(matrix)


def test_variable_blocks_are_found_from_the_pattern(client):
    rng = np.random.default_rng(0)
    sizes = random_block_sizes(rng, 200, 6)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    dense = (abs(owner[:, None] - owner) <= 1) * rng.uniform(0.1, 1, (200, 200)) + 20 * np.eye(200)
    with client.matrix(sp.csr_matrix(dense), pc__precision="fp64") as resident:
        assert_applies(resident, diagonal_blocks(dense, np.cumsum([0, *sizes])), rng, pc="vpbjacobi")


@pytest.mark.ranks(2)
def test_a_lone_block_across_two_ranges_of_rows_is_found(client):
    dense = np.diag(np.arange(2.0, 42))
    dense[19, 20] = dense[20, 19] = 5
    with client.matrix(sp.csr_matrix(dense), partition="rows", pc__precision="fp64") as resident:
        assert_applies(resident, dense, np.random.default_rng(0), pc="vpbjacobi")
