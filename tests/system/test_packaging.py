"""What `make install` puts beside the programs: CMake's files, manual pages and completion."""

import re
import shutil

import pytest
from harness import ROOT, mpirun, require, require_build_host, run

import krylovd

pytestmark = pytest.mark.heavy
EXAMPLES = ROOT / "clients/examples"


def cmake(folder, prefix, lines, **keywords):
    (folder / "CMakeLists.txt").write_text("\n".join(["cmake_minimum_required(VERSION 3.16)", *lines]))
    return run([require("cmake"), "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}"], **keywords)


@pytest.mark.ranks(2)
def test_cmake_builds_the_examples_against_a_moved_tree(daemon, prefix, tmp_path):
    require_build_host()
    require("mpicc")
    moved = tmp_path / "moved"
    for part in ("lib", "include"):
        shutil.copytree(prefix / part, moved / part, symlinks=True)
    examples = {"krylovd": "solve.c", "mpi": "newton_mpi.c"}
    if (prefix / "lib/libkrylovd_fortran.so").exists() and shutil.which("gfortran"):
        examples["fortran"] = "solve.f90"
    lines = [f"project(user C {'Fortran' * ('fortran' in examples)})"]
    lines.append(f"find_package(krylovd 0.1 REQUIRED COMPONENTS {' '.join(examples)})")
    for target, source in examples.items():
        lines.append(f"add_executable({target} {EXAMPLES / source})")
        lines.append(f"target_link_libraries({target} krylovd::{target} m)")
    cmake(tmp_path, moved, lines)
    commands = run(["cmake", "--build", tmp_path / "build", "--verbose"]).stdout
    assert f"{moved}/include" in commands
    for target in examples:
        launcher, answer = (mpirun(2), "u(0.5) = 0.1405") if target == "mpi" else ([], "1.000000 2.000000 3.000000")
        assert answer in run([*launcher, tmp_path / "build" / target], env={"KRYLOVD_SERVER": daemon.address}).stdout


@pytest.mark.parametrize(("wish", "complaint"), [("99", 'version "99"'), ("COMPONENTS ada", "'ada'")])
def test_cmake_refuses_what_is_not_there(prefix, tmp_path, wish, complaint):
    done = cmake(tmp_path, prefix, ["project(user NONE)", f"find_package(krylovd {wish} REQUIRED)"], status=1)
    assert complaint in " ".join(done.stderr.split())


def test_the_daemon_finds_its_libraries_by_itself(prefix):
    """The loader's cache is left out too: it often knows a GPU's or an MPI's libraries, but of another version."""
    require_build_host()
    daemon = prefix / "bin/krylovd"
    loader = re.search(r"interpreter: (.+)\]", run([require("readelf"), "-l", daemon], env={"LC_ALL": "C"}).stdout)[1]
    done = run([loader, "--inhibit-cache", daemon, "--version"], env={"LD_LIBRARY_PATH": ""})
    assert krylovd.library_version() in done.stdout


def test_the_debian_packages_have_the_librarys_version():
    assert (ROOT / "deploy/debian/changelog").read_text().startswith(f"krylovd ({krylovd.library_version()})")


@pytest.mark.parametrize(
    ("page", "command", "term"),
    [
        ("man1/krylovd.1", "krylovd --help", r"^  (--[\w-]+(?: \S+)?)"),
        ("man1/krylovctl.1", "krylovctl --help", r"^  (\w+)"),
        ("man1/krylovctl.1", "krylovctl bench --help", r"^  (--[\w-]+(?: \S+)?)"),
        ("man7/krylovd-options.7", "krylovd --list-options", r"^\| `(\S+)`"),
    ],
)
def test_manual_pages_have_an_entry_for_everything(prefix, page, command, term):
    shown = run([require("groff"), "-man", "-Tascii", "-P-cbou", "-ww", prefix / "share/man" / page])
    assert not shown.stderr
    terms = re.findall(term, run(command.split()).stdout, re.MULTILINE)
    assert len(terms) > 10
    assert [each for each in terms if not re.search(rf"^ +{re.escape(each)}[\s=]", shown.stdout, re.MULTILINE)] == []


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("krylovctl sol", "solve"),
        ("krylovctl solve --tra", "--transpose"),
        ("krylovctl solve --out", "--output"),
        ("krylovctl info --tra", ""),
        ("krylovctl solve a.mtx --pc bi", "bilu0"),
        ("krylovctl solve --method=fg", "fgmres"),
        ("krylovctl solve --set ilu.sched", "ilu.schedule="),
        ("krylovctl solve --set ranks=", "auto all"),
        ("krylovctl solve --device g", "gpu"),
        ("krylovctl generate res", "reservoir"),
        ("krylovctl solve a.m", ""),
        ("krylovd --conn", "--connection-file"),
        ("krylovd --log-format ", "text json"),
    ],
)
def test_completion(prefix, line, offers):
    words = [word for part in line.split(" ") for word in (re.findall(r"=|[^=]+", part) or [""])]
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) word=${*: -1}
        _krylovd "$1" "${word#=}" "${@: -2:1}"
        echo "${COMPREPLY[*]}"
    """
    completion = prefix / "share/bash-completion/completions" / words[0]
    assert run(["bash", "-c", script, completion, *words]).stdout.strip() == offers
