"""krylovctl lstsq, multiply and bench --dense."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from test_dense import random

pytestmark = pytest.mark.ranks(3)


@pytest.fixture
def files(tmp_path):
    def write(**matrices):
        for name, matrix in matrices.items():
            scipy.io.mmwrite(tmp_path / f"{name}.mtx", matrix, precision=17)
        return [tmp_path / f"{name}.mtx" for name in matrices]

    return write


@pytest.fixture
def tool(krylovctl, daemon):
    return lambda *arguments, **keywords: krylovctl.json(*arguments, "--server", daemon.address, **keywords)


@pytest.mark.ranks(1, 2, 3, 4)
def test_illc1033(tool, matrices, device, ranks):
    report = tool("lstsq", matrices / "collection/illc1033.mtx.xz", matrices / "collection/illc1033_rhs.mtx.xz")
    assert report["solution_norm"] == pytest.approx(10302.3152, abs=5e-5)
    assert report["residual_norm"] == pytest.approx(0.7521578687, abs=5e-11)
    assert (report["ranks"], report["device"]) == (ranks, device)


def test_lstsq_of_a_real_matrix_and_complex_columns(tool, files, tmp_path):
    a, b = random((11, 4)), random((11, 2), complex)
    report = tool("lstsq", *files(a=a, b=b), "-o", tmp_path / "x.mtx")
    x, squares, *_ = np.linalg.lstsq(a, b, rcond=None)
    assert np.allclose(scipy.io.mmread(tmp_path / "x.mtx"), x, rtol=0, atol=1e-14)
    assert np.allclose([each["residual_norm"] for each in report["results"]], np.sqrt(squares))


def test_multiply(tool, files, tmp_path):
    thin, b, c = sp.random(30, 12, 0.1, random_state=1), sp.random(12, 5, 0.5, random_state=2), random((30, 5))
    out = tmp_path / "out.mtx"
    for a, method in [(thin, "sparse product"), (random((30, 12)), "product")]:
        paths = files(a=a, b=b, c=c)
        assert tool("multiply", *paths[:2], "-o", out)["method"] == method
        assert np.allclose(scipy.io.mmread(out), a @ b.toarray(), rtol=0, atol=1e-14)
        tool("multiply", *paths[:2], "--add", paths[2], "--alpha", "-2", "--beta", "0.5", "--fp32", "-o", out)
        got = scipy.io.mmread(out)
        assert np.allclose(got, -2 * (a @ b.toarray()) + 0.5 * c, rtol=0, atol=1e-5)
        assert np.array_equal(got, got.astype(np.float32))


def test_solve_by_lu_reads_a_dense_file(tool, files, tmp_path):
    a, x = random((25, 25)), random((25, 2))
    assert tool("solve", *files(a=a, b=a @ x), "--method", "lu", "-o", tmp_path / "x.mtx")["method"] == "lu"
    assert np.allclose(scipy.io.mmread(tmp_path / "x.mtx"), x)


def test_bad_files_are_named_and_write_nothing(tool, files, tmp_path):
    tall, twice, short, nan, large = files(
        tall=random((5, 2)),
        twice=np.ones((5, 2)),
        short=np.ones((2, 1)),
        nan=np.array([[1], [np.nan]]),
        large=np.array([[1e39], [1]]),
    )
    (vast,) = files(vast=sp.coo_matrix(([1.0], ([0], [0])), (10**7, 10**7)))
    cases = [
        (["lstsq", twice, tall], "column 2 is zero or a combination"),
        (["lstsq", tall, short], "short.mtx is 2 x 1, but must have 5 rows"),
        (["lstsq", tall], "holds no right-hand side"),
        (["lstsq", vast, vast], "GB of memory"),
        (["multiply", tall, tall], "must have 2 rows"),
        (["multiply", tall, nan], "row 2, column 1 is NaN"),
        (["multiply", tall, large, "--fp32"], "row 1, column 1 is 1e+39"),
        (["multiply", tall, short, "--add", tall], "but the product is 5 x 1"),
        (["multiply", tall, short, "--beta", "2"], "--add"),
        (["multiply", tall, short, "--alpha", "two"], "--alpha takes a finite number"),
    ]
    for arguments, words in cases:
        assert words in tool(*arguments, "-o", tmp_path / "out.mtx", status=2)["error"]
    assert not (tmp_path / "out.mtx").exists()
    assert "would overwrite" in tool("multiply", tall, short, "-o", tall, status=2)["error"]


def test_bench(tool, device):
    lu, product, fit = tool("bench", "--dense", 150, 3000, 20)["dense"]
    assert [(each["name"], each["rows"]) for each in (lu, product, fit)] == [
        ("lu", 150),
        ("product", 150),
        ("least_squares", 3000),
    ]
    for each in (lu, product, fit):
        assert each["device"] == device
        assert 0 < each["error"] < 1e-10
        assert each["share_of_library_speed"] == pytest.approx(each["library_seconds"] / each["seconds"])
