"""krylovd-flow with the real OPM Flow, whose own solver judges the results."""

import os
import re
import shutil

import pytest
from harness import require, run
from reservoirs import DECKS, NAMES, simulate, unpack

pytestmark = pytest.mark.heavy

# Solves this accurate leave Newton's method the same path, if the operator is Flow's.
ACCURATE = ["--linear-solver-reduction=1e-9", "--linear-solver-max-iter=1000"]

WATER = "PVTW\n200 1 4e-5 0.5 0 /\n"
OIL = WATER + "PVDO\n50 1.2 1\n400 1.1 1.2 /\nSWOF\n0.1 0 1 0\n0.5 0.2 0.3 0\n1 1 0 0 /\n"
GAS = OIL + "PVDG\n50 0.02 0.015\n400 0.003 0.03 /\nSGOF\n0 0 1 0\n0.4 0.3 0.2 0\n0.9 1 0 0 /\n"
SALT = "PVTWSALT\n200 0 /\n0 1 4e-5 0.5 0\n50 0.99 4e-5 0.6 0 /\n"
MICROBES = "MICPPARA\n35 2710 2.6e-10 0.1 3 2e-5 21.3 3.6 0.04 300 1391 73.5 0.0275 1e-5 0.5 1e-4 0.5 /\n"
SATURATIONS = "SWAT\n72*0.3 /\nSGAS\n72*0.1 /\n"
SEGMENTS = """WELSEGS\nP 2000 0 1* INC HFA /\n2 4 1 1 5 5 0.2 1e-4 /\n/
COMPSEGS\nP /\n6 4 1 1 0 5 /\n6 4 2 1 5 10 /\n6 4 3 1 10 15 /\n/"""
ACTION = "ACTIONX\nMORE 1 /\nFPR > 0 /\n/\nCOMPDAT\nP 3 2 1 1 OPEN 2* 0.2 /\n/\nENDACTIO"

# The block size; then the phases, properties, initial state and schedule of box().
MODELS = {
    "water": (1, "WATER", WATER),
    "oil": (2, "OIL\nWATER", OIL, "SWAT\n72*0.3 /"),
    "segments": (3, "OIL\nWATER\nGAS", GAS, SATURATIONS, SEGMENTS),
    "action": (3, "OIL\nWATER\nGAS", GAS, SATURATIONS, ACTION),
    "brine": (4, "OIL\nWATER\nGAS\nBRINE", GAS.replace(WATER, SALT), SATURATIONS + "SALT\n72*5 /"),
    "microbes": (6, "WATER\nMICP", WATER + MICROBES, "".join(f"{key}\n72*1e-4 /\n" for key in ("SMICR", "SBIOF"))),
}


def box(folder, phases, properties, solution="", schedule=""):
    """A deck of 6 x 4 x 3 cells. Two injectors share a cell, and a second producer opens late."""
    deck = folder / "BOX.DATA"
    deck.write_text(f"""RUNSPEC
DIMENS\n6 4 3 /\n{phases}\nMETRIC\nTABDIMS\n/\nWELLDIMS\n4 72 1 4 /\nWSEGDIMS\n1 5 1 /\nUNIFOUT
GRID
DX\n72*50 /\nDY\n72*50 /\nDZ\n72*5 /\nTOPS\n24*2000 /\nPORO\n72*0.2 /
PERMX\n24*300 24*30 24*100 /\nPERMY\n72*100 /\nPERMZ\n72*10 /
PROPS
ROCK\n200 5e-5 /\nDENSITY\n800 1000 1 /\n{properties}
SOLUTION
PRESSURE\n72*200 /\n{solution}
SUMMARY
FPR\nFWPR\nFWIR\nFOPR\nWBHP\n/
SCHEDULE
WELSPECS\nI G 1 1 2000 WATER /\nJ G 1 1 2000 WATER /\nP G 6 4 2000 OIL /\nQ G 6 1 2000 OIL /\n/
COMPDAT\nI 1 1 1 2 OPEN 2* 0.2 /\nJ 1 1 2 3 OPEN 2* 0.2 /\nP 6 4 1 3 OPEN 2* 0.2 /\nQ 6 1 1 3 OPEN 2* 0.2 /\n/
WCONINJE\nI WATER OPEN RATE 100 1* 400 /\nJ WATER OPEN RATE 50 1* 400 /\n/
WCONPROD\nP OPEN WRAT 1* 30 3* 150 /\n/
{schedule}
TSTEP\n1 2 /
WCONPROD\nQ OPEN BHP 5* 190 /\n/
TSTEP\n2 /
END
""")
    return deck


@pytest.fixture(autouse=True)
def flow():
    require("krylovd-flow")
    return require("flow")


@pytest.fixture
def served(shared_daemon):
    return {"KRYLOVD_SERVER": shared_daemon(1).address}


@pytest.fixture
def deck(tmp_path):
    return box(tmp_path, *MODELS["oil"][1:])


@pytest.mark.parametrize(
    ("model", "processes", "flags"),
    [
        *((model, 1, []) for model in MODELS),
        ("segments", 2, ["--cpr-reuse-setup=0"]),
        ("oil", 1, ["--matrix-add-well-contributions=true"]),
    ],
)
def test_accurate_solves_repeat_flows_own_run(served, tmp_path, model, processes, flags):
    size, *sections = MODELS[model]
    deck = box(tmp_path, *sections)
    own, ours = (
        simulate(program, deck, tmp_path / program, *ACCURATE, *flags, processes=processes, env=served)
        for program in ("flow", "krylovd-flow")
    )
    assert f"krylovd solves blocks of {size} " in ours.text
    assert ours.newton == own.newton and ours.distance(own) < 1e-6


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_decks_run_to_their_ends(tmp_path, name, processes):
    """With the defaults, and a private daemon."""
    if not DECKS.exists():
        pytest.skip(f"{DECKS} is absent; KRYLOVD_TEST_DECKS names another archive")
    if name != "SPE1" and not os.environ.get("KRYLOVD_TEST_ALL_DECKS"):
        pytest.skip("tests/simulators runs the longer decks")
    deck = unpack(name, tmp_path)
    own, ours = (
        simulate(program, deck, tmp_path / program, processes=processes, timeout=1800)
        for program in ("flow", "krylovd-flow")
    )
    assert "krylovd solves" in ours.text
    assert ours.newton <= 1.05 * own.newton and ours.distance(own) < 0.03


def test_without_flows_weights_cpr_takes_its_own(served, tmp_path):
    """The rock is incompressible, and so are the fluids of one cell, whose storage term is then singular."""
    fluids = "PVTW\n200 1 4e-5 0.5 0 /\n200 1 0 0.5 0 /\nPVCDO\n200 1.1 1e-4 1 0 /\n200 1.1 0 1 0 /\n"
    deck = box(
        tmp_path, "OIL\nWATER", fluids + OIL[OIL.index("SWOF") :] + "REGIONS\nPVTNUM\n30*1 2 41*1 /", "SWAT\n72*0.3 /"
    )
    for old, new in {"TABDIMS\n": "TABDIMS\n1 2 ", "200 5e-5 /": "200 0 /\n200 0 /", "1000 1 /": "1000 1 /\n/"}.items():
        deck.write_text(deck.read_text().replace(old, new))
    own, ours = (simulate(each, deck, tmp_path / each, *ACCURATE, env=served) for each in ("flow", "krylovd-flow"))
    assert ours.text.count("quasi-IMPES") == 1
    assert ours.newton == own.newton and ours.distance(own) < 1e-6


def failure(deck, *flags, processes=1, **env):
    with pytest.raises(AssertionError, match="ended with") as caught:
        simulate("krylovd-flow", deck, deck.parent / "out", *flags, processes=processes, env=env)
    return str(caught.value)


def test_a_daemon_that_does_not_answer_ends_the_run(deck):
    text = failure(deck, processes=2, KRYLOVD_SERVER=f"ipc://{deck.parent}/nobody")
    assert re.search("krylovd: .*nobody", text) and "chopped" not in text


def test_a_wrong_option_ends_the_run_but_a_failed_solve_cuts_the_step(served, deck):
    text = failure(deck, KRYLOVD_FLOW_OPTIONS="pc=ilu9", **served)
    assert re.search("krylovd: .*ilu9", text) and "chopped" not in text
    assert "chopped" in failure(deck, KRYLOVD_FLOW_OPTIONS="max_iter=0", **served)


def test_a_well_across_processes_is_refused(served, tmp_path):
    across = "COMPDAT\n" + "".join(f"P {i + 1} {j + 1} 1 3 OPEN 2* 0.2 /\n" for i in range(6) for j in range(4)) + "/"
    deck = box(tmp_path, *MODELS["oil"][1:], across)
    flags = ["--allow-distributed-wells=true"]
    assert "each well must lie within one process" in failure(deck, *flags, processes=2, **served)


def test_another_flow_is_refused(flow, deck, tmp_path):
    assert "absent was not found" in failure(deck, KRYLOVD_FLOW="absent")
    assert "does not call the function" in failure(deck, KRYLOVD_FLOW="true")
    # It names that function, as a Flow with OPM linked in would, but loads none of OPM's libraries.
    symbol = re.search(r"\S*FlexibleSolverInfo\S*6create\S*", run([require("nm"), "-D", flow]).stdout)[0]
    with open(shutil.copy(shutil.which("true"), tmp_path), "a") as program:
        program.write(symbol)
    assert re.search("does not load .*libopm", failure(deck, KRYLOVD_FLOW=program.name))
