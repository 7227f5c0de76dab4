"""Whether loading holds training back, and its memory, at 1 and 10 times 300W's size: data_loading.py DATA"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

RECIPE = Path(__file__).parent.parent / "train/fine_tune"
FOLDERS = ("300w/afw", "300w/helen/trainset", "300w/lfpw/trainset", "300w_helen_small")
STEPS = 400

files = [path.resolve() for folder in FOLDERS for path in (Path(sys.argv[1]) / folder).iterdir()]
print("| Faces | Steps a second | Time spent waiting for data | Peak memory (MB) |\n|---|---|---|---|")
for copies in (1, 10):
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch) / "data", Path(scratch) / "run"
        data.mkdir()
        for copy in range(copies):  # each link has its own name, so the cache takes it for another picture
            for path in files:
                (data / f"{copy}-{path.parent.parent.name}-{path.name}").symlink_to(path)
        changes = [
            f"schedule.steps={STEPS}",
            f"schedule.checkpoint_every={STEPS // 2}",
            "batch.labelled=22",
            "data.faces=[{path='.'}]",
        ]
        command = [
            sys.executable,
            "-m",
            "mmdn_rt.train",
            RECIPE,
            "--data",
            data,
            "--out",
            out,
            *(f"--set={change}" for change in changes),
        ]
        peak = 0
        with subprocess.Popen(command, stdout=sys.stderr) as run:
            while run.poll() is None:
                try:
                    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children()]
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
                except psutil.Error:
                    break
                time.sleep(1)
        last = json.loads((out / "log.jsonl").read_text().splitlines()[-1])
        speed = f"{last['steps_per_second']:.1f} | {last['waiting_for_data']:.1%}"
        print(f"| {copies * len(files) // 2} | {speed} | {peak / 1e6:.0f} |", flush=True)
