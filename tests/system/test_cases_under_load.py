"""Faults of other solvers that show only with size, repetition or company."""

import contextlib
import mmap
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from harness import SpreadClient, run, wait_until
from systems import B, T, X, assert_solution, assert_still_serves, poisson

import krylovd


@contextlib.contextmanager
def meanwhile(action):
    """Repeats `action` on another thread for the length of the block, and at least once."""
    done = threading.Event()

    def repeat():
        action()
        while not done.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()


@pytest.mark.heavy
def test_every_run_gives_the_same_bits(daemon, start_daemon, ranks, device):
    matrix = poisson(64, 64, 64)
    b = np.random.default_rng(0).standard_normal(matrix.shape[0])
    limit = 3 if device == "cpu" else None  # whole solves would take a CPU minutes
    outcomes = set()
    for each in (daemon, start_daemon(ranks)):
        with (
            SpreadClient(each) as client,
            SpreadClient(each) as other,
            client.matrix(matrix, max_iter=limit) as resident,
        ):
            with meanwhile(lambda other=other: assert_still_serves(other)):
                for repeat in range(10):
                    if repeat == 5:
                        resident.update(matrix)
                    result = resident.solve(b, check=limit is None)
                    outcomes.add((result.x.tobytes(), result.relative_residual))
    assert len(outcomes) == 1
    assert result.relative_residual < 0.5


QUIT_IN_MID_UPLOAD = """
import os, sys, numpy as np, krylovd
client = krylovd.Client(sys.argv[1])
client.set_progress(lambda progress: progress.phase == "upload" and progress.done > 100e6 and os._exit(42))
index = np.zeros(100_000_000, dtype=np.int32)
client.matrix(krylovd.coo(1, index, index, np.zeros(index.size)), ranks="all")
"""


@pytest.mark.heavy
def test_memory_levels_off(start_daemon, ranks):
    daemon = start_daemon(ranks)
    matrix = poisson(8, 8)
    b = matrix @ np.ones(64)

    def cycle(client, number):
        with client.matrix(matrix, block_size=1 + number % 2, partition="rows" if number % 10 else "graph") as resident:
            pc = ("bilu0", "vpbjacobi", "dilu")[number % 3]
            if number % 7:
                resident.update(2 * matrix.data)
                assert resident.solve(b, pc=pc, rtol=0.1).converged
                return
            with pytest.raises(krylovd.InputError):
                resident.update(np.nan * matrix.data)
            resident.update(0 * matrix.data)
            with pytest.raises(krylovd.PreconditionerError):
                resident.solve(b, pc=pc)

    def host_memory():
        return np.array([rank.memory_info().rss for rank in daemon.rank_processes()])

    def memory_after(client, cycles):
        for number in range(cycles):
            cycle(client, number)
        return client.solve(T, B).device_bytes, host_memory()

    with SpreadClient(daemon) as client:
        device_before, host_before = memory_after(client, 500)
        device_after, host_after = memory_after(client, 1500)
        assert device_after == device_before
        assert (host_after - host_before).max() < 1 << 20

        # The allocator keeps some of the chunks that were in flight, but far less than the 400 MB that these send.
        for _ in range(4):
            run([sys.executable, "-c", QUIT_IN_MID_UPLOAD, daemon.address], status=42)
        wait_until(lambda: client.status().clients == 1, "the daemon to drop the clients that quit")
        assert client.status().matrices == 0
        assert client.solve(T, B).device_bytes == device_before
        assert (host_memory() - host_after).sum() < 200e6


def untouched_zeros(count, dtype):
    """An array that costs address space alone."""
    pages = mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    return np.frombuffer(pages, dtype)


@pytest.mark.parametrize(("entries", "size"), [(2**31 + 1, 1), (238_609_295, 3)])
def test_sizes_past_32_bits_are_accepted_or_refused_truthfully(client, entries, size):
    arrays = krylovd.bsr(
        [0, entries], untouched_zeros(entries, np.int64), untouched_zeros(entries * size**2, float), size
    )
    upload_bytes = []
    client.set_progress(lambda progress: progress.phase == "upload" and not upload_bytes.append(progress.total))
    with pytest.raises((krylovd.CancelledError, krylovd.OutOfMemoryError)) as failure:
        client.matrix(arrays)
    client.set_progress(None)
    if failure.type is krylovd.CancelledError:
        assert upload_bytes[0] >= arrays.values.nbytes
    else:
        assert not upload_bytes
        assert re.search(rf"\b({entries}|{arrays.values.size})\b", str(failure.value))
    assert_still_serves(client)


def test_the_reply_never_overtakes_a_slow_rank(daemon, client):
    slow = daemon.rank_processes()[-1]

    def stall():
        slow.suspend()
        time.sleep(0.002)
        slow.resume()
        time.sleep(0.004)

    with client.matrix(T) as resident, meanwhile(stall):
        for k in range(1, 1001):
            assert_solution(resident.solve(k * B), k * X)


def chain(rows):
    return sp.diags([-1.0, 2.0], [-1, 0], shape=(rows, rows), format="csr")


def arrow(rows):
    matrix = sp.lil_matrix(4 * sp.identity(rows))
    matrix[-1, :] = matrix[:, -1] = 1
    matrix[-1, -1] = rows
    return matrix.tocsr()


@pytest.mark.parametrize(
    ("make", "rows"),
    [pytest.param(chain, 200_000, marks=pytest.mark.heavy), *((arrow, rows) for rows in (63, 64, 65, 5000))],
)
def test_no_pattern_makes_a_kernel_hang(daemon, client, make, rows):
    matrix = make(rows)
    with daemon.connect(timeout=10) as watcher, meanwhile(lambda: (watcher.status(), time.sleep(0.01))):
        with client.matrix(matrix, pc="bilu0", rtol=1e-12) as resident:
            for schedule in ("levels", "dataflow"):
                assert_solution(resident.solve(matrix @ np.ones(rows), ilu__schedule=schedule), np.ones(rows))


@pytest.mark.parametrize("shared", [False, True], ids=["a client each", "one matrix"])
def test_six_callers_each_get_their_own_answer(daemon, client, shared):
    def work(k):
        with SpreadClient(daemon) as own:
            resident = common if shared else own.matrix(T)
            for _ in range(20):
                assert_solution(resident.solve(k * B), k * X)

    with client.matrix(T) as common, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(1, 7)))
