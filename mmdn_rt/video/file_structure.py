"""What the bytes of a video file show to be missing, and FFmpeg does not pass on."""

import re
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

_HEAD = 1 << 20
# A Video CD pads with zeros between packets.
_PACKET_START = re.compile(rb"\0{2,}\x01([\xb9-\xff])")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _matroska(path: Path) -> bool:
    """Shorter than its segment's stated size. A live recording states none, as all ones."""
    size = _head(path)[:256].partition(b"\x18\x53\x80\x67")[2][:8]
    return size[:1] == b"\x01" and path.stat().st_size < int.from_bytes(size[1:]) < 2**56 - 1


def _avi(path: Path) -> bool:
    return path.stat().st_size < int.from_bytes(_head(path)[4:8], "little") < 2**32 - 1


def _asf(path: Path) -> bool:
    """Shorter than it says, or one of its packets, which are all of one size, does not begin as the first does."""
    head = _head(path)
    properties = head.partition(b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11")[2][:88].ljust(88, b"\0")
    count, flags, size = struct.unpack("<48xQ24xII", properties)
    if flags & 1 or not count * size:  # a broadcast
        return False
    first = int.from_bytes(head[16:24], "little") + 50
    starts = np.memmap(path, mode="r")[first : first + count * size : size]
    return len(starts) < count or bool(starts[0] == 0x82 and (starts != 0x82).any())


def _transport_stream(path: Path) -> bool:
    """A stretch of two packets has no sync byte. A little padding may end the file."""
    size, last, offset = path.stat().st_size, None, 0
    with path.open("rb") as file:
        while block := file.read(_HEAD):
            marks = offset + np.flatnonzero(np.frombuffer(block, np.uint8) == 0x47)
            if marks.size:
                if np.diff(marks, prepend=marks[0] if last is None else last).max() > 2 * 204:
                    return True
                last = marks[-1]
            offset += len(block)
    return bool(size - (last or 0) > 4096 + size / 100)


def breaks_program_stream(path: Path, start: int, stop: int) -> bool:
    """Whether the stated lengths of an MPG's packets fail to lead from the one at `start` to the one at `stop`."""
    with path.open("rb") as file:
        file.seek(start)
        stretch = file.read(min(stop - start, _HEAD))
    offset = 0
    while header := _PACKET_START.match(stretch, offset):
        offset = header.end()
        rest = stretch[offset : offset + 10].ljust(10, b"\0")
        if header[1] == b"\xba":  # a pack's header, of MPEG-2 or of MPEG-1
            offset += 10 + (rest[9] & 7) if rest[0] >> 6 == 1 else 8
        elif header[1] != b"\xb9":  # the end code has no body
            offset += 2 + int.from_bytes(rest[:2])
    return len(stretch) == stop - start and (offset > len(stretch) or any(stretch[offset:]))


# By FFmpeg's name for the format.
IS_INCOMPLETE: dict[str, Callable[[Path], bool]] = {
    "matroska": _matroska,
    "avi": _avi,
    "asf": _asf,
    "mpegts": _transport_stream,
}
