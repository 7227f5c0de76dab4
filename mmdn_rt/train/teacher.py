"""Distillation: a teacher labels pictures once, and the student trains on them as on any others."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import track

from mmdn_rt.backends.onnx_runtime import open_session
from mmdn_rt.datasets.formats import read_faces
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.errors import InputError
from mmdn_rt.files import digest, replacing
from mmdn_rt.geometry import Array
from mmdn_rt.images import list_images, read_image
from mmdn_rt.model_card import LandmarkCard, find_model, read_card
from mmdn_rt.schemas import Schema
from mmdn_rt.tracking.landmarker import Landmarker
from mmdn_rt.train.recipe import FaceSource

# In face sizes. A face that the teacher labels differently in a mirror is one that it does not know.
LARGEST_DISAGREEMENT = 0.035
COVERED_BELOW = 0.25
# Smaller faces hold too little detail to learn from.
SMALLEST_FACE = 48


def teacher_card(teacher: str) -> LandmarkCard:
    path = find_model(teacher, ".onnx")
    return read_card(open_session(path).get_modelmeta().custom_metadata_map, path, LandmarkCard)


def label_with_teacher(folder: Path, source: FaceSource, schema: Schema, workspace: Path) -> list[LabelledFace]:
    assert source.teacher is not None
    if teacher_card(source.teacher).schema.name != schema.name:
        raise InputError(f"The teacher {source.teacher} does not have the recipe's schema, {schema.name}.")
    images = [path.resolve() for path in list_images(folder)]
    identity = digest(find_model(source.teacher, ".onnx").read_bytes(), source.teacher_detector, images)
    path = workspace / f"model_labelled_{identity}.npz"
    if not path.exists():
        with Landmarker(model=source.teacher, detector=source.teacher_detector, min_face=SMALLEST_FACE) as teacher:
            rows = [
                (str(image), *label)
                for image in track(images, f"Labelling {folder.name}")
                for label in _label(teacher, image)
            ]
        if not rows:
            raise InputError(f"The teacher found no face that it is sure of in {folder}.")
        names, points, visible = zip(*rows, strict=True)
        arrays: dict[str, Any] = {"image": names, f"points{schema.points}": points, f"visible{schema.points}": visible}
        with replacing(path) as scratch:
            np.savez(scratch, **arrays)
    return read_faces(path, schema.points, "all")


def _label(teacher: Landmarker, path: Path) -> list[tuple[Array, Array]]:
    """Each face's points, averaged with those from its mirror image, and their visibility."""
    image, order, labels = read_image(path), teacher.schema.mirror_order, []
    mirrored = np.ascontiguousarray(image[:, ::-1])

    def reflect(points: Array) -> Array:
        return points[order] * (-1, 1) + (image.shape[1] - 1, 0)

    for face in teacher.detect(image):
        twin = teacher.refine(mirrored, reflect(face.landmarks))
        if twin is None:
            continue
        other = reflect(twin.landmarks)
        if np.linalg.norm(other - face.landmarks, axis=1).mean() < LARGEST_DISAGREEMENT * np.ptp(other, axis=0).max():
            covered = (face.confidence + twin.confidence[order]) / 2 < COVERED_BELOW
            labels.append(((face.landmarks + other) / 2, np.where(covered, 1, 2)))
    return labels
