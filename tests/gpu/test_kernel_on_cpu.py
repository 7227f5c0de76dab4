"""The kernels' own source, with no GPU."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mmdn_rt.backends.cuda.kernels import compile_ptx, crop_source, search_source
from tests.gpu.heatmap_cases import CASES, case

HERE = Path(__file__).parent


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
@pytest.mark.parametrize("name", CASES)
def test_the_search_kernel_equals_torch_and_is_clean(name, sanitizer, tmp_path):
    card, inputs, expected = case(name)
    (tmp_path / "kernel.cu").write_text(search_source(card))
    flags = ["-std=c++20", "-O1", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", f"-I{tmp_path}"]
    subprocess.run(["g++", *flags, HERE / "search_main.cpp", "-o", tmp_path / "search"], check=True)
    stdin = b"".join(array.tobytes() for array in inputs)
    result = subprocess.run([tmp_path / "search", str(len(inputs[0]))], input=stdin, capture_output=True, timeout=300)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    wanted = np.concatenate([array.ravel() for array in expected])
    assert np.isnan(wanted).any() == (name != "real")
    np.testing.assert_allclose(np.frombuffer(result.stdout, np.float32), wanted, atol=1e-4, equal_nan=True)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit's ptxas")
@pytest.mark.parametrize("name", [*CASES, "crop"])
def test_the_ptx_assembles_for_old_and_new_gpus(name, tmp_path):
    pytest.importorskip("cuda.bindings")
    ptx = compile_ptx(crop_source() if name == "crop" else search_source(case(name)[0]))
    (tmp_path / "kernel.ptx").write_bytes(ptx)
    for architecture in ("sm_75", "sm_90", "sm_120"):
        subprocess.run(
            ["ptxas", f"-arch={architecture}", tmp_path / "kernel.ptx", "-o", tmp_path / "cubin"], check=True
        )
    expected = [b"u64", b"u64", b"u32", b"u32"] if name == "crop" else [b"u64"] * 4
    assert re.findall(rb"\.param \.(\w+)", ptx) == expected
