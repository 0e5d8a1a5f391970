"""Values, b and x in the client's GPU memory. tests/emulator/run stands in for the GPU and its array library."""

import ctypes
import socket
import struct

import gpu_arrays
import native
import numpy as np
import pytest
from gpu_arrays import DeviceBuffer
from harness import SpreadClient, wait_until
from serving import ENDLESS, SLOW, SLOW_B, await_activity, banded, client_process
from systems import B, T, X, assert_still_serves, relative_residual
from wire import Wire

import krylovd
from krylovd._library import library

A = banded(3001)
RHS = np.random.default_rng(0).normal(size=(A.shape[0], 3))
MIB = 2**20


@pytest.fixture(scope="module")
def emulated(prefix, device):
    if device != "gpu":
        pytest.skip("needs --device gpu")
    return b"libhip_emulator" in (prefix / "bin/krylovd").read_bytes()


@pytest.fixture
def gpu(emulated):
    return gpu_arrays.Emulated() if emulated else gpu_arrays.CuPy()


@pytest.fixture(params=["CuPy", "Torch", "Emulated"])
def any_library(request, emulated):
    if emulated != (request.param == "Emulated"):
        pytest.skip("it is for another kind of GPU")
    return gpu_arrays.named(request.param)


def on_gpus(client):
    return sum(each.gpu_bytes_held for each in client.status().devices)


def assert_newton_step(gpu, matrix, a=A, b=RHS[:, 0], **options):
    scale = np.random.default_rng(b.size).uniform(1, 1.1, a.nnz).astype(a.dtype)
    new = type(a)((a.data * scale, a.indices, a.indptr))
    matrix.update(gpu.put(new.data))
    given = gpu.put(b)
    x = matrix.solve(given, pc="jacobi", **options).x
    assert (type(x), x.dtype, x.shape) == (type(given), given.dtype, given.shape)
    assert np.linalg.norm(new @ gpu.get(x) - b) < 2 * options.get("rtol", 1e-8) * np.linalg.norm(b)


@pytest.mark.ranks(1, 3)
def test_ordinary_arrays_pass_through_a_device_buffer(any_library, client):
    with client.matrix(A) as matrix:
        before = client.status()
        assert_newton_step(any_library, matrix)
        assert client.status().shared_bytes - before.shared_bytes == 8 * (A.nnz + 2 * A.shape[0])
        assert_newton_step(any_library, matrix, b=RHS)
        assert_newton_step(any_library, matrix, b=RHS[:, :2].astype("f"), rtol=1e-4)
    with client.matrix(a := A * (1 + 0.2j)) as matrix:
        assert_newton_step(any_library, matrix, a, RHS[:, 0] + 1j * RHS[:, 1])
    with client.matrix(a := A.astype("f"), device="cpu") as matrix:
        assert_newton_step(any_library, matrix, a)


@pytest.mark.ranks(2)
def test_entries_that_belong_to_another_rank(gpu, client):
    a, order = A.tocoo(), np.random.default_rng(1).permutation(A.nnz)
    with client.matrix(krylovd.coo(A.shape[0], a.row[order], a.col[order], a.data[order])) as matrix:
        matrix.update(gpu.put(2 * a.data[order]))
        assert relative_residual(2 * A, gpu.get(matrix.solve(gpu.put(RHS[:, 0]), pc="jacobi").x), RHS[:, 0]) < 1e-8


@pytest.mark.ranks(1)
def test_strides_guesses_and_refusals(any_library, client):
    put, get = any_library.put, any_library.get
    with client.matrix(T, pc="jacobi") as matrix:
        both, out = put(np.stack([B, B], axis=1)), put(X + 1)
        assert matrix.solve(both[:, 1], guess=out, out=out).x is out
        np.testing.assert_allclose(get(out), X)
        for cause, call in [
            ("row 1", lambda: matrix.solve(put(np.array([1, np.nan, 1])))),
            ("row 0, column 1", lambda: matrix.update(put(np.where(np.arange(T.nnz) == 1, np.inf, 1)))),
            ("needs 7 values", lambda: matrix.update(put(np.ones(3)))),
            ("uploaded as float64", lambda: matrix.update(put(T.data.astype("f")))),
            ("fp32 or fp64", lambda: matrix.solve(put(np.arange(3)))),
            ("of shape", lambda: matrix.solve(put(np.ones(4)))),
            ("must be on the GPU", lambda: matrix.solve(out, guess=X)),
            ("must not overlap", lambda: matrix.solve(out, out=out)),
            ("Fortran order", lambda: matrix.solve(out, out=both[:, 0])),
        ]:
            with pytest.raises(krylovd.Error, match=cause):
                call()
        np.testing.assert_allclose(get(matrix.solve(put(B)).x), X)
        np.testing.assert_array_equal(matrix.dump().b, B)


@pytest.mark.ranks(1)
def test_requests_take_their_inputs_as_they_are(any_library, client):
    put, get = any_library.put, any_library.get
    with client.matrix(T, pc="jacobi") as matrix, client.keep("device", T, pc="jacobi") as kept:
        values, b, x = put(2 * T.data), put(T @ B), put(np.zeros(3))
        requests = [matrix.submit_update(values), matrix.submit_solve(b, out=x)]
        values[...], b[...] = 0, 0
        np.testing.assert_allclose(get(matrix.submit_solve(x).result().x), X / 4)
        assert all(request.done() for request in requests)
        job = kept.detach_solve(x)
        np.testing.assert_allclose(job.result().x, X / 2)
        np.testing.assert_allclose(get(x), B / 2)
        job.remove(), client.remove("device")


@pytest.mark.ranks(1)
def test_a_call_waits_for_the_callers_stream(emulated, client):
    if emulated:
        pytest.skip("the emulator's streams run at once")
    cupy = pytest.importorskip("cupy")
    late = cupy.ElementwiseKernel("T a", "T b", "for (long long t = clock64(); clock64() < t + 200000000;); b = a")
    with client.matrix(T, pc="jacobi") as matrix, cupy.cuda.Stream(non_blocking=True):
        given, b = cupy.asarray(B), cupy.zeros(3)
        late(given, b)
        np.testing.assert_allclose(matrix.solve(b).x.get(), X)


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("skew", [0, 1])
def test_a_device_buffer_is_used_in_place_and_counted(gpu, daemon, client, skew):
    rows = A.shape[0]
    with client.matrix(A, pc="jacobi") as matrix:
        matrix.solve(RHS[:, 0])
        before = on_gpus(client)
        with DeviceBuffer(client, gpu, 3 * 2**14) as buffer:
            assert buffer.is_shared
            assert not gpu.get(buffer.array).any()
            values, b, x = (buffer.array[k * 2**14 + skew :][:count] for k, count in enumerate([A.nnz, rows, rows]))
            values[...], b[...] = gpu.put(2 * A.data), gpu.put(RHS[:, 1])
            matrix.update(values)
            matrix.solve(b, out=x)
            assert relative_residual(2 * A, gpu.get(x), RHS[:, 1]) < 1e-8
            assert 2 * MIB <= on_gpus(client) - before < 3 * MIB
        wait_until(lambda: on_gpus(client) < before + MIB, "the buffer to be freed")


@pytest.mark.ranks(1, 2)
def test_freeing_a_buffer_cancels_only_its_request(gpu, daemon, client):
    rows = SLOW.shape[0]
    with client.matrix(SLOW, **ENDLESS) as matrix, DeviceBuffer(client, gpu, rows) as buffer:
        request = matrix.submit_solve(gpu.put(SLOW_B), out=buffer.array)
        await_activity(client, "solve")
        buffer.free()
        with pytest.raises(krylovd.CancelledError):
            request.result()
    assert_still_serves(client)


@pytest.mark.ranks(1, 2)
def test_a_client_dies_during_its_solve(gpu, daemon, client):
    script = """
import gpu_arrays
matrix = krylovd.Client(sys.argv[1], connect_timeout=99).matrix(SLOW, ranks="all", device="gpu", **ENDLESS)
request = matrix.submit_solve(gpu_arrays.named(sys.argv[2]).put(SLOW_B))
print(), request.result()
"""
    before = on_gpus(client)
    with client_process(script, daemon.address, type(gpu).__name__):
        await_activity(client, "solve")
    wait_until(lambda: on_gpus(client) <= before, "its memory to be freed")
    with client.matrix(A) as matrix:
        assert_newton_step(gpu, matrix)


@pytest.mark.parametrize("flags", [["--device", "cpu"], ["--user-device-memory", 2 * MIB - 1]])
def test_a_daemon_that_shares_no_device_memory(gpu, start_daemon, flags):
    daemon = start_daemon(device="cpu") if "cpu" in flags else start_daemon(arguments=flags)
    with SpreadClient(daemon) as client, client.matrix(T) as matrix, DeviceBuffer(client, gpu, 3) as buffer:
        assert not buffer.is_shared
        assert_newton_step(gpu, matrix, T, B, out=buffer.array)
        assert client.status().shared_bytes == 0
    assert ("is not shared" in daemon.log()) == ("cpu" not in flags)


@pytest.fixture
def start_on_cards(emulated, prefix, start_daemon):
    if not emulated:
        pytest.skip("needs two GPUs")
    target = (prefix.parent / "config.h").read_text().split('GPU_TARGETS "')[1].split('"')[0]
    env = {"KRYLOVD_EMULATED_GPUS": f"{target},{target}"}
    return lambda cards: start_daemon(2, arguments=["--gpu-ids", cards], env=env)


class SecondGpu(gpu_arrays.Emulated):
    def put(self, array):
        return super().put(array, 1)


@pytest.mark.parametrize(("cards", "is_shared"), [("0", False), ("0,1", True)])
def test_a_client_on_another_gpu_than_rank_0(start_on_cards, cards, is_shared):
    with SpreadClient(start_on_cards(cards)) as client:
        for ranks in 1, "all":
            assert_newton_step(SecondGpu(), client.matrix(A, ranks=ranks))
        assert (client.status().shared_bytes > 0) == is_shared
        assert (client.status().devices[1].gpu_bytes_held > 2 * MIB) == is_shared


def test_a_matrix_goes_to_its_clients_gpu(start_on_cards):
    with SpreadClient(start_on_cards("0,1")) as client:
        with client.matrix(T, ranks=1) as first:
            assert_newton_step(SecondGpu(), first, T, B)
        matrices = [client.matrix(a, ranks=1) for a in (A, T)]  # the second would balance the first
        assert client.status().devices[0].gpu_bytes_held == 0
        assert_newton_step(SecondGpu(), matrices[0])


def test_a_job_on_rank_0_keeps_no_buffer_on_another_gpu(start_on_cards):
    daemon = start_on_cards("0,1")
    with SpreadClient(daemon) as busy:
        long = busy.matrix(SLOW, ranks=1, **ENDLESS).submit_solve(SLOW_B)
        await_activity(busy, "solve")
        with SpreadClient(daemon) as client:
            assert_newton_step(SecondGpu(), client.matrix(T, ranks=1), T, B)
            assert client.status().devices[1].gpu_bytes_held > 2 * MIB
        wait_until(lambda: busy.status().devices[1].gpu_bytes_held == 0, "the buffer to be freed")
        assert not long.done()


# ---- Without a GPU ----


@pytest.mark.ranks(2)
def test_requests_for_buffers_that_cannot_be(daemon, schema):
    wire = Wire(schema, daemon.address)
    wire.greet()
    welcome, matrix = wire.welcome, wire.create().done.matrix
    for rank, size in (0, 8), (0, 0), (0, -1), (0, 2**63 - 1), (1, 8):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect(f"\0krylovd-{welcome.instance:016x}-{rank}-buffers")
            connection.send(struct.pack("<3Qq32s", welcome.buffer_key, welcome.buffer_owner, 7, size, 32 * b"f"))
            assert connection.recv(256) == b""
    wire.refused(wire.solve(matrix, x={"place": "DEVICE_BUFFER", "buffer": 7}), "INPUT", "no device buffer 7")
    wire.assert_solves(matrix, X)
    wire.send(goodbye={})


@pytest.mark.ranks(1)
def test_a_device_buffer_needs_a_gpu_to_be_named(daemon):
    with native.Clients(daemon.address) as clients, pytest.raises(native.Failure, match=r"input: .* kd_use_gpu"):
        native.check(library().kd_buffer_create_on_gpu(clients().handle, 8, ctypes.byref(ctypes.c_void_p())))
