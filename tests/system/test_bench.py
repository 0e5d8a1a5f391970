"""What krylovctl bench reports, not how fast it is."""

from pathlib import Path

import pytest
import scipy.sparse as sp
from formats import write_market
from harness import require, run
from systems import poisson

pytestmark = pytest.mark.ranks(2)


@pytest.fixture
def flags(daemon):
    return ["--server", daemon.address, "--device", daemon.device, "--repeat", 2]


@pytest.mark.ranks(1, 2)
def test_default_variants(krylovctl, flags, device):
    report = krylovctl.json("bench", "--model", "reservoir", 8, 9, 4, "--set", "ranks=all", *flags)
    assert (report["rows"], report["block_size"]) == (864, 3) and report["copy_bytes_per_second"] > 0
    variants = report["variants"]
    assert [each["kernels"] for each in variants] == (["native", "vendor"] if device == "gpu" else ["native"])
    for variant in variants:
        seconds, product = variant["seconds"], variant["measurements"]["product"]
        assert variant["pc"] == "bilu0" and 0 < variant["relative_residual"] <= 1.01e-8
        assert seconds["setup"] > 0 and seconds["iteration"] > 0
        assert product["bytes"] > 0 and product["share_of_copy"] > 0 and product["error"] < 1e-12
        step = variant["newton_step"]
        assert 1e-8 < step["relative_residual"] <= 1.01e-2 and step["iterations"] < variant["iterations"]
        assert step["seconds"]["client"] > step["seconds"]["solve"] > 0 and report["shared_memory"]
        assert (step["speedup"] is not None) == (device == "gpu")
        assert (variant["speedup"]["iteration"] is not None) == (device == "gpu")


@pytest.mark.parametrize("model", ["tets 9 8 7", "elasticity 6 3 4"])
def test_first_solve_from_rows_and_from_coo(krylovctl, flags, model):
    rows, coo = (
        krylovctl.json("bench", "--only", "first-solve", "--model", *model.split(), "--set=ranks=1", *form, *flags)
        for form in ([], ["--coo"])
    )
    (plain,), (shuffled,) = rows["end_to_end"], coo["end_to_end"]
    assert rows["variants"] == [] and plain["format"] == ("BSR" if rows["block_size"] > 1 else "CSR")
    assert (shuffled["format"], shuffled["entries"]) == ("COO", rows["entries"] * 9 // 8)
    for step in ("first_solve", "new_values"):
        assert 0 < shuffled[step]["relative_residual"] == plain[step]["relative_residual"] <= 1.01e-8
        seconds = plain[step]["seconds"]
        phases = [seconds[each] for each in ("transfer", "assembly", "analysis", "setup", "iterations", "return")]
        assert min(phases) >= 0 and sum(phases) == pytest.approx(seconds["total"])  # the median of two is their mean
        assert (seconds["analysis"] > 0) == (step == "first_solve") and plain[step]["device_bytes"] > 0


@pytest.mark.parametrize("wrong", ["--only all", "--only kernels --coo", "--dense --coo", "tensor --only kernels"])
def test_parts_that_do_not_exist(krylovctl, wrong):
    assert "--only" in krylovctl("bench", *wrong.split(), status=2).stderr


def test_variants_of_the_users_matrix_match_solve(krylovctl, flags, daemon, tmp_path):
    path = write_market(tmp_path / "a.mtx", poisson(30, 30))
    options = ["pc=jacobi method=cg", "pc=bilu0 rtol=1e-3", "pc=none transpose=true"]
    report = krylovctl.json("bench", path, *flags, *(f"--variant={each}" for each in options))
    for each, variant in zip(options, report["variants"], strict=True):
        alone = krylovctl.solve(path, "--server", daemon.address, "--set", each)
        assert (variant["options"], variant["iterations"]) == (each, alone["iterations"])
        assert variant["relative_residual"] == pytest.approx(alone["relative_residual"], rel=1e-3)


@pytest.mark.parametrize(
    "model", ["poisson 24 24 24", "blocks 20 20 20 --block-size 2", "mesh 24 24 24", "mixed 20000 --pc vpbjacobi"]
)
def test_models_take_some_iterations(krylovctl, flags, model):
    report = krylovctl.json("bench", "--only=kernels", "--model", *model.split(), *flags)
    assert report["variants"][0]["iterations"] >= 15


@pytest.mark.parametrize("transpose", ["false", "true"])
def test_complex_answers_pass_the_check(krylovctl, flags, tmp_path, transpose):
    path = write_market(tmp_path / "a.mtx", poisson(6, 6) + 1j * sp.triu(poisson(6, 6)))
    report = krylovctl.json("bench", path, "--block-size", 3, "--coo", "--variant", f"transpose={transpose}", *flags)
    assert report["end_to_end"][0]["first_solve"]["relative_residual"] <= 1.01e-8
    assert report["rows"] == 36 and report["variants"][0]["relative_residual"] <= 1.01e-8


def test_table_also_without_convergence(krylovctl, flags):
    done = krylovctl("bench", "--model", "poisson", 9, 9, 9, "--max-iter", 2, *flags, status=1)
    assert "max_iterations" in done.stderr and "copy bandwidth" in done.stdout
    rows = {line.split()[0]: line.split() for line in done.stdout.splitlines() if " [1]" in line}
    assert rows["solve"][2] == "2" and float(rows["product"][2]) >= 0 and float(rows["first"][3]) > 0


@pytest.mark.ranks(3)
def test_report_counts_the_halo(client):
    matrix = sp.kron(poisson(6, 6), [[2, 1], [1, 2]], format="bsr")
    result = client.matrix(matrix, row_ranges=[0, 24, 48, 72]).solve(matrix @ ([1.0] * 72))
    assert (result.halo_rows, result.halo_neighbours) == (24, 2)


def preloading(name, prefix, folder):
    source, library = Path(__file__).with_name(f"{name}.c"), folder / f"{name}.so"
    run([require("cc"), "-D_GNU_SOURCE", "-shared", "-fPIC", f"-I{prefix}/include", source, "-o", library, "-ldl"])
    return {"LD_PRELOAD": str(library)}


@pytest.mark.heavy  # a sanitizer must be the first library to be loaded
@pytest.mark.parametrize("part", ["first-solve", "kernels"])
def test_a_wrong_answer_fails_the_run(krylovctl, flags, prefix, tmp_path, part):
    env = preloading("spoil_answers", prefix, tmp_path)
    report = krylovctl.json("bench", "--model", "poisson", 5, 5, 5, "--only", part, *flags, env=env, status=1)
    assert report["reason"] == "wrong_answer" and "residual" in report["error"]


@pytest.mark.heavy  # likewise
def test_known_times_give_known_figures(krylovctl, flags, prefix, tmp_path):
    """CG takes 3 iterations for 3 distinct eigenvalues, and 1 with Jacobi. So the two cost 5 + 3 ms and 5 + 4 ms."""
    path = write_market(tmp_path / "a.mtx", sp.diags([1.0, 2.0, 4.0] * 4).tocsr())
    variants = ["--variant=method=cg pc=none", "--variant=method=cg pc=jacobi"]
    report = krylovctl.json("bench", path, *variants, *flags, env=preloading("fixed_times", prefix, tmp_path))
    ours, vendor = report["variants"]
    assert (ours["iterations"], vendor["iterations"]) == (3, 1)
    assert [ours["seconds"]["iteration"], vendor["seconds"]["iteration"]] == pytest.approx([1e-3, 4e-3])
    assert ours["speedup"] == pytest.approx({"iteration": 4, "setup_and_solve": 9 / 8})
