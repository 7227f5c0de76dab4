"""Facial landmark tracking for live video."""

from typing import TYPE_CHECKING

from mmdn_rt.api.landmarker import Landmarker
from mmdn_rt.api.live import LiveResult, LiveTracker
from mmdn_rt.api.multi import MultiTracker
from mmdn_rt.api.tracker import Tracker
from mmdn_rt.api.whole_video import track_video
from mmdn_rt.core.errors import BackendError, InputError, MmdnError, ModelError
from mmdn_rt.core.images import read_image
from mmdn_rt.detectors.mediapipe import MediaPipeDetector
from mmdn_rt.results.face import Face
from mmdn_rt.results.face_track import FaceTrack
from mmdn_rt.results.gaze import Gaze
from mmdn_rt.results.pose import Pose
from mmdn_rt.video.drawing import draw_faces
from mmdn_rt.video.reading import Frame, read_video

if TYPE_CHECKING:
    from mmdn_rt.video.encoding import VideoWriter

__version__ = "0.4.2"
__all__ = [
    "BackendError",
    "Face",
    "FaceTrack",
    "Frame",
    "Gaze",
    "InputError",
    "Landmarker",
    "LiveResult",
    "LiveTracker",
    "MediaPipeDetector",
    "MmdnError",
    "ModelError",
    "MultiTracker",
    "Pose",
    "Tracker",
    "VideoWriter",
    "draw_faces",
    "read_image",
    "read_video",
    "track_video",
]


def __getattr__(name: str) -> object:
    if name != "VideoWriter":
        raise AttributeError(f"module 'mmdn_rt' has no attribute {name!r}")
    from mmdn_rt.video.encoding import VideoWriter  # PyAV is slow to import

    return VideoWriter
