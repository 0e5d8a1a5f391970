"""libkrylovd's ways of moving data, its asynchronous calls, and its checks of arguments."""

import ctypes
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import native
import numpy as np
import pytest
from harness import PATIENCE, require, run, wait_until
from native import Failure, kd
from serving import ENDLESS_TEXT, SLOW, SLOW_B, await_activity, banded, client_process, endless_solve, mapped_buffers
from systems import B, T, X, assert_still_serves

import krylovd
from krylovd import _abi

LARGE = banded(100_000)
LARGE_X = np.random.default_rng(0).uniform(1, 2, (3, LARGE.shape[0]))
LARGE_B = np.ascontiguousarray((LARGE @ LARGE_X.T).T)


@pytest.fixture
def connect(daemon):
    with native.Clients(daemon.address) as clients:
        yield clients


def assert_close(x, expected):
    np.testing.assert_allclose(x, expected, rtol=1e-5)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("path", ["direct", "relayed", "shared"])
@pytest.mark.parametrize(("index", "value", "base"), [(np.int32, np.float64, 0), (np.int64, np.float32, 1)])
def test_every_path_and_type(connect, ranks, path, index, value, base):
    client = connect("streams=0" if path == "relayed" else "")
    place = client.share if path == "shared" else np.array
    indices = {"row_index": LARGE.indptr, "column_index": LARGE.indices}
    arrays = {name: place(array.astype(index) + base) for name, array in indices.items()}
    matrix = client.matrix(LARGE.astype(value), place=place, arrays=arrays, index_base=base).creation.finish()
    b, x = place(LARGE_B.astype(value)), place(np.zeros_like(LARGE_X, value))
    assert_close(matrix.solve(b, x=x).finish(), LARGE_X)

    before = client.traffic()
    values = place(2 * LARGE.data.astype(value))
    matrix.update(values).finish()
    assert_close(matrix.solve(b, x=x, guess=x).finish(), LARGE_X / 2)
    streamed, relayed, shared = client.traffic() - before
    total = values.nbytes + 3 * b.nbytes
    assert (streamed, shared) == ((0, total) if path == "shared" else (total, 0))
    assert relayed / total == pytest.approx((ranks - 1) / ranks if path == "relayed" else 0, abs=1e-3)


@pytest.mark.ranks(3)
def test_one_column_and_uneven_ranges_in_shared_memory(connect):
    client = connect()
    ranges = {"row_ranges": np.array([0, 70_000, 70_000, 100_000])}
    matrix = client.matrix(LARGE, "", client.share, ranges, row_range_count=3).creation.finish()
    vector = client.share(LARGE_B[0])
    assert_close(matrix.solve(vector, x=vector).finish(), LARGE_X[0])


@pytest.mark.ranks(2)
@pytest.mark.parametrize(("of_matrix", "of_b"), [(1e-30, 1e20), (1e30, 1e-20)])
def test_a_solution_beyond_fp32_is_an_error(connect, of_matrix, of_b):
    matrix = connect().matrix(of_matrix * T).creation.finish()
    with pytest.raises(Failure, match=r"input: .* does not fit in fp32"):
        matrix.solve(np.float32(of_b * B)).finish()


@pytest.mark.ranks(2)
def test_a_buffer_is_mapped_only_while_it_is_wanted(daemon, connect):
    client = connect()
    wait_until(lambda: mapped_buffers(daemon) == [0, 0], "earlier buffers to go")
    client.share(B)
    assert kd().kd_buffer_is_shared(client.buffers[0])
    assert mapped_buffers(daemon) == [1, 1]
    client.free_buffers()
    wait_until(lambda: mapped_buffers(daemon) == [0, 0], "the freed buffer to go")

    kept = client.share(B)
    client.close()
    wait_until(lambda: mapped_buffers(daemon) == [0, 0], "the closed client's buffer to go")
    assert not kd().kd_buffer_is_shared(client.buffers[0])
    np.testing.assert_array_equal(kept, B)


@pytest.mark.ranks(2)
def test_a_client_that_scribbles_and_dies(daemon, client):
    script = """import native
c = native.Client(sys.argv[1])
values, a = c.share(SLOW.data), c.matrix(SLOW).creation.finish()
for _ in range(30):
    update = a.update(values)
    while not update.wait(0):
        values[:] = np.nan
        values[:] = SLOW.data
    try:
        update.finish()
    except native.Failure as failure:
        assert 'not_finite: ' in str(failure)
b = c.share(SLOW_B)
solve = a.solve(b, ENDLESS_TEXT, x=b); print(); solve.wait(-1)"""
    with client_process(script, daemon.address):
        await_activity(client, "solve")
    assert_still_serves(client)
    wait_until(lambda: mapped_buffers(daemon) == [0, 0], "the dead client's buffers to go")


@pytest.mark.ranks(1, 2)
def test_submitted_calls_run_in_order_without_the_caller(connect, client):
    matrix = connect().matrix(LARGE)
    finished = client.status().finished_solves
    calls = [(matrix.update(k * LARGE.data), matrix.solve(LARGE_B[0])) for k in (1, 2, 3)]
    refused = matrix.update(LARGE.data[1:])
    last = matrix.solve(LARGE_B[0])
    wait_until(lambda: client.status().finished_solves == finished + 3, "the library's thread to make the calls")
    with pytest.raises(Failure, match=r"input: .* update that was queued before it failed: an update needs"):
        last.finish()
    with pytest.raises(Failure, match="input: an update needs 299998 values, not 299997"):
        refused.finish()
    assert_close(matrix.solve(LARGE_B[0]).finish(), LARGE_X[0] / 3)
    for k, (update, solve) in enumerate(calls, 1):
        assert kd().kd_request_poll(solve.handle)
        update.finish()
        assert_close(solve.finish(), LARGE_X[0] / k)
    matrix.creation.finish()


@pytest.mark.ranks(2)
@pytest.mark.parametrize("how", ["cancel", "release", "free", "disconnect"])
def test_ways_to_end_a_running_solve(connect, client, how):
    own = connect()
    matrix, b = own.matrix(SLOW).creation.finish(), own.share(SLOW_B)
    running, queued = matrix.solve(b, ENDLESS_TEXT, x=own.share(b)), matrix.solve(b, ENDLESS_TEXT)
    await_activity(client, "solve")
    assert not running.wait(0.01)
    assert len(own.traffic()) == 3
    ways = {"release": matrix.release, "free": own.free_buffers, "disconnect": own.close}
    ways.get(how, lambda: (queued.cancel(), running.cancel()))()
    for request in running, queued:
        with pytest.raises(Failure, match="cancelled: "):
            request.finish()
    assert_still_serves(client)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("streams", [0, 2])
def test_a_cancelled_update_tells_the_truth(connect, streams):
    matrix = connect(f"streams={streams}").matrix(LARGE).creation.finish()
    start = time.monotonic()
    matrix.update(LARGE.data).finish()
    duration, scale = time.monotonic() - start, 1
    for k in range(2, 12):
        update = matrix.update(k * LARGE.data)
        update.wait(duration * (k - 2) / 8)
        try:
            update.cancel().finish()
            scale = k
        except Failure as failure:
            assert str(failure).startswith("cancelled: ")
        assert_close(matrix.solve(LARGE_B[0]).finish(), LARGE_X[0] / scale)


@pytest.mark.ranks(2)
def test_an_update_cancelled_in_the_queue_changes_nothing(daemon, connect, client):
    matrix = connect().matrix(T).creation.finish()
    with endless_solve(daemon):
        update = matrix.update(2 * T.data)
        wait_until(lambda: client.status().queued_requests == 1, "the update to be queued")
        with pytest.raises(Failure, match="cancelled: "):
            update.cancel().finish()
    assert_close(matrix.solve(B).finish(), X)


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"struct_size": 0}, "input: .*struct_size of 0"),
        ({"format": 7}, "input: format 7"),
        ({"index_type": -1}, "input: index_type -1"),
        ({"value_type": 99}, "input: value_type 99"),
        ({"block_layout": 2}, "input: block_layout 2"),
        ({"block_size": -1}, "input: the block size cannot be -1"),
        ({"index_base": 1}, "input: the first row pointer is 0, but the index base is 1"),
        ({"rows": -1}, "input: .* -1 rows"),
        ({"rows": 2**31}, "input: .* need indices of 64 bits"),
        ({"entries": 6}, "input: the row pointers span 7 entries, but 6 are declared"),
        ({"values": None}, "input: values is NULL"),
        ({"row_index": None}, "input: row_index is NULL"),
        ({"variable_block_count": 2}, "input: variable_block_sizes is NULL"),
        ({"row_range_count": 1}, "input: .*row_ranges is NULL"),
        ({"format": 2, "entries": 2**62}, "memory: row_index would take 1.84e\\+19 bytes"),
        (
            {"arrays": {"row_index": np.int32([1, 6, 3, 8])}, "index_base": 1},
            "input: row 2 ends at 3, before its start at 6",
        ),
        ({"options": "x" * 5000}, "input: the options are longer"),
    ],
)
def test_bad_descriptions(connect, changes, cause):
    matrix = connect().matrix(T, **changes)
    with pytest.raises(Failure, match=cause):
        matrix.creation.finish()
    with pytest.raises(Failure, match="input: "):
        matrix.solve(B).finish()


@pytest.mark.ranks(1)
@pytest.mark.parametrize("difference", [-8, 8])
def test_a_struct_of_another_size_is_refused(connect, difference):
    client, handle, size = connect(), ctypes.c_void_p(), ctypes.sizeof(_abi.kd_matrix_desc)
    arrays = {"row_index": T.indptr.ctypes.data, "column_index": T.indices.ctypes.data, "values": T.data.ctypes.data}
    desc = native.sized(_abi.kd_matrix_desc, rows=3, entries=7, struct_size=size + difference, **arrays)
    with pytest.raises(Failure, match=f"struct_size of {size + difference}, not {size}"):
        native.check(kd().kd_matrix_create(client.handle, ctypes.byref(desc), None, ctypes.byref(handle)))
    assert not handle


def test_a_daemon_that_is_too_old_is_refused(schema, tmp_path):
    address = f"ipc://{tmp_path}/old"

    def welcome(router):
        peer, hello = router.recv_multipart()
        reply = schema.Reply(id=schema.Request.FromString(hello).id, welcome={"protocol": 1, "version": "0.1.0"})
        router.send_multipart([peer, reply.SerializeToString()])

    zmq = pytest.importorskip("zmq")
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router, ThreadPoolExecutor() as pool:
        router.rcvtimeo = int(1000 * PATIENCE)
        router.bind(address)
        pool.submit(welcome, router)
        with pytest.raises(krylovd.Error, match=r"version 0\.1\.0, which is too old"):
            krylovd.Client(address)


@pytest.mark.parametrize(
    ("address", "options", "cause"),
    [
        ("127.0.0.1", "", "is not an address"),
        ("http://127.0.0.1:1", "", "is not an address"),
        ("127.0.0.1:0", "", "the real host and port"),
        ("ipc://@none", "rtol=1", "unknown option 'rtol'"),
        ("ipc://@none", "timeout=soon", "positive number of seconds"),
        ("ipc://@none", "timeout", "has no value"),
        ("ipc://@none", "ranks=1.5", "whole number"),
        ("ipc://@none", "ranks=2", "private daemon, but the address"),
    ],
)
def test_bad_connections(address, options, cause):
    with pytest.raises(Failure, match=f"input: .*{cause}"):
        native.Client(address, options)


def test_null_is_refused_or_ignored():
    for name in "matrix_create", "matrix_update", "solve", "measure", "submit_solve", "server_status", "buffer_create":
        with pytest.raises(Failure, match="input: "):
            native.check(getattr(kd(), f"kd_{name}")(*[None] * 5))
    for name in "disconnect", "matrix_release", "report_free", "buffer_free", "server_info_free":
        getattr(kd(), f"kd_{name}")(None)
        getattr(kd(), f"kd_{name}")(ctypes.byref(ctypes.c_void_p()))


def test_a_refused_submission_leaves_no_request_to_finish():
    """As after a failed creation, in a program that checks only what kd_request_finish returns."""
    for name, count in {"update": 3, "solve": 3, "wells": 2, "dense_solve": 4, "operator_update": 2}.items():
        request = ctypes.c_void_p(1)
        with pytest.raises(Failure, match="input: the matrix is NULL"):
            native.check(getattr(kd(), f"kd_submit_{name}")(*[None] * count, ctypes.byref(request)))
        assert not request, name


@pytest.mark.ranks(1)
def test_a_forked_child_cannot_disturb_its_parent(daemon):
    script = """import native
c = native.Client(sys.argv[1])
a = c.matrix(T).creation.finish()
if os.fork() == 0:
    try:
        a.solve(B)
    except native.Failure as failure:
        c.close()
        os._exit('after fork' not in str(failure))
assert os.wait()[1] == 0 and np.allclose(a.solve(B).finish(), X)
print()"""
    with client_process(script, daemon.address) as process:
        assert process.wait(PATIENCE) == 0


def test_the_library_exports_its_header_and_needs_no_mpi(prefix):
    library = os.environ["KRYLOVD_LIBRARY"]
    exported = {line.split()[-1] for line in run([require("nm"), "-D", "--defined-only", library]).stdout.splitlines()}
    assert exported == set(re.findall(r"\b(kd_\w+)\(", (prefix / "include" / "krylovd.h").read_text()))
    needed = re.findall(r"NEEDED.*\[lib([\w-]+)", run([require("readelf"), "-d", library]).stdout)
    assert set(needed) <= {"zmq", "protobuf-c", "c", "m", "asan", "ubsan"}
