"""Batch folders from release 0.2.0.

That release made `written_by_0.2.0` from the packaged portrait, with this command in each format:
mmdn-rt track in --out r --render in/drawn
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from mmdn_rt import InputError, read_video
from mmdn_rt.jobs import folder_settings, migration
from mmdn_rt.models.registry import RELEASED, WEIGHTS, shipped_names
from tests.jobs.conftest import listing, photo, rows
from tests.scenes import write_clip


@pytest.fixture
def old(tmp_path):
    """The folder's files. Their dates are lost, as after any copy."""
    shutil.copytree(
        Path(__file__).with_name("written_by_0.2.0"), tmp_path, dirs_exist_ok=True, copy_function=shutil.copy
    )
    return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def is_whole(old):
    return all(path.read_bytes() == content for path, content in old.items())


@pytest.mark.parametrize("kind", ["csv", "jsonl", "npz"])
def test_the_same_command_goes_on_where_it_stopped(track, old, kind):
    photo("in/new.jpg")
    before = listing()
    report = track(f"in --out r --render in/drawn --format {kind}")
    assert ("1 done" in report, "3 already finished" in report, "weights made for 3" in report) == (True,) * 3, report
    assert set(listing()) - set(before) == {f"r/new.{kind}", "in/drawn/new.png"}
    assert "4 already finished" in track(f"in --out r --format {kind}")
    assert is_whole(old)


def test_a_folder_goes_on_when_the_shipped_weights_change(track, monkeypatch):
    photo("in/first.jpg")
    with monkeypatch.context() as release:
        digests = {"fast": "32df4c50ceca2666cb19a679", "detector": folder_settings._content("detector")}
        release.setattr(folder_settings, "_content", digests.get)
        assert "1 done" in track("in --out r")
    first = Path("r/first.csv").read_bytes()
    photo("in/second.jpg")
    report = track("in --out r")
    assert ("1 done" in report, "earlier weights made for 1" in report) == (True, True), report
    assert Path("r/first.csv").read_bytes() == first


def test_a_table_holds_no_part_from_earlier_weights(track, monkeypatch):
    photo("in/first.jpg")
    Path("in/second.jpg").write_text("not a picture yet")
    with monkeypatch.context() as release:
        digests = {"fast": "32df4c50ceca2666cb19a679", "detector": folder_settings._content("detector")}
        release.setattr(folder_settings, "_content", digests.get)
        assert "1 done" in track("in --out all.csv", status=1)
    photo("in/second.jpg")
    assert "2 done" in track("in --out all.csv")


def test_a_folder_goes_on_when_its_model_is_given_the_other_detector(track):
    photo("in/first.jpg")
    track(f"in --out r --model {WEIGHTS / 'open.onnx'} --detector detector")
    photo("in/second.jpg")
    assert "1 done" in track(f"in --out r --model {WEIGHTS / 'open.onnx'}")


def test_every_shipped_graph_is_on_record():
    assert [RELEASED.get(folder_settings._content(name)) for name in shipped_names()] == shipped_names()


def test_old_renders_are_not_tracked(track, old):
    assert "3 done" in track("in --out elsewhere")


@pytest.mark.parametrize("change", ["shifted", "longer", "faces where there were none"])
def test_an_old_result_is_not_taken_for_that_of_another_video(track, old, change):
    images = [frame.image for frame in read_video("in/cam.mov")]
    name = "empty" if change.startswith("faces") else "cam"
    images = {"shifted": [np.roll(image, 10, 1) for image in images], "longer": images * 10}.get(change, images)
    write_clip(Path(f"d2/{name}.mov"), images)
    assert "1 done" in track("d2 --out r --overwrite")
    assert (len(rows(f"r/{name}.mov.csv")), is_whole(old)) == (len(images), True)


def test_a_conversion_of_the_users_is_not_taken_for_an_old_render(track, old):
    theirs = write_clip(Path("in/drawn/cam.mp4"), [frame.image for frame in read_video("in/cam.mov")]).read_bytes()
    assert "4 done" in track("in --render in/drawn --overwrite")
    assert Path("in/drawn/cam.mp4").read_bytes() == theirs


def test_a_result_that_reached_the_old_limit_on_faces_is_made_again(track, old, monkeypatch):
    settings = Path("r", migration.OLD_SETTINGS_FILE)
    settings.write_text(settings.read_text().replace('"max_faces": 16', '"max_faces": 1'))
    monkeypatch.setattr(migration, "OLD_MAX_FACES", 1)
    assert "2 done" in track("in --out r")


def test_other_settings_need_overwrite_which_replaces_the_results_in_place(track, old):
    before = listing()
    for other in ("--smoothing 0", "--model accurate", "--max-faces 3"):
        with pytest.raises(InputError, match=f"another choice of {other.split()[0]}"):
            track(f"in --out r {other}")
    assert is_whole(old)
    assert "3 done" in track("in --out r --smoothing 0 --overwrite")
    assert listing() == before
