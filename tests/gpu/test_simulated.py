"""Runs the GPU tests on a stand-in driver and engine. That checks the pipeline's logic, and is no proof on a GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scenes import ROOT, python

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++")
def test_the_pipeline_on_a_simulated_driver(tmp_path):
    pytest.importorskip("cuda.bindings")
    flags = [
        "-std=c++20",
        "-O2",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        f"-I{HERE}",
        f"-I{ROOT}/mmdn_rt/backends/cuda",
    ]
    subprocess.run(["g++", *flags, HERE / "simulation/libcuda.cpp", "-o", tmp_path / "libcuda.so.1"], check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(HERE / "simulation")}
    result = python("-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "test_on_gpu.py", env=environment, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 12
