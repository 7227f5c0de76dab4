"""One id for one person: python benchmarks/identity.py DATA [MODEL]

It uses only the public interface, so it also scores an earlier release that is first on PYTHONPATH.

The labels in who_is_who/ are model-labelled: YuNet gave the boxes, gaps were interpolated, and a language model
looked at them to say who is who. They leave out backs of heads and faces that are hard to make out. As ids
are no face recognition, a person has a new label in each shot, and after more than two seconds out of sight.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import motmetrics
import numpy as np

from mmdn_rt import Face, Tracker, read_video, track_video

LABELS = Path(__file__).parent / "who_is_who"
# A face is the labelled one if their centres are within this share of the label's size, and their sizes this ratio.
NEAR, SIZE_RATIO = 0.6, 2.0
METRICS = {
    "idf1": "IDF1",
    "num_switches": "A person's id changes",
    "num_transfer": "An id changes person",
    "num_misses": "Missed, in face-frames",
    "num_false_positives": "Unlabelled, in face-frames",
}
ONE_PERSON = (
    "talking/test/*",
    *(f"video/{name}.*" for name in ("carphone", "foreman_no_timestamps", "smile", "hands_over_face", "head_turns")),
    *(f"video/{name}.*" for name in ("webcam_near_far", "signer_small_face")),
)
LOW_RATE = 6


def read_labels(path: Path) -> dict[int, dict[int, list[float]]]:
    labels = defaultdict(dict)
    for frame, person, *box in list(csv.reader(path.read_text().splitlines()))[1:]:
        labels[int(frame)][int(person)] = list(map(float, box))
    return labels


def distance(label: list[float], face: Face) -> float:
    (x, y, width, height), (x0, y0, x1, y1) = label, face.box
    size = (width + height) / 2
    gap = abs(complex(x + width / 2, y + 0.6 * height) - complex(x0 + x1, y0 + y1) / 2) / size
    return gap if gap < NEAR and 1 / SIZE_RATIO < max(x1 - x0, y1 - y0) / size < SIZE_RATIO else np.nan


def score(labels: dict[int, dict[int, list[float]]], frames: list[list[Face]]) -> list[str]:
    events = motmetrics.MOTAccumulator(auto_id=True)
    for index, faces in enumerate(frames):
        gaps = [[distance(box, face) for face in faces] for box in labels[index].values()]
        events.update(list(labels[index]), [face.id for face in faces], gaps)
    row = motmetrics.metrics.create().compute(events, metrics=list(METRICS)).iloc[0]
    ids = len({face.id for faces in frames for face in faces})
    return [str(ids), *(f"{row[name]:.3f}" if name == "idf1" else f"{row[name]:.0f}" for name in METRICS)]


def extra_ids(trackers: list[Tracker], clip: Path) -> list[int]:
    """At the clip's own rate, and at about LOW_RATE."""
    ids, last = [set(), set()], -1.0
    for tracker in trackers:
        tracker.reset()
    for frame in read_video(clip):
        is_due = frame.timestamp - last > 0.95 / LOW_RATE
        last = frame.timestamp if is_due else last
        for tracker, own in zip(trackers[: 1 + is_due], ids, strict=False):
            own.update(face.id for face in tracker.update(frame.image, frame.timestamp))
    return [max(len(own) - 1, 0) for own in ids]


def main(data: Path, model: str = "fast") -> None:
    settings = {"model": model, "threads": 1}
    print(f"| Clip | People | Mode | Ids | {' | '.join(METRICS.values())} |\n" + "|---" * (4 + len(METRICS)) + "|")
    for path in sorted(LABELS.glob("*.csv")):
        clip, labels = data / "video" / f"{path.stem}.mp4", read_labels(path)
        with Tracker(**settings) as tracker:
            live = [tracker.update(frame.image, frame.timestamp) for frame in read_video(clip)]
        tracks = track_video(clip, **settings)
        offline = [[face for track in tracks if (face := track.face_at(index))] for index in range(len(live))]
        people = len({person for frame in labels.values() for person in frame})
        for mode, frames in (("live", live), ("offline", offline)):
            print(f"| {clip.name} | {people} | {mode} | {' | '.join(score(labels, frames))} |", flush=True)

    with Tracker(**settings) as own_rate, Tracker(**settings) as low_rate:
        extra = {clip: extra_ids([own_rate, low_rate], clip) for name in ONE_PERSON for clip in sorted(data.glob(name))}
    for column, rate in enumerate(("their own rate", f"{LOW_RATE} fps")):
        wrong = ", ".join(f"{counts[column]} in {clip.name}" for clip, counts in extra.items() if counts[column])
        print(f"\nExtra ids in {len(extra)} clips of one person, at {rate}: {wrong or 'none'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
