"""Train `fast` with and without the paper's two contributions, on one budget, and score each on 300W.

python benchmarks/ablation.py DATA OUT [STEPS]. It resumes if it is run again.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

RECIPES = Path(__file__).parent.parent / "train"
# The name, the override, and whether the boundary maps that the search needs are trained.
VARIANTS = [("baseline", "shn", False), ("+IMCG", "imcg", False), ("+EPBR", "epbr", True), ("both", None, True)]


os.environ["MMDN_RT_INT8"] = "0"  # rounding would blur differences this small


def mmdn_rt(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "mmdn_rt", *map(str, arguments)], check=True, stdout=sys.stderr)


def main(data: Path, out: Path, steps: int) -> None:
    print("| Model | Search | Common | Challenging | Full |\n|---|---|---|---|---|")
    for name, override, searches in VARIANTS:
        run = out / (override or "both")
        changes = [
            f"--set=schedule.steps={steps}",
            *([f"--set={RECIPES / 'ablations' / override}"] if override else []),
        ]
        mmdn_rt("train", RECIPES / "fast", "--data", data, "--out", run, "--workers=0", *changes)
        for search in ("off", "on") if searches else ("off",):
            flag = "--search" if search == "on" else "--no-search"
            mmdn_rt(
                "evaluate", "--model", run / "fast.safetensors", flag, "--data", data / "300w", "--out", run / search
            )
            nme = {
                row["subset"]: row["nme"] for row in json.loads((run / search / "report.json").read_text())["results"]
            }
            print(
                f"| {name} | {search} | {nme['common']:.3f} | {nme['challenging']:.3f} | {nme['all']:.3f} |", flush=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 2500)
