"""configure's choice of GPU targets, and its checks of versions, with the real compilers."""

import os
import re
import shutil

import pytest
from harness import ROOT, require, require_build_host, run

pytestmark = pytest.mark.heavy


@pytest.fixture
def configure(tmp_path):
    """configure(*options, tools=...) puts scripts that print the given texts first on PATH."""
    require_build_host()
    if not (ROOT / "configure").exists() or (ROOT / "config.status").exists():
        pytest.skip("needs a generated configure, and no build in the source tree")

    def start(*options, tools=None, status=0):
        for name, text in (tools or {}).items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncat <<END\n{text}\nEND\n")
            (tmp_path / name).chmod(0o755)
        command = [
            ROOT / "configure",
            "--disable-fortran",
            "--without-petsc",
            "--disable-dependency-tracking",
            *options,
        ]
        done = run(command, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, status=status)
        return done.stdout + done.stderr

    return start


@pytest.fixture
def nvcc():
    return shutil.which("/usr/local/cuda/bin/nvcc") or require("nvcc")


def targets(output):
    return re.search(r"GPU back end: \w+ (.*)", output)[1].split(",")


def test_it_builds_for_the_cards_that_are_present(configure, nvcc):
    output = configure("--with-gpu=nvidia", f"NVCC={nvcc}", tools={"nvidia-smi": "9.0\n8.6\n9.0\n99.0"})
    assert targets(output) == ["sm_86", "sm_90"]
    assert "does not know this machine's sm_990" in output


def test_without_a_card_it_builds_for_the_current_ones_that_the_compiler_knows(configure, nvcc):
    output = configure("--with-gpu=nvidia", f"NVCC={nvcc}", tools={"nvidia-smi": "No devices were found"})
    known = run([nvcc, "--list-gpu-code"]).stdout.split()
    assert targets(output) == [each for each in ("sm_80", "sm_90", "sm_100", "sm_120") if each in known]


def test_an_amd_card_is_read_from_rocminfo(configure):
    require("hipcc")
    agents = "  Name:    AMD EPYC 7763\n  Name:    gfx908   \n      Name:    amdgcn-amd-amdhsa--gfx908:sramecc+:xnack-"
    assert targets(configure("--with-gpu=amd", tools={"rocminfo": agents})) == ["gfx908"]


def test_a_target_that_the_compiler_lacks_is_refused(configure, nvcc):
    assert "cannot compile for sm_11" in configure(
        "--with-gpu=nvidia", f"NVCC={nvcc}", "--with-gpu-arch=sm_11", status=1
    )


@pytest.mark.parametrize(("choice", "status", "ending"), [("nvidia", 1, "error: the GPU"), ("auto", 0, "back end: no")])
def test_an_old_cuda_is_refused_or_left_out(configure, nvcc, tmp_path, choice, status, ending):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/cusparse.h").write_text("#undef CUDART_VERSION\n#define CUDART_VERSION 12020\n")
    options = [f"--with-gpu={choice}", f"NVCC={nvcc}", "ac_cv_path_HIPCC=", f"GPUFLAGS=-I{tmp_path}/old"]
    output = configure(*options, status=status)
    assert "needs CUDA 12.4 or later" in output
    assert ending in output
