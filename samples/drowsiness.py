"""A driver monitor: python samples/drowsiness.py [CAMERA NUMBER or VIDEO]

It reports blinks and yawns, and raises three alarms: a long closure of the eyes, a high PERCLOS (the share of the
last minute for which they were shut), and eyes off the road. This is an illustration, not a safety device.
"""

import argparse
import math
import sys
from collections import deque
from collections.abc import Iterator

import numpy as np

from mmdn_rt import Face, MmdnError, Tracker, read_video

WINDOW_SECONDS = 60
# Of `eyeBlinkLeft` and `eyeBlinkRight`. In the training sets, 95% of shut eyes read over the first, and 4% of others.
SHUT, OPEN_AGAIN = 0.33, 0.28
# A laugh can shut the eyes for a second.
LONG_CLOSURE_SECONDS = 1.5
# Ordinary blinks add up to a few percent. A few seconds say little, so it waits for half a window.
DROWSY_PERCLOS, ALERT_PERCLOS = 0.15, 0.10
# The road is where the driver usually looks, so the camera may sit anywhere. Mirrors take less time than this.
OFF_ROAD_DEGREES, OFF_ROAD_SECONDS = 25, 2.0
YAWN, YAWN_SECONDS = 0.6, 1.0


class Spell:
    """How long something has been so."""

    def __init__(self, limit: float) -> None:
        self.limit, self.since, self.is_long = limit, None, False

    def update(self, is_so: bool, now: float) -> bool:
        """True once in each spell, when it passes the limit."""
        was_long = self.is_long
        self.since = (now if self.since is None else self.since) if is_so else None
        self.is_long = self.since is not None and now - self.since > self.limit
        return self.is_long and not was_long


class Monitor:
    def __init__(self) -> None:
        self._closure, self._away, self._yawn = map(Spell, (LONG_CLOSURE_SECONDS, OFF_ROAD_SECONDS, YAWN_SECONDS))
        self._recent = deque()  # the time of each frame with a face, whether the eyes were shut, and the gaze
        self._road, self._road_time, self._is_drowsy = None, -math.inf, False

    @property
    def perclos(self) -> float:
        return sum(shut for _, shut, _ in self._recent) / max(len(self._recent), 1)

    def update(self, face: Face | None, now: float) -> Iterator[str]:
        while self._recent and now - self._recent[0][0] > WINDOW_SECONDS:
            self._recent.popleft()
        shut_since, was_long = self._closure.since, self._closure.is_long
        shut = face is not None and is_shut(face, was_shut=shut_since is not None)
        if self._closure.update(shut, now):
            yield "DROWSY: the eyes are still shut"
        if face is not None and shut_since is not None and not shut:
            yield f"{'eyes open again after' if was_long else 'blink of'} {now - shut_since:.2f} s"
        if self._yawn.update(face is not None and face.mouth_openness > YAWN, now):
            yield "yawn"
        if face is not None:
            self._recent.append((now, shut, face.gaze.direction))
            yield from self._check_perclos(now)
        # Shut eyes have no gaze, so a blink neither starts nor ends a look away. A head turned out of view is one.
        if not shut and self._away.update(self._is_off_road(face, now), now):
            yield "DISTRACTED: the eyes are off the road"

    def _check_perclos(self, now: float) -> Iterator[str]:
        has_seen_enough, was_drowsy = now - self._recent[0][0] > WINDOW_SECONDS / 2, self._is_drowsy
        self._is_drowsy = has_seen_enough and self.perclos > (ALERT_PERCLOS if was_drowsy else DROWSY_PERCLOS)
        if self._is_drowsy and not was_drowsy:
            yield f"DROWSY: PERCLOS is {self.perclos:.0%}"

    def _is_off_road(self, face: Face | None, now: float) -> bool:
        if face is None:
            return self._road is not None
        if now - self._road_time > 1:
            usual = np.median([gaze for _, shut, gaze in self._recent if not shut], 0)
            self._road, self._road_time = usual / np.linalg.norm(usual), now
        return self._road @ face.gaze.direction < math.cos(math.radians(OFF_ROAD_DEGREES))


def is_shut(face: Face, was_shut: bool) -> bool:
    return (face.blendshapes["eyeBlinkLeft"] + face.blendshapes["eyeBlinkRight"]) / 2 > (
        OPEN_AGAIN if was_shut else SHUT
    )


def watch(source: str | int, model: str) -> None:
    monitor = Monitor()
    with Tracker(model=model, max_faces=1) as tracker:
        for frame in read_video(source):
            face = next(iter(tracker.update(frame.image, frame.timestamp)), None)
            if face is not None and face.gaze is None:
                sys.exit(f"Error: the model {model} has no gaze.")
            for event in monitor.update(face, frame.timestamp):
                print(f"{frame.timestamp:7.2f} s  {event}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="0", type=lambda text: int(text) if text.isdecimal() else text)
    parser.add_argument("--model", default="fast", help="a shipped name, or the path of an exported model")
    arguments = parser.parse_args()
    try:
        watch(arguments.source, arguments.model)
    except MmdnError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        pass
