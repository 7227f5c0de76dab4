"""How well a landmark network does on labelled faces, and whether a tracker would take them for faces at all."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mmdn_rt.core.errors import MmdnError
from mmdn_rt.core.geometry import Array, Window, as_complex, square_of_labels
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.models.card import LandmarkCard
from mmdn_rt.train.pictures import pixels

MOST_FACES, BATCH = 500, 50
LEAST_ACCEPTED = 50  # percent


@torch.no_grad()
def predict(
    network: nn.Module, card: LandmarkCard, faces: Sequence[LabelledFace]
) -> Iterator[tuple[Window, dict[str, Array]]]:
    """For each face, the crop around its labels and the network's outputs there."""
    device, mean_shape = next(network.parameters()).device, as_complex(np.array(card.mean_shape))
    for batch in itertools.batched(faces, BATCH):
        squares = [square_of_labels(face.shape, mean_shape) for face in batch]
        windows = [square.window(card.input_size, card.crop_scale) for square in squares]
        crops = np.stack([window.crop(pixels(face.image)) for window, face in zip(windows, batch, strict=True)])
        outputs = [values.cpu().numpy() for values in network(torch.from_numpy(crops).to(device))]
        for window, *values in zip(windows, *outputs, strict=True):
            yield window, {output.name: value for output, value in zip(card.outputs, values, strict=True)}


def score_faces(
    network: nn.Module, card: LandmarkCard, faces: Sequence[LabelledFace], most: float = MOST_FACES
) -> dict[str, float]:
    """NME, by the schema's first normaliser or else the face's size, and the share accepted. Both are percent."""
    normaliser, faces = next(iter(card.schema.normalisers), None), faces[:: int(len(faces) / most) + 1]
    errors, accepted, needed = [], [], card.thresholds
    for face, (window, found) in zip(faces, predict(network, card, faces), strict=True):
        accepted.append(
            found["score"] >= needed.accept_score and found["confidence"].mean() >= needed.accept_confidence
        )
        error = np.nanmean(np.abs(window.to_image(as_complex(found["points"])) - face.shape))
        size = abs(window.step) * card.input_size / card.crop_scale
        errors.append(error / (card.schema.normaliser(normaliser, face.shape) if normaliser else size))
    return {"nme": 100 * float(np.nanmean(errors)), "accepted": 100 * float(np.mean(accepted))} if errors else {}


def check_accepted(network: nn.Module, card: LandmarkCard, faces: Sequence[LabelledFace], path: Path) -> None:
    """Points can be right while their confidence is so low that a tracker turns every face down."""
    if (accepted := score_faces(network, card, faces)["accepted"]) < LEAST_ACCEPTED:
        flags = np.array([face.occluded for face in faces if face.occluded is not None])
        covered = flags.sum() / (len(faces) * card.schema.points)
        cause = (
            f"The labels mark {covered:.0%} of the points as covered, which lowers their confidence."
            if covered > 0.4
            else "Train for more steps, and look at the labels with `mmdn-rt preview`."
        )
        raise MmdnError(f"{path} is saved, but a tracker would accept only {accepted:.0f}% of its own faces. {cause}")
