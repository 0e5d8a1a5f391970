"""The real systems in the shared folder, read by SciPy, and the iterations that PETSc needs for them."""

import csv
import functools
import io
import lzma

import numpy as np
import scipy.io
import scipy.sparse as sp
from formats import parse_petsc_matrix
from harness import MATRICES


def table(name):
    if not (MATRICES / name).exists():
        return []
    with (MATRICES / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


SYSTEMS = {row["system"]: row for row in table("SYSTEMS.tsv")}
PETSC_RUNS = [row for row in table("REFERENCE.tsv") if row["solver"].startswith("petsc") and row["status"] == "ok"]


def read(name):
    content = lzma.decompress((MATRICES / name).read_bytes())
    return parse_petsc_matrix(content)[0] if ".petsc" in name else scipy.io.mmread(io.BytesIO(content))


@functools.cache
def load(name):
    """The matrix as CSR, with its stored zeros, and the right-hand side."""
    system = SYSTEMS[name]
    matrix = sp.csr_matrix(read(system["matrix"]))
    if system["rhs"] == "A*ones":
        return matrix, matrix @ np.ones(matrix.shape[0])
    return matrix, sp.coo_matrix(read(system["rhs"])).toarray().ravel()


def variable_blocks(name):
    return np.loadtxt(MATRICES / SYSTEMS[name]["variable_blocks"], dtype=np.int32)
