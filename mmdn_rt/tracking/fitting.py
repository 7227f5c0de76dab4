"""Running the landmark network on guesses of where faces are."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mmdn_rt.backends.protocol import Outputs
from mmdn_rt.backends.steps import RunLandmarks, Steps
from mmdn_rt.core.geometry import Array, Square
from mmdn_rt.core.pictures import Crop, Picture
from mmdn_rt.detectors.protocol import SAME_FACE_OVERLAP
from mmdn_rt.models.outputs import APPEARANCE
from mmdn_rt.results.face import Face
from mmdn_rt.results.template import FaceTemplate

# In radians: past this roll a face counts as upside down.
INVERTED_ROLL = 2.0
# A crop that was off by more than this, in face sizes, is taken again around what it showed.
LARGEST_MISFIT = 0.15
# A still gets no next frame to settle in, so its crop is redone at a smaller misfit than a track's.
STILL_TOLERANCE = 0.08
SMALLEST_FACE = 6.0
# Of two predictions on one face, one that is already accepted wins unless the other is this much better.
INCUMBENCY = 1.25
# In a video, a new face with less mean confidence than this must pass a second look.
SECOND_LOOK_BELOW = 0.6


@dataclass(slots=True, eq=False)
class Prediction:
    # float32, in the image's axes: the landmarks' x and y, then the extra outputs as `FaceTemplate.extra` has them.
    vector: Array
    confidence: Array
    # What tells this face from others: the network's appearance vector, or else the shape of the face.
    descriptor: list[float]
    score: float
    mean_confidence: float
    square: Square
    middle: complex  # the mean of the landmarks
    # Whether it passes as a face with no track to vouch for it.
    is_convincing: bool

    @property
    def shape(self) -> Array:
        """The landmarks as (L,) complex pixels."""
        return self.vector[: 2 * len(self.confidence)].view(np.complex64).astype(complex)

    def is_same_face(self, other: "Prediction") -> bool:
        """Also if one is only a part of the other, such as an eye behind glasses."""
        size, gap = max(self.square.size, other.square.size), abs(self.square.centre - other.square.centre)
        if gap > size:
            return False
        overlap = self.square.overlap(other.square)
        if overlap > (0.15 if abs(self.square.turn_to(other.square)) > INVERTED_ROLL else SAME_FACE_OVERLAP):
            return True  # an upright and an inverted face need share only their eyes
        if gap < 0.25 * size or is_inside(self.square, other.square) or is_inside(other.square, self.square):
            return True
        # A few stray points can stretch a square, so most points meeting counts too.
        return int(np.count_nonzero(np.abs(self.shape - other.shape) < 0.2 * size)) > len(self.confidence) / 2


def faces_of(
    template: FaceTemplate,
    ids: Iterable[int],
    predictions: Sequence[Prediction],
    image_size: tuple[int, int],
    smoothed: Iterable[Array] | None = None,
) -> list[Face]:
    """The faces take over the predictions' arrays, and `smoothed`, which has a row for each one's vector."""
    count = template.schema.points
    if smoothed is None:
        smoothed = np.array([found.vector for found in predictions])
    return [
        Face(
            face_id,
            vector[: 2 * count].reshape(count, 2),
            found.vector[: 2 * count].reshape(count, 2),
            found.confidence,
            found.score,
            template,
            image_size,
            vector[2 * count :],
        )
        for face_id, found, vector in zip(ids, predictions, smoothed, strict=True)
    ]


def is_inside(part: Square, face: Square) -> bool:
    return part.size < 0.65 * face.size and abs(part.centre - face.centre) < 0.5 * face.size


def distinct(accepted: Sequence[Prediction], others: Sequence[Prediction] = ()) -> list[Prediction]:
    """One prediction for each face, in the order given. The larger and surer one stays."""
    everyone = [*accepted, *others]
    if len(everyone) < 2:
        return everyone
    by_x = sorted(everyone, key=lambda found: found.square.centre.real - found.square.size)
    rivals: dict[Prediction, list[Prediction]] = {}
    for index, first in enumerate(by_x, 1):
        centre, size = first.square.centre, first.square.size
        for second in by_x[index:]:
            other = second.square
            if other.centre.real - other.size > centre.real + size:
                break
            gap = abs(other.centre - centre)
            if (gap < size or gap < other.size) and first.is_same_face(second):
                rivals.setdefault(first, []).append(second)
                rivals.setdefault(second, []).append(first)

    def merit(found: Prediction) -> float:
        return found.mean_confidence * math.sqrt(found.square.size) * (1 if found in others else INCUMBENCY)

    beaten: set[Prediction] = set()
    for found in sorted(rivals, key=merit, reverse=True):
        if found not in beaten:
            beaten.update(rivals[found])
    return [found for found in everyone if found not in beaten]


def fits_badly(guess: Square, found: Square, tolerance: float) -> bool:
    slack = tolerance * guess.size
    return (
        abs(found.centre - guess.centre) > slack
        or abs(found.size - guess.size) > slack
        or abs(guess.turn_to(found)) > 2 * tolerance
    )


@lru_cache(maxsize=8)
def _shape_tables(template: FaceTemplate) -> tuple[Array, Array, Array]:
    """What turns points into their axis and their mean, and into the detail that pose and speech hardly change.

    The third is a row of ones, as a product with it is the quickest sum.
    """
    centred = template.mean_shape - template.mean_shape.mean()
    x, y, weights = centred.real, centred.imag, np.sqrt(template.robust_weights)[:, None]
    pose = np.column_stack([x**0, x, y, x * x, x * y, y * y])[:, : 6 if len(x) >= 12 else 3] * weights
    detail = weights * np.linalg.svd(pose)[0][:, pose.shape[1] :]
    detail /= np.linalg.norm(detail)  # so that a distance is a root mean square, in face sizes
    ones = np.ones(2 * len(centred) + template.extra_size, np.float32)
    to_frame = np.column_stack([centred.conj() / np.vdot(centred, centred), x**0 / len(x)])
    return to_frame.astype(np.complex64), detail.T.astype(np.float32), ones


def _vectors(template: FaceTemplate, outputs: Outputs, crops: Sequence[Crop]) -> Array:
    """The outputs of each crop as one row, moved from the crop's axes to the image's."""
    count, points = len(crops), template.schema.points + template.extra_points
    vectors = np.concatenate([outputs[name].reshape(count, -1) for name in ("points", *template.extras)], 1)
    grids = np.array([((step := crop.window.step), crop.window.origin, step / abs(step)) for crop in crops], "c8")
    pairs = vectors[:, : 2 * points].view(np.complex64)
    pairs *= grids[:, :1]
    pairs += grids[:, 1:2]
    if template.directions:
        pairs = vectors[:, 2 * points : 2 * (points + template.directions)].view(np.complex64)
        pairs *= grids[:, 2:]
    return vectors


def fit_once(template: FaceTemplate, picture: Picture, guesses: Sequence[Square]) -> Steps[list[Prediction]]:
    side, scale, limits = template.input_size, template.crop_scale, template.card.thresholds
    crops = [Crop(picture, guess.window(side, scale)) for guess in guesses]
    outputs = yield RunLandmarks(crops)
    vectors, confidence, count = _vectors(template, outputs, crops), outputs["confidence"], template.schema.points
    shapes, (to_frame, to_detail, ones) = vectors[:, : 2 * count].view(np.complex64), _shape_tables(template)
    # This is `FaceTemplate.square`, for all the faces at once.
    # Each product is a stack of small ones, which OpenBLAS does not wake its threads for.
    frames = shapes[:, None] @ to_frame
    axes = frames[..., 0]
    upright = (shapes * axes.conj()).view(np.float32).reshape(-1, count, 2)
    descriptors = outputs.get(APPEARANCE)
    if descriptors is None:
        descriptors = (to_detail @ upright).reshape(len(crops), -1) / (np.abs(axes) ** 2 + 1e-6)
    upright.sort(1)  # on so few points, one sort is quicker than four extremes
    columns = frames, upright[:, :: count - 1], outputs["score"], confidence.dot(ones[:count]), vectors.dot(ones)

    predictions = []
    for row, (((axis, middle),), ((left, top), (right, bottom)), score, sure, total, descriptor) in enumerate(
        zip(*map(np.ndarray.tolist, (*columns, descriptors)), strict=True)
    ):
        length, roll = cmath.polar(axis)
        width, height, sure = right - left, bottom - top, sure / count
        size = (width if width > height else height) / (length or math.inf)
        if size >= SMALLEST_FACE and math.isfinite(total + score + sure):
            square = Square(complex(left + right, top + bottom) / (2 * axis.conjugate()), size, roll)
        else:
            square, score = guesses[row], 0.0
        needed = limits.inverted_confidence if abs(roll) > INVERTED_ROLL else limits.accept_confidence
        is_convincing = score >= limits.accept_score and sure >= needed
        predictions.append(
            Prediction(vectors[row], confidence[row], descriptor, score, sure, square, middle, is_convincing)
        )
    return predictions


def fit(
    template: FaceTemplate, picture: Picture, guesses: Sequence[Square], passes: int, tolerance: float = LARGEST_MISFIT
) -> Steps[list[Prediction]]:
    """Fit each guess, and again, up to `passes` times in all, while its face sits badly in the crop."""
    if not guesses:
        return []
    predictions = yield from fit_once(template, picture, guesses)
    if passes > 1:
        hopeless = template.card.thresholds.hopeless_score
        again = {
            index: found.square
            for index, found in enumerate(predictions)
            if found.score > hopeless and fits_badly(guesses[index], found.square, tolerance)
        }
        if again:
            better = yield from fit(template, picture, list(again.values()), passes - 1, tolerance)
            for index, found in zip(again, better, strict=True):
                predictions[index] = found
    return predictions


def is_claimed(proposal: Square, faces: Iterable[Square]) -> bool:
    """Whether a detector's proposal is one of these faces, or only an eye or a mouth of one."""
    return any(
        abs(proposal.centre - face.centre) < face.size and (proposal.overlap(face) > 0.3 or is_inside(proposal, face))
        for face in faces
    )


def confirm(
    template: FaceTemplate,
    picture: Picture,
    proposals: Sequence[Square],
    known: list[Prediction],
    most: int,
    *,
    is_still: bool = False,
) -> Steps[list[Prediction]]:
    """The known faces and the new ones among the detector's proposals, which come best first. At most `most`."""
    faces, waiting = known, list(proposals)
    while waiting and len(faces) < most:
        taken, batch, later = [face.square for face in faces], list[Square](), list[Square]()
        for square in waiting:
            if not is_claimed(square, taken):  # a second guess at one face waits for the first to fail
                (later if len(faces) + len(batch) == most or is_claimed(square, batch) else batch).append(square)
        waiting = later
        predictions = yield from fit(template, picture, batch, 3, STILL_TOLERANCE if is_still else LARGEST_MISFIT)
        convincing = [found for found in predictions if found.is_convincing]
        if not is_still:
            convincing = yield from _after_second_look(template, picture, convincing)
        if convincing:
            faces = distinct(faces, convincing)
    return faces


def _after_second_look(template: FaceTemplate, picture: Picture, faces: list[Prediction]) -> Steps[list[Prediction]]:
    """A video can wait for a face that fails this, and gives a false one many chances."""
    unsure = [found for found in faces if found.mean_confidence < SECOND_LOOK_BELOW]
    looks = yield from fit(template, picture, [found.square for found in unsure], 1)
    second = dict(zip(unsure, looks, strict=True))
    return [found for first in faces if (found := second.get(first, first)).is_convincing]
