"""Races `krylovctl info` with SciPy (1.12 or later) in reading Matrix Market files, on one CPU and on all.

krylovctl's time is the whole process's, which also sorts the entries and sums them up. SciPy's is that of the call in a
fresh process: mmread alone, and with tocsr, which sorts likewise. Each is the least of several runs, in seconds."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

PEER = """
import sys, time, scipy.sparse, scipy.io._fast_matrix_market as reader
reader.PARALLELISM = int(sys.argv[2])
def clocks():
    return time.perf_counter(), time.process_time()
start = clocks()
matrix = scipy.io.mmread(sys.argv[1])
read = clocks()
scipy.sparse.csr_array(matrix)
print(*(b - a for end in (read, clocks()) for a, b in zip(start, end)))
"""


def write_samples(folder: Path, side: int) -> Iterator[Path]:
    path = folder / "by-rows.mtx"
    subprocess.run(["krylovctl", "generate", "tets", *[str(side)] * 3, path], check=True, stdout=subprocess.DEVNULL)
    yield path
    matrix = sp.csc_matrix(scipy.io.mmread(path))
    for name, symmetry, data in [
        ("by-columns.mtx", "general", matrix),
        ("symmetric.mtx", "symmetric", matrix),
        ("short-values.mtx", "general", matrix.tocsr().sign()),
    ]:
        scipy.io.mmwrite(folder / name, data, symmetry=symmetry)
        yield folder / name


def time_ours(path: Path) -> list[float]:
    def clocks() -> list[float]:
        return [time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]

    start = clocks()
    subprocess.run(["krylovctl", "info", path], check=True, stdout=subprocess.DEVNULL)
    return [b - a for a, b in zip(start, clocks(), strict=True)]


def time_peer(path: Path, threads: int) -> list[float]:
    return [float(word) for word in subprocess.check_output([sys.executable, "-c", PEER, path, str(threads)]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="by default, the tets model in four forms")
    parser.add_argument("--side", type=int, default=80, help="of that model")
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    print(f"SciPy {scipy.__version__}; wall time (CPU time)")
    print(f"{'file':18}{'MB':>6}{'CPUs':>6}{'krylovctl':>16}{'mmread':>16}{'with tocsr':>16}")
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.files or write_samples(Path(folder), arguments.side):
            for count in sorted({1, len(cpus)}):
                os.sched_setaffinity(0, cpus[:count])
                best = np.min([time_ours(path) + time_peer(path, count) for _ in range(arguments.repeat)], axis=0)
                cells = "".join(f"{wall:8.3f} ({cpu:.3f})" for wall, cpu in best.reshape(3, 2))
                print(f"{path.name:18}{path.stat().st_size / 1e6:6.0f}{count:6}{cells}", flush=True)


if __name__ == "__main__":
    main()
