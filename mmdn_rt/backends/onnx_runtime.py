"""The CPU back end."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mmdn_rt.backends.protocol import Landmarks
from mmdn_rt.errors import ModelError
from mmdn_rt.files import digest
from mmdn_rt.geometry import Array
from mmdn_rt.model_card import DetectorCard, LandmarkCard, find_model, read_card
from mmdn_rt.pictures import Color, Cut, HostPicture

# onnxruntime sends usage data to Microsoft unless this is set before it loads. The call covers an
# application that has loaded it already. ORT_DISABLE_TELEMETRY=0 leaves its own default in place.
_QUIET = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"
import onnxruntime  # noqa: E402

if _QUIET:
    onnxruntime.disable_telemetry_events()

# The layers are small: further threads cost the application more than they save.
DEFAULT_THREADS = 2
# Larger batches run no faster on a CPU, and onnxruntime never gives their memory back.
LARGEST_BATCH = 8
MADE_FROM_KEY = "mmdn_rt_made_from"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(model: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or min(DEFAULT_THREADS, usable_cores())
    # Workers spin between layers, but must sleep between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            f"{model if isinstance(model, Path) else 'The model'} is damaged or is not an ONNX model: {error}"
        ) from error


def _int8_is_exact_and_fast() -> bool:
    """Without VNNI, x86 adds int8 products in 16 bits, which can overflow, and gains little speed."""
    features = map(cv2.getHardwareFeatureName, filter(cv2.checkHardwareSupport, range(64)))
    return os.environ.get("MMDN_RT_INT8") != "0" and "AVX512VNNI" in features


def int8_path(graph: Path) -> Path:
    return graph.with_suffix(".int8.onnx")


def open_fastest(graph: Path, threads: int | None) -> tuple[onnxruntime.InferenceSession, str]:
    """The graph's int8 copy, if this CPU suits it and it was made from this very graph. Also names which it is."""
    if int8_path(graph).is_file() and _int8_is_exact_and_fast():
        session = open_session(int8_path(graph), threads)
        if session.get_modelmeta().custom_metadata_map.get(MADE_FROM_KEY) == digest(graph.read_bytes()):
            return session, "int8"
    return open_session(graph, threads), "fp32"


def run_session(session: onnxruntime.InferenceSession, cuts: Sequence[Cut]) -> list[Array]:
    results, input_name = [], session.get_inputs()[0].name
    for start in range(0, len(cuts), LARGEST_BATCH):
        pixels = [picture.cut(window, samples) for picture, window, samples in cuts[start : start + LARGEST_BATCH]]
        results.append(session.run(None, {input_name: pixels[0][None] if len(pixels) == 1 else np.stack(pixels)}))
    return results[0] if len(results) == 1 else [np.concatenate(parts) for parts in zip(*results, strict=True)]


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, model: str | Path, detector: str | Path, threads: int | None = None) -> None:
        model_path, detector_path = find_model(model, ".onnx"), find_model(detector, ".onnx")
        self._network, self.precision = open_fastest(model_path, threads)
        self._detector, _ = open_fastest(detector_path, 1)  # a tile is done before a second thread could be woken
        self.card = read_card(self._network.get_modelmeta().custom_metadata_map, model_path, LandmarkCard)
        self.detector_card = read_card(self._detector.get_modelmeta().custom_metadata_map, detector_path, DetectorCard)

    def picture(self, image: object, color: Color) -> HostPicture:
        return HostPicture.of(image, color)

    def landmarks(self, crops: Sequence[Cut]) -> Landmarks:
        return Landmarks(*run_session(self._network, crops))

    def detect(self, tiles: Sequence[Cut]) -> Array:
        return run_session(self._detector, tiles)[0]

    def close(self) -> None:
        self._network = self._detector = None
