"""The contenders' environments, and handing them the same frames. It needs Linux.

MMDN_RT_DATA names the folder of faces and clips, and MMDN_RT_PEERS that of the peers' models.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
TITLES = {"ours": "mmdn_rt", "face_mesh": "Face Mesh 0.10.21", "face_landmarker": "Face Landmarker"}
MODELS = ("fast", "accurate")
# Each pins its own NumPy and OpenCV, so each gets an environment.
REQUIREMENTS = {"face_mesh": "mediapipe==0.10.21", "face_landmarker": "mediapipe"}
SCRATCH = tempfile.TemporaryDirectory()


def folder(variable: str) -> Path:
    if not Path(os.environ.get(variable, "")).is_dir() or not os.environ.get(variable):
        sys.exit(f"Set {variable} to a folder. docs/benchmarks.md says what it holds.")
    return Path(os.environ[variable]).resolve()


def interpreter(contender: str) -> Path:
    if contender not in REQUIREMENTS:
        return Path(sys.executable)
    environment = HERE.parent / f".venv-{contender}"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", REQUIREMENTS[contender]], check=True)
        (environment / "ready").touch()
    return environment / "bin/python"


def store(frames: Iterable[np.ndarray]) -> dict[str, Any]:
    """Write frames of one size for the contenders to read, in place of the last ones."""
    path, count = Path(SCRATCH.name) / "frames", 0
    with path.open("wb") as file:
        for frame in frames:
            file.write(frame.tobytes())
            count += 1
        os.fsync(file.fileno())  # or the kernel would write it out during the timing
    return {"frames": str(path), "count": count, "shape": frame.shape}


def compete(contender: str, job: dict[str, Any]) -> dict[str, Any]:
    job_path, result_path = Path(SCRATCH.name) / "job.json", Path(SCRATCH.name) / "result.json"
    job_path.write_text(
        json.dumps(job | {"contender": contender, "peers": str(folder("MMDN_RT_PEERS")), "result": str(result_path)})
    )
    command, started = [interpreter(contender), HERE / "contender.py", job_path], time.time()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{contender} failed:\n{finished.stderr}")
    return json.loads(result_path.read_text()) | {"started_at": started, "wall_seconds": time.time() - started}


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
