"""One person, followed from frame to frame: where they should be next, and how they have looked."""

import math
from collections import deque
from collections.abc import Iterable

from mmdn_rt.core.geometry import Square
from mmdn_rt.tracking.fitting import Prediction
from mmdn_rt.tracking.motion import Motion

# Seconds over which a track averages its drift, its usual size, and how much its descriptor changes in a frame.
MEMORY_TIME = 0.3
# A hidden face is assumed to keep drifting, but for no longer than about this many seconds.
COASTING_TIME = 0.8
# Past this many seconds, the last frame's motion says nothing about the next.
LONGEST_STEP = 0.2
# In face sizes. A larger step is no speed to keep up.
LARGEST_STEP = 0.6
# Two heads touch when their centres are within this share of the sum of their faces' sizes.
HEAD_REACH = 0.8
PATIENCE_BEHIND = 2.0
# The mean confidence from which a face is clear: not small, turned away or covered.
CLEAR = 0.7
# A track keeps this many descriptors, taken this many seconds apart.
GALLERY_SIZE, GALLERY_INTERVAL = 12, 0.25
# A face that is less sure than this share of its usual confidence is not remembered: it may be of what covers it.
WORTH_REMEMBERING = 0.9


class Track:
    def __init__(self, face_id: int, found: Prediction) -> None:
        self.id, self.prediction, self.square, self.visible = face_id, found, found.square, True
        self.expected = found.square
        # Seconds since it was last seen, and whether a shot change fell within them.
        self.unseen, self.crossed_shot_change = 0.0, False
        # Seconds for which it has been followed with no break.
        self.age = 0.0
        self.behind: Track | None = None
        self.usual_size, self._usual_confidence = found.square.size, found.mean_confidence
        # How far its descriptor has lately moved from frame to frame. None until it is known.
        self.usual_change: float | None = None
        self.gallery, self._since_snapshot = deque([found.descriptor], GALLERY_SIZE), 0.0
        self._motion, self._drift = Motion(found.middle), 0j

    def wait(self, elapsed: float) -> None:
        """Let time pass until the next frame, and work out where the face should be then."""
        self.unseen += elapsed
        self.expected = self._extrapolated()

    def _extrapolated(self) -> Square:
        square = self.square
        if self.visible:
            return self._motion.ahead(square, self.unseen) if self.unseen < LONGEST_STEP else square
        if self.behind is not None and self.behind.visible:
            return Square(self.behind.square.centre, self.usual_size, square.roll)
        return Square(self.coasted(), square.size, square.roll)

    def coasted(self) -> complex:
        """Where its drift would have taken it since it was last seen."""
        return self.square.centre - self._drift * COASTING_TIME * math.expm1(-self.unseen / COASTING_TIME)

    def observe(self, found: Prediction) -> None:
        elapsed, before, square, sure = self.unseen, self.square, found.square, found.mean_confidence
        share = -math.expm1(-elapsed / MEMORY_TIME)
        if self.visible and not self.crossed_shot_change:
            step = square.centre - before.centre
            length = abs(step) / before.size
            # An unclear face's points jump about, and chasing those jumps would lose it.
            trust = 0.0 if length > LARGEST_STEP else (sure / CLEAR) ** 2 if sure < CLEAR else 1.0
            self._drift += (step / elapsed - self._drift) * trust * share
            self._motion.observe(found.middle, before.turn_to(square), before.size, trust, elapsed)
            usual, change = self.usual_change, math.dist(found.descriptor, self.prediction.descriptor)
            self.usual_change = change if usual is None or change > usual else usual + (change - usual) * share
            self.age += elapsed
        else:
            self._motion, self.age, self.usual_change = Motion(found.middle), 0.0, None
        self._since_snapshot += elapsed
        if sure >= WORTH_REMEMBERING * self._usual_confidence:
            self.usual_size += (square.size - self.usual_size) * share
            if self._since_snapshot >= GALLERY_INTERVAL:
                self._since_snapshot = 0.0
                self.gallery.append(found.descriptor)
        self._usual_confidence += (sure - self._usual_confidence) * share / 4
        self.prediction, self.square, self.visible = found, square, True
        self.unseen, self.crossed_shot_change, self.behind = 0.0, False, None

    def hide(self, others: Iterable["Track"]) -> None:
        """Note that the face is lost, and whose head it went behind, if any of the others touches it."""
        self.visible = False
        near = [other for other in others if other.touches(self.square)]
        self.behind = min(near, key=lambda other: abs(other.square.centre - self.square.centre), default=None)

    def touches(self, square: Square) -> bool:
        return abs(self.square.centre - square.centre) < HEAD_REACH * (self.square.size + square.size)

    def has_expired(self, timeout: float) -> bool:
        """Someone behind another head cannot have left unseen, so they are waited for longer."""
        return self.unseen > timeout * (PATIENCE_BEHIND if self.behind is not None and self.behind.visible else 1)

    def rescale(self, across: float, down: float) -> None:
        """Follow a change of the frame's resolution."""
        scale, centre = math.sqrt(across * down), self.square.centre
        self.square = Square(
            complex(centre.real * across, centre.imag * down), self.square.size * scale, self.square.roll
        )
        self.usual_size *= scale
        self._motion.rescale(across, down)
        self._drift *= scale
