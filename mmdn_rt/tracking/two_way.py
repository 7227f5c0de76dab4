"""Smoothing with the future at hand. Past and future weigh alike, so there is no lag."""

import numpy as np

from mmdn_rt.geometry import Array
from mmdn_rt.tracking.layout import Layout
from mmdn_rt.tracking.smoothing import EXPRESSION_NOISE, LEVER, OUTLIER_DISTANCE, PLACEMENT_NOISE, noise_scale

# Seconds: the width of the Gaussian over time, and how far it reaches each way.
TIME_SPREAD, REACH = 0.25, 0.6
# A frame counts less when it differs from this one by about this many times the live filter's noise.
PLACEMENT_TOLERANCE, EXPRESSION_TOLERANCE = 1.0, 0.8


def _fit_each(source: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """`fit_similarity` from one shape to each of (K, L) others."""
    share = weights / weights.sum(1, keepdims=True)
    source_centres, target_centres = share @ source, (share * targets).sum(1)
    centred = source - source_centres[:, None]
    weighted = centred.conj() * share
    scales = (weighted * targets).sum(1) / (weighted * centred).real.sum(1)
    return scales, target_centres - scales * source_centres


def _paired(weights: Array, centre: int) -> Array:
    """Weigh the frames at equal distances before and after alike, so that motion pulls neither way."""
    pairs = min(centre, len(weights) - 1 - centre)
    both = weights[centre - pairs : centre + pairs + 1]
    both[:] = np.minimum(both, both[::-1])
    return weights


def smooth_frame(layout: Layout, shapes: Array, confidence: Array, times: Array, centre: int, strength: float) -> Array:
    """The smoothed `shapes[centre]`, from (K, L) consecutive complex shapes of one face."""
    scale, shift = layout.placement(shapes[centre])
    own = (shapes[centre] - shift) / scale
    noise = noise_scale(abs(scale), strength)
    weights = layout.rigidity * (confidence + 0.02)
    scales, shifts = _fit_each(own, shapes, weights)
    strays = np.abs((shapes - shifts[:, None]) / scales[:, None] - own) / OUTLIER_DISTANCE
    scales, shifts = _fit_each(own, shapes, weights / (1 + strays * strays))
    nearness = np.exp(-(((times - times[centre]) / TIME_SPREAD) ** 2) / 2)

    gaps = (np.abs(shifts - shift) ** 2 + LEVER * np.abs(scales - scale) ** 2) / abs(scale) ** 2
    placement = _paired(nearness * _alike(gaps, PLACEMENT_TOLERANCE * PLACEMENT_NOISE * noise), centre)
    placement /= placement.sum()

    changes = (shapes - shifts[:, None]) / scales[:, None] - own
    energy = (changes * changes.conj()).real * (confidence[centre] + 0.05) @ layout.neighbours.T
    expression = _paired(nearness[:, None] * _alike(energy, EXPRESSION_TOLERANCE * EXPRESSION_NOISE * noise), centre)
    smoothed = own + (expression * changes).sum(0) / expression.sum(0)
    return smoothed * (placement @ scales) + placement @ shifts


def _alike(squared_distance: Array, tolerance: float) -> Array:
    """Near 1 within the tolerance, so that noise does not shake the weights, then quickly 0."""
    return np.exp(-(np.minimum(squared_distance / (2 * tolerance**2), 6) ** 2))
