"""OpenFOAM's own applications with `solver krylovd;`, against the same with OpenFOAM's own solvers."""

import openfoam
import pytest
from openfoam import Case, difference, solves

pytestmark = pytest.mark.skipif(not openfoam.IS_ACTIVE, reason="needs OpenFOAM's environment: see tests/simulators")
in_serial_and_parallel = pytest.mark.parametrize("processes", [1, 2])
TIGHT = "tolerance 1e-10; relTol 0;"
CAVITY_SOLVERS = ["p", "pFinal", "U"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return openfoam.build_plug_in(tmp_path_factory.mktemp("plug_in"))


@pytest.fixture
def cavity(tmp_path, environment):
    case = Case(openfoam.CAVITY, tmp_path / "cavity", environment)
    case.set_steps(3, 0.005)
    case.set_solvers(CAVITY_SOLVERS, "solver krylovd;")
    return case


def assert_same_fields(case, solvers, fields, entries="", tolerance=1e-10):
    """Runs a prepared case with GAMG and with krylovd. Returns the latter's log."""
    case.set_solvers(solvers, f"tolerance {tolerance}; relTol 0;")
    reference = case.copy()
    reference.set_solvers(solvers, "solver GAMG; smoother symGaussSeidel;")
    case.set_solvers(solvers, f"solver krylovd; log 2; {entries}")
    own, log = solves(reference.solve()), case.solve()
    assert [solve.field for solve in solves(log, "krylovd")] == [solve.field for solve in own]
    assert all(solve.final < tolerance for solve in solves(log) if solve.field.startswith("p"))
    for field in fields:
        assert difference(case, reference, field) < 1e-6, field
    return log


@in_serial_and_parallel
def test_pitz_daily(tmp_path, environment, processes):
    case = Case(openfoam.PITZ_DAILY, tmp_path / "case", environment)
    case.set_steps(3, 1)
    case.prepare(processes)
    log = assert_same_fields(case, ["p", '"(U|k|epsilon|omega|f|v2)"'], ["p", "U", "k", "epsilon"])
    assert log.count("sent a new matrix") == 4


@in_serial_and_parallel
def test_dam_break(tmp_path, environment, processes):
    case = Case(openfoam.DAM_BREAK, tmp_path / "case", environment)
    case.set_steps(10, 0.002)
    case.prepare(processes, ["setFields"])
    solvers = ['"alpha.water.*"', '"pcorr.*"', "p_rgh", "p_rghFinal"]
    # The air's velocity magnifies an error in the pressure by the ratio of the densities.
    assert_same_fields(case, solvers, ["p_rgh", "U", "alpha.water"], tolerance=1e-12)


@pytest.mark.parametrize(("processes", "daemon_ranks"), [(1, 1), (3, 1), (2, 2)])
def test_the_cavity_sends_unchanged_values_once(cavity, start_daemon, processes, daemon_ranks):
    cavity.prepare(processes)
    entries = f'server "{start_daemon(daemon_ranks).address}"; options "ranks=all";'
    log = assert_same_fields(cavity, CAVITY_SOLVERS, ["p", "U"], entries)
    # Each of the three steps has two components, and two pressure correctors.
    assert log.count("Uy: sent no values") >= 2 and log.count("p: sent no values") == 3
    assert log.count("sent a new matrix") == 2 and log.count("p: sent new values") == 2


@in_serial_and_parallel
def test_a_refined_mesh_is_noticed(tmp_path, environment, processes):
    case = Case("multiphase/interFoam/laminar/damBreakWithObstacle", tmp_path / "case", environment)
    case.replace("system/blockMeshDict", "32 32 32", "8 8 8")
    case.set_steps(4, 0.005)
    case.prepare(processes, ["topoSet", "subsetMesh -overwrite c0 -patch walls", "setFields"])
    log = assert_same_fields(case, ['"pcorr.*"', "p_rgh", "p_rghFinal"], ["p_rgh", "U", "alpha.water"])
    assert log.count("p_rgh: sent a new matrix") == log.count("Refined from") > 1


def make_channel(case, kind, pressure=""):
    """Joins the cavity's sides by a pair of patches of that kind."""
    sides = f"""fixedWalls {{type wall; faces ((1 5 4 0));}}
        left {{type {kind}; neighbourPatch right; transform translational; separationVector (0.1 0 0);
               faces ((0 4 7 3));}}
        right {{type {kind}; neighbourPatch left; transform translational; separationVector (-0.1 0 0);
                faces ((2 6 5 1));}}"""
    case.replace("system/blockMeshDict", r"fixedWalls\s*\{.*?\}", sides)
    for field, entries in (("U", ""), ("p", pressure)):
        case.append(f"0/{field}", f'boundaryField {{"(left|right)" {{type {kind}; {entries}}}}}')


@in_serial_and_parallel
def test_a_cyclic_patch_with_a_jump(cavity, processes):
    make_channel(cavity, "cyclic", "type fixedJump; patchType cyclic; jump uniform 2; value uniform 0;")
    cavity.prepare(processes)
    assert_same_fields(cavity, CAVITY_SOLVERS, ["p", "U"])
    assert cavity.field("p").ptp() > 1.8


@in_serial_and_parallel
def test_a_rotational_cyclic_patch(tmp_path, environment, processes):
    case = Case("incompressible/SRFSimpleFoam/mixer", tmp_path / "case", environment)
    case.replace("system/blockMeshDict", r"\((10|2) 20 40\)", "(3 5 6)")
    case.set_steps(3, 1)
    case.prepare(processes, axis=0)
    assert processes == 1 or "processorCyclic" in (case.folder / "processor0/constant/polyMesh/boundary").read_text()
    assert_same_fields(case, ["p", '"(Urel|k|epsilon|omega|R|nuTilda)"'], ["p", "Urel", "k"])


@in_serial_and_parallel
def test_an_interpolating_patch_is_refused_by_name(cavity, processes):
    make_channel(cavity, "cyclicAMI")
    cavity.prepare(processes)
    assert "cannot solve for Ux: patch left has the type cyclicAMI" in cavity.solve(fails=True)


@in_serial_and_parallel
def test_the_controls_and_residuals_are_openfoams(cavity, processes):
    cavity.prepare(processes)
    reference = cavity.copy()
    reference.set_solvers(CAVITY_SOLVERS, "solver GAMG; smoother GaussSeidel;")
    for case in (cavity, reference):
        case.set_solvers(["U"], TIGHT)

    def pressure_solves(case, entries):
        case.set_solvers(["p", "pFinal"], f'options "method=cg pc=jacobi"; {entries}')
        return [solve for solve in solves(case.solve()) if solve.field == "p"]

    tight, own = pressure_solves(cavity, TIGHT), pressure_solves(reference, TIGHT)
    assert [solve.initial for solve in tight] == pytest.approx([solve.initial for solve in own], rel=1e-6)
    assert all(0.3 < solve.final / solve.initial / 0.01 < 1 for solve in pressure_solves(cavity, "relTol 0.01;"))
    assert all(0.3 < solve.final / 1e-5 < 1 for solve in pressure_solves(cavity, "tolerance 1e-5; relTol 0;"))
    assert {solve.iterations for solve in pressure_solves(cavity, "maxIter 7;")} == {7}
    assert {solve.iterations for solve in pressure_solves(cavity, "tolerance 2;")} == {0}
    assert {solve.iterations for solve in pressure_solves(cavity, "minIter 9;")} == {9}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('options "pc=gamg";', "krylovd: option pc"),
        ('server "ipc://absent"; connection "connect_timeout=0.2";', "ipc://absent"),
    ],
)
def test_a_mistake_ends_the_run(cavity, entries, message):
    cavity.set_solvers(["U"], entries)
    cavity.prepare(2)
    log = cavity.solve(fails=True)
    assert "FOAM FATAL ERROR" in log and message in log
