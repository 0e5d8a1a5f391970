"""The system tests run against an installed krylovd: the one under --prefix, or else the one on PATH."""

import os
import re
import shlex
import shutil
import sys
import zlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "clients" / "python"
sys.path.insert(0, str(PACKAGE))
pytest.register_assert_rewrite("harness", "systems", "textbook")

from formats import write_market  # noqa: E402
from harness import MATRICES, MPI_ENVIRONMENT, Daemon, Krylovctl, SpreadClient, has_mumps  # noqa: E402
from systems import PRECONDITIONERS, B, T  # noqa: E402
from wire import load_schema  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--prefix", type=Path, help="where krylovd is installed (default: found on PATH)")
    parser.addoption("--device", choices=("cpu", "gpu"), default="cpu", help="where every solve must run")
    parser.addoption("--wrapper", type=shlex.split, default=[], help="a command to put in front of krylovd")
    parser.addoption("--one-rank-count", action="store_true", help="run each case on only one of its rank counts")


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def pytest_configure(config):
    daemon = shutil.which("krylovd", path=config.option.prefix and config.option.prefix / "bin")
    if not daemon:
        raise pytest.UsageError("krylovd is not installed: run `make install`, and give --prefix or put it on PATH")
    config.option.prefix = prefix = Path(daemon).resolve().parents[1]
    prepend("PATH", prefix / "bin")
    prepend("PKG_CONFIG_PATH", prefix / "lib" / "pkgconfig")
    prepend("LD_LIBRARY_PATH", prefix / "lib")
    prepend("PYTHONPATH", PACKAGE)
    os.environ.update(MPI_ENVIRONMENT, KRYLOVD_LIBRARY=str(prefix / "lib" / "libkrylovd.so.1"))
    for variable in ("KRYLOVD_SERVER", "KRYLOVD_DAEMON"):
        os.environ.pop(variable, None)
    if not has_mumps():
        PRECONDITIONERS.remove("direct")


def pytest_generate_tests(metafunc):
    if "ranks" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("ranks")
        cases = []
        for count in marker.args if marker else (1, 2, 3, 4):
            # Under `--dist loadgroup` one worker serves each shared daemon, so that few of them crowd the GPU.
            marks = [pytest.mark.xdist_group(f"np{count}")] if "daemon" in metafunc.fixturenames else []
            cases.append(pytest.param(count, id=f"np{count}", marks=marks))
        metafunc.parametrize("ranks", cases)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """--one-rank-count picks by a hash of the case's name, so that the cases of a test spread over the rank counts."""
    if not config.option.one_rank_count:
        return
    cases = {}
    for item in items:
        cases.setdefault(re.sub(r"\bnp\d+\b", "", item.nodeid), []).append(item)
    chosen = {variants[zlib.crc32(name.encode()) % len(variants)] for name, variants in cases.items()}
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and item.config.option.device != "gpu":
        pytest.skip("needs --device gpu")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.option.device


@pytest.fixture(scope="session")
def prefix(pytestconfig):
    return pytestconfig.option.prefix


@pytest.fixture(scope="session")
def schema(prefix, tmp_path_factory):
    pytest.importorskip("google.protobuf")
    return load_schema(prefix, tmp_path_factory.mktemp("schema"))


@pytest.fixture(scope="session")
def matrices():
    """The folder of real systems, which is not part of the project."""
    if not MATRICES.is_dir():
        pytest.skip(f"{MATRICES} is absent; KRYLOVD_TEST_MATRICES names another folder")
    return MATRICES


@pytest.fixture(scope="session")
def with_mumps():
    if not has_mumps():
        pytest.skip("krylovd was built without MUMPS")


@pytest.fixture(scope="session")
def krylovctl(device):
    return Krylovctl(device)


@pytest.fixture(scope="session")
def launch(pytestconfig, tmp_path_factory, device):
    def start(ranks=None, *, device=device, **keywords):
        keywords.setdefault("wrapper", pytestconfig.option.wrapper)
        return Daemon(tmp_path_factory.mktemp("daemon"), ranks, device, **keywords)

    return start


@pytest.fixture(scope="session")
def shared_daemon(launch):
    """shared_daemon(ranks) lasts for the whole run. A test must leave it working."""
    daemons = {}

    def get(ranks):
        if ranks in daemons and not daemons[ranks].running():
            pytest.fail(f"the shared daemon has died:\n{daemons.pop(ranks).log()[-8000:]}")
        if ranks not in daemons:
            daemons[ranks] = launch(ranks)
        return daemons[ranks]

    yield get
    try:
        for each in daemons.values():
            each.stop()
    finally:
        for each in daemons.values():
            each.kill()


@pytest.fixture
def start_daemon(launch):
    """start_daemon(ranks, ...) gives a Daemon that the test may stop or break. What is left of it is killed."""
    daemons = []

    def start(*arguments, **keywords):
        daemons.append(launch(*arguments, **keywords))
        return daemons[-1]

    yield start
    for each in daemons:
        each.kill()


@pytest.fixture
def daemon(shared_daemon, ranks):
    """Runs the test on 1 to 4 ranks, or on those of its `ranks` mark."""
    return shared_daemon(ranks)


@pytest.fixture
def client(daemon):
    with SpreadClient(daemon) as connected:
        yield connected


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The test runs in a folder with T and its right-hand side."""
    monkeypatch.chdir(tmp_path)
    write_market(tmp_path / "t.mtx", T)
    write_market(tmp_path / "b.mtx", B)
    return tmp_path
