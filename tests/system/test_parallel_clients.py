"""Several clients that each hold some rows of one matrix."""

import ctypes
import itertools
import uuid
from pathlib import Path

import native
import numpy as np
import pytest
import scipy.sparse as sp
from harness import build, is_hydra, mpirun, run, wait_until
from serving import ENDLESS_TEXT, SLOW, SLOW_B, await_activity, banded
from systems import B, T, X, assert_still_serves

from krylovd import _abi


@pytest.fixture
def connect(daemon, client):
    with native.Clients(daemon.address) as clients:
        yield clients
    assert_still_serves(client)
    wait_until(lambda: client.status().matrices == 0, "the group's matrix to be released")


class Group:
    def __init__(self, count):
        self.name, self.count = uuid.uuid4().hex.encode(), count

    def join(self, client, number, matrix, span, *, count=None, **keywords):
        first, end = span
        member = native.sized(
            _abi.kd_member, group=self.name, number=number, count=count or self.count, first_row=first, rows=end - first
        )
        return client.matrix(matrix[first:end], member=ctypes.pointer(member), **keywords)


def create(clients, matrix, cuts):
    group = Group(len(clients))
    members = [group.join(each, number, matrix, cuts[number : number + 2]) for number, each in enumerate(clients)]
    return [member.creation.finish() for member in members]


def one_error(requests):
    """The error with which all of these fail."""
    errors = set()
    for request in requests:
        with pytest.raises(native.Failure) as caught:
            request.finish()
        errors.add(str(caught.value))
    assert len(errors) == 1, errors
    return errors.pop()


def solve_slices(members, b, cuts, options=""):
    return [
        each.solve(b[first:end], options) for each, (first, end) in zip(members, itertools.pairwise(cuts), strict=True)
    ]


@pytest.mark.parametrize("with_ranges", [False, True])
def test_each_member_by_its_own_path(connect, ranks, with_ranges):
    """Streamed, no rows, shared, inline and relayed; numbered in another order than their rows."""
    matrix = banded(150_000)
    spans = [(90_000, 150_000), (0, 0), (50_010, 90_000), (50_000, 50_010), (0, 50_000)]
    clients = [connect(), connect(), connect(), connect(), connect("streams=0")]
    places = [np.array, np.array, clients[2].share, np.array, np.array]
    ranges = {"arrays": {"row_ranges": 150_000 * np.arange(ranks + 1) ** 2 // ranks**2}, "row_range_count": ranks}
    group = Group(len(spans))
    members = [
        group.join(clients[k], k, matrix, span, place=places[k], **(ranges if with_ranges else {}))
        for k, span in enumerate(spans)
    ]
    x = np.random.default_rng(1).uniform(1, 2, (2, 150_000))
    b = (matrix @ x.T).T
    requests = []
    for member, place, (first, end) in zip(members, places, spans, strict=True):
        mine = place(np.ascontiguousarray(b[:, first:end]))
        requests.append(
            (
                member.solve(mine),
                member.update(place(2 * matrix[first:end].data)),
                member.solve(mine, x=mine, guess=mine),
            )
        )
    for member, (before, update, after), (first, end) in zip(members, requests, spans, strict=True):
        member.creation.finish()
        update.finish()
        np.testing.assert_allclose(before.finish(), x[:, first:end], rtol=1e-5)
        np.testing.assert_allclose(after.finish(), x[:, first:end] / 2, rtol=1e-5)


@pytest.mark.ranks(2)
def test_variable_blocks_follow_the_rows(connect):
    blocks = [np.array([[0.0, 1], [2, 0]]), np.array([[3.0]]), np.array([[0.0, 0, 4], [0, 5, 1], [6, 1, 0]])]
    matrix, group, cuts = sp.block_diag(blocks, format="csr"), Group(2), [0, 3, 6]
    members = [
        group.join(
            connect(),
            1 - k,
            matrix,
            cuts[k : k + 2],
            arrays={"variable_block_sizes": np.int32(sizes)},
            variable_block_count=len(sizes),
        )
        for k, sizes in enumerate([[2, 1], [3]])
    ]
    slices = solve_slices(
        [each.creation.finish() for each in members], matrix @ np.ones(6), cuts, "pc=vpbjacobi max_iter=1"
    )
    np.testing.assert_allclose(np.concatenate([request.finish() for request in slices]), 1)


@pytest.mark.ranks(2)
@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"span": (1, 3)}, "input: members 1 and 2 both own row 1"),
        ({"span": (3, 3)}, "input: no member owns rows 2 to 2"),
        ({"rows": 4}, "input: members 0 and 2 disagree on the matrix's rows: 3 and 4"),
        ({"block_size": 3}, "input: members 0 and 2 disagree on the block size: 1 and 3"),
        (
            {"options": "rtol=1"},
            "input: members 0 and 2 disagree on the options: 'ranks=all partition=rows' and 'rtol=1'",
        ),
        ({"number": 1}, "input: two clients both claim to be member 1"),
        ({"number": 3}, "input: a group of 3 has no member 3: they count from 0"),
        ({"count": 4}, "input: members 0 and 2 disagree on the number of members: 3 and 4"),
        ({"values": None}, "input: member 2: values is NULL"),
        (None, "timeout: member 2 did not arrive within 0.5 s; 2 of 3 members did"),
    ],
)
def test_a_bad_member_gives_all_one_error(connect, changes, error):
    group, clients = Group(3), [connect("group_timeout=0.5") for _ in range(3)]
    members = [group.join(clients[k], k, T, (k, k + 1)) for k in (0, 1)]
    if changes:
        members.append(group.join(clients[2], **{"number": 2, "matrix": T, "span": (2, 3), **changes}))
    assert one_error(member.creation for member in members) == error


@pytest.mark.ranks(2)
def test_the_group_outlives_failed_calls(connect):
    cuts = [0, 2, 3]
    first, second = members = create([connect(), connect()], T, cuts)
    for requests, error in [
        (lambda: (first.update(T.data[:5]), second.update(T.data[:1])), "member 1: an update needs 2 values, not 1"),
        (lambda: (first.update(T.data[:5]), second.solve(B[2:])), "disagree on what to do: 'update' and 'solve'"),
        (lambda: (first.solve(B[:2], guess=X[:2]), second.solve(B[2:])), "member 1 gives no guess"),
        (lambda: (first.solve(np.ones((2, 2))), second.solve(B[2:])), "right-hand sides: 2 and 1"),
        (lambda: (first.solve(B[:2]), second.solve(np.array([np.nan]))), "row 2"),
    ]:
        assert error in one_error(requests())

    early = first.solve(B[:2]).cancel()
    assert early.wait(-1)
    assert one_error([early, second.solve(B[2:])]) == "cancelled: member 0: the call has been cancelled"
    np.testing.assert_allclose(np.concatenate([request.finish() for request in solve_slices(members, B, cuts)]), X)

    waiting = first.solve(B[:2])
    second.release()
    assert one_error([waiting, first.solve(B[:2])]) == "input: member 1 has released the matrix or disconnected"


@pytest.mark.ranks(2)
def test_the_group_outlives_a_late_member(connect):
    """Where the hasty member must not time out, it comes second: a query follows the other's job on its connection."""
    hasty, patient, group = connect("group_timeout=0.25"), connect(), Group(2)
    second = group.join(patient, 1, T, (2, 3))
    second.creation.wait(0), patient.traffic()
    first = group.join(hasty, 0, T, (0, 2))
    first.creation.finish(), second.creation.finish()

    early = first.solve(B[:2])
    assert early.wait(-1)
    error = one_error([early, second.solve(B[2:])])
    assert error == "timeout: member 1 did not arrive within 0.25 s; 1 of 2 members did"
    waiting = second.solve(B[2:])
    waiting.wait(0), patient.traffic()
    np.testing.assert_allclose(np.concatenate([first.solve(B[:2]).finish(), waiting.finish()]), X)


@pytest.mark.ranks(2)
def test_one_member_cancels_for_all(connect, client):
    cuts = [0, 5, 10_000, 20_000]
    requests = solve_slices(create([connect() for _ in range(3)], SLOW, cuts), SLOW_B, cuts, ENDLESS_TEXT)
    await_activity(client, "solve")
    requests[1].cancel()
    assert one_error(requests) == "cancelled: member 1: the call has been cancelled"


def test_an_mpi_program_with_a_private_daemon(tmp_path, device):
    program = build("mpicc", Path(__file__).with_name("mpi_checks.c"), tmp_path, "krylovd-mpi")
    launcher = mpirun(3, "core" if is_hydra() else "core:overload-allowed")
    lines = run([*launcher, program, f"ranks=2 device={device}"]).stdout.splitlines()
    assert sorted(lines) == [
        *3 * ["input: member 2: values is NULL"],
        *3 * ["input: option ranks takes a whole number up to 4096, not 'many'"],
        *3 * ["input: process 1: the number of rows is negative"],
        "x[0] = 1.000000 on 2 ranks",
        "x[1] = 2.000000 on 2 ranks",
        "x[2] = 3.000000 on 2 ranks",
    ]
