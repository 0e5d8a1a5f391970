"""Dense matrices, LU, least squares and products, with LAPACK as the judge."""

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from harness import ROOT, build, run

from krylovd import InputError, OutOfMemoryError

TYPES = (np.float64, np.float32, np.complex128, np.complex64)


@pytest.fixture(params=["real", "complex"])
def dtype(request, ranks):
    """Each type runs on two of the four rank counts."""
    return {"real": (np.float32, np.float64), "complex": (np.complex128, np.complex64)}[request.param][ranks % 2]


def random(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng([seed, *np.atleast_1d(shape)])
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def layouts(a):
    """By rows and by columns, without and with a leading dimension."""
    for order in "CF":
        yield np.array(a, order=order)
        padded = np.full((a.shape[0] + 3, a.shape[1] + 2), np.nan, a.dtype, order)
        padded[1:-2, :-2] = a
        yield padded[1:-2, :-2]


def wide(a):
    return a.astype(np.promote_types(a.dtype, np.float64))


def backward_error(a, x, b):
    """In units of the type's rounding."""
    size = la.norm(wide(a)) * la.norm(wide(x), axis=0) + la.norm(wide(b), axis=0)
    return np.max(la.norm(b - wide(a) @ x, axis=0) / size) / np.finfo(a.dtype).eps


def assert_product(got, alpha, a, b, beta=0, c=0):
    bound = 8 * np.finfo(b.dtype).eps * (abs(alpha) * (abs(a) @ abs(b)) + abs(beta * c))
    assert got.dtype == b.dtype
    assert np.all(abs(got - (alpha * (wide(a) @ b) + beta * c)) <= bound)


def residual_norms(result):
    return np.array([column.residual_norm for column in result.columns])


# ---- Resident matrices ----


def test_every_layout_comes_back_as_it_went(client):
    # The last two are streamed, and one of them is split over the ranks.
    for shape, dtype in zip([(1, 1), (3, 7), (300, 301), (20_011, 5)], TYPES[::-1], strict=True):
        a = random(shape, dtype)
        with client.dense_zeros(shape, dtype) as resident:
            assert not resident.download().any()
            for sign, (given, out) in enumerate(zip(layouts(a), list(layouts(0 * a))[::-1], strict=True)):
                given[:] *= (-1) ** sign
                resident.update(given)
                assert np.array_equal(resident.download(out), given)
                assert out.base is None or np.isnan(out.base).sum() == out.base.size - a.size
        assert np.array_equal(client.dense(a[::-1, ::2]).download(), a[::-1, ::2])


def test_arrays_in_shared_memory(client):
    a, x = client.shared_zeros((700, 90)), client.shared_zeros((90, 2), order="F")
    a[:] = random(a.shape)
    before = client.status().shared_bytes
    client.dense(a).lstsq(a[:, 3:5], out=x)
    assert np.allclose(x, np.eye(90)[:, 3:5])
    assert client.status().shared_bytes == before + a.nbytes + x.nbytes


def test_separate_matrices_spread_over_the_ranks_and_leave_nothing(client, ranks):
    def most_held():
        return client.dense([[1.0]]).solve([1.0]).device_bytes

    a, before = random((200, 200)), most_held()
    squares = [client.dense(a) for _ in range(2 * ranks)]
    assert round((most_held() - before) / a.nbytes) == 2
    for square in squares:
        assert backward_error(a, square.solve(a[0]).x, a[0]) < 10
        square.lstsq(a[0])
        square.release()
    assert most_held() <= before


# ---- LU ----


def test_lu(client, device, dtype, ranks):
    for n, columns, options in [
        (1, 1, {}),
        (2, 5, {"ranks": "all"}),
        (67, 3, {"dense__home": ranks - 1}),
        (260, 300, {}),
    ]:
        a, b = random((n, n), dtype), random((n, columns), dtype, seed=1)
        a[0, 0] *= n == 1  # the first pivot needs an exchange
        resident = client.dense(a, **options)
        for transpose, given in zip([False, True, True, False], layouts(b), strict=True):
            result, solved = resident.solve(given, transpose=transpose), a.T if transpose else a
            assert backward_error(solved, result.x, b) <= max(2, 4 * backward_error(solved, la.solve(solved, b), b))
            assert np.all(residual_norms(result) <= 10 * np.finfo(dtype).eps * la.norm(a) * la.norm(result.x, axis=0))
            assert (result.method, result.device, result.ranks) == ("lu", device, 1)
        assert result.pc_reused
        assert resident.solve(b[:, 0]).x.shape == (n,)


def test_factors_follow_the_values(client):
    a, b = random((30, 30)), random(30)
    resident = client.dense(a)
    resident.factor()
    first = resident.solve(b)
    assert first.pc_reused
    resident.update(2 * a)
    second = resident.solve(b)
    assert not second.pc_reused
    assert np.array_equal(2 * second.x, first.x)
    client.dense(a).multiply(np.eye(30), beta=1, out=resident)
    assert np.allclose(3 * resident.solve(b).x, first.x)
    assert np.allclose(resident.solve(resident).x, np.eye(30))
    assert resident.solve(b, out=b).x is b
    assert np.allclose(3 * b, first.x)


@pytest.mark.ranks(2)
def test_growing_factors_give_no_quiet_wrong_answer(client):
    a = np.eye(90) - np.tri(90, k=-1)
    a[:, -1] = 1
    resident, b = client.dense(a, dense__tolerance=0), random(90)
    with pytest.raises(InputError, match="backward error"):
        resident.solve(b)
    assert backward_error(a, resident.lstsq(b).x, b) < 10


# ---- Least squares ----


def test_least_squares(client, device, dtype, ranks):
    # From 3 x 2 to 50 x 40, ranks have fewer rows than columns, or none.
    for rows, columns, count in [
        (1, 1, 1),
        (3, 2, 2),
        (2, 1, 1),
        (50, 40, 70),
        (33, 33, 2),
        (2000, 17, 3),
        (1, 4, 1),
        (20, 45, 3),
    ]:
        a, b = random((rows, columns), dtype), random((rows, count), dtype, seed=1)
        result = client.dense(a, ranks="all" if rows <= columns else None).lstsq(b)
        right = la.lstsq(wide(a), wide(b))[0]
        residual, condition = la.norm(b - a @ right, axis=0), np.linalg.cond(wide(a))
        rounding = 10 * np.finfo(dtype).eps * condition
        bound = rounding * (la.norm(right, axis=0) + condition * residual / la.norm(a, 2))
        assert np.all(la.norm(result.x - right, axis=0) <= bound)
        assert np.all(abs(residual_norms(result) - residual) <= rounding * la.norm(b, axis=0))
        assert (result.method, result.device, result.ranks) == ("qr", device, ranks if rows >= columns else 1)


@pytest.mark.ranks(1, 3)
def test_least_squares_in_several_panels_repeat_their_bits(client):
    a, x = random((70_001, 50)), random((50, 2))
    resident, b = client.dense(a), client.dense(a @ x, ranks=1)
    first = resident.lstsq(b)
    assert np.allclose(first.x, x, rtol=0, atol=1e-13)
    resident.factor()
    assert np.array_equal(resident.lstsq(a @ x).x, first.x)


def test_an_ill_conditioned_fit_loses_no_more_than_qr_must(client):
    a = np.vander(np.linspace(0, 1, 400), 15)  # its normal equations are singular in fp64
    assert np.allclose(client.dense(a).lstsq(a @ np.ones(15)).x, 1, rtol=0, atol=1e-15 * np.linalg.cond(a))


# ---- Singular matrices ----


def scaled(a, rows, seed):
    """Its columns, and perhaps its rows, by factors over a wide range."""
    rng, power = np.random.default_rng(seed), 6 if np.finfo(a.dtype).bits == 32 else 60
    row_factors = 10.0 ** rng.uniform(-power, power, (a.shape[0], 1)) if rows else 1
    return (row_factors * a * 10.0 ** rng.uniform(-power, power, a.shape[1])).astype(a.dtype)


@pytest.mark.ranks(2, 3)
def test_the_dependent_column_is_named_at_any_scale(client, dtype):
    for seed, (rows, columns) in enumerate([(3, 3), (12, 12), (150, 150), (4, 3), (60, 25), (5000, 8)] * 2):
        a = random((rows, columns), dtype, seed)
        client.dense(scaled(a, False, seed)).factor()
        column = max(2, columns // 2 if seed < 6 else columns - 1)
        a[:, column] = a[:, :column] @ random(column, dtype, seed)
        for given in (a, scaled(a, False, seed)):
            with pytest.raises(InputError, match=f"(singular|rank-deficient): .* column {column} is"):
                client.dense(given).factor()


@pytest.mark.ranks(2)
def test_regular_matrices_pass_at_any_scale(client):
    band = 4 * np.eye(40) - np.eye(40, k=1) - 2 * np.eye(40, k=-1)
    both = scaled(band, True, 1)
    # The factors pass, but A times ones has lost the small columns to rounding, and x is nowhere near ones.
    assert not client.dense(both).solve(both @ np.ones(40), check=False).converged
    for a in (1e-300 * band, 1e300 * band, np.diag([1e-200, 1, 1e200]), la.hilbert(10)):
        b = a @ np.ones(len(a))
        assert np.allclose(a @ client.dense(a).solve(b).x, b, rtol=0, atol=1e-10 * abs(b).max())
    for scale in (1e-300, 1e300):
        fit = client.dense(scale * np.ones((2, 1))).lstsq([scale, 3 * scale])
        assert np.allclose([fit.x[0], fit.columns[0].residual_norm / scale], [2, 2**0.5])


def test_singular_matrices_that_users_meet(client):
    neumann = 2 * np.eye(200) - np.eye(200, k=1) - np.eye(200, k=-1)
    neumann[0, 0] = neumann[-1, -1] = 1
    one_hot = np.column_stack([np.ones(30_000), np.eye(3)[np.arange(30_000) % 3]])
    cases = [
        (np.zeros((1, 1)), "singular: column 0 is zero"),
        (np.arange(1, 10).reshape(3, 3), "column 2 is"),
        (random((9, 9)) * (np.arange(9) != 4), "column 4 is"),
        (0.1 * neumann, "column 199 is"),
        (scaled(random((20, 19)) @ random((19, 20)), True, 2), "column 19 is"),
        (la.hilbert(20), r"column 1\d is"),
        (one_hot, "rank-deficient: .* column 3 is"),
        (one_hot.astype(np.float32), "column 3 is"),
        (np.ones((2, 5)), "rank-deficient: .* row 1 is"),
        # No pivot is small here, but the least singular value halves with each column.
        (np.eye(101, 100) - np.triu(np.ones((101, 100)), 1), r"column [45]\d is"),
    ]
    for a, words in cases:
        resident = client.dense(a)
        for _ in range(2):
            with pytest.raises(InputError, match=words):
                (resident.solve if a.shape[0] == a.shape[1] else resident.lstsq)(np.ones(len(a)))
    assert client.dense(la.hilbert(14)).solve(np.ones(14), dense__tolerance=0).relative_residual < 1e-6


# ---- Products ----


def test_products(client, dtype, ranks):
    for rows, inner, columns in [(1, 1, 1), (2, 9, 4), (57, 3, 1), (90, 41, 33)]:
        a, b, c = (random(shape, dtype, 2) for shape in [(rows, inner), (inner, columns), (rows, columns)])
        for left, options in [(client.dense(a), {}), (client.dense(a.T, ranks="all"), {"transpose": True})]:
            for given, out in zip(layouts(b), layouts(c), strict=True):
                assert_product(left.multiply(given, alpha=-0.5, beta=3, out=out, **options), -0.5, a, b, 3, c)
            assert_product(left.multiply(b[:, 0], out=np.full(rows, np.nan, dtype), **options), 1, a, b[:, 0])
            for place in ({}, {"ranks": "all"}, {"dense__home": ranks - 1}):
                out = left.multiply(client.dense(b, **place), alpha=2, beta=-1, out=client.dense(c, **place), **options)
                assert_product(out.download(), 2, a, b, -1, c)


def test_a_product_may_replace_its_factors(client):
    a = random((40, 40))
    resident = client.dense(a, ranks="all")
    assert_product(resident.multiply(resident, beta=1, out=resident).download(), 1, a, a, 1, a)


def test_sparse_products(client, dtype):
    for rows, inner, columns, share in [(1, 1, 1, 1), (6, 4, 2, 0), (80, 14, 1, 0.2), (22, 300, 19, 0.05)]:
        a = random((rows, inner), dtype) * (np.random.default_rng(rows).random((rows, inner)) < share)
        b, c = random((inner, columns), dtype, 1), random((rows, columns), dtype, 2)
        entries = sp.coo_matrix(a / 2)
        twice = sp.coo_matrix((np.tile(entries.data, 2), (np.tile(entries.row, 2), np.tile(entries.col, 2))), a.shape)
        blocks = sp.bsr_matrix(a, blocksize=(min(rows, 2),) * 2)
        for given in (sp.csr_matrix(a), sp.csc_matrix(a), twice, blocks):
            resident = client.rectangular(given)
            assert_product(resident.multiply(b, alpha=3, beta=-2, out=c.copy()), 3, a, b, -2, c)
            resident.update(-given.data)
            assert_product(resident.multiply(client.dense(b), out=client.dense(c)).download(), -1, a, b)


def test_a_matrix_for_solves_multiplies_too(client, dtype):
    a = sp.bsr_matrix(random((30, 30), dtype) * (random((30, 30)) > 1), blocksize=(3, 3))
    resident, b, c = client.matrix(a), random((30, 4), dtype), random((30, 4), dtype, 1)
    assert_product(resident.multiply(b, alpha=2, beta=1, out=c.copy()), 2, a.toarray(), b, 1, c)
    resident.update(-a.data)
    assert_product(resident @ client.dense(b), -1, a.toarray(), b)
    with pytest.raises(InputError, match="a resident product needs"):
        resident.multiply(b, out=client.dense(c))


def test_calls_in_the_background_keep_their_order(client):
    a, b = random((20, 20)), random((20, 2))
    resident, product = client.dense(np.eye(20)), client.dense_zeros((20, 2))
    resident.submit_update(a)
    resident.submit_multiply(b, out=product)
    requests = [resident.submit_solve(product), resident.submit_lstsq(product)]
    assert all(np.allclose(request.result().x, b) for request in requests)


# ---- Bad input ----


def spoiled(a, row, column, value=np.nan):
    a = a.copy()
    a[row, column] = value
    return a


@pytest.mark.ranks(2)
def test_a_kept_matrix_serves_another_client_and_stays_as_it_is(daemon):
    a, b = random((6, 6)), random(6)
    with daemon.connect() as first:
        first.dense(a, keep="dense-square")
    with daemon.connect() as second:
        kept = second.open("dense-square")
        second.remove("dense-square")
        for change in (lambda: kept.update(2 * a), lambda: second.dense(a).multiply(a, out=kept)):
            with pytest.raises(InputError, match="kept"):
                change()
        assert np.allclose(kept.solve(kept @ b).x, b)
        assert np.array_equal((second.matrix(sp.eye(6), ranks=1) @ second.dense(b)).ravel(), b)


def test_bad_input_is_named_and_changes_nothing(client, daemon, ranks):
    a, big = random((9, 4)), np.full((4, 4), 1e200)
    tall, square, huge, sparse = (
        client.dense(a),
        client.dense(a[:4]),
        client.dense(big),
        client.rectangular(sp.csr_matrix(a)),
    )
    stranger = daemon.connect().dense(big)
    outside = sp.csr_matrix(a)
    outside.indices[22] = 4
    cases = [
        (lambda: client.rectangular(outside), "entry 22 is in row 5, column 4, outside the 9 x 4"),
        (lambda: client.dense(spoiled(a, 7, 2)), "row 7, column 2 of the matrix is not finite"),
        (lambda: tall.update(spoiled(a, 8, 0, np.inf)), "row 8, column 0 of the matrix is not finite"),
        (lambda: client.dense(spoiled(a + 0j, 3, 1, complex(1, np.nan))), "row 3, column 1"),
        (lambda: tall.lstsq(spoiled(a, 5, 3)), "row 5, column 3 of the right-hand side is not finite"),
        (lambda: tall @ spoiled(big, 1, 2), "row 1, column 2 of B"),
        (lambda: tall.multiply(big, beta=1, out=spoiled(a, 6, 1)), "row 6, column 1 of C"),
        (lambda: tall.multiply(big, alpha=np.nan), "alpha is nan"),
        (lambda: sparse.update(spoiled(a, 8, 1).ravel()), "entry 33 of the matrix is not finite"),
        (lambda: huge @ big, "row 0, column 0 of the product overflows"),
        (lambda: huge.multiply(huge, beta=1, out=square), "of the product overflows"),
        (lambda: client.dense([[1e-200]]).solve([1e200]), "of the solution overflows"),
        (lambda: client.dense([[1e308, 1e308], [-1e308, 1e308]]).factor(), "factors overflow"),
        (lambda: tall.update(a.T), "is 4 x 9, but must be 9 x 4"),
        (lambda: tall.solve(a), "LU needs a square matrix, not one of 9 x 4"),
        (lambda: tall.lstsq(np.ones(4)), "right-hand side is 4 x 1, but must be 9 x 1"),
        (lambda: tall.lstsq(a, out=np.empty((4, 3))), "solution is 4 x 3, but must be 4 x 4"),
        (lambda: tall.lstsq(a, transpose=True), "no option transpose"),
        (lambda: sparse.multiply(a, transpose=True), "no option transpose"),
        (lambda: tall @ tall, "B is 9 x 4, but must be 4 x 4 to go with a matrix of 9 x 4"),
        (lambda: tall.multiply(square, out=square), "C is 4 x 4, but must be 9 x 4"),
        (lambda: tall @ client.dense(np.eye(4, dtype=np.float32)), "B is fp32, but the matrix is fp64"),
        (lambda: tall @ (1j * big), "B is complex"),
        (lambda: tall @ stranger, "another client"),
        (lambda: client.dense(np.ones((0, 3))), "not empty"),
        (lambda: client.dense_zeros((3, -1)), "3 rows and -1 columns"),
        (lambda: client.dense(a, dense__home=ranks), f"the daemon has 0 to {ranks - 1}"),
        (lambda: client.dense(a, ranks=ranks + 1), "the daemon has only"),
        (lambda: square.factor(dense__home=0), "fixed when the matrix is created"),
        (lambda: client.matrix(sp.eye(4)).multiply(big, transpose=True), "no option transpose"),
    ]
    for call, words in cases:
        with pytest.raises(InputError, match=words):
            call()
    for shape, words in [((10**6, 10**6), "memory"), ((2**31, 1), "too large"), ((2**31 - 2,) * 2, "bytes")]:
        with pytest.raises(OutOfMemoryError, match=words):
            client.dense_zeros(shape)
    assert np.array_equal(tall.download(), a)
    assert np.array_equal(square.download(), a[:4])
    assert np.array_equal(sparse @ np.eye(4), a)


@pytest.mark.heavy
def test_factors_that_do_not_fit_are_refused(start_daemon, device):
    daemon = start_daemon(2, arguments=["--max-device-memory" if device == "gpu" else "--max-host-memory", "60M"])
    with daemon.connect() as client:
        resident = client.dense_zeros((2200, 2200))
        for call in (resident.factor, lambda: resident.lstsq(np.ones(2200))):
            with pytest.raises(OutOfMemoryError, match="memory"):
                call()
        assert not (resident @ np.ones(2200)).any()
    daemon.stop()


@pytest.mark.ranks(2)
def test_fortran(daemon, tmp_path):
    program = build("gfortran", ROOT / "tests/system/fortran_dense.f90", tmp_path, "krylovd-fortran")
    assert run([program, daemon.address]).stdout.strip() == "done"
