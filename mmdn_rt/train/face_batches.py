"""Training batches for the landmark network."""

import cmath
import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array, Square, Window, as_points
from mmdn_rt.datasets.records import LabelledFace
from mmdn_rt.labelling.rig import MODES
from mmdn_rt.labelling.topology import BLENDSHAPES
from mmdn_rt.train import turning
from mmdn_rt.train.accessories import hair, sunglasses
from mmdn_rt.train.augment import add_noise, cut_off, degrade, occlude, pad, random_square, recolour, texture
from mmdn_rt.train.conventions import convention_of
from mmdn_rt.train.corpus import Corpus, stack
from mmdn_rt.train.mining import NO_NEGATIVES, draw_mined
from mmdn_rt.train.pictures import pick, pixels
from mmdn_rt.train.recipe import LandmarkRecipe
from mmdn_rt.train.reshaping import bend, lower_lids, stretch
from mmdn_rt.train.samples import Sample, TrainingFace, WholeFaceLabels

# Beside a usual placement's, the deviations between a crop and the next frame's.
NEAR_SPREAD = 0.15
_UNKNOWN = WholeFaceLabels(
    np.full(2, np.nan), np.full(MODES, np.nan), np.full((2, len(BLENDSHAPES)), np.nan, np.float32), complex(np.nan)
)


class FaceBatches:
    """A batch's crops are, in order: labelled faces, first and second views of unlabelled ones, negatives."""

    def __init__(self, recipe: LandmarkRecipe, corpus: Corpus) -> None:
        sizes = recipe.batch
        has_pairs = corpus.unlabelled or sizes.near_share == 1 or (corpus.boxed_faces and sizes.boxed_share == 1)
        if 2 * sizes.twins > sizes.labelled:
            raise InputError("batch.twins can be at most half of batch.labelled.")
        if sizes.unlabelled_pairs and not has_pairs:
            raise InputError("batch.unlabelled_pairs is set, but data.unlabelled holds no picture.")
        if recipe.batch.mine_from_step and not (recipe.batch.negatives and corpus.backgrounds):
            raise InputError("batch.mine_from_step needs batch.negatives, and data.no_face or data.scenes.")
        self.recipe, self.corpus = recipe, corpus
        self.side, self.augmentation = recipe.network.input_size, recipe.augmentation
        self.eye_corners = [eye["corners"] for name, eye in corpus.schema.openings.items() if name.endswith("eye")]
        self.rig = corpus.rig if recipe.network.whole_face else None
        self.mirror_order = (corpus.schema.with_irises() if self.rig else corpus.schema).mirror_order

    def __call__(self, rng: Generator, mined: Array = NO_NEGATIVES) -> dict[str, Array]:
        sizes = self.recipe.batch
        entries = [self.corpus.draw_face(rng) for _ in range(sizes.labelled - sizes.twins)]
        entries += [self.corpus.same_person(entry, rng) for entry in entries[: sizes.twins]]
        labelled = [self._labelled(entry, rng) for entry in entries]
        pairs = [self._pair(labelled[index % len(labelled)]["crops"], rng) for index in range(sizes.unlabelled_pairs)]
        batch = stack(labelled)
        others = [views[index] for index in (0, 1) for views, _ in pairs]
        others += [self._finish(self._negative(mined, rng), rng) for _ in range(sizes.negatives)]
        batch["crops"] = np.stack([*batch["crops"], *others])
        batch["second_to_first"] = np.array([matrix for _, matrix in pairs], np.float32).reshape(-1, 2, 3)
        return batch

    def _place(self, face: Square, rng: Generator, spread: float) -> Window:
        """The crop that the tracker would cut for this face, had it guessed the face's place a little wrong."""
        settings = self.augmentation
        roll, log_scale, x, y = rng.normal(0, spread, 4).clip(-settings.furthest, settings.furthest)
        size = face.size * self.recipe.crop_scale
        return Square(
            face.centre + complex(x, y) * settings.shift * size,
            size * math.exp(log_scale * settings.log_scale),
            face.roll + math.radians(roll * settings.roll_degrees),
        ).window(self.side)

    def _labelled(self, entry: TrainingFace, rng: Generator) -> dict[str, Array]:
        settings, count = self.augmentation, self.corpus.schema.points
        sample = self._reshaped(self._sample(entry, rng), rng)
        mirrored = rng.random() < settings.mirror
        sample = self._mirrored(sample) if mirrored else sample
        square, points = self.corpus.square_of(sample.skeleton[:count]), as_points(sample.skeleton)
        known = np.isfinite(points.sum(1))
        points = np.where(known[:, None], points, self.side / 2).astype(np.float32)
        x, y = points.round().clip(0, self.side - 1).astype(int).T
        crop, covered = sample.image, sample.covered
        if settings.accessories and rng.random() < settings.accessories:
            eyes = np.array([sample.skeleton[corners].mean() for corners in self.eye_corners])
            has_eyes = len(eyes) == 2 and np.isfinite(eyes.sum())
            crop, mask = (
                sunglasses(crop, eyes, square, rng) if has_eyes and rng.random() < 0.3 else hair(crop, square, rng)
            )
            covered = covered | mask[y, x]
        if rng.random() < settings.occlusion:
            crop, mask = occlude(crop, self.corpus.cutouts, self.corpus.no_face, rng)
            covered = covered | mask[y, x]
        crop = self._finish(crop, rng)
        if settings.frame_edge and rng.random() < settings.frame_edge:
            crop, mask = cut_off(crop, rng)
            covered = covered | mask[y, x]
        return {
            "crops": crop,
            "points": points,
            "known": known,
            "covered": covered,
            "has_visibility": np.array(entry.has_visibility),
            "weight": np.array(entry.source.weight, np.float32),
            "misplaced": np.array(entry.source.misplaced),
            "convention": np.array(convention_of(self.recipe.data.faces, entry.source, mirrored)),
            "face_axis": as_points(np.array(cmath.rect(square.size, square.roll))),
            "mesh": sample.coefficients.astype(np.float32),
            "blendshapes": sample.blendshapes[0],
            "gaze": as_points(np.array(sample.gaze)),
        }

    def _picture(self, face: LabelledFace, rng: Generator) -> tuple[Array, complex]:
        """The face's picture, and how far its labels are shifted in it."""
        is_padded = self.augmentation.padding and rng.random() < self.augmentation.padding
        return pad(pixels(face.image), rng) if is_padded else (pixels(face.image), 0j)

    def _sample(self, entry: TrainingFace, rng: Generator) -> Sample:
        face, whole = entry.face, entry.whole or _UNKNOWN
        image, shift = self._picture(face, rng)
        skeleton, covered = face.shape, np.zeros(len(face.shape), bool) if face.occluded is None else face.occluded
        if self.rig is not None:
            skeleton = np.concatenate([skeleton, whole.irises])
            covered = np.concatenate([covered, [covered[36:42].all(), covered[42:48].all()]])
        return Sample(image, skeleton + shift, covered, whole.coefficients, whole.blendshapes, whole.gaze)

    def _reshaped(self, sample: Sample, rng: Generator) -> Sample:
        """Cropped, and with its shape changed."""
        settings, corpus, count = self.augmentation, self.corpus, self.corpus.schema.points
        has_mesh = self.rig is not None and np.isfinite(sample.coefficients[0] + sample.skeleton.sum())
        if self.rig is not None and has_mesh and rng.random() < settings.turn:
            background = texture(corpus.no_face, round(self.side * turning.CONTEXT / self.recipe.crop_scale), rng)
            sample = turning.turn(sample, corpus.square_of(sample.skeleton[:count]), self.rig, background, rng)
        elif rng.random() < settings.lowered_lids:
            sample = sample.reshaped(*lower_lids(sample.image, sample.skeleton, corpus.schema, rng))
        spread = 2.5 if rng.random() < settings.rough_placement else rng.uniform(settings.calmest, 1.0)
        sample = sample.seen_through(self._place(corpus.square_of(sample.skeleton[:count]), rng, spread))
        if rng.random() < settings.bend:
            sample = sample.reshaped(*bend(sample.image, sample.skeleton, rng))
        if rng.random() < settings.stretch:  # slight enough to leave the other labels right
            image, skeleton = stretch(sample.image, sample.skeleton, rng)
            sample = replace(sample, image=image, skeleton=skeleton)
        return sample

    def _mirrored(self, sample: Sample) -> Sample:
        return Sample(
            cv2.flip(sample.image, 1),
            self.side - 1 - sample.skeleton[self.mirror_order].conj(),
            sample.covered[self.mirror_order],
            sample.coefficients if self.rig is None else sample.coefficients @ self.rig.mirroring,
            sample.blendshapes[::-1],
            -sample.gaze.conjugate(),
        )

    def _pair(self, labelled: Array, rng: Generator) -> tuple[list[Array], Array]:
        """Two crops of one face, and the affine map from the second's pixels to the first's."""
        sizes, corpus = self.recipe.batch, self.corpus
        if sizes.near_share and rng.random() < sizes.near_share:
            face = Square(complex(self.side - 1, self.side - 1) / 2, 0.97 * self.side / self.recipe.crop_scale)
            first, second = self._place(face, rng, NEAR_SPREAD), self._place(face, rng, NEAR_SPREAD)
            strength = rng.uniform(0.02, 0.09)
            views = [add_noise(window.crop(labelled), strength, rng) for window in (first, second)]
        else:
            if corpus.boxed_faces and rng.random() < sizes.boxed_share:
                path, face = pick(corpus.boxed_faces, rng)
                image = pixels(path)
            else:
                image, face = corpus.draw_unlabelled(rng)
            first, second = self._place(face, rng, 0.6), self._place(face, rng, 0.8)
            views = [first.crop(image), self._finish(second.crop(image), rng)]
        return views, Window((second.origin - first.origin) / first.step, second.step / first.step, 0, 0).matrix()

    def _negative(self, mined: Array, rng: Generator) -> Array:
        """A crop on which the tracker must give up."""
        if len(mined) and rng.random() < 0.5:
            scene, square = draw_mined(self.corpus, mined, rng)
            crop = self._place(square, rng, 0.6).crop(pixels(scene.image))
            return cv2.flip(crop, 1) if rng.random() < 0.5 else crop
        kind = rng.random()
        if kind < 0.5 and self.corpus.no_face:
            image = pixels(pick(self.corpus.no_face, rng))
            return random_square(image, rng).scaled(rng.uniform(1, 1.2)).window(self.side).crop(image)
        if kind < 0.72 and self.corpus.scenes:
            scene = pick(self.corpus.scenes, rng)
            image = pixels(scene.image)
            square = random_square(image, rng, smallest=0.08)
            if all(square.overlap(Square.of_box(*box)) < 0.08 for box in scene.boxes):
                return square.window(self.side).crop(image)
        if kind > 0.98:
            return (
                rng.normal(rng.uniform(0, 255), rng.uniform(0, 8) ** 2, (self.side, self.side, 3))
                .clip(0, 255)
                .astype(np.uint8)
            )
        if rng.random() < 0.4:
            image, part = self.corpus.draw_part(rng)
            return self._place(part, rng, 0.0).crop(image)
        face = self.corpus.draw_face(rng).face
        image, shift = self._picture(face, rng)
        return self._miss(self.corpus.square_of(face.shape + shift), rng).window(self.side).crop(image)

    def _miss(self, face: Square, rng: Generator) -> Square:
        """A crop with the face upside down, or beside it."""
        size, kind = face.size * self.recipe.crop_scale, rng.random()
        if kind < 0.35:
            return Square(face.centre, size * rng.uniform(0.85, 1.3), face.roll + rng.uniform(0.58, 1.42) * math.pi)
        if kind < 0.7:  # the eyes lie where an upright face has them, and the forehead stands in for its mouth
            centre = face.centre - 1j * cmath.rect(rng.uniform(0.2, 0.6) * face.size, face.roll)
            return Square(centre, size * rng.uniform(0.8, 1.1), face.roll + math.pi + rng.normal(0, 0.15))
        direction = cmath.rect(size, rng.uniform(0, math.tau))
        return Square(face.centre + direction * rng.uniform(0.65, 0.85), size * rng.uniform(0.5, 0.9), rng.normal())

    def _finish(self, crop: Array, rng: Generator) -> Array:
        if rng.random() < self.augmentation.colour:
            crop = recolour(crop, rng)
        return degrade(crop, rng) if rng.random() < self.augmentation.degradation else crop
