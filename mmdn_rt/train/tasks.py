"""What the training loop needs to know of each kind of network."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array, Square, as_points
from mmdn_rt.labelling.topology import BLENDSHAPES
from mmdn_rt.models.card import Card, DetectorCard, LandmarkCard
from mmdn_rt.network.detector import FaceDetector
from mmdn_rt.network.mmdn import MMDN
from mmdn_rt.network.shape_prior import ShapePrior
from mmdn_rt.network.storage import Network
from mmdn_rt.train.corpus import Corpus
from mmdn_rt.train.detector_loss import DetectorLoss
from mmdn_rt.train.face_batches import FaceBatches
from mmdn_rt.train.fine_tuning import load_trunk, start_from
from mmdn_rt.train.landmark_loss import LandmarkLoss
from mmdn_rt.train.loading import MakeBatch
from mmdn_rt.train.mining import mine_crops, mine_tiles
from mmdn_rt.train.recipe import DetectorRecipe, LandmarkRecipe, Recipe
from mmdn_rt.train.scene_batches import SceneBatches
from mmdn_rt.train.teacher import teacher_card
from mmdn_rt.train.terms import terms_and_credits
from mmdn_rt.train.validation import score_faces
from mmdn_rt.train.whole_face_loss import set_up


@dataclass(frozen=True)
class Task:
    network: Network
    card: Card
    make_batch: MakeBatch
    loss: nn.Module
    validate: Callable[[nn.Module], dict[str, float]]
    # From the trained network, the step and the hard negatives so far, to those for the next steps.
    mine: Callable[[nn.Module, int, Array], Array]


def load_corpus(recipe: Recipe, data: Path, workspace: Path) -> Corpus:
    face_size = recipe.network.input_size if isinstance(recipe, LandmarkRecipe) else recipe.largest_face
    return Corpus(recipe.data, data, workspace, 1.25 * face_size)


def make_task(recipe: Recipe, corpus: Corpus) -> Task:
    task = _landmark_task(recipe, corpus) if isinstance(recipe, LandmarkRecipe) else _detector_task(recipe, corpus)
    teachers = dict.fromkeys(source.teacher for source in recipe.data.faces if source.teacher)
    parents: list[Card] = [teacher_card(teacher) for teacher in teachers]
    if recipe.start_from is not None:
        parents.append(start_from(recipe.start_from, task.network, type(task.card)))
    terms, credits = terms_and_credits(recipe, parents)
    return dataclasses.replace(task, card=dataclasses.replace(task.card, terms=terms, training_data=credits))


def _card_fields(recipe: Recipe, network: Network) -> dict[str, Any]:
    """What every kind of card takes from its recipe."""
    return {
        "name": recipe.name,
        "terms": recipe.terms,
        "training_data": [],
        "thresholds": recipe.thresholds,
        "network": network.config.model_dump(mode="json"),
    }


def _detector_task(recipe: DetectorRecipe, corpus: Corpus) -> Task:
    network = FaceDetector(recipe.network)
    card = DetectorCard(
        **_card_fields(recipe, network),
        smallest_face=recipe.smallest_face,
        largest_face=recipe.largest_face,
    )
    held_out = copy.copy(corpus)
    held_out.scenes = corpus.validation_scenes

    def validate(trained: nn.Module) -> dict[str, float]:
        """The loss on a fixed set of tiles from the held-out scenes."""
        if not held_out.scenes:
            return {}
        assert isinstance(trained, FaceDetector)
        batch = SceneBatches(recipe, held_out).of_scenes(np.random.default_rng(0), 256)
        device = next(trained.parameters()).device
        terms = DetectorLoss(trained, recipe.roll_weight)(
            {key: torch.from_numpy(array).to(device) for key, array in batch.items()}, 1.0
        )
        return {name: float(term) for name, term in terms.items()}

    def mine_negatives(trained: nn.Module, step: int, pool: Array) -> Array:
        assert isinstance(trained, FaceDetector)
        if not (recipe.mined_share and corpus.backgrounds and step < recipe.schedule.steps):
            return pool
        return mine_tiles(trained, corpus, recipe.tile_size, np.random.default_rng([recipe.schedule.seed, step]))

    return Task(
        network, card, SceneBatches(recipe, corpus), DetectorLoss(network, recipe.roll_weight), validate, mine_negatives
    )


def _untrained(recipe: LandmarkRecipe, corpus: Corpus) -> MMDN:
    config, mean = recipe.network, corpus.mean_shape
    if config.whole_face:
        whole_face = config.whole_face.model_copy(update={"blendshapes": tuple(BLENDSHAPES)})
        config = config.model_copy(update={"whole_face": whole_face})
    network = MMDN(config, corpus.schema)
    if network.whole_face:
        skeletons = [np.append(entry.face.shape, entry.whole.irises) for entry in corpus.faces if entry.whole]
        skeletons = [skeleton for skeleton in skeletons if np.isfinite(skeleton.sum())]
        if corpus.rig is None or len(skeletons) < 2:
            raise InputError("network.whole_face needs data.mesh, and faces that `mmdn-rt label` has labelled.")
        blendshapes = np.array([entry.whole.blendshapes[0] for entry in corpus.faces if entry.whole])
        set_up(network.whole_face, corpus.rig, np.array(skeletons), blendshapes)
        mean = np.append(mean, [mean[36:42].mean(), mean[42:48].mean()])
    if isinstance(network.prior, ShapePrior):
        window = Square.around(mean).scaled(recipe.crop_scale).window(config.map_size)
        network.prior.usual.copy_(torch.from_numpy(as_points(window.from_image(mean))).flatten())
    return network


def _landmark_task(recipe: LandmarkRecipe, corpus: Corpus) -> Task:
    network = _untrained(recipe, corpus)
    if recipe.pretrained_trunk and not recipe.start_from:
        load_trunk(recipe.pretrained_trunk, network)
    card = LandmarkCard(
        **_card_fields(recipe, network),
        schema=corpus.schema,
        outputs=network.outputs(),
        mesh=corpus.rig.model if corpus.rig and network.whole_face else None,
        input_size=recipe.network.input_size,
        map_size=recipe.network.map_size,
        crop_scale=recipe.crop_scale,
        mean_shape=as_points(corpus.mean_shape).astype(float).round(5).tolist(),
    )

    def validate(trained: nn.Module) -> dict[str, float]:
        return score_faces(trained, card, corpus.validation_faces)

    def mine_negatives(trained: nn.Module, step: int, pool: Array) -> Array:
        assert isinstance(trained, MMDN)
        if not 0 < recipe.batch.mine_from_step <= step < recipe.schedule.steps:
            return pool
        return mine_crops(trained, corpus, recipe.crop_scale, pool, np.random.default_rng([recipe.schedule.seed, step]))

    loss = LandmarkLoss(network, recipe, corpus.rig)
    if recipe.quality_only:
        loss.eval().requires_grad_(False)
        network.quality.train().requires_grad_(True)
    return Task(network, card, FaceBatches(recipe, corpus), loss, validate, mine_negatives)
