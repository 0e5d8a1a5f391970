"""usage: cancelling.py [--device auto|gpu|cpu] [--ranks N] [--side 200] [--dense-rows 8000] [--moments 8] [JOB...]

How long a cancelled job keeps the ranks. Each job runs once to its end, and is then cancelled at evenly spread moments.
The time is from the cancellation until another client's tiny solve is answered. krylovd must be on PATH.
"""

import argparse
import contextlib
import functools
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "clients/python"), str(ROOT / "tests/system")]

import numpy as np  # noqa: E402
from harness import Daemon  # noqa: E402
from systems import B, T, X, assert_solution, poisson  # noqa: E402

import krylovd  # noqa: E402


@contextlib.contextmanager
def upload(client, a):
    with client.matrix(a, wait=False, ranks="all") as matrix:
        yield matrix.upload


@contextlib.contextmanager
def first_solve(client, a, **options):
    """The set-up and a few iterations."""
    with client.matrix(a, ranks="all", partition="rows", max_iter=4, **options) as matrix:
        yield matrix.submit_solve(np.ones(a.shape[0]), check=False)


@contextlib.contextmanager
def dense(client, a, call):
    with client.dense(a) as matrix:
        yield getattr(matrix, call)(a[:, : a.shape[1] // 4])


@functools.cache
def grid(side, shuffled=False):
    if not shuffled:
        return poisson(side, side, side)
    order = np.random.default_rng(0).permutation(side**3)
    return grid(side)[order][:, order]


@functools.cache
def square(rows):
    return np.random.default_rng(0).random((rows, rows)).T


def jobs(client, side, rows):
    """For each name, what starts that job and gives its request."""
    return {
        "upload": lambda: upload(client, grid(side)),
        "upload-shuffled": lambda: upload(client, grid(side // 2, shuffled=True)),
        "bilu0": lambda: first_solve(client, grid(side), pc="bilu0"),
        "subdomain-ilu": lambda: first_solve(client, grid(side), pc="subdomain-ilu", transpose=True),
        "amg": lambda: first_solve(client, grid(side), pc="amg"),
        "lu": lambda: first_solve(client, poisson(rows), method="lu"),
        "dense-lu": lambda: dense(client, square(rows), "submit_solve"),
        "least-squares": lambda: dense(client, square(rows)[:, : rows // 2], "submit_lstsq"),
    }


def seconds_to_stop(start, delay, bystander):
    with start() as request:
        request.wait(delay)
        cancelled = time.perf_counter()
        request.cancel()
        assert_solution(bystander.solve(B), X)
        return time.perf_counter() - cancelled


def measure(start, moments, bystander):
    with start() as request:
        began = time.perf_counter()
        request.result()
        whole = time.perf_counter() - began
    waits = [seconds_to_stop(start, whole * (k + 0.5) / moments, bystander) for k in range(moments)]
    return f"{whole:.1f} | {np.median(waits):.2f} | {max(waits):.2f}"


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--ranks", type=int)
    for flag, default in {"--side": 200, "--dense-rows": 8000, "--moments": 8}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("chosen", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), options.ranks, options.device)
        try:
            with daemon.connect() as client, krylovd.Client(daemon.address) as other, other.matrix(T) as bystander:
                print("| Job | Whole, s | To stop: median, s | Longest, s |\n|---|---|---|---|")
                available = jobs(client, options.side, options.dense_rows)
                for name in options.chosen or available:
                    print(f"| {name} | {measure(available[name], options.moments, bystander)} |", flush=True)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
