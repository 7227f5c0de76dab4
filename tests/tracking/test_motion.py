import cmath
import math

import numpy as np
import pytest

from mmdn_rt.core.geometry import Square
from mmdn_rt.tracking.motion import Motion

SIZE, FRAME = 100.0, 1 / 30


def misses(path):
    """How far each frame's face is from where it was expected."""
    motion, gaps = Motion(path[0]), []
    for last, now in zip(path[:-1].tolist(), path[1:].tolist(), strict=True):
        gaps.append(abs(motion.ahead(Square(last, SIZE), FRAME).centre - now))
        motion.observe(now, 0.0, SIZE, 1.0, FRAME)
    return np.array(gaps[15:])


@pytest.mark.parametrize("seed", range(5))
def test_a_sway_is_foreseen_better_than_by_its_speed_alone(seed):
    rng = np.random.default_rng(seed)
    sway = np.sin(math.tau * rng.uniform(1, 1.5) * FRAME * np.arange(120))
    path = cmath.rect(rng.uniform(40, 60), rng.uniform(0, math.tau)) * sway
    assert misses(path).mean() < 0.5 * np.abs(np.diff(path, 2)).mean()


@pytest.mark.parametrize("seed", range(5))
def test_jerky_motion_is_foreseen_as_well_as_by_its_speed_alone(seed):
    path = np.random.default_rng(seed).normal(0, 3, (300, 2)).view(complex)[:, 0].cumsum()
    assert misses(path).mean() < 1.05 * np.abs(np.diff(path, 2)).mean()


def test_a_turning_face_carries_its_square_around_its_middle():
    motion = Motion(0j)
    for _ in range(2):
        motion.observe(0j, 0.2, SIZE, 1.0, FRAME)
    expected = motion.ahead(Square(10j, SIZE), FRAME)
    assert (expected.centre, expected.roll) == pytest.approx((10j * cmath.rect(1, 0.2), 0.2), rel=0.01)
