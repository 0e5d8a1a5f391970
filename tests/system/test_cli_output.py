"""What krylovctl writes: files are replaced whole and only on request, and names stay text."""

import json
import os
import re
import resource
import signal
import stat
import subprocess

import numpy as np
import pytest
from formats import read_market, read_petsc, write_market
from harness import PATIENCE, wait_until
from systems import B, T, X, poisson

pytestmark = [pytest.mark.ranks(1), pytest.mark.usefixtures("folder")]
UNCONVERGED = ["--max-iter", 1, "--method", "gmres", "--pc", "none"]


@pytest.fixture
def tool(krylovctl, daemon, monkeypatch):
    """krylovctl on the shared daemon, which keeps T as "t" meanwhile."""
    monkeypatch.setenv("KRYLOVD_SERVER", daemon.address)
    krylovctl("upload", "t.mtx")
    yield krylovctl
    for job in krylovctl.json("jobs")["jobs"]:
        krylovctl("remove", "--job", job["job"])
    krylovctl("remove", "t")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def finished_job(tool, *flags):
    job = tool.json("submit", "t", "b.mtx", *flags)["job"]
    tool("wait", job, status=None)
    return job


def size_limit(size, handler=signal.SIG_IGN):
    def apply():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return {"preexec_fn": apply}


@pytest.mark.parametrize(
    "command",
    [
        "solve t.mtx b.mtx -o x.mtx",
        "lstsq t.mtx b.mtx -o x.mtx",
        "multiply t.mtx b.mtx -o x.mtx",
        "fetch JOB --remove -o x.mtx",
        "dump t x.mtx",
        "generate poisson 2 2 2 x.mtx",
    ],
)
def test_a_failed_write_changes_nothing(tool, folder, command):
    job = finished_job(tool)
    words = command.replace("JOB", str(job)).split()
    (folder / "x.mtx").write_text("earlier")
    before = contents(folder)
    assert "File too large" in tool(*words, status=2, **size_limit(20)).stderr
    tool(*words, status=-signal.SIGXFSZ, **size_limit(20, signal.SIG_DFL))
    assert contents(folder) == before
    tool(*words)  # so the job was still there
    assert read_market(folder / "x.mtx").shape[0] in (3, 8)


def test_a_system_is_replaced_with_all_of_its_files_or_none(krylovctl, folder):
    krylovctl("generate", "poisson", 2, 2, 2, "p.mtx")
    matrix = (folder / "p.mtx").read_bytes()
    (folder / "p_rhs.mtx").unlink()
    (folder / "p_rhs.mtx").symlink_to("/dev/full")
    assert "No space" in krylovctl("generate", "poisson", 3, 3, 3, "p.mtx", status=2).stderr
    assert (folder / "p.mtx").read_bytes() == matrix
    assert not list(folder.glob(".*"))


def test_a_signal_leaves_no_temporary_file(folder):
    os.mkfifo("p_rhs.mtx")  # which nobody reads, so the tool waits with the matrix written
    with subprocess.Popen(["krylovctl", "generate", "poisson", "2", "2", "2", "p.mtx"]) as process:
        try:
            wait_until(lambda: any(path.stat().st_size for path in folder.glob(".*")), "the temporary file")
            process.terminate()
            assert process.wait(PATIENCE) == -signal.SIGTERM
        finally:
            process.kill()
    assert sorted(os.listdir()) == ["b.mtx", "p_rhs.mtx", "t.mtx"]


@pytest.mark.parametrize("command", ["solve", "fetch"])
def test_an_unconverged_x_is_written_only_on_request(tool, folder, command):
    words = ["solve", "t.mtx", "b.mtx", *UNCONVERGED]
    if command == "fetch":
        words = ["fetch", finished_job(tool, *UNCONVERGED), "--remove"]
    (folder / "x.mtx").write_text("earlier")
    before = contents(folder)
    for name in ("x.mtx", "new.mtx", "-"):
        done = tool(*words, "-o", name, status=1)
        assert "--write-unconverged" in done.stderr and "MatrixMarket" not in done.stdout
    assert contents(folder) == before
    tool(*words, "-o", "x.mtx", "--write-unconverged", status=1)
    assert (folder / "x.mtx").read_text().splitlines()[1].startswith("% NOT CONVERGED (max_iterations)")
    assert read_market(folder / "x.mtx") == pytest.approx(B * (B @ (T @ B)) / np.sum((T @ B) ** 2))
    assert not tool.json("jobs")["jobs"]
    tool("solve", "t.mtx", "b.mtx", "--guess", "x.mtx", "-o", "x.mtx", "--write-unconverged")
    assert "CONVERGED" not in (folder / "x.mtx").read_text()


def test_modes_and_links_stay(tool, folder):
    (folder / "sub").mkdir()
    (folder / "link").symlink_to("sub/next")
    (folder / "sub/next").symlink_to("x.mtx")
    target = folder / "sub/x.mtx"
    tool("solve", "t.mtx", "-o", "link", umask=0o027)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    target.chmod(0o604)
    tool("solve", "t.mtx", "b.mtx", "-o", "link")
    assert stat.S_IMODE(target.stat().st_mode) == 0o604
    assert (folder / "link").is_symlink() and (folder / "sub/next").is_symlink()
    assert read_market(target) == pytest.approx(X)
    (folder / "loop").symlink_to("loop")
    assert "symbolic links" in tool("solve", "t.mtx", "-o", "loop", status=2).stderr


@pytest.mark.parametrize(
    "script",
    [
        "$SOLVE /dev/stdout | cat >> x",
        "$SOLVE /dev/stdout >> x",
        "$SOLVE /dev/stderr 2>> x",
        "$SOLVE /dev/fd/3 3>> x",
        "mkfifo pipe; cat pipe >> x & $SOLVE pipe; wait; test -p pipe",
    ],
)
def test_streams_are_written_in_place(tool, folder, script):
    tool("solve", "t.mtx", "b.mtx", "-o", "x.mtx")
    (folder / "x").write_text("earlier\n")
    subprocess.run(["bash", "-ec", f"SOLVE='krylovctl solve t.mtx b.mtx -o'; {script}"], check=True, timeout=PATIENCE)
    assert (folder / "x").read_text() == "earlier\n" + (folder / "x.mtx").read_text()


def test_standard_input_is_an_input_file_too(tool, folder):
    with (folder / "t.mtx").open() as matrix:
        assert "overwrite" in tool("solve", "-", "-o", "t.mtx", stdin=matrix, status=2).stderr


@pytest.mark.parametrize(
    ("command", "companion"),
    [
        ("dump t a.mtx", "a_rhs.mtx"),
        ("dump t a", "a.info"),
        ("generate poisson 2 2 2 a.mm", "a_rhs.mm"),
        ("generate mixed 30 a", "a.blocks"),
    ],
)
def test_a_file_that_nobody_named_is_not_replaced(tool, folder, command, companion):
    finished_job(tool)
    tool(*command.split())
    tool(*command.split())  # its own files
    write_market(folder / companion, 7 * B)
    before = contents(folder)
    assert f"also replace {companion}" in tool(*command.split(), status=2).stderr
    assert contents(folder) == before


def test_a_companion_goes_only_with_its_matrix(krylovctl, folder):
    for name in ("p", "p.mtx"):
        krylovctl("generate", "reservoir", 2, 2, 2, name)
        krylovctl("generate", "poisson", 3, 2, 2, name)
    assert abs(read_petsc(folder / "p")[0] - poisson(3, 2, 2)).max() == 0
    assert read_market(folder / "p_rhs.mtx").tolist() == [1] * 12
    (folder / "p.mtx").rename("moved.mtx")
    assert "also replace p_rhs.mtx" in krylovctl("generate", "poisson", 2, 2, 2, "p.mtx", status=2).stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_names_stay_text(tool, locale):
    controls = "\x1b\n\r\t\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"
    name, shown = f"é{controls}\udcff\udc9b水", "é" + "?" * (len(controls) + 2) + "水"
    keywords = {"env": {"LC_ALL": locale}, "encoding": "utf-8"}
    for status, *words in [
        (2, "info", name),
        (2, name),
        (2, "solve", "t.mtx", "-o", f"{name}/x"),
        (0, "generate", "poisson", 2, 2, 2, name),
        (0, "dump", "t", name),
        (0, "keygen", f"{name}.key", "--user", "ada"),
    ]:
        done = tool(*words, status=status, **keywords)
        assert shown in done.stdout + done.stderr, words
    text = tool("dump", "t", name, "--json", **keywords).stdout
    assert re.fullmatch(r"[ -~\n]*", text)
    assert json.loads(text)["matrix_file"] == f"é{controls}??水"
    assert shown in tool.json("info", f"{name}.absent", status=2, **keywords)["error"]

    kept = "é\u202e水"
    printed = [tool("upload", "t.mtx", "--name", kept, **keywords)]
    printed += [tool("wait", tool.json("submit", kept)["job"], **keywords), tool("list", **keywords)]
    tool("remove", kept)
    assert all("é?水" in done.stdout for done in printed)
