"""The recipes in deploy/: their own commands run here, without Slurm, systemd or a container engine."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import PATIENCE, ROOT, build, require, run

import krylovd

pytestmark = pytest.mark.heavy
DEPLOY = ROOT / "deploy"


@contextlib.contextmanager
def started(command, env):
    process = psutil.Popen([*map(str, command)], env={**os.environ, **env}, stdin=subprocess.DEVNULL)
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.wait(PATIENCE)


def ranks_at(server, **options):
    with krylovd.Client(str(server), connect_timeout=PATIENCE, **options) as client:
        return client.status().ranks


def allocation(folder, nodes):
    """The environment of a batch job with two GPUs and two tasks in all."""
    slurm = {"JOB_ID": 7, "SUBMIT_DIR": folder, "JOB_NUM_NODES": nodes, "CPUS_PER_TASK": 1}
    slurm["GPUS_ON_NODE"] = slurm["NTASKS_PER_NODE"] = 2 // nodes
    return {
        **{f"SLURM_{name}": str(value) for name, value in slurm.items()},
        "PATH": f"{Path(__file__).parent / 'stand_ins'}:{os.environ['PATH']}",
        "KRYLOVD_LISTEN": "127.0.0.1:0",
    }


def test_slurm_daemon_publishes_itself_and_drains(krylovctl, device, tmp_path):
    script, connection, key = DEPLOY / "slurm/daemon.sbatch", tmp_path / "krylovd-7.connection", tmp_path / "key"
    krylovctl("keygen", "--admin", key)
    with started([script, "--device", device], {**allocation(tmp_path, 1), "KRYLOVD_KEY": str(key)}) as job:
        assert ranks_at(connection, key=key) == 2
        assert "server-key" in connection.read_text()
        warning = re.search(r"#SBATCH --signal=(\w+)@", script.read_text())[1]
        for task in [each for each in job.children(recursive=True) if each.name() == "krylovd"]:
            task.send_signal(signal.Signals[f"SIG{warning}"])
        assert job.wait(PATIENCE) == 0
    assert not connection.exists()


@pytest.mark.parametrize("nodes", [1, 2])
def test_slurm_simulation_beside_its_daemon(device, tmp_path, nodes):
    simulation = build("mpicc", ROOT / "clients/examples/newton_mpi.c", tmp_path, "krylovd-mpi")
    env = {**allocation(tmp_path, nodes), "KRYLOVD_FLAGS": f"--device {device}"}
    done = run([DEPLOY / "slurm/with-simulation.sbatch", simulation], env=env)
    assert "u(0.5) = 0.1405" in done.stdout
    assert "with 2 ranks" in done.stderr
    assert "request=solve" in done.stderr
    assert not list(tmp_path.glob("krylovd-7*"))


@pytest.mark.parametrize(("request_text", "count"), [("2", 2), ("mi250:2", 2), ("a100:1,h100:2", 3)])
def test_slurm_starts_a_rank_for_each_gpu_that_was_asked_for(tmp_path, request_text, count):
    """An exclusive job is given all GPUs of its node."""
    env = {**allocation(tmp_path, 1), "SLURM_GPUS_ON_NODE": "4", "SLURM_GPUS_PER_NODE": request_text}
    done = run([DEPLOY / "slurm/with-simulation.sbatch", "true"], env={**env, "KRYLOVD_FLAGS": "--device cpu"})
    assert f"with {count} ranks" in done.stderr


@pytest.mark.parametrize(("flags", "status"), [("--device cpu", 5), ("--no-such-flag", 1)])
def test_slurm_job_ends_when_either_side_fails(tmp_path, flags, status):
    """A daemon that lived on would hold the pipes open."""
    env = {**allocation(tmp_path, 1), "KRYLOVD_FLAGS": flags}
    run([DEPLOY / "slurm/with-simulation.sbatch", "sh", "-c", "exit 5"], env=env, status=status)
    assert not list(tmp_path.glob("krylovd-7*"))


@pytest.fixture
def unit(prefix, tmp_path_factory):
    """The unit and its configuration, with their paths moved into a folder."""
    folder = tmp_path_factory.mktemp("unit")
    for name in ("krylovd.service", "krylovd.conf"):
        text = re.sub(r"/(etc|run|var/lib|var/cache)/krylovd", str(folder), (DEPLOY / "systemd" / name).read_text())
        (folder / name).write_text(re.sub(r"(Exec\w+=-?)(?=krylov)", rf"\1{prefix}/bin/", text))
    return folder / "krylovd.service"


def test_systemd_accepts_the_unit(unit):
    done = run([require("systemd-analyze"), "verify", "--man=no", unit])
    assert unit.name not in done.stdout + done.stderr


def test_systemd_finds_the_unit_hardened(unit):
    if "--offline" not in run([require("systemd-analyze"), "--help"]).stdout:
        pytest.skip("needs systemd 250")
    run(["systemd-analyze", "security", "--offline=true", "--threshold=30", unit])


def test_the_units_commands_start_and_drain(unit):
    settings = dict(re.findall(r"^(\w+)=-?(.*)", unit.read_text().replace("${RANKS}", "2"), re.MULTILINE))
    env = dict(pair.split("=") for pair in settings["Environment"].split())
    run(shlex.split(settings["ExecStartPre"]), env=env)
    with started(shlex.split(settings["ExecStart"]), env) as service:
        run(shlex.split(settings["ExecStartPost"]), env=env)
        assert ranks_at(unit.parent / "connection") == 2
        run(shlex.split(settings["ExecStop"]), env=env)
        service.send_signal(signal.Signals[settings["KillSignal"]])
        assert service.wait(PATIENCE) in (0, -signal.Signals[settings["SuccessExitStatus"]])
    assert not (unit.parent / "connection").exists()


@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
def test_a_containers_entry_point_serves_and_drains(device, tmp_path, vendor):
    recipe = dict(re.findall(r"^([A-Z]+) (.*)", (DEPLOY / f"container/{vendor}.Dockerfile").read_text(), re.MULTILINE))
    env = dict(pair.split("=") for pair in recipe["ENV"].split())
    flags = ["--device", device, "--listen", "127.0.0.1:0", "--connection-file", tmp_path / "connection"]
    with started([*json.loads(recipe["ENTRYPOINT"]), *flags], {**env, "RANKS": "2"}) as container:
        assert ranks_at(tmp_path / "connection") == 2
        container.send_signal(signal.Signals[recipe["STOPSIGNAL"]])
        assert container.wait(PATIENCE) == 0
