"""Decoding files and network streams with PyAV."""

import errno
import time
from collections.abc import Generator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from mmdn_rt.core.cpu import usable_cores
from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array
from mmdn_rt.core.images import MOST_PIXELS, check_size
from mmdn_rt.core.upright import Orientation
from mmdn_rt.video.conversion import orientation_of, to_image
from mmdn_rt.video.damage import DamageCheck
from mmdn_rt.video.frames import DEFAULT_RATE, PackedFrame
from mmdn_rt.video.sources import is_live, is_url, without_password
from mmdn_rt.video.timeline import LOOK_AHEAD, Timeline

NETWORK_TIMEOUT = 15.0
# Up to this size one thread decodes faster than faces are tracked, and more would only take the tracker's core.
EASY_PIXELS = 1920 * 1088
_OPTIONS = {
    "max_pixels": str(MOST_PIXELS),
    # Joined transport streams may number their streams differently.
    "merge_pmt_versions": "1",
    # To find the frames after a hole, however long it is.
    "resync_size": str(2**31 - 1),
    # With the file's size.
    "flv_full_metadata": "1",
    # Firewalls swallow UDP without a word, whereas a camera that has no TCP says so, and then UDP is used.
    "rtsp_flags": "prefer_tcp",
}
# These come with no times, so FFmpeg makes some up. Raw H.264 and HEVC may at least state their rate.
_MOTION_JPEG = {"mpjpeg", "mjpeg", "jpeg_pipe"}
_UNTIMED = _MOTION_JPEG | {"h264", "hevc"}
_DECODING_TIMES_ONLY = {"avi", "asf"}


def open_container(source: str | Path) -> InputContainer:
    if is_url(source):
        address, timeout = str(source), NETWORK_TIMEOUT
    elif not Path(source).exists():
        raise InputError(f"There is no file {source}.")
    else:
        # The prefix stops FFmpeg from taking a name with a colon for a protocol.
        address, timeout = f"file:{Path(source).absolute()}", None
    try:
        return av.open(address, options=_OPTIONS, timeout=timeout)
    except av.FFmpegError as error:
        # The cause is left out of the traceback, as it quotes the address with its password.
        raise InputError(f"Cannot read {without_password(source)}: {_reason(error)}.") from None


def _reason(error: av.FFmpegError) -> str | None:
    if isinstance(error, av.ExitError):
        return f"nothing came for {NETWORK_TIMEOUT:.0f} s"
    if isinstance(error, av.InvalidDataError | av.EOFError | BlockingIOError):
        return "it is not a video, or it is damaged or incomplete"
    return error.strerror


class Container:
    def __init__(self, source: str | Path) -> None:
        self._name, self._is_url = without_password(source), is_url(source)
        self.path = Path(source) if not self._is_url and Path(source).is_file() else None
        opened = time.monotonic()
        self._container = container = open_container(source)
        try:
            self._stream = stream = self._choose_stream()
        except InputError:
            self.close()
            raise
        # What has neither a length nor a size is still being made.
        has_no_end = not container.duration and (not container.size or container.format.name == "hls")
        self.is_live = is_live(source) or (self._is_url and has_no_end)
        # The moment of a live stream's time 0, if it has times.
        self.live_since = None if container.format.name in _UNTIMED else opened
        codec = stream.codec_context
        # Each frame thread holds one frame back.
        codec.thread_type = "SLICE" if self.is_live else "AUTO"
        if codec.width * codec.height <= EASY_PIXELS and usable_cores() <= 2:
            codec.thread_count = 1
        rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)
        self.expected_frames = stream.frames or round((container.duration or 0) / av.time_base * self.rate) or None
        # The container's word on the pixels' shape overrules the codec's, which may change as the stream goes on.
        self._fixed_aspect = (
            stream.sample_aspect_ratio if stream.sample_aspect_ratio != codec.sample_aspect_ratio else 0
        )
        self.timeline = Timeline(
            (container.start_time or 0) / av.time_base,
            joinable=bool(container.format.flags & av.format.Flags.ts_discont.value),
            look_ahead=0 if self.is_live else LOOK_AHEAD,
        )
        self._damage = DamageCheck(container, stream, float(self.rate), self.path)
        self._is_damaged = False
        self._failure: av.FFmpegError | None = None

    def _choose_stream(self) -> av.VideoStream:
        """The one that a player shows."""
        extras = Disposition.attached_pic | Disposition.timed_thumbnails
        streams = [stream for stream in self._container.streams.video if not stream.disposition & extras]
        # FFmpeg would play a text file as pictures of its characters.
        if not streams or self._container.format.name == "tty":
            raise InputError(f"{self._name} holds no video.")
        best = self._container.streams.best("video")
        stream = max(streams, key=lambda s: (s.frames != 1, bool(s.disposition & Disposition.default), s is best))
        if stream.codec_context is None:
            raise InputError(f"Cannot read {self._name}: there is no decoder for its codec.")
        check_size(stream.codec_context.width, stream.codec_context.height, self._name)
        return stream

    def frames(self) -> Generator[PackedFrame]:
        count, timestamp, orientation = 0, 0.0, Orientation()
        for (frame, width), timestamp in self.timeline.retime(self._stamped()):
            check_size(width, frame.height, self._name)
            orientation = orientation_of(frame) or orientation  # a codec states it once
            size = sum(plane.buffer_size for plane in frame.planes)
            yield PackedFrame(count, timestamp, size, partial(self._image, frame, width, orientation))
            count += 1
        if self._failure:
            raise InputError(f"Cannot read {self._name} past frame {count}: {_reason(self._failure)}.")
        if not count:
            raise InputError(f"No frame of {self._name} can be decoded: it is damaged, or past {MOST_PIXELS:,} pixels.")
        # A live stream may lose packets on its way.
        if not self.is_live and (self._is_damaged or self._damage.has_lost_frames()):
            raise InputError(
                f"{self._name} is truncated or damaged: {count} frames, to {timestamp:.2f} s, could be read."
            )

    def _stamped(self) -> Generator[tuple[tuple[av.VideoFrame, int], float | None, float]]:
        """Each frame and its width in square pixels, its stated time, and the usual step."""
        kind, step, first_arrival = self._container.format.name, float(1 / self.rate), None
        for frame in self._decoded():
            aspect = float(self._fixed_aspect or self._stream.codec_context.sample_aspect_ratio or 1)
            # Scalers leave ratios such as 1280:1281, which are not worth resampling for.
            width = frame.width if abs(aspect - 1) < 0.005 else max(2 * round(frame.width * aspect / 2), 2)
            stated = frame.time
            if kind in _DECODING_TIMES_ONLY and (delay := self._stream.video_delay):
                stated = None if frame.dts is None else float(frame.dts * frame.time_base) - delay * step
            elif kind in _MOTION_JPEG and self.is_live:
                first_arrival = first_arrival or time.monotonic()
                stated = time.monotonic() - first_arrival
            yield (frame, width), stated, step

    def _packets(self) -> Generator["av.Packet[Any]"]:
        """The stream's packets. The last one is empty, and drains the decoder."""
        try:
            for packet in self._container.demux():
                self._damage.see(packet)
                if packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError as error:
            # Hanging up is how an HTTP server ends a stream of no stated length.
            self._failure = None if self.is_live and error.errno == errno.EIO else error
            drain = av.Packet()
            drain.time_base = self._stream.time_base
            yield drain

    def _decoded(self) -> Generator[av.VideoFrame]:
        has_begun = False  # a recording may start between key frames
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._is_damaged |= has_begun
                continue
            for frame in frames:
                if has_begun and frame.is_corrupt:
                    self._damage.note_flaw()
                has_begun |= not frame.is_corrupt
                yield frame

    def _image(self, frame: av.VideoFrame, width: int, orientation: Orientation) -> Array:
        try:
            return to_image(frame, width, orientation)
        except av.FFmpegError as error:
            raise InputError(
                f"Cannot read {self._name}: its pixels ({frame.format.name}, colour matrix {frame.colorspace}) "
                "cannot be converted to BGR."
            ) from error

    def close(self) -> None:
        self._container.close()
