"""Track frames that are already on the GPU, from PyCUDA: python samples/pycuda_frames.py VIDEO [tensorrt|torch]"""

import sys

import pycuda.autoprimaryctx  # noqa: F401  (shares the tracker's context; with `autoinit`, each frame is copied)
from pycuda import gpuarray

from mmdn_rt import Tracker, read_video

with Tracker(backend=sys.argv[2] if len(sys.argv) > 2 else "tensorrt") as tracker:
    for frame in read_video(sys.argv[1]):
        # In an application, a decoder or a kernel of your own would have left it there.
        on_gpu = gpuarray.to_gpu(frame.image)
        for face in tracker.update(on_gpu, frame.timestamp):
            print(f"frame {frame.index}: face {face.id} has its nose at {face.landmarks[30]}")
