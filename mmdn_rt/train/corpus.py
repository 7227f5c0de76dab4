"""The data that a recipe names, split into training and validation."""

import cmath
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.files import digest
from mmdn_rt.core.geometry import Array, Square, fit_similarity, square_of_labels
from mmdn_rt.core.images import list_images
from mmdn_rt.core.schemas import load_schema
from mmdn_rt.datasets.formats import read_faces
from mmdn_rt.datasets.records import LabelledFace, Scene, is_held_out
from mmdn_rt.datasets.wider import read_wider
from mmdn_rt.labelling.face_sets import LABELS
from mmdn_rt.labelling.rig import Rig
from mmdn_rt.train.labelled_sets import read_labelled_set
from mmdn_rt.train.patches import as_patches
from mmdn_rt.train.pictures import pick, pixels
from mmdn_rt.train.recipe import Data, FaceSource
from mmdn_rt.train.samples import TrainingFace
from mmdn_rt.train.teacher import label_with_teacher

# In the mean shape's root-mean-square radius. Faces are near enough symmetric that a right map gives a tenth of this.
LARGEST_MIRROR_GAP = 0.35
MOST_FAVOUR = 3.0
SMALLEST_BOXED_FACE = 22


def stack(samples: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def _fingerprints(parts: list[object]) -> tuple[str, str]:
    """With the points rounded, as their last bits depend on the CPU and its threads; and whole, as 0.4.1 took them."""
    rounded = (np.nan_to_num(part).round(2).tobytes() if isinstance(part, np.ndarray) else part for part in parts)
    return digest(*rounded), digest(*(part.tobytes() if isinstance(part, np.ndarray) else part for part in parts))


class Corpus:
    def __init__(self, data: Data, root: Path, workspace: Path, face_size: float) -> None:
        """`workspace` keeps a teacher's labels, and large pictures shrunk to faces of `face_size` pixels."""
        if not root.is_dir():
            raise InputError(f"There is no data folder {root}.")
        self.schema = load_schema(data.landmark_schema)
        self.faces: list[TrainingFace] = []
        self.validation_faces: list[LabelledFace] = []
        if data.mesh is not None and not (root / data.mesh).is_file():
            raise InputError(f"There is no {root / data.mesh}. `mmdn-rt label` writes it.")
        self.rig = None if data.mesh is None else Rig.load(root / data.mesh)
        labels: list[object] = []
        for source in data.faces:
            for original, entry in self._read_faces(source, root, workspace, face_size):
                labels += [] if source.teacher else [original.image.name, original.item, original.shape]
                labels += [] if source.teacher or original.occluded is None else [original.occluded.tobytes()]
                if not (source.held_out and is_held_out(original.image, source.held_out, original.item)):
                    self.faces.append(entry)
                elif source.teacher is None:  # a model's labels are no measure of another's error
                    self.validation_faces.append(entry.face)
        if not self.faces:
            raise InputError("The recipe leaves no labelled face to train on.")
        self.mean_shape = self._mean_shape()
        self._cumulative_frequency = np.cumsum(self._frequencies(data))
        self._photos_of: dict[tuple[str, int], list[TrainingFace]] = defaultdict(list)
        for entry in self.faces:
            if entry.person >= 0:
                self._photos_of[entry.source.path, entry.person].append(entry)

        self.scenes: list[Scene] = []
        self.validation_scenes: list[Scene] = []
        for listing in data.scenes:
            for scene in read_wider(root / listing.labels, root / listing.images):
                (self.validation_scenes if is_held_out(scene.image, listing.held_out) else self.scenes).append(scene)
        self.unlabelled = [
            (path, source.face_share)
            for source in data.unlabelled
            for path in list_images(root / source.path) * source.frequency
            if not is_held_out(path, source.held_out)
        ]
        self.boxed_faces = [
            (scene.image, square)
            for scene in self.scenes
            for box in scene.boxes[~scene.invalid].tolist()
            if (square := Square.of_box(*box)).size >= SMALLEST_BOXED_FACE
        ]
        self.no_face = [path for folder in data.no_face for path in list_images(root / folder)]
        # Every picture in which it is known where no face is.
        self.backgrounds = [*(Scene(path, np.empty((0, 4)), np.empty(0, bool)) for path in self.no_face), *self.scenes]
        self.cutouts = [path for folder in data.cutouts for path in list_images(root / folder)]
        # They change with any label or any list of pictures, and not when the data folder is moved.
        pictures = [path.name for path in (*self.no_face, *self.cutouts, *(path for path, _ in self.unlabelled))]
        pictures += [entry.face.image.name for entry in self.faces if entry.source.teacher and entry.whole is None]
        self.fingerprints = _fingerprints([*labels, *pictures, *(scene.boxes.tobytes() for scene in self.scenes)])

    def draw_face(self, rng: Generator) -> TrainingFace:
        return self.faces[np.searchsorted(self._cumulative_frequency, rng.uniform(0, self._cumulative_frequency[-1]))]

    def same_person(self, entry: TrainingFace, rng: Generator) -> TrainingFace:
        """Any photograph of this person, or else the same one."""
        return pick(self._photos_of.get((entry.source.path, entry.person), [entry]), rng)

    def draw_unlabelled(self, rng: Generator) -> tuple[Array, Square]:
        path, share = pick(self.unlabelled, rng)
        image = pixels(path)
        height, width = image.shape[:2]
        size = share * max(height, width)
        # It is the head that is centred, and the landmarks leave out the forehead.
        return image, Square(complex(width / 2, height / 2 + 0.14 * size), size)

    def draw_part(self, rng: Generator) -> tuple[Array, Square]:
        """An ear, or some other part of a face. In a large picture it is the size of a small face, and may look it."""
        labelled = self.draw_face(rng).face
        face = self.square_of(labelled.shape)
        sides = labelled.shape[[self.mean_shape.real.argmin(), self.mean_shape.real.argmax()]]
        outwards = sides - np.nanmean(labelled.shape)
        if np.isfinite(sides.sum()) and rng.random() < 0.6:
            near = np.abs(outwards).argmax()  # a turned head shows the ear that is further from its features
            centre = sides[near] + complex(0.12 * near - 0.06, 0.1) * cmath.rect(face.size, face.roll)
        else:
            centre = face.centre + complex(*rng.uniform(-0.4, 0.4, 2)) * face.size
        centre += complex(*rng.normal(0, 0.04, 2)) * face.size
        size, roll = face.size * rng.uniform(0.18, 0.36), face.roll + rng.normal(0, 0.4)
        return pixels(labelled.image), Square(centre, size, roll)

    def square_of(self, shape: Array) -> Square:
        return square_of_labels(shape, self.mean_shape)

    def _read_faces(
        self, source: FaceSource, root: Path, workspace: Path, face_size: float
    ) -> list[tuple[LabelledFace, TrainingFace]]:
        """Each face as it was labelled, and as it is trained on."""
        path = root / source.path
        if (path / LABELS).is_file():
            return [(entry.face, entry) for entry in read_labelled_set(path, source, self.rig, workspace)]
        if source.teacher is not None:
            faces = label_with_teacher(path, source, self.schema, workspace)[: source.first_rows]
        else:
            faces = read_faces(path, self.schema.points, source.split, source.format, source.first_rows)
            faces = [face for face in faces if np.isfinite(face.shape).mean() >= source.least_labelled]
        return [
            (face, TrainingFace(patch, source, face.occluded is not None and source.teacher is None))
            for face, patch in zip(faces, as_patches(faces, workspace / "patches", face_size), strict=True)
        ]

    def _frequencies(self, data: Data) -> Array:
        frequencies = np.array([entry.source.frequency for entry in self.faces])
        if data.favour_unusual:
            favour = np.maximum(self._odd_shapes(), self._odd_expressions()) ** data.favour_unusual
            for source in data.faces:
                own = np.array([entry.source is source for entry in self.faces])
                frequencies[own] *= favour[own] * own.sum() / max(favour[own].sum(), 1e-9)
        return frequencies

    def _odd_shapes(self) -> Array:
        """How far each shape is from the mean one, beside the median face."""
        shapes = np.array([entry.face.shape for entry in self.faces])
        means = np.where(np.isfinite(shapes), self.mean_shape, np.nan)
        shapes, means = (both - np.nanmean(both, 1, keepdims=True) for both in (shapes, means))
        scales = np.nansum(shapes.conj() * means, 1) / np.nansum(np.abs(shapes) ** 2, 1)
        oddness = np.nanmean(np.abs(shapes * scales[:, None] - means), 1) + 1e-6
        return (oddness / np.median(oddness)).clip(0.5, MOST_FAVOUR)

    def _odd_expressions(self) -> Array:
        """The same for each face's most unusual blendshape. With none, it is zero."""
        oddness = np.zeros(len(self.faces))
        known = {row: entry.whole.blendshapes[0] for row, entry in enumerate(self.faces) if entry.whole}
        known = {row: values for row, values in known.items() if np.isfinite(values[0])}
        if known:
            values = np.array(list(known.values()))
            strength = ((values - values.mean(0)) / (values.std(0) + 0.04)).max(1).clip(1e-6)
            oddness[list(known)] = ((strength / np.median(strength)) ** 2).clip(0.5, 2 * MOST_FAVOUR)
        return oddness

    def _mean_shape(self) -> Array:
        """Centred, of unit size, and averaged with its mirror image, which makes it upright."""
        shapes = np.array([entry.face.shape for entry in self.faces])
        known = np.isfinite(shapes)
        if not known.any(0).all():
            raise InputError(f"No training face has a label for the points {np.flatnonzero(~known.any(0)).tolist()}.")
        # A face with points missing has another centre and size, so whole ones are used where there are any.
        shapes = shapes[known.all(1)] if known.all(1).any() else shapes
        shapes -= np.nanmean(shapes, 1, keepdims=True)
        shapes /= np.sqrt(np.nanmean(np.abs(shapes) ** 2, 1, keepdims=True))
        mean = np.nanmean(shapes, 0)
        mirrored = -mean[self.schema.mirror_order].conj()
        scale, shift = fit_similarity(mirrored, mean, np.ones(len(mean)))
        self.asymmetric_points = np.flatnonzero(np.abs(mirrored * scale + shift - mean) > LARGEST_MIRROR_GAP).tolist()
        mean = mean + mirrored - (mean + mirrored).mean()
        return mean / np.sqrt(np.mean(np.abs(mean) ** 2))
