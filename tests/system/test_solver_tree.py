"""Child solvers: their options, their operators against the textbook's, and the view of the tree."""

import re

import numpy as np
import pytest
import scipy.io
from systems import PRECONDITIONERS, relative_residual
from test_cpr import cpr_operator, flow
from textbook import assert_applies, incomplete_lu

import krylovd

pytestmark = pytest.mark.ranks(1, 3)
CHILD = "cpr.second_stage"
NESTED = {"pc": "cpr", f"{CHILD}.method": "gmres", f"{CHILD}.max_iter": 3, f"{CHILD}.pc": "dilu"}


@pytest.fixture(scope="module")
def system():
    rng = np.random.default_rng(0)
    matrix = flow(rng, (8, 8, 5), 3, 1)
    return matrix, rng.standard_normal(matrix.shape[0])


def test_an_inner_method_saves_outer_iterations(client, system):
    matrix, b = system
    with client.matrix(matrix, partition="rows") as resident:
        once = resident.solve(b, method="fgmres", pc="cpr", cpr__second_stage="dilu")
        named, chosen = resident.solve(b, method="fgmres", **NESTED), resident.solve(b, **NESTED)
        rigid = resident.solve(b, method="gmres", check=False, **NESTED)
    assert relative_residual(matrix, named.x, b) <= 1e-8 and named.iterations < once.iterations
    assert (chosen.method, chosen.iterations) == ("fgmres", named.iterations)
    assert any("suits method=fgmres" in note for note in rigid.notes) and not named.notes


@pytest.mark.parametrize("pc", PRECONDITIONERS)
def test_any_preconditioner_can_be_a_child(client, system, pc):
    matrix, b = system
    options = {"pc": "cpr", CHILD: pc, f"{CHILD}.method": "gmres", f"{CHILD}.max_iter": 6, f"{CHILD}.restart": 4}
    result = client.solve(matrix, b, max_iter=10, view=True, check=False, **options)
    assert f"      pc={pc}," in result.view
    assert result.relative_residual == pytest.approx(relative_residual(matrix, result.x, b), abs=1e-12)
    assert result.relative_residual < 1


@pytest.mark.parametrize("child", [{CHILD: "lu"}, {f"{CHILD}.method": "lu"}, {f"{CHILD}.method": "bicgstab"}], ids=str)
def test_an_exact_child_makes_the_preconditioner_exact(client, system, child):
    matrix, b = system
    result = client.solve(matrix, 1e-150 * b, pc="cpr", rtol=1e-6, **child, **{f"{CHILD}.rtol": 1e-12})
    assert result.iterations == 1 and relative_residual(matrix, 1e150 * result.x, b) < 1e-8


@pytest.mark.ranks(1)
def test_a_child_inherits_what_it_is_not_given(client):
    rng = np.random.default_rng(0)
    matrix = flow(rng, (4, 4, 3), 2, 0)
    dense = matrix.toarray()
    with client.matrix(matrix, pc__precision="fp64", ilu__relaxation=0.5) as resident:
        for relaxation, options in [(0.5, {}), (0.8, {f"{CHILD}.ilu.relaxation": 0.8})]:
            expected = cpr_operator(dense, 2, 0, incomplete_lu(dense, 2, False) / relaxation, False)
            assert_applies(resident, expected, rng, 1e-5, [False], pc="cpr", **options)


def test_only_a_changed_option_of_the_tree_causes_an_analysis(client, system):
    matrix, b = system
    with client.matrix(matrix, **NESTED) as resident:
        changes = [{}, {"rtol": 1e-4, "restart": 9}, {f"{CHILD}.max_iter": 3}, {f"{CHILD}.max_iter": 4}, {}]
        assert [resident.solve(b, **change).analyses for change in changes] == [1, 1, 1, 2, 3]


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    ("key", "words"),
    [
        (f"{CHILD}.max_itre", f"the closest is '{CHILD}.max_iter'"),
        ("cpr.secnd_stage.max_iter", f"the closest is '{CHILD}.max_iter'"),
        (f"{CHILD}.{CHILD}.ilu.sweep", f"the closest is '{CHILD}.{CHILD}.ilu.sweeps'"),
        (f"{CHILD}.ranks", f"unknown option '{CHILD}.ranks'"),
        (f"{CHILD}.pc", f"option {CHILD}.pc cannot be '3'"),
        (f"{CHILD}." * 5 + "max_iter", "more than 4 deep"),
    ],
)
def test_a_bad_nested_key_is_named(client, system, key, words):
    with pytest.raises(krylovd.InputError, match=re.escape(words)):
        client.solve(*system, **{key: 3})


def test_the_view_shows_the_tree_that_ran(krylovctl, daemon, system, tmp_path):
    matrix, _ = system
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix)
    flags = [f"--set={key}={value}" for key, value in {**NESTED, "ranks": "all", f"{CHILD}.rtol": 0}.items()]
    flags += ["--server", daemon.address, "--block-size", 3, "--view"]
    report = krylovctl.solve(tmp_path / "a.mtx", *flags)
    pattern = r"( +)(.*?), (\d+) rows, (\d+) nnz.*set-up [\d.]+ ms, (\d+) applications ([\d.]+) ms"
    first, *lines = report["view"].splitlines()
    indents, names, rows, nnz, counts, times = zip(
        *(re.fullmatch(pattern, line).groups() for line in lines), strict=True
    )
    assert (first, *names) == ("method=fgmres", "pc=cpr", f"{CHILD}: method=gmres", "pc=dilu")
    assert [len(indent) for indent in indents] == [2, 4, 6]
    assert (set(rows), set(nnz)) == ({str(matrix.shape[0])}, {str(matrix.nnz)})
    # GMRES applies its preconditioner in each of its three iterations, and once more for x.
    assert int(counts[0]) == int(counts[1]) == int(counts[2]) / 4 >= report["iterations"]
    assert float(times[0]) >= float(times[1]) >= float(times[2]) > 0
    assert f"    {CHILD}: method=gmres" in krylovctl("solve", tmp_path / "a.mtx", *flags).stdout
