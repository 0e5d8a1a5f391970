"""usage: rank_memory.py [SIDE]

Each rank's peak host memory, after an upload, an update and a solve on four ranks with the client's row ranges.
It needs the krylovd package, and the daemon on PATH.
"""

import re
import sys
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp

import krylovd

RANKS, BLOCK = 4, 3


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3


def main(side=60):
    line = sp.diags([-1, 2.5, -1], [-1, 0, 1], shape=(side, side))
    matrix = sp.kron(sp.kronsum(sp.kronsum(line, line), line), np.eye(BLOCK) + 0.1, format="bsr")
    ranges = BLOCK * (side**3 * np.arange(RANKS + 1) // RANKS)
    for path, streams in ("straight to the ranks", None), ("through rank 0", 0):
        with krylovd.Client(ranks=RANKS, streams=streams) as client:
            resident = client.matrix(matrix, row_ranges=ranges)
            resident.update(2 * matrix.data)
            np.testing.assert_allclose(resident.solve(matrix @ np.ones(matrix.shape[0])).x, 0.5, rtol=1e-5)
            peaks = [peak_megabytes(each) for each in psutil.Process().children(True) if each.name() == "krylovd"]
        print(
            f"{matrix.data.nbytes / 1e6:.0f} MB of values {path}: peaks of {', '.join(f'{p:.0f}' for p in peaks)} MB; "
            f"the largest is {max(peaks) / np.mean(peaks):.2f} times the mean (target 1.5)"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
