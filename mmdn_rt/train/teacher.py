"""Distillation: a teacher labels pictures once, and the student trains on them as on any others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import track

from mmdn_rt.backends.steps import run
from mmdn_rt.core.errors import InputError
from mmdn_rt.core.files import digest, replacing
from mmdn_rt.core.geometry import Array, Square, as_points
from mmdn_rt.core.images import list_images, read_image
from mmdn_rt.core.schemas import Schema
from mmdn_rt.datasets.formats import read_faces
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.detectors.protocol import SearchPlan
from mmdn_rt.models.card import LandmarkCard
from mmdn_rt.models.metadata import graph_card
from mmdn_rt.models.registry import find_model, model_file
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.fitting import Prediction, fit, fit_once
from mmdn_rt.tracking.settings import Settings
from mmdn_rt.train.recipe import FaceSource
from mmdn_rt.train.relabelling import COVERED_BELOW

# In face sizes. A face that the teacher labels differently from view to view is one that it does not know.
LARGEST_DISAGREEMENT = 0.025
# Each face is seen at these sizes and rolls, and so is its mirror image.
VIEWS = ((0.97, 0.06), (1.05, -0.06))
# Smaller faces hold too little detail to learn from.
SMALLEST_FACE = 48


def teacher_card(teacher: str) -> LandmarkCard:
    return graph_card(model_file(teacher), LandmarkCard)


def label_with_teacher(folder: Path, source: FaceSource, schema: Schema, workspace: Path) -> list[LabelledFace]:
    assert source.teacher is not None
    if teacher_card(source.teacher).schema.name != schema.name:
        raise InputError(f"The teacher {source.teacher} does not have the recipe's schema, {schema.name}.")
    images = [path.resolve() for path in list_images(folder)]
    identity = digest(find_model(source.teacher, ".onnx").read_bytes(), source.teacher_detector, images)
    path = workspace / f"model_labelled_{identity}.npz"
    if not path.exists():
        with Engine(
            Settings(model=source.teacher, detector=source.teacher_detector, min_face=SMALLEST_FACE)
        ) as teacher:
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


def _label(teacher: Engine, path: Path) -> Iterator[tuple[Array, Array]]:
    """Each face's points and their visibility, as the mean of several views.

    It takes faces that `detect` would find too unclear, as a student has most to learn from those.
    """
    image, networks, template = read_image(path), teacher.backend, teacher.template
    width, order = image.shape[1], teacher.schema.mirror_order
    picture, mirror = teacher.picture(image), teacher.picture(image[:, ::-1])
    proposals = run(networks, teacher.new_scanner().propose(picture, image, SearchPlan()))
    faces: list[Prediction] = []
    for found in run(networks, fit(template, picture, proposals, 2)):
        if found.score < template.card.thresholds.hopeless_score or any(found.is_same_face(other) for other in faces):
            continue
        views = [
            Square(found.square.centre, found.square.size * zoom, found.square.roll + turn) for zoom, turn in VIEWS
        ]
        plain = run(networks, fit_once(template, picture, views))
        mirrored = run(networks, fit_once(template, mirror, [view.mirrored(width) for view in views]))
        shapes = np.array([*(one.shape for one in plain), *(width - 1 - one.shape[order].conj() for one in mirrored)])
        confidence = np.mean([*(one.confidence for one in plain), *(one.confidence[order] for one in mirrored)], 0)
        agrees = np.abs(shapes - shapes.mean(0)).mean() < LARGEST_DISAGREEMENT * found.square.size
        if agrees and min(one.score for one in plain + mirrored) > template.card.thresholds.keep_score:
            faces.append(found)
            yield as_points(shapes.mean(0)), np.where(confidence < COVERED_BELOW, 1, 2)
