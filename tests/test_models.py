"""The shipped files, and what happens to damaged ones."""

import itertools
import json
import os

import cv2
import onnx
import pytest

from mmdn_rt import Landmarker, ModelError, Tracker, read_video
from mmdn_rt.backends.tensorrt.graph import load_graph
from mmdn_rt.evaluate.accuracy import measure_accuracy
from mmdn_rt.evaluate.faces import read_test_set
from mmdn_rt.models.card import Card
from mmdn_rt.models.registry import WEIGHTS, shipped_names
from mmdn_rt.network.storage import load_network
from mmdn_rt.train.recipe import load_recipe
from tests.scenes import ROOT, python

SHIPPED = shipped_names()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_matches_its_recipe_and_states_its_terms(name):
    card = load_graph(WEIGHTS / f"{name}.onnx", Card)[1]
    assert card == load_network(name)[1]
    assert ("Non-commercial" in card.terms) != name.startswith("open")
    recipe, names_left_out = load_recipe(ROOT / "train/shipped" / name), {"whole_face": {"blendshapes"}}
    assert card.thresholds == recipe.thresholds
    settings = type(recipe.network)(**card.network)
    assert settings.model_dump(exclude=names_left_out) == recipe.network.model_dump(exclude=names_left_out)
    assert b"site-packages" not in (WEIGHTS / f"{name}.onnx").read_bytes()


def test_the_weights_fit_their_budget():
    assert SHIPPED == ["accurate", "detector", "fast", "open", "open_detector"]
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 35e6


@pytest.mark.parametrize(
    ("model", "full", "challenging"),
    [
        pytest.param(
            "fast",
            3.41,
            5.29,
            marks=pytest.mark.xfail(strict=True, reason="it scores 3.42 since it gained the whole face"),
        ),
        ("fast", 3.45, 5.42),  # no worse than now, until it meets the line above again
        ("accurate", 3.24, 5.11),
    ],
)
def test_the_shipped_models_keep_their_error_on_300w(data, model, full, challenging):
    with Landmarker(model=model, backend="onnxruntime", threads=1) as landmarker:
        faces = read_test_set(data / "300w", landmarker.schema, "test")
        rows = {row["subset"]: row for row in measure_accuracy(landmarker._engine, faces, "inter_ocular", False).rows}
    assert [rows[name]["faces"] for name in ("all", "common", "challenging")] == [689, 554, 135]
    assert rows["all"]["nme"] <= full
    assert rows["challenging"]["nme"] <= challenging


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_shut_eyes_read_as_shut(data, model):
    frames = itertools.islice(read_video(data / "video/talking_200s.mp4"), 210, 275)
    with Tracker(model=model, backend="onnxruntime", threads=1) as tracker:
        faces = {frame.index: tracker.update(frame.image, frame.timestamp)[0] for frame in frames}
    openness = {index: (face.left_eye_openness + face.right_eye_openness) / 2 for index, face in faces.items()}
    assert max(openness[index] for index in range(222, 267)) < 0.1
    assert min(openness[index] for index in (217, 218, 270, 271)) > 0.25


def test_tracking_imports_no_heavy_library():
    code = (
        "import sys, mmdn_rt.models.portrait; "
        "assert len(mmdn_rt.Tracker(backend='onnxruntime').update(mmdn_rt.models.portrait.portrait())) == 1; "
        "print([name for name in ('torch', 'tensorrt', 'onnx', 'pydantic', 'av') if name in sys.modules])"
    )
    assert python("-c", code).stdout.strip() == "[]"


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(ModelError, match=r"'fsat'.*fast"):
        Landmarker(model="fsat")


def test_the_detector_is_no_landmark_model():
    with pytest.raises(ModelError, match="is a detector model"):
        Landmarker(model="detector")


@pytest.mark.parametrize(
    ("suffix", "load"), [(".onnx", lambda path: Landmarker(model=path)), (".safetensors", load_network)]
)
def test_a_truncated_model_is_explained(tmp_path, suffix, load):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes((WEIGHTS / f"fast{suffix}").read_bytes()[:100_000])
    with pytest.raises(ModelError, match=r"cut\.\w+ is damaged"):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade"), ({"schema": 1}, "damaged"), ({"name": "../x"}, "cannot be named")],
)
def test_a_bad_card_is_explained(tmp_path, change, message):
    model = onnx.load(WEIGHTS / "fast.onnx")
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | change)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(ModelError, match=message):
        Landmarker(model=tmp_path / "model.onnx")


def test_onnxruntimes_telemetry_stays_off(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    code = "import os, mmdn_rt; mmdn_rt.Tracker(backend='onnxruntime'); print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert python("-c", code, env=environment | {"HOME": str(tmp_path)}).stdout == "1\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("model", ["fast", "open", "accurate"])
def test_a_large_ear_is_no_face(data, model):
    frames = itertools.islice(read_video(data / "talking/test/0012.mp4"), 30)
    with Tracker(model=model, backend="onnxruntime", threads=1) as tracker:
        for frame in frames:
            image = cv2.resize(frame.image, None, fx=(scale := 2160 / len(frame.image)), fy=scale)
            margin = (3840 - image.shape[1]) // 2
            assert len(tracker.update(cv2.copyMakeBorder(image, 0, 0, margin, margin, cv2.BORDER_CONSTANT))) == 1
