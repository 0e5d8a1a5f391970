"""usage: crowding.py [--device auto|gpu|cpu] [--count 100000] [--folder /dev/shm] [matrices|jobs]...

What a solve of three rows costs the daemon alone, and beside many resident matrices or waiting detached jobs. The state
directory is made in --folder, and needs 8 kB for each job. krylovd must be on PATH.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "clients/python"), str(ROOT / "tests/system")]

import numpy as np  # noqa: E402
from harness import Daemon, wait_until  # noqa: E402
from serving import banded  # noqa: E402
from systems import B, T, X, assert_solution  # noqa: E402

SOLVES, ROUNDS, HOST_MEMORY = 2000, 5, 8 << 30


def resident_matrices(_: Daemon, client: Any) -> Callable[[], Any]:
    return lambda: client.matrix(T)


def waiting_jobs(daemon: Daemon, client: Any) -> Callable[[], Any]:
    """A job that waits for memory holds up the others, and leaves the ranks free. The ballast is never touched."""
    rows, kept = 200_000, client.keep("t", T)
    large = client.keep("large", banded(rows), device="cpu")
    ballast = client.shared_zeros((HOST_MEMORY - (1 << 30)) // 8)
    large.detach_solve(np.ones(rows), method="gmres", restart=1000)
    wait_until(lambda: "waits" in daemon.log(), "the job to be postponed")
    return lambda: (kept.detach_solve(B), ballast)


CROWDS = {"matrices": resident_matrices, "jobs": waiting_jobs}


def cpu_seconds(daemon: Daemon) -> float:
    return float(sum(daemon.process.cpu_times()[:2]))


def solve_costs(daemon: Daemon, matrix: Any) -> Any:
    """Microseconds of the daemon's CPU, and of waiting, for one solve: the medians of several rounds."""
    rounds = []
    for _ in range(ROUNDS):
        cpu, wall = cpu_seconds(daemon), time.perf_counter()
        for _ in range(SOLVES):
            result = matrix.solve(B)
        rounds.append((cpu_seconds(daemon) - cpu, time.perf_counter() - wall))
        assert_solution(result, X)
    return 1e6 / SOLVES * np.median(rounds, axis=0)


def measure(daemon: Daemon, name: str, count: int) -> str:
    with daemon.connect() as client:
        matrix, add = client.matrix(T), CROWDS[name](daemon, client)
        alone, start = solve_costs(daemon, matrix), cpu_seconds(daemon)
        crowd = [add() for _ in range(count)]
        each = 1e6 * (cpu_seconds(daemon) - start) / len(crowd)
        status = client.status()
        assert max(status.matrices, status.queued_requests) >= count
        crowded = solve_costs(daemon, matrix)
        costs = f"{alone[0]:.0f} ({alone[1]:.0f}) | {crowded[0]:.0f} ({crowded[1]:.0f}) | {crowded[0] / alone[0]:.2f}"
        return f"| {count:,} {name} | {costs} | {each:.0f} | {daemon.process.memory_info().rss / 1e6:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--folder", default="/dev/shm")
    parser.add_argument("chosen", nargs="*")
    options = parser.parse_args()
    print("| Crowd | Alone: CPU (wait), µs | Crowded | CPU ratio | CPU to add one, µs | RSS, MB |\n" + 6 * "|---" + "|")
    for name in options.chosen or CROWDS:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            flags = ["--max-queue=0", "--max-stored=0", f"--max-host-memory={HOST_MEMORY}", "--log-requests=off"]
            daemon = Daemon(Path(folder), None, options.device, arguments=[*flags, f"--state-dir={folder}/state"])
            try:
                print(measure(daemon, name, options.count), flush=True)
            finally:
                daemon.kill()


if __name__ == "__main__":
    main()
