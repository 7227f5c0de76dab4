"""What can be told of a source from its name alone."""

import re
from pathlib import Path

LIVE_SCHEMES = ("rtsp://", "rtsps://", "rtmp://", "rtmps://", "rtp://", "srt://", "udp://", "tcp://")


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def is_live(source: str | Path | int) -> bool:
    """An HTTP address may be live too, which `Video.is_live` tells once it is open."""
    return isinstance(source, int) or (isinstance(source, str) and source.lower().startswith(LIVE_SCHEMES))


def without_password(source: str | Path) -> str:
    """Cameras take their password before the host's name, or in the query."""
    if not is_url(source):
        return str(source)
    # A pasted password may hold a slash, which is then the very reason for the error.
    address = re.sub(r"://(?:[^/:]*:.*|[^/]*)@", "://", str(source))
    return re.sub(r"(?i)([?&_][^=&/]*(?:pass|pwd|token|key|sig|auth)[^=&/]*=)[^&]*", r"\1***", address)
