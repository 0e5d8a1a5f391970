"""usage: hard_systems.py [--size F] [--cache FOLDER] [--no-peer] [NAME...]

The finite-element and the hard systems of the shared folder, with no options on one CPU rank, beside PETSc with the
best options known for each. Times are CPU seconds of the set-up and the solve, the better of two. krylovd must be on
PATH, and petsc4py and scikit-fem on Python's.
"""

import argparse
import io
import lzma
import os
import pickle
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "clients/python"), str(ROOT / "tests/system")]
os.environ.update(OPENBLAS_NUM_THREADS="1", SCOTCH_PTHREAD_NUMBER="1")

import numpy as np  # noqa: E402
import scipy.io  # noqa: E402
import scipy.sparse as sp  # noqa: E402
from harness import MATRICES, Daemon  # noqa: E402
from systems import relative_residual  # noqa: E402

TRUE_NORM = "-ksp_rtol 1e-8 -ksp_norm_type unpreconditioned "
MUMPS = TRUE_NORM + "-ksp_type gmres -ksp_max_it 3 -pc_factor_mat_solver_type mumps -mat_mumps_icntl_14 200 -pc_type "
BOOMERAMG = TRUE_NORM + "-ksp_type cg -pc_type hypre"
HMIS = BOOMERAMG + "".join(
    f" -pc_hypre_boomeramg_{option}"
    for option in ("coarsen_type HMIS", "interp_type ext+i", "P_max 4", "strong_threshold 0.5")
)
GAMG = TRUE_NORM + "-ksp_type cg -pc_type gamg"
SCHUR = TRUE_NORM + (
    "-ksp_type fgmres -ksp_gmres_restart 200 -pc_type fieldsplit -pc_fieldsplit_type schur "
    "-pc_fieldsplit_schur_fact_type upper -pc_fieldsplit_schur_precondition selfp -fieldsplit_0_ksp_type preonly "
    "-fieldsplit_1_ksp_type preonly -fieldsplit_0_pc_type {} -fieldsplit_1_pc_type {}"
)
PEERS = {
    "aniso": BOOMERAMG,
    "jump": HMIS,
    "poisson_p2": HMIS,
    "penalty": "-ksp_rtol 1e-8 -ksp_type cg -pc_type hypre",
    "elast_p1_cube": GAMG,
    "elast_p1_beam": MUMPS + "cholesky",
    "elast_p2_rod": MUMPS + "cholesky",
    "elast_p2_incomp": MUMPS + "cholesky",
    "elast_identity_rows": "-ksp_rtol 1e-8 -ksp_type gmres -pc_type hypre",
    "stokes2d": SCHUR.format("hypre", "jacobi"),
    "stokes3d": SCHUR.format("hypre", "jacobi"),
    "oseen_re1000": MUMPS + "lu",
    "darcy_rt0": SCHUR.format("ilu", "hypre"),
    "helmholtz": MUMPS + "cholesky",
    "maxwell_eddy": BOOMERAMG + " -pc_hypre_type ams",
    "transport_supg": MUMPS + "lu",
    "kkt": MUMPS + "cholesky",
}
HARD = {path.name.split(".")[0]: path for path in sorted((MATRICES / "hard").glob("*.*z"))}


def load(name, size):
    """The matrix under "", and other arrays under the suffixes of their files."""
    if name in PEERS:
        sys.path.append(str(MATRICES.parent / "fem"))
        return __import__("make").SYSTEMS[name](size)
    if HARD[name].suffix == ".xz":
        matrix = scipy.io.mmread(io.BytesIO(lzma.decompress(HARD[name].read_bytes())))
        return {"": matrix, "_rhs": matrix @ np.ones(matrix.shape[0])}
    with tarfile.open(HARD[name]) as archive:
        matrix, b = (archive.extractfile(f"{name}/{name}{suffix}.mtx").read() for suffix in ("", "_b"))
    return {"": scipy.io.mmread(io.BytesIO(matrix)), "_rhs": scipy.io.mmread(io.BytesIO(b)).ravel()}


def cached(folder, name, size):
    path = folder / f"{name}-{size}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(load(name, size)))
    return pickle.loads(path.read_bytes())


def cpu_seconds(daemon):
    tasks = [path for rank in daemon.rank_processes() for path in Path(f"/proc/{rank.pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9


def ours(daemon, client, matrix, b):
    with client.matrix(matrix) as resident:
        start = cpu_seconds(daemon)
        result = resident.solve(b, check=False)
        return (
            cpu_seconds(daemon) - start,
            f"{result.method}, {result.pc}: {result.reason}",
            result.iterations,
            result.x,
        )


def petsc_matrix(petsc, matrix, block_size=1):
    matrix = sp.csr_matrix(matrix).sorted_indices()
    return petsc.Mat().createAIJ(matrix.shape, block_size, csr=(matrix.indptr, matrix.indices, matrix.data))


def peer(name, arrays):
    from petsc4py import PETSc

    options, matrix, b = PEERS.get(name, MUMPS + "lu"), arrays[""], arrays["_rhs"]
    is_complex = np.iscomplexobj(b)
    if is_complex:  # this real form is symmetric
        matrix, b = sp.bmat([[matrix.real, -matrix.imag], [-matrix.imag, -matrix.real]]), np.r_[b.real, -b.imag]
    a = petsc_matrix(PETSc, matrix, 3 if name.startswith("elast") else 1)
    x, rhs = a.createVecs()
    rhs.array[:] = b
    if options == GAMG:
        points = PETSc.Vec().createWithArray(arrays["_coords"][::3].ravel(), bsize=3)
        a.setNearNullSpace(PETSc.NullSpace().createRigidBody(points))
    database = PETSc.Options()
    for key in database.getAll():
        del database[key]
    database.insertString(options)
    ksp = PETSc.KSP().create()
    ksp.setOperators(a)
    ksp.setFromOptions()
    if "fieldsplit" in options:
        rows = [np.flatnonzero(arrays["_fields"] == field).astype(PETSc.IntType) for field in (0, 1)]
        ksp.pc.setFieldSplitIS(*((str(field), PETSc.IS().createGeneral(rows[field])) for field in (0, 1)))
    if "_grad" in arrays:
        gradient = arrays["_grad"]
        ksp.pc.setHYPREDiscreteGradient(petsc_matrix(PETSc, gradient))
        edges = (PETSc.Vec().createWithArray(gradient @ axis) for axis in arrays["_vertices"].T)
        ksp.pc.setHYPRESetEdgeConstantVectors(*edges)
    start = time.process_time()
    ksp.solve(rhs, x)
    solution = np.dot([1, 1j], x.array.reshape(2, -1)) if is_complex else x.array.copy()
    return time.process_time() - start, f"{ksp.type}, {ksp.pc.type}", ksp.its, solution


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--size", type=float, default=1.0)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("names", nargs="*", default=[*PEERS, *HARD])
    options = parser.parse_args()
    print("| System | Rows | krylovd | Iterations | Residual | s | PETSc | Iterations | Residual | s | Ratio |")
    print("|---" * 11 + "|")
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), None, "cpu")
        try:
            with daemon.connect() as client:
                for name in options.names:
                    arrays = cached(options.cache or Path(folder), name, options.size)
                    matrix, b = sp.csr_matrix(arrays[""]), arrays["_rhs"]
                    laps = [[ours(daemon, client, matrix, b) for _ in range(2)]]
                    laps += [] if options.no_peer else [[peer(name, arrays) for _ in range(2)]]
                    best = [min(side, key=lambda lap: lap[0]) for side in laps]
                    cells = [
                        f"{solver} | {iterations} | {relative_residual(matrix, x, b):.0e} | {seconds:.3f}"
                        for seconds, solver, iterations, x in best
                    ]
                    print(
                        f"| {name} | {len(b)} |", " | ".join(cells), f"| {best[0][0] / best[-1][0]:.2f} |", flush=True
                    )
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
