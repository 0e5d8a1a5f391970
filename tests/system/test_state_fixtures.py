"""Each kind of kept object and detached job that release 0.2.0 could store, besides those in test_state.py.

That release wrote fixtures/state-1-kinds on three ranks, from the values below. Never change either.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from meshes import curved_box
from scipy.sparse.linalg import spsolve

import krylovd

FIXTURE = Path(__file__).parent / "fixtures" / "state-1-kinds"
SINE_ERROR = 1e-15  # NumPy's last bit depends on the CPU


def waves(*shape):
    return np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2).reshape(shape)


WIDE = scipy.sparse.coo_matrix(np.triu(waves(4, 7)))
THIN = scipy.sparse.coo_matrix(np.tril(waves(6, 3) * (1 + 2j)).astype(np.complex64))
TALL = np.asfortranarray(waves(9, 3) + 1j * waves(3, 9).T, np.complex64)
BLOCKS = (np.kron(np.tri(6, k=1) - np.tri(6, k=-2), np.ones((2, 2))) * waves(12, 12) + 8 * np.eye(12)).astype("f4")
RHS = waves(12, 2)


def plate():
    mesh = curved_box(krylovd.lagrange_basis(2, nodes=3, points=4), (3, 2))
    return mesh, {"mass": 2, "diffusion": 2 + waves(*mesh.points), "dirichlet": mesh.boundary}


def assert_close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.fixture
def restored(start_daemon, tmp_path):
    state = shutil.copytree(FIXTURE, tmp_path / "state")
    daemon = start_daemon(arguments=["--state-dir", state])
    with daemon.connect() as client:
        yield client
    daemon.stop()


def test_kept_objects(restored):
    assert {matrix.name: matrix.type for matrix in restored.matrices()} == {
        "plate": "operator",
        "wide": "rectangular",
        "thin": "rectangular",
        "tall": "dense",
        "zeros": "dense",
        "blocks": "sparse",
        "source": "sparse",
        "variable": "sparse",
    }
    mesh, terms = plate()
    a = mesh.assemble(**terms)
    x = waves(a.shape[0])
    assert_close(restored.open("plate").apply(x), a @ x, 1e-12)

    assert_close(restored.open("wide") @ np.eye(7), WIDE.toarray(), SINE_ERROR)
    assert_close(restored.open("thin") @ np.eye(3), THIN.toarray(), 0)
    assert_close(restored.open("tall").download(), TALL, 0)
    assert_close(restored.open("zeros").download(), np.zeros((2, 5)), 0)

    for name, pc in (("blocks", "cpr"), ("variable", "vpbjacobi")):  # their options were stored with them
        result = restored.open(name).solve(RHS)
        assert (result.method, result.pc) == ("gmres", pc)
        assert_close(result.x, np.linalg.solve(BLOCKS, RHS))


def test_detached_jobs(restored):
    """The first had ended, and the others were queued."""
    ended, on_operator, with_source, in_fp32 = (restored.job(job.id).result() for job in restored.jobs())
    mesh, terms = plate()
    a = mesh.assemble(**terms).tocsc()
    x = spsolve(a, waves(a.shape[0]))
    assert_close(ended.x, x)
    assert (ended.ranks, ended.pc, len(ended.columns[0].history)) == (3, "amg", ended.iterations + 1)
    assert_close(on_operator.x, 2 * x)
    assert_close(with_source.x, np.linalg.solve(BLOCKS.T, RHS))
    assert with_source.pc == "dilu"
    assert in_fp32.x.dtype == np.float32
    assert_close(in_fp32.x, np.linalg.solve(BLOCKS, RHS), 1e-5)


def test_kept_row_pointers(start_daemon, tmp_path):
    """fixtures/state-1-row-pointers is from three ranks, so its cuts do not fit these two."""
    state = shutil.copytree(FIXTURE.with_name("state-1-row-pointers"), tmp_path / "state")
    with start_daemon(2, arguments=["--state-dir", state]).connect() as client:
        assert_close(client.open("blocks").solve(RHS).x, np.linalg.solve(BLOCKS, RHS))
        assert_close(client.open("wide") @ np.eye(7), WIDE.toarray(), SINE_ERROR)
