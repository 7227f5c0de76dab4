"""An int8 copy of a graph, for CPUs with dot-product instructions.

Its ranges come from the packaged portrait, so export needs no data. Each crop is standardised and
each layer normalised, so other pictures reach much the same values.
"""

import logging
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mmdn_rt.geometry import Array, Square
from mmdn_rt.model_card import Card
from mmdn_rt.portrait import portrait, sample_cuts

CALIBRATION_CROPS = 96
# The steps between convolutions that run in int8 too, and how many of their inputs are data.
_DATA_INPUTS = {"Add": 2, "Relu": 1, "Resize": 1}


def _calibration_crops(card: Card) -> Iterator[Array]:
    """The face and the rest of the picture, in many lights."""
    rng, still = np.random.default_rng(1), portrait()
    for index, (picture, window, _) in enumerate(sample_cuts(card, CALIBRATION_CROPS)):
        anywhere = Square(complex(*rng.uniform(100, 400, 2)), rng.uniform(60, 400), rng.uniform(0, math.tau))
        crop = picture.cut(window) if index % 2 else anywhere.window(window.width).cut(still)
        curve = 255 * np.linspace(0, 1, 256) ** math.exp(rng.normal(0, 0.5)) * rng.uniform(0.6, 1.3)
        yield cv2.LUT(crop, curve.clip(0, 255).astype(np.uint8))[None]


class _Reader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, card: Card) -> None:
        self._feeds = ({name: crop} for crop in _calibration_crops(card))

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _inner_nodes(graph: onnx.GraphProto) -> list[str]:
    """All but the first convolution, which is slower in int8, and the last, whose logits need their precision."""
    rectified = {name for node in graph.node if node.op_type in _DATA_INPUTS for name in node.input}
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.output[0] in rectified]
    chosen, in_int8 = [], set[str]()
    for node in graph.node:
        follows = node.op_type in _DATA_INPUTS and in_int8.issuperset(node.input[: _DATA_INPUTS[node.op_type]])
        if follows or node in convolutions[1:]:
            chosen.append(node.name)
            in_int8.update(node.output)
    return chosen


def to_int8(model: onnx.ModelProto, card: Card) -> onnx.ModelProto:
    logging.disable(logging.WARNING)  # it advises a preparation step that the exporter has already done
    try:
        with tempfile.TemporaryDirectory() as scratch:
            source, target = Path(scratch) / "float.onnx", Path(scratch) / "int8.onnx"
            onnx.save(model, source)
            reader, nodes = _Reader(model.graph.input[0].name, card), _inner_nodes(model.graph)
            quantize_static(
                source, target, reader, per_channel=True, activation_type=QuantType.QUInt8, nodes_to_quantize=nodes
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
