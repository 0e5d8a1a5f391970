"""krylovctl solves the system that its files hold, or stops and says how to choose."""

import gzip
import io
import itertools
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from formats import PETSC_VEC, petsc_bytes, read_market, write_market
from systems import B, T, X, poisson

pytestmark = pytest.mark.ranks(1)
INDEX_SET = struct.pack(">5i", 1211218, 3, 2, 0, 1)
BAG = struct.pack(">3i", 1211219, 0, 0)
RANDOM = np.random.default_rng(7)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def tool(krylovctl, daemon, monkeypatch):
    monkeypatch.setenv("KRYLOVD_SERVER", daemon.address)
    return krylovctl


@pytest.fixture
def result(tool):
    def run(*words, **keywords):
        tool(*words, "-o", "x.mtx", **keywords)
        return read_market("x.mtx")

    return run


def save(content, name="file"):
    Path(name).write_bytes(content)
    return name


def market(content):
    return write_market(Path("member.mtx"), content).read_bytes()


def archive(members, kind="tar"):
    packed = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(packed, "w") as file:
            for name, content in members.items():
                file.writestr(name, content)
        return packed.getvalue()
    with tarfile.open(fileobj=packed, mode="w:gz") as file:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            file.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


# ---- The right-hand side ----


@pytest.mark.parametrize(
    "content",
    [
        petsc_bytes(T, 2 * T, B),
        petsc_bytes(T, 2 * T, 3 * T, B, X, integer=">i8"),
        petsc_bytes(T, 2 * T, B, X, 3 * T, 3 * T, X),
        petsc_bytes(T) + INDEX_SET + petsc_bytes(B),
        INDEX_SET + petsc_bytes(B, T),
        petsc_bytes(T, B) + BAG,
    ],
    ids=range(6),
)
def test_b_among_other_petsc_objects(result, content):
    assert result("solve", save(content)) == pytest.approx(X)
    assert result("lstsq", "-", input=content).reshape(3, -1)[:, 0] == pytest.approx(X)


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["s/s", "./é/é"])
def test_b_in_an_archive(result, kind, name):
    members = {f"{name}.mtx": market(T), f"{name}_b.mtx": market(B), f"{name}_x.mtx": market(X)}
    for order in itertools.permutations(members.items()):
        content = archive(dict(order), kind)
        assert result("solve", "-", input=content, env={"LC_ALL": "C"}) == pytest.approx(X)
    assert result("lstsq", "/dev/stdin", input=content) == pytest.approx(X)
    assert result("solve", save(content)) == pytest.approx(X)


def test_a_b_that_cannot_be_read_is_not_replaced(tool, result):
    cases = [(petsc_bytes(T) + BAG + petsc_bytes(B), "class 1211219"), (petsc_bytes(T, np.c_[B, B]), "3 x 2")]
    for name in ("s/s_rhs.mtx", "s/s_b.mtx.gz", "s/s_b_1.mtx", "s/b.txt", "s/load.mtx"):
        cases.append((archive({"s/s.mtx": market(T), name: market(B)}), name))
    cases.append((archive({"s/s.mtx": market(T), "t/t_b.mtx": market(B)}), "may not belong"))
    for content, cause in cases:
        for command in ("solve", "lstsq", "bench"):
            assert cause in tool(command, save(content), status=2).stderr
        assert result("solve", "file", save(market(B), "b")) == pytest.approx(X)


def test_ones_where_there_is_no_b(result):
    others = {"s/s_coord.mtx": market(X), "s/s_B.mtx": market(T), "s/README.txt": b"b"}
    for content in (petsc_bytes(T, 2 * T) + INDEX_SET, archive({"s/s.mtx": market(T), **others})):
        assert result("solve", save(content)) == pytest.approx(np.ones(3))


def test_an_archive_of_two_systems(krylovctl):
    content = archive({"s/s.mtx": market(T), "t/t.mtx": market(2 * T)})
    assert "both s/s.mtx and t/t.mtx" in krylovctl("info", save(content), status=2).stderr


def test_damage_before_the_objects_that_are_not_read(krylovctl):
    packed = gzip.compress(petsc_bytes(7777 * T, B, poisson(40_000)), compresslevel=0)
    damaged = packed.replace(struct.pack(">d", -7777), struct.pack(">d", -7778), 1)
    assert "gzip data is damaged" in krylovctl("info", save(damaged), status=2).stderr


@pytest.mark.parametrize("keep", ["upload file --name s", "solve file --set keep=s"])
def test_submit_does_not_replace_the_b_of_an_uploaded_file(tool, result, keep):
    def submit(*words):
        job = tool.json("submit", "s", *words)["job"]
        tool("wait", job)
        return result("fetch", job, "--remove")

    for content in (petsc_bytes(T, B), archive({"s/s.mtx": market(T), "s/s_b.mtx": market(B)})):
        save(content)
        tool(*keep.split())
        assert "holds a right-hand side" in tool("submit", "s", status=2).stderr
        assert submit("file") == pytest.approx(X)
        assert submit("--set", "needs_rhs=false") == pytest.approx(np.ones(3))
        tool("remove", "s")


# ---- PETSc's precisions ----

SMALL, ROUGH = T + 0.0, sp.csr_matrix(poisson(6, 5) + sp.diags(RANDOM.random(30)))


@pytest.mark.parametrize("matrix", [SMALL, ROUGH, 1e-9 * ROUGH], ids=["small", "rough", "tiny"])
@pytest.mark.parametrize(
    ("scalar", "factor", "precision"),
    [
        (">f4", 1, "single"),
        (">c8", 1, "single"),
        (">c8", 1 + 0.3j, "single"),
        ("quad", 1, "quad"),
        ("complex quad", 1 + 0.3j, "quad"),
    ],
)
def test_other_precisions(tool, result, matrix, scalar, factor, precision):
    x = np.arange(1.0, matrix.shape[0] + 1)
    save(petsc_bytes(factor * matrix, factor * matrix @ x, scalar=scalar))
    assert f"--petsc-precision {precision}" in tool("solve", "file", status=2).stderr
    assert result("solve", "file", "--petsc-precision", precision) == pytest.approx(x, rel=1e-4)


@pytest.mark.parametrize("scalar", [">f8", ">c16"])
def test_doubles_raise_no_doubt(krylovctl, scalar):
    normal = RANDOM.normal(size=200)
    vectors = [normal, normal.astype("f4"), normal.round(2), (99 * normal).round(), (64 * normal).round() / 64]
    vectors += [10 ** (8 * normal), np.linspace(0, 1, 1025), np.arange(5000.0), np.ones(3), np.zeros(3)]
    for vector, scale in itertools.product(vectors, [1, 1024, 101**2, 0.1, np.pi]):
        matrix = scale * poisson(len(vector))
        report = krylovctl.json("info", save(petsc_bytes(matrix, vector, scalar=scalar)))
        assert report["frobenius_norm"] == pytest.approx(np.linalg.norm(matrix.data))


def test_a_stated_precision_holds(krylovctl):
    save(petsc_bytes(T, B, scalar=">c8"))
    doubles = T.data.astype(">c8").view(">f8")
    assert krylovctl.json("info", "file", "--petsc-precision", "double")["sum"] == doubles.sum()
    assert "contradicts" in krylovctl("info", "file", "--petsc-precision", "quad", status=2).stderr
    assert "half precision" in krylovctl("info", save(petsc_bytes(T, B, scalar=">f2")), status=2).stderr


@pytest.mark.parametrize(("fraction", "ulps"), [(1 << 59, 0), ((1 << 59) + 1, 1), (3 << 59, 2)])
def test_quads_are_rounded_to_nearest(krylovctl, fraction, ulps):
    save(struct.pack(">2i", PETSC_VEC, 1) + (16383 << 112 | fraction).to_bytes(16, "big"))
    assert krylovctl.json("info", "file", "--petsc-precision", "quad")["sum"] == 1 + ulps * 2.0**-52


# ---- PETSc's SBAIJ ----


def upper_blocks(matrix, size):
    entries = matrix.tocoo()
    upper = entries.col // size >= entries.row // size
    return sp.csr_matrix((entries.data[upper], (entries.row[upper], entries.col[upper])), matrix.shape)


@pytest.mark.parametrize(("size", "has_info"), [(1, False), (3, True), (3, False)])
@pytest.mark.parametrize("flag", ["--symmetric", "--hermitian"])
def test_an_upper_triangle(tool, result, size, has_info, flag):
    half = sp.kron(poisson(5), RANDOM.random((size, size)) + 1j * RANDOM.random((size, size)), "csr")
    half = half.real if flag == "--symmetric" else half
    whole = half + half.conj().T + 30 * sp.identity(5 * size)
    upper, b = upper_blocks(whole, size), np.arange(5.0 * size)
    save(petsc_bytes(upper, b, scalar=">f8" if flag == "--symmetric" else ">c16"))
    if has_info:
        save(b"-matload_block_size %d\n" % size, "file.info")
    eye = save(market(sp.identity(5 * size)), "eye")
    for words in ("solve file", "lstsq file", "info file", "upload file", "bench file", "solve eye --pc-matrix file"):
        message = tool(*words.split(), status=2).stderr
        assert flag in message and "--triangular" in message
    for reading, matrix in ((flag, whole), ("--triangular", upper)):
        assert result("solve", "file", reading) == pytest.approx(np.linalg.solve(matrix.toarray(), b), abs=1e-7)
    save(petsc_bytes(upper, scalar=">c16"))
    tool("multiply", eye, "file", status=2)
    assert result("multiply", eye, "file", flag) == pytest.approx(whole.toarray())


def test_what_is_no_upper_triangle_needs_no_flag(krylovctl):
    upper = sp.triu(T, format="csr")
    for matrix in (upper.T.tocsr(), upper.toarray(), upper[:2], sp.block_diag([T.toarray()] * 2, "csr")):
        assert krylovctl.json("info", save(petsc_bytes(matrix)))["sum"] == matrix.sum()
    assert krylovctl.json("info", save(market(upper)))["sum"] == upper.sum()
    assert "the banner" in krylovctl("info", "file", "--symmetric", status=2).stderr
    assert "only one of" in krylovctl("info", "file", "--symmetric", "--triangular", status=2).stderr
