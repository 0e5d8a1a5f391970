"""Times a Newton step of the reservoir model in the client, with its values, b and x in each kind of memory.

It needs CuPy and SciPy, and starts a private daemon. Every answer is checked.
"""

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import scipy.sparse as sp

import krylovd
from krylovd._library import check, library

TARGET_MS, RTOL = 16, 1e-2


def reservoir(sizes: list[int]) -> tuple[Any, Any]:
    """Read from PETSc's binary format, in which b follows the matrix."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "system.bin")
        subprocess.run(["krylovctl", "generate", "reservoir", *map(str, sizes), path], check=True, capture_output=True)
        with path.open("rb") as file:
            _, rows, _, entries = np.fromfile(file, ">i4", 4)
            lengths, columns = (np.fromfile(file, ">i4", count).astype(np.int32) for count in (rows, entries))
            values = np.fromfile(file, ">f8", entries).astype(float)
            b = np.fromfile(file, ">f8", rows, offset=8).astype(float)
    return sp.csr_matrix((values, columns, np.append(0, lengths.cumsum()))).tobsr((3, 3)), b


def in_device_buffer(client: krylovd.Client, count: int) -> Any:
    """As a C program has it. The end of the process frees it."""
    handle, buffer = client._connection.resources.client, ctypes.c_void_p()
    check(library().kd_use_gpu(handle, 0, None))
    check(library().kd_buffer_create_on_gpu(handle, 8 * count, ctypes.byref(buffer)))
    if not library().kd_buffer_is_shared(buffer):
        raise SystemExit("the daemon shares no device memory")
    memory = cupy.cuda.UnownedMemory(library().kd_buffer_data(buffer), 8 * count, None, 0)
    return cupy.ndarray(count, float, cupy.cuda.MemoryPointer(memory, 0))


def time_steps(matrix: krylovd.Matrix, arrays: list[Any], repeat: int) -> tuple[list[float], int]:
    """The medians of the whole step, the update, the set-up and the iterations, in ms; and their number."""
    values, b, x = arrays
    samples = []
    for _ in range(repeat):
        x[...] = 0
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        matrix.update(values)
        updated = time.perf_counter()
        result = matrix.solve(b, out=x)
        samples.append((time.perf_counter() - start, updated - start, result.setup_seconds, result.solve_seconds))
    return [1e3 * statistics.median(each) for each in zip(*samples, strict=True)], result.iterations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[60, 220, 85], help="NX NY NZ")
    parser.add_argument("--repeat", type=int, default=15)
    parser.add_argument("--variant", action="append", help="options; by default pc=cpr and pc=bilu0")
    arguments = parser.parse_args()
    a, b = reservoir(arguments.sizes)
    with krylovd.Client(ranks=1, device="gpu") as client:
        places = {
            "shared host memory": client.shared_zeros,
            "CuPy's own arrays": cupy.zeros,
            "device buffers": lambda count: in_device_buffer(client, count),
        }
        arrays = {name: [make(count) for count in (a.data.size, b.size, b.size)] for name, make in places.items()}
        for values, rhs, _ in arrays.values():
            put = cupy.get_array_module(values).asarray
            values[...], rhs[...] = put(a.data.ravel()), put(b)
        print(f"ms; the target from device memory is {TARGET_MS}")
        print(f"{'':20}{'step':>8}{'update':>8}{'set-up':>8}{'solve':>8}{'iterations':>12}")
        for variant in arguments.variant or ["pc=cpr", "pc=bilu0"]:
            print(variant)
            options = dict(each.split("=") for each in variant.split())
            with client.matrix(krylovd.bsr(a.indptr, a.indices, a.data, 3), rtol=RTOL, **options) as matrix:
                for name, own in arrays.items():
                    times, iterations = time_steps(matrix, own, arguments.repeat)
                    if not np.linalg.norm(b - a @ cupy.asnumpy(own[2])) <= 1.05 * RTOL * np.linalg.norm(b):
                        raise SystemExit(f"a wrong answer from {name}")
                    print(f"{name:20}{''.join(f'{each:8.2f}' for each in times)}{iterations:12}")


if __name__ == "__main__":
    main()
