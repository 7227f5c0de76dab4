"""Whether an ONNX graph was exported from the weights beside it."""

import hashlib
import re
from pathlib import Path

import numpy as np

from mmdn_rt.core.errors import ModelError
from mmdn_rt.core.geometry import Array
from mmdn_rt.models.metadata import split_safetensors

_FLOATS = {"F16": "<f2", "F32": "<f4"}


def _tensors(weights: Path) -> dict[str, Array]:
    """The network's floating-point tensors in a safetensors file."""
    header, data = split_safetensors(weights)
    try:
        return {
            name: np.frombuffer(data[slice(*entry["data_offsets"])], _FLOATS[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in sorted(header.items())
            if entry.get("dtype") in _FLOATS and "/" not in name  # a checkpoint keeps its run under a slash
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{weights} is damaged or is not a safetensors file: {error}") from error


def weights_digest(weights: Path) -> str:
    """It is taken in FP16, so that a compact copy has the same."""
    hashed = hashlib.sha256()
    with np.errstate(over="ignore"):
        for tensor in _tensors(weights).values():
            hashed.update(tensor.astype("<f2").tobytes())
    return hashed.hexdigest()[:24]


def is_export_of(graph: Path, weights: Path) -> bool:
    content = graph.read_bytes()
    if named := re.search(rb'"weights_digest": "(\w+)"', content):
        return named[1].decode() == weights_digest(weights)
    # A version 1 card names no weights. But export copies every bias outside a batch norm, and training changes them.
    tensors = _tensors(weights)
    biases = [
        tensor
        for name, tensor in tensors.items()
        if name.endswith(".bias") and name.replace(".bias", ".running_mean") not in tensors and tensor.any()
    ]
    # A compact graph keeps its large ones in FP16.
    return bool(biases) and all(bias.tobytes() in content or bias.astype("<f2").tobytes() in content for bias in biases)
