"""The daemon's flags, its life and end, and how it treats its clients."""

import os
import re
import signal
import socket
import stat
import time

import psutil
import pytest
from harness import PATIENCE, ROOT, has_ended, is_hydra, mpirun, run, wait_until
from serving import ENDLESS, SLOW, SLOW_B, await_activity, client_process, endless_solve
from systems import B, T, X, assert_solution

import krylovd


def assert_serves(address):
    with krylovd.Client(address, connect_timeout=PATIENCE) as client:
        assert_solution(client.matrix(T, ranks="all").solve(B), X)


def test_help_and_version():
    assert run(["krylovd", "--version"]).stdout == f"krylovd {krylovd.library_version()}\n"
    assert "--listen ADDRESS" in run(["krylovd", "--help"]).stdout


def test_the_manual_lists_the_daemons_options():
    page = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert page[page.index("| Option |") :] == run(["krylovd", "--list-options"]).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--lisen x", "unknown argument '--lisen'"),
        ("serve", "unknown argument 'serve'"),
        ("--listen", "--listen needs a value"),
        ("--listen udp://127.0.0.1:1", "is not an address"),
        ("--listen 127.0.0.1:65536", "is not an address"),
        ("--listen ipc://" + "x" * 200, "longer than a socket's"),
        ("--device tpu", "auto, gpu or cpu"),
        ("--gpu-ids 0,,1", "--gpu-ids takes"),
        ("--gpu-ids -1", "--gpu-ids takes"),
        ("--gpu-start soon", "eager or lazy"),
        ("--gpu-aware-mpi yes", "auto, on or off"),
        ("--ranks 0", "from 1 to 4096"),
        ("--streams 17", "from 0 to 16"),
        ("--listen 127.0.0.1:0 --device cpu --gpu-ids 0", "gpu-ids"),
    ],
)
def test_bad_flags(arguments, cause):
    refusal = run(["krylovd", *arguments.split()], status=2)
    assert cause in refusal.stderr
    assert not refusal.stdout


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "127.example"])
def test_listening_beyond_loopback_needs_consent(host):
    # With --help the flags are checked, but nothing would be bound if the check let them through.
    assert "--trusted-network" in run(["krylovd", "--listen", f"tcp://{host}:0", "--help"], status=2).stderr
    run(["krylovd", "--listen", f"tcp://{host}:0", "--trusted-network", "--help"])


def test_gpu_without_a_gpu_is_an_error_on_every_rank():
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
    refusal = run([*mpirun(2), "krylovd", "--listen", "127.0.0.1:0", "--device", "gpu"], env=hidden, status=1)
    assert refusal.stderr.count("krylovd: device error: ") == 1


def test_several_addresses_and_a_private_socket(start_daemon, tmp_path):
    path = tmp_path / "s"
    daemon = start_daemon(listen="localhost:0", arguments=["--listen", f"ipc://{path}"])
    assert_serves(daemon.address)
    assert_serves(f"ipc://{path}")
    assert re.findall(r"listening on (\w+)", daemon.log()) == ["tcp", "ipc"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    listening = [each for each in daemon.process.connections("inet") if each.status == psutil.CONN_LISTEN]
    assert {each.laddr.ip for each in listening} <= {"127.0.0.1"}

    assert "another process listens" in run(["krylovd", "--listen", f"ipc://{path}"], status=2).stderr
    assert "already in use" in run(["krylovd", "--listen", daemon.address], status=2).stderr
    assert_serves(f"ipc://{path}")
    daemon.stop()
    assert not path.exists()


def test_only_an_abandoned_socket_is_replaced(start_daemon, tmp_path):
    path = tmp_path / "s"
    path.write_text("results")
    assert "not a socket" in run(["krylovd", "--listen", f"ipc://{path}"], status=2).stderr
    assert path.read_text() == "results"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(path))
    assert_serves(start_daemon(listen=f"ipc://{path}").address)


@pytest.mark.heavy
@pytest.mark.ranks(3)
def test_idle_ranks_sleep(daemon):
    assert_serves(daemon.address)
    ranks = daemon.rank_processes()
    before = [sum(rank.cpu_times()[:2]) for rank in ranks]
    time.sleep(2)
    assert max(sum(rank.cpu_times()[:2]) - used for rank, used in zip(ranks, before, strict=True)) < 0.03 * 2


@pytest.mark.ranks(2)
def test_status_and_queue_during_a_solve(daemon):
    with daemon.connect() as client:
        with endless_solve(daemon) as solve, daemon.connect(timeout=0.2) as hasty:
            assert (client.status().activity, len(client.status().devices)) == ("solve", 2)
            with pytest.raises(krylovd.DeadlineError, match=r"timeout of 0\.2 s"):
                hasty.matrix(T)
            assert client.status().queued_requests == 0
        assert isinstance(solve.exception(), krylovd.CancelledError)
        await_activity(client, "idle")
        assert client.status().matrices == 0


@pytest.mark.ranks(1, 3)
def test_a_timeout_stops_the_solve(daemon):
    with daemon.connect(timeout=2) as client:
        slow = client.matrix(SLOW, ranks="all", partition="rows", **ENDLESS)
        seen = []
        client.set_progress(seen.append)
        with pytest.raises(krylovd.DeadlineError):
            slow.solve(SLOW_B)
        assert seen[-1].phase == "solve"
        assert seen[-1].iteration > seen[0].iteration
        await_activity(client, "idle")
        assert slow.solve(SLOW_B, max_iter=3, check=False).reason == "max_iterations"


@pytest.mark.ranks(2)
def test_a_killed_client_leaves_nothing(daemon):
    script = "a = krylovd.Client(sys.argv[1]).matrix(SLOW, ranks='all', **ENDLESS); print(); a.solve(SLOW_B)"
    with daemon.connect() as client:
        assert_serves(daemon.address)
        await_activity(client, "idle")
        before = client.status()
        with client_process(script, daemon.address):
            await_activity(client, "solve")
            assert client.status().matrices == before.matrices + 1
        wait_until(lambda: client.status().matrices == before.matrices, "the matrix to be released", 20)
        await_activity(client, "idle")
        assert client.status().device_bytes == before.device_bytes


@pytest.mark.ranks(1)
def test_a_suspended_client_keeps_its_matrix(daemon):
    script = (
        "a = krylovd.Client(sys.argv[1], silence_timeout=1).matrix(T); print(); input(); assert_solution(a.solve(B), X)"
    )
    with client_process(script, daemon.address) as process:
        process.send_signal(signal.SIGSTOP)
        assert_serves(daemon.address)
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        process.communicate(b"\n", PATIENCE)
        assert process.returncode == 0


@pytest.mark.parametrize("how", ["request", "signal", "mpirun"])
def test_clean_stop_during_a_solve(start_daemon, how):
    daemon = start_daemon(2)
    with endless_solve(daemon) as solve:
        if how == "request":
            daemon.stop()
        elif how == "signal":
            for rank in daemon.rank_processes()[::-1]:
                rank.send_signal(signal.SIGUSR1)
        else:
            daemon.process.send_signal(signal.SIGUSR1)
            time.sleep(1)
            if daemon.running() and "Forwarding signal" not in daemon.log() and not is_hydra():
                daemon.kill()
                pytest.skip("this host's mpirun does not forward SIGUSR1")
        with pytest.raises(krylovd.LostError, match="is stopping"):
            solve.result(PATIENCE)
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_rank_ends_the_call(start_daemon, victim):
    daemon = start_daemon(2)
    with endless_solve(daemon, silence_timeout=PATIENCE) as solve:
        daemon.rank_processes()[victim].kill()
        with pytest.raises(krylovd.LostError, match="died"):
            solve.result(PATIENCE / 4)


def test_a_restarted_daemon_is_not_mistaken_for_the_old_one(start_daemon):
    old = start_daemon()
    with old.connect() as client:
        matrix = client.matrix(T)
        old.kill()
        with start_daemon(listen=old.address).connect() as other, other.matrix(2 * T):
            for _ in range(2):
                with pytest.raises(krylovd.LostError, match="restarted"):
                    matrix.solve(B)


def test_a_frozen_daemon_ends_the_call(start_daemon):
    daemon = start_daemon()
    with daemon.connect(silence_timeout=1) as client, daemon.connect(timeout=0.5) as hasty:
        matrix, other = client.matrix(T), hasty.matrix(T)
        daemon.process.suspend()
        with pytest.raises(krylovd.LostError, match="has not answered for 1 s"):
            matrix.solve(B)
        with pytest.raises(krylovd.DeadlineError):
            other.update(2 * T.data)
        daemon.process.resume()
        with pytest.raises(krylovd.InputError, match="unknown whether the matrix's last update took effect"):
            other.solve(B)
        other.update(4 * T.data)
        assert_solution(other.solve(B), X / 4)


def test_nobody_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(krylovd.UnreachableError, match=f"{address} answered within 0.2 s"):
            krylovd.Client(address, connect_timeout=0.2)


def test_a_private_daemon_is_quiet_and_ends_with_its_client(capfd, monkeypatch, device):
    for name in [name for name in os.environ if name.startswith("OMPI_ALLOW") or "_rmaps_" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KRYLOVD_SERVER", "not an address")
    others = set(psutil.Process().children(recursive=True))
    with krylovd.Client(ranks=3, device=device) as client:
        started = set(psutil.Process().children(recursive=True)) - others
        result = client.matrix(T, ranks="all").solve(B)
    assert_solution(result, X)
    assert (result.ranks, result.device, len(started)) == (3, device, 4 + is_hydra())  # Hydra has a proxy
    assert all(map(has_ended, started))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("count", [1, 2])
def test_a_private_daemon_ends_when_its_client_is_killed(count):
    script = """a = krylovd.Client(ranks=sys.argv[1]).matrix(SLOW, ranks='all', **ENDLESS)
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print(); a.solve(SLOW_B)"""
    with client_process(script, count) as process:
        family = psutil.Process(process.pid).children(recursive=True)
        ranks = [each for each in family if each.name() == "krylovd"]
        assert len(ranks) == count
        process.kill()
        wait_until(lambda: all(map(has_ended, ranks)), "the daemon to end", 20)


@pytest.mark.parametrize("count", [1, 2])
def test_a_private_daemon_tells_why_it_did_not_start(count, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    with pytest.raises(krylovd.DeviceError, match=r"did not start: .*GPU"):
        krylovd.Client(ranks=count, device="gpu")


@pytest.mark.parametrize(
    ("script", "cause"),
    [(None, "No such file"), ("echo no licence >&2", "ended before it was ready: no licence"), ("sleep 60", "1 s")],
)
def test_a_private_daemon_that_is_none(script, cause, monkeypatch, tmp_path):
    program = tmp_path / "a daemon"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
    monkeypatch.setenv("KRYLOVD_DAEMON", str(program))
    with pytest.raises(krylovd.UnreachableError, match=cause):
        krylovd.Client(connect_timeout=1)


@pytest.mark.gpu
@pytest.mark.ranks(1, 2)
def test_a_chosen_gpu_starts_with_its_first_matrix(start_daemon, ranks):
    daemon = start_daemon(ranks, arguments=["--gpu-ids", "0", "--gpu-start", "lazy"])
    with daemon.connect() as client:
        assert [(each.kind, each.gpu_id) for each in client.status().devices] == [("gpu", 0)] * ranks
        result = client.matrix(T, ranks="all").solve(B)
    assert_solution(result, X)
    assert (result.device, result.ranks) == ("gpu", ranks)
    daemon.stop()


@pytest.mark.gpu
def test_a_gpu_that_is_not_there_is_named():
    done = run(["krylovd", "--listen", "127.0.0.1:0", "--gpu-ids", "63"], status=None)
    assert done.returncode
    assert "63" in done.stderr
