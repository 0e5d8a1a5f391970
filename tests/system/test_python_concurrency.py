"""The Python package's requests, shared arrays and groups."""

import gc
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from harness import SpreadClient, wait_until
from serving import ENDLESS, SLOW, SLOW_B
from systems import B, T, X, assert_solution, assert_still_serves, endless

import krylovd

pytestmark = pytest.mark.ranks(2)


def test_requests_run_in_order_and_keep_their_arrays(client):
    resident = client.matrix(T.copy(), wait=False)
    requests = [resident.upload]
    for k in range(1, 6):
        requests += [resident.submit_update(k * T.data), resident.submit_solve(B.copy())]
    del resident
    gc.collect()
    assert requests[-1].wait() and all(request.done() for request in requests)
    for k, request in enumerate(requests[2::2], start=1):
        assert_solution(request.result(), X / k)
        assert request.result() is request.result()


def test_wells_and_null_space_in_the_background(client):
    with client.matrix(T) as resident:
        resident.submit_wells([krylovd.Well([0, 2], [[1, 1]], np.float32([[1, 1]]), [[1]])])
        assert_solution(resident.solve([-2, 3, 4]), X)
    with client.matrix(sp.csr_matrix([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])) as resident:
        resident.submit_null_space([2, 2, 2])
        assert resident.solve([1, 1, 1], check=False).reason == "inconsistent"


def test_a_request_can_be_polled_and_cancelled(client):
    matrix, b, options = endless()
    request = client.matrix(matrix, **options).submit_solve(b)
    wait_until(lambda: client.status().activity == "solve", "the solve to start")
    assert not request.done() and not request.wait(0.01)
    request.cancel()
    for _ in range(2):
        with pytest.raises(krylovd.CancelledError):
            request.result()
    assert_still_serves(client)


def test_a_dropped_request_runs_and_its_failure_is_seen(client):
    with client.matrix(T) as resident:
        resident.submit_update(2 * T.data)
        assert_solution(resident.solve(B), X / 2)
        with pytest.raises(krylovd.InputError, match="not finite"):
            resident.submit_update(np.nan * T.data)
            resident.solve(B)
        assert_solution(resident.solve(B), X / 2)


@pytest.mark.ranks(1)
def test_dropped_requests_keep_their_matrices_until_they_have_run(client):
    with client.dense(T.toarray()) as a, client.dense_zeros((3, 1)) as product, client.matrix(SLOW) as slow:
        before, x, operand = client.status().matrices, np.zeros(3), client.dense(X)
        obstacle = slow.submit_solve(SLOW_B, **ENDLESS)
        client.matrix(T, wait=False).submit_solve(B, out=x, preconditioner_source=client.matrix(T, wait=False))
        a.submit_multiply(operand, out=product)
        del operand
        gc.collect()
        obstacle.cancel()
        np.testing.assert_allclose(product.download().ravel(), B)
        np.testing.assert_allclose(x, X)
        wait_until(lambda: client.status().matrices <= before, "the dropped matrices to go")


def test_requests_and_shared_arrays_outlive_their_client(daemon):
    matrix, b, options = endless()
    with daemon.connect() as client:
        assert client.address == daemon.address
        x = client.shared_zeros(3)
        finished = client.matrix(T).submit_solve(B, out=x)
        assert finished.wait()
        resident = client.matrix(matrix, **options)
        running, _dropped = resident.submit_solve(b), resident.submit_solve(b)
    assert_solution(finished.result(), X)
    with pytest.raises(krylovd.CancelledError):
        running.result()
    assert not krylovd.is_shared(x)


def test_shared_arrays_are_used_in_place(client):
    values, b, x = client.shared_zeros(7), client.shared_zeros((3, 2), order="F"), client.shared_zeros((2, 3)).T
    assert krylovd.is_shared(x[1:]) and not krylovd.is_shared(x.copy()) and not values.any()
    values[:], b[:] = 2 * T.data, np.outer(B, [2, 4])
    with client.matrix(T) as resident:
        before = client.status().shared_bytes
        resident.update(values)
        result = resident.solve(b, out=x)
        assert client.status().shared_bytes - before == values.nbytes + b.nbytes + x.nbytes
        assert result.x is x
        assert_solution(result, np.outer(X, [1, 2]))
        assert resident.solve(b, guess=x, out=x, rtol=1e-6).iterations == 0
        for unfit in (b, np.zeros((3, 2)), np.zeros(3), x.astype(np.float32)):
            with pytest.raises(krylovd.InputError, match="out must"):
                resident.solve(b, out=unfit)
    with pytest.raises(krylovd.InputError, match="shape"):
        client.shared_zeros((-2, -2))


def in_a_group(daemon, bounds, work):
    """Runs work(client, member, rows) for each slice of T's rows, and gives the results."""
    group = uuid.uuid4().hex

    def take_part(number):
        first, end = bounds[number : number + 2]
        place = {"first_row": first, "rows": end - first, "total_rows": 3}
        member = krylovd.Member(group=group, number=number, count=len(bounds) - 1, **place)
        with SpreadClient(daemon) as client:
            return work(client, member, slice(first, end))

    with ThreadPoolExecutor(len(bounds)) as pool:
        return list(pool.map(take_part, range(len(bounds) - 1)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_members_pass_their_own_rows(daemon, form):
    def work(client, member, rows):
        with client.matrix(T[rows].asformat(form), member=member) as resident:
            resident.update((2 * T)[rows].tocsr() if form == "coo" else (2 * T)[rows].tocoo())
            return resident.solve(B[rows]).x

    np.testing.assert_allclose(np.concatenate(in_a_group(daemon, [0, 1, 1, 3], work)), X / 2, rtol=1e-6)


@pytest.mark.parametrize("form", ["csr", "coo", "bsr"])
def test_members_pass_local_indices_and_ghosts(daemon, form):
    def work(client, member, rows):
        ghosts = [k for k in (2, 1, 0) if not rows.start <= k < rows.stop]
        local, side = T[rows][:, [*range(rows.start, rows.stop), *ghosts]], 2 if form == "bsr" else 1
        local = sp.kron(local, np.eye(side), "csr").tobsr((side, side)).asformat(form)
        member = replace(member, first_row=side * member.first_row, rows=side * member.rows, total_rows=side * 3)
        with pytest.raises(krylovd.InputError, match="ghost 0 is 3, but the matrix's indices run from 0 to 2"):
            client.matrix(local, member=replace(member, ghosts=[3, *ghosts[1:]]))
        outside = krylovd.csr([0] + [1] * member.rows, [member.rows], [1.0])
        with pytest.raises(krylovd.InputError, match=r"entry 0 has the local column \d, but .* and 0 ghosts"):
            client.matrix(outside, member=replace(member, ghosts=[]))
        with client.matrix(local, member=replace(member, ghosts=ghosts)) as resident:
            resident.update(2 * local.tocoo())
            return resident.solve(B[rows].repeat(side)).x[::side]

    np.testing.assert_allclose(np.concatenate(in_a_group(daemon, [0, 1, 3], work)), X / 2, rtol=1e-6)


def test_one_members_mistake_fails_the_call_for_all_and_keeps_them_in_step(daemon):
    def work(client, member, rows):
        mistaken = member.number == 1
        with pytest.raises(krylovd.InputError, match="rows have the shape"):
            client.matrix(T if mistaken else T[rows], member=member)
        with client.matrix(T[rows], member=member) as resident:
            with pytest.raises(krylovd.InputError, match="new matrix must be of shape"):
                resident.update(T if mistaken else 2 * T[rows])
            with pytest.raises(krylovd.InputError, match="b must be of shape"):
                resident.solve(B if mistaken else 2 * B[rows])
            return resident.solve(B[rows]).x

    np.testing.assert_allclose(np.concatenate(in_a_group(daemon, [0, 2, 3], work)), X, rtol=1e-6)


@pytest.mark.ranks(1, 2, 3, 4)
def test_entries_that_two_clients_repeat_add_up(daemon):
    def work(client, member, rows):
        entries = T.tocoo()
        share = (0.375, 0.625)[member.number] * entries.data
        return client.solve(krylovd.coo(3, entries.row, entries.col, share), B[rows], member=member).x

    np.testing.assert_allclose(np.concatenate(in_a_group(daemon, [0, 1, 3], work)), X, rtol=1e-6)
