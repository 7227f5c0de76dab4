import shutil
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

from mmdn_rt import Landmarker
from mmdn_rt.backends.comparison import HALF_PRECISION, SAME_PRECISION, Comparison
from mmdn_rt.backends.onnx_runtime import PAIRS_FIT_KEY, open_fastest, open_session, run_session
from mmdn_rt.backends.tensorrt.graph import load_graph, to_half
from mmdn_rt.core.errors import ExportError, ModelError
from mmdn_rt.evaluate.accuracy import measure_accuracy
from mmdn_rt.evaluate.faces import read_test_set
from mmdn_rt.export import graphs
from mmdn_rt.export.equalisation import equalise
from mmdn_rt.export.files import export_half, export_int8, export_weights
from mmdn_rt.export.int8_convolution import Int8Convolution
from mmdn_rt.export.rounding import to_bytes
from mmdn_rt.models.card import Card
from mmdn_rt.models.metadata import read_metadata
from mmdn_rt.models.portrait import portrait
from mmdn_rt.models.registry import WEIGHTS, shipped_names
from mmdn_rt.network.storage import load_network, save_network
from tests.scenes import error, python

without_tensorrt = pytest.mark.skipif(bool(find_spec("tensorrt")), reason="TensorRT is installed")


@pytest.fixture
def in_fp32(monkeypatch):
    """The portrait's points from the shipped FP32 graph. From here on, only a file that is named runs in int8."""
    monkeypatch.setenv("MMDN_RT_INT8", "0")
    (face,) = Landmarker(model="fast", backend="onnxruntime").detect(portrait())
    return face.landmarks @ [1, 1j]


@without_tensorrt
def test_with_no_tensorrt_the_graphs_are_written_and_the_rest_is_explained(tmp_path, in_fp32):
    result = python("-m", "mmdn_rt.export", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "GPU host" in result.stdout
    assert "Against FP32" in result.stderr
    out = tmp_path / "exported"
    assert sorted(path.name for path in out.iterdir()) == [
        "detector.fp16.onnx",
        "detector.int8.onnx",
        "detector.onnx",
        "fast.fp16.onnx",
        "fast.int8.onnx",
        "fast.onnx",
        "fast.safetensors",
    ]
    for name in ("fast.onnx", "fast.fp16.onnx"):
        (face,) = Landmarker(model=out / name).detect(portrait())
        assert error(face, in_fp32) < 0.001
    half = onnx.load(out / "fast.fp16.onnx")
    (node,) = (node for node in half.graph.node if node.domain)
    assert [(function.domain, function.name) for function in half.functions] == [(node.domain, node.op_type)]
    assert {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute} == {
        "aot": 1,
        "plugin_namespace": b"mmdn_rt",
    }


@without_tensorrt
def test_asked_outright_for_an_engine_it_fails_with_the_fix(tmp_path):
    result = python("-m", "mmdn_rt.export", "--engine", cwd=tmp_path)
    assert (result.returncode, 'pip install ".[tensorrt]"' in result.stderr) == (1, True)


@pytest.mark.parametrize("model", ["fast", WEIGHTS / "fast.onnx"])
def test_exported_and_shipped_models_need_no_torch(tmp_path, model):
    code = "import sys; sys.modules['torch'] = None; from mmdn_rt.cli import main; main()"
    result = python("-c", code, "export", model, "--out", tmp_path, "--no-engine")
    assert (result.returncode, (tmp_path / "fast.fp16.onnx").exists()) == (0, True), result.stderr


@pytest.mark.parametrize("name", shipped_names())
def test_the_shipped_graphs_match_their_weights(name):
    network, card = load_network(name)
    graph = partial(run_session, open_session(WEIGHTS / f"{name}.onnx"))
    assert (
        Comparison(card, partial(graphs.run_in_torch, network)).check(name, graph, HALF_PRECISION).gaps["points"] < 0.03
    )


def test_a_compact_export_is_half_the_size_and_exports_again(tmp_path, in_fp32):
    compact = export_weights(WEIGHTS / "fast.safetensors", tmp_path, compact=True)
    network, card = load_network("fast")
    in_floats = sum(tensor.nbytes for tensor in network.state_dict().values()) + len(str(card.to_metadata()))
    for suffix in (".onnx", ".safetensors"):
        assert compact.with_suffix(suffix).stat().st_size < 0.56 * in_floats
    # int8 moves a point by a tenth of a crop's pixel, which is 0.002 of the distance between the eyes.
    for path, tolerance in ((compact, 0.001), (export_half(compact), 0.001), (export_int8(compact), 0.003)):
        (face,) = Landmarker(model=path).detect(portrait())
        assert error(face, in_fp32) < tolerance


@pytest.mark.parametrize("inputs", [27, 64])
def test_rounded_weights_fit_16_bit_sums_and_make_up_for_each_other(inputs):
    rng = np.random.default_rng(inputs)
    weights, seen = rng.normal(0.5, 1, (40, inputs)), rng.normal(size=(500, 6)) @ rng.normal(size=(6, inputs))
    errors = []
    for covariance in (None, np.cov(seen.T)):
        rounded, steps = to_bytes(weights, covariance)
        pairs = rounded[:, :-1].astype(int) + rounded[:, 1:]
        assert 255 * np.abs(pairs if inputs % 4 else pairs[:, ::2]).max() < 2**15
        errors.append(np.std(seen @ (rounded * steps[:, None] - weights).T) / np.std(seen @ weights.T))
    assert errors[1] < errors[0] / 2 < 0.01


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 2, 1), (7, 2, 3), (4, 4, 0), (5, 1, 2)])
def test_joining_pixels_keeps_a_convolutions_result(size, stride, padding):
    rng = np.random.default_rng(size)
    layer = Int8Convolution.of(
        rng.normal(size=(5, 3, size, size)),
        np.ones(5),
        [stride] * 2,
        [padding] * 4,
        rng.normal(size=(1, 99, 3 * size**2)),
    )
    image = torch.from_numpy(rng.normal(size=(1, 16, 24, 3)))

    def convolve(layer, pixels):
        top, left, bottom, right = layer.pads
        padded = torch.nn.functional.pad(pixels.permute(0, 3, 1, 2), (left, right, top, bottom))
        kernel = torch.from_numpy(layer.kernel * layer.steps[:, None, None, None]).double()
        return torch.conv2d(padded, kernel, torch.from_numpy(layer.bias), layer.strides).permute(0, 2, 3, 1).flatten()

    torch.testing.assert_close(convolve(layer.on_joined_pixels(), image.view(1, 16, 6, 12)), convolve(layer, image))


@pytest.mark.parametrize("name", ["fast", "detector"])
def test_evening_out_channels_changes_the_weights_and_not_the_result(name):
    model, card = load_graph(WEIGHTS / f"{name}.onnx", Card)
    before = model.SerializeToString()
    equalise(model, card)
    assert model.SerializeToString() != before
    old, new = (partial(run_session, open_session(graph)) for graph in (before, model.SerializeToString()))
    assert Comparison(card, old).check(name, new, SAME_PRECISION).gaps["points"] < 0.001


def test_a_graph_that_differs_from_torch_is_not_written(tmp_path, monkeypatch):
    wrong = onnx.load(WEIGHTS / "fast.onnx")
    next(node for node in wrong.graph.node if "points" in node.output).output[0] = "right"
    wrong.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.01), "shift"))
    wrong.graph.node.append(onnx.helper.make_node("Add", ["right", "shift"], ["points"]))
    monkeypatch.setattr(graphs, "to_onnx", lambda network, card: wrong)
    with pytest.raises(ExportError, match="differs"):
        export_weights(WEIGHTS / "fast.safetensors", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_network_that_overflows_fp16_is_refused(tmp_path):
    network, card = load_network("fast")
    with torch.no_grad():
        for tensor in network.head[0][1].parameters():
            tensor *= 3e4
        network.head[1].weight /= 3e4
    save_network(tmp_path / "fast.safetensors", network, card)
    graph = export_weights(tmp_path / "fast.safetensors", tmp_path)
    with pytest.raises(ExportError, match="not finite"):
        export_half(graph)
    assert not (tmp_path / "fast.fp16.onnx").exists()


def test_a_cost_over_0_02_nme_is_refused(landmarker):
    backend = landmarker._engine.backend

    def with_a_few_bad_points(crops):
        outputs = backend.landmarks(crops)
        outputs["points"][:, :3] += 1.5
        return outputs

    with pytest.raises(ExportError, match=r"NME \+0\.[01]"):
        Comparison(backend.card, backend.landmarks).check("It", with_a_few_bad_points, HALF_PRECISION)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precision_keeps_the_nme_on_real_faces(landmarker, data, tmp_path, monkeypatch, precision):
    if precision == "int8" and landmarker.precision != "int8":
        pytest.skip("this CPU runs FP32")
    monkeypatch.setenv("MMDN_RT_INT8", "0")
    onnx.save(to_half(*load_graph(WEIGHTS / "fast.onnx", Card), emulate=True), tmp_path / "rounded.onnx")
    full, half = (
        Landmarker(model=model, backend="onnxruntime", threads=1) for model in ("fast", tmp_path / "rounded.onnx")
    )
    faces = read_test_set(data / "300w", landmarker.schema, "test")
    before, after = (
        measure_accuracy(runner._engine, faces, "inter_ocular", False).rows[0]["nme"]
        for runner in (full, half if precision == "fp16" else landmarker)
    )
    assert 0 < abs(after - before) < 0.02


@pytest.mark.parametrize(
    ("features", "new_file", "older_file"),
    [
        (["AVX2", "AVX512VNNI"], "int8", "int8"),
        (["NEON", "NEON_DOTPROD"], "int8", "int8"),
        (["AVX2"], "int8", "fp32"),
        (["NEON"], "fp32", "fp32"),
    ],
)
def test_int8_runs_only_on_a_cpu_that_suits_it(tmp_path, monkeypatch, features, new_file, older_file):
    monkeypatch.setattr("cv2.checkHardwareSupport", lambda feature: cv2.getHardwareFeatureName(feature) in features)
    graph, int8 = Path(shutil.copy(WEIGHTS / "detector.onnx", tmp_path)), onnx.load(WEIGHTS / "detector.int8.onnx")
    older = {entry.key: entry.value for entry in int8.metadata_props if entry.key != PAIRS_FIT_KEY}
    for metadata, expected in ((older, older_file), (older | {PAIRS_FIT_KEY: "1"}, new_file)):
        onnx.helper.set_model_props(int8, metadata)
        onnx.save(int8, tmp_path / "detector.int8.onnx")
        assert open_fastest(graph, 1)[1] == expected


def test_metadata_is_read_as_onnx_reads_it_and_damage_is_named(tmp_path):
    path = WEIGHTS / "fast.onnx"
    assert read_metadata(path) == {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    for content in (path.read_bytes()[:99_999], b"Not a model at all", b"\x70\x01"):
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(ModelError, match=r"bad\.onnx is damaged"):
            read_metadata(tmp_path / "bad.onnx")


def test_int8_runs_only_for_its_own_graph(tmp_path):
    retrained = onnx.load(WEIGHTS / "fast.onnx")
    retrained.doc_string = "Any change"
    onnx.save(retrained, tmp_path / "fast.onnx")
    shutil.copy(WEIGHTS / "fast.int8.onnx", tmp_path)
    assert Landmarker(model=tmp_path / "fast.onnx", backend="onnxruntime").precision == "fp32"
