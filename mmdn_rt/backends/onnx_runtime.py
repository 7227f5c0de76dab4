"""The CPU back end."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from mmdn_rt.backends.protocol import Landmarks
from mmdn_rt.errors import ModelError
from mmdn_rt.files import digest
from mmdn_rt.geometry import Array
from mmdn_rt.model_card import CardT, DetectorCard, LandmarkCard, find_model, read_card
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
LARGEST_BATCH = 4
# `fast` is under this and `accurate` over it, however their weights are stored.
LARGE_GRAPH_BYTES = 6e6
MADE_FROM_KEY = "mmdn_rt_made_from"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    return min(DEFAULT_THREADS, usable_cores())


def open_session(model: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    # Workers spin between layers, but must sleep between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            f"{model if isinstance(model, Path) else 'The model'} is damaged or is not an ONNX model: {error}"
        ) from error


def card_of(session: onnxruntime.InferenceSession, path: Path, kind: type[CardT]) -> CardT:
    return read_card(session.get_modelmeta().custom_metadata_map, path, kind)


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
    return _joined(results)


def _joined(results: list[list[Array]]) -> list[Array]:
    return results[0] if len(results) == 1 else [np.concatenate(parts) for parts in zip(*results, strict=True)]


class _Runner:
    """One network. Small ones share out whole inputs, as a layer is done before a second thread could be woken."""

    def __init__(self, graph: Path, threads: int) -> None:
        is_large = graph.stat().st_size > LARGE_GRAPH_BYTES
        self.session, self.precision = open_fastest(graph, threads if is_large else 1)
        self._lanes = 1 if is_large else threads
        self._helpers = ThreadPoolExecutor(max(self._lanes - 1, 1), "mmdn_rt network")

    def __call__(self, cuts: Sequence[Cut]) -> list[Array]:
        if len(cuts) == 1 or self._lanes == 1:
            return run_session(self.session, cuts)
        share = math.ceil(len(cuts) / self._lanes)
        own, *parts = (cuts[start : start + share] for start in range(0, len(cuts), share))
        handed_out = [self._helpers.submit(run_session, self.session, part) for part in parts]
        results = [run_session(self.session, own)]
        # A helper may not have begun: on a busy machine, or in a forked process, which has none.
        for part, work in zip(parts, handed_out, strict=True):
            results.append(run_session(self.session, part) if work.cancel() else work.result())
        return _joined(results)

    def close(self) -> None:
        self._helpers.shutdown()
        del self.session


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, model: str | Path, detector: str | Path, threads: int | None = None) -> None:
        model_path, detector_path = find_model(model, ".onnx"), find_model(detector, ".onnx")
        threads = threads or default_threads()
        self._network, self._detector = _Runner(model_path, threads), _Runner(detector_path, threads)
        self.precision = self._network.precision
        self.card = card_of(self._network.session, model_path, LandmarkCard)
        self.detector_card = card_of(self._detector.session, detector_path, DetectorCard)

    def picture(self, image: object, color: Color) -> HostPicture:
        return HostPicture.of(image, color)

    def landmarks(self, crops: Sequence[Cut]) -> Landmarks:
        return Landmarks(*self._network(crops))

    def detect(self, tiles: Sequence[Cut]) -> Array:
        return self._detector(tiles)[0]

    def close(self) -> None:
        self._network.close()
        self._detector.close()
