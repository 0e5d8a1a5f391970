"""usage: side_by_side.py [--before PREFIX]

Jobs side by side on two CPU ranks: a tiny solve beside a long one, two clients against one, and a lone tiny solve
against the daemon that is installed in PREFIX. Needs two idle cores. krylovd must be on PATH.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "clients/python"), str(ROOT / "tests/system")]
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from harness import MPI_ENVIRONMENT, Daemon  # noqa: E402
from serving import ENDLESS, await_activity  # noqa: E402
from systems import B, T, X, assert_solution, poisson  # noqa: E402

ROUNDS, TINY_SOLVES, SOLVES = 5, 400, 40
A = poisson(5000)
ONES = np.ones(A.shape[0])
FIXED_WORK = {"method": "cg", "pc": "jacobi", "max_iter": 500, "rtol": 1e-14, "check": False}


@contextlib.contextmanager
def two_ranks(prefix: Path | None = None) -> Iterator[Daemon]:
    env = dict(MPI_ENVIRONMENT)
    if prefix:
        env |= {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), 2, "cpu", arguments=["--log-requests=off"], env=env)
        try:
            yield daemon
        finally:
            daemon.stop()


def tiny_milliseconds(matrix: Any) -> list[float]:
    samples = []
    for _ in range(TINY_SOLVES):
        start = time.perf_counter()
        result = matrix.solve(B)
        samples.append(1e3 * (time.perf_counter() - start))
    assert_solution(result, X)
    return samples


def beside_a_long_job(daemon: Daemon) -> None:
    with daemon.connect() as solver, daemon.connect() as client:
        long = solver.matrix(A, **ENDLESS).submit_solve(ONES)
        await_activity(client, "solve")
        matrix = client.matrix(T)
        samples = [sample for _ in range(ROUNDS) for sample in tiny_milliseconds(matrix)]
        assert not long.done(), "the solve was not long enough"
        long.cancel()
        await_activity(client, "idle")
    median, high, worst = np.percentile(samples, [50, 99, 100])
    print(f"tiny solve beside a long one: median {median:.3f} ms, 99% {high:.2f}, worst {worst:.2f} (target 10)")


def solves_per_second(matrices: list[Any]) -> float:
    def work(matrix: Any) -> None:
        for _ in range(SOLVES):
            assert matrix.solve(ONES, **FIXED_WORK).iterations == FIXED_WORK["max_iter"]

    start = time.perf_counter()
    with ThreadPoolExecutor(len(matrices)) as pool:
        list(pool.map(work, matrices))
    return len(matrices) * SOLVES / (time.perf_counter() - start)


def two_clients(daemon: Daemon) -> None:
    with daemon.connect() as first, daemon.connect() as second:
        matrices = [first.matrix(A), second.matrix(A)]
        one, two = np.median([[solves_per_second(matrices[:count]) for count in (1, 2)] for _ in range(ROUNDS)], 0)
    print(f"solves a second: one client {one:.1f}, two {two:.1f}, which is {two / one:.2f} times (target 1.8)")


def alone(daemon: Daemon, before: Daemon) -> None:
    with daemon.connect() as new, before.connect() as old:
        matrices = [new.matrix(T), old.matrix(T)]
        now, then = np.median([[tiny_milliseconds(matrix) for matrix in matrices] for _ in range(ROUNDS)], (0, 2))
    print(f"lone tiny solve: {now:.3f} ms, before {then:.3f}, difference {now - then:+.3f} (target +0.05)")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--before", type=Path)
    options = parser.parse_args()
    with two_ranks() as daemon:
        beside_a_long_job(daemon)
        two_clients(daemon)
        if options.before:
            with two_ranks(options.before.resolve()) as before:
                alone(daemon, before)


if __name__ == "__main__":
    main()
