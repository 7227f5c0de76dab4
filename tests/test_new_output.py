"""A head that only the network and its declaration know of reaches every back end and every kind of result."""

import csv
import json
import shutil
import sys
from functools import partial

import numpy as np
import onnx
import pytest

from mmdn_rt import Landmarker, Tracker, read_video, track_video
from mmdn_rt.backends.comparison import EIGHT_BITS, Comparison
from mmdn_rt.core.errors import ExportError
from mmdn_rt.export.files import export_half, export_int8
from mmdn_rt.export.graphs import run_in_torch, to_onnx
from mmdn_rt.models.portrait import PORTRAIT, portrait
from tests.gpu.made_up_head import with_made_up_head
from tests.gpu.stand_in import simulated_environment
from tests.scenes import command, write_clip


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The network, and its graph in each precision."""
    network, card = with_made_up_head()
    folder = tmp_path_factory.mktemp("made_up")
    onnx.save(to_onnx(network, card), graph := folder / "made_up.onnx")
    return network, {"fp32": graph, "fp16": export_half(graph), "int8": export_int8(graph)}


def detected(network, graph):
    """The portrait's face, and what torch gives for the crop that the face came from."""
    crops = []
    with Landmarker(model=graph, backend="onnxruntime", threads=1) as landmarker:
        backend = landmarker._engine.backend
        run, backend.landmarks = backend.landmarks, lambda batch: crops.extend(batch) or run(batch)
        (face,) = landmarker.detect(portrait())
    outputs = run_in_torch(network, crops)
    gaps = [
        np.abs(crop.window.to_image(points @ [1, 1j]) - face.landmarks @ [1, 1j]).mean()
        for crop, points in zip(crops, outputs["points"], strict=True)
    ]
    return face, outputs["made_up"][np.argmin(gaps)]


@pytest.fixture(autouse=True)
def no_int8_unless_named(monkeypatch):
    monkeypatch.setenv("MMDN_RT_INT8", "0")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.01), ("int8", 0.05)])
def test_it_reaches_a_face_in_every_precision(model, precision, tolerance):
    face, expected = detected(model[0], model[1][precision])
    assert expected.mean() > 4
    assert expected.std() > tolerance
    assert face.outputs["made_up"].shape == (5, 1, 1)
    assert np.abs(face.outputs["made_up"] - expected).mean() < tolerance
    assert face.to_dict()["made_up"] == pytest.approx(face.outputs["made_up"], abs=1e-6)


def test_export_checks_it():
    network, card = with_made_up_head()

    def negated(crops):
        outputs = run_in_torch(network, crops)
        return outputs | {"made_up": -outputs["made_up"]}

    with pytest.raises(ExportError, match=r"0\.05 for made_up"):
        Comparison(card, partial(run_in_torch, network), 2).check("It", negated, EIGHT_BITS)


def read(path):
    if path.suffix == ".npz":
        return np.load(path)["made_up"][0].ravel()
    lines = path.read_text().splitlines()
    if path.suffix == ".jsonl":
        return np.ravel(json.loads(lines[0])["faces"][0]["made_up"])
    row = next(csv.DictReader(lines))
    return np.array([float(row[f"made_up_{index}_0_0"]) for index in range(5)])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".npz"])
def test_it_reaches_every_result_file(model, tmp_path, suffix):
    out, (face, _) = tmp_path / f"faces{suffix}", detected(model[0], model[1]["fp32"])
    result = command("track", PORTRAIT, "--model", model[1]["fp32"], "--backend", "onnxruntime", "--out", out)
    assert result.returncode == 0, result.stderr
    assert read(out) == pytest.approx(face.outputs["made_up"].ravel(), abs=1e-6)


def test_it_reaches_a_track(model, tmp_path):
    clip, settings = write_clip(tmp_path / "clip.mp4", [portrait()] * 4), {"model": model[1]["fp32"], "smoothing": None}
    (track,) = track_video(clip, **settings)
    with Tracker(**settings) as tracker:
        live = [tracker.update(frame.image, frame.timestamp)[0].outputs["made_up"] for frame in read_video(clip)]
    assert np.array_equal(track.outputs["made_up"], live)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++")
def test_it_comes_through_the_stand_in_gpu(model, tmp_path):
    pytest.importorskip("cuda.bindings")
    out, (_, expected) = tmp_path / "faces.npz", detected(model[0], model[1]["fp32"])
    arguments = ("--model", model[1]["fp32"], "--backend", "tensorrt", "--out", out)
    result = command("track", PORTRAIT, *arguments, env=simulated_environment(tmp_path))
    assert result.returncode == 0, result.stderr
    assert np.abs(read(out) - expected.ravel()).mean() < 0.01
