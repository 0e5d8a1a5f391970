"""pc=schwarz, and the ILU family with ilu.overlap, are restricted additive Schwarz, as NumPy builds it."""

import itertools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from systems import assert_solution, assert_still_serves, poisson, random_ranges
from textbook import assert_applies, incomplete_lu

import krylovd

pytestmark = pytest.mark.ranks(2, 4)


def banded_blocks(rng, block_rows, size):
    """A pattern that is not symmetric, and so sparse that each layer adds only some of the rows."""
    distance = abs(np.arange(block_rows)[:, None] - np.arange(block_rows))
    pattern = (distance == 0) | (rng.random(distance.shape) < np.where(distance < 4, 0.5, 0.003))
    dense = np.kron(pattern, np.ones((size, size))) * rng.uniform(-1, 1, (block_rows * size,) * 2)
    return sp.bsr_matrix(dense + np.diag(0.7 * np.abs(dense).sum(axis=1) + 1), blocksize=(size, size))


def schwarz(dense, size, ranges, layers, diagonal_only=False, local=None):
    """The inverse of the preconditioner."""
    coupled = np.kron(dense.reshape(-1, size, len(dense) // size, size).any(axis=(1, 3)), np.ones((size, size))) > 0
    inverse = np.zeros_like(dense)
    for first, end in itertools.pairwise(ranges):
        rows = np.arange(first, end)
        for _ in range(layers):
            rows = np.flatnonzero(coupled[rows].any(axis=0))
        if len(rows):
            part = dense[np.ix_(rows, rows)]
            factors = local(part, rows) if local else incomplete_lu(part, size, diagonal_only)
            inverse[first:end, rows] = np.linalg.inv(factors)[(rows >= first) & (rows < end)]
    return inverse


@pytest.mark.parametrize("size", [1, 3])
def test_each_variant_factors_its_layers_and_follows_new_values(client, ranks, size):
    rng = np.random.default_rng([ranks, size])
    matrix, ranges = banded_blocks(rng, 60, size), random_ranges(rng, 60, size, ranks)
    variants = [("bilu0", 1), ("bilu0", 3), ("dilu", 2), ("subdomain-ilu", 1), ("chow-patel", 2)]
    with client.matrix(matrix, row_ranges=ranges, ilu__sweeps=60) as resident:
        for pc, layers in variants:
            analyses = set()
            for _ in range(2):
                matrix.data *= rng.uniform(0.95, 1.05, matrix.data.shape)
                resident.update(matrix)
                for transpose in (False, True):
                    dense = matrix.toarray().T if transpose else matrix.toarray()
                    expected = np.linalg.inv(schwarz(dense, size, ranges, layers, pc == "dilu"))
                    result = assert_applies(
                        resident,
                        expected.T if transpose else expected,
                        rng,
                        sides=[transpose],
                        pc=pc,
                        ilu__overlap=layers,
                    )
                analyses.add(result.analyses)
            assert len(analyses) == 1


@pytest.mark.parametrize(("size", "layers", "scale"), [(1, 0, 1), (1, 2, 1 + 2j), (3, 1, 1)])
def test_schwarz_takes_any_local_solver(client, ranks, size, layers, scale):
    rng = np.random.default_rng([ranks, size])
    matrix, ranges = scale * banded_blocks(rng, 60, size), random_ranges(rng, 60, size, ranks)
    labels = rng.integers(2, size=60 * size)
    split = {f"schwarz.local.fieldsplit.{key}": value for key, value in [("type", "additive"), (0, "lu"), (1, "lu")]}
    solvers = [
        ({"schwarz.local": "lu"}, lambda part, _: part),
        ({"ilu.fill": 1}, lambda part, _: incomplete_lu(part, size, False, fill=1)),
        ({"schwarz.local": "fieldsplit", **split}, lambda part, rows: part * (labels[rows, None] == labels[rows])),
    ]
    with client.matrix(matrix, row_ranges=ranges, fields=labels, schwarz__overlap=layers) as resident:
        for (options, local), _ in itertools.product(solvers, range(2)):
            matrix.data *= rng.uniform(0.95, 1.05, matrix.data.shape)
            resident.update(matrix)
            expected = np.linalg.inv(schwarz(matrix.toarray(), size, ranges, layers, local=local))
            assert_applies(resident, expected, rng, sides=[False], pc="schwarz", **options)


def test_a_local_solver_that_fails_names_the_clients_row(client):
    matrix = poisson(20).tolil()
    matrix[19, 19] = 0
    with pytest.raises(krylovd.PreconditionerError, match="row 19 is zero"):
        client.solve(matrix.tocsr(), np.ones(20), pc="schwarz", schwarz__local="jacobi")
    assert_still_serves(client)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("size", [1, 3])
def test_ilu_keeps_the_levels_of_fill(client, ranks, size):
    rng = np.random.default_rng([ranks, size])
    matrix, ranges = banded_blocks(rng, 60, size), random_ranges(rng, 60, size, ranks)
    with client.matrix(matrix, row_ranges=ranges, ilu__overlap=1, ilu__sweeps=60) as resident:
        for pc, fill in [("bilu0", 1), ("bilu0", 1), ("bilu0", 3), ("subdomain-ilu", 2), ("chow-patel", 1)]:
            matrix.data *= rng.uniform(0.95, 1.05, matrix.data.shape)
            resident.update(matrix)
            inverse = schwarz(
                matrix.toarray(), size, ranges, 1, local=lambda part, _, k=fill: incomplete_lu(part, size, False, k)
            )
            assert_applies(resident, np.linalg.inv(inverse), rng, sides=[False], pc=pc, ilu__fill=fill)
        assert resident.solve(np.ones(60 * size), pc="bilu0", ilu__fill=100, ilu__overlap=60).iterations == 1


@pytest.mark.parametrize("scale", [1, 1 + 2j], ids=["real", "complex"])
def test_overlap_that_spans_a_graph_partition_gives_the_factors_of_one_rank(client, scale):
    matrix = scale * poisson(12, 12) + sp.diags(np.linspace(0, 1, 144))
    b, options = np.arange(144.0), {"method": "gmres", "pc": "bilu0", "max_iter": 2, "check": False}
    alone = client.solve(matrix, b, ranks=1, **options)
    np.testing.assert_allclose(client.solve(matrix, b, ilu__overlap=30, **options).x, alone.x, rtol=1e-10)


@pytest.mark.parametrize("layers", [0, 1])
def test_a_rank_that_passes_all_its_entries_on_has_an_empty_subdomain(client, ranks, layers):
    matrix, ranges = poisson(6, 6).tocoo(), [0] * ranks + [36]
    result = client.solve(matrix, matrix @ np.ones(36), row_ranges=ranges, pc="schwarz", schwarz__overlap=layers)
    assert_solution(result, np.ones(36), rtol=1e-6)


@pytest.mark.ranks(2)
def test_ranks_whose_local_solvers_differ_take_the_same_steps(client):
    """The first subdomain is too small for a smoother. Uneven rows make the estimate of the error ask for blocks."""
    matrix = poisson(20, 20) + sp.diags(1e6 * (np.arange(400) == 0))
    options = {"pc": "schwarz", "schwarz.overlap": 0, "schwarz.local": "amg", "schwarz.local.amg.smoother": "bilu0"}
    with client.matrix(matrix, row_ranges=[0, 20, 400], **options) as resident:
        assert_solution(resident.solve(matrix @ np.ones(400)), np.ones(400), rtol=1e-5)
        with pytest.raises(krylovd.InputError, match="runs an inner method"):
            resident.solve(np.ones(400), preonly=True, schwarz__local__amg__smoother__method="gmres")


def test_subdomains_grow_across_the_overlap(client):
    matrix = poisson(30, 30)
    with client.matrix(matrix, pc="subdomain-ilu", method="gmres", ilu__subdomain_rows=64, ilu__overlap=2) as resident:
        assert_solution(resident.solve(matrix @ np.ones(900), rtol=1e-10), np.ones(900))


def test_singular_pivot_in_a_borrowed_row_is_named(client, ranks):
    matrix = sp.csr_matrix([[2.0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 2]])
    with client.matrix(matrix, row_ranges=[0, *[2] * (ranks - 1), 4], pc="bilu0", method="gmres") as resident:
        assert_solution(resident.solve(matrix @ np.ones(4)), np.ones(4))
        with pytest.raises(krylovd.PreconditionerError, match=r"row 2\b"):
            resident.solve(np.ones(4), ilu__overlap=1)
    assert_still_serves(client)


@pytest.mark.usefixtures("matrices")
@pytest.mark.parametrize("name", ["spe1", "spe1_thermal", "orsirr_1"])
def test_default_overlap_repairs_a_poor_partition(client, name):
    matrix, b = reference.load(name)
    options = {"block_size": int(reference.SYSTEMS[name]["block_size"]), "method": "bicgstab", "partition": "rows"}
    spread, alone = client.solve(matrix, b, **options), client.solve(matrix, b, ranks=1, **options)
    assert spread.converged and spread.iterations <= 2 * alone.iterations
