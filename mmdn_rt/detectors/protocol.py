"""What the tracker asks of a detector."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from mmdn_rt.backends.steps import Steps
from mmdn_rt.core.geometry import Square
from mmdn_rt.core.pictures import Picture

SAME_FACE_OVERLAP = 0.5


def prominence(score: float, square: Square) -> float:
    """What faces are ranked by: the large and sure ones come first."""
    return score**2 * square.size


def is_taken(square: Square, others: Iterable[Square]) -> bool:
    return any(square.overlap(other) > SAME_FACE_OVERLAP for other in others)


class SearchPlan(NamedTuple):
    # The part of a whole search that falls to this frame. At 1 the search is done at once.
    share: float = 1.0
    # No face is being followed, so there is time to spare.
    idle: bool = False
    # Where faces were lost a moment ago.
    lost: Sequence[Square] = ()
    # A still is searched in two parts, so that large faces are confirmed while small ones are sought.
    sizes: Literal["all", "large", "small"] = "all"


class Scanner(Protocol):
    """A detector at work on one stream. It remembers how far its search has come."""

    def propose(self, picture: Picture, image: object, plan: SearchPlan) -> Steps[list[Square]]:
        """Likely faces, the most prominent first. `image` is the frame as the caller gave it."""
        ...

    def last_resort(self, picture: Picture) -> list[Square]:
        """What to try when a frame seems to hold no face."""
        ...
