"""usage: sharing.py [--device auto|gpu|cpu] [--ranks N]

On loopback, without keys and with them: how soon status requests are answered during a long solve, the round trip of a
tiny solve, and the rate of uploads over sockets. krylovd must be on PATH.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "clients/python"), str(ROOT / "tests/system")]

import numpy as np  # noqa: E402
from harness import Daemon  # noqa: E402
from keys import Keys  # noqa: E402
from serving import ENDLESS, await_activity  # noqa: E402
from systems import B, T, X, assert_solution, poisson  # noqa: E402

import krylovd  # noqa: E402

REQUESTS, UPLOADS, SIDE, BLOCKS = 1000, 3, 8, 1 << 17


def milliseconds(call, count, pause=0):
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        samples.append(1e3 * (time.perf_counter() - start))
        time.sleep(pause)
    return samples


def status_latency(connect):
    a = poisson(1_000_000)
    with connect() as solver, connect() as asker:
        solve = solver.matrix(a, ranks="all", partition="rows", **ENDLESS).submit_solve(np.ones(a.shape[0]))
        await_activity(asker, "solve")
        samples = milliseconds(asker.status, REQUESTS, pause=0.001)
        assert not solve.done(), "the solve was not long enough"
    return f"median {np.median(samples):.2f}, 99th percentile {np.percentile(samples, 99):.2f} (target 10)"


def tiny_solve(connect):
    with connect() as client, client.matrix(T, device="cpu") as matrix:
        assert_solution(matrix.solve(B), X)
        return f"{np.median(milliseconds(lambda: matrix.solve(B), REQUESTS)):.3f}"


def upload_rate(connect, streams):
    """Of one block in many repeats, less the daemon's time on the values once they have all arrived."""
    values = np.tile(np.eye(SIDE) / BLOCKS, (BLOCKS, 1, 1))
    rates = []
    with connect(streams=streams, copy_threads=0) as client:
        repeats = krylovd.bsr(np.array([0, BLOCKS], np.int32), np.zeros(BLOCKS, np.int32), values, SIDE)
        matrix = client.matrix(repeats, device="cpu")
        for _ in range(UPLOADS):
            matrix.update(values)
            result = matrix.solve(np.ones(SIDE))
            assert_solution(result, np.ones(SIDE))
            rates.append(values.nbytes / (result.upload_seconds - result.assembly_seconds) / 1e9)
    return f"{np.median(rates):.2f}"


def measure(folder, options, with_keys):
    keys = Keys(folder)
    flags = keys.flags if with_keys else ["--connection-file", keys.connection]
    daemon = Daemon(folder, options.ranks, options.device, arguments=[*flags, "--streams", 4])

    def connect(**settings):
        return keys.connect("admin", **settings)

    try:
        print("With keys" if with_keys else "Without keys", flush=True)
        print("  status during a long solve, ms:", status_latency(connect), flush=True)
        print("  a tiny solve from Python, ms:", tiny_solve(connect), flush=True)
        for streams in 1, 4:
            print(f"  upload with streams={streams}, GB/s:", upload_rate(connect, streams), flush=True)
    finally:
        keys.stop(daemon)


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--ranks", type=int)
    options = parser.parse_args()
    for with_keys in False, True:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), options, with_keys)


if __name__ == "__main__":
    main()
