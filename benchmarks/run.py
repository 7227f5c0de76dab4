"""Measure everything beside the peers, and rewrite the tables and plots in docs/benchmarks.md."""

import re

import quality
import speed
from arena import HERE
from detection import detection
from trust import trust

from mmdn_rt.evaluate.report import describe_hardware

DOCS = HERE.parent / "docs"

rows = speed.measure([])
print(speed.table(rows), end="\n\n", flush=True)
speed.plot(rows, DOCS / "speed.png")
sections = {
    "speed": f"Measured on: {describe_hardware()}.\n\n{speed.table(rows)}",
    "accuracy": quality.accuracy(),
    "detection": detection(),
    "trust": trust(),
    "steadiness": quality.steadiness(DOCS / "steadiness.png"),
}
page = (DOCS / "benchmarks.md").read_text()
for name, text in sections.items():
    page = re.sub(rf"(<!-- {name} -->).*?(<!-- /{name} -->)", rf"\1\n{text}\n\2", page, flags=re.DOTALL)
(DOCS / "benchmarks.md").write_text(page)
print(f"Rewrote {DOCS / 'benchmarks.md'}.")
