"""Complex values, null spaces and wells through libkrylovd itself: in groups, by every path, and of every type."""

import itertools
from ctypes import byref

import native
import numpy as np
import pytest
import scipy.sparse as sp
import test_parallel_clients
from native import kd
from serving import banded
from systems import B, T, X
from test_parallel_clients import Group, create, one_error, solve_slices

from krylovd import _abi

connect = test_parallel_clients.connect
ONE = np.ones(1, np.int32)


def submit(call, structure, matrix, arrays, **fields):
    desc = native.sized(structure, **{name: native.address_of(array) for name, array in arrays.items()}, **fields)
    return native.Request(call, matrix.handle, byref(desc), arrays=[arrays])


def set_wells(matrix, arrays, **fields):
    return submit(kd().kd_submit_wells, _abi.kd_wells_desc, matrix, arrays, **fields)


def set_null_space(matrix, vectors, **fields):
    return submit(kd().kd_submit_null_space, _abi.kd_null_space_desc, matrix, {"vectors": vectors}, **fields)


def finish(requests):
    return [request.finish() for request in requests]


@pytest.mark.parametrize(
    ("index", "value", "base", "layout"), [(np.int32, np.float32, 1, "F"), (np.int64, np.float64, 0, "C")]
)
def test_each_member_brings_its_own_wells(connect, index, value, base, layout):
    """One well is streamed, one member has none, one lies in shared memory, and one rides with its request."""
    rng, cells, side = np.random.default_rng(0), 30_000, 2
    matrix, cuts = banded(cells * side), [0, 20_000, 40_000, 40_000, 60_000]
    clients, group = [connect() for _ in range(4)], Group(4)
    shifted = [
        {"row_index": matrix[a:z].indptr + base, "column_index": matrix[a:z].indices + base}
        for a, z in itertools.pairwise(cuts)
    ]
    members = finish(
        [
            group.join(
                clients[k], k, matrix, cuts[k : k + 2], arrays=shifted[k], index_base=base, block_size=side
            ).creation
            for k in range(4)
        ]
    )
    types = {"index_type": index == np.int64, "value_type": value == np.float32, "block_layout": layout == "F"}
    x = rng.uniform(1, 2, cells * side)
    rhs, requests = matrix @ x, [set_wells(members[1], {}, **types)]
    for k, size, perforations, place in [(0, 3, 25_000, np.array), (2, 2, 50, clients[2].share), (3, 4, 7, np.array)]:
        where = rng.permutation(cells)[:perforations]
        b, c = (rng.normal(size=(2, perforations, size, side)) / np.sqrt(perforations)).astype(value)
        d = (rng.normal(size=(size, size)) + 9 * np.eye(size)).astype(value)
        unknowns = np.linalg.solve(d.astype(float), np.einsum("pij,pj->i", c, x.reshape(-1, side)[where]))
        rhs.reshape(-1, side)[where] -= np.einsum("pij,i->pj", b, unknowns)
        arrays = {"sizes": size * ONE, "perforation_counts": perforations * ONE, "cells": (where + base).astype(index)}
        for name, blocks in {"b": b, "c": c, "d": d}.items():
            arrays[name] = (blocks.swapaxes(-1, -2) if layout == "F" else blocks).ravel()
        requests.append(set_wells(members[k], {name: place(array) for name, array in arrays.items()}, count=1, **types))
    finish(requests)
    np.testing.assert_allclose(np.concatenate(finish(solve_slices(members, rhs, cuts, "rtol=1e-12"))), x, rtol=1e-8)


def test_each_member_brings_its_rows_of_a_complex_null_space(connect):
    rng, rows, cuts = np.random.default_rng(1), 60_000, [0, 35_000, 35_000, 35_010, 60_000]
    phases = np.exp(2j * rng.random(rows))
    differences = sp.diags([1, -1], [0, 1], (rows - 1, rows)).tocsr()[np.arange(rows - 1) != rows // 2 - 1]
    matrix = sp.csr_matrix(sp.diags(phases) @ differences.T @ differences @ sp.diags(phases.conj()))
    vectors = np.repeat(np.eye(2), rows // 2, axis=1) * phases
    clients, group = [connect() for _ in range(4)], Group(4)
    places, complex_type = [np.array, np.array, np.array, clients[3].share], {"value_type": _abi.KD_COMPLEX_FP64}
    members = finish(
        [group.join(clients[k], k, matrix, cuts[k : k + 2], place=places[k], **complex_type).creation for k in range(4)]
    )
    own = [slice(*span) for span in itertools.pairwise(cuts)]
    finish(
        [set_null_space(members[k], places[k](vectors[:, own[k]].copy()), count=2, **complex_type) for k in range(4)]
    )
    x = rng.normal(size=rows) + 1j * rng.normal(size=rows)
    x -= vectors.T @ (vectors.conj() @ x) / (rows // 2)
    b = matrix @ x
    found = finish([members[k].solve(places[k](b[own[k]]), "method=cg rtol=1e-13", **complex_type) for k in range(4)])
    np.testing.assert_allclose(np.concatenate(found), x, atol=1e-4)
    assert "complex, but the vectors are real" in one_error(solve_slices(members, b.real.copy(), cuts))


@pytest.mark.ranks(2)
def test_one_members_mistake_is_everyones_error(connect):
    first, second = members = create([connect(), connect()], T, [0, 1, 3])
    well = {"sizes": ONE, "perforation_counts": ONE, "cells": ONE, "b": np.ones(1), "c": np.ones(1), "d": np.ones(1)}
    for changes, fields, message in [
        ({"d": None}, {}, "member 1: d is NULL"),
        ({"sizes": 0 * ONE}, {}, "member 1: well 0 cannot have 0 unknowns"),
        ({"d": np.zeros(1)}, {}, "D is singular in well 1"),
        ({}, {"value_type": _abi.KD_COMPLEX_FP64}, "wells are real"),
        ({}, {"block_layout": _abi.KD_COLUMN_MAJOR}, "disagree on the block layout"),
    ]:
        requests = [set_wells(first, well, count=1), set_wells(second, {**well, **changes}, count=1, **fields)]
        assert message in one_error(requests)
    for vectors, fields, message in [
        (np.ones(2), {"count": 1}, "disagree on the number of null vectors"),
        (np.ones(2), {}, "has vectors, but their count is 0"),
        (None, {"count": 1}, "member 1: vectors is NULL"),
    ]:
        assert message in one_error([set_null_space(first, None), set_null_space(second, vectors, **fields)])
    assert "what to do" in one_error([set_null_space(first, None), set_wells(second, {})])
    np.testing.assert_allclose(np.concatenate(finish(solve_slices(members, B, [0, 1, 3]))), X, rtol=1e-6)
