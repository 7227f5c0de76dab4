"""Rewrite the tables and plots of docs/benchmarks.md: python benchmarks/run.py [TABLE ...]

With no argument it measures everything. A table goes between `<!-- name -->` and `<!-- /name -->`.
"""

import re
import subprocess
import sys

import quality
import speed
import steadiness
from arena import HERE, folder

from mmdn_rt.evaluate.report import describe_hardware

DOCS = HERE.parent / "docs"
PAGE = DOCS / "benchmarks.md"
# These print their own tables.
SCRIPTS = {
    "gpu_host_time": ["-m", "benchmarks.gpu_host_time"],
    "identity": [HERE / "identity.py", folder("MMDN_RT_DATA")],
}
TABLES = ["speed", *SCRIPTS, *quality.TABLES]


def publish(name: str, text: str) -> None:
    print(f"## {name}\n\n{text}\n", flush=True)
    section = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
    page, count = re.subn(rf"<!-- {name} -->.*?<!-- /{name} -->", lambda _: section, PAGE.read_text(), flags=re.DOTALL)
    PAGE.write_text(page if count else f"{page}\n{section}\n")


chosen = sys.argv[1:]
if unknown := set(chosen) - set(TABLES):
    sys.exit(f"There is no table {', '.join(unknown)}. Choose from: {', '.join(TABLES)}.")
if not chosen or "speed" in chosen:
    rows = speed.measure()
    speed.plot(rows, DOCS / "speed.png")
    publish("speed", f"Measured on: {describe_hardware()}.\n\n{speed.table(rows)}")
for name, arguments in SCRIPTS.items():
    if not chosen or name in chosen:
        publish(name, subprocess.check_output([sys.executable, *arguments], cwd=HERE.parent, text=True).strip())
for name, text in quality.tables(quality.ours(), chosen):
    publish(name, text)
    if name == "steadiness":
        steadiness.plot(quality.entrants_of(name, quality.ours()), DOCS / "steadiness.png")
