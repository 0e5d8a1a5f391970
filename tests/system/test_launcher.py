"""What depends on MPI's launcher: `krylovd --ranks`, and what a private daemon inherits from its client."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, build, has_ended, is_hydra, mpirun, rank_of, require, require_build_host, run, wait_until
from serving import endless_solve

import krylovd

pytestmark = pytest.mark.heavy  # a preloaded sanitizer would also check the launcher
HERE = Path(__file__).parent
CPUS = sorted(os.sched_getaffinity(0))
two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")

CLIENT = """
import json, os, sys, krylovd, psutil
from systems import *
with krylovd.Client(ranks=sys.argv[1]) as client:
    assert_solution(client.matrix(T, ranks="all").solve(B), X)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    ours = [each for each in family if each.pid == os.getpid() or each.name() == "krylovd"]
    print(json.dumps([{"cpus": each.cpu_affinity(), "env": each.environ()} for each in ours]))
"""


def client_and_ranks(before, count, env=None):
    """The CPUs and the environment of a client that runs behind the command `before`, and of its daemon's ranks."""
    client, *ranks = json.loads(run([*before, sys.executable, "-c", CLIENT, count], env=env, cwd=HERE).stdout)
    assert len(ranks) == count
    return client, ranks


def on_one_cpu():
    return [require("taskset"), "-c", CPUS[0]]


@two_cpus
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("between", [[], ["sh", "-c", '"$@"; exit', "sh"]], ids=["direct", "script"])
def test_a_private_daemon_is_not_confined_to_its_clients_core(count, between):
    client, ranks = client_and_ranks([*mpirun(1, "hwthread"), *between], count)
    assert len(client["cpus"]) == 1
    assert [rank["cpus"] for rank in ranks] == count * [CPUS]


@two_cpus
@pytest.mark.parametrize(
    ("sign", "is_widened"),
    [
        ("OMPI_MCA_orte_bound_at_launch=1", True),
        ("PRTE_LAUNCHED=1", True),
        ("HYDRA_USER_PROVIDED_BINDING=1", True),
        ("SLURM_CPU_BIND_TYPE=mask_cpu:", True),
        ("SLURM_CPU_BIND_TYPE=none", False),
        ("NO_LAUNCHER=1", False),
    ],
)
def test_only_a_launchers_binding_is_undone(sign, is_widened):
    _, (rank,) = client_and_ranks(["env", sign, *on_one_cpu()], 1)
    assert rank["cpus"] == (CPUS if is_widened else CPUS[:1])


@two_cpus
@pytest.mark.parametrize("count", [1, 2])
def test_a_private_daemon_keeps_to_the_cpus_of_its_clients_launcher(count):
    _, ranks = client_and_ranks([*on_one_cpu(), *mpirun(1, "hwthread")], count)
    assert [rank["cpus"] for rank in ranks] == count * [CPUS[:1]]


def test_a_private_daemon_inherits_nothing_of_its_clients_job():
    client, (rank,) = client_and_ranks(mpirun(1, "hwthread"), 1)
    from_launcher = client["env"].keys() - os.environ.keys()
    ours = {name for name in from_launcher if name.startswith(("OMPI", "OPAL", "PMI", "PRTE", "HYD", "MPI"))}
    assert len(ours) > 5
    assert {name for name in ours & rank["env"].keys() if not name.startswith("PMIX_MCA_")} == set()
    assert rank["env"]["OMPI_MCA_btl"] == client["env"]["OMPI_MCA_btl"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_private_daemon_does_not_inherit_preloaded_libraries(count):
    preload = f"{os.environ.get('LD_PRELOAD', '')} libresolv.so.2"
    client, ranks = client_and_ranks(["env", f"LD_PRELOAD={preload}"], count)
    assert "libresolv" in client["env"]["LD_PRELOAD"]
    assert ["LD_PRELOAD" in rank["env"] for rank in ranks] == count * [False]


def test_a_private_daemon_takes_the_launcher_of_its_own_mpi(prefix, tmp_path):
    require_build_host()
    for name in ("mpirun", "mpiexec"):
        (tmp_path / name).write_text("#!/bin/sh\necho another MPI >&2\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    client_and_ranks([], 2, env={"PATH": f"{tmp_path}:{prefix}/bin"})


@pytest.fixture
def self_launched(start_daemon):
    daemon = start_daemon(arguments=["--ranks", 2], wrapper=())
    ranks = [each for each in daemon.rank_processes() if rank_of(each) is not None]
    assert [rank_of(each) for each in ranks] == [0, 1]
    yield daemon, ranks
    wait_until(lambda: all(map(has_ended, ranks)), "the ranks to end", 20)


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM", "SIGINT"])
def test_a_signal_stops_the_ranks_cleanly(self_launched, name):
    daemon, _ = self_launched
    with endless_solve(daemon) as solve:
        daemon.process.send_signal(signal.Signals[name])
        with pytest.raises(krylovd.LostError, match="is stopping"):
            solve.result(PATIENCE)
    assert daemon.process.wait(PATIENCE) == 0


def test_a_signal_drains_the_ranks(self_launched):
    daemon, _ = self_launched
    with daemon.connect() as client, endless_solve(daemon) as solve:
        daemon.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: client.status().draining, "the drain")
        assert not solve.done()
    assert isinstance(solve.exception(), krylovd.CancelledError)
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("victim", ["rank", "parent"])
def test_a_death_ends_all_ranks(self_launched, victim):
    daemon, ranks = self_launched
    (ranks[1] if victim == "rank" else daemon.process).kill()
    assert daemon.process.wait(PATIENCE) != 0


def test_the_ranks_failure_is_the_exit_status():
    assert "gpu-ids" in run(["krylovd", "--ranks", 2, "--device", "cpu", "--gpu-ids", 0], status=2).stderr


def test_two_launchers_are_refused():
    assert "start krylovd without one" in run([*mpirun(1), "krylovd", "--ranks", 2], status=2).stderr


def test_another_mpis_launcher_is_pointed_out(start_daemon):
    daemon = start_daemon(env={"OMPI_COMM_WORLD_SIZE" if is_hydra() else "PMI_SIZE": "4"})
    assert "4 processes is a daemon of its own" in daemon.log()


def test_an_mpi_without_threads_is_refused(tmp_path):
    library = build("mpicc", HERE / "single_threaded_mpi.c", tmp_path, "krylovd-mpi", ["-shared", "-fPIC"])
    done = run(["krylovd", "--listen", "127.0.0.1:0"], env={"LD_PRELOAD": str(library)}, status=1)
    assert "does not grant MPI_THREAD_FUNNELED" in done.stderr
