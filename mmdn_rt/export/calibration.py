"""The range of each feature map, and samples of each convolution's input, for int8.

They come from the packaged portrait, which is in the public domain: export needs no data, and adds no terms to a model.
Each crop is standardised and each layer normalised, so other pictures reach much the same values.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from mmdn_rt.backends.onnx_runtime import open_session
from mmdn_rt.core.geometry import Array, Square
from mmdn_rt.export.nodes import attributes
from mmdn_rt.models.card import Card
from mmdn_rt.models.portrait import portrait, sample_crops

CALIBRATION_CROPS, PATCHES_PER_CROP, PEAK_CELLS = 96, 64, 24


@dataclass(frozen=True)
class Statistics:
    """For each crop and channel: (crops, channels) arrays."""

    lowest: Array
    highest: Array


def _crops(card: Card) -> Iterator[Array]:
    """The face and the rest of the picture, in many lights."""
    rng, still = np.random.default_rng(1), portrait()
    for index, (picture, window, _) in enumerate(sample_crops(card, CALIBRATION_CROPS)):
        anywhere = Square(complex(*rng.uniform(100, 400, 2)), rng.uniform(60, 400), rng.uniform(0, math.tau))
        crop = picture.crop(window) if index % 2 else anywhere.window(window.width).crop(still)
        curve = 255 * np.linspace(0, 1, 256) ** math.exp(rng.normal(0, 0.5)) * rng.uniform(0.6, 1.3)
        yield cv2.LUT(crop, curve.clip(0, 255).astype(np.uint8))[None]


def _tensors(model: onnx.ModelProto, card: Card, names: Sequence[str]) -> Iterator[list[Array]]:
    """The named tensors on each crop in turn."""
    probed = copy.deepcopy(model)
    del probed.graph.output[:]
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(probed.SerializeToString())
    for crop in _crops(card):
        yield [batch[0] for batch in session.run(None, {model.graph.input[0].name: crop})]


def calibrate(model: onnx.ModelProto, card: Card, names: Sequence[str]) -> dict[str, Statistics]:
    """Measure the named (B, C, H, W) tensors."""
    measures = [
        [[reduce(maps, (1, 2)) for reduce in (np.min, np.max)] for maps in tensors]
        for tensors in _tensors(model, card, names)
    ]
    return {name: Statistics(*np.stack([crop[index] for crop in measures], 1)) for index, name in enumerate(names)}


def _patches(layer: onnx.NodeProto, kernel: onnx.TensorProto, maps: Array, cells: Array) -> Array:
    """What the kernel sees at these cells of its input, in the order of rows, columns and channels."""
    top, left, bottom, right = attributes(layer)["pads"]
    padded = np.pad(maps, ((0, 0), (top, bottom), (left, right)))
    patches = sliding_window_view(padded, tuple(kernel.dims[2:]), (1, 2)).transpose(1, 2, 3, 4, 0)
    return patches[np.divmod(cells % math.prod(patches.shape[:2]), patches.shape[1])].reshape(*cells.shape, -1)


def sample_patches(
    model: onnx.ModelProto, card: Card, layers: Sequence[onnx.NodeProto], heatmaps: str | None
) -> dict[str, Array]:
    """What each convolution's kernel sees, as (groups, samples, weights), by the name of its output.

    All of a layer's outputs are one group. But only the shape of a heatmap's peak matters, so in the layer
    that gives `heatmaps` each output is a group, of how its highest cells differ from each other.
    """
    kernels, rng = {tensor.name: tensor for tensor in model.graph.initializer}, np.random.default_rng(2)
    names = sorted({layer.input[0] for layer in layers} | ({heatmaps} if heatmaps else set()))
    samples: dict[str, list[Array]] = {layer.output[0]: [] for layer in layers}
    for tensors in _tensors(model, card, names):
        named = dict(zip(names, tensors, strict=True))
        for layer in layers:
            patches_at, name = partial(_patches, layer, kernels[layer.input[1]], named[layer.input[0]]), layer.output[0]
            if name == heatmaps:
                logits = named[name].reshape(len(named[name]), -1)
                peaks = patches_at(np.argsort(logits, 1)[:, -PEAK_CELLS:])
                samples[name].append(peaks - peaks.mean(1, keepdims=True))
            else:
                samples[name].append(patches_at(rng.integers(1 << 30, size=(1, PATCHES_PER_CROP))))
    return {name: np.concatenate(parts, 1) for name, parts in samples.items()}
