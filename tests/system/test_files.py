"""krylovctl's readers and generators, which need no daemon."""

import bz2
import csv
import gzip
import lzma
import resource
import shutil
import struct
import tarfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from formats import PETSC_MAT, PETSC_VEC, petsc_bytes, read_market, read_petsc, write_market
from harness import MATRICES
from systems import B, T, poisson

BANNER = "%%MatrixMarket matrix coordinate real general\n"
T_TEXT = BANNER + "3 3 7\n1 1 4\n1 2 -1\n2 1 -2\n2 2 4\n2 3 -1\n3 2 -2\n3 3 4\n"


def verdicts():
    table = MATRICES / "format" / "EXPECTED.tsv"
    if not table.exists():
        return [pytest.param(None, id="absent")]
    return [pytest.param(row, id=row["file"]) for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t")]


@pytest.fixture
def info(krylovctl, tmp_path):
    def describe(content, **keywords):
        path = tmp_path / "matrix"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return krylovctl.json("info", path, **keywords)

    return describe


def assert_describes(report, matrix):
    entries = sp.coo_matrix(matrix)
    weighted = np.sum((entries.row + 1.0 + 2 * (entries.col + 1.0)) * entries.data.real)
    assert (report["rows"], report["columns"], report["entries"]) == (*entries.shape, entries.nnz)
    assert report["frobenius_norm"] == pytest.approx(np.linalg.norm(entries.data))
    assert complex(report["sum"], report["imaginary_sum"]) == pytest.approx(entries.data.sum())
    assert report["weighted_sum"] == pytest.approx(weighted)


@pytest.mark.parametrize("row", verdicts())
def test_verdict(krylovctl, matrices, row):
    path = matrices / "format" / row["file"]
    if row["verdict"] == "refuse":
        assert f"{path}, line " in krylovctl("info", path, status=2).stderr
        return
    report = krylovctl.json("info", path)
    assert [report[key] for key in ("rows", "columns", "entries")] == [int(row[key]) for key in ("rows", "cols", "nnz")]
    norm = float(row["frobenius"])
    if not np.isfinite(norm):
        assert report["frobenius_norm"] is None and report["not_finite"] > 0
        return
    assert report["frobenius_norm"] == pytest.approx(norm, rel=1e-13)
    for ours, theirs in (("sum", "sum_re"), ("imaginary_sum", "sum_im"), ("weighted_sum", "weighted_sum_re")):
        assert report[ours] == pytest.approx(float(row[theirs]), rel=1e-12, abs=1e-13 * norm)


def test_real_systems(krylovctl, matrices):
    for name, block_size in (("reservoir/spe9_seq1.mm.xz", 3), ("collection/bcsstk14.mtx.xz", 1)):
        report = krylovctl.json("info", matrices / name)
        with lzma.open(matrices / name) as file:
            assert_describes(report, scipy.io.mmread(file))
        assert report["block_size"] == block_size


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("dense", [False, True])
def test_symmetries(krylovctl, tmp_path, symmetry, dense):
    half = np.random.default_rng(1).normal(size=(6, 6, 2)) @ [1, 1j]
    mirror = {"general": 0, "symmetric": half.T, "skew-symmetric": -half.T, "hermitian": half.conj().T}[symmetry]
    matrix = (half + mirror).real if symmetry == "skew-symmetric" else half + mirror
    path = write_market(tmp_path / "a.mtx", matrix if dense else sp.coo_matrix(matrix), symmetry=symmetry)
    assert_describes(krylovctl.json("info", path), matrix)


@pytest.mark.parametrize(
    "text",
    [
        T_TEXT.replace("\n", "\r\n"),
        T_TEXT.replace("\n", "\r"),
        T_TEXT.replace("\n", " \t\n\n  "),
        T_TEXT.replace(" ", "\t"),
        T_TEXT.rstrip(),
        T_TEXT.upper(),
        "\ufeff" + T_TEXT,
        "\n% written by a script\n" + T_TEXT,
        T_TEXT.replace("2 2 4", "% a comment\n2 2 4 % and another"),
        T_TEXT.replace("2 2 4", "2.0 2.000e+00 +.4D1"),
        T_TEXT.replace("3 3 7", "3 3 8").replace("1 1 4", "1 1 1.5") + "1 1 2.5\n",
        T_TEXT.replace("real", "integer"),
    ],
    ids=range(12),
)
def test_text_as_people_save_it(info, text):
    assert_describes(info(text), T)


def test_unsigned_integers_as_scipy_writes_them(krylovctl, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", abs(T).astype(np.uint32), field="unsigned-integer")
    assert_describes(krylovctl.json("info", tmp_path / "a.mtx"), abs(T))


def test_lines_across_buffer_ends(info):
    count = 100_000
    lines = [BANNER.strip(), f"{count} 1 {count}", *(f"{i} 1 {i}" for i in range(count, 0, -1))]
    assert_describes(info("\r\n".join(lines)), np.arange(1.0, count + 1)[:, None])
    assert f"line {count + 3}:" in info("\r\n".join([*lines, "1 1 1"]), status=2)["error"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (" \n", "blank"),
        (T_TEXT.replace("3 3 4\n", ""), "line 8: the file ends after 6 of the 7 entries"),
        (T_TEXT.replace("real ", "real\xa0"), r"not '%%MatrixMarket matrix coordinate real\xC2\xA0general'"),
        (T_TEXT + "3 3 1\n", "line 10: more than the 7"),
        (T_TEXT.replace("2 2 4", "2 2 4,5"), "line 6: the value '4,5'"),
        (T_TEXT.replace("2 2 4", "2,2,4"), "line 6: the banner calls for 3 numbers"),
        (T_TEXT.replace("2 2 4", "2 2 4 1"), "line 6: the banner calls for 3 numbers"),
        (T_TEXT.replace("2 2 4", "2 2 1e999"), "'1e999'"),
        (T_TEXT.replace("2 2 4", "2 2 4e"), "'4e'"),
        (T_TEXT.replace("2 2 4", "2 2 4-1"), "'4-1'"),
        (T_TEXT.replace("2 2 4", "2 2 \x1b[0m"), "'?[0m'"),
        (T_TEXT.replace("2 2 4", "2.5 2 4"), "row index '2.5'"),
        (T_TEXT.replace("2 2 4", "2 0 4"), "column index 0: Matrix Market counts from 1"),
        (T_TEXT.replace("2 2 4", "4 2 4"), "row index 4 is outside 1 to 3"),
        (T_TEXT.replace("real", "integer").replace("2 2 4", "2 2 4.5"), "says integer"),
        (T_TEXT.replace("general", "symmetric"), "2 positions are listed on both sides"),
        (T_TEXT.replace("3 3 7", "% ISTL_STRUCT blocked 0 0\n3 3 7"), "two positive sizes"),
        (T_TEXT.replace("3 3 7", "3000000000 3 7"), "past the limit"),
        (T_TEXT.encode("utf-16"), "UTF-8"),
        (T_TEXT.encode().replace(b"2 2 4", b"2 2 \xff"), r"line 6: the value '\xFF'"),
        (T_TEXT.replace("3 3 7", "%\xa0ISTL_STRUCT\xa0blocked 3 3\n3 3 7"), "separated by blanks"),
        (gzip.compress(T_TEXT.encode())[:-20], "cannot be read"),
        (lzma.compress(T_TEXT.encode())[:-20], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_bad_text(info, text, cause):
    assert cause in info(text, status=2)["error"]


def test_symmetric_file_with_entries_from_either_triangle(info):
    text = BANNER.replace("general", "symmetric") + "3 3 3\n1 2 5\n3 2 7\n1 2 1\n"
    assert_describes(info(text), np.array([[0, 6, 0], [6, 0, 7], [0, 7, 0]]))


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (BANNER + "1000000000 1000000000 2\n1000000000 1 1\n1 1 1\n", 0),
        (BANNER + "3 3 1000000000000\n1 1 1\n", 2),
        (BANNER.replace("coordinate", "array") + "1000000000 1000000000\n1\n", 2),
        (struct.pack(">5i", PETSC_MAT, 10**9, 10**9, 2 * 10**9, 1), 2),
        (struct.pack(">6i", PETSC_MAT, 1, 10**9, 2 * 10**9, 2 * 10**9, 1), 2),
        (struct.pack(">4i", PETSC_MAT, 10**5, 10**5, -1), 2),
        (struct.pack(">2i", PETSC_VEC, 10**9), 2),
    ],
    ids=range(7),
)
def test_a_header_alone_costs_no_memory(krylovctl, info, content, status):
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 28, 1 << 28))}
    if krylovctl("--version", status=None, **limit).returncode:
        pytest.skip("this build does not start under a memory limit, as with a sanitizer")
    assert "memory" not in info(content, status=status, **limit).get("error", "")


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("content", [T_TEXT.encode(), petsc_bytes(T, B)], ids=["market", "petsc"])
def test_compressed_and_piped(krylovctl, info, compress, content):
    assert_describes(info(compress(content)), T)
    for name in ("-", "/dev/stdin"):
        assert_describes(krylovctl.json("info", name, input=compress(content)), T)


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_archives(krylovctl, tmp_path, kind):
    folder = tmp_path / "tri"
    folder.mkdir()

    def describe(status=0):
        return krylovctl.json("info", shutil.make_archive(tmp_path / "packed", kind, tmp_path, "tri"), status=status)

    write_market(folder / "other.mtx", 2 * T)
    assert_describes(describe(), 2 * T)
    assert describe()["vectors"] == 0
    write_market(folder / "tri_b.mtx", B)
    assert "unpack" in describe(status=2)["error"]
    write_market(folder / "tri.mtx", T)
    assert_describes(describe(), T)
    assert describe()["vectors"] == 1


@pytest.mark.parametrize("integer", [">i4", ">i8"])
@pytest.mark.parametrize("scalar", [">f8", ">c16"])
def test_petsc_widths(info, integer, scalar):
    matrix = T * (1 + 2j) if scalar == ">c16" else T
    for objects in ([matrix], [matrix, B], [B, matrix, B], [(matrix + sp.csr_matrix(np.full((3, 3), 5))).toarray()]):
        report = info(petsc_bytes(*objects, integer=integer, scalar=scalar))
        assert_describes(report, next(each for each in objects if each.ndim == 2))
        assert report["vectors"] == sum(each.ndim == 1 for each in objects)


def test_damaged_petsc_files(info):
    whole = petsc_bytes(T, B)
    for length in set(range(4, len(whole), 4)) - {len(petsc_bytes(T))}:
        assert info(whole[:length], status=2)["reason"] == "input"
    assert "stray bytes" in info(whole + b"\n", status=2)["error"]
    assert "single precision" in info(petsc_bytes(T, B, scalar=">f4"), status=2)["error"]
    assert "add up to 8" in info(whole[:16] + struct.pack(">i", 3) + whole[20:], status=2)["error"]
    assert "is 3, outside 0 to 2" in info(whole[:28] + struct.pack(">i", 3) + whole[32:], status=2)["error"]


@pytest.mark.parametrize(
    ("text", "block_size"),
    [
        ("-matload_block_size 3\n-vecload_block_size 1\n", 3),
        ("\ufeff# note\r\n-vecload_block_size 1\r\n  -A_matload_block_size\t3,3", 3),
        ("#-matload_block_size 3\n", 1),
        ("", 1),
        ("-matload_block_size three\n", None),
        ("-matload_block_size=3\n", None),
    ],
    ids=range(6),
)
def test_petsc_info_file(krylovctl, tmp_path, text, block_size):
    (tmp_path / "t.bin.gz").write_bytes(gzip.compress(petsc_bytes(T)))
    (tmp_path / "t.bin.info").write_bytes(text.encode())
    report = krylovctl.json("info", tmp_path / "t.bin.gz", status=0 if block_size else 2)
    assert report.get("block_size") == block_size
    assert block_size or "t.bin.info, line 1" in report["error"]


@pytest.mark.parametrize("kind", ["text", "petsc", "tar"])
def test_a_digit_changed_inside_a_gzip_file(krylovctl, tmp_path, kind):
    path = write_market(tmp_path / "a.mtx", 7777.0 * poisson(40_000))
    plain, old, new = path.read_bytes(), b"7777", b"7778"
    if kind == "petsc":
        plain, old, new = petsc_bytes(7777.0 * poisson(40_000)), struct.pack(">d", -7777), struct.pack(">d", -7778)
    if kind == "tar":
        with open(shutil.make_archive(tmp_path / "a", "tar", tmp_path, "a.mtx"), "rb") as archive:
            plain = archive.read() + bytes(1 << 20)
    packed = tmp_path / "a.gz"
    packed.write_bytes(gzip.compress(plain, compresslevel=0))
    assert krylovctl.json("info", packed)["rows"] == 40_000
    packed.write_bytes(packed.read_bytes().replace(old, new, 1))
    assert "gzip data is damaged" in krylovctl.json("info", packed, status=2)["error"]


def test_a_compressed_archive_is_read_to_its_checksum(krylovctl, tmp_path):
    """xz keeps its checksum far behind the matrix here, and zstd would do likewise."""
    write_market(tmp_path / "a.mtx", T)
    write_market(tmp_path / "a_b.mtx", B)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("a.mtx", "a_b.mtx"):
            archive.add(tmp_path / name, name)
    packed = bytearray(lzma.compress((tmp_path / "a.tar").read_bytes() + bytes(1 << 20)))
    (tmp_path / "a.txz").write_bytes(packed)
    assert_describes(krylovctl.json("info", tmp_path / "a.txz"), T)
    packed[-25] ^= 1  # the index and the footer take 12 bytes each
    (tmp_path / "a.txz").write_bytes(packed)
    assert "cannot be read" in krylovctl.json("info", tmp_path / "a.txz", status=2)["error"]


def test_missing_file_and_folder(krylovctl, tmp_path):
    assert "No such file" in krylovctl.json("info", tmp_path / 'a"\udcff', status=2, errors="replace")["error"]
    assert "directory" in krylovctl("info", tmp_path, status=2).stderr


def test_generate_poisson(krylovctl, tmp_path):
    krylovctl("generate", "poisson", 5, 4, 3, tmp_path / "p")
    matrix, b = read_petsc(tmp_path / "p")
    assert abs(matrix - poisson(5, 4, 3)).max() == 0
    assert b.tolist() == [1] * 60


def test_the_reservoir_stays_the_same(krylovctl, tmp_path):
    """Published timings and iteration counts depend on it."""
    krylovctl("generate", "reservoir", 7, 9, 5, tmp_path / "r")
    report = krylovctl.json("info", tmp_path / "r")
    assert (report["rows"], report["entries"], report["block_size"]) == (945, 17271, 3)
    assert report["weighted_sum"] == pytest.approx(265402.75913083646, rel=1e-10)
    assert np.linalg.norm(read_petsc(tmp_path / "r")[1]) == pytest.approx(68.23418608769856, rel=1e-10)


@pytest.mark.parametrize(
    "model",
    ["reservoir 4 3 2", "blocks 4 3 2 --block-size 5", "mesh 6 5 4", "mesh 3 3 3 --block-size 2", "mixed 200"],
)
def test_models_in_both_formats(krylovctl, tmp_path, model):
    for name, seed in (("a", 7), ("a.mtx", 7), ("other", 8)):
        report = krylovctl.json("generate", *model.split(), tmp_path / name, "--seed", seed)
        assert krylovctl.json("info", tmp_path / name)["block_size"] == report["block_size"]
    matrix, b = read_petsc(tmp_path / "a")
    assert matrix.has_canonical_format
    assert abs(matrix - read_market(tmp_path / "a.mtx")).max() == 0
    assert b.tolist() == read_market(tmp_path / "a_rhs.mtx").tolist()
    assert abs(matrix - read_petsc(tmp_path / "other")[0]).max() > 0


def test_the_mesh_is_irregular_and_banded(krylovctl, tmp_path):
    krylovctl("generate", "mesh", 16, 16, 16, tmp_path / "m")
    matrix = read_petsc(tmp_path / "m")[0]
    assert len(set(np.diff(matrix.indptr))) > 10
    assert (matrix.astype(bool) != matrix.T.astype(bool)).nnz == 0
    assert np.abs(np.subtract(*matrix.nonzero())).max() < matrix.shape[0] / 8


def test_mixed_blocks_are_dense_and_listed(krylovctl, tmp_path):
    krylovctl("generate", "mixed", 1000, tmp_path / "m")
    sizes = np.loadtxt(tmp_path / "m.blocks", dtype=int)
    assert set(sizes) == set(range(1, 13))
    blocks = sp.block_diag([np.ones((size, size)) for size in sizes])
    assert read_petsc(tmp_path / "m")[0].multiply(blocks).count_nonzero() == blocks.nnz


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cube 2 2 2 a", "no model 'cube'"),
        ("poisson 2 2 a", "NX NY NZ"),
        ("poisson 2 0 2 a", "'0'"),
        ("tets 5 2 5 a", "at least 3"),
        ("elasticity 1 2 2 a", "at least 2"),
        ("poisson 9999 9999 9999 a", "past the limit"),
        ("poisson 2 2 2 a --block-size 2", "block size 1"),
        ("poisson 2 2 2 a.mtx.gz", "not compressed"),
        ("poisson 2 2 2 absent/a", "No such file"),
    ],
)
def test_generate_refuses(krylovctl, tmp_path, arguments, cause):
    assert cause in krylovctl("generate", *arguments.split(), cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
