"""The daemon under 32 clients."""

import json
import sys
from pathlib import Path

import crowd
import pytest
from harness import PATIENCE, run, wait_until
from keys import Keys

pytestmark = pytest.mark.heavy


def clear_away(keys):
    """A client that was killed may have had its matrix kept after all."""
    with keys.connect("admin") as admin:
        wait_until(lambda: (now := admin.status()).clients == 1 and now.activity == "idle", "the clients to be missed")
    for user in crowd.USERS:
        with keys.connect(user) as client:
            assert client.jobs() == []
            for matrix in client.matrices():
                client.remove(matrix.name)
    with keys.connect("admin") as admin:
        wait_until(lambda: admin.status().matrices == 0, "the matrices to go")
        wait_until(
            lambda: not any(each.host_bytes_held + each.gpu_bytes_held for each in admin.status().devices),
            "their memory",
        )


def test_ten_thousand_mixed_requests(start_daemon, tmp_path):
    keys = Keys(tmp_path)
    keys.admit(*crowd.USERS)
    daemon = start_daemon(2, arguments=[*keys.flags, "--state-dir", tmp_path / "state"])
    ranks = daemon.rank_processes()

    def serve(each):
        command = [sys.executable, "crowd.py", tmp_path, 32, each]
        counts = json.loads(
            run(command, cwd=Path(__file__).parent, timeout=4 * PATIENCE, env={"OPENBLAS_NUM_THREADS": "1"}).stdout
        )
        clear_away(keys)
        return counts

    def levels():
        return [(rank.num_fds(), rank.num_threads()) for rank in ranks]

    first = serve(113)
    before, memory = levels(), [rank.memory_info().rss for rank in ranks]
    second = serve(200)
    assert sum(first.values()) + sum(second.values()) >= 10_000
    assert set(second) == set(crowd.MIX)
    wait_until(
        lambda: all(now[0] <= then[0] and now[1] == then[1] for now, then in zip(levels(), before, strict=True)),
        "descriptors and threads to level off",
    )
    growth = [rank.memory_info().rss - then for rank, then in zip(ranks, memory, strict=True)]
    assert max(growth) < 40 << 20, growth  # malloc keeps up to 32 MiB for the next chunks
    assert sorted(path.suffix or path.name for path in (tmp_path / "state").iterdir()) == [".last", "lock", "running"]
    keys.stop(daemon)
