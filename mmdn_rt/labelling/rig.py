"""Fitting a `MeshModel` to a teacher's meshes, and describing any mesh in its terms."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from mmdn_rt.core.files import replacing
from mmdn_rt.core.geometry import Array, Square, as_complex, as_points
from mmdn_rt.core.schemas import load_schema
from mmdn_rt.labelling.topology import IRIS_CENTRES, OUTER_EYE_CORNERS, SURFACE_POINTS, Topology
from mmdn_rt.models.mesh import MeshModel

MODES = 64
# In face sizes. A weight is penalised as if its point had this much noise, and more the further away the point is.
SKINNING_NOISE, CONVENTION_NOISE, REACH = 0.003, 0.012, 0.1
# The same for a correction that is fitted on one face. More faces are trusted more.
CORRECTION_NOISE = 0.06
MILLIMETRES = 10  # in one of the canonical face's units
MIRROR_ORDER = load_schema("ibug68").with_irises().mirror_order


def rule_skeleton(topology: Topology, mesh: Array) -> Array:
    return np.concatenate([topology.landmarks(mesh, MIRROR_ORDER[:-2]), as_complex(mesh[IRIS_CENTRES, :2])])


def turn_matrix(angle: float, direction: float = 0.0) -> Array:
    """The 3x3 rotation that swings the nose by `angle` towards `direction`, which is clockwise from the right."""
    toward = np.array([math.cos(direction), math.sin(direction), 0])
    swing = np.outer(toward, [0, 0, -1]) - np.outer([0, 0, -1], toward)
    return np.eye(3) + math.sin(angle) * swing + (1 - math.cos(angle)) * swing @ swing


def _local_fit(points: Array, targets: Array, places: tuple[Array, Array], noise: float, total: float) -> Array:
    """The (V, S) weights that best give (N, V) complex targets from (N, S) points. Each row sums to `total`.

    `places` are those of the targets and of the points on the mean face.
    """
    count = points.shape[1]
    penalties = noise**2 * (1 + (np.abs(places[0][:, None] - places[1]) / REACH) ** 2)
    systems = np.ones((len(penalties), count + 1, count + 1))
    systems[:, :-1, :-1] = (points.conj().T @ points).real / len(points) + penalties[:, None] * np.eye(count)
    systems[:, -1, -1] = 0
    sides = np.column_stack([(targets.T @ points.conj()).real / len(points), np.full(len(penalties), total)])
    return np.linalg.solve(systems, sides[..., None])[:, :-1, 0]


def _reskinned(model: MeshModel, skinning: Array, shift: Array) -> MeshModel:
    """`shift` is (V,) complex, in the face's own frame."""
    rest = model.rest + np.pad(as_points(shift), ((0, 0), (0, 1)))
    return dataclasses.replace(model, skinning=skinning.astype(np.float16), rest=rest.astype(np.float16))


@dataclass(frozen=True)
class Rig:
    model: MeshModel
    # (S, S), complex: from a skeleton placed on the mesh by rule to this model's, which may follow people's labels.
    from_rule: Array

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.model.canonical / MILLIMETRES, self.model.uv, self.model.triangles)

    def skeleton(self, mesh: Array) -> Array:
        return self.from_rule @ rule_skeleton(self.topology, mesh)

    def coefficients(self, mesh: Array, skeleton: Array) -> Array:
        axis = complex(self._frame @ skeleton)
        gap = mesh - self.model.vertices(as_points(skeleton), np.zeros(len(self.modes)))
        flat, depth = as_complex(gap[:, :2]) / axis, gap[:, 2] - gap[:SURFACE_POINTS, 2].mean()
        return np.column_stack([flat.real, flat.imag, depth / abs(axis)]).ravel() @ self._projection

    @cached_property
    def modes(self) -> Array:
        """(K, V, 3), in face sizes."""
        return self.model.modes * self.model.mode_steps[:, None, None]

    @cached_property
    def mirroring(self) -> Array:
        """(K, K): coefficients times this are those of the face's mirror image."""
        return (self.modes[:, self.topology.mirror_order] * (-1, 1, 1)).reshape(len(self.modes), -1) @ self._projection

    @cached_property
    def _projection(self) -> Array:
        return np.linalg.pinv(self.modes.reshape(len(self.modes), -1).astype(float))

    @cached_property
    def _frame(self) -> Array:
        frame = as_complex(self.model.frame)
        return frame - frame.mean()

    def upright(self, skeletons: Array) -> Array:
        """(N, S) skeletons in the face's own frame."""
        return (skeletons - skeletons.mean(1, keepdims=True)) / (skeletons @ self._frame)[:, None]

    def following(self, by_rule: Array, by_people: Array) -> Self:
        """The same rig for skeletons in people's convention, from (N, S) skeletons of both kinds."""
        points = self.upright(by_rule)
        gaps, mean = (by_people - by_rule) / (by_rule @ self._frame)[:, None], points.mean(0)
        all_points, all_gaps = (np.vstack([both, -both[:, MIRROR_ORDER].conj()]) for both in (points, gaps))
        change = _local_fit(all_points, all_gaps, (mean, mean), CONVENTION_NOISE, 0)
        # What no weights can give, such as labels that all lie a little to the right. The mesh must not follow it.
        habit = gaps.mean(0) - change @ mean
        weights = np.eye(len(mean)) + change
        from_rule, skinning = weights + np.outer(habit, self._frame), self.model.skinning @ np.linalg.inv(weights)
        model = dataclasses.replace(self.model, frame=as_points(self._frame @ np.linalg.inv(from_rule)))
        return type(self)(_reskinned(model, skinning, -skinning @ habit), from_rule)

    def corrected(self, skeletons: Array, coefficients: Array, meshes: Array) -> MeshModel:
        """The model that comes nearest to (N, V) complex meshes from a network's skeletons and coefficients."""
        given = [self.model.vertices(as_points(one), own) for one, own in zip(skeletons, coefficients, strict=True)]
        points, axes = self.upright(skeletons), (skeletons @ self._frame)[:, None]
        gaps, mean = (meshes - as_complex(np.array(given)[..., :2])) / axes, points.mean(0)
        gaps[:, SURFACE_POINTS:] = 0  # the irises' centres are outputs too, and must stay where they are
        places = ((meshes - skeletons.mean(1, keepdims=True)) / axes).mean(0), mean
        change = _local_fit(points - mean, gaps, places, CORRECTION_NOISE / math.sqrt(len(gaps)), 0)
        return _reskinned(self.model, self.model.skinning + change, gaps.mean(0) - change @ mean)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            np.savez_compressed(scratch, model=self.model.to_text(), from_rule=self.from_rule)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as archive:
            return cls(MeshModel.from_text(str(archive["model"])), archive["from_rule"])


def fit_rig(topology: Topology, meshes: Array, rng: Generator) -> Rig:
    """From (N, 478, 3) meshes. Some are turned, so that the modes reach to profile, and all are mirrored too."""
    angles = np.where(rng.random(len(meshes)) < 0.4, rng.uniform(-1.4, 1.4, len(meshes)), 0)
    meshes = np.array([m @ turn_matrix(a, rng.normal(0, 0.25)).T for m, a in zip(meshes, angles, strict=True)])
    skeletons = np.array([rule_skeleton(topology, mesh) for mesh in meshes])
    meshes = np.vstack([meshes, meshes[:, topology.mirror_order] * (-1, 1, 1)])
    skeletons = np.vstack([skeletons, -skeletons[:, MIRROR_ORDER].conj()])

    centres = skeletons.mean(1, keepdims=True)
    mean = ((skeletons - centres) / np.linalg.norm(skeletons - centres, axis=1, keepdims=True)).mean(0)
    mean /= Square.around(mean).size
    frame = mean.conj() / np.vdot(mean, mean).real
    axes = (skeletons @ frame)[:, None]
    points, flat = (skeletons - centres) / axes, (as_complex(meshes[..., :2]) - centres) / axes
    depth = (meshes[..., 2] - meshes[:, :SURFACE_POINTS, 2].mean(1, keepdims=True)) / np.abs(axes)

    skinning = _local_fit(points, flat, (flat.mean(0), points.mean(0)), SKINNING_NOISE, 1)
    skinning[SURFACE_POINTS:] = np.eye(len(mean))[-2:].repeat(5, 0)  # each iris moves as one, with its centre
    left = flat - points @ skinning.T
    left = np.stack([left.real, left.imag, depth], 2).reshape(len(meshes), -1)
    rest = left.mean(0)
    variances, directions = np.linalg.eigh(np.cov(left, rowvar=False))
    modes = (directions * np.sqrt(variances.clip(0)))[:, : -MODES - 1 : -1].T
    steps = np.abs(modes).max(1) / 127
    canonical = (topology.canonical - topology.canonical[OUTER_EYE_CORNERS].mean(0)) * MILLIMETRES
    model = MeshModel(
        frame=as_points(frame),
        skinning=skinning.astype(np.float16),
        rest=rest.reshape(-1, 3).astype(np.float16),
        modes=(modes / steps[:, None]).round().astype(np.int8).reshape(MODES, -1, 3),
        mode_steps=steps.astype(np.float32),
        canonical=canonical.astype(np.float32),
        uv=topology.uv.astype(np.float32),
        triangles=topology.triangles.astype(np.int16),
    )
    return Rig(model, np.eye(len(mean)))
