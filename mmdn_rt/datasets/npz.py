"""Labels for a folder of images in one `labels.npz`.

Arrays, one row a face: `image` (file names); `points68` (0-based, NaN where unlabelled); and
optionally `visible68` (2 visible, 1 occluded, 0 turned away). Other schemas change the number.
"""

from pathlib import Path

import numpy as np

from mmdn_rt.datasets.records import LabelledFace, Split
from mmdn_rt.errors import InputError
from mmdn_rt.geometry import as_complex


def read_npz(path: Path, points: int, split: Split) -> list[LabelledFace]:
    path = path / "labels.npz" if path.is_dir() else path
    with np.load(path) as arrays:
        if missing := {"image", f"points{points}"} - set(arrays):
            raise InputError(f"{path} has no array named {' or '.join(sorted(missing))}.")
        names, shapes = arrays["image"], as_complex(arrays[f"points{points}"])
        visibility = arrays.get(f"visible{points}", np.full(shapes.shape, 2))
    return [
        LabelledFace(path.parent / name, shape, visible == 1)
        for name, shape, visible in zip(names, shapes, visibility, strict=True)
    ]
