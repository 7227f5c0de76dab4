"""Reading the sets that `mmdn-rt label` writes."""

from pathlib import Path

import numpy as np

from mmdn_rt.core.files import digest
from mmdn_rt.core.geometry import as_complex
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.labelling.face_sets import LABELS, POINTS, FaceSet
from mmdn_rt.labelling.rig import Rig
from mmdn_rt.models.registry import find_model
from mmdn_rt.train.recipe import FaceSource
from mmdn_rt.train.relabelling import relabel
from mmdn_rt.train.samples import TrainingFace, WholeFaceLabels


def read_labelled_set(folder: Path, source: FaceSource, rig: Rig | None, cache: Path) -> list[TrainingFace]:
    labels = FaceSet.load(folder / LABELS)
    has_visibility = labels.covered.max(1) >= 0
    if source.teacher is not None:
        teacher = find_model(source.teacher, ".safetensors").read_bytes()
        convention = rig and rig.from_rule.tobytes()
        origin = digest(teacher, (folder / LABELS).read_bytes(), source.relabel, convention)
        path = cache / f"model_labelled_{origin}.npz"
        if not path.exists():
            relabel(_in_convention(labels, rig), folder, source).save(path)
        labels = FaceSet.load(path)
    labels = _in_convention(labels, rig)
    covered, gaze = labels.covered[:, :POINTS] > 0, as_complex(labels.gaze).tolist()
    return [
        TrainingFace(
            LabelledFace(folder / str(labels.image[row]), labels.skeleton[row, :POINTS], covered[row]),
            source,
            bool(has_visibility[row]),
            WholeFaceLabels(
                labels.skeleton[row, POINTS:], labels.coefficients[row], labels.blendshapes[row], gaze[row]
            ),
            int(labels.person[row]),
        )
        for row in np.flatnonzero(np.isfinite(labels.skeleton[:, :POINTS]).mean(1) > max(source.least_labelled, 0.1))
    ]


def _in_convention(labels: FaceSet, rig: Rig | None) -> FaceSet:
    if rig is not None:
        labels.skeleton[labels.by_rule] = labels.skeleton[labels.by_rule] @ rig.from_rule.T
        labels.by_rule[:] = False
    return labels
