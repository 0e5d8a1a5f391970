"""krylovctl against real daemons."""

import json
import lzma
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from formats import petsc_bytes, read_market, read_petsc, write_market
from harness import PATIENCE, wait_until
from systems import B, T, X, poisson, relative_residual

PROMISED_KEYS = {"converged", "reason", "iterations", "relative_residual", "method", "pc", "ranks", "device", "seconds"}
COMPLEX_T = sp.csr_matrix(T.toarray() + 1j * np.array([[1, 2, 0], [0, -1, 1], [0, 3, 2]]))

pytestmark = [pytest.mark.ranks(2), pytest.mark.usefixtures("folder")]


@pytest.fixture
def solve(krylovctl, daemon, folder):
    """Gives the report and x, or None for x if no file was written."""

    def run(*arguments, **keywords):
        output = folder / "x.mtx"
        output.unlink(missing_ok=True)
        common = ["--server", daemon.address, "--device", daemon.device, "--set", "ranks=all", "-o", output]
        report = krylovctl.json("solve", *common, *arguments, **keywords)
        assert set(report) >= PROMISED_KEYS
        assert set(report["seconds"]) >= {"upload", "setup", "solve", "total"}
        return report, read_market(output) if output.exists() else None

    return run


@pytest.mark.ranks(1, 2, 3, 4)
def test_solve(solve, daemon):
    report, x = solve("t.mtx", "b.mtx", "--method", "gmres", "--pc", "jacobi")
    assert x == pytest.approx(X)
    expected = {"converged": True, "reason": "converged", "method": "gmres", "pc": "jacobi", "rhs": "file"}
    assert report.items() >= {**expected, "ranks": daemon.ranks, "device": daemon.device}.items()


@pytest.mark.parametrize("count", [None, 2])
def test_private_daemon(krylovctl, count):
    report = krylovctl.solve("t.mtx", "--set", "ranks=all", *(["--ranks", count] if count else []))
    assert report["converged"] and report["ranks"] == (count or 1)


def test_without_a_right_hand_side(krylovctl, solve, daemon):
    report, x = solve("t.mtx")
    assert report["rhs"] == "A*1" and x == pytest.approx(np.ones(3))
    text = krylovctl("solve", "t.mtx", env={"KRYLOVD_SERVER": daemon.address}).stdout
    assert "b = A*1" in text and "converged in" in text


@pytest.mark.parametrize("flag", ["--transpose", "--set=transpose=True"])
def test_transposed_without_a_right_hand_side(solve, flag):
    assert solve("t.mtx", flag)[1] == pytest.approx(np.ones(3))


def test_right_hand_side_inside_a_petsc_file(solve, folder):
    (folder / "t.bin").write_bytes(petsc_bytes(T, B, X))
    report, x = solve("t.bin")
    assert report["rhs"] == "matrix file" and x == pytest.approx(X)
    assert solve("t.bin", write_market(folder / "c.mtx", 2 * B))[1] == pytest.approx(2 * X)


@pytest.mark.parametrize(
    "content",
    [
        b"# from savetxt\r\n2.0\r\n3e0\r\n8\r\n",
        b"%%MatrixMarket matrix array real general\n1 3\n2\n3\n8\n",
        b"%%MatrixMarket matrix coordinate real general\n3 1 4\n3 1 5\n1 1 2\n2 1 3\n3 1 3\n",
        b"%%MatrixMarket vector array integer general\n3\n2\n3\n8\n",
        lzma.compress(petsc_bytes(B)),
        b'"2",\r\n"3"\r\n8;\r\n',
    ],
    ids=["list", "row", "coordinate", "vector", "petsc", "csv"],
)
def test_forms_of_the_right_hand_side(solve, content):
    assert solve("t.mtx", "-", input=content)[1] == pytest.approx(X)


def test_several_right_hand_sides(solve, folder):
    scales = np.array([1, 0, 1e6])
    (folder / "many.bin").write_bytes(petsc_bytes(*np.outer(scales, B)))
    for path in (write_market(folder / "many.mtx", np.outer(B, scales)), "many.bin"):
        report, x = solve("t.mtx", path)
        assert x == pytest.approx(np.outer(X, scales))
        assert [result["iterations"] > 0 for result in report["results"]] == [True, False, True]


def test_every_bit_is_read_and_written(solve, folder):
    """With the identity, and b as the guess, x is the numbers of the file."""
    random = np.random.default_rng(2)
    numbers = random.normal(size=3000) * 10.0 ** random.integers(-30, 30, size=3000)
    words = [f"{number:.{index % 20}e}" for index, number in enumerate(numbers)]
    words += ["9007199254740993", "0.1", "5e-324", "-123456789012345678901234567890", "1.5D-30", "2.5-101"]
    (folder / "numbers").write_text("\n".join(words))
    expected = [*map(float, words[:-2]), 1.5e-30, 2.5e-101]
    report, x = solve(write_market(folder / "i.mtx", sp.identity(len(words))), "numbers", "--guess", "numbers")
    assert report["iterations"] == 0 and x.tolist() == expected


@pytest.mark.parametrize("block_size", [1, 2, 3, 12])
@pytest.mark.parametrize("transpose", [False, True])
def test_blocks_and_transpose(solve, folder, block_size, transpose):
    matrix = sp.csr_matrix(sp.random(36, 36, 0.1, random_state=3) + 4 * sp.identity(36))
    b = np.arange(36.0)
    files = write_market(folder / "a.mtx", matrix), write_market(folder / "c.mtx", b)
    report, x = solve(*files, "--block-size", block_size, *["--transpose"] * transpose)
    assert report["block_size"] == block_size
    assert relative_residual(matrix.T if transpose else matrix, x, b) <= 1e-8


@pytest.mark.parametrize("flags", ["", "--transpose", "--set transpose=yes --block-size 3"])
@pytest.mark.parametrize(
    ("matrix", "b"), [(COMPLEX_T, B + 1j * X), (COMPLEX_T, B), (T, B + 1j * X)], ids=["both", "matrix", "rhs"]
)
def test_complex(solve, folder, matrix, b, flags):
    report, x = solve(write_market(folder / "a.mtx", matrix), write_market(folder / "c.mtx", b), *flags.split())
    assert report["complex"] and report["rows"] == 3
    assert x == pytest.approx(np.linalg.solve((matrix.T if flags else matrix).toarray(), b))


def test_complex_ones(solve, folder):
    assert solve(write_market(folder / "a.mtx", COMPLEX_T))[1] == pytest.approx(np.ones(3))


@pytest.mark.parametrize("text", ["2\n3\n1\n", "\ufeff2, 3, 1", "# sizes\r\n2 3\r\n1.0e0\r\n"], ids=range(3))
def test_variable_block_sizes(solve, folder, text):
    """Only the right blocks make the preconditioner exact."""
    write_market(folder / "a.mtx", sp.block_diag([[[0, 1], [2, 0]], T, [[5]]]))
    (folder / "sizes").write_bytes(text.encode())
    report, x = solve("a.mtx", "--pc", "vpbjacobi", "--block-sizes", "sizes")
    assert report["iterations"] == 1 and x == pytest.approx(np.ones(6))


def test_row_ranges(solve):
    """ILU(0) of T is exact only if one rank has all rows."""
    assert solve("t.mtx", "--pc", "bilu0", "--method", "gmres", "--row-ranges", "0,0,3")[0]["iterations"] == 1
    assert solve("t.mtx", "--pc", "bilu0", "--method", "gmres", "--row-ranges", "0,1,3")[0]["iterations"] > 1


def test_preconditioner_from_another_matrix(solve, folder):
    write_market(folder / "a.mtx", sp.csr_matrix([[0.0, 1], [2, 0]]))
    write_market(folder / "p.mtx", sp.identity(2))
    report, x = solve("a.mtx", "--pc", "jacobi", status=1)
    assert (report["converged"], report["reason"], x) == (False, "preconditioner", None)
    assert "row 1" in report["error"]
    assert solve("a.mtx", "--pc", "jacobi", "--method", "gmres", "--pc-matrix", "p.mtx")[1] == pytest.approx([1, 1])


def test_not_converged_with_history(solve, folder):
    matrix = poisson(20, 20)
    flags = ["--max-iter", 3, "--set", "history=true", "--write-unconverged"]
    report, x = solve(write_market(folder / "a.mtx", matrix), *flags, status=1)
    assert (report["converged"], report["reason"], report["iterations"]) == (False, "max_iterations", 3)
    assert report["relative_residual"] == pytest.approx(relative_residual(matrix, x, matrix @ np.ones(400)))
    assert len(report["history"]) == 4 and report["history"][0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("reservoir/spe1.mm.xz", "--pc bilu0"), ("collection/young1c.mtx.xz", "--pc bilu0")],
)
def test_real_systems(solve, matrices, name, flags):
    with lzma.open(matrices / name) as file:
        matrix = scipy.io.mmread(file)
    x = solve(matrices / name, *flags.split(), "--max-iter", 2000)[1]
    assert relative_residual(matrix, x, matrix @ np.ones(len(x))) <= 1.01e-8


@pytest.mark.parametrize("model", ["reservoir 8 9 4", "blocks 6 6 6", "mesh 8 8 8", "mixed 2000"])
def test_generated_systems(krylovctl, solve, folder, model):
    krylovctl("generate", *model.split(), "model")
    matrix, b = read_petsc(folder / "model")
    assert relative_residual(matrix, solve("model")[1], b) <= 1.01e-8


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ("", "", "too few operands"),
        ("t.mtx --colour", "", "'--colour'"),
        ("t.mtx --r 1", "", "'--r' fits several flags"),
        ("t.mtx --transpose=no", "", "--transpose takes no value"),
        ("t.mtx --rtol 1,5e-8", "", "'1,5e-8'"),
        ("t.mtx --rtol small", "", "rtol"),
        ("t.mtx --set rtoll=1e-3", "", "rtoll"),
        ("t.mtx --pc magic", "", "magic"),
        ("t.mtx --ranks 2", "", "cannot go with --server"),
        ("t.mtx --ranks 0", "", "positive whole number"),
        ("t.mtx --block-size 257", "", "from 1 to 256"),
        ("t.mtx --block-size 2", "", "3 rows cannot form blocks of 2"),
        ("t.mtx --row-ranges 0,2,1,3", "", "rise from 0"),
        ("t.mtx --row-ranges 0,2", "", "to the 3 rows"),
        ("b.mtx t.mtx", "", "must be square"),
        ("t.mtx -o t.mtx", "", "overwrite"),
        ("t.mtx -o absent/x.mtx", "", "No such file"),
        ("t.mtx -o /dev/full", "", "No space"),
        ("t.mtx -", "1\n2\n", "2 x 1, but the matrix has 3 rows"),
        ("t.mtx -", "1\nnan\n3\n", "row 2, column 1 is NaN"),
        ("t.mtx -", "1\n2,5\n3\n", "line 2: '2,5'"),
        ("t.mtx --guess -", "1\n2\n-inf\n", "row 3, column 1 is infinite"),
        ("t.mtx --block-sizes -", "1 1", "add up to 2"),
        ("t.mtx --block-sizes -", "3 0", "size number 2 is 0"),
        ("t.mtx --pc-matrix -", "%%MatrixMarket matrix array real general\n1 1\n1\n", "1 rows"),
        ("-", "%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 1\n1 1 1\n", "singular"),
    ],
    ids=lambda value: "text" if "\n" in value else value,
)
def test_bad_input(solve, arguments, content, cause):
    report, x = solve(*arguments.split(), input=content, status=2)
    assert cause in report["error"] and x is None


def test_solution_on_standard_output(krylovctl, daemon, folder):
    (folder / "x.mtx").write_text(krylovctl("solve", "t.mtx", "b.mtx", "-o", "-", "--server", daemon.address).stdout)
    assert read_market(folder / "x.mtx") == pytest.approx(X)


def test_a_shortened_flag_must_be_unambiguous(krylovctl, solve):
    assert solve("t.mtx", "--dea", 100, "--pc", "jacobi")[0]["pc"] == "jacobi"
    assert "such as --device and --deadline" in krylovctl("solve", "t.mtx", "--de", "cpu", status=2).stderr


def test_help_and_usage(krylovctl):
    assert "--block-sizes FILE" in krylovctl("solve", "--help").stdout
    assert "generate" in krylovctl(status=2).stderr
    assert "no command 'slove'" in krylovctl("slove", status=2).stderr
    assert "--server" in krylovctl("stop", status=2).stderr


def test_status_devices_and_stop(krylovctl, start_daemon, device):
    daemon = start_daemon(2)
    server = ["--server", daemon.address]
    krylovctl("solve", "t.mtx", *server)
    assert krylovctl.json("status", *server).items() >= {"ranks": 2, "finished_solves": 1}.items()
    devices = krylovctl.json("devices", *server)["devices"]
    assert [(each["rank"], each["kind"]) for each in devices] == [(0, device), (1, device)]
    assert devices[1]["host"] in krylovctl("devices", *server).stdout
    krylovctl("stop", *server)
    assert daemon.process.wait(PATIENCE) == 0
    report = krylovctl.json("solve", "t.mtx", *server, "--connect-timeout", 0.2, status=3)
    assert (report["converged"], report["reason"]) == (False, "unreachable")


def start_endless_solve(folder, daemon, **keywords):
    (folder / "chain").write_bytes(petsc_bytes(poisson(200_000), np.ones(200_000)))
    flags = f"--server {daemon.address} --method cg --pc none --max-iter 100000000 --json"
    return subprocess.Popen(["krylovctl", "solve", "chain", *flags.split()], stdout=subprocess.PIPE, **keywords)


def test_progress_on_a_terminal_and_ctrl_c(folder, daemon, solve):
    screen, terminal = pty.openpty()
    with start_endless_solve(folder, daemon, stderr=terminal) as process:
        try:
            os.close(terminal)
            wait_until(lambda: b"solving: iteration" in os.read(screen, 4096), "the progress line")
            process.send_signal(signal.SIGINT)
            assert json.loads(process.communicate(timeout=PATIENCE)[0])["reason"] == "cancelled"
        finally:
            process.kill()
            os.close(screen)
    assert process.returncode == -signal.SIGINT
    assert solve("t.mtx", "b.mtx")[1] == pytest.approx(X)


def test_lost_daemon(krylovctl, folder, start_daemon):
    daemon = start_daemon()
    with start_endless_solve(folder, daemon) as process:
        try:
            wait_until(lambda: krylovctl.json("status", "--server", daemon.address)["activity"] == "solve", "the solve")
            daemon.kill()
            assert json.loads(process.communicate(timeout=PATIENCE)[0])["reason"] == "lost"
        finally:
            process.kill()
    assert process.returncode == 3
