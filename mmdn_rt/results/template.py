"""What follows from a model's card, worked out once."""

import dataclasses
import itertools
import json
import math
import zlib
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from mmdn_rt.core.geometry import Array, Square, as_complex, fit_similarity
from mmdn_rt.models.card import LandmarkCard, read_card
from mmdn_rt.models.outputs import APPEARANCE, KINDS, basic_outputs

# What a point that moves with expression counts in the fit of the head, beside one that does not.
EXPRESSIVE_WEIGHT = 0.2


class FaceTemplate:
    def __init__(self, card: LandmarkCard) -> None:
        self.card, self.schema, self.input_size, self.crop_scale = card, card.schema, card.input_size, card.crop_scale
        shape = as_complex(np.array(card.mean_shape))
        square = Square.around(shape)
        # Upright, in a square of size 1 around the origin: "face units".
        self.mean_shape = (shape - square.centre) / square.size
        self._centred = self.mean_shape - self.mean_shape.mean()

        self.head_index = np.array([int(index) for index in self.schema.head], int)
        self.head_points = np.array(list(self.schema.head.values()), float).reshape(-1, 3)
        self.head_solver = np.linalg.pinv(np.column_stack([self.head_points, np.ones(len(self.head_index))]))
        # The mouth's corners help to fix the pose, but speech moves them.
        self.robust_weights = np.full(self.schema.points, EXPRESSIVE_WEIGHT)
        self.robust_weights[self.head_index] = 1.0
        self.robust_weights[list(self.schema.openings.get("mouth", {}).get("corners", []))] = EXPRESSIVE_WEIGHT
        # Weights that all but leave out everything else.
        self.rigid_weights = self.robust_weights**3

        # A face's extra outputs travel as one flat vector: points first, then directions, then plain values.
        extras = [output for output in card.outputs[len(basic_outputs(0)) :] if output.name != APPEARANCE]
        self.extras = {output.name: output for output in sorted(extras, key=lambda output: KINDS.index(output.kind))}
        ends = list(itertools.accumulate((output.size for output in self.extras.values()), initial=0))
        self._spans = {name: slice(*span) for name, span in zip(self.extras, itertools.pairwise(ends), strict=True)}
        self.extra_size = ends[-1]
        # How many pairs of x and y there are of each kind.
        self.extra_points, self.directions = (
            sum(math.prod(output.shape[:-1]) for output in extras if output.kind == kind) for kind in KINDS[:2]
        )

    def extra(self, name: str, vectors: Array) -> Array:
        """One of the extra outputs, from (..., extra_size) vectors."""
        return vectors[..., self._spans[name]].reshape(vectors.shape[:-1] + self.extras[name].shape)

    def square(self, shape: Array) -> Square:
        return Square.of_face(shape, self._centred)

    def placement(self, shape: Array) -> tuple[complex, complex]:
        """The a and b that carry face units z to a * z + b in the image. Expression hardly moves them."""
        return fit_similarity(self.mean_shape, shape, self.rigid_weights)

    @cached_property
    def mesh_layout(self) -> tuple[Array, Array] | tuple[None, None]:
        """The mesh's triangles and UV map. All faces share them, so they are read-only."""
        if self.card.mesh is None:
            return None, None
        triangles, uv = self.card.mesh.triangles.astype(np.int32), self.card.mesh.uv.astype(np.float32)
        triangles.flags.writeable = uv.flags.writeable = False
        return triangles, uv

    @cached_property
    def without_mesh_basis(self) -> "FaceTemplate":
        """All that a face needs once its mesh is worked out. The basis is nine tenths of a card."""
        mesh = self.card.mesh
        if mesh is not None:
            basis = {field.name for field in dataclasses.fields(mesh)} - {"canonical", "triangles", "uv"}
            mesh = dataclasses.replace(mesh, **dict.fromkeys(basis, np.zeros(0)))
        return FaceTemplate(dataclasses.replace(self.card, network={}, training_data=[], mesh=mesh))

    @cached_property
    def _packed(self) -> bytes:
        return zlib.compress(json.dumps(self.card.to_metadata()).encode())

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return _unpacked, (self._packed,)


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> FaceTemplate:
    return FaceTemplate(read_card(json.loads(zlib.decompress(packed)), Path("A pickled face"), LandmarkCard))
