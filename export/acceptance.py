"""The GPU acceptance run: parity, the sanitizer, then latency. python export/acceptance.py [OUT]

It runs whichever GPU back ends the host has, writes OUT/gpu.md, and fails if any check fails or any
model falls under 100 FPS at p99 with one face.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUT = Path(sys.argv[1] if len(sys.argv) > 1 else "out/gpu").resolve()
TESTS = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu/test_on_gpu.py"]
HAS_GPU = "from mmdn_rt.backends.cuda.gpu import *; count_gpus(); print(describe_gpu(0))"


def stage(name: str, command: list[str], lines: int = 1) -> bool:
    print(f"== {name}", flush=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}
    result = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
    print(result.stdout, flush=True)
    with (OUT / "gpu.md").open("a") as report:
        verdict = "FAILED" if result.returncode else "passed"
        print(f"## {name}: {verdict}\n", *result.stdout.splitlines()[-lines:], "", sep="\n", file=report)
    return result.returncode == 0


OUT.mkdir(parents=True, exist_ok=True)
(OUT / "gpu.md").write_text("")
if not stage("GPU", [sys.executable, "-c", HAS_GPU]):
    sys.exit("This run needs an NVIDIA GPU. `mmdn-rt doctor` says what is missing.")
passed = [stage("Parity", TESTS)]
sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}{os.pathsep}/usr/local/cuda/bin")
for tool in ("memcheck", "racecheck"):
    missing = [sys.executable, "-c", "print('compute-sanitizer, from the CUDA toolkit, is not on PATH.'); exit(1)"]
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", *TESTS, "-k", "kernel"] if sanitizer else missing
    passed.append(stage(f"compute-sanitizer {tool}", command, 2))
passed.append(stage("Latency", [sys.executable, "export/latency.py"], 200))
print(f"The report is in {OUT / 'gpu.md'}.")
sys.exit(not all(passed))
