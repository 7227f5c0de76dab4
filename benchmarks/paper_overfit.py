"""Show that `paper` learns: overfit four faces, then export it in FP16. paper_overfit.py FOLDER_OF_PTS OUT [STEPS]"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import onnx

from mmdn_rt.backends.tensorrt.graph import load_graph, to_half
from mmdn_rt.model_card import Card

source, out, steps = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 120
(out / "faces").mkdir(parents=True, exist_ok=True)
for label in sorted(source.glob("*.pts"))[:4]:
    for path in source.glob(f"{label.stem}.*"):
        shutil.copyfile(path, out / "faces" / path.name)


def mmdn_rt(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "mmdn_rt", *map(str, arguments)], check=True)


changes = [f"schedule.steps={steps}", "schedule.staircase=[]", "schedule.learning_rate=2e-3", "schedule.warmup_steps=5"]
changes += [
    "schedule.optimizer=muon",
    "schedule.checkpoint_every=20",
    "loss.ramp_from=0.75",
    "batch.labelled=2",
    "batch.negatives=0",
    "data.faces=[{path='.'}]",
]
changes += ["augmentation.roll_degrees=0", "augmentation.log_scale=0", "augmentation.shift=0"]
recipe = Path(__file__).parent.parent / "train/paper_300w"
mmdn_rt(
    "train", recipe, "--data", out / "faces", "--out", out, "--workers=0", *(f"--set={change}" for change in changes)
)
mmdn_rt("export", out / "paper.safetensors", "--out", out)
onnx.save(to_half(*load_graph(out / "paper.onnx", Card), emulate=True), out / "rounded.onnx")
for precision, graph in (("FP32", "paper.onnx"), ("FP16", "rounded.onnx")):
    mmdn_rt(
        "evaluate", "--model", out / graph, "--backend=onnxruntime", "--data", out / "faces", "--out", out / precision
    )
    print(f"NME in {precision}:", json.loads((out / precision / "report.json").read_text())["results"][0]["nme"])
