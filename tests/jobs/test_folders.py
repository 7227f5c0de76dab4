"""Whatever a folder holds is tracked, reported or counted, and one table can hold it all."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmdn_rt import InputError
from mmdn_rt.jobs import outputs, worker
from tests.jobs.conftest import listing, photo, picture, rows, shift_in, video

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names that differ in case")


@on_linux
def test_no_entry_stops_a_batch_or_goes_uncounted(track):
    photo("in/a.jpg"), photo("in/A.jpg", 40), photo("elsewhere/b.jpg"), photo("in/z/c.jpg"), photo("in/.hidden.jpg")
    photo("in/" + "n" * 251 + ".jpg"), photo("in/" + os.fsdecode(b"caf\xe9.jpg"))
    links = {"loop.mp4": "loop.mp4", "linked": "../elsewhere", "up": "..", "again": "z", "unplugged": "/no/disk"}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/pipe.mp4")
    Path("in/notes.txt").touch(), Path("in/empty.png").touch()
    report = track("in --out r", status=1)
    for words in ("loop.mp4", "pipe.mp4", "empty.png", "3 failed", "6 done", "1 hidden", "1 ending in .txt"):
        assert words in report
    assert ("2 linking back" in report, "1 linking to nothing" in report) == (True, True)
    assert (shift_in("r/A.jpg.csv"), shift_in("r/a.jpg.2.csv")) == (40, 0)
    assert {"linked/b.csv", "z/c.csv"} < set(listing("r"))
    assert "6 already finished" in track("in --out r", status=1)


def test_every_kind_of_picture_gives_all_its_frames(track):
    first, *others = (Image.fromarray(picture(shift)[..., ::-1]) for shift in (0, 2, 4))
    Path("in").mkdir()
    first.save("in/a.avif"), first.save("in/b.jfif", "JPEG")
    for name in ("c.webp", "d.tiff", "e.png", "f.gif"):
        first.save(f"in/{name}", save_all=True, append_images=others, duration=40)
    track("in --out r --render drawn")
    assert [len(rows(f"r/{name}")) for name in listing("r")] == [1, 1, 3, 3, 3, 3]
    assert listing("drawn") == ["a.png", "b.png", "c.mp4", "d.mp4", "e.mp4", "f.mp4"]


def test_an_empty_folder_says_what_it_holds(track):
    Path("a.heic").touch()
    with pytest.raises(InputError, match=r"1 ending in \.heic"):
        track(". --out r")


def test_an_unforeseen_error_fails_one_file(track, monkeypatch):
    photo("in/a.jpg"), video("in/b.mp4")
    monkeypatch.setattr(worker, "read_image", lambda path: 1 / 0)
    assert f"Cannot track {Path('in/a.jpg')}" in track("in --out r", status=1)
    assert listing("r") == ["b.csv"]


@pytest.mark.parametrize("step", ["__init__", "write", "close"])
def test_a_failed_render_leaves_whole_results(track, monkeypatch, step):
    video("a.mp4")
    real = getattr(outputs.VideoWriter, step)

    def fail(self, *arguments, **options):
        if step == "close":
            real(self)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(outputs.VideoWriter, step, fail)
    report = track("a.mp4 --out a.csv --render drawn.mp4", status=1)
    assert ("Cannot write drawn.mp4: No space" in report, "a.csv is complete" in report) == (True, True)
    assert (listing(), len(rows("a.csv"))) == (["a.csv", "a.mp4"], 4)


def test_a_subfolder_that_cannot_be_made_fails_its_own_files(track):
    photo("in/a.jpg"), photo("in/deep/b.jpg")
    Path("r").mkdir(), Path("r/deep").touch()
    assert f"Cannot write {Path('r/deep/b.csv')}" in track("in --out r", status=1)
    assert listing("r") == ["a.csv", "deep"]


def test_one_table_holds_a_whole_folder(track):
    names = ["=1+1, é.jpg", "b.mp4", str(Path("deep/c.jpg"))]
    photo(names[0]), video(names[1], 40, frames=2), photo(names[2])
    Image.new("RGB", (64, 64)).save("blank.png")
    for suffix in ("csv", "jsonl", "npz"):
        track(f". --out out/all.{suffix}")
    assert sorted(os.listdir("out")) == ["all.csv", "all.jsonl", "all.npz"]
    table, arrays = rows("out/all.csv"), np.load("out/all.npz")
    assert [row["source"] for row in table] == [os.path.join(".", names[0]), names[1], names[1], names[2]]
    assert arrays["source"].tolist() == [names[0], names[1], names[1], names[2]]
    lines = list(map(json.loads, Path("out/all.jsonl").read_text().splitlines()))
    assert [line["source"] for line in lines] == [names[0], names[1], names[1], "blank.png", names[2]]
    assert arrays["landmarks"][:, 30, 0] == pytest.approx([float(row["x_30"]) for row in table], abs=2e-3)
    track("b.mp4 --out b.npz")
    for name, values in np.load("b.npz").items():
        np.testing.assert_array_equal(arrays[name][1:3], values)


def test_a_table_that_lacks_an_input_replaces_no_earlier_one(track):
    photo("in/a.jpg"), photo("in/b.jpg")
    track("in --out all.csv")
    Path("in/b.jpg").write_text("damaged")
    assert "from 1 of 2 inputs" in track("in --out all.csv", status=1)
    assert (len(rows("all.csv")), len(rows("all.partial.csv"))) == (2, 1)
    photo("in/b.jpg", 40)
    assert "1 already finished" in track("in --out all.csv")
    assert (len(rows("all.csv")), Path("all.csv.parts").exists()) == (2, False)


def test_the_mesh_is_added_on_request(track):
    photo("in/a.jpg")
    for name, option in (("plain", ""), ("mesh", "--mesh")):
        for suffix in ("csv", "npz"):
            track(f"in --out {name}.{suffix} {option}")
    (plain,), (full,), arrays = rows("plain.csv"), rows("mesh.csv"), np.load("mesh.npz")
    assert (len(full) - len(plain), "mesh" in np.load("plain.npz")) == (478 * 3, False)
    assert arrays["mesh"][0, 473] == pytest.approx([float(full[f"mesh_{axis}_473"]) for axis in "xyz"], abs=0.01)
    assert arrays["blendshapes"]["jawOpen"][0] == pytest.approx(float(plain["jawOpen"]), abs=1e-3)


def test_min_score_reaches_the_tracker_and_counts_as_a_setting(track):
    photo("in/a.jpg")
    assert "0 faces" in track("in/a.jpg --min-score 1")
    track("in --out r")
    with pytest.raises(InputError, match="--min-score"):
        track("in --out r --min-score 0.5")
