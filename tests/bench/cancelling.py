"""usage: cancelling.py [--device auto|gpu|cpu] [--ranks N] [--side 200] [--dense-rows 8000] [--moments 8] [JOB...]

How long a cancelled job keeps the ranks. Each job runs once to its end, and is then cancelled at evenly spread moments.
The time is from the cancellation until another client's tiny solve is answered. krylovd must be on PATH.
"""

import argparse
import contextlib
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
        yield matrix.submit_solve(np.ones(a.shape[0]))


@contextlib.contextmanager
def dense(client, a, call):
    with client.dense(a) as matrix:
        yield getattr(matrix, call)(a[:, : a.shape[1] // 4])


def jobs(client, options):
    """For each name, what starts that job and gives its request."""
    rng, n = np.random.default_rng(0), options.dense_rows
    grid = poisson(*[options.side] * 3)
    order = rng.permutation(grid.shape[0])
    shuffled, square = grid[order][:, order], rng.random((n, n)).T
    return {
        "upload": lambda: upload(client, grid),
        "upload-shuffled": lambda: upload(client, shuffled),
        "bilu0": lambda: first_solve(client, grid, pc="bilu0"),
        "subdomain-ilu": lambda: first_solve(client, grid, pc="subdomain-ilu", transpose=True),
        "amg": lambda: first_solve(client, grid, pc="amg"),
        "dense-lu": lambda: dense(client, square, "submit_solve"),
        "least-squares": lambda: dense(client, square[:, : n // 2], "submit_lstsq"),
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
                available = jobs(client, options)
                for name in options.chosen or available:
                    print(f"| {name} | {measure(available[name], options.moments, bystander)} |", flush=True)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
