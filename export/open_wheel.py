"""Build the wheel that holds no non-commercial file: python -m export.open_wheel [OUT]

It is named mmdn_rt_open, is imported as mmdn_rt, and is Apache-2.0 throughout. A model goes in only if the card
in every one of its files, and of its detector's, says so.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mmdn_rt.models.card import Card, read_card
from mmdn_rt.models.metadata import read_metadata
from mmdn_rt.models.registry import SHIPPED

ROOT = Path(__file__).resolve().parent.parent
NAME, LICENCE = "mmdn_rt_open", "Apache-2.0"
WEIGHTS = Path("mmdn_rt/models/weights")
SUFFIXES = (".onnx", ".int8.onnx", ".safetensors")


def card_in(path: Path) -> Card:
    return read_card(read_metadata(path), path, Card)


def open_files(folder: Path) -> dict[Path, Card]:
    chosen = {}
    for model in SHIPPED:
        paths = [folder / f"{name}{suffix}" for name in (model.name, model.detector) for suffix in SUFFIXES]
        cards = {path: card_in(path) for path in paths if path.is_file()}
        if len(cards) == len(paths) and all(card.terms == LICENCE for card in cards.values()):
            chosen |= cards
    if not chosen:
        sys.exit(f"{folder} has no whole model and detector whose terms are {LICENCE}.")
    return chosen


def notice(cards: dict[str, Card]) -> str:
    lines = [
        f"# {NAME}\n",
        "mmdn_rt, which tracks faces in live video, without its non-commercial models. Import it as `mmdn_rt`, and do",
        "not install both. The code and the weights here are under the Apache License 2.0.",
    ]
    for name, card in cards.items():
        lines += [f"\n`{name}` learnt from:\n", *(f"- {credit}" for credit in card.training_data)]
    return "\n".join(lines) + "\n"


def stage(root: Path, target: Path) -> None:
    """Copy into `target` a project that has only what may be shipped."""
    files = open_files(root / WEIGHTS)
    shutil.copytree(root / "mmdn_rt", target / "mmdn_rt", ignore=shutil.ignore_patterns("weights", "__pycache__"))
    shutil.copy(root / "LICENSE", target)
    (target / WEIGHTS).mkdir()
    for path in files:
        shutil.copy(path, target / WEIGHTS)
    for path in (target / "README.md", target / WEIGHTS / "LICENSE.md"):
        path.write_text(notice({card.name: card for card in files.values()}), "utf-8")
    # The extras name each other, and under the old name would fetch the other wheel.
    project = re.sub(
        r'(?m)(^name = "|")mmdn_rt(?=\[|"$)', rf"\g<1>{NAME}", (root / "pyproject.toml").read_text("utf-8")
    )
    project = re.sub(r"(?m)^license = .*", f'license = "{LICENCE}"', project)
    (target / "pyproject.toml").write_text(project.partition("[tool.ruff]")[0], "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stage(ROOT, Path(scratch))
        out = sys.argv[1] if len(sys.argv) > 1 else "dist"
        sys.exit(subprocess.call([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", out, scratch]))
