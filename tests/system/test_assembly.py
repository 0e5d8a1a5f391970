"""The assembled matrix, read back, for entries that are in order or that miss it by one flaw."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import poisson

import krylovd

pytestmark = pytest.mark.ranks(1, 2, 3)

ROWS = 3000
# A thread checks a segment of 8 entries on a GPU and of 4,096 on a CPU, so flaws are put on both sides of an end.
PLACES = [0, 1, 4095, 4096, 4097, -2, -1]


def band():
    a = sp.diags([1, 1, 1, 1], [-40, -1, 0, 7], (ROWS, ROWS)).tocsr().tocoo()
    return a.row.copy(), a.col.copy()


def without(keep):
    return lambda row, column, at: (row[keep(row, column, at)], column[keep(row, column, at)])


def swapped(row, column, at):
    order = np.arange(row.size)
    order[[at - 1, at]] = order[[at, at - 1]]
    return row[order], column[order]


FLAWS = {
    "none": lambda row, column, at: (row, column),
    "no diagonal": without(lambda row, column, at: (row != row[at]) | (column != row[at])),
    "only left of the diagonal": without(lambda row, column, at: (row != row[at]) | (column < row[at])),
    "only right of the diagonal": without(lambda row, column, at: (row != row[at]) | (column > row[at])),
    "empty row": without(lambda row, column, at: row != row[at]),
    "empty rows": without(lambda row, column, at: abs(row - row[at]) > 300),
    "duplicate": lambda row, column, at: (np.insert(row, at, row[at]), np.insert(column, at, column[at])),
    "swap": swapped,
}


def upload(client, form, row, column, values, index=np.int32, base=0, **options):
    if form == "csr":
        order = np.argsort(row, kind="stable")
        row, column, values = np.searchsorted(row[order], np.arange(ROWS + 1)), column[order], values[order]
    arrays = krylovd.Arrays(form, ROWS, (row + base).astype(index), (column + base).astype(index), values, 1, base)
    return client.matrix(arrays, **options)


def assert_holds(matrix, row, column, values, block_size=1):
    """Whole numbers add up exactly in any order. Every diagonal block is stored, and nothing else that was not sent."""
    dump, everything = matrix.dump(), np.arange(ROWS)
    places = np.r_[row, everything], np.r_[column, everything]
    pattern = sp.csr_matrix((np.ones(places[0].size), places)).tobsr((block_size, block_size)).sorted_indices()
    np.testing.assert_array_equal(dump.row_start, pattern.indptr)
    np.testing.assert_array_equal(dump.column, pattern.indices)
    held = sp.bsr_matrix((dump.values, dump.column, dump.row_start), (ROWS, ROWS))
    assert (held != sp.csr_matrix((values, (row, column)), (ROWS, ROWS))).nnz == 0


@pytest.mark.parametrize("form", ["csr", "coo"])
@pytest.mark.parametrize("flaw", FLAWS)
def test_one_flaw_is_found(client, form, flaw):
    for turn, at in enumerate(PLACES):
        row, column = FLAWS[flaw](*band(), at)
        values = 1.0 + np.arange(row.size)
        with upload(client, form, row, column, values, (np.int32, np.int64)[turn % 2], turn // 2 % 2) as matrix:
            assert_holds(matrix, row, column, values)


@pytest.mark.parametrize("partition", ["rows", "graph"])
@pytest.mark.parametrize("block_size", [1, 3])
def test_shuffled_duplicates_add_up_also_in_an_update(client, partition, block_size):
    rng = np.random.default_rng(block_size)
    row, column = band()
    chosen = rng.integers(row.size, size=2 * row.size)
    row, column = np.r_[row[chosen], np.full(5000, 17)], np.r_[column[chosen], np.full(5000, 2900)]
    first, second = rng.integers(1, 99, (2, row.size)).astype(float)
    with upload(client, "coo", row, column, first, block_size=block_size, partition=partition) as matrix:
        assert_holds(matrix, row, column, first, block_size)
        matrix.update(second)
        assert_holds(matrix, row, column, second, block_size)


@pytest.mark.parametrize("form", ["csr", "coo"])
@pytest.mark.parametrize("bad", [-1, ROWS, 2**40, np.iinfo(np.int64).min])
def test_the_first_bad_index_is_named(client, form, bad):
    row, column = band()
    for at in (0, 4096, row.size - 2):
        spoilt = column.astype(np.int64)
        spoilt[[at, -1]] = bad
        with pytest.raises(krylovd.InputError, match=f"entry {at} has column {bad}, which is out of range"):
            upload(client, form, row, spoilt, np.ones(row.size), np.int64)


@pytest.mark.ranks(2, 3)
def test_the_graph_is_partitioned_only_where_rows_cut_much(client, ranks):
    a = poisson(12, 12, 90)
    order = np.random.default_rng(0).permutation(a.shape[0])
    in_slabs = min(a, poisson(90, 12, 12), key=lambda m: abs(m.tocoo().row - m.tocoo().col).max())
    b = np.ones(a.shape[0])
    by_default, by_rows = (client.solve(in_slabs, b, pc="bilu0", **how) for how in ({}, {"partition": "rows"}))
    assert by_default.halo_rows == (ranks - 1) * 144
    assert np.array_equal(by_default.x, by_rows.x)
    assert client.solve(a[order][:, order], b, pc="bilu0").halo_rows < 3 * 144
