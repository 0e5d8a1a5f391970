"""Iterations through NCCL, against the same through MPI. The ranks share a card, and pass for hosts of their own."""

import numpy as np
import pytest
import scipy.sparse as sp
from harness import PATIENCE, Daemon
from systems import T, X, assert_solution, assert_still_serves, poisson, relative_residual
from test_cpr import flow
from test_wells import B_WITH_WELL, ENDS

import krylovd

pytestmark = pytest.mark.gpu
AS_HOSTS = ["sh", "-c", 'NCCL_HOSTID=host$$ exec "$@"', "sh"]
ON_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def start(folder, ranks, nccl):
    arguments = ["--nccl", nccl]
    try:
        return Daemon(folder, ranks, "gpu", arguments=arguments, env=ON_LOOPBACK, wrapper=AS_HOSTS)
    except AssertionError as error:
        if "--nccl on was asked for" not in str(error):
            raise
        pytest.skip("there is no NCCL")


@pytest.fixture(scope="module", params=[2, 3], ids="np{}".format)
def pair(request, tmp_path_factory):
    daemons = [start(tmp_path_factory.mktemp(nccl), request.param, nccl) for nccl in ("on", "off")]
    assert "iterations go through" in daemons[0].log() and "by MPI" in daemons[1].log()
    with daemons[0].connect() as through_nccl, daemons[1].connect() as through_mpi:
        yield through_nccl, through_mpi
    for daemon in daemons:
        daemon.stop()


def reservoir():
    return flow(np.random.default_rng(0), (8, 8, 5), 3, 1)


CASES = {
    "cg": (lambda: poisson(12, 12), {"method": "cg", "pc": "jacobi"}),
    "amg": (lambda: poisson(30, 30), {"method": "cg", "pc": "amg", "amg.rank_rows": 100}),
    "ilu with overlap": (reservoir, {"method": "bicgstab", "pc": "bilu0", "ilu.overlap": 1}),
    "cpr": (reservoir, {"method": "bicgstab", "pc": "cpr"}),
    "chebyshev": (lambda: poisson(12, 12), {"method": "cg", "pc": "chebyshev"}),
    "gmres": (lambda: poisson(12, 12), {"method": "gmres", "pc": "bilu0", "restart": 8}),
    "complex": (lambda: poisson(12, 12) + 1j * sp.identity(144), {"method": "bicgstab", "pc": "bilu0"}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_iterations_are_those_through_mpi(pair, name):
    make, options = CASES[name]
    matrix = make()
    b = matrix @ np.random.default_rng(1).standard_normal(matrix.shape[0])
    results = []
    for client in pair:
        with client.matrix(matrix, ranks="all", partition="rows", **options) as resident:
            resident.solve(b, max_iter=0, check=False)
            results.append(resident.solve(b))
    nccl, mpi = results
    assert nccl.iterations == mpi.iterations and relative_residual(matrix, nccl.x, b) < 1e-8
    assert not nccl.notes and nccl.synchronisations < mpi.synchronisations


def test_a_well_across_ranks(pair):
    with pair[0].matrix(T, ranks="all", partition="rows", method="bicgstab", pc="jacobi") as resident:
        resident.set_wells([ENDS])
        assert_solution(resident.solve(B_WITH_WELL), X)


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
def test_the_host_waits_once_in_five_iterations_at_most(pair, method):
    with pair[0].matrix(poisson(500), ranks="all", method=method, pc="jacobi", restart=60) as resident:
        resident.solve(np.ones(500), max_iter=0, check=False)
        none, result = (resident.solve(np.ones(500), max_iter=count, check=False) for count in (0, 120))
    assert result.iterations >= 5 * (result.synchronisations - none.synchronisations)


def endless(client):
    resident = client.matrix(poisson(100_000), ranks="all", method="cg", pc="none", max_iter=10**6)
    return resident.submit_solve(np.ones(100_000))


def test_a_cancellation_ends_the_solve_on_all_ranks(pair):
    request = endless(pair[0])
    assert not request.wait(0.5)
    request.cancel()
    assert_still_serves(pair[0])


def test_a_lost_rank_ends_the_solve(tmp_path):
    daemon = start(tmp_path, 2, "on")
    try:
        with daemon.connect() as client:
            client.matrix(poisson(100), ranks="all").solve(np.ones(100))
            request = endless(client)
            assert not request.wait(0.5)
            daemon.rank_processes()[1].kill()
            with pytest.raises(krylovd.Error):
                request.result()
        assert daemon.process.wait(PATIENCE) != 0
    finally:
        daemon.kill()
