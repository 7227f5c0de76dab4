"""FP32 graphs that store their weights in FP16, at half the size. A runtime widens them as it loads."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mmdn_rt.backends.tensorrt.graph import STORED_SUFFIX

# The small tensors are biases and the search's tables, which need their precision.
FEWEST_WEIGHTS = 1024


def compacted(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.dtype == np.float32 and weights.size > FEWEST_WEIGHTS:
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), name + STORED_SUFFIX))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    return model
