"""What `auto` chooses, how it changes course, and what it leaves alone."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from harness import has_mumps
from systems import B, T, X, assert_solution, assert_still_serves, poisson, relative_residual

import krylovd

pytestmark = pytest.mark.ranks(1, 3)

SQUARE_SYSTEMS = [
    pytest.param(name, marks=[pytest.mark.heavy] * (int(system["rows"]) > 4000))
    for name, system in reference.SYSTEMS.items()
    if system["rows"] == system["cols"]
]


def steps(result):
    return [note for note in result.notes if note.startswith("auto: ")]


def last_resort():
    return "direct" if has_mumps() else "lu"


def assert_solved(result, matrix, b):
    assert result.converged, (result.reason, result.notes)
    assert relative_residual(matrix, result.x, b) <= 1.001e-8


def shuffled(rows, seed=0):
    """Well conditioned, but with its large entries anywhere except on the diagonal."""
    rng = np.random.default_rng(seed)
    matrix = sp.diags([rng.uniform(-1, 1, rows - 1), rng.uniform(4, 5, rows)], [1, 0], format="csr")
    return matrix[np.roll(np.arange(rows), rows // 2 - 1)]


def waves(side):
    """So indefinite that ILU can be built, and is of no use."""
    return sp.csr_matrix(poisson(side, side) - 3.3 * sp.eye(side**2))


@pytest.mark.ranks(1, 2, 3, 4)
@pytest.mark.usefixtures("matrices")
@pytest.mark.parametrize("name", SQUARE_SYSTEMS)
def test_every_real_system_is_solved_without_options(client, name):
    matrix, b = reference.load(name)
    assert_solved(client.solve(matrix, b, block_size=int(reference.SYSTEMS[name]["block_size"])), matrix, b)


def upwind(side, speed):
    line = sp.diags([-1.0 - speed, 2.0 + speed, -1.0], [-1, 0, 1], shape=(side, side))
    return sp.kronsum(line, line, format="csr")


def two_phases(side, storage=0):
    fluxes = sp.kron(poisson(side, side) + storage * sp.eye(side**2), [[1, 0], [0.5, 0]])
    return sp.bsr_matrix(fluxes + sp.kron(sp.eye(side**2), [[0, 0.3], [0, -1]]), blocksize=(2, 2))


def network(nodes):
    ends = np.random.default_rng(0).integers(nodes, size=(2, 5 * nodes))
    links = sp.csr_matrix((np.ones(ends.size), (ends.ravel(), ends[::-1].ravel())))
    return sp.csr_matrix(sp.diags(1e-3 + links @ np.ones(nodes)) - links)


FIRST_CHOICES = {
    "random graph": (lambda: network(6000), {}, "cg", "bilu0"),
    "diffusion in a box": (lambda: poisson(18, 18, 18), {}, "cg", "amg"),
    "diffusion": (lambda: poisson(75, 75), {}, "cg", "amg"),
    "negative": (lambda: -poisson(75, 75), {}, "cg", "amg"),
    "negative, with rows of the identity": (
        lambda: sp.block_diag([-poisson(75, 75), sp.eye(600)]),
        {},
        "bicgstab",
        "amg",
    ),
    "small": (lambda: poisson(20, 20), {}, "bicgstab", "bilu0"),
    "dominant": (lambda: poisson(75, 75) + sp.eye(75**2), {}, "cg", "bilu0"),
    "mass": (lambda: abs(poisson(75, 75)) + 2 * sp.eye(75**2), {}, "cg", "bilu0"),
    "diagonal": (lambda: sp.diags(np.arange(1.0, 6000), format="csr"), {}, "cg", "bilu0"),
    "drift": (lambda: upwind(75, 0.3), {}, "bicgstab", "amg"),
    "convection": (lambda: upwind(75, 30), {}, "bicgstab", "bilu0"),
    "flow": (lambda: two_phases(55), {}, "bicgstab", "cpr"),
    "flow transposed": (lambda: two_phases(55), {"transpose": True}, "bicgstab", "cpr"),
    "flow in short steps": (lambda: two_phases(55, storage=1), {}, "bicgstab", "bilu0"),
    "named method": (lambda: poisson(75, 75), {"method": "gmres"}, "gmres", "amg"),
    "ilu option": (lambda: poisson(75, 75), {"ilu__relaxation": 0.9}, "bicgstab", "bilu0"),
    "ilu option in cpr": (lambda: two_phases(55), {"ilu__overlap": 1}, "bicgstab", "cpr"),
    "amg option": (lambda: poisson(20, 20), {"amg__sweeps": 1}, "cg", "amg"),
    "cpr option": (lambda: two_phases(10), {"cpr__pressure_index": 0}, "bicgstab", "cpr"),
}


@pytest.mark.parametrize("name", FIRST_CHOICES)
def test_first_choice(client, name):
    make, options, method, pc = FIRST_CHOICES[name]
    matrix = make()
    b = np.random.default_rng(0).normal(size=matrix.shape[0])
    result = client.solve(matrix, b, partition="rows", **options)
    assert_solved(result, matrix.T if "transpose" in options else matrix, b)
    assert (result.method, result.pc, steps(result)) == (method, pc, [])


@pytest.mark.parametrize("scale", [1, 1e-20])
def test_one_unsymmetric_entry_rules_out_cg(client, scale):
    """In any row, also where it couples two ranks, and beside a penalty that dwarfs it."""
    rows = 150**2
    symmetric = poisson(150, 150) + sp.csr_matrix(([1e30], ([0], [0])), (rows, rows))
    for row, change, method in [(0, 0, "cg"), (rows // 3, 0.01, "bicgstab"), (rows - 777, 0.01, "bicgstab")]:
        matrix = scale * (symmetric + sp.csr_matrix(([change], ([row], [abs(row - 150)])), (rows, rows)))
        result = client.solve(matrix, np.ones(rows), partition="rows", max_iter=1, check=False)
        assert (result.method, result.pc) == (method, "amg")


def whirl(side, speed):
    """Upwinded flow round the centre of a square, which no numbering follows."""
    x, y = (np.indices((side, side)).reshape(2, -1) + 0.5) / side - 0.5
    one, back = sp.eye(side), sp.eye(side) - sp.eye(side, k=-1)
    matrix = poisson(side, side)
    for velocity, difference in ((speed * y, sp.kron(back, one)), (-speed * x, sp.kron(one, back))):
        matrix += sp.diags(velocity.clip(min=0)) @ difference - sp.diags(velocity.clip(max=0)) @ difference.T
    return sp.csr_matrix(matrix)


@pytest.mark.ranks(1, 2)
def test_ilu_gives_way_to_multigrid_on_convection(client):
    layers = poisson(6) - sp.diags([1.0, 0, 0, 0, 0, 1])  # they make the factors costly
    matrix = sp.kronsum(whirl(130, 30), layers, format="csr")
    b = np.ones(matrix.shape[0])
    with client.matrix(matrix, partition="rows") as resident:
        first, second = resident.solve(b), resident.solve(b)
    assert_solved(first, matrix, b)
    assert (first.pc, second.pc, len(steps(first)), steps(second)) == ("amg", "amg", 1, [])
    assert first.iterations < 100


@pytest.mark.ranks(1)
@pytest.mark.usefixtures("with_mumps")
def test_cheap_factors_spare_multigrid_its_set_up(client, device):
    """On a GPU, multigrid is the cheaper of the two."""
    matrix, b = whirl(150, 30), np.ones(150**2)
    result = client.solve(matrix, b)
    assert_solved(result, matrix, b)
    assert (result.pc, len(steps(result))) == ("amg" if device == "gpu" else "direct", 1)


def test_a_remembered_step_gives_way_when_the_values_change_their_kind(client):
    matrices, b = [poisson(75, 75), upwind(75, 30)], np.ones(75**2)
    with client.matrix(matrices[0], partition="rows") as resident:
        assert resident.solve(b).method == "cg"
        resident.update(matrices[1])
        changed, again = resident.solve(b), resident.solve(b)
    assert_solved(changed, matrices[1], b)
    assert "method=cg pc=amg" in steps(changed)[0]
    assert (again.method, again.pc, again.pc_reused, steps(again)) == ("bicgstab", "bilu0", True, [])


def test_lu_solves_with_wells_a_null_space_or_another_matrix(client):
    matrix, b, well = shuffled(90), np.arange(90.0), krylovd.Well([0, 89], [[1, 1]], [[1, 2]], [[1]])
    ends = sp.csr_matrix(([1.0, 2, 1, 2], ([0, 0, 89, 89], [0, 89, 0, 89])))
    with client.matrix(matrix) as resident, client.matrix(matrix + shuffled(90, seed=1)) as source:
        from_source = resident.solve(b, preconditioner_source=source)
        assert_solved(from_source, matrix, b)
        assert from_source.pc == last_resort() and from_source.iterations > 1
        resident.set_wells([well])
        assert_solved(resident.solve(b), matrix - ends, b)
    with client.matrix(sp.csr_matrix([[1.0, -1, 0], [-1, 2, -1], [0, -1, 1]]), method="lu") as resident:
        resident.set_null_space(constants=True)
        assert_solution(resident.solve([-1, 0, 1]), [-1, 0, 1])


@pytest.mark.parametrize("scale", [1, 2 - 1j], ids=["real", "complex"])
@pytest.mark.parametrize("block_size", [1, 3])
def test_zero_pivots_end_in_a_factorisation_which_is_remembered(client, block_size, scale):
    matrix, b = scale * shuffled(90), np.random.default_rng(0).normal(size=(90, 2))
    with client.matrix(matrix, block_size=block_size, ilu__relaxation=0.9) as resident:  # so that ILU comes first
        for transpose, solved in [(False, matrix), (True, matrix.T)]:
            first = resident.solve(b, transpose=transpose)
            assert_solved(first, solved, b)
            step = steps(first)[0]
            assert "pc=bilu0 could not be set up" in step and "pivot" in step and first.pc == last_resort()
        with pytest.raises(krylovd.PreconditionerError):
            resident.solve(b, method="gmres", pc="bilu0", transpose=True)
        resident.update(2 * matrix)
        later = resident.solve(b)
        assert_solved(later, 2 * matrix, b)
        assert (later.method, later.pc, steps(later), later.analyses) == ("lu", first.pc, [], first.analyses + 1)


def test_slow_progress_is_left_and_all_steps_share_one_count(client):
    matrix, b = waves(30), np.random.default_rng(0).normal(size=900)
    with client.matrix(matrix, history=True, ilu__relaxation=0.9) as resident:  # so that ILU comes first
        cut_short = resident.solve(b, max_iter=3, check=False)
        assert (cut_short.reason, cut_short.iterations, cut_short.pc) == ("max_iterations", 3, "bilu0")
        assert "raise max_iter" in cut_short.notes[0]
        result = resident.solve(b)
    assert_solved(result, matrix, b)
    assert result.method == "lu" and "method=bicgstab pc=bilu0" in steps(result)[0]
    assert 1 < result.iterations == len(result.columns[0].history) - 1 < 400


def test_a_named_method_or_preconditioner_stays(client):
    matrix, b = shuffled(90), np.arange(90.0)
    with client.matrix(matrix) as resident:
        for method in ("bicgstab", "gmres"):
            result = resident.solve(b, method=method)
            assert_solved(result, matrix, b)
            assert (result.method, result.pc) == (method, last_resort())
        with pytest.raises(krylovd.PreconditionerError, match=r"^jacobi: .* row \d [^,]*$"):
            resident.solve(b, pc="jacobi")
        with pytest.raises(krylovd.InputError, match="method=lu takes no pc=jacobi"):
            resident.solve(b, method="lu", pc="jacobi")

    # On a skew-symmetric matrix, BiCGStab's first division is by zero.
    skew = sp.kron(sp.diags([1.0, 2, 3]), [[0, 1], [-1, 0]], format="csr")
    with client.matrix(skew, pc="none") as resident:
        result = resident.solve(np.ones(6))
        assert_solved(result, skew, np.ones(6))
        assert (result.method, result.pc) == ("gmres", "none") and "breakdown" in steps(result)[0]
        named = resident.solve(np.ones(6), method="bicgstab", check=False)
        assert (named.reason, named.method, steps(named)) == ("breakdown", "bicgstab", [])


def test_cg_is_for_symmetric_matrices_until_they_prove_otherwise(client):
    grid, b = poisson(12, 12), np.random.default_rng(0).normal(size=144)
    hermitian = grid + 0.1j * (sp.triu(grid, 1) - sp.tril(grid, -1)) + sp.eye(144)
    for matrix, method in [(grid, "cg"), (-grid, "cg"), (hermitian, "cg"), (grid + 0.1 * sp.triu(grid), "bicgstab")]:
        result = client.solve(matrix, b, pc="jacobi")
        assert_solved(result, matrix, b)
        assert (result.method, steps(result)) == (method, [])
    indefinite = grid - 0.4 * sp.eye(144)
    result = client.solve(indefinite, b, pc="jacobi")
    assert_solved(result, indefinite, b)
    assert "method=cg pc=jacobi ended with indefinite" in steps(result)[0]


def test_a_kept_preconditioner_is_not_replaced(client):
    easy, hard, b = poisson(30, 30), waves(30), np.ones(900)
    with client.matrix(easy, pc__update="keep", max_iter=1500) as resident:
        resident.solve(b)
        resident.update(hard)
        kept = resident.solve(b, check=False)
        assert (kept.converged, kept.pc, kept.pc_stale) == (False, "bilu0", True)
        assert_solved(resident.solve(b, pc__update="auto"), hard, b)


def test_no_answer_gives_the_best_iterate_and_advice(client):
    path = poisson(60).tolil()
    path[0, 0] = path[-1, -1] = 1
    singular, b = path.tocsr(), np.random.default_rng(0).normal(size=60) + 1
    nearest = np.linalg.pinv(singular.toarray()) @ b
    for guess in (None, nearest):
        result = client.solve(singular + 1e-300 * sp.eye(60), b, guess=guess, pc="none", max_iter=5000, check=False)
        assert not result.converged and len(steps(result)) >= 3
        assert result.relative_residual == pytest.approx(relative_residual(singular, result.x, b), rel=1e-3)
        assert result.relative_residual <= (1 if guess is None else 1.000001 * relative_residual(singular, guess, b))
        assert any(f"reached a relative residual of {result.relative_residual:.1e}" in note for note in result.notes)
    assert_still_serves(client)


def test_a_tolerance_below_rounding_starts_no_fallback(client):
    result = client.solve(poisson(12, 12) / 3, np.random.default_rng(0).normal(size=144), rtol=1e-19, check=False)
    assert (result.converged, result.pc, steps(result)) == (False, "bilu0", [])
    assert "raise rtol" in result.notes[0] and result.relative_residual < 1e-14


@pytest.mark.ranks(1, 2, 3, 4)
def test_lu_by_name(client, ranks):
    for placement in ({}, {"row_ranges": [0] * ranks + [3]}, {"row_ranges": [0] + [3] * ranks}, {"block_size": 3}):
        result = client.solve(T, B, method="lu", **placement)
        assert_solution(result, X, rtol=1e-13)
        assert (result.method, result.iterations) == ("lu", 1)
    assert_solution(client.solve(sp.diags([2.0, 1.5, 8 / 3]), B, pc="lu"), [1, 2, 3])
    for rows in ([[1, 2, 0], [2, 4, 0], [0, 0, 1]], [[0.1, 0.3, 0], [0.7, 2.1, 1], [0.3, 0.9, 5]]):
        with pytest.raises(krylovd.PreconditionerError, match=r"singular.* column 1\b"):
            client.solve(sp.csr_matrix(rows, dtype=float), B, method="lu")
    with pytest.raises(krylovd.Error, match=r"at most \d+ rows .* has 50000"):
        client.solve(sp.eye(50_000), np.ones(50_000), method="lu", partition="rows")
    assert_still_serves(client)


@pytest.mark.ranks(2)
def test_a_declined_graph_partition_is_noted(client):
    assert "acted as partition=rows" in client.solve(T, B, partition="graph").notes[0]
    assert not client.solve(T, B).notes
    assert not client.solve(poisson(12, 12), np.ones(144), partition="graph").notes


@pytest.mark.ranks(1)
@pytest.mark.parametrize("options", [{"max_iter": 50}, {"max_iter": 200}, {"max_iter": 150, "method": "gmres"}])
def test_multigrid_leaves_ilu_its_share_of_max_iter(client, options):
    matrix = sp.csr_matrix(poisson(6000) - 0.01 * sp.eye(6000))  # looks like diffusion, but only ILU is exact
    b = matrix @ np.random.default_rng(0).random(6000)
    result = client.solve(matrix, b, **options)
    assert_solved(result, matrix, b)
    assert result.pc == "bilu0"
    assert "pc=amg was too slow" in steps(result)[-1]


@pytest.mark.ranks(1)
def test_naming_what_auto_chose_keeps_the_factors(client):
    with client.matrix(poisson(20, 20)) as matrix:
        results = [matrix.solve(np.ones(400), **options) for options in ({}, {"pc": "bilu0"}, {"method": "cg"}, {})]
    assert [result.pc_reused for result in results] == [False, True, True, True]


@pytest.mark.ranks(1)
def test_lu_of_a_separate_matrix_gets_its_time(client):
    matrix, b = poisson(100), np.ones(100)
    with client.matrix(matrix) as resident, client.matrix(sp.eye(100, format="csr")) as source:
        assert_solved(resident.solve(b, pc="lu", preconditioner_source=source), matrix, b)


def heat(anisotropy, mass):
    return sp.csr_matrix(sp.kronsum(anisotropy * poisson(90), poisson(90)) + mass * sp.eye(90**2))


@pytest.mark.parametrize("pc", ["auto", "amg"])
@pytest.mark.parametrize(
    ("old", "new"),
    [((1e3, 1e-4), (1, 1e-4)), ((1, 1e-4), (1e3, 1e-4)), ((1, 10), (1, 1e-4))],
    ids=["anisotropy ends", "anisotropy begins", "the time step grows"],
)
def test_no_choice_outlives_its_values(client, pc, old, new):
    b = np.random.default_rng(0).normal(size=90**2)
    fresh = client.solve(heat(*new), b, pc=pc, partition="rows")
    with client.matrix(heat(*old), pc=pc, partition="rows") as resident:
        resident.solve(b)
        for _ in range(2):
            resident.update(heat(*new))
            result = resident.solve(b)
        assert resident.solve(b).pc_reused
    assert_solved(result, heat(*new), b)
    assert result.pc == fresh.pc and result.iterations <= 2 * fresh.iterations
