"""Where to cut a face's next crop. The network's points shift a little whenever the crop slips on the face."""

import cmath

from mmdn_rt.core.geometry import Square

# In face sizes and radians. A smaller step or turn may be noise, which must not shake the crop.
SMALLEST_STEP, SMALLEST_TURN = 0.01, 0.01
# Whether an acceleration lasts is judged over some seven frames, at any rate: fewer would find it in noise.
KEPT = 0.85


class Motion:
    """A face's speed and spin, with as much of their last change as has lately been repeated.

    A sway or a walk keeps its acceleration, and speech does not. `middle` is the mean of the landmarks, which is
    steadier than their bounds.
    """

    def __init__(self, middle: complex) -> None:
        self._middle = middle
        self._velocity, self._spin = 0j, 0.0
        self._acceleration, self._spin_change = 0j, 0.0
        self._covariance = self._variance = 0.0

    def observe(self, middle: complex, turn: float, size: float, trust: float, elapsed: float) -> None:
        """`trust`, from 0 to 1, is how much of this step to expect again."""
        step, self._middle = middle - self._middle, middle
        velocity = step * (trust * _past(abs(step), SMALLEST_STEP * size) / elapsed)
        spin = turn * trust * trust * _past(turn, SMALLEST_TURN) / elapsed
        before, now = self._acceleration, velocity - self._velocity
        self._covariance = KEPT * self._covariance + (now * before.conjugate()).real
        self._variance = KEPT * self._variance + (abs(now) ** 2 + abs(before) ** 2) / 2
        self._acceleration, self._spin_change = now, spin - self._spin
        self._velocity, self._spin = velocity, spin

    def ahead(self, square: Square, seconds: float) -> Square:
        repeated = self._covariance / self._variance if self._covariance > 0 else 0.0
        step = (self._velocity + repeated * self._acceleration) * seconds
        turn = (self._spin + repeated * self._spin_change) * seconds
        centre = self._middle + step + (square.centre - self._middle) * cmath.rect(1, turn)
        return Square(centre, square.size, square.roll + turn)

    def rescale(self, across: float, down: float) -> None:
        self._middle, self._velocity, self._acceleration = (
            complex(value.real * across, value.imag * down)
            for value in (self._middle, self._velocity, self._acceleration)
        )


def _past(value: float, threshold: float) -> float:
    """A soft step: near 0 well under the threshold, and near 1 well over it."""
    return value * value / (value * value + threshold * threshold)
