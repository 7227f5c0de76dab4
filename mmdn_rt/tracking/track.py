"""One person, followed from frame to frame."""

import math

from mmdn_rt.geometry import Array, Square
from mmdn_rt.tracking.fitting import Fit
from mmdn_rt.tracking.layout import Layout
from mmdn_rt.tracking.smoothing import Smoother

# Seconds over which a track's velocity, and its memory of the face's look, are averaged.
VELOCITY_TIME, SIGNATURE_TIME = 0.03, 0.25
# A hidden face is assumed to keep moving, but for no longer than about this many seconds.
COASTING_TIME = 0.6
# In face sizes a second. Slower motion is noise, and following it would only shake the crop.
RESTING_SPEED = 0.15
# How like its remembered look a face must be: from frame to frame, after a gap, and across a cut.
FOLLOWING_LIKENESS, RETURNING_LIKENESS, CUT_LIKENESS = 0.3, 0.5, 0.8


class Track:
    def __init__(self, face_id: int, layout: Layout, smoothing: float | None, found: Fit, signature: Array) -> None:
        self.id, self._layout, self._smoothing = face_id, layout, smoothing
        self.fit, self.smoothed, self.square = found, found.shape, found.square
        self.visible = True
        # Seconds since it was last seen, and whether a cut fell within them.
        self.unseen = 0.0
        self.crossed_cut = False
        self._velocity = 0j
        self._signature = signature
        self._smoother = Smoother(layout, found.shape, smoothing) if smoothing else None

    def expected(self) -> Square:
        """Where the face should be now."""
        speed = abs(self._velocity) / self.square.size
        moving = self._velocity * speed**2 / (speed**2 + RESTING_SPEED**2)
        coasted = -COASTING_TIME * math.expm1(-self.unseen / COASTING_TIME)
        return Square(self.square.centre + moving * coasted, self.square.size, self.square.roll)

    def likeness(self, signature: Array) -> float:
        return float(self._signature @ signature)

    def recognises(self, signature: Array) -> bool:
        needed = CUT_LIKENESS if self.crossed_cut else FOLLOWING_LIKENESS if self.visible else RETURNING_LIKENESS
        return self.likeness(signature) >= needed

    def observe(self, found: Fit, signature: Array) -> None:
        elapsed = self.unseen
        if self.visible and not self.crossed_cut:
            velocity = (found.square.centre - self.fit.square.centre) / elapsed
            self._velocity += (velocity - self._velocity) * -math.expm1(-elapsed / VELOCITY_TIME)
            self.smoothed = (
                self._smoother.update(found.shape, found.confidence, elapsed) if self._smoother else found.shape
            )
        else:
            self._velocity, self.smoothed = 0j, found.shape
            self._smoother = Smoother(self._layout, found.shape, self._smoothing) if self._smoothing else None
        # A covered face must not be remembered as what covers it.
        clarity = float(found.confidence.mean()) ** 2
        remembered = self._signature + (signature - self._signature) * clarity * -math.expm1(-elapsed / SIGNATURE_TIME)
        self._signature = remembered / math.sqrt(float(remembered @ remembered) + 1e-12)
        # Cutting the next crop by the smoothed points keeps the network's own wobble from feeding back.
        self.square = self._layout.square(self.smoothed) if self._smoother else found.square
        self.fit, self.visible, self.unseen, self.crossed_cut = found, True, 0.0, False
