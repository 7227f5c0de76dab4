"""The TensorRT back end. Only `builder`, `plugin` and `engine` import TensorRT."""
