"""Runs one tracker over prepared frames, in its own process and environment: contender.py JOB.json

A peer's environment has only NumPy, OpenCV and MediaPipe, so each contender imports its own library.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

JOB = json.loads(Path(sys.argv[1]).read_text())
if JOB.get("one_core"):  # before any library counts the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import cv2  # noqa: E402
import numpy as np  # noqa: E402

# From a BGR image and its time to whatever the library returns for each face.
Update = Callable[[np.ndarray, float], list[Any]]


def ours() -> Update:
    from mmdn_rt import Landmarker, Tracker

    model = JOB.get("model", "fast")
    if JOB.get("stills"):
        landmarker = Landmarker(model=model)
        return lambda image, _: landmarker.detect(image)
    return Tracker(model=model).update


def face_mesh() -> Update:
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(bool(JOB.get("stills")), max_num_faces=JOB.get("faces", 1))
    return lambda image, _: mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).multi_face_landmarks or []


def face_landmarker() -> Update:
    import mediapipe

    vision, stills = mediapipe.tasks.vision, JOB.get("stills")
    options = vision.FaceLandmarkerOptions(
        base_options=mediapipe.tasks.BaseOptions(model_asset_path=f"{JOB['peers']}/face_landmarker.task"),
        running_mode=vision.RunningMode.IMAGE if stills else vision.RunningMode.VIDEO,
        num_faces=JOB.get("faces", 1),
    )
    task = vision.FaceLandmarker.create_from_options(options)

    def update(image: np.ndarray, seconds: float) -> list[Any]:
        rgb = mediapipe.Image(mediapipe.ImageFormat.SRGB, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        return (task.detect(rgb) if stills else task.detect_for_video(rgb, round(1000 * seconds))).face_landmarks

    return update


def as_68_points(face: Any, image: np.ndarray) -> list[list[float]]:
    if JOB["contender"] == "ours":
        return face.landmarks.tolist()
    mesh = np.array([(point.x, point.y) for point in getattr(face, "landmark", face)][:468])
    return (np.load(f"{JOB['peers']}/{JOB['contender']}_to_ibug68.npy") @ (mesh * image.shape[1::-1] - 0.5)).tolist()


def many_streams(start: Callable[[], Update], count: int) -> Update:
    """Each stream gets the same frame. Ours batches them; a peer needs an instance for each."""
    if JOB["contender"] == "ours":
        from mmdn_rt import MultiTracker

        tracker = MultiTracker()
        return lambda image, seconds: sum(tracker.update(dict.fromkeys(range(count), image), seconds).values(), [])  # noqa: RUF017
    updates = [start() for _ in range(count)]
    return lambda image, seconds: [face for update in updates for face in update(image, seconds)]


def decode_only() -> Update:
    return lambda image, _: []


def track_file(update: Update) -> dict[str, Any]:
    """The plain loop that a MediaPipe user writes. It saves nothing, which is in the peer's favour."""
    video, index = cv2.VideoCapture(JOB["video"]), 0
    while (image := video.read()[1]) is not None:
        update(image, index / 30)
        index += 1
    return {"frames": index}


def track_frames(start: Callable[[], Update]) -> dict[str, Any]:
    """Each frame is read just before its turn, as from a decoder, and only the tracker's work is timed."""
    image = np.empty(JOB["shape"], np.uint8)
    result: dict[str, Any] = {"seconds": [], "found": [], "points": []}
    began = reading = 0.0
    with open(JOB["frames"], "rb") as frames:
        for index in range(JOB["count"]):
            if index % JOB.get("clip_length", JOB["count"]) == 0:
                update = many_streams(start, JOB["streams"]) if "streams" in JOB else start()
            before = time.process_time()
            frames.readinto(image.data)
            reading += time.process_time() - before
            started = time.perf_counter()
            faces = update(image, index / 30)
            result["seconds"].append(time.perf_counter() - started)
            result["found"].append(len(faces))
            if JOB.get("points"):
                result["points"].append([as_68_points(face, image) for face in faces])
            if index == 0:
                result["first_result_at"], began, reading = time.time(), time.process_time(), 0.0
            if JOB.get("paced"):
                time.sleep(max(started + 1 / 30 - time.perf_counter(), 0))
    return result | {"cpu_seconds": time.process_time() - began - reading}


START = {"ours": ours, "face_mesh": face_mesh, "face_landmarker": face_landmarker, "decoding": decode_only}[
    JOB["contender"]
]
RESULT = track_file(START()) if "video" in JOB else track_frames(START)
RESULT["peak_megabytes"] = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
Path(JOB["result"]).write_text(json.dumps(RESULT))
os._exit(0)  # MediaPipe's threads are slow to end, and that is not its tracking
