"""krylovd_dune.hh, compiled against the real DUNE together with its page's snippets."""

import re
from pathlib import Path

import pytest
from harness import ROOT, build, mpirun, require, run

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    if run([require("pkg-config"), "dune-istl"], status=None).returncode:
        pytest.skip("DUNE's ISTL is not installed")
    snippets = re.findall(r"^```cpp\n(?:#include.*?\n\n)?(.*?)^```", (ROOT / "docs/dune.md").read_text(), re.S | re.M)
    text = Path(__file__).with_name("dune_checks.cpp").read_text()
    source = tmp_path_factory.mktemp("dune") / "checks.cpp"
    source.write_text(re.sub(r"/\* snippet: dune (\d) \*/", lambda found: snippets[int(found[1]) - 1], text))
    flags = ["-std=c++17", "-Wextra", "-DHAVE_MPI=1", "-DOMPI_SKIP_MPICXX"]
    return build("mpicxx", source, source.parent, "krylovd-mpi dune-common dune-istl", flags)


def test_one_process_with_a_private_daemon(checks):
    run([checks])


@pytest.mark.ranks(2)
def test_three_processes(checks, daemon):
    run([*mpirun(3), checks], env={"KRYLOVD_SERVER": daemon.address})
