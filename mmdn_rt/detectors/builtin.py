"""The built-in detector: a small network run over the tiles of an image pyramid.

A stream takes the tiles in turn, a few a frame, so that looking for newcomers makes no spike.
"""

import cmath
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mmdn_rt.backends.steps import RunDetector, Steps
from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array, Square, Window
from mmdn_rt.core.pictures import Crop, Picture
from mmdn_rt.detectors.protocol import SearchPlan, is_taken, prominence
from mmdn_rt.models.card import DETECTOR_STRIDE, TILE_SIZE, DetectorCard, DetectorThresholds

# While faces are being followed, a proposal that is not sure is made only once in this many searches.
SEARCHES_PER_DOUBT = 4
# The roll is given as a unit vector, which the network shortens when it cannot tell.
SURE_ROLL = 0.85
# Cells that agree within this share of the size, and this ratio of sizes, have seen the same face.
SAME_PLACE, SAME_SIZE = 0.33, 1.41
VOTE_POWER = 4
TILE_OVERLAP = 24
# The network was trained on faces somewhat under its nominal smallest. At this share, the usual 32
# pixels come to a step of exactly 2, where one bilinear sample is the mean of the four pixels under it.
SMALLEST_SHARE = 16 / 17
MOST_TILES = 4096
# The size of a close-up's face, in the frame's shorter sides.
CLOSE_UP = 1.4
# A still that seems to hold no face has this many fainter proposals tried, down to this share of the usual score.
FAINT_TRIES, FAINT_SHARE = 2, 0.4

Levels = tuple[tuple[Window, ...], ...]


def default_min_face(width: int, height: int) -> float:
    """32 pixels up to 1080p. Past that it grows with the frame, which keeps the search's cost level."""
    return max(32.0, max(width, height) / 60)


def _starts(length: float) -> list[float]:
    """Where tiles begin along a side of this length, in the level's pixels."""
    count = max(math.ceil((length - TILE_OVERLAP) / (TILE_SIZE - TILE_OVERLAP) - 0.05), 1)
    spare = length - TILE_SIZE
    return np.round([spare / 2] if count == 1 else np.linspace(0, spare, count)).tolist()


@lru_cache(maxsize=64)
def pyramid(width: int, height: int, min_face: float, smallest: float, largest: float) -> Levels:
    """The tiles of each level, coarsest first, for a network that sees faces of `smallest` to `largest` pixels."""
    finest = min_face / (SMALLEST_SHARE * smallest)
    coarsest = max(min(width, height) / (0.9 * largest), finest)
    gaps = math.ceil(math.log(coarsest / finest) / math.log(0.75 * largest / smallest))
    grids = [
        (step, _starts(width / step), _starts(height / step))
        for step in np.geomspace(coarsest, finest, gaps + 1).tolist()
    ]
    if sum(len(across) * len(down) for _, across, down in grids) > MOST_TILES:
        raise InputError(f"min_face={min_face:g} is too small for a {width}x{height} image. Raise it.")
    return tuple(
        tuple(
            Window(complex(x + 0.5, y + 0.5) * step - (0.5 + 0.5j), step, TILE_SIZE, TILE_SIZE)
            for y in down
            for x in across
        )
        for step, across, down in grids
    )


class Detection(NamedTuple):
    score: float
    square: Square
    roll_is_sure: bool

    def other_rolls(self) -> list[Square]:
        """What else to try. The landmark network can mend a roll that is a sixth of a turn off."""
        centre, size, roll = self.square.centre, self.square.size, self.square.roll
        return [] if self.roll_is_sure else [Square(centre, size, roll + turn * math.tau / 3) for turn in (1, -1)]


class _Vote(NamedTuple):
    """The face that one cell sees, in the image's pixels."""

    score: float
    centre: complex
    size: float
    roll: complex

    def is_echoed_by(self, other: "_Vote") -> bool:
        is_near = abs(other.centre - self.centre) < SAME_PLACE * self.size
        return is_near and 1 / SAME_SIZE < other.size / self.size < SAME_SIZE


def _votes(cells: Array, tiles: list[Window], threshold: float) -> Iterator[_Vote]:
    """Those of the likely cells, best first."""
    _, _, height, width = cells.shape
    votes = []
    for index in (cells[:, 0] > threshold).ravel().nonzero()[0].tolist():
        number, row, column = index // (height * width), index // width % height, index % width
        votes.append((cells[number, :, row, column].tolist(), number, row, column))
    for (score, x, y, size, cosine, sine), number, row, column in sorted(votes, reverse=True):
        if size > 0 and math.isfinite(x + y + size + cosine + sine):
            tile, centre = tiles[number], complex(column + 0.5, row + 0.5) * DETECTOR_STRIDE + complex(x - 0.5, y - 0.5)
            yield _Vote(score, tile.origin + centre * tile.step, size * abs(tile.step), complex(cosine, sine))


def read_cells(
    cells: Array, tiles: list[Window], threshold: float = DetectorThresholds.proposal_score
) -> list[Detection]:
    """The detector's output as squares in the image, best first. A face may have several of unlike size."""
    groups: list[list[_Vote]] = []
    for vote in _votes(cells, tiles, threshold):
        for group in groups:
            if group[0].is_echoed_by(vote):
                group.append(vote)
                break
        else:
            groups.append([vote])
    return [_agreed(group) for group in groups]


def _agreed(votes: list[_Vote]) -> Detection:
    """The mean of several cells places a face better than the best of them does."""
    total, centre, size, roll = 0.0, 0j, 0.0, 0j
    for vote in votes:
        weight = vote.score**VOTE_POWER
        total += weight
        centre += weight * vote.centre
        size += weight * vote.size
        roll += weight * vote.roll
    square = Square(centre / total, size / total, cmath.phase(roll))
    return Detection(votes[0].score, square, abs(roll) > SURE_ROLL * total)


def _ranked(found: Iterable[Detection]) -> list[Detection]:
    return sorted(found, key=lambda one: -prominence(one.score, one.square))


def _crops(picture: Picture, tiles: Iterable[Window]) -> list[Crop]:
    # A coarse tile spans the frame, and more samples would cost more than the network does.
    return [Crop(picture, tile, 1 if abs(tile.step) < 2.01 else 2) for tile in tiles]


class BuiltinScanner:
    def __init__(self, card: DetectorCard, min_face: float | None) -> None:
        self._card, self._min_face = card, min_face
        self._searches = 0.0  # how many times it has been over the frame, a few tiles at a time
        self._idle_turn, self._size = 0, (0, 0)
        self._doubted: list[tuple[float, Square]] = []
        self._still_parts: list[tuple[Array, list[Window]]] = []

    def propose(self, picture: Picture, image: object, plan: SearchPlan) -> Steps[list[Square]]:
        if (size := (picture.width, picture.height)) != self._size:
            self._lay_out(size)
        if plan.share >= 1:
            wanted = {"all": self._levels, "large": self._levels[:-1], "small": self._levels[-1:]}[plan.sizes]
            tiles = [tile for level in wanted for tile in level]
        else:
            count, first = len(self._tiles), self._searches
            self._searches += plan.share
            tiles = [self._tiles[turn % count] for turn in range(int(first * count), int(self._searches * count))]
            if plan.idle or plan.lost:
                tiles += [tile for tile in self._extra(plan) if tile not in tiles]
        if not tiles:
            return []
        cells, limits = (yield RunDetector(_crops(picture, tiles))), self._card.thresholds
        if plan.sizes != "all":
            self._still_parts.append((cells, tiles))
        if not (found := self._read(cells, tiles, limits.proposal_score)):
            return []
        if plan.share < 1 and not plan.idle and not plan.lost:
            found = [one for one in found if one.score > limits.sure_score or self._is_new_doubt(one)]
        return [square for one in _ranked(found) for square in (one.square, *one.other_rolls())]

    def last_resort(self, picture: Picture) -> list[Square]:
        """A close-up, of which the detector sees too little; and in a still, with no next frame, faint proposals."""
        size, usual = CLOSE_UP * min(picture.width, picture.height), self._card.thresholds.proposal_score
        close_up = [Square(complex(picture.width - 1, picture.height - 1) / 2, size)] if size >= self._least else []
        found = [one for part in self._still_parts for one in self._read(*part, FAINT_SHARE * usual)]
        return close_up + [one.square for one in _ranked(one for one in found if one.score <= usual)[:FAINT_TRIES]]

    def _read(self, cells: Array, tiles: list[Window], threshold: float) -> list[Detection]:
        return [one for one in read_cells(cells, tiles, threshold) if one.square.size > 0.6 * self._least]

    def _lay_out(self, size: tuple[int, int]) -> None:
        least = self._min_face or default_min_face(*size)
        self._levels = pyramid(*size, least, self._card.smallest_face, self._card.largest_face)
        self._size, self._least, self._tiles = size, least, [tile for level in self._levels for tile in level]

    def _extra(self, plan: SearchPlan) -> Iterator[Window]:
        if plan.idle:
            # Most users have one large face, and should not wait a whole interval for it.
            coarse = [tile for level in self._levels[:-1] or self._levels for tile in level]
            self._idle_turn += 1
            yield coarse[self._idle_turn % len(coarse)]
        middle = math.sqrt(self._card.smallest_face * self._card.largest_face)
        for lost in plan.lost:
            yield Square(lost.centre, lost.size / middle * TILE_SIZE).window(TILE_SIZE)

    def _is_new_doubt(self, detection: Detection) -> bool:
        """A face-like patch of background would otherwise cost a run of the landmark network in every search."""
        self._doubted = [(when, old) for when, old in self._doubted if self._searches - when < SEARCHES_PER_DOUBT]
        if detection.score < self._card.thresholds.routine_score or is_taken(
            detection.square, (old for _, old in self._doubted)
        ):
            return False
        self._doubted.append((self._searches, detection.square))
        return True
