"""The CPU back end."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2

from mmdn_rt.backends.helpers import Helpers
from mmdn_rt.backends.protocol import Outputs, joined
from mmdn_rt.core.cpu import usable_cores
from mmdn_rt.core.errors import ModelError
from mmdn_rt.core.files import digest
from mmdn_rt.core.geometry import Array
from mmdn_rt.core.pictures import Color, Crop, HostPicture
from mmdn_rt.models.card import DetectorCard, LandmarkCard
from mmdn_rt.models.metadata import INT8_SUFFIX, graph_card, read_metadata
from mmdn_rt.models.registry import find_model

# onnxruntime sends usage data to Microsoft unless this is set before it loads. The call covers an
# application that has loaded it already. ORT_DISABLE_TELEMETRY=0 leaves its own default in place.
_QUIET = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"
import onnxruntime  # noqa: E402

if _QUIET:
    onnxruntime.disable_telemetry_events()

# The layers are small: further threads cost the application more than they save.
DEFAULT_THREADS = 2
MADE_FROM_KEY = "mmdn_rt_made_from"
# An int8 graph with this key cannot overflow the 16-bit sums of a CPU with no dot-product instruction.
PAIRS_FIT_KEY = "mmdn_rt_pairs_fit"


def default_threads() -> int:
    return min(DEFAULT_THREADS, usable_cores())


def session_options(threads: int | None) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    # Workers spin between layers, but must sleep between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The int8 graphs are already as they should run. These rewrites only add conversions to them.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.log_severity_level = 3
    return options


def open_session(model: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(
            model, session_options(threads), providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            f"{model if isinstance(model, Path) else 'The model'} is damaged or is not an ONNX model: {error}"
        ) from error


def _int8_kernels() -> str | None:
    """How this CPU multiplies bytes, if it does so quickly: by a "dot" product, or in "pairs" summed in 16 bits.

    AVX-VNNI is a dot product too, but OpenCV does not report it. Every CPU that has it has AVX2.
    """
    if os.environ.get("MMDN_RT_INT8") == "0":
        return None
    features = set(map(cv2.getHardwareFeatureName, filter(cv2.checkHardwareSupport, range(256))))
    return "dot" if features & {"AVX512VNNI", "NEON_DOTPROD"} else "pairs" if "AVX2" in features else None


def int8_path(graph: Path) -> Path:
    return graph.with_suffix(INT8_SUFFIX)


def open_fastest(graph: Path, threads: int | None) -> tuple[onnxruntime.InferenceSession, str]:
    """The graph's int8 copy, if this CPU suits it and it was made from this very graph. Also names which it is."""
    if int8_path(graph).is_file() and (kernels := _int8_kernels()):
        metadata = read_metadata(int8_path(graph))
        is_exact = kernels == "dot" or PAIRS_FIT_KEY in metadata
        if is_exact and metadata.get(MADE_FROM_KEY) == digest(graph.read_bytes()):
            return open_session(int8_path(graph), threads), "int8"
    return open_session(graph, threads), "int8" if graph.name.endswith(INT8_SUFFIX) else "fp32"


def run_batch(session: onnxruntime.InferenceSession, pixels: Array) -> Outputs:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {session.get_inputs()[0].name: pixels}), strict=True))


def _run_one(session: onnxruntime.InferenceSession, crop: Crop) -> Outputs:
    return run_batch(session, crop.picture.crop(crop.window, crop.most_samples)[None])


def run_session(session: onnxruntime.InferenceSession, crops: Sequence[Crop]) -> Outputs:
    """One at a time: a CPU gains little from a batch, and a result's last bits would depend on its company."""
    return joined([_run_one(session, crop) for crop in crops])


class OnnxRuntimeBackend:
    """Threads share either each layer or whole inputs, as the model's card says."""

    name = "onnxruntime"

    def __init__(self, model: str | Path, detector: str | Path, threads: int | None = None) -> None:
        model_path, detector_path = find_model(model, ".onnx"), find_model(detector, ".onnx")
        threads = threads or default_threads()
        self.card, self.detector_card = graph_card(model_path, LandmarkCard), graph_card(detector_path, DetectorCard)
        self._shares_layers = threads > 1 and self.card.threads_share_layers
        self._network, self.precision = open_fastest(model_path, threads if self._shares_layers else 1)
        self._detector, _ = open_fastest(detector_path, 1)
        self._helpers = Helpers(threads - 1)
        self._begun: dict[Crop, Callable[[], Outputs]] = {}

    def picture(self, image: object, color: Color) -> HostPicture:
        return HostPicture.of(image, color)

    def landmarks(self, crops: Sequence[Crop]) -> Outputs:
        return (run_session if self._shares_layers else self._share_out)(self._network, crops)

    def prefetch_tiles(self, tiles: Sequence[Crop]) -> None:
        if not self._shares_layers:
            self._begun = {tile: self._helpers.begin(partial(_run_one, self._detector, tile)) for tile in tiles}

    def detect(self, tiles: Sequence[Crop]) -> Array:
        return self._share_out(self._detector, tiles)["cells"]

    def close(self) -> None:
        self._helpers.close()
        self._network = self._detector = None
        self._begun = {}

    def _share_out(self, session: onnxruntime.InferenceSession, crops: Sequence[Crop]) -> Outputs:
        """The helpers work from the front, and this thread from the back until they meet."""
        waits = []
        for number, crop in enumerate(crops, 1):
            job = partial(_run_one, session, crop)
            is_ready = crop in self._begun or number == len(crops)  # the last is this thread's own
            waits.append(self._begun.pop(crop, job) if is_ready else self._helpers.begin(job))
        return joined([wait() for wait in reversed(waits)][::-1])
