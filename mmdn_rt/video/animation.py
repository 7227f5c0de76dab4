"""Decoding animations and multi-page pictures with Pillow."""

import itertools
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.images import frame_count, read_frames
from mmdn_rt.video.frames import DEFAULT_RATE, PackedFrame


def _duration(stated: float | None) -> float:
    if stated is None:
        return float(1 / DEFAULT_RATE)
    return stated if stated > 0.01 else 0.1  # as browsers play it


class Animation:
    is_live, live_since = False, None

    def __init__(self, path: Path) -> None:
        self._pictures = read_frames(path)
        first = next(self._pictures)
        self._all = itertools.chain([first], self._pictures)
        self.rate = Fraction(1 / _duration(first[1])).limit_denominator(1001)
        self.expected_frames: int | None = None
        with suppress(InputError):  # the frames before the damage come first
            self.expected_frames = frame_count(path)

    def frames(self) -> Generator[PackedFrame]:
        timestamp = 0.0
        for index, (image, duration) in enumerate(self._all):
            yield PackedFrame(index, timestamp, image.nbytes, image.copy)
            timestamp += _duration(duration)

    def close(self) -> None:
        self._pictures.close()
