"""Training batches for the detector: tiles, and the target of each of their cells."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mmdn_rt.core.geometry import Array, Square, Window
from mmdn_rt.datasets.records import Scene
from mmdn_rt.models.card import DETECTOR_STRIDE
from mmdn_rt.network.detector import BASE_SIZE
from mmdn_rt.train.augment import degrade, occlude, pad, recolour, texture
from mmdn_rt.train.corpus import Corpus, stack
from mmdn_rt.train.mining import NO_NEGATIVES, draw_mined
from mmdn_rt.train.pictures import pick, pixels
from mmdn_rt.train.recipe import DetectorRecipe

DECOY_SIDE = 96


@dataclass(frozen=True)
class Annotation:
    square: Square
    # How far its place and roll can be trusted: a box gives no roll, only that most faces are upright.
    precision: float
    counts: bool = True


# The pixels, the faces, and the cells that may or may not hold another.
Tile = tuple[Array, list[Annotation], Array]


class SceneBatches:
    def __init__(self, recipe: DetectorRecipe, corpus: Corpus) -> None:
        self.recipe, self.corpus, self.side = recipe, corpus, recipe.tile_size
        centres = np.arange(self.side // DETECTOR_STRIDE) * DETECTOR_STRIDE + (DETECTOR_STRIDE - 1) / 2
        self.cells = centres + 1j * centres[:, None]

    def __call__(self, rng: Generator, mined: Array = NO_NEGATIVES) -> dict[str, Array]:
        hard = round(self.recipe.mined_share * self.recipe.batch) if len(mined) else 0
        tiles = [self._around_false_alarm(mined, rng) for _ in range(hard)]
        for _ in range(self.recipe.batch - hard):
            tiles.append(
                self._scene(rng)
                if self.corpus.scenes and rng.random() < self.recipe.scene_share
                else self._collage(rng)
            )
        return stack([self._sample(tile, rng) for tile in tiles])

    def of_scenes(self, rng: Generator, count: int) -> dict[str, Array]:
        """A batch with no pasted face in it."""
        return stack([self._sample(self._scene(rng), rng) for _ in range(count)])

    def _sample(self, made: Tile, rng: Generator) -> dict[str, Array]:
        tile, faces, unknown = made
        if rng.random() < 0.8:
            tile = recolour(tile, rng)
        if rng.random() < 0.4:
            tile = degrade(tile, rng, coarsest=1.8)
        return {"tiles": tile, **self._targets(faces, unknown)}

    def _face_size(self, rng: Generator) -> float:
        smallest, largest = 0.8 * self.recipe.smallest_face, self.recipe.largest_face
        return float(smallest * (largest / smallest) ** (rng.random() ** 1.3))

    def _roll(self, rng: Generator) -> float:
        return rng.normal(0, 0.2) if rng.random() < 1 - self.recipe.any_roll else rng.uniform(-math.pi, math.pi)

    def _window_on(self, face: Square, rng: Generator) -> Window:
        """A tile that shows this face at a random size, roll and place."""
        span = face.size / self._face_size(rng) * self.side
        centre = face.centre + complex(*rng.uniform(-0.35, 0.35, 2)) * span
        return Square(centre, span, face.roll + self._roll(rng)).window(self.side)

    def _scene(self, rng: Generator) -> Tile:
        scene = pick(self.corpus.scenes, rng)
        scene = scene if len(scene.boxes) else pick(self.corpus.scenes, rng)  # those with faces teach more
        image, squares = pixels(scene.image), [Square.of_box(*box) for box in scene.boxes]
        sharp = [square for square in squares if square.size >= 0.8 * self.recipe.smallest_face]
        on_face = sharp and rng.random() < 0.85
        return self._view(
            scene, self._window_on(pick(sharp, rng), rng) if on_face else self._window_anywhere(image, rng), rng
        )

    def _around_false_alarm(self, mined: Array, rng: Generator) -> Tile:
        scene, square = draw_mined(self.corpus, mined, rng)
        centre = square.centre + complex(*rng.uniform(-0.3, 0.3, 2)) * square.size
        nearby = Square(centre, square.size * math.exp(rng.normal(0, 0.12)), square.roll + rng.normal(0, 0.1))
        return self._view(scene, nearby.window(self.side), rng)

    def _view(self, scene: Scene, window: Window, rng: Generator) -> Tile:
        tile, faces = window.crop(pixels(scene.image), 2), []
        mirrored, precision = rng.random() < 0.5, 0.3 * self.recipe.rough_weight**2
        for box, invalid in zip(scene.boxes.tolist(), scene.invalid, strict=True):
            square = Square.of_box(*box)
            seen, counts = window.seen(square), not invalid and square.size >= 0.6 * self.recipe.smallest_face
            faces.append(Annotation(seen.mirrored(self.side) if mirrored else seen, precision, counts))
        return cv2.flip(tile, 1) if mirrored else tile, faces, np.zeros(self.cells.shape, bool)

    def _collage(self, rng: Generator) -> Tile:
        tile, faces, unknown = self._background(rng), list[Annotation](), np.zeros(self.cells.shape, bool)
        # Without decoys, the detector would learn to find anything that was pasted.
        for _ in range(rng.integers(4) if self.corpus.no_face else 0):
            decoy = texture(self.corpus.no_face, DECOY_SIDE, rng)
            subject = Square(complex(DECOY_SIDE, DECOY_SIDE) / 2, DECOY_SIDE * rng.uniform(0.4, 0.8))
            self._paste(tile, decoy, subject, self._spot(rng), rng)
        if rng.random() < 0.6:
            self._paste(tile, *self.corpus.draw_part(rng), self._spot(rng), rng)
        for _ in range(8 if rng.random() < 0.85 else 0):
            self._paste_face(tile, faces, unknown, rng)
        return tile, faces, unknown

    def _window_anywhere(self, image: Array, rng: Generator) -> Window:
        height, width = image.shape[:2]
        centre = complex(rng.uniform(0.25, 0.75) * width, rng.uniform(0.25, 0.75) * height)
        return Square(centre, max(height, width) * rng.uniform(0.25, 1.1), self._roll(rng)).window(self.side)

    def _background(self, rng: Generator) -> Array:
        if not self.corpus.no_face:
            return cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (self.side, self.side))
        image = pixels(pick(self.corpus.no_face, rng))
        return self._window_anywhere(image, rng).crop(image, 2)

    def _spot(self, rng: Generator) -> Square:
        return Square(complex(*rng.uniform(4, self.side - 5, 2)), self._face_size(rng), self._roll(rng))

    def _paste_face(self, tile: Array, faces: list[Annotation], unknown: Array, rng: Generator) -> None:
        """Blend a portrait into the tile, unless it would cover another."""
        spot = self._spot(rng)
        if any(abs(spot.centre - other.square.centre) < 1.2 * spot.size + 0.6 * other.square.size for other in faces):
            return
        if self.corpus.unlabelled and rng.random() < self.recipe.unlabelled_share:
            (image, face), precision = self.corpus.draw_unlabelled(rng), 0.15 * self.recipe.rough_weight**2
        else:
            labelled = self.corpus.draw_face(rng).face
            image, face, precision = pixels(labelled.image), self.corpus.square_of(labelled.shape), 1.0
        if rng.random() < 0.5:
            image, face = cv2.flip(image, 1), face.mirrored(image.shape[1])
        if face.size > 0.6 * min(image.shape[:2]) and rng.random() < 0.6:  # a tight crop has edges that no head has
            image, corner = pad(image, rng)
            face = Square(face.centre + corner, face.size, face.roll)
        self._paste(tile, image, face, spot, rng)
        # The rim of a portrait may show part of a neighbour who has no label.
        distance = np.abs(self.cells - spot.centre) / spot.size
        unknown |= (distance > 0.85) & (distance < 1.05)
        faces.append(Annotation(spot, precision))

    def _paste(self, tile: Array, image: Array, subject: Square, spot: Square, rng: Generator) -> None:
        """Blend a disc of the image into the tile, so that `subject` lands on `spot`."""
        radius = round(spot.size * rng.uniform(0.85, 1.3))
        x, y, side = round(spot.centre.real) - radius, round(spot.centre.imag) - radius, 2 * radius + 1
        step = cmath.rect(subject.size / spot.size, subject.roll - spot.roll)
        patch = Window(subject.centre + step * (complex(x, y) - spot.centre), step, side, side).crop(image, 2)
        opacity = cv2.circle(np.zeros((side, side), np.float32), (radius, radius), radius - 2, 1, cv2.FILLED)
        opacity[cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY) == 0] = 0
        opacity = cv2.blur(opacity, (5, 5))
        if rng.random() < 0.2:
            margin = round(radius - 0.6 * spot.size)
            middle = patch[margin:-margin, margin:-margin]
            middle[:] = occlude(middle, self.corpus.cutouts, self.corpus.no_face, rng)[0]
        shown = np.s_[max(-y, 0) : self.side - y, max(-x, 0) : self.side - x]
        behind = tile[max(y, 0) : y + side, max(x, 0) : x + side]
        behind[:] = cv2.blendLinear(patch[shown], behind, opacity[shown], 1 - opacity[shown])

    def _targets(self, faces: list[Annotation], unknown: Array) -> dict[str, Array]:
        """Cells near a face's centre are positive, a ring around them is ignored, the rest are negative."""
        share, precision = np.zeros((2, *self.cells.shape), np.float32)
        geometry = np.zeros((5, *self.cells.shape), np.float32)
        for face in faces:
            square = face.square
            outside = abs(square.centre - complex(self.side, self.side) / 2) > 0.75 * self.side + square.size
            if outside or square.size < 0.5 * self.recipe.smallest_face:
                continue
            offset = square.centre - self.cells
            distance = np.abs(offset)
            unknown = unknown | (distance < max(0.4 * square.size, 1.2 * DETECTOR_STRIDE))
            near = distance < max(0.17 * square.size, 0.75 * DETECTOR_STRIDE)
            in_range = 0.7 * self.recipe.smallest_face < square.size < 1.15 * self.recipe.largest_face
            if face.counts and in_range and near.any():
                # The square root keeps large faces, which own many cells, from drowning small ones.
                share[near], precision[near] = near.sum() ** -0.5, face.precision
                geometry[:2, near] = offset[near].real / square.size, offset[near].imag / square.size
                geometry[2:, near] = [
                    [math.log(square.size / BASE_SIZE)],
                    [math.cos(square.roll)],
                    [math.sin(square.roll)],
                ]
        return {"share": share, "negative": ~unknown, "precision": precision, "geometry": geometry}
