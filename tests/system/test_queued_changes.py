"""A call that was queued behind a change never runs on the values that the change was to replace."""

import signal

import native
import numpy as np
import pytest
from harness import wait_until
from serving import endless_solve
from systems import B, T, X, assert_solution

import krylovd

pytestmark = pytest.mark.ranks(2)
NAN = np.array([1.0, np.nan, 1.0])
CHANGES = {
    "values": lambda matrix: matrix.submit_update(T.data * np.nan),
    "wells": lambda matrix: matrix.submit_wells([krylovd.Well([0], [[1.0]], [[1.0]], [[0.0]])]),
    "null space": lambda matrix: matrix.submit_null_space(NAN),
    "weights": lambda matrix: matrix.submit_cpr_weights(NAN),
}


def assert_not_run(request):
    with pytest.raises(krylovd.InputError, match="queued before it failed"):
        request.result()


def assert_refused(request):
    with pytest.raises(krylovd.InputError):
        request.result()


@pytest.mark.parametrize("change", CHANGES)
def test_a_solve_fails_until_the_refusal_has_been_reported(client, change):
    matrix, other = client.matrix(T), client.matrix(T)
    refused = CHANGES[change](matrix)
    assert_not_run(matrix.submit_solve(B))
    assert refused.done()
    assert_not_run(matrix.submit_solve(B))
    assert_solution(other.solve(B), X)
    assert_refused(refused)
    assert_solution(matrix.solve(B), X)


def test_a_solve_that_still_waits_when_the_refusal_is_reported(daemon, client):
    matrix, other = client.matrix(T), client.matrix(T)
    with endless_solve(daemon):
        earlier, blocker = matrix.submit_solve(B), other.submit_solve(B)
        update, later = matrix.submit_update(2 * T.data), matrix.submit_solve(B)
        update.cancel()
        with pytest.raises(krylovd.CancelledError):
            update.result()
        informed = matrix.submit_solve(B)
    assert_not_run(later)
    for request in earlier, blocker, informed:
        assert_solution(request.result(), X)


def test_only_a_later_change_of_the_same_kind_makes_up_for_it(client):
    matrix = client.matrix(T)
    refused, unrelated = CHANGES["values"](matrix), matrix.submit_cpr_weights(np.ones(3))
    stale, repeated, fresh = matrix.submit_solve(B), matrix.submit_update(2 * T.data), matrix.submit_solve(B)
    assert_not_run(stale)
    assert_solution(fresh.result(), X / 2)
    assert_refused(refused)
    assert unrelated.result() is repeated.result() is None


def test_a_preconditioner_source_a_dump_and_a_detached_job(client):
    matrix, source, kept = client.matrix(T), client.matrix(T), client.keep("unchanging", T)
    refusals = [CHANGES["values"](source), kept.submit_update(2 * T.data)]
    assert_not_run(matrix.submit_solve(B, preconditioner_source=source))
    for call in source.dump, lambda: kept.detach_solve(B):
        with pytest.raises(krylovd.InputError, match="queued before it failed"):
            call()
    for refused in refusals:
        assert_refused(refused)
    client.remove("unchanging")


def test_a_name_does_not_open_the_matrix_that_a_refused_upload_was_to_replace(client):
    client.keep("taken", T)
    replacement = client.matrix(2 * T, keep="taken", wait=False)
    with pytest.raises(krylovd.InputError, match="queued before it failed: a matrix is already kept"):
        client.open("taken")
    assert_refused(replacement.upload)
    assert_solution(client.open("taken").solve(B), X)
    client.remove("taken")


def test_the_failure_spreads_through_resident_products(client):
    a, b, product = client.dense(T.toarray()), client.dense(X[:, None]), client.dense_zeros((3, 1))
    solver = client.dense(np.eye(3))
    requests = [a.submit_update(np.full((3, 3), np.nan)), a.submit_multiply(b, out=product)]
    assert_not_run(solver.submit_solve(product))
    assert_not_run(a.submit_solve(B))
    assert_not_run(requests[1])
    assert_refused(requests[0])
    a.multiply(b, out=product)
    np.testing.assert_allclose(product.download().ravel(), B)


def test_an_operators_coefficients(client):
    basis = krylovd.lagrange_basis(1, nodes=2, points=2)
    operator = client.operator(basis, [[0, 1], [1, 2]], [[0.0], [1.0], [2.0]], mass=1)
    refused = operator.submit_coefficients(mass=[1, np.nan])
    assert_not_run(operator.submit_solve(B))
    assert_refused(refused)
    np.testing.assert_allclose(operator.apply(np.ones(3)), [0.5, 1, 0.5])


def test_a_solve_that_was_given_up_leaves_its_shared_x_alone(start_daemon):
    """The daemon is frozen with the request unread, and carries it out after the client has moved on."""
    daemon = start_daemon()
    with native.Clients(daemon.address) as connect, daemon.connect() as observer:
        client = connect("timeout=3")
        matrix, x = client.matrix(T).creation.finish(), client.share(np.zeros(3))
        daemon.process.send_signal(signal.SIGSTOP)
        with pytest.raises(native.Failure, match="timeout: "):
            matrix.solve(B, x=x).finish()
        assert not native.kd().kd_buffer_is_shared(client.buffers[0])
        x[:] = B
        daemon.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "request=solve" in daemon.log(), "the abandoned solve to end")
        assert observer.status().clients == 2
        np.testing.assert_array_equal(x, B)
        np.testing.assert_allclose(matrix.solve(x, x=x).finish(), X)
