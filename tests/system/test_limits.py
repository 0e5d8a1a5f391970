"""Limits, leases, and faults that hurt nobody else."""

import contextlib
import ctypes
import re
import signal
import socket
import time

import native
import numpy as np
import pytest
from harness import PATIENCE, wait_until
from keys import Keys
from serving import (
    ENDLESS,
    SLOW,
    SLOW_B,
    await_activity,
    banded,
    client_process,
    endless_solve,
    held,
    mapped_buffers,
    remove_all_kept,
    with_own_mounts,
)
from systems import B, T, X, assert_solution, assert_still_serves, relative_residual
from wire import COO, ONE_COLUMN, PATTERN, SHAPE, Wire

import krylovd

MB = 10**6
STREAMED = [{"role": role, "place": "STREAM"} for role in PATTERN]


@pytest.fixture(scope="module")
def keys(launch, tmp_path_factory, device):
    """Of a daemon with small limits, where the matrices' memory is the GPU's or the host's."""
    folder = tmp_path_factory.mktemp("limits")
    keys = Keys(folder)
    keys.admit("alice", "bob", "carol")
    memory, megabytes = ("device", 8) if device == "gpu" else ("host", 40)
    limits = {
        f"user-{memory}-memory": megabytes * MB,
        f"max-{memory}-memory": megabytes * MB * 3 // 2,
        "user-matrices": 100,
        "max-matrices": 120,
        "user-queue": 3,
        "max-queue": 5,
        "user-stored": 6,
        "user-stored-size": 4 * MB,
        "state-dir": folder / "state",
    }
    daemon = launch(2, arguments=[*keys.flags, *(f"--{name}={value}" for name, value in limits.items())])
    yield keys
    keys.stop(daemon)


@pytest.fixture
def users(keys):
    with keys.connect("alice") as alice, keys.connect("bob") as bob:
        yield alice, bob
        for client in (alice, bob):
            remove_all_kept(client)
    with keys.connect("carol") as carol:
        wait_until(lambda: held(carol) == 0, "all memory to come back")


def fill(client, matrix, error, **options):
    """Uploads until the daemon refuses, and gives the matrices and its message."""
    matrices = []
    for _ in range(200):
        try:
            matrices.append(client.matrix(matrix, partition="rows", **options))
        except error as refusal:
            return matrices, str(refusal)
    return pytest.fail("the daemon took them all")


def test_memory_for_each_user_and_in_all(users):
    alice, bob = users
    a = banded(30_000)
    hers, refusal = fill(alice, a, krylovd.OutOfMemoryError, ranks="all")
    assert "--user-" in refusal
    his, refusal = fill(bob, a, krylovd.OutOfMemoryError, ranks="all")
    assert "--max-" in refusal
    assert 0 < len(his) < len(hers)
    for _ in range(5):  # what has just been released is free
        hers.pop().release()
        hers.append(alice.matrix(a, ranks="all", partition="rows"))


def test_running_out_on_the_way_fails_that_request_alone(users):
    alice, bob = users
    a, b = banded(30_000), np.ones(30_000)
    hers, his = (client.matrix(a, ranks="all", method="gmres", restart=5, pc="bilu0") for client in users)
    before = hers.solve(b)
    with pytest.raises(krylovd.OutOfMemoryError, match=r"would pass the daemon's --user-\w+-memory"):
        hers.solve(b, restart=1000)
    np.testing.assert_array_equal(hers.solve(b).x, before.x)
    assert relative_residual(a, his.solve(b).x, b) < 1e-8
    assert_still_serves(alice)
    assert_still_serves(bob)


@pytest.mark.parametrize("pc", ["bilu0", "amg", "jacobi"])
def test_any_allocation_may_be_the_one_too_many(users, pc):
    """Ballast shrinks in small steps, so that the solve fails ever later, until it fits."""
    alice, _ = users
    a, b = banded(8_000), np.ones(8_000)
    matrix = alice.matrix(a, ranks="all", method="bicgstab", pc=pc, transpose=True)
    ballast = []
    for rows in (60_000, 15_000, 4_000, 1_000):
        ballast += fill(alice, banded(rows), krylovd.OutOfMemoryError, ranks="all")[0]
    failures = 0
    while True:
        try:
            assert relative_residual(a.T, matrix.solve(b).x, b) < 1e-8
            break
        except krylovd.OutOfMemoryError:
            failures += 1
            ballast.pop().release()
    assert failures > 1


def test_counts(users, keys):
    alice, bob = users
    hers, refusal = fill(alice, T, krylovd.RefusedError)
    assert (len(hers), "--user-matrices allows 100" in refusal) == (100, True)
    his, refusal = fill(bob, T, krylovd.RefusedError)
    assert (len(his), "--max-matrices allows 120" in refusal) == (20, True)
    for matrix in hers + his:
        matrix.release()

    slow, small = alice.keep("slow", SLOW, **ENDLESS), bob.keep("small", T)
    jobs = [slow.detach_solve(SLOW_B) for _ in range(3)]
    await_activity(alice, "solve")
    with pytest.raises(krylovd.RefusedError, match="--user-queue allows 3"):
        slow.solve(SLOW_B)
    waiting = [small.detach_solve(B) for _ in range(2)]
    with pytest.raises(krylovd.RefusedError, match="--max-queue allows 5"):
        small.detach_solve(B)
    for job in reversed(jobs):
        job.cancel()
    assert_solution(waiting[1].result(), X)

    with pytest.raises(krylovd.RefusedError, match="--user-stored-size"):
        alice.keep("large", banded(100_000), device="cpu")  # on a GPU it would also pass the memory limit
    alice.keep("fifth", T)
    alice.keep("sixth", T)
    with pytest.raises(krylovd.RefusedError, match="--user-stored allows 6"):
        alice.keep("seventh", T)
    assert not list((keys.folder / "state").glob("*.new"))


@pytest.fixture(scope="module")
def strict(launch):
    """A daemon with little patience and small messages."""
    flags = ["--lease=1", "--rank-timeout=1", "--max-chunk-size=8K", "--max-header-size=8K", "--max-host-memory=1G"]
    daemon = launch(2, arguments=flags)
    yield daemon
    daemon.stop()


@pytest.fixture
def wire(strict, schema):
    client = Wire(schema, strict.address)
    client.greet()
    yield client
    client.socket.close()


def test_oversized_declarations_are_refused_at_once(strict, wire):
    """The ranks are busy, so the answers cannot have waited for them, and nothing can have been allocated."""
    matrix = wire.create().done.matrix
    with endless_solve(strict):
        for changes in ({"entries": 10**8}, {"rows": 10**8}, {"rows": 10**15, "entries": 2**62}):
            job = {"create": {**SHAPE, "index_bytes": 8, **changes}, "options": "device=cpu", "arrays": STREAMED}
            for name in ("", "kept"):
                assert wire.schema.Status.Name(wire.ask(job={**job, "name": name}).failure.status) == "MEMORY"
        job = {"create": {**SHAPE, "entries": 10**8}, "options": "device=cpu", "arrays": STREAMED}
        wire.refused(wire.ask(job=job), "MEMORY", "--max-host-memory")
    wire.assert_solves(matrix, X)


def test_shared_buffers_count(strict):
    """They are never touched, so they take none of this machine's memory."""

    def is_shared(client, megabytes):
        client.buffers.append(ctypes.c_void_p())
        size, place = ctypes.c_size_t(megabytes * MB), ctypes.byref(client.buffers[-1])
        native.check(native.kd().kd_buffer_create(client.handle, size, place))
        return native.kd().kd_buffer_is_shared(client.buffers[-1])

    with native.Clients(strict.address) as connect, strict.connect() as observer:
        first, second = connect(), connect()
        wait_until(lambda: held(observer) == 0, "earlier matrices to go")
        assert is_shared(first, 600)
        assert held(observer) == 600 * MB
        assert not is_shared(second, 600)
        wait_until(lambda: re.search("is not shared: .* --max-host-memory", strict.log()), "the reason")
        with endless_solve(strict):
            for _ in range(20):
                first.free_buffers()
                assert is_shared(first, 600)
            assert mapped_buffers(strict)[0] == 1
        wait_until(lambda: held(observer) == 600 * MB, "the matrix to go")
        assert is_shared(second, 473)
        with pytest.raises(krylovd.OutOfMemoryError, match="--max-host-memory"):
            observer.matrix(banded(30_000), device="cpu")
        first.close()
        second.free_buffers()
        wait_until(lambda: held(observer) == 0, "the buffers to go")


def test_a_relayed_chunk_goes_only_to_the_client_that_asked(strict, wire):
    """A second greeting is what the daemon sees of another client with the same routing id."""
    transfer = wire.solve(wire.create().done.matrix, x={"place": "STREAM"}).done.transfer
    with endless_solve(strict):
        wire.send(get={"ticket": transfer.ticket, "rank": 1, "role": "SOLUTION", "bytes": 8})
        wire.greet()
    assert wire.create().WhichOneof("kind") == "done"


def test_a_containers_memory_limit_counts(start_daemon, schema):
    mounts = """mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory &&
        echo 500000000 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes"""
    wire = Wire(schema, start_daemon(device="cpu", wrapper=with_own_mounts(mounts)).address)
    wire.greet()
    job = {"create": {**SHAPE, "entries": 2 * 10**7}, "arrays": STREAMED}
    wire.refused(wire.ask(job=job), "MEMORY", "the host's usable 450.0 MB")
    wire.socket.close()


def test_small_chunks_and_headers(strict, wire):
    assert wire.welcome.chunk_bytes == 8192
    wire.refused(wire.ask(job={"options": 9000 * " ", "measure": {}}), "PROTOCOL", "over the limit of 8192")
    wire.refused(wire.ask(bytes(9000), put={"bytes": 9000}), "PROTOCOL", "to 8192 bytes")
    wire.refused(wire.ask(bytes(9000), job={"measure": {}}), "PROTOCOL", "at most 8192 bytes")
    a, b = banded(5_000), np.ones(5_000)
    with strict.connect() as client:
        job = client.keep("a", a, ranks="all").detach_solve(b)
        assert relative_residual(a, job.result().x, b) < 1e-8
        job.remove()
        client.remove("a")


def test_a_release_behind_a_job(strict, wire):
    """A matrix's own job still runs. That of a guest fails, and leaves nothing behind."""
    matrix = wire.create().done.matrix
    arrays = [{"role": "RIGHT_HAND_SIDE"}, {"role": "SOLUTION"}]
    guest = wire.ask(open={"name": str(matrix)}).listing.handle
    assert wire.solve(guest, b={"place": "STREAM"}).HasField("ready")
    wire.refused(wire.ask(release={"matrix": guest}), "INPUT", "has been released")
    with endless_solve(strict):
        wire.send(B.tobytes(), job={"matrix": matrix, "solve": ONE_COLUMN, "arrays": arrays})
        wire.send(release={"matrix": matrix})
        assert wire.ask(status={}).status.queued_requests == 1
    assert wire.receive().done.report.results[0].converged


def test_a_lease_ends_for_the_frozen_alone(strict, wire):
    """The wire's client, like the first library, has promised no renewals."""
    script = """client = krylovd.Client(sys.argv[1]); a = client.matrix(banded(777))
buffer = client.shared_zeros(99); print(); input()
try:
    a.solve(np.ones(777))
except krylovd.LostError as error:
    print(error)"""
    old = wire.create().done.matrix
    with strict.connect() as idle, strict.connect() as observer, client_process(script, strict.address) as frozen:
        matrix = idle.matrix(T)
        assert any(each.rows == 777 for each in observer.matrices())
        assert mapped_buffers(strict) == [1, 1]
        frozen.send_signal(signal.SIGSTOP)
        wait_until(lambda: all(each.rows != 777 for each in observer.matrices()), "the lease to end")
        wait_until(lambda: mapped_buffers(strict) == [0, 0], "its buffer to go")
        time.sleep(0.5)
        frozen.send_signal(signal.SIGCONT)
        assert b"its lease ended" in frozen.communicate(b"\n", PATIENCE)[0]
        assert_solution(matrix.solve(B), X)
    wire.assert_solves(old, X)


def test_a_frozen_rank_ends_the_calls(strict):
    rank = strict.rank_processes()[1]
    with strict.connect() as queued, endless_solve(strict) as solve:
        request = queued.matrix(T, wait=False).upload
        rank.suspend()
        try:
            for call in (lambda: solve.result(PATIENCE), request.result):
                with pytest.raises(krylovd.LostError, match="rank 1 of the daemon is frozen"):
                    call()
        finally:
            rank.resume()
    wait_until(lambda: "rank 1 runs again" in strict.log(), "the rank to thaw")
    with strict.connect() as client:
        assert_solution(client.matrix(T, ranks="all").solve(B), X)


def test_the_operator_bounds_a_jobs_time(start_daemon):
    with start_daemon(arguments=["--max-job-time=1"]).connect() as client:
        with pytest.raises(krylovd.DeadlineError, match="--max-job-time"):
            client.matrix(SLOW, **ENDLESS).solve(SLOW_B)
        assert_still_serves(client)


@pytest.mark.ranks(2)
def test_slow_and_frozen_clients_delay_nobody(daemon, schema):
    """Each stalls for good at another point, so the other client's answers cannot have waited for it."""
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(daemon.connect())
        uploading, keeping, sharing, fetching, deaf = wires = [Wire(schema, daemon.address) for _ in range(5)]
        for wire in wires:
            stack.callback(wire.socket.close)
            wire.greet()
        kept = client.keep("t", T, ranks="all")
        stack.callback(client.remove, "t")

        matrix = uploading.create().done.matrix
        ready = uploading.begin_update(matrix)
        uploading.put_share(ready, 0, 2 * COO.data)
        assert keeping.ask(job={"create": SHAPE, "name": "late", "arrays": STREAMED}).HasField("ready")
        assert sharing.solve(sharing.ask(open={"name": "t"}).listing.handle, b={"place": "STREAM"}).HasField("ready")
        assert fetching.solve(
            fetching.ask(open={"name": "t"}).listing.handle, x={"place": "STREAM"}
        ).done.transfer.ticket
        for _ in range(900):
            deaf.send(status={})
        host, port = daemon.address.removeprefix("tcp://").split(":")
        stack.enter_context(socket.create_connection((host, int(port)))).sendall(b"\xff\0\0")

        assert_solution(kept.solve(B), X)
        assert_solution(client.keep("late", 2 * T, ranks="all").solve(B), X / 2)
        client.remove("late")
        uploading.put_share(ready, 1, 2 * COO.data)
        assert uploading.ask(commit={}).HasField("done")
        uploading.assert_solves(matrix, X / 2)
        keeping.refused(keeping.ask(commit={}), "INPUT", "received 0 bytes")


def test_jobs_in_memory_leave_descriptors_for_clients(start_daemon):
    daemon = start_daemon(wrapper=["sh", "-c", 'ulimit -n 400 && exec "$@"', "sh"])
    with daemon.connect() as client:
        kept = client.keep("t", T)
        with pytest.raises(krylovd.RefusedError, match="Too many open files"):
            list(map(kept.detach_solve, 400 * [B]))
        with daemon.connect(connect_timeout=20) as other:
            assert all(other.job(job.id).result().converged for job in other.jobs())
            assert len(other.jobs()) > 10
    daemon.stop()
