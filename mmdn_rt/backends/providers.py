"""onnxruntime's other execution providers, for the GPUs that TensorRT does not serve. Crops are cut on the CPU."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from mmdn_rt.backends.comparison import HALF_PRECISION, Comparison
from mmdn_rt.backends.onnx_runtime import open_session, run_batch, run_session, session_options
from mmdn_rt.backends.profile import Profile
from mmdn_rt.backends.protocol import Outputs, joined
from mmdn_rt.core.errors import BackendError, ExportError
from mmdn_rt.core.geometry import Array
from mmdn_rt.core.pictures import Color, Crop, HostPicture
from mmdn_rt.models.card import Card, DetectorCard, LandmarkCard
from mmdn_rt.models.metadata import graph_card
from mmdn_rt.models.registry import find_model


class Provider(NamedTuple):
    name: str
    package: str  # the build of onnxruntime that has it
    options: Callable[[int], dict[str, str]]  # given the number of the GPU


def _openvino_options(device: int) -> dict[str, str]:
    """It is also a quick runtime for a CPU, so device 0 is the CPU where there is no GPU."""
    devices = onnxruntime.capi._pybind_state.get_available_openvino_device_ids()
    choices = [name for name in devices if name.startswith("GPU")] or ["CPU"]
    if device >= len(choices):
        raise BackendError(f"There is no device {device}: OpenVINO has {', '.join(choices)}, numbered from 0.")
    return {"device_type": choices[device], "precision": "FP32"}


# Each is held to FP32, as the attention and the Newton-Schulz iteration overflow in FP16.
PROVIDERS = {
    "onnxruntime-cuda": Provider(
        "CUDAExecutionProvider", "onnxruntime-gpu", lambda device: {"device_id": str(device), "use_tf32": "0"}
    ),
    "onnxruntime-directml": Provider(
        "DmlExecutionProvider", "onnxruntime-directml", lambda device: {"device_id": str(device)}
    ),
    "onnxruntime-coreml": Provider(
        "CoreMLExecutionProvider", "onnxruntime", lambda _: {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
    ),
    "onnxruntime-openvino": Provider("OpenVINOExecutionProvider", "onnxruntime-openvino", _openvino_options),
}


class _Network[CardT: Card]:
    """A session for each batch size, as most providers compile for one shape. Each is checked against the CPU."""

    def __init__(self, path: Path, kind: type[CardT], provider: Provider, threads: int | None, device: int) -> None:
        self.card: CardT = graph_card(path, kind)
        self._lock = threading.Lock()  # DirectML's sessions take one call at a time
        self._sessions = {
            batch: _open(path, provider, threads, device, batch) for batch in Profile().batches(self.card)
        }
        comparison = Comparison(self.card, partial(run_session, open_session(path, threads)))
        for batch in self._sessions:
            try:
                comparison.check(f"{self.card.name} on {provider.name}", partial(self._run, batch), HALF_PRECISION)
            except ExportError as error:
                raise BackendError(str(error)) from error

    def run(self, crops: Sequence[Crop]) -> Outputs:
        return self._run(next((batch for batch in self._sessions if batch >= len(crops)), max(self._sessions)), crops)

    def _run(self, batch: int, crops: Sequence[Crop]) -> Outputs:
        parts = []
        for start in range(0, len(crops), batch):
            pixels = [picture.crop(window, samples) for picture, window, samples in crops[start : start + batch]]
            with self._lock:
                outputs = run_batch(self._sessions[batch], np.array(pixels + pixels[-1:] * (batch - len(pixels))))
            parts.append({name: output[: len(pixels)] for name, output in outputs.items()})
        return joined(parts)


def _open(path: Path, provider: Provider, threads: int | None, device: int, batch: int) -> onnxruntime.InferenceSession:
    options, providers = session_options(threads), [(provider.name, provider.options(device))]
    options.add_free_dimension_override_by_name("batch", batch)
    options.enable_mem_pattern = False  # DirectML refuses it
    try:
        session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BackendError(f"{provider.name} cannot run {path.name}: {error}") from error
    if provider.name not in session.get_providers():  # onnxruntime only logs that its libraries did not load
        raise BackendError(f"{provider.name} did not start. onnxruntime's own message is above.")
    return session


class ProviderBackend:
    precision = "fp32"

    def __init__(self, name: str, model: str | Path, detector: str | Path, threads: int | None, device: int) -> None:
        self.name, provider = name, PROVIDERS[name]
        if provider.name not in onnxruntime.get_available_providers():
            fix = f"Put {provider.package} in its place: pip uninstall onnxruntime, then pip install {provider.package}"
            raise BackendError(
                f"This build of onnxruntime has no {provider.name}. "
                + ("That needs macOS." if provider.package == "onnxruntime" else fix)
            )
        self._network = _Network(find_model(model, ".onnx"), LandmarkCard, provider, threads, device)
        self._detector = _Network(find_model(detector, ".onnx"), DetectorCard, provider, threads, device)
        self.card, self.detector_card = self._network.card, self._detector.card

    def picture(self, image: object, color: Color) -> HostPicture:
        return HostPicture.of(image, color)

    def landmarks(self, crops: Sequence[Crop]) -> Outputs:
        return self._network.run(crops)

    def prefetch_tiles(self, tiles: Sequence[Crop]) -> None:
        """Each run waits for its own result, so an early start would gain nothing."""

    def detect(self, tiles: Sequence[Crop]) -> Array:
        return self._detector.run(tiles)["cells"]

    def close(self) -> None:
        del self._network, self._detector
