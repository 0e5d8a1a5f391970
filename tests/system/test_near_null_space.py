"""Coordinates, near null spaces and blocks that the client has not declared, on elastic bodies."""

import functools
import re

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp
from elastic_bodies import body, rigid_modes, wall
from systems import B, T, X, assert_solution, poisson, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 3)


@functools.cache
def beam(*shape):
    """A body without its clamped unknowns, and without stored zeros; and its nodes' points."""
    a, points = body(shape[0] + 1, *shape[1:])
    a = a[~wall(points)][:, ~wall(points)]
    a.data[abs(a.data) < 1e-12] = 0
    a.eliminate_zeros()
    return a, points[points[:, 0] > 0] - np.eye(len(shape))[0]


def solved(resident, a, **options):
    b = np.ones(a.shape[0])
    result = resident.solve(b, rtol=1e-6, view=True, **options)
    assert relative_residual(a, result.x, b) <= 1e-6
    return result


def iterations(client, a, **how):
    with client.matrix(a, **{"pc": "amg", **how}) as resident:
        return solved(resident, a).iterations


def node_size(client, a, **how):
    with client.matrix(a, **how) as resident:
        view = resident.solve(np.ones(a.shape[0]), pc="amg", method="gmres", max_iter=1, view=True, check=False).view
    return int(next(iter(re.findall(r"nodes of (\d+)", view)), 1))


@pytest.mark.parametrize(("shape", "partition"), [((61, 7), "rows"), ((14, 5, 4), "rows"), ((14, 5, 4), "graph")])
def test_a_scalar_upload_does_as_well_as_blocks(client, shape, partition):
    a, _ = beam(*shape)
    assert node_size(client, a, partition=partition) == len(shape)
    with client.matrix(a, pc="amg", partition=partition) as resident:
        first = solved(resident, a).iterations
        assert first <= 1.2 * iterations(client, a, block_size=len(shape), partition=partition)
        resident.update(4 * a)
        assert solved(resident, 4 * a).iterations == first
    free = sp.diags(1.0 * (np.arange(a.shape[0]) % 7 > 0))
    assert node_size(client, (free @ a + sp.identity(a.shape[0]) - free).tocsr(), partition=partition) == len(shape)


def test_auto_takes_a_scalar_upload_with_identity_rows_for_a_solid(client):
    a, points = beam(14, 13, 12)
    free = sp.diags(1.0 * np.repeat(points[:, 0] % 13 > 0, 3))
    a = (free @ a + sp.identity(a.shape[0]) - free).tocsr()
    with client.matrix(a, method="bicgstab") as resident:
        assert solved(resident, a).pc == "amg"


def test_blocks_of_a_scalar_equation_are_not_nodes(client):
    elements = sp.kron(poisson(10, 10), np.ones((3, 3)) / 3) + sp.kron(sp.identity(100), 3 * np.eye(3) - 1)
    for a in poisson(12, 12), poisson(3, 10, 10), poisson(10, 10, 3), elements.tocsr():
        assert node_size(client, a) == 1


def test_coordinates_show_nodes_that_the_values_hide(client):
    a, points = beam(15, 4)
    scale = sp.diags(np.random.default_rng(0).uniform(1, 2, 120))
    a = (scale @ a @ scale).tocsr()
    assert node_size(client, a) == 1 and node_size(client, a, coordinates=points) == 2
    assert node_size(client, a, coordinates=np.repeat(points, 2, 0), ranks=1) == 2


def test_bad_coordinates_are_refused_and_change_nothing(client):
    faults = [
        (np.ones((2, 3)), "2 points for 3 rows"),
        (np.ones((6, 1)), "6 points for 3 rows"),
        (np.ones((3, 4)), r"shape \(points, 1 to 3\)"),
        (np.ones(3) * 1j, "must be real"),
        ([[0, 0], [1, 0], [2, np.nan]], "point 2 are not finite"),
    ]
    with client.matrix(T, coordinates=[[0, 1, 2]], pc="amg") as resident:
        for points, message in faults:
            with pytest.raises(krylovd.InputError, match=message):
                client.matrix(T, coordinates=points)
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_coordinates(points)
            assert_solution(resident.solve(B), X)
        for vectors, message in ([1, np.inf, 1], "not finite.* row 1"), (np.ones((3, 25)), "up to 24"):
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_near_null_space(vectors)
            with pytest.raises(krylovd.InputError, match=message):
                client.matrix(T, near_null_space=vectors)
        resident.submit_near_null_space(np.ones(3)).result()
        assert_solution(resident.solve(B), X)
        resident.submit_coordinates(None).result()
        assert_solution(resident.solve(B), X)
    with pytest.raises(krylovd.InputError, match="row 0 shares its coordinates"):
        client.matrix(poisson(5, 4), coordinates=np.zeros((20, 2)))


def test_a_kept_matrix_has_its_coordinates_after_a_restart(start_daemon, krylovctl, tmp_path):
    a, points = beam(60, 5)
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    scipy.io.mmwrite(tmp_path / "points.mtx", np.repeat(points, 2, 0))
    np.savetxt(tmp_path / "short.txt", points[1:])
    daemon = start_daemon(2, arguments=["--state-dir", tmp_path / "state"])
    flags = [tmp_path / "a.mtx", "--server", daemon.address, "--pc", "amg", "--set", "ranks=2", "--coordinates"]
    assert "299 x 2, but the matrix has 600 rows" in krylovctl("solve", *flags, tmp_path / "short.txt", status=2).stderr
    krylovctl("upload", *flags, tmp_path / "points.mtx", "--name", "a")
    daemon.stop()
    with start_daemon(2, arguments=["--state-dir", tmp_path / "state"]).connect() as client:
        kept = client.open("a").detach_solve(np.ones(600), rtol=1e-6).result().iterations
        assert kept == iterations(client, a, coordinates=points, ranks=2) < iterations(client, a, ranks=2) / 2


def frame(n):
    """A curved lattice of rods with six unknowns at each joint, its points, and its rigid motions."""
    x, y = np.indices((n, n)).reshape(2, -1)
    points, joints, strains = np.c_[x, y, np.sin(x / 5)], sp.identity(n * n, format="csr"), []
    for i, j in zip(*sp.triu(poisson(n, n), 1).nonzero(), strict=True):
        arm = np.zeros((6, 6))
        arm[:3, 3:] = np.cross(np.eye(3), points[j] - points[i]) / 2
        strains.append(sp.kron(joints[j], np.eye(6) + arm) - sp.kron(joints[i], np.eye(6) - arm))
    strain = sp.vstack(strains)
    turns = [np.c_[np.cross(axis, points), np.tile(axis, (n * n, 1))].ravel() for axis in np.eye(3)]
    modes = np.c_[np.tile(np.eye(6, 3), (n * n, 1)), np.transpose(turns)]
    assert abs(strain @ modes).max() < 1e-12
    return (strain.T @ strain + sp.diags(1.0 * np.repeat(x == 0, 6))).tocsr(), points, modes


def plane(unknowns):
    """Plane strain, with a diffusing scalar as the third unknown if there is one."""
    a, points = beam(60, 6)
    modes = rigid_modes(points)
    if unknowns == 2:
        return a, np.c_[points[:, 0], np.full(360, 7.0), points[:, 1]], modes
    order = np.argsort(np.r_[np.arange(720) // 2, np.arange(360)], kind="stable")
    a = sp.block_diag([a, a[::2, ::2]], "csr")[order][:, order]
    return a, points, scipy.linalg.block_diag(modes, np.ones((360, 1)))[order]


@pytest.mark.parametrize("make", [lambda: plane(2), lambda: plane(3), lambda: frame(13)], ids=["flat", "mixed", "rods"])
def test_the_modes_are_the_bodys_own(client, make):
    """Far from the origin and in other units of length, where no unknown is an angle."""
    a, points, modes = make()
    size = a.shape[0] // len(points)
    far = (points + 1e7) * (1 if size == 6 else 1e-9)
    given = iterations(client, a, block_size=size, near_null_space=modes)
    assert given < iterations(client, a, block_size=size, near_null_space=modes[:, :2]) / 2
    for how in {"coordinates": far}, {"coordinates": np.repeat(far, size, 0), "block_size": size}:
        assert abs(iterations(client, a, **how) - given) <= 2
