"""pc=fieldsplit against the block operators that NumPy builds, and on saddle points against SciPy's LU."""

import itertools

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from systems import B, T, X, assert_solution, poisson, random_ranges, relative_residual
from textbook import assert_applies

import krylovd

pytestmark = pytest.mark.ranks(1, 2, 3)
SPLIT = {"pc": "fieldsplit"}
EXACT = {**SPLIT, **{f"fieldsplit.{block}": "lu" for block in range(4)}}
FORMS = ("upper", "lower", "diagonal", "full")


def coupled(rng, rows, scale=1):
    dense = (rng.random((rows, rows)) < 0.12) * rng.uniform(-1, 1, (rows, rows))
    return sp.csr_matrix(scale * dense + np.diag(rng.uniform(2, 4, rows)) * (2 + scale) / 3)


def schur_operator(dense, second, form, schur):
    order = np.argsort(second, kind="stable")
    m = np.count_nonzero(~second)
    (a, b), (c, d) = (np.hsplit(half, [m]) for half in np.vsplit(dense[np.ix_(order, order)], [m]))
    product = c @ (b / a.diagonal()[:, None])
    s = d - {"product": product, "product-diagonal": np.diag(product.diagonal()), "block": 0}[schur]
    if form == "full":
        s = s + c @ np.linalg.solve(a, b)
    blocks = np.block([[a, b * (form in ("upper", "full"))], [c * (form in ("lower", "full")), s]])
    return blocks[np.ix_(*[np.argsort(order)] * 2)]


def stokes(n, pinned=True):
    """On a staggered grid. The matrix, b and which rows are pressures."""
    wall = poisson(n) + sp.diags(np.isin(np.arange(n), (0, n - 1)) * 1.0)
    slope, same = sp.diags([-1.0, 1], [0, 1], (n - 1, n)) / n, sp.identity(n)
    viscous = sp.block_diag([sp.kronsum(poisson(n - 1), wall), sp.kronsum(wall, poisson(n - 1))])
    gradient = sp.vstack([sp.kron(same, slope), sp.kron(slope, same)]).tocsc()[:, int(pinned) :]
    matrix = sp.bmat([[viscous, gradient], [gradient.T, None]], "csr")
    pressure = np.arange(matrix.shape[0]) >= viscous.shape[0]
    return matrix, np.sin(np.arange(len(pressure)) / n**1.5) * ~pressure, pressure


def darcy(n):
    slope, same = sp.diags([1.0, -1], [0, -1], (n + 1, n)), sp.identity(n)
    mass = sp.diags([1.0, 4, 1], [-1, 0, 1], (n + 1, n + 1)) / 6
    gradient = sp.vstack([sp.kron(same, slope), sp.kron(slope, same)])
    masses = sp.block_diag([sp.kron(same, mass), sp.kron(mass, same)])
    matrix = sp.bmat([[masses, gradient], [gradient.T, None]], "csr")
    pressure = np.arange(matrix.shape[0]) >= masses.shape[0]
    return matrix, 1.0 * pressure, pressure


def assert_close(x, right, *fields):
    for field in fields:
        assert abs(x - right)[field].max() < 1e-5 * abs(right[field]).max()


@pytest.mark.parametrize(("block_size", "scale"), [(1, 1), (3, 1), (1, 1 + 2j), (2, 1j)])
def test_each_form_is_the_block_factorisation(client, ranks, block_size, scale):
    rng = np.random.default_rng([ranks, block_size])
    matrix, second = coupled(rng, 60, scale), rng.random(60) < 0.3
    ranges = random_ranges(rng, 60 // block_size, block_size, ranks)
    cases = [*itertools.product(FORMS, ["product"]), ("upper", "product-diagonal"), ("lower", "block")]
    with client.matrix(matrix, block_size=block_size, row_ranges=ranges, fields=1 * second) as resident:
        for form, schur in cases:
            analyses = set()
            for _ in range(2):
                matrix.data *= rng.uniform(0.8, 1.2, matrix.nnz)
                resident.update(matrix)
                options = {**EXACT, "fieldsplit.form": form, "fieldsplit.schur": schur}
                expected = schur_operator(matrix.toarray(), second, form, schur)
                analyses.add(assert_applies(resident, expected, rng, sides=[False], **options).analyses)
            assert len(analyses) == 1
        expected = schur_operator(matrix.toarray().T, second, "upper", "product")
        assert_applies(resident, expected.T, rng, sides=[True], **EXACT, fieldsplit__schur="product")


def test_block_jacobi_and_gauss_seidel_on_a_graph_partition(client):
    rng = np.random.default_rng(0)
    order = rng.permutation(400)
    matrix = (poisson(20, 20) + sp.diags(rng.random(399), 1))[order][:, order]
    labels = rng.integers(6, size=400)
    with client.matrix(matrix, partition="graph") as resident:
        resident.set_fields(labels)
        for kind, keeps in [("additive", np.equal), ("multiplicative", np.greater_equal), ("auto", np.greater_equal)]:
            expected = matrix.toarray() * keeps(labels[:, None], labels)
            assert_applies(resident, expected, rng, sides=[False], **EXACT, fieldsplit__type=kind)
        expected = schur_operator(matrix.toarray(), labels == 5, "full", "product")
        options = {"fieldsplit.type": "schur", "fieldsplit.form": "full", "fieldsplit.schur": "product"}
        assert_applies(resident, expected, rng, sides=[False], **EXACT, **options)


def test_components_are_fields_and_a_schur_split_hands_the_others_down(client):
    rng = np.random.default_rng(0)
    matrix, component = coupled(rng, 60), np.arange(60) % 3
    dense, same = matrix.toarray(), component[:, None] == component
    nested = {"fieldsplit.type": "schur", "fieldsplit.schur": "block", "fieldsplit.0": "fieldsplit"}
    nested |= {"fieldsplit.0.fieldsplit.type": "additive", **{f"fieldsplit.0.fieldsplit.{k}": "lu" for k in (0, 1)}}
    for given in ({"block_size": 3}, {"fields": component}):
        with client.matrix(matrix, **given) as resident:
            assert_applies(resident, dense * same, rng, **EXACT, fieldsplit__type="additive")
            assert_applies(resident, dense * (same | (component == 2)), rng, sides=[False], **{**EXACT, **nested})


def test_the_client_may_give_the_schur_complement(client):
    matrix, b, pressure = stokes(6)
    dense = matrix.toarray()
    (a, gradient), (divergence, _) = (np.hsplit(half, [60]) for half in np.vsplit(dense, [60]))
    dense[60:, 60:] = -divergence @ np.linalg.solve(a, gradient)
    with client.matrix(matrix, fields=1 * pressure) as resident, client.matrix(sp.csr_matrix(dense)) as source:
        result = resident.solve(b + pressure, preconditioner_source=source, fieldsplit__schur="block", **EXACT)
    assert result.iterations == 2


@pytest.mark.parametrize(("system", "solvers"), [(stokes, ["amg", "jacobi"]), (darcy, ["bilu0", "amg"])])
def test_saddle_points_need_no_options_in_any_order_of_rows(client, system, solvers):
    matrix, b, pressure = system(24)
    right = sl.spsolve(matrix.tocsc(), b)
    for order in (np.roll(np.arange(len(b)), pressure.sum()), np.random.default_rng(0).permutation(len(b))):
        with client.matrix(matrix[order][:, order], **SPLIT) as resident:
            found = resident.solve(b[order], view=True)
            assert found.iterations < 70 and not found.notes
            assert all(f"fieldsplit.{k}: pc={pc}," in found.view for k, pc in enumerate(solvers))
            assert_close(found.x, right[order], pressure[order], ~pressure[order])
            resident.set_fields(1 - pressure[order])
            np.testing.assert_array_equal(resident.solve(b[order]).x, found.x)


def test_auto_splits_where_it_is_told_the_fields(client):
    matrix, b, pressure = stokes(12)
    with client.matrix(matrix) as resident:
        assert resident.solve(b).pc != "fieldsplit"
        assert resident.solve(b, fieldsplit__form="full").pc == "fieldsplit"
        resident.set_fields(1 * pressure)
        assert resident.solve(b).pc == "fieldsplit"


@pytest.mark.parametrize("sign", [1, -1])
def test_auto_splits_a_stabilised_saddle_point_by_the_signs_of_its_diagonal(client, sign):
    matrix, b, pressure = stokes(44, pinned=False)
    matrix = sign * (matrix - sp.block_diag([sp.csr_matrix((sum(~pressure),) * 2), poisson(44, 44) / 44**2 / 20]))
    result = client.solve(matrix, b)
    assert result.pc == "fieldsplit" and result.iterations < 50 and not result.notes
    assert_close(result.x, sl.spsolve(matrix.tocsc(), b), pressure, ~pressure)


def test_a_split_restarts_late_unless_told_otherwise(client):
    matrix, b, pressure = stokes(16)
    filled = matrix + 1e-30 * abs(matrix) ** 3  # rows as long as those of finite elements
    with client.matrix(filled, method="gmres", fieldsplit__0="jacobi", fields=1 * pressure, **SPLIT) as resident:
        results = [resident.solve(b, max_iter=45, check=False, restart=length) for length in (None, 45, 30)]
    default, unrestarted, short = (relative_residual(filled, result.x, b) for result in results)
    assert default == pytest.approx(unrestarted) and default < short / 2


@pytest.mark.usefixtures("with_mumps")
def test_poor_fields_leave_no_iterations_to_ilu(client):
    matrix, b, _ = stokes(24)
    result = client.solve(matrix, b, fields=np.arange(len(b)) % 3, max_iter=20)
    assert result.pc == "direct" and "pc=fieldsplit could not be set up" in result.notes[0]


@pytest.mark.heavy
@pytest.mark.ranks(2)
def test_auto_splits_a_saddle_point_that_is_costly_to_factor(client):
    slope = sp.diags([-1.0, 1], [0, 1], (23, 24))
    sides = [[24] * 3 for _ in range(3)]
    viscous, gradient = [], []
    for axis, shape in enumerate(sides):
        shape[axis] -= 1
        viscous.append(poisson(*shape))
        gradient.append(sp.kron(sp.identity(24 ** (2 - axis)), sp.kron(slope, sp.identity(24**axis))))
    gradient = sp.vstack(gradient).tocsc()[:, 1:]
    matrix = sp.bmat([[sp.block_diag(viscous), gradient], [gradient.T, None]], "csr")
    b = matrix @ np.sin(np.arange(matrix.shape[0]))
    result = client.solve(matrix, b)
    assert result.pc == "fieldsplit" and not result.notes and relative_residual(matrix, result.x, b) <= 1e-8


def test_an_enclosed_flow_keeps_its_pressure_small(client):
    matrix, b, pressure = stokes(20, pinned=False)
    right = np.r_[sl.spsolve(matrix[:-1, :-1].tocsc(), b[:-1]), 0]
    right[pressure] -= right[pressure].mean()
    x = client.solve(matrix, b, max_iter=100, **SPLIT).x
    assert abs(x[pressure].mean()) < 10 * abs(right[pressure]).max()
    x[pressure] -= x[pressure].mean()
    assert_close(x, right, pressure, ~pressure)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("ranges", [[0, 130, 260, 401], [0, 200, 400, 401]])
def test_ranks_may_lack_a_field(client, ranges):
    wave = np.sin(np.pi * np.arange(1, 21) / 21)
    mode = sp.csr_matrix(np.kron(wave, wave) / 400)
    membrane = poisson(20, 20) - 0.99 * 8 * np.sin(np.pi / 42) ** 2 * sp.identity(400)
    matrix, b = sp.bmat([[membrane, mode.T], [mode, None]], "csr"), np.r_[np.linspace(0, 0.1, 400), 0.1]
    x = client.solve(matrix, b, row_ranges=ranges, max_iter=100, **SPLIT).x
    assert_close(x, sl.spsolve(matrix.tocsc(), b), slice(400), slice(400, None))


def test_a_constraint_may_be_repeated_and_a_row_empty(client):
    held = sp.identity(400, format="csr")[[*range(20), 7]]
    matrix = sp.block_diag([sp.bmat([[poisson(20, 20), held.T], [held, None]]), sp.csr_matrix((3, 3))], "csr")
    b = np.r_[np.ones(400), np.zeros(24)]
    x = client.solve(matrix, b, max_iter=100, **SPLIT).x
    assert not x[421:].any() and abs(x[420]) < 10 * abs(x[400:420]).max()
    x[407] += x[420]
    assert_close(x[:420], sl.spsolve(matrix[:420, :420].tocsc(), b[:420]), slice(400), slice(400, None))


def test_the_fields_follow_the_zeros_of_new_values(client):
    plates, switch = sp.block_diag([poisson(10, 10), 3 * poisson(10, 10)], "coo"), np.arange(20)
    one, other, b = 20 + 5 * switch, 120 + 5 * switch, np.r_[np.zeros(20), np.ones(100), np.zeros(100)]
    row, column = np.r_[plates.row + 20, switch, switch, one, switch, other], np.r_[plates.col + 20, switch, one]
    column = np.r_[column, switch, other, switch]

    def system(closed):
        return sp.csr_matrix((np.r_[plates.data, 1 - closed, closed, closed, -closed, -closed], (row, column)))

    with client.matrix(system(0.0 * switch), max_iter=100, **SPLIT) as resident:
        for closed in (0 * switch, switch % 2, 1 - switch % 2, 1 + 0 * switch, 0 * switch):
            resident.update(matrix := system(1.0 * closed))
            result = resident.solve(b)
            assert_close(result.x, sl.spsolve(matrix.tocsc(), b), slice(None))
            assert any("only one field" in note for note in result.notes) == (not closed.any())


def test_a_block_may_have_a_method_and_a_split_may_be_a_child(client):
    matrix, b, _ = stokes(12)
    once = client.solve(matrix, b, **SPLIT)
    inner = client.solve(matrix, b, fieldsplit__0__method="cg", **SPLIT)
    local = client.solve(matrix, b, pc="schwarz", schwarz__local="fieldsplit", schwarz__overlap=30, method="gmres")
    assert inner.method == "fgmres" and inner.iterations < once.iterations
    assert max(relative_residual(matrix, each.x, b) for each in (inner, local)) <= 1e-8


def test_bad_labels_are_refused_and_change_nothing(client):
    faults = [
        ([0, 1], "2 field labels for 3 rows"),
        ([0, 2, 0], "field 1 is empty"),
        ([0, 0, 0], "field 1 is empty"),
        ([1, 2, 1], "field 0 is empty"),
        ([0, 1, -1], "row 2 is in field -1"),
        ([0, 1, np.nan], "row 2 has nan"),
    ]
    with client.matrix(T, fields=[0, 1, 0], **SPLIT) as resident:
        for labels, message in faults:
            with pytest.raises(krylovd.InputError, match=message):
                client.matrix(T, fields=labels)
            with pytest.raises(krylovd.InputError, match=message):
                resident.set_fields(labels)
            assert_solution(result := resident.solve(B), X)
            assert not result.notes
        resident.submit_fields(None).result()
        assert "only one field" in resident.solve(B).notes[0]


@pytest.mark.parametrize("pc", ["jacobi", "bilu0", "amg", "lu"])
def test_a_block_that_fails_names_the_clients_row(client, pc):
    options = {**SPLIT, "fieldsplit.type": "additive", "fieldsplit.1": pc, "method": "gmres"}
    matrix = sp.csr_matrix(([1.0, 1, 1, 1, 1, 0, 1], ([*range(6), 5], [*range(6), 3])))
    with client.matrix(matrix, fields=[0, 1] * 3, **options) as resident:
        with pytest.raises(krylovd.PreconditionerError, match=r"field 1: .*(row|column) 5 "):
            resident.solve(np.ones(6))
        matrix[5, 3], matrix[5, 5] = 0, 1
        resident.update(matrix)
        assert_solution(resident.solve(np.ones(6)), np.ones(6))


def test_a_kept_matrix_has_its_fields_after_a_restart(start_daemon, krylovctl, tmp_path):
    matrix, b = poisson(10, 10), np.ones((100, 1))
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix)
    scipy.io.mmwrite(tmp_path / "fields.mtx", (np.arange(100) >= 70)[:, None] * 1.0)
    (tmp_path / "short.txt").write_text("0\n1\n")
    daemon = start_daemon(2, arguments=["--state-dir", tmp_path / "state"])
    flags = [tmp_path / "a.mtx", "--server", daemon.address, "--pc", "fieldsplit", "--set", "ranks=2", "--fields"]
    assert "100 rows" in krylovctl("solve", *flags, tmp_path / "short.txt", status=2).stderr
    krylovctl("upload", *flags, tmp_path / "fields.mtx", "--name", "a")
    daemon.stop()
    with start_daemon(2, arguments=["--state-dir", tmp_path / "state"]).connect() as client:
        result = client.open("a").detach_solve(b, fieldsplit__0="lu", fieldsplit__1="lu").result()
        assert result.pc == "fieldsplit" and result.iterations > 1 and not result.notes
        assert ", 30 rows" in client.open("a").solve(b, view=True).view
