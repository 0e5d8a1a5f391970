"""What depends on the card and on HIP's version. tests/emulator/run provides any card, under the rules of HIP 5.2."""

import numpy as np
import pytest
from harness import PATIENCE, run
from systems import B, T, X, assert_solution, random_blocks, relative_residual

pytestmark = pytest.mark.gpu
NO_CODE = "no code for the emulated AMD GPU (gfx803): configure krylovd with --with-gpu-arch=gfx803"


@pytest.fixture(scope="module")
def own_target(prefix):
    """The target of the emulator's build."""
    if b"libhip_emulator" not in (prefix / "bin/krylovd").read_bytes():
        pytest.skip("needs the build of tests/emulator/run")
    return (prefix.parent / "config.h").read_text().split('GPU_TARGETS "')[1].split('"')[0]


@pytest.mark.parametrize("cards", ["gfx803", "{own},gfx803"])
def test_a_card_without_code_is_named(own_target, cards):
    env = {"KRYLOVD_EMULATED_GPUS": cards.format(own=own_target)}
    done = run(["krylovd", "--listen", "tcp://127.0.0.1:0", "--device", "gpu"], env=env, status=None)
    assert done.returncode > 0
    assert NO_CODE in done.stderr


@pytest.mark.parametrize(("visible", "expected"), [("0", "cpu"), ("1", "gpu")])
def test_only_a_visible_card_needs_code(start_daemon, own_target, visible, expected):
    env = {"KRYLOVD_EMULATED_GPUS": f"gfx803,{own_target}", "HIP_VISIBLE_DEVICES": visible}
    daemon = start_daemon(device="auto", env=env)
    matrix, b = random_blocks(np.random.default_rng(0), 50, 2), np.ones(100)
    with daemon.connect() as client:
        result = client.matrix(matrix, device="gpu" if expected == "gpu" else "auto").solve(b)
    assert result.device == expected
    assert relative_residual(matrix, result.x, b) < 1e-7
    assert (NO_CODE in daemon.log()) == (expected == "cpu")


@pytest.mark.parametrize(
    ("choice", "path"), [("auto", "through the host"), ("on", "from GPU"), ("off", "through the host")]
)
def test_the_path_of_halos(start_daemon, own_target, choice, path):
    """No MPI knows the emulated GPU, but any can read its memory."""
    daemon = start_daemon(2, arguments=["--gpu-aware-mpi", choice])
    matrix, b = random_blocks(np.random.default_rng(0), 50, 2), np.ones(100)
    with daemon.connect() as client:
        result = client.matrix(matrix, device="gpu", ranks="all").solve(b)
    assert relative_residual(matrix, result.x, b) < 1e-7
    assert f"halos go {path}" in daemon.log()


@pytest.mark.usefixtures("own_target")
def test_stored_jobs_outlast_a_gpu_that_has_failed_for_good(start_daemon, tmp_path):
    flags, fault = ["--state-dir", tmp_path / "state"], tmp_path / "fault"
    daemon = start_daemon(arguments=flags, env={"KRYLOVD_EMULATED_FAULT": str(fault)})
    with daemon.connect() as client:
        kept = client.keep("t", T, device="gpu")
        fault.touch()
        number = kept.detach_solve(B).id
    assert daemon.process.wait(PATIENCE) == 1
    assert "its GPU has failed for good" in daemon.log()
    with start_daemon(arguments=flags).connect() as client:
        assert_solution(client.job(number).result(), X)


@pytest.mark.parametrize("pc", ["bilu0", "eisenstat"])
def test_recorded_iterations_include_the_dataflow_sweeps(krylovctl, tmp_path, pc):
    """HIP before 6.4 leaves a cooperative launch out of a graph."""
    krylovctl("generate", "reservoir", 8, 8, 6, tmp_path / "a.mtx")
    system = [tmp_path / "a.mtx", tmp_path / "a_rhs.mtx", "--ranks", 1, "--method", "bicgstab", "--pc", pc]
    levels, dataflow = (krylovctl.solve(*system, "--set", f"ilu.schedule={each}") for each in ("levels", "dataflow"))
    assert dataflow["iterations"] == levels["iterations"] > 5
