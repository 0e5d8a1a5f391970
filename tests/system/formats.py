"""Writers for the files that krylovctl reads, and readers for those that it writes."""

import io

import numpy as np
import scipy.io
import scipy.sparse as sp

PETSC_MAT, PETSC_VEC = 1211216, 1211214


def write_market(path, content, **keywords):
    """A sparse matrix in coordinates, anything else as an array of columns."""
    if not sp.issparse(content):
        content = np.reshape(content, (len(content), -1))
    with path.open("wb") as file:
        scipy.io.mmwrite(file, content, **{"precision": 17, "symmetry": "general", **keywords})
    return path


def read_market(path):
    content = scipy.io.mmread(str(path))
    return sp.csr_matrix(content) if sp.issparse(content) else content.squeeze()


def saved(save, *arguments, **keywords):
    """The bytes that a function such as numpy.save writes to its file."""
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def matlab_bytes(variables, compress=True):
    return saved(scipy.io.savemat, variables, do_compression=compress)


def npz_bytes(variables):
    return saved(np.savez, **variables)


def encode(values, scalar):
    """Big-endian, as a NumPy type or as "quad" or "complex quad", which NumPy lacks."""
    if "quad" not in scalar:
        return values.astype(scalar).tobytes()
    numbers = values.astype(complex).ravel().view(float) if "complex" in scalar else values.astype(float).ravel()
    fractions, exponents = np.frexp(numbers)
    return b"".join(
        (int(f < 0) << 127 | (int(e) + 16381 << 112) + int(abs(f) * 2.0**113) if f else 0).to_bytes(16, "big")
        for f, e in zip(fractions, exponents, strict=True)
    )


def petsc_bytes(*objects, integer=">i4", scalar=">f8"):
    """Sparse matrices, dense matrices and vectors, one after another."""
    parts = []
    for each in objects:
        if sp.issparse(each):
            integers = [PETSC_MAT, *each.shape, each.nnz, *np.diff(each.indptr), *each.indices]
        else:
            integers = [PETSC_VEC, len(each)] if each.ndim == 1 else [PETSC_MAT, *each.shape, -1]
        parts += [np.array(integers, integer).tobytes(), encode(each.data if sp.issparse(each) else each, scalar)]
    return b"".join(parts)


def parse_petsc_matrix(data):
    """The matrix at the start, and the bytes after it."""
    kind, rows, columns, entries = np.frombuffer(data, ">i4", 4)
    integers = np.frombuffer(data, ">i4", rows + entries, 16).astype(int)
    start = 16 + 4 * len(integers)
    values = np.frombuffer(data, ">f8", entries, start).astype(float)
    assert kind == PETSC_MAT
    matrix = sp.csr_matrix((values, integers[rows:], np.cumsum([0, *integers[:rows]])), (rows, columns))
    return matrix, data[start + 8 * entries :]


def read_petsc(path):
    """The matrix and the vector after it."""
    matrix, rest = parse_petsc_matrix(path.read_bytes())
    assert tuple(np.frombuffer(rest, ">i4", 2)) == (PETSC_VEC, matrix.shape[0])
    return matrix, np.frombuffer(rest, ">f8", offset=8).astype(float)
