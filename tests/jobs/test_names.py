"""No file of the user's is replaced, and every result is known by what it came from."""

import os
import shutil
from pathlib import Path

import pytest

from mmdn_rt import InputError
from mmdn_rt.jobs import outputs
from mmdn_rt.models.registry import find_model
from tests.jobs.conftest import listing, photo, shift_in, video
from tests.video.test_live_sources import http, serving


@pytest.mark.parametrize(
    ("source", "option", "theirs", "ours"),
    [
        ("clip.mov", "--render", "clip.mp4", "clip.mov.mp4"),
        ("a.jpg", "--render", "a.png", "a.jpg.png"),
        ("a.jpg", "--out", "a.csv", "a.jpg.csv"),
    ],
)
def test_a_derived_name_leaves_another_file_alone(track, source, option, theirs, ours):
    (photo if source.endswith("jpg") else video)(source)
    Path(theirs).write_text("mine")
    assert f"Writing {ours}" in track(f"{source} {option} .")
    track(f"{source} {option} . --overwrite")
    assert (listing(), Path(theirs).read_text()) == (sorted([source, theirs, ours]), "mine")


def test_a_result_that_the_user_has_edited_is_theirs(track):
    photo("in/a.jpg")
    track("in --out r")
    Path("r/a.csv").write_text("with my notes")
    track("in --out r --overwrite")
    assert (listing("r"), Path("r/a.csv").read_text()) == (["a.csv", "a.jpg.csv"], "with my notes")


def test_a_file_that_takes_the_name_during_the_run_is_left_alone(track, monkeypatch):
    photo("a.jpg")
    monkeypatch.setattr(outputs.Outputs, "hash_source", lambda self: Path("r/a.csv").write_text("mine"))
    assert "r/a.partial.csv" in track("a.jpg --out r", status=1).replace(os.sep, "/")
    assert Path("r/a.csv").read_text() == "mine"


@pytest.mark.parametrize("render", ["in", "in/drawn"])
def test_our_renders_are_not_tracked(track, render):
    video("in/clip.mov"), photo("in/a.png"), photo("in/drawn/theirs.jpg")
    track("in/clip.mov --render in/named.mp4")
    assert "3 done" in track(f"in --out r --render {render}")
    before = listing()
    assert "3 already finished" in track(f"in --out r --render {render}")
    assert "4 written by mmdn-rt" in track("in --out r")
    assert "2 already finished" in track(["in/clip.mov", "in/a.png", "in/named.mp4", "--out", "r"])
    assert listing() == before


def test_partial_files_are_not_tracked_and_do_not_pile_up(track):
    whole = video("in/clip.mp4", frames=40).read_bytes()
    Path("in/clip.mp4").write_bytes(whole[:-300])
    assert "clip.mp4.partial.mp4" in track("in --render in", status=1)
    for _ in range(3):
        assert "1 written by mmdn-rt" in track("in --out r", status=1)
    assert listing("r") == ["clip.partial.csv"]  # a file that fails each time does not fill the disk


def test_two_folders_with_the_same_names_share_an_output_folder(track):
    video("d1/cam.mp4", 0), video("d2/cam.mp4", 40)
    os.utime("d2/cam.mp4", (1, 1))
    for report in ("1 done", "1 already finished"):
        assert (report in track("d1 --out r"), report in track("d2 --out r")) == (True, True)
    track("d2 --out r --overwrite")
    assert {name: shift_in(f"r/{name}") for name in listing("r")} == {"cam.csv": 0, "cam.d2.csv": 40}


def test_an_input_replaced_by_one_of_the_same_size_and_date_is_tracked_again(track):
    date = photo("in/a.bmp").stat().st_mtime_ns
    track("in --out r")
    photo("new.bmp", 40).replace("in/a.bmp")
    os.utime("in/a.bmp", ns=(date, date))
    assert "1 done" in track("in --out r")
    assert (listing("r"), shift_in("r/a.csv")) == (["a.csv"], 40)


def test_copied_and_moved_folders_stay_finished(track):
    photo("p/in/deep/a.jpg")
    track("p/in --out p/r")
    shutil.copytree("p", "copy", copy_function=shutil.copy)
    assert "1 already finished" in track("copy/in --out copy/r")
    Path("p/in").rename("moved")
    assert "1 already finished" in track("moved --out p/r")


def test_other_settings_are_refused_for_a_batch_and_for_one_file(track):
    photo("in/a.jpg"), photo("in/deep/b.jpg"), photo("c.jpg")
    track("in --out r")
    for line in ("in --out r", "c.jpg --out r", "c.jpg --out r/deep", "in/a.jpg --out r/deep"):
        with pytest.raises(InputError, match=r"another choice of --smoothing.*--overwrite"):
            track(f"{line} --smoothing 0")
    track("in/a.jpg --out r/a.csv --smoothing 0")
    assert "1 done" in track("in --out r")
    assert "2 done" in track("in --out r --smoothing 0 --overwrite")
    assert "2 already finished" in track("in --out r --smoothing 0")


def test_one_file_may_replace_its_own_result_with_other_settings(track):
    photo("a.jpg")
    track("a.jpg --out r")
    track("a.jpg --out r --smoothing 0")
    assert listing("r") == ["a.csv"]


def test_another_file_tracked_to_a_batchs_name_is_not_taken_for_its_result(track):
    photo("in/a.jpg"), photo("other.jpg", 40)
    track("in --out r")
    track("other.jpg --out r/a.csv")
    track("in --out r")
    assert (shift_in("r/a.csv"), shift_in("r/a.jpg.csv")) == (40, 0)


@pytest.mark.parametrize(
    ("option", "name", "other"), [("model", "fast", "open"), ("detector", "detector", "open_detector")]
)
def test_a_folder_never_mixes_two_versions_of_a_model(track, option, name, other):
    photo("in/a.jpg")
    shutil.copy(find_model(name, ".onnx"), "mine.onnx")
    track(f"in --out r --{option} mine.onnx")
    shutil.copy(find_model(other, ".onnx"), "mine.onnx")
    with pytest.raises(InputError, match=f"another choice of --{option}"):
        track(f"in --out r --{option} mine.onnx")


def test_adding_a_render_keeps_the_results(track):
    photo("in/a.jpg")
    track("in --out r")
    before = os.stat("r/a.csv")
    track("in --out r --render r")
    assert (listing("r"), os.stat("r/a.csv").st_ino) == (["a.csv", "a.png"], before.st_ino)


def test_each_recording_of_a_stream_gets_its_own_name_and_no_password_is_kept(track):
    jpeg = photo("frame.jpg").read_bytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
    with serving(http("Content-Type: multipart/x-mixed-replace; boundary=frame", [part] * 3)) as host:
        said = [track(f"http://me:secret@{host}/video?token=secret --out r") for _ in range(2)]
    assert listing("r") == ["live.2.csv", "live.csv"]
    assert "secret" not in "".join([*said, *(path.read_text() for path in Path("r/.mmdn_rt").iterdir())])
