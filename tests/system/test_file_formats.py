"""krylovctl's readers for the files of MATLAB, NumPy, Harwell-Boeing, hypre and AmgX, and for plain tables."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from formats import matlab_bytes, npz_bytes, read_market, saved, write_market
from test_files import assert_describes

A = sp.csr_matrix([[4.0, -1, 0, 0], [-2, 4, -1, 0], [0, -2, 4, -1.5], [0.5, 0, -2, 4]])
X = np.array([1.0, 2, 3, 4])
B = A @ X
COO = A.tocoo()


def triplets(base, rows=range(4), separator=" "):
    entries = zip(COO.row, COO.col, COO.data, strict=True)
    return "".join(f"{i + base} {j + base} {value}\n" for i, j, value in entries if i in rows).replace(" ", separator)


def table(array, **keywords):
    return saved(np.savetxt, array, **keywords)


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def info(krylovctl, put):
    def describe(name, status=0):
        report = krylovctl.json("info", name, status=None)
        if "without libmatio" in report.get("error", ""):
            pytest.skip("this build reads no MATLAB files")
        assert ("error" in report) == bool(status), report
        return report["error"] if status else report

    return describe


@pytest.fixture
def solve(krylovctl, shared_daemon, tmp_path):
    daemon = shared_daemon(1)

    def run(*arguments, status=0):
        report = krylovctl.json("solve", *arguments, "--server", daemon.address, "-o", tmp_path / "x", status=status)
        return report["error"] if status else read_market(tmp_path / "x")

    return run


# ---- MATLAB ----


def test_matlab_types(info, put):
    for matrix in (
        A,
        A * (1 + 2j),
        A.astype(bool),
        A.toarray().astype("f"),
        1j * A.toarray(),
        (2 * A).toarray().astype("i2"),
    ):
        content = matlab_bytes({"note": "text", "cells": np.array([1, "a"], object), "K": matrix}, False)
        report = info(put(content))
        assert_describes({**report, "entries": A.nnz}, matrix.astype(complex))
    assert_describes(info(put(gzip.compress(matlab_bytes({"K": A})))), A)


def test_the_collection_s_layout_with_its_b(info, solve, put):
    problem = {"name": "a/b", "aux": {"M": 2 * A, "b": X}, "A": A, "b": B[:, None], "x": X[:, None]}
    assert info(put(matlab_bytes({"Problem": problem})))["vectors"] == 1
    assert solve("file") == pytest.approx(X)
    assert solve("file:M", "file:Problem.b") == pytest.approx(X / 2)


@pytest.mark.parametrize("write", [matlab_bytes, npz_bytes])
def test_choosing_among_variables(info, solve, put, write):
    name = put(write({"K": A.toarray(), "M": 2 * A.toarray(), "f": B, "h": 0.1}))
    assert "several matrices: K (4 x 4), M (4 x 4); choose one, as in file:K" in info(name, status=2)
    assert "no array of numbers named 'k', but K (4 x 4), M" in info("file:k", status=2)
    assert "as in file:f" in solve("file:M", status=2)
    assert "several arrays" in solve("file:M", "file", status=2)
    assert solve("file:M", "file:f") == pytest.approx(X / 2)
    assert solve(put(write({"x": B, "A": A.toarray(), "b": B}))) == pytest.approx(X)


def test_choosing_in_an_archive(krylovctl, info, put):
    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.writestr("run/k.txt", triplets(1))
        archive.writestr("run/m.npy", saved(np.save, np.ones((2, 2))))
    assert "but run/k.txt, run/m.npy; choose one, as in z.zip:run/k.txt" in info("z.zip", status=2)
    assert_describes(info("z.zip:k.txt"), A)
    assert_describes(info("z.zip:run/m.npy"), np.ones((2, 2)))
    assert "FILE:NAME" in info(put(triplets(1)) + ":A", status=2)
    assert "overwrite" in krylovctl("solve", "z.zip:k.txt", "-o", "z.zip", status=2).stderr


def test_matlab_version_4_is_named(info, put):
    little = saved(scipy.io.savemat, {"A": A}, format="4")
    big = struct.pack(">5i2sd", 1000, 1, 1, 0, 2, b"A", 3)
    for content in (little, big):
        assert "MAT-file of version 4" in info(put(content), status=2)


def test_damaged_matlab_files(info, put):
    for compress in (False, True):
        whole = matlab_bytes({"Problem": {"A": A, "b": B}}, compress)
        for length in range(129, len(whole), 97):
            assert "byte 128" in info(put(whole[:length]), status=2)
    assert "compressed data" in info(put(whole[:-1] + bytes([whole[-1] ^ 1])), status=2)
    for matrix, cause in ((A.toarray(), "K at byte 128 is damaged: its dimensions"), (A, "but 5 column pointers")):
        for size in (3, 10**9):
            content = matlab_bytes({"K": matrix}, False).replace(struct.pack("2i", 4, 4), struct.pack("2i", 4, size), 1)
            assert cause in info(put(content), status=2)


@pytest.fixture
def version_7_3():
    pytest.importorskip("h5py")
    return pytest.importorskip("matlab_hdf5").matlab_hdf5_bytes


@pytest.mark.parametrize("padding", [0, 1], ids=["by MATLAB", "by Python"])
def test_matlab_7_3(info, solve, put, version_7_3, padding):
    dense = A.toarray()
    for matrix in (A, A * (1 + 2j), A.astype(bool), A[:2], dense[:2].astype("f"), 1j * dense, (2 * dense).astype("i2")):
        report = info(put(version_7_3({"note": "text", "K": matrix}, padding=padding)))
        assert_describes({**report, "entries": sp.csr_matrix(matrix).nnz}, matrix.astype(complex))
    assert info(put(version_7_3({"K": sp.csr_matrix((4, 4))}, padding=padding)))["entries"] == 0
    problem = {"name": "a/b", "aux": {"M": 2 * A}, "A": A, "b": B[:, None]}
    assert solve(put(version_7_3({"Problem": problem}, padding=padding))) == pytest.approx(X)
    assert solve("file:M", "file:Problem.b") == pytest.approx(X / 2)
    both = version_7_3({"K": dense, "mask": dense != 0}, padding=padding)
    assert "several matrices: K (4 x 4), mask (4 x 4)" in info(put(both), status=2)


def test_a_7_3_file_that_matlab_saved(info):
    path = Path(scipy.io.__file__).parent / "matlab/tests/data/testhdf5_7.4_GLNX86.mat"
    if not path.exists():
        pytest.skip("this SciPy has no test data")
    assert_describes(info(path), sp.coo_matrix((np.arange(9) * np.pi / 4, ([0] * 9, range(9)))))


def test_damaged_7_3_files(info, put, version_7_3):
    whole = version_7_3({"Problem": {"A": A}})
    for length in range(129, len(whole), 1999):
        assert "cut short" in info(put(whole[:length]), status=2)
    assert "packed or piped" in info(put(gzip.compress(whole)), status=2)
    for size, cause in ((A.nnz - 1, "column pointer 4 is 11"), (10**9, "Problem.A is damaged: its dimensions")):
        content = whole.replace(struct.pack("2q", A.nnz, A.nnz), struct.pack("2q", size, size))
        assert cause in info(put(content), status=2)


def test_a_7_3_file_that_crashes_hdf5(info, put, version_7_3, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "handle_segv=0", prepend=":")
    whole = version_7_3({"A": A})
    address = whole.index(b"HEAP") + 24
    assert "the file is damaged" in info(put(whole[:address] + b"\xff" * 8 + whole[address + 8 :]), status=2)


def test_a_large_7_3_file(info, put, version_7_3):
    matrix = sp.random(2000, 2000, 0.02, "csr", random_state=1) * (1 + 2j)
    report = info(put(version_7_3({"A": matrix, "b": np.ones((2000, 3))})))
    assert_describes(report, matrix)
    assert report["vectors"] == 3


def test_7_3_structs_that_contain_themselves(info, put, version_7_3):
    with pytest.importorskip("h5py").File(put(version_7_3({"s": {"A": A}})), "r+") as file:
        for field in "abcdefgh":
            file["s"][field] = file["s"]
    assert "damaged" in info("file", status=2)


# ---- NumPy ----


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
def test_save_npz(info, put, form):
    for matrix, compressed in ((A, True), ((A * (1 - 2j)).astype("F"), False), (A[:2].astype(int), True)):
        stored = matrix.tobsr((2, 2)) if form == "bsr" else matrix.asformat(form)
        report = info(put(saved(sp.save_npz, stored, compressed=compressed)))
        assert_describes(report, stored)
        assert report["block_size"] == (2 if form == "bsr" else 1)


def test_npy_types_and_orders(info, put):
    dense = A.toarray() + 8
    for kind in ("<f8", ">f8", "f4", "f2", ">c16", "c8", "i1", ">i4", "i8", "u2", "?"):
        array = (dense * (1 + 1j) if "c" in kind else dense if "u" in kind else -dense).astype(kind)
        for order in "CF":
            assert_describes(info(put(saved(np.save, np.asarray(array, order=order)))), array.astype(complex))


def test_bad_numpy_files(info, put):
    whole = saved(np.save, A.toarray())
    parts = {"format": "csr", "shape": (4, 4), "data": A.data, "indices": A.indices, "indptr": A.indptr}
    for content, cause in [
        (whole[:-1], "after 127 of the 128 bytes"),
        (whole[:40], "header"),
        (whole.replace(b"(4, 4), }" + b" " * 12, b"(9999999, 9999999), }"), "after 128 of the 799999840000008"),
        (whole.replace(b"(4, 4)", b"(3, 3)"), "more than the 72 bytes"),
        (saved(np.save, np.ones((2, 2, 2))), "3 dimensions"),
        (npz_bytes({"A": A, "b": B}), "scipy.sparse.save_npz"),
        (npz_bytes({key: parts[key] for key in list(parts)[1:]}), "CSR from CSC"),
        (npz_bytes({**parts, "shape": (10**9, 10**9)}), "but 5 row pointers"),
        (npz_bytes({**parts, "shape": (4, 3)}), "index number 7 is 3, outside 0 to 2"),
        (npz_bytes({**parts, "data": A.data[:-1]}), "row pointer 4 is 11"),
        (npz_bytes(parts)[:700], "cannot be read"),
    ]:
        assert cause in info(put(content), status=2)


# ---- Harwell-Boeing ----

HERMITIAN = """\
1 title                                                                 KEY
             6             1             1             2             2
CHA                        2             2             3             0
(3I1)           (3I1)           (1P,4D8.2)          (2F4.1)
F                          1
134
122
4.00D+000.00D+00-1.0D+002.00D 00
5.00D+000.00D+00
 2.0-4.0
 9.0 2.0
"""


def test_harwell_boeing(info, solve, put):
    text = io.StringIO()
    matrix = sp.random(30, 30, 0.2, "csc", random_state=1) * -1e-150
    scipy.io.hb_write(text, matrix)
    assert_describes(info(put(text.getvalue())), matrix)
    assert_describes(info(put(HERMITIAN.replace("\n", "\r\n"))), np.array([[4, -1 - 2j], [-1 + 2j, 5]]))
    assert solve("file") == pytest.approx([1, 2])
    assert_describes(info(put("\n3 1 1 0\npza 2 2 1 0\n(3I2) (1I2)\n 1 2 2\n 2\n")), np.array([[0, -1], [1, 0]]))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (" 9.0 2.0\n", "", "line 10: the file ends after 2 of the 4"),
        (" 9.0 2.0\n", " 9.0 2.", "line 11: the file ends inside"),
        ("  3      ", "  3000000", "line 6: the last column pointer is 4"),
        ("122", "123", "index number 3 is 3, outside 1 to 2"),
        ("5.00D", "5.00X", "line 9: '5.00X+00'"),
        ("CHA", "CHE", "element matrices"),
    ],
)
def test_bad_harwell_boeing(info, put, old, new, cause):
    assert cause in info(put(HERMITIAN.replace(old, new)), status=2)


def test_files_from_collections(info, matrices):
    folder = matrices / "other-formats"
    assert_describes(info(folder / "laser.mat"), scipy.io.loadmat(folder / "laser.mat")["Problem"]["A"][0, 0])
    assert_describes(info(folder / "helmholtz_2D.mat"), scipy.io.loadmat(folder / "helmholtz_2D.mat")["A"])
    i, j, values = np.vstack([np.loadtxt(part, skiprows=1) for part in folder.glob("A.0*")]).T
    assert_describes(info(folder / "A"), sp.coo_matrix((values, (i.astype(int), j.astype(int)))))
    for name, entries in (("bcsstk01.rsa", 400), ("g20.rua", 1920), ("west0479.rb", 1910)):
        assert info(folder / name)["entries"] == entries


# ---- hypre and AmgX ----


@pytest.mark.parametrize("base", [0, 1])
def test_hypre_parts(info, solve, put, tmp_path, base):
    for part, rows in enumerate((range(3), range(3, 3), range(3, 4))):
        ends = f"{rows.start + base} {rows.stop - 1 + base}"
        put(f"{ends} {ends}\n" + triplets(base, rows), f"A.{part:05}")
        put(f"{ends}\n" + "".join(f"{i + base} {B[i]}\n" for i in rows), f"b.{part:05}")
    assert solve("A", "b.00001") == pytest.approx(X)
    put("7 8 7 8\n", "A.00003")
    assert "A.00003, line 1: its ranges do not continue" in info("A", status=2)
    (tmp_path / "A.00002").unlink()
    assert "is A.00002 missing?" in info("A.00000", status=2)
    put((tmp_path / "A.00000").read_text()[:-2], "A.00000")
    assert "line 9: the line has no end" in info("A", status=2)
    put(f"0 {10**9} 0 {10**9}\n" + triplets(0), "A.00000")
    assert "ends before row 4" in info("A", status=2)


def test_amgx(info, solve, put):
    def amgx(words, entries, *tail):
        head = f"%%MatrixMarket matrix coordinate real general\n%%{words}\n4 4 {entries.count(chr(10))}\n"
        return put(head + entries + "".join(f"{number}\n" for number in tail))

    assert solve(amgx("NVAMG 1 1 rhs ", triplets(1), 4, *B)) == pytest.approx(X)
    assert solve(amgx("AMGX sorted base0 rhs solution", triplets(0), *B, *B)) == pytest.approx(X)
    outside = "2 3 -1\n3 2 -2\n4 1 0.5\n"
    assert solve(amgx("AMGX 2 2 diagonal rhs", outside, "4 -1 -2 4", "4 -1.5 -2 4", *B)) == pytest.approx(X)
    assert info("file")["block_size"] == 2
    assert "4 numbers, but AmgX's header calls for 5" in info(amgx("AMGX rhs", triplets(1), 4, *B[:3]), status=2)


# ---- Tables ----


def test_tables_of_right_hand_sides(solve, put, tmp_path):
    matrix, two = write_market(tmp_path / "a.mtx", A), np.c_[B, 2 * B]
    for content, expected in [
        (table(B[None], fmt="%15.7e"), X),
        ("  0.20000000E+01  0.30000000E+01  0.20000000E+01\n  0.10500000E+02\n", X),
        (" 0.2D+01 0.3D+01\n 0.2D+01 0.105D+02\n", X),
        (table(two, header="b c"), np.c_[X, 2 * X]),
        (table(B * (1 - 1j)), X * (1 - 1j)),
        ("".join(f" (  {v},  {-v})\n" for v in B), X * (1 - 1j)),
        ("2+2i,3+3i,2+2i,10.5+1.05e+1i\r\n", X * (1 + 1j)),
        ('\ufeffLoad case 1,\n,\nb,\n"2",\n3,\n,\n2,\n10.5,\n', X),
        (",0\n0,2.0\n1,3.0\n2,2.0\n3,10.5\n", X),
        ("b;c\n2;4\n3;6\n2;4\n10,5;21\n", np.c_[X, 2 * X]),
    ]:
        assert solve(matrix, put(content)) == pytest.approx(expected), content


def test_tables_of_matrices(info, put):
    for content in (
        triplets(1),
        "row,col,value\n" + triplets(0, separator=","),
        table(np.c_[COO.row, COO.col, COO.data]),
    ):
        assert_describes(info(put(content)), A)
    assert_describes(info(put(table(np.c_[COO.data, COO.col, COO.row], header="v Col Row", comments=""))), A)
    assert_describes(info(put(table(np.c_[COO.row + 1, COO.col + 1, COO.data, COO.data]))), A * (1 + 1j))
    for dense in (A.toarray() + 8, np.array([[4, 1, 1], [1, 4, 1], [1, 1, 4]]), np.vander([1, 2, 3, 4], 3)):
        assert_describes(info(put(table(dense, delimiter="\t"))), dense)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5\n2,25\n", "line 1: each line may be two numbers, or one with a comma"),
        ("2\n3'500\n", "line 2: '3'500' is not a number"),
        ("1,500;2\n3;4\n", "decimals or thousands"),
        ("1.500;2,5\n", "both points and commas"),
        ("1,2,3\n4,,6\n", "line 2: cell 2 is empty"),
        ("1 2\n3\n4 5\n", "line 2: it does not have the 2 numbers of line 1"),
        ("1 2\n3\n", "line 2: the file ends inside a row"),
        ("# note\n#DIV/0!\n2\n", "line 2: '#DIV/0!'"),
        ("1 1 2\n2 2 3\n3 3 4\n", "may be a dense matrix, or a list"),
        ("4 4 11\n" + triplets(1), "line 1: this looks like a size line"),
        (",1.5\n2,3\n", "line 1: cell 1 is empty"),
        ("x,y\n,0\n2,3\n", "line 2: cell 1 is empty"),
        ("x,y\nabout 1,2\n3,4\n", "line 2: 'about 1' is not a number"),
        ("\u22121 2\n3 4\n", r"line 1: '\xE2\x88\x921' is not a number"),
        ("\uff11\n2\n", r"line 1: '\xEF\xBC\x91' is not a number"),
        ("# name: a\n1\n# name: b\n2\n", "line 3: a second variable"),
        ("some words\n", "none of the other formats"),
    ],
    ids=range(17),
)
def test_ambiguous_or_bad_tables(info, put, text, cause):
    assert cause in info(put(text), status=2)


def test_options_as_people_type_them(solve, put):
    arguments = ["--rtol", "1d-8", "--timeout", "6D1", "--set", "history=TRUE max_iter=1d2", "--device", "CPU"]
    assert solve(put(triplets(1)), put(saved(np.save, B), "b"), *arguments) == pytest.approx(X)
