import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import av
import cv2
import numpy as np
import pytest

from mmdn_rt import read_image, read_video, track_video
from mmdn_rt.models.portrait import PORTRAIT
from tests.scenes import command
from tests.video.clips import PICTURE, encode

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")


def moving(count):
    return [np.roll(PICTURE, round(20 * np.sin(index / 9)), 1) for index in range(count)]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode(
        tmp_path_factory.mktemp("clips") / "l'été à Paris.MP4",
        moving(75),
        audio="aac",
        options={"movflags": "faststart"},
    )


def rows_of(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert all(None not in row.values() for row in rows)
    return rows


def test_the_three_formats_hold_what_track_video_gives(clip, tmp_path):
    for suffix in ("csv", "jsonl", "NPZ"):
        assert command("track", clip, "--out", tmp_path / f"faces.{suffix}").returncode == 0
    assert len(list(tmp_path.iterdir())) == 3
    (track,), rows = track_video(clip), rows_of(tmp_path / "faces.csv")
    assert list(rows[0])[:12] == [
        "frame",
        "face_id",
        "timestamp",
        "confidence",
        "success",
        "pose_Tx",
        "pose_Ty",
        "pose_Tz",
        "pose_Rx",
        "pose_Ry",
        "pose_Rz",
        "x_0",
    ]
    assert [int(row["frame"]) for row in rows] == list(range(1, 76))
    assert 200 < float(rows[0]["pose_Tz"]) < 600
    in_csv = [[[float(row[f"{axis}_{n}"]) for axis in "xy"] for n in range(68)] for row in rows]
    lines = [json.loads(line) for line in (tmp_path / "faces.jsonl").read_text().splitlines()]
    arrays = np.load(tmp_path / "faces.NPZ")
    for points in (in_csv, [line["faces"][0]["landmarks"] for line in lines], arrays["landmarks"]):
        np.testing.assert_allclose(points, track.landmarks, atol=2e-3)
    assert arrays["timestamp"] == pytest.approx([line["timestamp"] for line in lines])
    assert arrays["pose"][3, 0] == pytest.approx(lines[3]["faces"][0]["pose"]["yaw"], abs=0.01)


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_a_clip_with_no_face_gives_an_empty_table(tmp_path, suffix):
    out = tmp_path / f"none{suffix}"
    assert command("track", encode(tmp_path / "blank.mp4", [PICTURE * 0] * 3), "--out", out).returncode == 0
    assert len(rows_of(out) if suffix == ".csv" else np.load(out)["landmarks"]) == 0


@pytest.mark.parametrize(("name", "audio"), [("in.mp4", "aac"), ("in.mkv", "flac"), ("in.ts", "aac")])
def test_the_render_suits_a_browser_and_keeps_timing_and_sound(tmp_path, name, audio):
    stamps = [0, 40, 50, 200, *range(240, 1080, 40)]
    source = encode(
        tmp_path / name, [image[:191, :255] for image in moving(25)], pixels="yuv444p", audio=audio, milliseconds=stamps
    )
    result = command("track", source, "--render", tmp_path / "out.mp4")
    assert result.returncode == 0, result.stderr
    before, after = list(read_video(source)), list(read_video(tmp_path / "out.mp4"))
    assert np.diff([frame.timestamp for frame in after]) == pytest.approx(np.diff(stamps) / 1000, abs=1e-3)
    change = cv2.absdiff(after[5].image[:191, :255], before[5].image).max(2)
    assert change[60:140, 80:180].mean() > 2 * change[:, :40].mean()
    with av.open(tmp_path / "out.mp4") as video:
        assert [stream.codec_context.name for stream in video.streams] == ["h264", "aac"]
        assert video.streams.video[0].codec_context.pix_fmt == "yuv420p"
        assert sum(frame.samples / frame.sample_rate for frame in video.decode(audio=0)) == pytest.approx(1, abs=0.08)
    content = (tmp_path / "out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_a_folder_of_images_and_videos_goes_on_past_a_bad_file(clip, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for source, name in ((clip, "a.mp4"), (PORTRAIT, "a.JPG"), (PORTRAIT, "deep/b.jpg")):
        shutil.copy(source, tmp_path / "in" / name)
    (tmp_path / "in/0 bad.mov").write_bytes(b"nothing")
    result = command("track", tmp_path / "in", "--out", tmp_path / "out", "--render", tmp_path / "out")
    assert (result.returncode, "0 bad.mov" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    written = sorted(
        path.relative_to(tmp_path / "out").as_posix()
        for path in (tmp_path / "out").rglob("?*.*")
        if ".mmdn_rt" not in path.parts
    )
    assert written == ["a.JPG.csv", "a.JPG.png", "a.mp4.csv", "a.mp4.mp4", "deep/b.csv", "deep/b.png"]
    assert len(rows_of(tmp_path / "out/deep/b.csv")) == 1
    assert read_image(tmp_path / "out/deep/b.png").shape == (512, 512, 3)


def test_one_input_may_go_into_a_new_folder(tmp_path):
    assert command("track", PORTRAIT, "--out", tmp_path / "new", "--format=jsonl").returncode == 0
    assert [path.name for path in (tmp_path / "new").glob("[!.]*")] == ["portrait.jsonl"]


def test_an_output_that_is_an_input_is_refused(clip, tmp_path):
    (tmp_path / "link.mp4").symlink_to(clip)
    before = clip.read_bytes()
    result = command("track", clip, "--render", tmp_path / "link.mp4")
    assert (result.returncode, "also an input" in result.stderr, clip.read_bytes() == before) == (1, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.mp4", "--out", "a.csv"], "no file gone.mp4"),
        (["a.mp4", "--out", "a.xls"], "must end in .csv"),
        (["a.mp4", "b.mp4", "--render", "c.mp4"], "must be a folder"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(tmp_path, arguments, message):
    result = command("track", *arguments, cwd=tmp_path)
    assert (result.returncode, message in result.stderr, list(tmp_path.iterdir())) == (1, True, []), result.stderr


def test_a_truncated_video_keeps_its_frames_and_the_earlier_result(clip, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    (tmp_path / "faces.csv").write_text("earlier")
    result = command("track", tmp_path / "cut.mp4", "--out", tmp_path / "faces.csv", "--render", tmp_path / "faces.mp4")
    assert (result.returncode, "truncated" in result.stderr, "faces.partial.csv" in result.stderr) == (1, True, True)
    assert (tmp_path / "faces.csv").read_text() == "earlier"
    assert (
        10 < len(rows_of(tmp_path / "faces.partial.csv")) == len(list(read_video(tmp_path / "faces.partial.mp4"))) < 75
    )


@posix_only
@pytest.mark.parametrize(("out", "partial"), [("faces.csv", "faces.partial.csv"), ("faces.npz", "faces.partial.npy")])
def test_a_full_disk_leaves_whole_rows(clip, tmp_path, out, partial):
    import resource

    result = command(
        "track",
        clip,
        "--out",
        tmp_path / out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert (result.returncode, "Cannot write" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert 10 < len(rows_of(tmp_path / partial) if out.endswith("csv") else np.load(tmp_path / partial)) < 30


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_frames_done(tmp_path, number):
    long_clip = encode(tmp_path / "long.avi", moving(60) * 20, codec="mpeg4")
    arguments = [sys.executable, "-m", "mmdn_rt", "track", long_clip, "--out", tmp_path / "faces.csv"]
    arguments += ["--render", tmp_path / "faces.mp4"]
    partial = tmp_path / "faces.partial.csv"
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not (partial.exists() and partial.read_bytes().count(b"\n") > 11):
            time.sleep(0.01)
        process.send_signal(number)
        assert "Interrupted" in process.stderr.read()
    assert (process.returncode, (tmp_path / "faces.csv").exists()) == (128 + number, False)
    assert len(list(read_video(tmp_path / "faces.partial.mp4"))) == len(rows_of(partial)) > 10
