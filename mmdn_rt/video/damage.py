"""Telling whether a file has lost frames. Most demuxers step over a hole, and say nothing.

A gap in time proves nothing alone, as variable rates have them, and nor does a flaw, as every join of two
recordings has one. Frames are lost where the two meet, or where a file is shorter than it says.
"""

import math
import statistics
from collections import deque
from pathlib import Path

import av
from av.container import InputContainer

from mmdn_rt.video.file_structure import IS_INCOMPLETE, breaks_program_stream
from mmdn_rt.video.timeline import LONGEST_PAUSE

# Packets between a gap and its flaw. Reordering and the decoder's threads put them apart.
_NEAR = 24
# Bytes that a format may spend between two frames on its own headers and padding.
_OVERHEAD = {"matroska": 1024, "flv": 1024, "mpeg": 6144}
_TS_PACKET_SIZES = (188, 192, 204)


class DamageCheck:
    """Watches a video stream's way through the demuxer and the decoder. `path` is None for a pipe or a URL."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, rate: float, path: Path | None) -> None:
        self._container, self._stream, self._rate, self._path = container, stream, rate, path
        self._kind = container.format.name.partition(",")[0]
        self._overhead = _OVERHEAD.get(self._kind, math.inf)
        # An AVI has no times, so a lost frame leaves no gap. Its index tells.
        self._indexed = len(stream.index_entries) if self._kind == "avi" else 0
        self._packets = 0
        self._steps = deque([1 / rate], maxlen=9)
        self._time = self._end = self._last_gap = self._last_flaw = self._last_break = -math.inf
        self._positions, self._bytes_since = deque[int](maxlen=3), 0
        self._has_hole = False

    def see(self, packet: "av.Packet[av.stream.Stream]") -> None:
        """Take each packet, of every stream."""
        if (stamp := packet.pts if packet.pts is not None else packet.dts) is not None:
            self._end = max(self._end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == self._stream.index and packet.size:
            self._packets += 1
            self._look_for_flaw(packet)
            self._look_for_gap(packet)
        self._bytes_since += packet.size + sum(extra.data_size for extra in packet.iter_sidedata())

    def note_flaw(self) -> None:
        self._last_flaw = self._packets
        self._has_hole |= self._packets - self._last_gap <= _NEAR

    def _look_for_gap(self, packet: "av.Packet[av.stream.Stream]") -> None:
        if packet.dts is None:
            return
        last, self._time = self._time, float(packet.dts * packet.time_base)
        if 0 < (step := self._time - last) < math.inf:
            if step > 1.7 * statistics.median(self._steps):
                self._last_gap = self._packets
                # The decoder sees nothing wrong if the bytes on either side of a hole happen to fit.
                if self._kind == "mpeg" and self._path and self._positions:
                    self._has_hole |= breaks_program_stream(self._path, min(self._positions), max(self._positions))
                self._has_hole |= self._packets - self._last_flaw <= _NEAR
                self._has_hole |= step < LONGEST_PAUSE and 0 < self._packets - self._last_break <= 3
            self._steps.append(step)

    def _look_for_flaw(self, packet: "av.Packet[av.stream.Stream]") -> None:
        if packet.pos is not None:
            if self._is_unexplained(packet.pos):
                self.note_flaw()
            self._positions.append(packet.pos)
            self._bytes_since = 0
        # A transport stream's counters also break at a join, where a key frame follows.
        if packet.is_corrupt:
            self._last_break = self._packets
        elif packet.is_keyframe:
            self._last_break = -math.inf
        elif self._last_break == self._packets - 3:
            self.note_flaw()

    def _is_unexplained(self, position: int) -> bool:
        step = position - self._positions[-1] if self._positions else 0
        if self._kind == "mpegts" and step > 0:
            return all(step % size for size in _TS_PACKET_SIZES)
        return step > 1.25 * self._bytes_since + self._overhead

    def has_lost_frames(self) -> bool:
        """The verdict, after the last packet."""
        if self._has_hole or self._packets < self._indexed or self._ends_early():
            return True
        if self._path is None:
            return False
        size = self._path.stat().st_size
        if self._kind == "flv":
            stated = self._container.metadata.get("filesize", "")
            return stated.isdecimal() and size < int(stated)
        if self._kind == "mpeg":
            return self._is_unexplained(size * 99 // 100)
        return self._kind in IS_INCOMPLETE and IS_INCOMPLETE[self._kind](self._path)

    def _ends_early(self) -> bool:
        stream = self._stream
        if self._kind not in ("mov", "matroska", "avi", "flv", "asf") or 0 < stream.frames <= self._packets:
            return False
        if self._kind == "avi":
            stated = float(stream.frames * (stream.time_base or 0))
        elif self._container.duration_estimation_method == "bitrate":
            return False
        else:
            stated = (self._container.duration or 0) / av.time_base
        return self._end < stated - 0.1 - 2 / self._rate
