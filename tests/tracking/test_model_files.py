"""A model's two files, and cards from other releases."""

import json
import shutil

import onnx
import pytest
import torch

from mmdn_rt import Landmarker, ModelError
from mmdn_rt.models.card import METADATA_KEY, LandmarkCard, Thresholds, read_card
from mmdn_rt.models.registry import WEIGHTS, find_model
from mmdn_rt.network.storage import load_network, save_network
from tests.scenes import python
from tests.scripted import cards


def fields_of(card):
    return json.loads(card.to_metadata()[METADATA_KEY])


@pytest.fixture(params=[1, 2])
def pair(request, tmp_path):
    """Weights, and their graph with a card of this version."""
    weights, model = (
        shutil.copy(WEIGHTS / "fast.safetensors", tmp_path / "m.safetensors"),
        onnx.load(WEIGHTS / "fast.onnx"),
    )
    fields = fields_of(load_network(weights)[1])
    if request.param == 1:
        del fields["weights_digest"]
    next(entry for entry in model.metadata_props if entry.key == METADATA_KEY).value = json.dumps(fields)
    onnx.save(model, tmp_path / "m.onnx")
    return weights, tmp_path / "m.onnx"


def test_either_file_of_a_true_pair_leads_to_the_other(pair):
    weights, graph = pair
    assert (find_model(weights, ".onnx"), find_model(graph, ".safetensors")) == (graph, weights)
    save_network(weights, *load_network(weights), compact=True)
    assert find_model(weights, ".onnx") == graph


def test_weights_never_run_a_stale_graph(pair):
    weights, graph = pair
    network, card = load_network(weights)
    with torch.no_grad():
        for parameter in network.head.parameters():
            parameter += 0.001
    save_network(weights, network, card)
    with pytest.raises(ModelError, match=r"m\.onnx was not exported from .*mmdn-rt export"):
        Landmarker(model=weights, backend="onnxruntime")
    with pytest.raises(ModelError, match="was not exported from"):
        load_network(graph)


def test_weights_never_run_an_unrelated_graph(pair):
    shutil.copy(WEIGHTS / "accurate.onnx", pair[1])
    with pytest.raises(ModelError, match="was not exported from"):
        Landmarker(model=pair[0], backend="onnxruntime")


@pytest.mark.parametrize("length", [0, 5, 300, -1000])
def test_truncated_weights_beside_a_graph_are_named(pair, length):
    pair[0].write_bytes(pair[0].read_bytes()[:length])
    with pytest.raises(ModelError, match=r"m\.safetensors is damaged"):
        find_model(pair[0], ".onnx")


@pytest.mark.parametrize(
    "change",
    [
        {"shadow": 1},
        {"thresholds": {"shadow": 1}},
        {"outputs": [{"name": "a", "shape": [], "kind": "shadow", "tolerance": 1}]},
    ],
)
def test_a_card_from_a_newer_release_says_to_upgrade(change, tmp_path):
    with pytest.raises(ModelError, match=r"shadow.*Upgrade"):
        read_card({METADATA_KEY: json.dumps(fields_of(cards(False)[0]) | change)}, tmp_path, LandmarkCard)


@pytest.mark.parametrize(("layers", "shared"), [("dense", False), ("resnet", True)])
def test_a_version_1_card_gets_what_it_lacks(tmp_path, layers, shared):
    new = ("outputs", "mesh", "thresholds", "threads_share_layers", "weights_digest")
    fields = {name: value for name, value in fields_of(cards(True)[0]).items() if name not in new}
    fields |= {"format_version": 1, "network": {"layers": layers}}
    card = read_card({METADATA_KEY: json.dumps(fields)}, tmp_path, LandmarkCard)
    assert [output.name for output in card.outputs] == ["points", "confidence", "score"]
    assert (card.mesh, card.thresholds, card.threads_share_layers) == (None, Thresholds(), shared)


def test_tracking_needs_no_pyav():
    code = """
import sys
sys.modules["av"] = None
from mmdn_rt import Landmarker, LiveTracker, MultiTracker, Tracker, draw_faces
from mmdn_rt.models.portrait import portrait
faces = Landmarker(backend="onnxruntime").detect(portrait()) + Tracker(backend="onnxruntime").update(portrait())
print(len(faces), len(faces[0].to_dict()["landmarks"]), draw_faces(portrait(), faces).ndim)
"""
    result = python("-c", code)
    assert result.stdout == "2 68 3\n", result.stderr


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
@pytest.mark.parametrize(("model", "detector"), [("open", "open_detector"), ("fast", "detector")])
def test_a_model_file_gets_no_detector_with_stricter_terms(model, detector, suffix):
    with Landmarker(model=WEIGHTS / f"{model}{suffix}") as landmarker:
        assert [line.partition(":")[0] for line in landmarker.terms.splitlines()] == [model, detector]


def test_a_shipped_detector_can_be_named():
    with Landmarker(detector="open_detector") as landmarker:
        assert landmarker.terms.endswith("open_detector: Apache-2.0")
