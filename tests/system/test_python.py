"""What the Python package adds to the C library."""

import dataclasses
import gc
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from harness import PATIENCE, run, wait_until
from systems import B, T, X, assert_solution, assert_still_serves, endless, poisson

import krylovd

pytestmark = pytest.mark.ranks(1)


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_any_scipy_format_is_solved_and_updated(client, form, kind):
    convert = getattr(sp, f"{form}_{kind}")
    with client.matrix(convert(T)) as resident:
        assert_solution(resident.solve(B), X)
        resident.update(convert(2 * T))
        assert_solution(resident.solve(B), X / 2)
        if form in ("lil", "dok", "dia"):
            with pytest.raises(krylovd.InputError, match="whole matrix"):
                resident.update(T.data)
        else:
            resident.update(4 * convert(T).data)
            assert_solution(resident.solve(B), X / 4)


@pytest.mark.parametrize("blocksize", [(3, 3), (1, 3), (3, 1)])
def test_blocks_of_any_shape(client, blocksize):
    assert_solution(client.solve(T.tobsr(blocksize), B), X)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, ">f8"])
def test_any_real_type_and_stride(client, dtype):
    def strided(array, kind):
        return np.repeat(array, 2).astype(kind)[::2]

    arrays = krylovd.csr(strided(T.indptr, np.uint8), strided(T.indices, np.int32), strided(T.data, dtype))
    result = client.solve(arrays, strided(B, dtype), guess=strided(B, np.int16))
    assert_solution(result, X)
    assert result.x.dtype == (np.float32 if dtype == np.float32 else np.float64)


@pytest.mark.parametrize(("real", "widened"), [(np.float32, np.complex64), (np.int64, np.complex128)])
def test_a_complex_matrix_takes_real_vectors_and_values(client, real, widened):
    with client.matrix(1j * T) as resident:
        result = resident.solve(B.astype(real), guess=B)
        assert_solution(result, X / 1j)
        assert result.x.dtype == widened
        resident.update(T)
        assert_solution(resident.solve(B), X)


def test_arguments_are_left_as_they_were(client):
    b, guess = B.copy(), np.ones(3)
    b.flags.writeable = False
    assert_solution(client.solve(T, b, guess=guess), X)
    assert (guess == 1).all()


def test_one_call_starts_and_ends_a_private_daemon(device):
    before = set(psutil.Process().children())
    result = krylovd.solve(T, B, device=device, method="gmres")
    assert_solution(result, X)
    assert (result.method, result.device) == ("gmres", device)
    assert set(psutil.Process().children()) <= before


def test_one_call_takes_its_daemon_from_the_environment(daemon, client, monkeypatch):
    monkeypatch.setenv("KRYLOVD_SERVER", daemon.address)
    before = client.status().finished_solves
    assert_solution(krylovd.solve(T, B), X)
    assert client.status().finished_solves == before + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.matrix(B), "two-dimensional array"),
        (lambda client: client.matrix(T[:2]), r"square.*\(2, 3\)"),
        (lambda client: client.matrix(T, block_size=2**32 + 1), "block_size cannot be"),
        (lambda client: client.matrix(T.tobsr((3, 3)), block_size=1), "stored in blocks of 3"),
        (lambda client: client.matrix(T, block_sizes=[2**32 + 1, 2]), "does not fit int32"),
        (lambda client: client.matrix(T, rtol="1 pc=none"), "white space"),
        (lambda client: client.matrix(T, rtoll=1), "rtoll"),
        (lambda _: krylovd.csr(T.indptr, T.indices, T.data[:-1]), "6 values"),
        (lambda _: krylovd.csr(T.indptr, T.indices + 0.5, T.data), "integers"),
        (lambda _: krylovd.coo(3, [0, 1], [0, 1, 2], [1, 1, 1]), "row_index has 2"),
        (lambda client: client.matrix(krylovd.csr([0, 2, 5, 9], T.indices, T.data)), r"\b9\b"),
        (lambda client: client.solve(T, B[:2]), r"\(3,\).*\(2,\)"),
        (lambda client: client.solve(T, np.zeros((3, 0))), r"\(3, 0\)"),
        (lambda client: client.solve(T, B, guess=np.ones((3, 2))), "guess"),
        (lambda client: client.matrix(T).set_null_space(1j * B), "complex"),
        (lambda client: client.solve(T, ["2", "3", "8"]), "numbers"),
        (lambda client: client.matrix(T).set_null_space([1, 1]), r"vectors .*\(2,\)"),
        (lambda client: client.matrix(T).set_wells([krylovd.Well([0], [[1]], [[1]], [1])]), "d of well 0"),
        (lambda client: client.matrix(T).set_wells([krylovd.Well([0], [[1]], [[1, 1]], [[1]])]), "c of well 0"),
        (lambda client: client.matrix(T.astype(np.float32)).update(T.data), "cannot hold float64"),
        (lambda client: client.matrix(T).update(1j * T.data), "cannot hold complex"),
        (lambda client: client.solve(T, B, guess=1j * B), "complex"),
    ],
)
def test_bad_arguments_are_named(client, call, message):
    with pytest.raises(krylovd.InputError, match=message):
        call(client)
    assert_still_serves(client)


def test_closed_things_raise_and_forgotten_ones_are_released(daemon, client):
    wait_until(lambda: client.status().matrices == 0, "earlier tests' matrices to go")
    with daemon.connect() as own:
        with own.matrix(T) as released:
            assert own.status().matrices == 1
        with pytest.raises(krylovd.InputError, match="released"):
            released.solve(B)
        own.matrix(T)
        gc.collect()
        wait_until(lambda: own.status().matrices == 0, "the forgotten matrix to go")
        orphan = own.matrix(T)
        with pytest.raises(krylovd.InputError, match="another client"):
            orphan.solve(B, preconditioner_source=client.matrix(T))
    with pytest.raises(krylovd.InputError, match="closed"):
        orphan.solve(B)
    orphan.release()


@pytest.mark.ranks(1)
def test_a_closed_clients_matrix_does_not_stand_for_a_newer_one(daemon, client):
    with daemon.connect() as other:
        orphans = [other.dense(X) for _ in range(20)]
    newer = [client.dense(T.toarray()) for _ in orphans]
    for orphan in orphans:
        with pytest.raises(krylovd.InputError, match="B belongs to another client"):
            newer[0].multiply(orphan)


def test_report_status_and_measurements(daemon, client):
    matrix = poisson(10, 10)
    with client.matrix(matrix, method="cg", pc="jacobi") as resident:
        result = resident.solve(np.ones(100), history=True)
        measurements = resident.measure()
    (column,) = result.columns
    assert (result.reason, result.method, result.pc, result.notes) == ("converged", "cg", "jacobi", ())
    assert column.residual_norm == pytest.approx(10 * column.relative_residual)
    assert column.history[0] == pytest.approx(1) and column.history[-1] <= 1e-8
    assert 0 < result.solve_seconds < result.total_seconds
    assert measurements["product"].seconds > 0 and measurements["product"].error < 1e-12

    status = client.status()
    assert (status.version, status.address) == (krylovd.library_version(), daemon.address)
    assert [(each.rank, each.kind) for each in status.devices] == [(0, daemon.device)]
    assert dataclasses.asdict(status)["devices"][0]["host"]


def test_other_threads_run_during_a_solve_and_a_callback_cancels_it(daemon, client):
    matrix, b, options = endless()
    seen_solving = threading.Event()

    def watch():
        with daemon.connect() as watcher:
            wait_until(lambda: watcher.status().activity == "solve", "the solve to start")
        seen_solving.set()

    with client.matrix(matrix, **options) as resident:
        threading.Thread(target=watch).start()
        client.set_progress(lambda progress: seen_solving.is_set() and progress.iteration > 0)
        with pytest.raises(krylovd.CancelledError):
            resident.solve(b)
    client.set_progress(None)
    assert_still_serves(client)


def test_a_callback_cannot_use_its_client_and_its_exception_comes_out(client):
    matrix, b, options = endless()
    with client.matrix(matrix, **options) as resident:
        client.set_progress(lambda _: client.close())
        with pytest.raises(krylovd.InputError, match="progress callback"):
            resident.solve(b)
        client.set_progress(None)
    assert_still_serves(client)


INTERRUPTED = """
import signal, sys, krylovd, systems
signal.signal(signal.SIGINT, signal.default_int_handler)
matrix, b, options = systems.endless()
with krylovd.Client(sys.argv[1]) as client, client.matrix(matrix, **options) as resident:
    try:
        resident.solve(b)
    except KeyboardInterrupt:
        print(resident.solve(b, max_iter=2, check=False).reason)
"""


def test_ctrl_c_cancels(daemon, client, request):
    command = [sys.executable, "-c", INTERRUPTED, daemon.address]
    with subprocess.Popen(
        command, cwd=request.path.parent, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            wait_until(lambda: client.status().activity == "solve", "the solve to start")
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE) == ("max_iterations\n", "")
        finally:
            child.kill()


def test_connection_failures_have_their_exceptions(start_daemon, tmp_path):
    with pytest.raises(krylovd.UnreachableError, match="nobody"):
        krylovd.Client(f"ipc://{tmp_path}/nobody", connect_timeout=0.2)
    daemon = start_daemon()
    matrix, b, options = endless()
    with daemon.connect(timeout=1) as client, pytest.raises(krylovd.DeadlineError):
        client.matrix(matrix, **options).solve(b)
    with daemon.connect() as client, client.matrix(T) as resident:
        daemon.kill()
        with pytest.raises(krylovd.LostError):
            resident.solve(B)


def test_missing_library_says_how_to_get_it(tmp_path):
    command = [sys.executable, "-c", "import krylovd; krylovd.Client()"]
    complaint = run(command, env={"KRYLOVD_LIBRARY": str(tmp_path / "absent.so")}, status=1).stderr
    assert all(word in complaint for word in ("LibraryError", "absent.so", "deploy/quickstart", "KRYLOVD_LIBRARY"))


def test_library_is_found_beside_the_daemon(prefix):
    elsewhere = [folder for folder in os.environ["LD_LIBRARY_PATH"].split(":") if folder != str(prefix / "lib")]
    command = [sys.executable, "-c", "import krylovd; print(krylovd.library_version())"]
    found = run(command, env={"KRYLOVD_LIBRARY": "", "LD_LIBRARY_PATH": ":".join(elsewhere)})
    assert found.stdout.strip() == krylovd.library_version()
