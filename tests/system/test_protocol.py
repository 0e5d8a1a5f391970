"""The protocol, spoken by a second client, which also breaks its rules."""

import contextlib
import fcntl
import mmap
import os
import random
import socket
import struct

import numpy as np
import psutil
import pytest
from harness import PATIENCE, wait_until
from systems import B, X, assert_still_serves
from wire import COO, ONE_COLUMN, PATTERN, SHAPE, Wire

zmq = pytest.importorskip("zmq")
pytestmark = pytest.mark.ranks(2)


@pytest.fixture
def dial(schema, daemon, client):
    wires = []

    def connect(address=daemon.address, greet=True):
        wires.append(Wire(schema, address))
        if greet:
            wires[-1].greet()
        return wires[-1]

    yield connect
    for each in wires:
        each.socket.close()
    assert_still_serves(client)
    wait_until(lambda: client.status().matrices == 0, "the closed connections' matrices to be released", 20)


@pytest.fixture
def wire(dial):
    return dial()


def test_a_streamed_update_and_a_streamed_solution(wire, dial):
    matrix = wire.create().done.matrix
    ready = wire.begin_update(matrix)
    port = dial(next(port.address for port in wire.welcome.ports if port.rank == 0), greet=False)
    port.instance = wire.instance
    assert port.put_share(ready, 0, 2 * COO.data).HasField("chunk")
    assert wire.put_share(ready, 1, 2 * COO.data).HasField("chunk")
    assert wire.ask(commit={}).HasField("done")

    transfer = wire.solve(matrix, x={"place": "STREAM"}).done.transfer
    x = b""
    for rank, rows in enumerate(np.diff(transfer.layouts[0].rank_offsets)):
        wire.ask(get={"ticket": transfer.ticket, "rank": rank, "role": "SOLUTION", "bytes": 8 * int(rows)})
        x += wire.payload
    np.testing.assert_allclose(np.frombuffer(x), X / 2)


def test_an_unfinished_update_changes_nothing_and_delays_nobody(wire, client):
    matrix = wire.create().done.matrix
    wire.put_share(wire.begin_update(matrix), 0, 2 * COO.data)
    assert_still_serves(client)
    wire.refused(wire.ask(commit={}), "INPUT", "rank 1 received 0 bytes of the values")
    wire.assert_solves(matrix, X)

    ready = wire.begin_update(matrix)
    wire.put_share(ready, 1, 2 * COO.data)
    wire.refused(wire.ask(cancel={}), "CANCELLED", "cancelled")
    wire.assert_solves(matrix, X)
    wire.refused(wire.put_share(ready, 0, 2 * COO.data), "INPUT", "ticket")


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([b""], "is empty"),
        ([b"GET / HTTP/1.1\r\n"], "not a krylovd request"),
        ([b"\xfa\x07\x00"], "does not know"),
        ([b"\x2a\x00", b"", b""], "more frames"),
        ([bytes(2**20 + 1)], "over the limit"),
    ],
    ids=["empty", "text", "future", "frames", "huge"],
)
def test_unreadable_messages(wire, frames, cause):
    wire.socket.send_multipart(frames)
    wire.refused(wire.receive(), "PROTOCOL", cause)
    wire.assert_solves(wire.create().done.matrix, X)


def test_the_greeting(dial):
    wire = dial(greet=False)
    wire.refused(wire.ask(status={}), "PROTOCOL", "hello first")
    wire.refused(wire.ask(hello={"protocol": 0}), "PROTOCOL", "protocol 0")
    assert [wire.ask(hello={"protocol": number}).welcome.protocol for number in (1, 99)] == [1, 2]
    wire.greet()
    wire.refused(wire.ask(status={}, instance=wire.instance ^ 2), "LOST", "restarted")
    stranger = dial(greet=False)
    wire.refused(stranger.ask(status={}, instance=wire.instance), "LOST", "broken")


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"rows": -3}, "INPUT", "negative"),
        ({"entries": -1}, "INPUT", "-1 entries"),
        ({"entries": 8}, "PROTOCOL", "outside a payload"),
        ({"entries": 2**63 - 1}, "MEMORY", "7.38e+19 bytes"),
        ({"rows": 2**62}, "MEMORY", str(2**62)),
        ({"block_size": 0}, "INPUT", "block size"),
        ({"entry_size": 3}, "INPUT", "entry size"),
        ({"index_bytes": 2}, "INPUT", "4 or 8"),
        ({"index_base": 2}, "INPUT", "base"),
        ({"variable_block_count": 2}, "INPUT", "no variable block sizes"),
        ({"row_ranges": [0, 1, 2, 3]}, "INPUT", "3 row ranges"),
        ({"row_ranges": [0, 5, 3]}, "INPUT", "range"),
        ({"member": {"group": "g", "count": 0}}, "INPUT", "members"),
    ],
)
def test_bad_declarations(wire, changes, status, cause):
    wire.refused(wire.create(**changes), status, cause)


@pytest.mark.parametrize("rank", [0, 1])
def test_bad_chunks(wire, rank):
    ready = wire.begin_update(wire.create().done.matrix)
    good = {"ticket": ready.ticket, "rank": rank, "role": "VALUES", "bytes": 8}
    for changes, status, cause in [
        ({"offset": -8}, "INPUT", "lies outside"),
        ({"offset": 2**63 - 1}, "INPUT", "lies outside"),
        ({"role": "GUESS"}, "INPUT", "lies outside"),
        ({"role": "SOLUTION"}, "INPUT", "wrong direction"),
        ({"ticket": 0}, "INPUT", "ticket"),
        ({"role": 99}, "PROTOCOL", "role 99"),
        ({"rank": 2}, "PROTOCOL", "rank 2 of 2"),
        ({"bytes": 16}, "PROTOCOL", "carries 8"),
    ]:
        wire.refused(wire.ask(bytes(8), put={**good, **changes}), status, cause)
    wire.refused(wire.ask(get=good), "INPUT", "ticket")
    wire.refused(wire.create(), "PROTOCOL", "one job at a time")


def test_a_matrix_is_its_clients_alone(wire, dial):
    matrix, other = wire.create().done.matrix, dial()
    other.send(release={"matrix": matrix})
    other.refused(other.solve(matrix), "INPUT", "holds no matrix")
    wire.assert_solves(matrix, X)


def test_random_damage(wire, schema):
    """Every message has an error or an answer, or is one of those that need none; the daemon carries on."""
    rng = random.Random(1)
    matrix = wire.create().done.matrix
    arrays = [{"role": "RIGHT_HAND_SIDE"}, {"role": "GUESS", "offset": 8}, {"role": "SOLUTION", "place": "STREAM"}]
    jobs = [
        {"matrix": matrix, "solve": ONE_COLUMN, "arrays": arrays, "options": "rtol=1e-3"},
        {
            "create": {**SHAPE, "row_ranges": [0, 1, 3], "entry_ranges": [0, 2, 7]},
            "arrays": [{"role": r} for r in PATTERN],
        },
    ]
    kinds = set()
    for _ in range(400):
        job = bytearray(schema.Job(**rng.choice(jobs)).SerializeToString())
        for _ in range(rng.randint(1, 2)):
            job[rng.randrange(len(job))] = rng.choice([0, 1, 2, 4, 127, 255, rng.randrange(256)])
        envelope = schema.Request(id=1, instance=wire.instance).SerializeToString()
        wire.socket.send_multipart([envelope + bytes([0x42, len(job)]) + job, bytes(64)])
        reply = wire.receive()
        kinds.add(reply.WhichOneof("kind"))
        if reply.HasField("ready"):
            wire.refused(wire.ask(cancel={}, id=1), "CANCELLED", "cancelled")
    assert kinds >= {"failure", "done"}
    wire.assert_solves(matrix, X)


@pytest.mark.ranks(4)
def test_ranks_share_their_hosts_memory(wire):
    """Each rank's part would fit the host. The arrays are never sent, so that an acceptance does no harm."""
    rows = min(psutil.virtual_memory().total // 32, 4 * (2**31 - 2))
    if 48 * rows <= psutil.virtual_memory().total:
        pytest.skip("this host holds as many rows as four ranks can count")
    arrays = [{"role": role, "place": "STREAM"} for role in PATTERN]
    job = {"create": {**SHAPE, "rows": rows, "index_bytes": 8}, "options": "ranks=all device=cpu", "arrays": arrays}
    wire.refused(wire.ask(job=job), "MEMORY", "each of 4 ranks on one host")


@contextlib.contextmanager
def handed_over(wire, memory, key=None):
    """Offers a file as buffer 1 to every rank, and gives whether all took it."""
    welcome = wire.welcome
    with contextlib.ExitStack() as stack:
        answers = []
        for rank in range(welcome.ranks):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            connection.settimeout(PATIENCE)
            connection.connect(f"\0krylovd-{welcome.instance:016x}-{rank}-buffers")
            socket.send_fds(
                connection, [struct.pack("<3Q", key or welcome.buffer_key, welcome.buffer_owner, 1)], [memory]
            )
            answers.append(connection.recv(1))
        yield set(answers) == {b"\1"}


@pytest.fixture
def memory():
    descriptor = os.memfd_create("buffer", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, 4096)
    yield descriptor
    os.close(descriptor)


def test_a_buffer_that_could_shrink_is_refused(wire, memory, tmp_path):
    (tmp_path / "file").write_bytes(bytes(4096))
    with (tmp_path / "file").open("r+b") as file, handed_over(wire, file.fileno()) as taken:
        assert not taken
    with handed_over(wire, memory) as taken:
        assert not taken
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    with handed_over(wire, memory, key=2) as taken:
        assert not taken


def test_a_buffer_has_bounds_and_an_owner(wire, dial, memory):
    def at(offset):
        return {"place": "BUFFER", "buffer": 1, "offset": offset}

    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    matrix, other = wire.create().done.matrix, dial()
    with handed_over(wire, memory) as taken, mmap.mmap(memory, 4096) as mapping:
        assert taken
        mapping[:24] = B.tobytes()
        assert wire.solve(matrix, b=at(0), x=at(4072)).HasField("done")
        np.testing.assert_allclose(np.frombuffer(mapping[4072:]), X)
        wire.refused(wire.solve(matrix, x=at(4080)), "INPUT", "outside a shared buffer")
        wire.refused(wire.solve(matrix, b=at(2**63 - 8)), "INPUT", "outside a shared buffer")
        wire.refused(wire.solve(matrix, b=at(-8)), "INPUT", "offset -8")
        wire.refused(wire.solve(matrix, b=at(4)), "INPUT", "multiple of 8")
        other.refused(other.solve(other.create().done.matrix, b=at(0)), "INPUT", "no shared buffer")
        mapping.madvise(mmap.MADV_REMOVE)
        assert wire.solve(matrix, b=at(0)).HasField("done")
    wait_until(lambda: "no shared buffer" in wire.solve(matrix, b=at(0)).failure.message, "the buffer to go")


def test_wells_must_be_as_long_as_their_sizes_say(wire):
    matrix = wire.create().done.matrix
    offsets = {"WELL_SIZES": 0, "WELL_PERFORATIONS": 4, "WELL_CELLS": 8, "WELL_B": 16, "WELL_C": 16, "WELL_D": 16}
    arrays = [{"role": role, "offset": offset} for role, offset in offsets.items()]
    counts = {"count": 1, "perforations": 1, "coupling_values": 1, "d_values": 1, "index_bytes": 4, "value_bytes": 8}
    for size, perforations, changes, status, cause in [
        (2, 1, {}, "INPUT", "the wells need 1 cells, 2 values of B and of C, and 4 of D"),
        (1, -1, {}, "INPUT", "-1 perforations"),
        (1, 1, {"d_values": -1}, "INPUT", "-1 numbers"),
        (1, 1, {"coupling_values": 2**62}, "MEMORY", "at most"),
        (1, 1, {"value_bytes": 2}, "INPUT", "4 or 8 bytes"),
    ]:
        job = {"matrix": matrix, "wells": {**counts, **changes}, "arrays": arrays}
        wire.refused(wire.ask(struct.pack("<iiqd", size, perforations, 0, 1), job=job), status, cause)
    wire.assert_solves(matrix, X)
