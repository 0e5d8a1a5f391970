"""Writes the layout of MATLAB's `save -v7.3`, which SciPy does not."""

import io

import h5py
import numpy as np
import scipy.sparse as sp


def add_variable(parent, name, value, compression, padding):
    def add_numbers(group, name, numbers):
        if np.iscomplexobj(numbers):
            numbers = np.rec.fromarrays([numbers.real, numbers.imag], names="real,imag")
        numbers = numbers.astype("u1") if numbers.dtype == bool else numbers
        return group.create_dataset(name, data=numbers, compression=compression, track_times=False)

    if isinstance(value, dict):
        node, kind = parent.create_group(name), "struct"
        for field, each in value.items():
            add_variable(node, field, each, compression, padding)
    elif isinstance(value, str):
        node, kind = add_numbers(parent, name, np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]), "char"
        node.attrs["MATLAB_int_decode"] = np.int32(2)
    else:
        value = sp.csc_matrix(value) if sp.issparse(value) else np.atleast_2d(value)
        real = value.real.dtype.name
        kind = {"float64": "double", "float32": "single", "bool": "logical"}.get(real, real)
        if sp.issparse(value):
            node = parent.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            add_numbers(node, "jc", value.indptr.astype("u8"))
            if value.nnz:
                add_numbers(node, "ir", value.indices.astype("u8"))
                add_numbers(node, "data", value.data)
        else:
            node = add_numbers(parent, name, value.T)
        if kind == "logical":
            node.attrs["MATLAB_int_decode"] = np.int32(1)
    text = h5py.h5t.C_S1.copy()
    text.set_size(len(kind))
    text.set_strpad(padding)
    attribute = h5py.h5a.create(node.id, b"MATLAB_class", text, h5py.h5s.create(h5py.h5s.SCALAR))
    attribute.write(np.array(kind, "S"), text)


def matlab_hdf5_bytes(variables, compress=True, padding=h5py.h5t.STR_NULLTERM):
    file = io.BytesIO()
    with h5py.File(file, "w", userblock_size=512) as root:
        for name, value in variables.items():
            add_variable(root, name, value, "gzip" if compress else None, padding)
    return b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\0\2IM" + file.getvalue()[128:]
