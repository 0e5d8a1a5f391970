"""The manual's snippets run as they are printed, in a context that supplies what they take for granted."""

import re
import runpy
import socket
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from elastic_bodies import body, clamp, wall
from harness import ROOT, build, run
from systems import B, T, X, poisson
from test_fieldsplit import stokes

import krylovd

CONTEXTS = Path(__file__).parent / "manual"
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}

# Commands that build, install, test or benchmark. Other tests run them, at sizes that suit a test.
RUN_ELSEWHERE = re.compile(
    r"autoreconf|quickstart|release-check|pkg-config|cmake|pytest|gpu-check|tests/(bench|fuzz)|krylovctl bench|ex19"
    r"|sbatch|systemctl|docker|podman|apt|dpkg|pip |configure|make |tests/emulator|other-mpi|krylovd-flow|soak"
)


def snippets(language):
    """By page and number, as "python 2"."""
    return {
        f"{page} {number}": text
        for page, path in PAGES.items()
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.S | re.M), 1)
    }


def test_links_lead_somewhere():
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for path in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert not broken


@pytest.mark.parametrize(
    ("language", "context", "compiler", "package"),
    [("c", "context.c", "mpicc", "krylovd-mpi"), ("fortran", "context.f90", "gfortran", "krylovd-fortran")],
)
def test_compiled_snippets(start_daemon, tmp_path, language, context, compiler, package):
    unused = snippets(language)
    source = tmp_path / context
    marker = r"(?:/\*|!) snippet: (\S+ \d+).*"
    source.write_text(re.sub(marker, lambda found: unused.pop(found[1]), (CONTEXTS / context).read_text()))
    assert not unused, f"tests/system/manual/{context} has no place for these"
    program = build(compiler, source, tmp_path, package)
    assert not run([program], env={"KRYLOVD_SERVER": start_daemon(2).address}).stderr


def python_contexts(client):
    """For each snippet: its variables, and a function of them that must then hold."""
    dense, tall, matrix = T.toarray(), T.toarray()[:, :2], client.matrix(T)
    jacobian = poisson(9).tobsr((3, 3))
    box = runpy.run_path(ROOT / "clients" / "examples" / "poisson.py")
    free, points = body(6, 3, 3)
    solid, (flow, _, is_pressure) = clamp(free, wall(points)), stokes(6)
    alone = SimpleNamespace(rank=0, size=1, bcast=lambda value: value)

    def assemble_into(values, b):
        values[:], b[:] = T.data, B

    return {
        "README 1": ({"A": T, "b": B}, lambda v: [(v.x, X)]),
        "dense 1": (
            {"square": dense, "tall": tall, "sparse": T, "b": B, "c": dense.T @ X},
            lambda v: [(v.x, X), (v.y, X), (v.fit.x, np.linalg.lstsq(tall, B, rcond=None)[0]), (v.product, B)],
        ),
        "elasticity 1": (
            {"K": solid, "points": points, "f": solid @ points.ravel()},
            lambda v: [(v.u, points.ravel())],
        ),
        "saddle-points 1": (
            {"A": flow, "is_pressure": is_pressure, "b": flow @ is_pressure},
            lambda v: [(v.x, is_pressure)],
        ),
        "operators 1": (
            {**box, "f": 3 * box["exact"], "u_on_boundary": box["exact"][box["boundary"]]},
            lambda v: [(v.u, box["exact"])],
        ),
        "python 1": ({"A": T, "b": B}, lambda v: [(v.result.x, X)]),
        "python 2": (
            {"J": jacobian, "u": np.zeros(9), "steps": 2, "assemble": lambda u: (jacobian, jacobian @ (u - 1))},
            lambda v: [(v.u, 1)],
        ),
        "python 3": (
            {"A": poisson(9), "b": poisson(9) @ np.ones(9)},
            lambda v: [(v.lowest, np.linalg.eigvalsh(v.A.toarray())[:2]), (v.x, 1)],
        ),
        "python 4": (
            {"row_start": [0, 1], "rows": 1, "row": [0], "column": [0], "values": [2.0], "block_size": 1},
            lambda _: [],
        ),
        "python 5": (
            {"client": client, "matrix": matrix, "J": T, "n": 3, "assemble_into": assemble_into},
            lambda v: [(v.x, X)],
        ),
        "python 6": ({"A": T, "b": B, "c": 2 * B}, lambda v: [(v.x, X), (v.y, 2 * X)]),
        "python 7": (
            {"client": client, "comm": alone, "uuid": uuid, "first": 0, "end": 3, "n": 3, "my_rows": T, "my_b": B},
            lambda v: [(v.my_x, X)],
        ),
    }


def test_python_snippets(start_daemon, monkeypatch):
    daemon = start_daemon(2)
    monkeypatch.setenv("KRYLOVD_SERVER", daemon.address)
    with daemon.connect() as client:
        contexts = python_contexts(client)
        assert contexts.keys() == snippets("python").keys()
        for name, text in snippets("python").items():
            given, pairs = contexts[name]
            variables = {"krylovd": krylovd, **given}
            exec(compile(text, name, "exec"), variables)
            for got, right in pairs(SimpleNamespace(**variables)):
                np.testing.assert_allclose(got, right, atol=1e-4, err_msg=name)


SHELL_PAGES = sorted({name.split()[0] for name, text in snippets("sh").items() if not RUN_ELSEWHERE.search(text)})


@pytest.mark.parametrize("page", SHELL_PAGES)
def test_shell_snippets(start_daemon, tmp_path, page):
    """A page's commands run in order. Hosts and system folders become local ones, and daemons go to the background."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        free_address = f"127.0.0.1:{probe.getsockname()[1]}"
    for name in ("a", "A", "step7"):
        scipy.io.mmwrite(tmp_path / name, T)
    for name in ("b", "B"):
        scipy.io.mmwrite(tmp_path / name, B[:, None])
    scipy.sparse.save_npz(tmp_path / "A.npz", T)
    np.savetxt(tmp_path / "b.csv", B)
    np.savez(tmp_path / "run.npz", K=T.toarray(), f=B)
    run(["xz", "--keep", "a.mtx", "b.mtx"], cwd=tmp_path)
    daemon = start_daemon(listen=f"ipc://@{uuid.uuid4().hex}")
    client = daemon.connect()
    simulation = client.matrix(T)
    simulation.solve(B)
    script = "".join(
        text for name, text in snippets("sh").items() if name.split()[0] == page and not RUN_ELSEWHERE.search(text)
    )
    for printed, local in {
        r"\\\n": "",
        r"(127\.0\.0\.1|\*):5795": free_address,
        r"tcp://gpu-host:5795": daemon.address,
        r"/var/lib/|build/install/bin/": "",
        r"(-np|--ranks) 4": r"\1 2",
        r"dump 12": f"dump --server {daemon.address} {simulation.info().id}",
        r"^((mpirun .* )?krylovd\b)": r"serve \1",
    }.items():
        script = re.sub(printed, local, script, flags=re.M)
    environment = {"KRYLOVD_SERVER": daemon.address, "FREE_ADDRESS": free_address, "HOME": str(tmp_path)}
    run(["bash", "-c", (CONTEXTS / "context.sh").read_text() + script], env=environment, cwd=tmp_path)
    client.close()
    if "-o x.mtx" in script and "generate" not in script:
        np.testing.assert_allclose(scipy.io.mmread(tmp_path / "x.mtx").ravel(), X, rtol=1e-6)
