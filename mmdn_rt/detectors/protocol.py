"""What the tracker asks of a detector."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from mmdn_rt.geometry import Square
from mmdn_rt.pictures import Cut, Picture
from mmdn_rt.tracking.steps import Steps


class Effort(NamedTuple):
    # The part of a whole search that falls to this frame. At 1 the search is done at once.
    share: float = 1.0
    # No face is being followed, so there is time to spare.
    idle: bool = False
    # Where faces were lost a moment ago.
    lost: Sequence[Square] = ()


class Scanner(Protocol):
    """A detector at work on one stream. It remembers how far its search has come."""

    def upcoming_tiles(self, picture: Picture, share: float) -> list[Cut]:
        """What `propose` will ask the detector for, given this share of a search, if no face is lost."""
        ...

    def propose(self, picture: Picture, image: object, effort: Effort) -> Steps[list[Square]]:
        """Likely faces, the most prominent first. `image` is the frame as the caller gave it."""
        ...
