"""Python beside SciPy: what spsolve takes, changing patterns, and LinearOperators."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from systems import poisson

import krylovd

pytestmark = pytest.mark.ranks(1, 3)
N = 48
A = (poisson(8, 6) + sp.diags(np.linspace(0.1, 0.9, N - 1), 1)).tocsr()
WIDER = (A + sp.eye(N, k=17) / 2).tocsr()
B = np.random.default_rng(1).normal(size=(N, 2))


def test_all_that_spsolve_takes(client):
    for matrix in (A.toarray(), A.toarray().tolist(), sp.csc_array(A), sp.dok_array(A), (10 * A).astype(int), 1j * A):
        dense = sp.csr_matrix(matrix).toarray()
        resident = client.matrix(matrix, rtol=1e-12)
        for b in (sp.csc_array(B), sp.coo_matrix(B[:, :1]), np.arange(N), B @ [1, 1j], B * (1 - 2j), list(B[:, 0])):
            expected = np.linalg.solve(dense, b.toarray() if sp.issparse(b) else b)
            assert resident.solve(b).x == pytest.approx(expected, abs=1e-9)
        assert resident.submit_solve(sp.csr_matrix(1j * B)).result().x == pytest.approx(np.linalg.solve(dense, 1j * B))


def test_a_complex_b_has_one_result_for_each_column(client):
    resident, b, out = client.matrix(A, pc="jacobi"), B @ [1, 1j], np.empty(N, complex)
    with pytest.raises(krylovd.NotConvergedError) as failure:
        resident.solve(b, out=out, max_iter=2)
    (column,) = failure.value.result.columns
    assert failure.value.result.x is out and column.residual_norm == pytest.approx(np.linalg.norm(b - A @ out))
    assert resident.solve(b, guess=sl.spsolve(A, b), max_iter=0).converged
    assert resident.solve(b.astype("F")).x.dtype == np.complex64


def test_a_new_pattern_is_uploaded(client):
    resident = client.matrix(krylovd.csr(A.indptr + 1, A.indices + 1, A.data, index_base=1), block_size=2, pc="jacobi")
    well = krylovd.Well([1], np.ones((1, 2)), np.ones((1, 2)), [[2.0]])
    resident.set_wells(each for each in [well])
    well.b[:] = 7  # too late to count
    term = np.zeros((N, N))
    term[:2, :2] = 0.5
    earlier = resident.submit_solve(B)
    for matrix, change in [
        (WIDER, resident.update),
        (WIDER.T.tobsr((3, 3)), resident.submit_update),
        (A.toarray() + 0.01, resident.update),
    ]:
        change(matrix)
        result = resident.solve(B, rtol=1e-12)
        assert result.x == pytest.approx(np.linalg.solve(sp.csr_matrix(matrix).toarray() - term, B))
        assert result.pc == "jacobi" and resident.info().block_size == 2
    assert earlier.result().x == pytest.approx(np.linalg.solve(A.toarray() - term, B), abs=1e-6)
    resident.info()
    assert len(client.matrices()) == 1


def test_values_follow_the_new_pattern_and_a_refusal_keeps_the_old(client):
    resident = client.matrix(A, rtol=1e-12)
    with pytest.raises(krylovd.NotFiniteError):
        resident.update(WIDER * np.nan)
    assert A @ resident.solve(B).x == pytest.approx(B)
    resident.update(WIDER)
    resident.update(2 * WIDER.data)
    assert 2 * WIDER @ resident.solve(B).x == pytest.approx(B)


def test_the_null_space_and_the_fields_stay(client):
    def laplacian(graph):
        return sp.csgraph.laplacian(abs(graph + graph.T)).tocsr()

    resident, b = client.matrix(laplacian(A), fields=np.arange(N) % 2), B[:, 0] - B[:, 0].mean()
    resident.submit_null_space(constants=True)
    resident.set_fields(np.arange(N) % 3)
    resident.update(laplacian(WIDER))
    result = resident.solve(b, pc="fieldsplit", view=True, rtol=1e-10)
    assert result.x == pytest.approx(np.linalg.pinv(laplacian(WIDER).toarray()) @ b, abs=1e-7)
    assert result.view.count("16 rows") == 3


def test_a_refused_change_is_not_repeated_for_a_new_pattern(client):
    resident = client.matrix(A)
    resident.submit_fields(np.arange(N) % 3).result()
    for _ in range(2):
        with pytest.raises(krylovd.InputError, match="2 field labels"):
            resident.submit_fields([0, 1]).result()
    resident.update(WIDER)
    assert resident.solve(B, pc="fieldsplit", view=True).view.count("16 rows") == 3


def test_fields_as_numpy_reads_them(client):
    resident = client.matrix(A, fields=np.arange(N) >= 10, pc="fieldsplit", view=True)
    assert "10 rows" in resident.solve(B).view
    resident.set_fields(np.arange(N)[:, None] % 3.0)
    with pytest.raises(krylovd.InputError, match="row 1 has nan"):
        resident.set_fields(np.r_[0, np.nan, np.ones(N - 2)])
    assert resident.solve(B).view.count("16 rows") == 3


def test_large_indices_are_compared_to_the_last(client):
    rows = 1_100_000
    matrix = sp.eye(rows, format="csr")
    resident = client.rectangular(matrix)
    resident.update(2 * matrix)
    matrix.indices[-1] = 0
    with pytest.raises(krylovd.InputError, match=f"row {rows - 1}, column 0"):
        resident.update(matrix)


def test_the_inverse(client):
    symmetric = poisson(8, 6)
    found = sl.eigsh(symmetric, 3, sigma=0, OPinv=client.matrix(symmetric).inverse(rtol=1e-12), v0=B[:, 0])[0]
    assert found == pytest.approx(np.linalg.eigvalsh(symmetric.toarray())[:3])
    for matrix in (A, A + 1j * sp.eye(N)):
        inverse, expected = client.matrix(matrix, rtol=1e-12).inverse(), np.linalg.inv(matrix.toarray())
        assert inverse @ B == pytest.approx(expected @ B)
        assert pytest.approx(expected.conj().T @ B @ [1, 1j]) == inverse.H @ (B @ [1, 1j])


@pytest.mark.parametrize(("update", "factor"), [("rebuild", 3), ("auto", 3), ("keep", 1)])
def test_the_operators_follow_an_update(client, update, factor):
    resident = client.matrix(A, pc="jacobi", pc__update=update, rtol=1e-12)
    inverse, preconditioner = resident.inverse(), resident.preconditioner()
    resident.update(3 * A)
    assert preconditioner @ B == pytest.approx(B / (factor * A.diagonal()[:, None]))
    resident.update(WIDER)
    assert WIDER @ (inverse @ B) == pytest.approx(B)


def test_the_preconditioner_is_one_linear_application(client):
    resident = client.matrix(A)
    assert resident.preconditioner(pc="jacobi") @ B == pytest.approx(B / A.diagonal()[:, None], rel=1e-14)
    with pytest.raises(krylovd.InputError, match="inner method"):
        resident.preconditioner(pc="schwarz", schwarz__local__method="gmres")
    matrix = poisson(40, 40)
    u, v = np.random.default_rng(2).normal(size=(2, 1600))
    for pc in ("amg", "bilu0", None):
        m = client.matrix(matrix).preconditioner(pc=pc)
        assert m @ (1e9 * u + 1j * v) / 1e9 == pytest.approx(m @ u + 1e-9j * (m @ v), rel=1e-10)
        assert m @ (u - 3 * v) == pytest.approx(m @ u - 3 * (m @ v), abs=1e-11)
        assert v @ (m @ u) == pytest.approx(u @ (m @ v), rel=1e-5)
    steps = []
    x, status = sl.cg(matrix, u, M=m, atol=0, callback=steps.append)
    assert status == 0 and len(steps) < 40 and matrix @ x == pytest.approx(u, abs=1e-3)
