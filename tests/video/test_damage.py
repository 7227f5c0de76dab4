import functools
import itertools
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest

from mmdn_rt import InputError, read_video
from mmdn_rt.video.file_structure import breaks_program_stream
from tests.video.clips import encode, moving

COUNT = 100
CODECS = {
    "mkv": ("libx264", "aac"),
    "webm": ("libvpx-vp9", None),
    "ts": ("libx264", "mp2"),
    "m2ts": ("mpeg2video", None),
    "flv": ("libx264", "aac"),
    "mpg": ("mpeg2video", "mp2"),
    "wmv": ("wmv2", "wmav2"),
    "mp4": ("libx264", "aac"),
    "avi": ("mpeg4", None),
}


@functools.cache
def whole(kind, variable=False):
    codec, audio = CODECS[kind]
    steps = np.random.default_rng(0).choice([40, 40, 40, 80, 200, 1200], COUNT - 1)
    with tempfile.TemporaryDirectory() as folder:
        return encode(
            Path(folder) / f"a.{kind}",
            moving(COUNT),
            codec=codec,
            audio=None if variable else audio,
            milliseconds=[0, *steps.cumsum().tolist()] if variable else None,
            options={"mp4": {"movflags": "faststart"}, "ts": {"muxrate": "400000"} if variable else {}}.get(kind),
            codec_options={"g": "12", **({"deadline": "realtime", "cpu-used": "8"} if kind == "webm" else {})},
        ).read_bytes()


def zeroed(content, start, stop):
    return content[:start] + bytes(stop - start) + content[stop:]


DAMAGE = {
    "zeroed": zeroed,
    "noise": lambda content, start, stop: (
        content[:start] + np.random.default_rng(0).bytes(stop - start) + content[stop:]
    ),
    "missing": lambda content, start, stop: content[:start] + content[stop:],
    "unfinished download": lambda content, start, stop: zeroed(content, stop, len(content)),
    "truncated": lambda content, start, stop: content[:stop],
}


# These state no length, so any beginning of one is a whole file.
ENDLESS = {(kind, "truncated") for kind in ("ts", "m2ts", "mpg")}


@pytest.mark.parametrize(("kind", "damage"), sorted(set(itertools.product(CODECS, DAMAGE)) - ENDLESS))
def test_a_damaged_file_gives_its_frames_and_then_an_error(tmp_path, kind, damage):
    content = whole(kind)
    (path := tmp_path / f"hurt.{kind}").write_bytes(
        DAMAGE[damage](content, len(content) * 2 // 5, len(content) * 3 // 5)
    )
    frames = []
    with pytest.raises(InputError, match=r"hurt.*damaged"):
        frames.extend(read_video(path))
    assert 25 < len(frames) < COUNT


@pytest.mark.parametrize("seed", range(12))
def test_a_hole_in_an_mpg_is_reported_wherever_it_falls(tmp_path, seed):
    content = whole("mpg")
    start, stop = (np.random.default_rng(seed).uniform([0.3, 0.55], [0.4, 0.7]) * len(content)).astype(int)
    (path := tmp_path / "hurt.mpg").write_bytes(content[:start] + content[stop:])
    with pytest.raises(InputError, match="damaged"):
        list(read_video(path))


@pytest.mark.parametrize(
    ("kind", "variable"),
    [(kind, False) for kind in CODECS] + [(kind, True) for kind in ("mkv", "ts", "flv", "wmv", "mp4")],
)
def test_a_whole_file_is_whole_whatever_its_rate(tmp_path, kind, variable):
    (path := tmp_path / f"a.{kind}").write_bytes(whole(kind, variable))
    assert len(list(read_video(path))) == COUNT


@pytest.mark.parametrize("kind", ["mpg", "vob"])
def test_the_packets_of_a_whole_mpg_follow_each_other(tmp_path, kind):
    path = encode(tmp_path / f"a.{kind}", moving(COUNT), codec="mpeg2video", audio="mp2")
    with av.open(path) as container:
        positions = sorted({packet.pos for packet in container.demux() if packet.pos})
    assert len(positions) > 20
    assert not any(breaks_program_stream(path, *pair) for pair in itertools.pairwise(positions))


def test_a_broadcast_may_begin_and_end_anywhere(tmp_path):
    content = whole("ts")
    (tmp_path / "a.ts").write_bytes(content[len(content) // 5 : -len(content) // 5])
    assert 40 < len(list(read_video(tmp_path / "a.ts"))) < 65
