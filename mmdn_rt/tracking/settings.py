"""The settings that every tracker takes, with their defaults and limits."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.pictures import Color
from mmdn_rt.detectors.boxes import BoxDetector
from mmdn_rt.models.card import DetectorCard, DetectorThresholds, LandmarkCard
from mmdn_rt.models.registry import SHIPPED, default_model, detector_for

MOST_FACES = 1024
NAMED_DETECTORS = ("builtin", "mediapipe")
SHIPPED_DETECTORS = tuple(model.detector for model in SHIPPED)
# However low `min_score` is. Below this, most of a frame would be proposed.
LEAST_PROPOSAL_SCORE = 0.1


def check_number(name: str, value: Any, lowest: float, highest: float = math.inf, *, whole: bool = False) -> None:
    kinds = (int, np.integer) if whole else (int, float, np.integer, np.floating)
    if not isinstance(value, kinds) or not lowest <= value <= highest:
        limits = f"from {lowest:g} to {highest:g}" if math.isfinite(highest) else f"of at least {lowest:g}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {limits}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The last three have no effect on still images.

    Args:
        model: A shipped name, or the path of an exported model.
        backend: "auto", "onnxruntime", "tensorrt" or "torch". `auto` takes TensorRT where it works.
            For other GPUs: "onnxruntime-cuda", "-directml", "-coreml" or "-openvino".
        detector: "builtin", which is the shipped one that goes with the model; "mediapipe"; a shipped detector's
            name or the path of your own; or a function from an image to boxes (x0, y0, x1, y1).
        max_faces: The most faces returned. Each costs one run of the network.
        min_face: The width in pixels of the smallest face looked for: 32 by default, or a sixtieth
            of the image's longer side if that is more. Halving it makes the search four times dearer.
        min_score: The score that a new face needs, 0.9 for the shipped models. Lower it to miss fewer
            faces, at the cost of more false ones and more work.
        color: The channel order of the images, "bgr" as in OpenCV or "rgb".
        threads: CPU threads for the networks, 2 by default. Results do not depend on it.
        device: The number of the GPU, for the GPU back ends.
        smoothing: Raise it for calmer points, at the cost of the smallest movements. None turns it off.
        detect_interval: Seconds within which the whole frame is searched for newcomers. Halving it
            doubles the detector's cost.
        lost_timeout: Seconds for which a hidden face keeps its id.
    """

    model: str | Path = default_model().name
    backend: str = "auto"
    detector: str | Path | BoxDetector = "builtin"
    max_faces: int = MOST_FACES
    min_face: float | None = None
    min_score: float | None = None
    color: Color = "bgr"
    threads: int | None = None
    device: int = 0
    smoothing: float | None = 1.0
    detect_interval: float = 1.0
    lost_timeout: float = 1.5

    def __post_init__(self) -> None:
        check_number("max_faces", self.max_faces, 1, MOST_FACES, whole=True)
        check_number("device", self.device, 0, whole=True)
        check_number("detect_interval", self.detect_interval, 0)
        check_number("lost_timeout", self.lost_timeout, 0, 3600)
        if self.min_face is not None:
            check_number("min_face", self.min_face, 12, 16384)
        if self.min_score is not None:
            check_number("min_score", self.min_score, 0, 1)
        if self.threads is not None:
            check_number("threads", self.threads, 1, 256, whole=True)
        if self.smoothing is not None:
            check_number("smoothing", self.smoothing, 0, 100)
        if self.color not in ("bgr", "rgb"):
            raise InputError(f'color must be "bgr" or "rgb", not {self.color!r}.')
        is_file = isinstance(self.detector, str | os.PathLike) and os.path.isfile(self.detector)
        if not (callable(self.detector) or is_file or self.detector in NAMED_DETECTORS + SHIPPED_DETECTORS):
            raise InputError(
                'detector must be "builtin", "mediapipe", a shipped name, a model file or a function, '
                f"not {self.detector!r}."
            )

    @property
    def detector_model(self) -> str | Path:
        """The shipped name or the path of the detector network that the back end loads."""
        if callable(self.detector) or self.detector in NAMED_DETECTORS:
            return detector_for(self.model)
        return self.detector if self.detector in SHIPPED_DETECTORS else Path(self.detector)


def with_min_score(
    card: LandmarkCard, detector: DetectorCard, min_score: float | None
) -> tuple[LandmarkCard, DetectorCard]:
    """The cards with their thresholds moved. A lower score would gain little unless the other tests eased with it."""
    if min_score is None:
        return card, detector
    limits = card.thresholds
    share, score = min(min_score / limits.accept_score, 1.0), max(min_score, limits.hopeless_score)
    limits = replace(
        limits,
        accept_score=score,
        keep_score=max(limits.keep_score * share, limits.hopeless_score),
        accept_confidence=limits.accept_confidence * share,
    )
    eased = {name: max(value * share, LEAST_PROPOSAL_SCORE) for name, value in vars(detector.thresholds).items()}
    return replace(card, thresholds=limits), replace(detector, thresholds=DetectorThresholds(**eased))
