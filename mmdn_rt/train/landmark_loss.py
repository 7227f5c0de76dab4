"""The objective of Eq. 28-31, and the terms that a tracker needs beside it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mmdn_rt.labelling.rig import Rig
from mmdn_rt.network.heatmaps import boundary_logits, jensen_shannon, landmark_logits, log_distribution, soft_argmax
from mmdn_rt.network.mmdn import MMDN, Heatmaps
from mmdn_rt.network.search import confidence_logit
from mmdn_rt.train.conventions import LabelOffsets, register
from mmdn_rt.train.recipe import LandmarkRecipe
from mmdn_rt.train.whole_face_loss import WholeFaceLoss, length

# Some unlabelled pictures show little more than an ear, so their word that this is a face counts less.
UNLABELLED_FACE_WEIGHT = 0.6


class LandmarkLoss(nn.Module):
    line_points: Tensor
    point_weights: Tensor

    def __init__(self, network: MMDN, recipe: LandmarkRecipe, rig: Rig | None = None) -> None:
        super().__init__()
        self.network, self.settings, self.sizes = network, recipe.loss, recipe.batch
        self.size = network.config.map_size
        # On the device, as a CUDA graph cannot hold the copy that indexing with a list makes.
        lines = list(network.schema.boundaries.values())
        self.line_lengths = [len(line) for line in lines]
        self.register_buffer("line_points", torch.tensor([point for line in lines for point in line]), persistent=False)
        weights = torch.ones(network.skeleton.points)
        weights[network.schema.points :] = recipe.loss.irises
        self.register_buffer("point_weights", weights, persistent=False)
        self.whole_face = WholeFaceLoss(recipe, rig) if rig and network.whole_face else None
        sources = recipe.data.faces
        anchored = any(source.defines_points for source in sources)
        self.offsets = LabelOffsets(sources, network.skeleton.points) if anchored else None

    def forward(self, batch: dict[str, Tensor], progress: Tensor) -> dict[str, Tensor]:
        """Each weighted term. `progress` runs from 0 to 1 over the training."""
        output = self.network.heatmaps(batch["crops"])
        # Before the points mean something, the eta term would swamp the heatmap loss.
        ramp = (5 * (progress - self.settings.ramp_from)).clamp(0, 1)
        with torch.autocast(output.maps.device.type, enabled=False):
            return self.terms(output, batch, ramp)

    def terms(self, output: Heatmaps, batch: dict[str, Tensor], ramp: Tensor) -> dict[str, Tensor]:
        settings, search, count = self.settings, self.network.search, self.network.skeleton.points
        labelled, pairs = self.sizes.labelled, self.sizes.unlabelled_pairs
        maps = output.maps[: labelled + 2 * pairs]
        found, variance = search.locate(maps[:, :count], maps[:, count:])
        found = self.network.prior(found)
        points, landmarks, boundaries = found[:labelled], maps[:labelled, :count], maps[:labelled, count:]

        labels = self._labels(batch, points.detach(), ramp)
        truth = labels.detach()
        inside = ((truth > -0.5) & (truth < self.size - 0.5)).all(2)
        weight = (batch["known"] & inside) * batch["weight"][:, None] * self.point_weights
        target = landmark_logits(truth, self.size, settings.landmark_sigma)
        error = length(points - labels)

        predicted = log_distribution(search.weighed(landmarks, boundaries))
        mean = soft_argmax(predicted.exp(), self.size)

        terms = {
            "landmark": (self._divergence(predicted, target) * weight).mean(),
            "distance": settings.distance * ((error + length(mean - truth)) / 2 * weight).mean(),
            "confidence": self._confidence(output.calibration[:labelled], variance[:labelled], error, batch),
            "score": self._score(output.face_logit),
        }
        if settings.eta:
            # Step 1 (Eq. 30) fixes the weights and searches; step 2 (Eq. 31) fixes its result and descends.
            with torch.no_grad():
                optimum, _ = search.locate(landmarks, boundaries, target)
            disagreement = (mean - optimum).square().sum(2) / (2 * search.config.sigma**2)
            terms["search"] = settings.eta * ramp * (disagreement * weight).mean()
        if self.line_lengths and settings.boundary:
            terms["boundary"] = self._boundary(boundaries, truth, inside, batch)
        if pairs:
            terms["consistency"] = ramp * self._consistency(found[labelled:], batch["second_to_first"])
        if self.whole_face is not None and self.network.whole_face:
            rest = self.network.whole_face(self.network.to_crop(found.detach()), output.deepest[: len(found)].float())
            terms |= {name: ramp * term for name, term in self.whole_face(rest, batch).items()}
        return terms

    def _labels(self, batch: dict[str, Tensor], found: Tensor, ramp: Tensor) -> Tensor:
        """In heatmap pixels, less their source's habits and misplacement."""
        labels = batch["points"]
        if self.offsets is not None:
            labels = labels + ramp * self.offsets(batch["convention"], batch["face_axis"])
        labels = self.network.to_map(labels)
        correction = register(labels, found, batch["known"]) - labels
        return labels + correction * (batch["misplaced"] * ramp)[:, None, None]

    def _divergence(self, log_predicted: Tensor, target_logits: Tensor) -> Tensor:
        log_target = log_distribution(target_logits)
        if self.settings.heatmap == "js":
            return jensen_shannon(log_predicted, log_target)
        return (log_predicted.exp() - log_target.exp()).square().sum(2) / log_target.exp().square().sum(2)

    def _boundary(self, boundaries: Tensor, truth: Tensor, inside: Tensor, batch: dict[str, Tensor]) -> Tensor:
        lines = self.line_points.split(self.line_lengths)
        usable = torch.stack([batch["known"][:, line].all(1) & inside[:, line].any(1) for line in lines], 1)
        target = boundary_logits(truth, lines, self.size, self.settings.boundary_sigma)
        divergence = self._divergence(log_distribution(boundaries), target) * usable * batch["weight"][:, None]
        # Eq. 28 sums over maps; every term here is that sum over the number of landmarks.
        return self.settings.boundary * divergence.sum(1).mean() / truth.shape[1]

    def _consistency(self, found: Tensor, second_to_first: Tensor) -> Tensor:
        """Two crops of one face should give the same points. The gap between them is wobble in video."""
        first, second = self.network.to_crop(found).chunk(2)
        carried = second @ second_to_first[:, :, :2].transpose(1, 2) + second_to_first[:, None, :, 2]
        gap = length((first - carried) / self.network.stride)
        # The logarithm keeps a picture that is beyond the network from drowning the others.
        return self.settings.consistency * gap.log1p().mean()

    def _confidence(self, calibration: Tensor, variance: Tensor, error: Tensor, batch: dict[str, Tensor]) -> Tensor:
        close = torch.exp2(-((error.detach() / (self.settings.half_confidence_error * self.size)) ** 2))
        logit = confidence_logit(calibration, variance.detach())
        loss = binary_cross_entropy_with_logits(logit, close * ~batch["covered"], reduction="none")
        trust = torch.where(
            batch["has_visibility"][:, None], 1, self.settings.unmarked + (1 - self.settings.unmarked) * (1 - close)
        )
        trust = torch.where(batch["covered"], self.settings.covered, trust)
        return self.settings.quality * (loss * trust * batch["known"]).mean()

    def _score(self, face_logit: Tensor) -> Tensor:
        sizes = self.sizes
        labelled, unlabelled, negative = face_logit.split([sizes.labelled, 2 * sizes.unlabelled_pairs, sizes.negatives])
        missed = (
            nn.functional.softplus(-labelled).sum() + UNLABELLED_FACE_WEIGHT * nn.functional.softplus(-unlabelled).sum()
        )
        false_alarms = nn.functional.softplus(negative).sum()
        return self.settings.quality * (missed / sizes.labelled + false_alarms / max(sizes.negatives, 1))
