"""Tracking a file with a second of look-ahead: smoothed both ways, and filled back to where a face first shows."""

from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array
from mmdn_rt.results.records import FrameResult
from mmdn_rt.tracking.association import associate, descriptor_scale
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.fitting import Prediction, faces_of, fit
from mmdn_rt.tracking.smoothing import Sample, smooth_both_ways
from mmdn_rt.tracking.stream import Stream
from mmdn_rt.tracking.track import Track
from mmdn_rt.video.background import in_background

if TYPE_CHECKING:
    from mmdn_rt.video.decoding import PackedFrame, Video

LOOK_AHEAD = 1.0
MOST_WAITING_FRAMES = 120
# Smoothing and writing run twice as fast on several frames in a row, as they then stay in the CPU's cache.
FRAMES_PER_RELEASE = 8
# Frames that give up their pixels can no longer be filled in. Past the first size, those from before the
# last search do; past the second, the oldest do whatever their age.
USUAL_WAITING_BYTES, MOST_WAITING_BYTES = 20 << 20, 96 << 20


@dataclass(eq=False)
class _Entry:
    index: int
    timestamp: float
    shot: int
    size: tuple[int, int]
    elapsed: float
    samples: dict[int, Sample]  # by id
    packed: "PackedFrame | None"


class OfflineTracker:
    """Tracks whole files on an engine that the caller opens and closes."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def track(self, video: "Video", keep_pixels: bool = False) -> Generator[tuple[FrameResult, "PackedFrame | None"]]:
        """Each frame's result, and with `keep_pixels` the frame. Memory does not grow with the video."""
        stream, waiting = Stream(self._engine), deque[_Entry]()
        released: dict[int, Sample] = {}
        failure: BaseException | None = None
        decoded = in_background(((packed, packed.image()) for packed in video.frames()), drop=False, ahead=2)
        try:
            with closing(decoded):
                for packed, image in decoded:
                    tracks = self._engine.run(stream.track(image, packed.timestamp))
                    samples = {one.id: Sample(one.prediction, stream.elapsed if one.age else None) for one in tracks}
                    entry = _Entry(
                        packed.index, packed.timestamp, stream.shot, stream.size, stream.elapsed, samples, packed
                    )
                    for face_id, sample in samples.items():
                        if sample.elapsed is None:
                            self._fill_back(face_id, entry, waiting)
                    waiting.append(entry)
                    if not keep_pixels:
                        _shed_pixels(waiting, packed.size, self._engine.settings.detect_interval)
                    if entry.index % FRAMES_PER_RELEASE == 0:
                        yield from self._release(released, waiting, _count_due(waiting))
        except (InputError, KeyboardInterrupt) as error:
            failure = error  # the frames already tracked still belong in the result
        yield from self._release(released, waiting, len(waiting))
        if failure is not None:
            raise failure

    def _fill_back(self, face_id: int, later: _Entry, waiting: deque[_Entry]) -> None:
        """Follow a face that has just been found backwards, by the rules that follow it forwards."""
        engine, card = self._engine, self._engine.template.card
        track = Track(face_id, later.samples[face_id].prediction)
        for entry in reversed(waiting):
            if (entry.shot, entry.size) != (later.shot, later.size):
                return
            if face_id not in entry.samples:
                if entry.packed is None or len(entry.samples) >= engine.settings.max_faces:
                    return
                track.wait(later.elapsed)
                (found,) = engine.run(fit(engine.template, engine.picture(entry.packed.image()), [track.expected], 2))
                if found.score < card.thresholds.keep_score or _is_taken(found, entry):
                    return
                if not associate(descriptor_scale(card), [track], [found], {}):
                    return
                track.observe(found)
                entry.samples[face_id] = Sample(found, None)
            later.samples[face_id].elapsed = later.elapsed
            if entry.samples[face_id].prediction is not track.prediction:  # the gap in its track is closed
                return
            later = entry

    def _release(
        self, released: dict[int, Sample], waiting: deque[_Entry], count: int
    ) -> list[tuple[FrameResult, "PackedFrame | None"]]:
        """The results of the oldest entries. `released` keeps the samples of the last one, for the next call."""
        template, strength = self._engine.template, self._engine.settings.smoothing or 0.0
        due, results = [waiting.popleft() for _ in range(count)], []
        smoothed: dict[Sample, Array] = {}
        for face_id in {face_id for entry in due for face_id in entry.samples} if strength else ():
            own, ahead = ([e.samples[face_id] for e in part if face_id in e.samples] for part in (due, waiting))
            vectors = smooth_both_ways(template, strength, released.get(face_id), own, ahead)
            smoothed.update(zip(own, vectors, strict=True))
        for entry in due:
            ids = sorted(entry.samples)
            samples = [entry.samples[face_id] for face_id in ids]
            rows = [smoothed[sample] for sample in samples] if strength else None
            faces = faces_of(template, ids, [sample.prediction for sample in samples], entry.size, rows)
            results.append((FrameResult(entry.index, entry.timestamp, entry.shot, faces), entry.packed))
            released.clear()
            released.update(entry.samples)
        return results


def _is_taken(found: Prediction, entry: _Entry) -> bool:
    return any(found.is_same_face(sample.prediction) for sample in entry.samples.values())


def _count_due(waiting: deque[_Entry]) -> int:
    old = sum(waiting[-1].timestamp - entry.timestamp > LOOK_AHEAD for entry in waiting)
    return max(old, len(waiting) - MOST_WAITING_FRAMES)


def _shed_pixels(waiting: deque[_Entry], frame_bytes: int, search_time: float) -> None:
    for age, entry in enumerate(reversed(waiting)):
        is_recent = waiting[-1].timestamp - entry.timestamp <= search_time
        if age * frame_bytes > (MOST_WAITING_BYTES if is_recent else USUAL_WAITING_BYTES):
            entry.packed = None
