"""The GPU pipeline that the TensorRT and torch back ends share."""
