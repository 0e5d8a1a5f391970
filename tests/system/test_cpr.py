"""CPR: the operator that NumPy builds from its definition, and OPM Flow's iteration counts."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from systems import diffusion, relative_residual
from textbook import assert_applies, diagonal_blocks, incomplete_lu

import krylovd

FLOW_RUNS = {}
for row in reference.table("REFERENCE.tsv"):
    if row["method"] == "bcgs+cpr_quasiimpes":
        FLOW_RUNS.setdefault(row["system"], {})[float(row["rtol"])] = int(row["iterations"])


def flow(rng, sides, size, pressure):
    """Every equation of a cell has a share of one flux, which the pressure drives, and stores the other unknowns."""
    fluxes = diffusion(rng, sides, 100)
    shares = np.outer(rng.uniform(0.2, 1, size), np.eye(size)[pressure])
    storage = [rng.uniform(-0.3, 0.3, (size, size)) + np.eye(size) for _ in range(fluxes.shape[0])]
    for block in storage:
        block[:] -= block.mean(axis=0) * rng.uniform(0.98, 1)
        block[:, pressure] = 1e-4
    upwind = np.diag(np.arange(size) != pressure) - (np.arange(size) != pressure) / size
    drift = sp.eye(fluxes.shape[0]) - sp.eye(fluxes.shape[0], k=-1).multiply(fluxes != 0)
    matrix = sp.kron(fluxes, shares) + sp.kron(drift, 0.5 * upwind) + sp.block_diag(storage)
    return matrix.tobsr((size, size))


def cpr_operator(dense, size, pressure, second_stage, transposed):
    """The M whose inverse is CPR with an exact pressure solve. The transposed one is returned transposed."""
    cells = len(dense) // size
    selector = np.kron(np.eye(cells), np.eye(size)[:, [pressure]])
    weights = np.linalg.solve(diagonal_blocks(dense, range(0, len(dense) + 1, size)).T, selector)
    first = selector @ np.linalg.solve(weights.T @ dense @ selector, weights.T)
    second = np.linalg.inv(second_stage)
    return np.linalg.inv(first + second - (first @ dense @ second if transposed else second @ dense @ first))


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("size", [2, 3, 4, 5, 6])
def test_it_is_the_textbooks_operator(client, ranks, size):
    rng = np.random.default_rng(size)
    pressure = int(rng.integers(size))
    matrix = flow(rng, (4, 4, 3), size, pressure)
    dense = matrix.toarray()
    stages = {"vpbjacobi": diagonal_blocks(dense, range(0, len(dense) + 1, size))}
    if ranks == 1:
        stages |= {"bilu0": incomplete_lu(dense, size, False), "dilu": incomplete_lu(dense, size, True)}
    with client.matrix(matrix) as resident:
        for name, stage in stages.items():
            for transposed in (False, True):
                expected = cpr_operator(dense, size, pressure, stage, transposed)
                result = assert_applies(
                    resident, expected, rng, 1e-5, [transposed], pc="cpr", cpr__second_stage=name, pc__precision="fp64"
                )
                assert result.cpr_pressure_index == pressure


@pytest.mark.ranks(2)
def test_a_given_pressure_index_is_taken(client):
    matrix = flow(np.random.default_rng(0), (12, 12, 6), 3, 2)
    b = np.ones(matrix.shape[0])
    with client.matrix(matrix, pc="cpr", method="bicgstab") as resident:
        right, wrong = (resident.solve(b, cpr__pressure_index=index) for index in (2, 0))
        with pytest.raises(krylovd.InputError, match="is 3, but a block's unknowns run from 0 to 2"):
            resident.solve(b, cpr__pressure_index=3)
    assert (right.cpr_pressure_index, wrong.cpr_pressure_index) == (2, 0)
    assert right.converged
    assert right.iterations < wrong.iterations


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    ("matrix", "message"),
    [(sp.eye(4, format="csr") * 1j, "needs a real matrix"), (sp.eye(18).tobsr((9, 9)), "blocks of up to 8")],
)
def test_what_it_cannot_take(client, matrix, message):
    with pytest.raises(krylovd.InputError, match=message):
        client.solve(matrix, np.ones(matrix.shape[0], matrix.dtype), pc="cpr")


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("transpose", [False, True])
def test_wells_under_rate_control(client, transpose):
    """A holds each perforation's inflow, as if its well's pressure were fixed. The wells' term frees that pressure."""
    rng = np.random.default_rng(1)
    sides, size, pressure = (8, 20, 20), 3, 1
    matrix = flow(rng, sides, size, pressure)
    inflow, term, wells = sp.csr_matrix(matrix.shape), sp.csr_matrix(matrix.shape), []
    for number, column in enumerate(rng.choice(400, 6, replace=False)):
        cells = 8 * column + np.arange(8)
        spread = sp.kron(sp.eye(3200, format="csr")[cells], sp.eye(size))
        rates = np.tile([5.0, 3, 2], 8)[None]
        reads = np.tile(np.eye(size)[pressure], 8)[None]
        inflow += spread.T @ sp.csr_matrix(np.kron(np.eye(8), rates[:, :size].T @ reads[:, :size])) @ spread
        if number:
            wells.append(krylovd.Well(cells, rates, reads, [[8.0]]))
            term += spread.T @ sp.csr_matrix(rates.T @ reads / 8) @ spread
    operator = matrix + inflow - term
    b = rng.standard_normal(matrix.shape[0])
    with client.matrix((matrix + inflow).tobsr((size, size)), method="bicgstab", transpose=transpose) as resident:
        alone = resident.solve(b, pc="cpr")
        resident.set_wells(wells)
        result, by_ilu = (resident.solve(b, pc=pc) for pc in ("cpr", "bilu0"))
    assert relative_residual(operator.T if transpose else operator, result.x, b) < 1.01e-8
    assert result.iterations <= alone.iterations + len(wells)
    assert 2 * result.iterations < by_ilu.iterations


@pytest.mark.ranks(4)
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.heavy] * ("reek" in name)) for name in FLOW_RUNS or ["absent"]],
)
def test_it_keeps_up_with_flow(client, matrices, name):
    matrix, b = reference.load(name)
    system = reference.SYSTEMS[name]
    counts = {}
    for ranks in (1, 4):
        with client.matrix(matrix, block_size=int(system["block_size"]), ranks=ranks) as resident:
            for rtol in FLOW_RUNS[name]:
                result = resident.solve(b, method="bicgstab", pc="cpr", rtol=rtol)
                assert relative_residual(matrix, result.x, b) < 1.01 * rtol
                assert (result.ranks, result.cpr_pressure_index) == (ranks, int(system["pressure_index"]))
                counts[ranks, rtol] = result.iterations
    for rtol, flows in FLOW_RUNS[name].items():
        assert counts[1, rtol] <= 1.5 * flows + 2, counts
        assert counts[4, rtol] <= 1.3 * counts[1, rtol] + 1, counts


@pytest.mark.ranks(1, 2)
def test_auto_keeps_the_cycle_and_refreshes_the_second_stage(client):
    """The other unknowns' columns change, which leaves the pressure system as it is for the old weights."""
    rng = np.random.default_rng(5)
    old = flow(rng, (10, 10, 8), 3, 0)
    new = (old @ sp.diags(np.where(np.arange(old.shape[0]) % 3, rng.uniform(0.1, 10, old.shape[0]), 1))).tocsr()
    b = rng.standard_normal(old.shape[0])
    with client.matrix(old, pc="cpr", method="gmres", cpr__pressure_index=0) as resident:
        fresh = resident.solve(b)
        resident.update(new)
        refreshed = resident.solve(b, pc__update="auto")
        assert relative_residual(new, refreshed.x, b) < 1e-8
        assert abs(refreshed.iterations - fresh.iterations) <= 1
        assert refreshed.pc_stale and not refreshed.pc_reused
        assert resident.solve(b, pc__update="auto").pc_reused
        resident.update(old)
        assert not resident.solve(b, pc__update="keep", max_iter=2 * fresh.iterations, check=False).converged


@pytest.mark.ranks(1)
def test_auto_tries_a_refresh_ever_less_often_while_it_loses(client):
    rng = np.random.default_rng(6)
    matrices = [flow(rng, (10, 10, 8), 3, 0) for _ in range(12)]
    b = rng.standard_normal(matrices[0].shape[0])
    with client.matrix(matrices[0], pc="cpr", method="gmres", pc__update="auto") as resident:
        tried = []
        for step, matrix in enumerate(matrices):
            resident.update(matrix)
            result = resident.solve(b)
            if result.pc_stale or any("rebuilt after" in note for note in result.notes):
                tried.append(step)
    assert tried == [1, 4]
