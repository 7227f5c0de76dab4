"""Frames from a file, a camera or a stream."""

import itertools
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import cv2

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array
from mmdn_rt.video.background import in_background
from mmdn_rt.video.decoding import Video


@dataclass(frozen=True, eq=False)
class Frame:
    image: Array = field(repr=False)  # (H, W, 3) uint8 BGR, upright; the caller may draw on it
    timestamp: float  # seconds from the start
    index: int  # from 0; a live source skips the numbers of dropped frames


def read_video(source: str | Path | int) -> Generator[Frame]:
    """The frames of a video file, an animation, a stream's URL, or the camera with this number.

    A file loses no frame. A camera or a live stream gives its newest, so that a slow reader never
    falls behind. A source that cannot be opened raises InputError here, before the first frame.
    """
    if isinstance(source, int):
        return in_background(_camera_frames(_open_camera(source)), drop=True)
    return frames_of(Video(source))


def frames_of(video: Video) -> Generator[Frame]:
    """As `read_video`, for a source that is open already. It closes the source."""

    def frames() -> Generator[Frame]:
        with video:
            for packed in video.frames():
                yield Frame(packed.image(), packed.timestamp, packed.index)

    def seconds_early(frame: Frame) -> float:
        """A server may send a whole segment at once. Its frames are not stale before their time."""
        since = video.decoder.live_since
        return 0 if since is None else since + frame.timestamp - time.monotonic()

    return in_background(frames(), drop=True, patience=seconds_early) if video.is_live else frames()


def _open_camera(number: int) -> cv2.VideoCapture:
    # OpenCV reports each driver that it tries. Version 4.13 moved the switch.
    logging = getattr(cv2.utils, "logging", cv2)
    level = logging.setLogLevel(0)
    camera = cv2.VideoCapture(number)
    logging.setLogLevel(level)
    if not camera.isOpened():
        raise InputError(
            f"Cannot open camera {number}. Check that one is plugged in, that no other program holds it and that "
            "this one may use it; or give another camera's number, or the path of a video file."
        )
    return camera


def _camera_frames(camera: cv2.VideoCapture) -> Generator[Frame]:
    started = time.monotonic()
    try:
        for index in itertools.count():
            delivered, image = camera.read()
            if not delivered:
                raise InputError(f"The camera stopped after {index} frames. Was it unplugged?")
            yield Frame(image, time.monotonic() - started, index)
    finally:
        camera.release()
