"""Row pointers on the wire, and chunks through shared memory."""

import fcntl
import mmap
import os
import socket
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from harness import PATIENCE, wait_until
from systems import B, T, X
from wire import SHAPE, Wire

import krylovd

ROWS = 200_000  # b takes several chunks


def chain(rows, rng):
    """Its values differ everywhere, so that a misplaced chunk shows."""
    return sp.diags([rng.random(rows - 1), 4 + rng.random(rows), rng.random(rows - 1)], [-1, 0, 1], format="csr")


def assert_solves(resident, a, x):
    np.testing.assert_allclose(resident.solve(a @ x, rtol=1e-12, pc="jacobi").x, x, rtol=0, atol=1e-8)


def shared_buffers(process="self"):
    return Path(f"/proc/{process}/maps").read_text().count("krylovd-chunks")


@pytest.fixture
def dial(daemon, schema):
    wires = []

    def connect():
        wires.append(Wire(schema, daemon.address))
        wires[-1].greet()
        return wires[-1]

    yield connect
    for wire in wires:
        wire.socket.close()


# ---- Row pointers ----


def create_csr(wire, starts=T.indptr, **changes):
    parts = {"ROW_STARTS": np.array(starts, "<i4"), "COLUMN_INDICES": T.indices.astype("<i4"), "VALUES": T.data}
    offsets = np.cumsum([0, *(part.nbytes for part in parts.values())])
    arrays = [{"role": role, "offset": int(offset)} for role, offset in zip(parts, offsets, strict=False)]
    job = {"create": {**SHAPE, **changes}, "options": "ranks=all", "arrays": arrays}
    return wire.ask(b"".join(part.tobytes() for part in parts.values()), job=job)


@pytest.mark.ranks(1, 3)
def test_row_pointers_need_no_cuts_and_are_checked(dial, ranks):
    wire = dial()
    cuts = {"row_cuts": [1, 2], "entry_cuts": [2, 5]}
    wire.assert_solves(create_csr(wire).done.matrix, X)
    wire.assert_solves(create_csr(wire, **cuts).done.matrix, X)
    wire.refused(create_csr(wire, [0, 5, 2, 7]), "INPUT", "row 1")
    wire.refused(create_csr(wire, [0, 2**31 - 1, 5, 7]), "INPUT", "row 1")
    wire.refused(create_csr(wire, [0, 2, 5, 6]), "INPUT", "row pointers")
    wire.refused(create_csr(wire, [1, 2, 5, 7]), "INPUT", "row pointers")
    for rows, entries in ([1], []), ([2, 1], [2, 5]), ([1, 2], [5, 2]), ([3], [7]), ([1], [8]), ([1], [-1]):
        wire.refused(create_csr(wire, row_cuts=rows, entry_cuts=entries), "INPUT", "the cuts must")
    if ranks > 1:
        wire.refused(create_csr(wire, row_cuts=[1, 2], entry_cuts=[3, 5]), "INPUT", "row 1 starts at 2")


@pytest.mark.ranks(3)
def test_ranks_get_whole_rows(dial):
    wire = dial()
    arrays = [{"role": role, "place": "STREAM"} for role in ("ROW_STARTS", "COLUMN_INDICES", "VALUES")]
    create = {**SHAPE, "rows": 10, "entries": 50, "row_cuts": [3, 4, 5, 7], "entry_cuts": [3, 4, 30, 47]}
    layouts = wire.ask(job={"create": create, "options": "ranks=all", "arrays": arrays}).ready.layouts
    assert [list(layout.rank_offsets) for layout in layouts] == [[0, 4, 47, 50], [0, 4, 47, 50], [0, 4, 7, 11]]


@pytest.mark.ranks(1, 2, 3)
def test_the_library_sends_row_pointers_as_they_are(client):
    a = chain(ROWS, np.random.default_rng(1))
    before = client.status().streamed_bytes
    client.matrix(a, partition="rows").release()
    assert client.status().streamed_bytes - before == a.indptr.nbytes + a.indices.nbytes + a.data.nbytes


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("formats", ["csr csr csr csr", "csr coo coo csr", "coo csr csr csr"])
def test_members_choose_their_formats(daemon, formats):
    """The second member has no rows, and the third ends with an empty one."""
    rng = np.random.default_rng(8)
    a = chain(100, rng).tolil()
    a[60] = 0
    a, bounds, name = sp.csr_matrix(a), [0, 20, 20, 61, 100], uuid.uuid4().hex
    a.eliminate_zeros()

    def one_step(number):
        first, end = bounds[number : number + 2]
        member = krylovd.Member(group=name, number=number, count=4, first_row=first, rows=end - first, total_rows=100)
        part = a[first:end]
        if formats.split()[number] == "coo":
            part = part.tocoo()
            part = krylovd.coo(100, part.row + np.int32(first), part.col, part.data)
        with daemon.connect() as client:
            resident = client.matrix(part, member=member, ranks="all")
            return resident.solve(b[first:end], method="gmres", pc="none", max_iter=1, check=False).x

    b = rng.random(100)
    with ThreadPoolExecutor(4) as pool:
        x = np.concatenate(list(pool.map(one_step, range(4))))
    np.testing.assert_allclose(x, b * (b @ (a @ b)) / np.linalg.norm(a @ b) ** 2)


# ---- Shared chunks, through the library ----


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("threads", [0, 1, 8])
def test_plain_arrays_arrive_whole(daemon, threads):
    rng = np.random.default_rng(2)
    a, x = chain(ROWS, rng), rng.random((ROWS, 3))
    before = shared_buffers()
    with daemon.connect(copy_threads=threads) as client:
        resident = client.matrix(a, ranks="all", device=daemon.device, partition="rows")
        assert_solves(resident, a, x)
        a = chain(ROWS, rng)
        resident.update(a.data)
        assert_solves(resident, a, x[:, 0])
        assert resident.solve(a @ x, guess=x, pc="jacobi").iterations <= 1
        assert min(threads, 1) <= shared_buffers() - before <= threads
    assert shared_buffers() == before


def test_a_private_daemon_takes_shared_chunks(device):
    rng = np.random.default_rng(3)
    a, before = chain(ROWS, rng), shared_buffers()
    with krylovd.Client(device=device, connect_timeout=PATIENCE) as client:
        assert_solves(client.matrix(a), a, rng.random(ROWS))
        assert shared_buffers() > before


@pytest.mark.ranks(1)
def test_bad_numbers_in_chunks_are_refused_with_their_position(client):
    rng = np.random.default_rng(4)
    a, x = chain(ROWS, rng), rng.random(ROWS)
    resident = client.matrix(a)
    values, b = a.data.copy(), a @ x
    values[500_001] = b[150_000] = np.nan
    with pytest.raises(krylovd.InputError, match="value 500001"):
        resident.update(values)
    with pytest.raises(krylovd.InputError, match="row 150000"):
        resident.solve(b)
    assert_solves(resident, a, x)


def test_chunks_count_until_their_client_goes(start_daemon):
    def held():
        return observer.status().devices[0].host_bytes_held

    daemon = start_daemon()
    with daemon.connect() as observer:
        with daemon.connect(copy_threads=1) as client:
            client.matrix(chain(ROWS, np.random.default_rng(5))).release()
            wait_until(lambda: held() == 2 * 2**20, "the chunks alone to be held")
        wait_until(lambda: held() == shared_buffers(daemon.process.pid) == 0, "the chunks to go")


def test_chunks_past_a_limit_leave_the_sockets(start_daemon):
    """There is room for b and x, and for half of a thread's chunks."""
    daemon = start_daemon(device="cpu", arguments=["--user-host-memory", "64M"])
    with daemon.connect() as client:
        resident = client.matrix(T)
        columns = 40_000
        ballast = client.shared_zeros(64 * 2**20 - 2 * 24 * columns - 2**20, np.uint8)
        assert krylovd.is_shared(ballast)
        np.testing.assert_allclose(resident.solve(np.outer(B, np.ones(columns)), pc="lu").x[:, -1], X)
        wait_until(lambda: "is not shared" in daemon.log(), "the refusal")


def test_cancelling_does_not_wait_for_chunks(start_daemon):
    """The daemon is frozen amid tiny chunks. Its late replies to them must not reach the next transfer."""
    rng, before, seen = np.random.default_rng(7), shared_buffers(), []
    daemon = start_daemon(arguments=["--max-chunk-size", "4K"])

    def freeze_and_cancel(progress):
        if seen == [True]:
            seen.append(shared_buffers() == before)
            daemon.process.resume()
        elif not seen and progress.phase == "upload" and progress.done > 0:
            seen.append(shared_buffers() > before)
            daemon.process.suspend()
            os.waitpid(daemon.process.pid, os.WUNTRACED)
        return bool(seen)

    with daemon.connect() as client:
        client.set_progress(freeze_and_cancel)
        with pytest.raises(krylovd.CancelledError):
            client.dense(np.zeros((8000, 8000)), device="cpu")  # most of its pages are never touched
        assert seen == [True, True]
        client.set_progress(None)
        a = chain(1000, rng)
        assert_solves(client.matrix(a), a, rng.random(1000))


# ---- Shared chunks, on the wire ----


class Chunks:
    """A shared buffer of one page, and its connection to rank 0."""

    def __init__(self, wire):
        self.wire, welcome = wire, wire.welcome
        memory = os.memfd_create("chunks", os.MFD_ALLOW_SEALING)
        os.ftruncate(memory, 4096)
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.memory = mmap.mmap(memory, 4096)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(f"\0krylovd-{welcome.instance:016x}-0-buffers")
        socket.send_fds(self.socket, [struct.pack("<3Q", welcome.buffer_key, welcome.buffer_owner, 1)], [memory])
        os.close(memory)
        assert self.socket.recv(1) == b"\1"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, **request):
        self.socket.send(self.wire.schema.Request(**request).SerializeToString())

    def ask(self, **request):
        self.send(**request)
        return self.wire.schema.Reply.FromString(self.socket.recv(2048))

    def put(self, ready, numbers, **changes):
        self.memory[64 : 64 + numbers.nbytes] = numbers.tobytes()
        chunk = {"ticket": ready.ticket, "role": ready.layouts[0].role, "bytes": numbers.nbytes, "buffer_offset": 64}
        return self.ask(put={**chunk, **changes})


@pytest.mark.ranks(1)
def test_a_chunk_is_read_once_and_has_bounds(dial):
    wire = dial()
    matrix = create_csr(wire).done.matrix
    with Chunks(wire) as chunks:
        ready = wire.begin_update(matrix)
        for changes, status, cause in [
            ({"buffer_offset": 4096 - 8}, "INPUT", "outside a shared buffer"),
            ({"buffer_offset": -8}, "INPUT", "outside a shared buffer"),
            ({"buffer_offset": 2**63 - 8}, "INPUT", "outside a shared buffer"),
            ({"offset": 8}, "INPUT", "outside rank 0's"),
            ({"bytes": -8}, "PROTOCOL", "from 1 to"),
            ({"ticket": ready.ticket ^ 2}, "INPUT", "no job"),
        ]:
            wire.refused(chunks.put(ready, T.data, **changes), status, cause)
        wire.refused(chunks.ask(get={"ticket": ready.ticket, "role": "VALUES", "bytes": 8}), "INPUT", "no job")
        wire.refused(chunks.ask(status={}), "PROTOCOL", "only put and get")
        assert chunks.put(ready, 2 * T.data).HasField("chunk")
        chunks.memory[:] = b"\xff" * 4096
        assert wire.ask(commit={}).HasField("done")
        wire.refused(chunks.put(ready, T.data), "INPUT", "no job")
        ticket = wire.solve(matrix, x={"place": "STREAM"}).done.transfer.ticket
        assert chunks.ask(get={"ticket": ticket, "role": "SOLUTION", "bytes": 24, "buffer_offset": 8}).HasField("chunk")
        np.testing.assert_allclose(np.frombuffer(chunks.memory[8:32]), X / 2)


@pytest.mark.ranks(1)
def test_abandoned_chunks_harm_only_their_request(dial):
    wire, other = dial(), dial()
    matrix, others = create_csr(wire).done.matrix, create_csr(other).done.matrix
    ready = wire.begin_update(matrix)
    with Chunks(wire) as chunks:
        assert chunks.put(ready, 2 * T.data[:3]).HasField("chunk")
        with pytest.raises(ConnectionError):  # a client that reads no replies loses the buffer
            for _ in range(10**6):
                chunks.send(ping={})
    other.assert_solves(others, X)
    wire.refused(wire.ask(commit={}), "INPUT", "received 24 bytes")
    wire.assert_solves(matrix, X)


@pytest.mark.ranks(1)
def test_a_gap_between_chunks_shows_nothing_of_earlier_jobs(dial):
    """Sending one half of b twice passes the count of bytes. The other half must then be zeros."""
    stream = {"RIGHT_HAND_SIDE": "STREAM", "SOLUTION": "INLINE"}
    arrays = [{"role": role, "place": place} for role, place in stream.items()]
    for b, repeats in (np.array([7.0, 8.0, 9.0]), 1), (np.array([1.0]), 3):
        wire = dial()
        matrix = create_csr(wire).done.matrix
        ready = wire.ask(job={"matrix": matrix, "solve": {"columns": 1, "value_bytes": 8}, "arrays": arrays}).ready
        with Chunks(wire) as chunks:
            for _ in range(repeats):
                assert chunks.put(ready, b).HasField("chunk")
        assert wire.ask(commit={}).HasField("done")
        np.testing.assert_allclose(T @ np.frombuffer(wire.payload), np.pad(b, (0, 3 - b.size)), atol=1e-7)
        wire.send(release={"matrix": matrix})
