"""IMM's `.asf` files, whose coordinates are fractions of the image's width and height."""

from pathlib import Path

import numpy as np

from mmdn_rt.datasets.images import beside_their_images
from mmdn_rt.datasets.records import LabelledFace, Split
from mmdn_rt.datasets.text import numbered_lines, parse_numbers
from mmdn_rt.errors import InputError
from mmdn_rt.geometry import Array, as_complex
from mmdn_rt.images import image_size

# IMM has no split of its own. A file's name starts with its subject's number.
LAST_TRAINING_SUBJECT = 30


def read_asf(path: Path, points: int) -> Array:
    """(points, 2) fractions. After the count, each row is: path, type, x, y, number, from, to."""
    lines = numbered_lines(path)
    if len(lines) <= points or parse_numbers(path, *lines[0], 1) != [points]:
        raise InputError(f"{path} does not hold the schema's {points} points.")
    # Later files add three columns for the user's own flags.
    rows = [parse_numbers(path, number, " ".join(line.split()[:7]), 7) for number, line in lines[1 : points + 1]]
    return np.array(rows)[:, 2:4]


def read_imm(folder: Path, points: int, split: Split) -> list[LabelledFace]:
    faces = []
    for path, image in beside_their_images(folder, ".asf"):
        subject = path.stem.partition("-")[0]
        if split != "all" and not subject.isdecimal():
            raise InputError(f'{path} is not named as in IMM, so it is in neither split. Use the split "all".')
        if split == "all" or (int(subject) <= LAST_TRAINING_SUBJECT) == (split == "train"):
            faces.append(LabelledFace(image, as_complex(read_asf(path, points) * image_size(image) - 0.5)))
    return faces
