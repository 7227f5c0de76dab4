"""Fitting the mesh to a trained network's own points, whose errors differ from those of its labels."""

from dataclasses import replace

import numpy as np
from torch import nn

from mmdn_rt.core.geometry import as_complex, as_points
from mmdn_rt.models.card import LandmarkCard
from mmdn_rt.models.outputs import IRISES
from mmdn_rt.train.corpus import Corpus
from mmdn_rt.train.validation import predict

DRAWS = 6000


def with_fitted_mesh(network: nn.Module, card: LandmarkCard, corpus: Corpus) -> LandmarkCard:
    if card.mesh is None or (rig := corpus.rig) is None:
        return card
    rng, faces, meshes = np.random.default_rng(0), [], []
    for entry in dict.fromkeys(corpus.draw_face(rng) for _ in range(DRAWS)):
        if entry.whole and not entry.source.misplaced:
            skeleton = np.append(entry.face.shape, entry.whole.irises)
            if np.isfinite(skeleton.sum() + entry.whole.coefficients[0]):
                faces.append(entry.face)
                meshes.append(as_complex(rig.model.vertices(as_points(skeleton), entry.whole.coefficients)[:, :2]))
    if not faces:
        return card
    skeletons, coefficients = [], []
    for window, found in predict(network, card, faces):
        skeletons.append(window.to_image(as_complex(np.vstack([found["points"], found[IRISES]]))))
        coefficients.append(found["mesh_coefficients"])
    return replace(card, mesh=rig.corrected(np.array(skeletons), np.array(coefficients), np.array(meshes)))
