"""A stored job or matrix that crashes the daemon is given up; one that was merely killed with it is not."""

import signal
from pathlib import Path

import pytest
from harness import PATIENCE, is_hydra, require, run, wait_until
from serving import ENDLESS, SLOW, SLOW_B, with_own_mounts
from systems import B, T, X, assert_solution

import krylovd

pytestmark = pytest.mark.heavy  # a sanitizer would report each crash

NO_CORE = ["sh", "-c", 'ulimit -c 0 && exec "$@"', "sh"]


@pytest.fixture
def start(start_daemon, tmp_path):
    def start(ranks=None, wrapper=()):
        return start_daemon(ranks, arguments=["--state-dir", tmp_path], wrapper=[*wrapper, *NO_CORE])

    return start


def blamed(state):
    return [int(path.stem) for path in state.glob("*.crash-*")]


def submit_endless_and_innocent(daemon):
    with daemon.connect() as client:
        endless = client.keep("slow", SLOW, ranks="all", **ENDLESS).detach_solve(SLOW_B)
        return endless.id, client.open("t").detach_solve(B).id


def await_iterations(daemon, job):
    with daemon.connect() as client:
        wait_until(lambda: client.job(job).info().iterations > 0, "the job to run")


def end(daemon, number, rank=0):
    process = daemon.rank_processes()[rank]
    process.send_signal(number)
    if rank:
        wait_until(lambda: not process.is_running(), "the rank to die")
        daemon.kill()  # sooner than mpirun would
    assert daemon.process.wait(PATIENCE) != 0


def test_a_job_fails_after_three_crashes_and_never_for_kills(start, tmp_path):
    daemon = start(2)
    with daemon.connect() as client:
        client.keep("t", T)
    endless, innocent = submit_endless_and_innocent(daemon)
    await_iterations(daemon, endless)
    end(daemon, signal.SIGSEGV, rank=1)
    for number in [signal.SIGKILL] * 4 + [signal.SIGABRT, signal.SIGBUS]:
        daemon = start()
        await_iterations(daemon, endless)
        end(daemon, number)
    assert blamed(tmp_path) == 3 * [endless]

    for _ in range(2):  # the failure is stored like any other
        daemon = start()
        with daemon.connect() as client:
            with pytest.raises(krylovd.InternalError, match="crashed 3 times while it ran this job"):
                client.job(endless).result()
            assert_solution(client.job(innocent).result(), X)
        assert blamed(tmp_path) == []
        end(daemon, signal.SIGSEGV)  # while it is idle, which is nobody's fault
        assert blamed(tmp_path) == []


def test_a_kill_for_want_of_memory_counts(start, tmp_path):
    counters = tmp_path / "vmstat"
    counters.write_text("nr_free_pages 5\noom_kill 7\n")
    wrapper = with_own_mounts(f"mount --bind '{counters}' /proc/vmstat && mount -t tmpfs none /sys/fs/cgroup")
    daemon = start(wrapper=wrapper)
    with daemon.connect() as client:
        client.keep("t", T)
    endless, _ = submit_endless_and_innocent(daemon)
    for kills, crashes in (7, 0), (8, 1):
        await_iterations(daemon, endless)
        end(daemon, signal.SIGKILL)
        counters.write_text(f"nr_free_pages 5\noom_kill {kills}\n")
        daemon = start(wrapper=wrapper)
        assert blamed(tmp_path) == crashes * [endless]
    assert f"crashed 1 time while it ran job {endless}" in daemon.log()


def test_another_hosts_kills_for_want_of_memory_do_not_count(start, tmp_path):
    counters, boot = tmp_path / "vmstat", tmp_path / "boot"
    counters.write_text("oom_kill 1000000\n")
    boot.write_text("another\n")
    daemon = start()
    with daemon.connect() as client:
        client.keep("t", T)
    await_iterations(daemon, submit_endless_and_innocent(daemon)[0])
    end(daemon, signal.SIGKILL)
    (tmp_path / "lock").unlink()  # or the next daemon would wait for it to expire
    mounts = f"mount --bind '{counters}' /proc/vmstat && mount --bind '{boot}' /proc/sys/kernel/random/boot_id"
    start(wrapper=with_own_mounts(mounts))
    assert blamed(tmp_path) == []


def test_the_control_groups_count_of_kills_decides(start, tmp_path):
    counters, groups = tmp_path / "vmstat", tmp_path / "groups"
    own = [line[4:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::/")]
    events = groups / (own or pytest.skip("this host has no cgroup v2"))[0] / "memory.events"
    events.parent.mkdir(parents=True)
    for path in counters, events:
        path.write_text("oom_kill 0\n")
    wrapper = with_own_mounts(f"mount --bind '{counters}' /proc/vmstat && mount --bind '{groups}' /sys/fs/cgroup")
    daemon = start(wrapper=wrapper)
    with daemon.connect() as client:
        client.keep("t", T)
    endless, _ = submit_endless_and_innocent(daemon)
    for path, crashes in (counters, 0), (events, 1):
        await_iterations(daemon, endless)
        end(daemon, signal.SIGKILL)
        path.write_text("oom_kill 1\n")
        daemon = start(wrapper=wrapper)
        assert blamed(tmp_path) == crashes * [endless]


def test_a_matrix_that_crashes_its_loading(start, tmp_path):
    daemon = start(2)
    with daemon.connect() as client:
        client.keep("t", T, ranks="all")
        client.keep("other", T)
    endless, waiting = submit_endless_and_innocent(daemon)
    daemon.stop()
    (tmp_path / f"{endless}.job").unlink()
    (tmp_path / f"{waiting}.job").rename(tmp_path / "aside")

    daemon = start(2)
    daemon.rank_processes()[1].suspend()  # which holds the loading up
    with daemon.connect(timeout=0.2) as hasty, pytest.raises(krylovd.DeadlineError):
        hasty.open("t")
    wait_until(lambda: (tmp_path / "running").read_bytes()[0] == 1, "the loading to begin")
    daemon.rank_processes()[0].send_signal(signal.SIGSEGV)
    wait_until(lambda: blamed(tmp_path) == [1], "the note")
    daemon.kill()

    (tmp_path / "aside").rename(tmp_path / f"{waiting}.job")
    for name in "1.crash-a", "1.crash-b", "2.crash-a", "2.crash-b", "99.crash-a":
        (tmp_path / name).touch()
    with start().connect() as client:
        for use in client.job(waiting).result, lambda: client.open("t"):
            with pytest.raises(krylovd.InternalError, match="crashed 3 times while it loaded the kept matrix 't'"):
                use()
        assert_solution(client.open("other").solve(B), X)
        assert blamed(tmp_path) == [1, 1, 1]
        client.remove("t")
        assert blamed(tmp_path) == []


def test_a_crash_ends_the_rank_although_its_stack_cannot_be_printed(start_daemon, tmp_path):
    library = tmp_path / "stuck_backtrace.so"
    run([require("cc"), "-shared", "-fPIC", Path(__file__).with_name("stuck_backtrace.c"), "-o", library])
    daemon = start_daemon(wrapper=[*NO_CORE, "env", f"LD_PRELOAD={library}"])
    with daemon.connect() as client:
        assert_solution(client.matrix(T).solve(B), X)
    daemon.rank_processes()[0].send_signal(signal.SIGABRT)
    assert daemon.process.wait(PATIENCE) == -(signal.SIGABRT if is_hydra() else signal.SIGALRM)  # MPICH prints none
