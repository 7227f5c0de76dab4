"""Taking over a batch folder that release 0.2.0 wrote, without changing any of its files.

That release noted a folder's settings, but not which input a result came from, and a name proves nothing. So a
file gets its record only if it shows the same faces as the input. Any other stays the user's.
"""

import csv
import json
import logging
import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmdn_rt.core.geometry import Array, Square, as_complex
from mmdn_rt.core.images import is_still, read_image
from mmdn_rt.jobs.ledger import Fingerprint, Record, real, record_of
from mmdn_rt.jobs.naming import Request
from mmdn_rt.models.registry import RELEASED
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.settings import Settings
from mmdn_rt.video.decoding import Video

RELEASE = "0.2.0"
OLD_SETTINGS_FILE = ".mmdn_rt_settings.json"
RESULT_SUFFIXES, RENDER_SUFFIXES = (".csv", ".jsonl", ".npz"), (".mp4", ".png")
OLD_STILLS = (".png", ".tif", ".tiff", ".webp")
OLD_MAX_FACES = 16
# One frame in so many is compared, up to this many with faces if the lengths agree. Two models differ on hard
# frames, so not all of them need to agree.
FRAME_STEP, ENOUGH_FRAMES, AGREEING_SHARE = 10, 12, 0.75
# In face sizes: the mean distance within which two models' points are of one face in one place.
SAME_FACE = 0.04
# Of 255: a render differs from its source by less than the first, and by more than the second where it is drawn on.
CODEC_NOISE, INK = 6, 60

log = logging.getLogger(__name__)


def old_root(folder: Path) -> Path | None:
    """The 0.2.0 batch folder that this folder is, or lies in."""
    return next((at for at in (real(folder), *real(folder).parents) if os.path.isfile(at / OLD_SETTINGS_FILE)), None)


def old_settings(folder: Path) -> dict[str, Any] | None:
    if (root := old_root(folder)) is None:
        return None
    try:
        return json.loads((root / OLD_SETTINGS_FILE).read_bytes()) | {"release": RELEASE, "mesh": False}
    except (OSError, ValueError, TypeError):
        return None


def old_outputs(folder: Path) -> Iterator[Path]:
    """The files that 0.2.0 may have written into this batch folder."""
    if os.path.isfile(folder / OLD_SETTINGS_FILE):
        yield from (path for path in folder.rglob("[!.]*") if path.suffix in RESULT_SUFFIXES + RENDER_SUFFIXES)


def upgraded(earlier: dict[str, Any], settings: Settings, wanted: dict[str, Any]) -> dict[str, Any]:
    """The settings that the command which made an earlier release's folder stands for now."""
    model, detector = (RELEASED.get(str(earlier.get(name))) for name in ("model", "detector"))
    is_same = {
        "model": model is not None and model == RELEASED.get(wanted["model"]),
        "detector": detector is not None
        and (settings.detector == "builtin" or detector == RELEASED.get(wanted["detector"])),
    }
    if earlier.get("release") == RELEASE:
        is_same["max_faces"] = earlier.get("max_faces") == OLD_MAX_FACES and settings.max_faces == Settings.max_faces
    return earlier | {name: wanted[name] for name in is_same if is_same[name]}


def _read_shapes(result: Path) -> Iterator[tuple[int, Array]]:
    """Each face's frame, from 0, and its points."""
    if result.suffix == ".npz":
        with np.load(result) as arrays:
            yield from zip(arrays["frame"].tolist(), arrays["landmarks"], strict=True)
        return
    with result.open(newline="") as file:
        if result.suffix == ".jsonl":
            for line in map(json.loads, file):
                yield from ((line["frame"], np.array(face["landmarks"], np.float32)) for face in line["faces"])
            return
        rows = csv.reader(file)
        header = next(rows)
        points = slice(header.index("x_0"), header.index("confidence_0"))
        yield from ((int(row[0]) - 1, np.array(row[points], np.float32).reshape(2, -1).T) for row in rows)


def _samples(path: Path) -> Generator[tuple[int, Array]]:
    if is_still(path):
        yield 0, read_image(path)
        return
    with Video(path) as video:
        yield from ((frame.index, frame.image()) for frame in video.frames() if frame.index % FRAME_STEP == 0)


def _length(path: Path) -> int | None:
    if is_still(path):
        return 1
    with Video(path) as video:
        return video.expected_frames


class _Judge:
    """Tells whether an old file was made from an input. The model is loaded only if there is one to judge."""

    def __init__(self, settings: Settings, overwrite: bool, closer: ExitStack) -> None:
        self._settings, self._overwrite, self._closer = settings, overwrite, closer

    @cached_property
    def _engine(self) -> Engine:
        log.info("Matching the files that mmdn-rt %s wrote with their inputs.", RELEASE)
        return self._closer.enter_context(Engine(self._settings))

    def is_made_from(self, old: Path, source: Path, made_with: dict[str, Any]) -> bool:
        engine = self._engine
        try:
            if old.suffix in RENDER_SUFFIXES:
                return self._is_render(engine, old, source)
            return self._is_result(engine, old, source, made_with["max_faces"])
        except Exception:  # a file that cannot be read as ours is not ours, and a bad input is reported by its job
            return False

    def _is_result(self, engine: Engine, result: Path, source: Path, max_faces: int) -> bool:
        shapes, last = defaultdict[int, list[Array]](list), -1
        for last, shape in _read_shapes(result):
            if last % FRAME_STEP == 0:
                shapes[last].append(shape)
        was_cut_short = max_faces < self._settings.max_faces and max_faces in map(len, shapes.values())
        if was_cut_short and not self._overwrite:
            return False
        if source.suffix.lower() in OLD_STILLS and not is_still(source):  # only its first frame was tracked
            return False
        is_as_long, verdicts, past_the_end = abs((_length(source) or 0) - (last + 1)) <= 2, [], 0
        with closing(_samples(source)) as samples:
            for index, image in samples:
                if here := shapes.pop(index, None):
                    verdicts.append(2 * sum(_is_there(engine, image, shape) for shape in here) > len(here))
                elif engine.detect(image):
                    verdicts.append(False)
                    past_the_end += index > last
                if past_the_end > 1 or (is_as_long and len(verdicts) == ENOUGH_FRAMES):
                    shapes.clear()
                    break
        return not shapes and past_the_end <= 1 and sum(verdicts) >= AGREEING_SHARE * len(verdicts)

    def _is_render(self, engine: Engine, render: Path, source: Path) -> bool:
        """The same pictures, drawn on where they show a face. A user's own conversion has no drawing."""
        faces = 0
        with closing(_samples(render)) as drawn, closing(_samples(source)) as plain:
            for (_, after), (_, before) in zip(drawn, plain, strict=False):
                change = cv2.absdiff(after[: before.shape[0], : before.shape[1]], before).max(2)
                if np.median(change) > CODEC_NOISE or faces > ENOUGH_FRAMES:
                    return False
                for face in engine.detect(before):
                    columns, rows = np.clip(face.landmarks.round().astype(int), 0, np.array(change.shape[::-1]) - 1).T
                    if np.mean(change[rows, columns] > INK) > 0.25:
                        return True
                    faces += 1
        # With nothing drawn the two look alike, and a user's conversion would lie beside its source.
        return not faces and real(render.parent) != real(source.parent)


def _is_there(engine: Engine, image: Array, points: Array) -> bool:
    shape = as_complex(points)
    face = engine.refine(image, engine.template.square(shape))
    return face is not None and abs(as_complex(face.landmarks) - shape).mean() < SAME_FACE * Square.around(shape).size


def adopt(requests: Iterable[Request], settings: Settings, overwrite: bool) -> None:
    """Give a record to each file in a 0.2.0 folder that answers one of these requests."""
    with ExitStack() as closer:
        judge = _Judge(settings, overwrite, closer)
        for request in requests:
            source, names = request.source, [request.plain, request.with_ending]
            if request.suffix in RENDER_SUFFIXES:
                names.append(request.called(f"{request.name.stem}.partial"))
            names = [path for path in names if os.path.isfile(path)]
            if not (names and isinstance(source, Path) and (made_with := old_settings(request.name.parent))):
                continue
            if request.earlier_record():
                continue
            for path in names:
                if not record_of(path) and real(path) != real(source) and judge.is_made_from(path, source, made_with):
                    output, read = (Fingerprint.of(file).hashed(file) for file in (path, source))
                    Record(path, output, source, read, made_with).save()
