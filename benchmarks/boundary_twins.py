"""Whether the boundary maps help: python benchmarks/boundary_twins.py DATA OUT [SEED ...]

For each seed it trains a network whose points they weigh, and its twin without them, in OUT. Run it again to resume.
"""

import dataclasses
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from arena import HERE, markdown
from face_sets import SCHEMA

from mmdn_rt.core.geometry import Square
from mmdn_rt.core.images import list_images, write_image
from mmdn_rt.datasets.images import load_image
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.evaluate.faces import read_test_set
from mmdn_rt.network.storage import load_network
from mmdn_rt.train.augment import occlude
from mmdn_rt.train.loop import train
from mmdn_rt.train.recipe import load_recipe
from mmdn_rt.train.validation import score_faces


def covered(faces: list[LabelledFace], textures: list[Path], folder: Path) -> list[LabelledFace]:
    """The same faces, each with something pasted over it."""
    rng, copies = np.random.default_rng(0), []
    for number, face in enumerate(faces):
        window, path = Square.around(face.shape).scaled(1.4).window(192), folder / f"{number}.png"
        write_image(path, occlude(window.crop(load_image(face)), [], textures, rng)[0])
        copies.append(dataclasses.replace(face, image=path, shape=window.from_image(face.shape)))
    return copies


def trained(data: Path, out: Path, maps: str, seed: str) -> Path:
    recipe = load_recipe(HERE.parent / f"train/ablations/boundary_{maps}", [f"schedule.seed={seed}"])
    model = out / f"{maps}_{seed}" / f"{recipe.name}.safetensors"
    # A model with no checkpoint beside it was trained on another machine.
    is_copy = model.exists() and not model.with_stem("checkpoint").exists()
    return model if is_copy else train(recipe, data, model.parent)


def main(data: Path, out: Path, seeds: list[str]) -> None:
    clean, hard = (read_test_set(data / name, SCHEMA, "test") for name in ("300w", "wflw"))
    with tempfile.TemporaryDirectory() as scratch:
        sets = {
            "300W": clean,
            "300W, covered": covered(clean, list_images(data / "no_face/objects"), Path(scratch)),
            "Hard WFLW": hard,
            "Hard WFLW, flagged as covered": [face for face in hard if "occlusion" in face.subsets],
        }
        rows = []
        for maps in ("off", "on"):
            for seed in seeds:
                network, card = load_network(trained(data, out, maps, seed))
                scores = (score_faces(network.eval(), card, faces, most=math.inf) for faces in sets.values())
                rows.append([maps, seed, *(f"{score['nme']:.3f}" for score in scores)])
    print(markdown(["Boundary maps", "Seed", *sets], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or ["0", "1"])
