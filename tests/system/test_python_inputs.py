"""The system that the daemon solves is the one that the Python program gave."""

import contextlib
import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from serving import ENDLESS, SLOW, SLOW_B
from systems import B, T, X, assert_solution, assert_still_serves

import krylovd

pytestmark = pytest.mark.ranks(2)

FORMS = ("csr", "csc", "coo", "bsr", "tall bsr", "lil", "dok", "dia")


def stored(rng, dense, form, repeats=True):
    """In that format, with its entries shuffled and some of them split in two, where the format allows it."""
    if form in ("lil", "dok", "dia"):
        return sp.coo_matrix(dense).asformat(form)
    if form == "csc":
        return stored(rng, dense.T, "csr", repeats).T
    blocks = sp.bsr_matrix(dense, blocksize={"bsr": (2, 2), "tall bsr": (2, 1)}.get(form, (1, 1)))
    parts = rng.integers(1, 2 + repeats, len(blocks.indices))
    picks = rng.permutation(np.repeat(np.arange(parts.size), parts))
    rows = np.repeat(np.arange(blocks.indptr.size - 1), np.diff(blocks.indptr))
    if form != "coo":
        picks = picks[np.argsort(rows[picks], kind="stable")]
    data, columns = blocks.data[picks] / parts[picks, None, None], blocks.indices[picks]
    if form == "coo":
        return sp.coo_matrix((data.ravel(), (rows[picks], columns)), shape=dense.shape)
    starts = np.searchsorted(rows[picks], np.arange(blocks.indptr.size))
    if form == "csr":
        return sp.csr_matrix((data.ravel(), columns, starts), shape=dense.shape)
    return sp.bsr_matrix((data, columns, starts), shape=dense.shape)


def random_dense(rng, shape):
    return rng.integers(1, 99, shape) * (rng.random(shape) < 0.5) + np.eye(*shape)


def upload(client, matrix):
    return (client.matrix if matrix.shape[0] == matrix.shape[1] else client.rectangular)(matrix)


def assert_holds(resident, dense):
    np.testing.assert_array_equal(resident @ np.eye(dense.shape[1]), dense)


@pytest.mark.parametrize(("shape", "factor"), [((8, 8), 1), ((8, 8), 1 + 2j), ((8, 6), 1), ((4, 10), 1)])
@pytest.mark.parametrize("first", FORMS)
def test_a_matrix_updates_by_position(client, first, shape, factor):
    rng = np.random.default_rng(FORMS.index(first))
    dense = factor * random_dense(rng, shape)
    with upload(client, stored(rng, dense, first)) as resident:
        for form in FORMS:
            new = dense * rng.integers(0, 4, shape)
            matrix = stored(rng, new, form)
            for multiple in (1, 2):  # the second finds the positions in the cache
                resident.update(multiple * matrix)
                assert_holds(resident, multiple * new)
        resident.update(sp.csr_matrix(shape))
        assert_holds(resident, np.zeros(shape))


def test_arrays_and_scipy_matrices_update_each_other(client):
    rng = np.random.default_rng(0)
    dense = random_dense(rng, (6, 6))
    blocks = stored(rng, dense, "bsr")
    from_fortran = blocks.indptr + 1, blocks.indices + 1, blocks.data.transpose(0, 2, 1), 2
    arrays = krylovd.bsr(*from_fortran, index_base=1, column_major=True)
    with client.matrix(arrays) as resident:
        resident.update(sp.csc_matrix(3 * dense))
        assert_holds(resident, 3 * dense)
    with client.matrix(sp.csr_matrix(3 * dense)) as resident:
        resident.update(arrays)
        assert_holds(resident, dense)


def scipy_sorts(matrix):
    matrix.sum_duplicates()


def scipy_prunes(matrix):
    matrix.data[0] = 0
    matrix.eliminate_zeros()


@pytest.mark.parametrize("change", [scipy_sorts, scipy_prunes])
@pytest.mark.parametrize("shape", [(8, 8), (8, 6)])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("repeats", [False, True])
def test_values_are_refused_once_scipy_has_moved_them(client, form, shape, change, repeats):
    rng = np.random.default_rng(1)
    dense = random_dense(rng, shape)
    matrix = stored(rng, dense, form, repeats)
    with upload(client, matrix) as resident:
        resident.update(2 * matrix.data)
        change(matrix)
        for values in (matrix.data, 3 * matrix.data):
            with pytest.raises(krylovd.InputError, match="ambiguous: pass the whole matrix"):
                resident.update(values)
        assert_holds(resident, 2 * dense)
        resident.update(matrix)
        assert_holds(resident, matrix.toarray())


@pytest.mark.parametrize("view", [lambda a: krylovd.csr(a.indptr, a.indices, a.data), lambda a: a.T])
def test_sorting_is_seen_through_shared_indices(client, view):
    rng = np.random.default_rng(2)
    matrix = stored(rng, random_dense(rng, (8, 8)), "csr", repeats=False)
    with client.matrix(view(matrix)) as resident:
        matrix.sort_indices()
        with pytest.raises(krylovd.InputError, match="ambiguous"):
            resident.update(matrix.data)


def test_values_are_refused_once_an_unsorted_matrix_is_gone(client):
    rng = np.random.default_rng(2)
    dense = random_dense(rng, (8, 8))
    with client.matrix(stored(rng, dense, "csr", repeats=False)) as resident:
        gc.collect()
        with pytest.raises(krylovd.InputError, match="repeated entries and is gone"):
            resident.update(sp.csr_matrix(dense).data)


def test_element_values_keep_their_order_when_scipy_sums_a_coo_matrix(client):
    rng = np.random.default_rng(3)
    dense = random_dense(rng, (8, 8))
    matrix = stored(rng, dense, "coo")
    values = matrix.data.copy()
    with client.matrix(matrix) as resident:
        matrix.sum_duplicates()
        resident.update(2 * values)
        assert_holds(resident, 2 * dense)


def test_a_large_pattern_is_copied_for_updates_only(daemon, client):
    n = 1100
    dense = np.random.default_rng(0).integers(1, 9, (n, n)) + 9.0 * n * np.eye(n)
    columns = np.tile(np.arange(n, dtype=np.int32)[::-1], n)
    matrix = sp.csr_matrix((dense[:, ::-1].ravel(), columns, np.arange(n + 1) * n))
    tracemalloc.start()
    x = krylovd.solve(matrix, dense.sum(axis=1), server=daemon.address, pc="jacobi", partition="rows").x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < columns.nbytes / 10
    np.testing.assert_allclose(x, 1, rtol=1e-5)
    with client.matrix(matrix, partition="rows") as resident:
        matrix.sort_indices()
        resident.update(2 * matrix)
        np.testing.assert_array_equal(resident @ np.arange(n), 2 * dense @ np.arange(n))


def test_a_sorted_matrix_is_not_kept_alive(client):
    matrix = T.copy()
    with client.matrix(matrix) as resident:
        reference = weakref.ref(matrix)
        del matrix
        gc.collect()
        assert reference() is None
        resident.update(2 * T.data)
        assert_solution(resident.solve(B), X / 2)


FULL = np.array([[4.0, 1], [2, 3]])
HIDDEN = np.ma.masked_array(B, [0, 1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.rectangular(T).update(T + 7 * sp.eye(3, k=2)), "7.0 in row 0, column 2, outside"),
        (lambda client: client.matrix(T).update(krylovd.coo(3, [1], [4], [5], index_base=1)), "row 1, column 4, out"),
        (lambda client: client.matrix(T).update(krylovd.csr([0, 2, 1, 7], T.indices, T.data)), "row_start must rise"),
        (lambda client: client.matrix(T).update(krylovd.coo(2, [0], [0], [1])), "for 3 rows, not 2"),
        (lambda client: client.rectangular(T[:2]).update(T[:2].T), r"\(2, 3\), not \(3, 2\)"),
        (lambda client: client.rectangular(T[:2].todia()).update(T[:2].todia().data), "whole matrix"),
        (lambda client: client.matrix(sp.csc_matrix(FULL)).update(FULL), "may be a dense matrix"),
        (lambda _: krylovd.bsr([0, 2, 3], [0, 1, 1], np.ones((2, 2, 3), order="F"), 2), r"\(blocks, 2, 2\)"),
        (lambda client: client.solve(T, HIDDEN), "b has masked entries"),
        (lambda client: client.matrix(T).submit_solve(B, guess=HIDDEN), "guess has masked entries"),
        (lambda client: client.dense(np.ma.masked_equal(FULL, 1)), "matrix has masked entries"),
        (lambda _: krylovd.coo(3, [0, 1, 2], [0, 1, 2], HIDDEN), "values has masked entries"),
        (lambda _: krylovd.coo(3, np.ma.masked_equal([0, 1, 2], 1), [0, 1, 2], B), "row_index has masked entries"),
        (lambda client: client.dense(np.float32(FULL)).solve([[1, 1e-50], [1, 0]]), "column 1 of b .* float32"),
        (lambda client: client.matrix(T).solve(B, out=[0.0] * 3), "out must"),
        (lambda client: client.job(2**64 + 1), "no job"),
    ],
)
def test_what_would_be_misread_is_refused(client, call, message):
    with pytest.raises(krylovd.InputError, match=message):
        call(client)
    assert_still_serves(client)


@contextlib.contextmanager
def held_up(client):
    """Keeps the client's next requests waiting."""
    with client.matrix(SLOW, ranks=1) as slow:
        obstacle = slow.submit_solve(SLOW_B, **ENDLESS)
        yield
        obstacle.cancel()


def test_a_request_takes_its_inputs_as_they_were(client):
    matrix, later, values, b, guess, square = T.copy(), 2 * T, 4 * T.data, B.copy(), X / 4, 2 * T.toarray()
    dense = client.dense(T.toarray())
    with held_up(client):
        resident = client.matrix(matrix, wait=False)
        solves = [resident.submit_solve(b)]
        resident.submit_update(later)
        solves.append(resident.submit_solve(b))
        dense.submit_update(square)
        solves.append(dense.submit_solve(b))
        product = dense.submit_multiply(guess)
        resident.submit_update(values)
        solves.append(resident.submit_solve(b, guess=guess))
        for array in (matrix.indices, matrix.data, later.data, values, b, guess, square):
            array[...] = 0
    for request, divisor in zip(solves, (1, 2, 2, 4), strict=True):
        assert_solution(request.result(), X / divisor)
    assert solves[-1].result().iterations == 0
    np.testing.assert_allclose(product.result(), B / 2)


def test_a_request_takes_its_mesh_and_coefficients_as_they_were(client):
    basis, mass = krylovd.lagrange_basis(1, 2, 2), np.ones((2, 2))
    connectivity, coordinates = np.array([[0, 1], [1, 2]]), np.arange(3.0)[:, None]
    with held_up(client):
        operator = client.operator(basis, connectivity, coordinates, mass=1, wait=False)
        operator.submit_coefficients(mass=mass)
        for array in (connectivity, coordinates, mass):
            array[...] *= 3
    np.testing.assert_allclose(operator.apply(np.ones(3)), [0.5, 1, 0.5])


def test_a_shared_input_is_read_in_place_and_read_only_meanwhile(client):
    values, x = client.shared_zeros(7), client.shared_zeros(3)
    values[:] = 2 * T.data
    with client.matrix(T) as resident:
        before = client.status().shared_bytes
        with held_up(client):
            resident.submit_update(values)
            with pytest.raises(ValueError, match="read-only"):
                values[:] = 0
            solve = resident.submit_solve(B, guess=x, out=x)
        assert_solution(solve.result(), X / 2)
        assert client.status().shared_bytes - before == values.nbytes + 2 * x.nbytes
    assert values.flags.writeable


@pytest.mark.parametrize("step", [1, -1])
def test_an_input_may_be_the_output_of_an_earlier_request(client, step):
    with client.matrix(T) as resident:
        for solve in (resident.solve, lambda b: resident.submit_solve(b).result()):
            first = np.zeros(3)
            resident.submit_solve(T @ B[::step], out=first)
            assert_solution(solve(first[::step]), X)


def test_out_may_overlap_the_inputs_in_shared_memory(client):
    rng = np.random.default_rng(4)
    a, memory = rng.random((300, 300)) + 300 * np.eye(300), client.shared_zeros((300, 3), order="F")
    b, out = memory[:, :2], memory[:, 1:]
    with client.dense(a, ranks="all") as dense, client.rectangular(sp.csr_matrix(a), ranks="all") as sparse:
        for resident in (dense, sparse):
            b[:] = before = rng.random(b.shape)
            np.testing.assert_allclose(resident.multiply(b, out=out), a @ before)
        b[:] = before
        assert_solution(dense.solve(b, out=out), np.linalg.solve(a, before))
    with client.matrix(sp.csr_matrix(a)) as resident:
        b[:] = before
        result = resident.solve(a @ before, guess=b, out=out)
        assert_solution(result, before)
        assert result.iterations == 0
