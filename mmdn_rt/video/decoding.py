"""A file or a network stream, opened with the decoder that suits it."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mmdn_rt.core.errors import MmdnError
from mmdn_rt.core.images import IMAGE_SUFFIXES, NotAnImageError
from mmdn_rt.video.animation import Animation
from mmdn_rt.video.frames import PackedFrame
from mmdn_rt.video.sources import is_url

if TYPE_CHECKING:
    from mmdn_rt.video.container import Container

__all__ = ["PackedFrame", "Video"]


def _open(source: str | Path) -> "Animation | Container":
    if not is_url(source) and Path(source).suffix.lower() in IMAGE_SUFFIXES:
        with suppress(NotAnImageError):  # many a .gif from the web is an MP4
            return Animation(Path(source))
    try:
        from mmdn_rt.video.container import Container  # PyAV is slow to import, and may be left out
    except ModuleNotFoundError as error:
        raise MmdnError("Reading video needs PyAV: pip install av") from error
    return Container(source)


class Video:
    def __init__(self, source: str | Path) -> None:
        self.source = source
        self.decoder = _open(source)
        self.rate, self.expected_frames = self.decoder.rate, self.decoder.expected_frames
        # Of an HTTP address this is known only now.
        self.is_live = self.decoder.is_live

    def frames(self) -> Generator[PackedFrame]:
        """Every frame that can be decoded. After the last, a damaged file raises InputError."""
        return self.decoder.frames()

    def close(self) -> None:
        self.decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
