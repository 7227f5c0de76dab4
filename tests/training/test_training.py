import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch

from mmdn_rt import InputError, Landmarker, MmdnError, Tracker, read_image
from mmdn_rt.core.files import digest
from mmdn_rt.core.geometry import as_complex, fit_similarity
from mmdn_rt.datasets.formats import read_faces
from mmdn_rt.models.portrait import portrait
from mmdn_rt.network.storage import load_network, read_tensors, write_tensors
from mmdn_rt.train import loop, mining
from mmdn_rt.train.checkpoint import Checkpoint
from mmdn_rt.train.loading import Loader
from mmdn_rt.train.optimizers import learning_rate
from mmdn_rt.train.recipe import load_recipe
from mmdn_rt.train.tasks import load_corpus, make_task
from tests.data.test_readers import pts_text, put
from tests.scenes import ROOT, command, python


def train(recipe, data, out, *overrides, workers=0):
    return loop.train(load_recipe(recipe, overrides), data, out, workers)


def train_command(recipe, data, out, *overrides):
    return ["-m", "mmdn_rt.train", recipe, "--data", data, "--out", out, *(f"--set={change}" for change in overrides)]


def same_weights(first, second):
    first, second = read_tensors(first)[0], read_tensors(second)[0]
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def log_of(out):
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def test_a_run_with_mining_and_label_offsets_resumes_exactly(recipes, faces, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "FRESH_STARTS", 30)
    changes = ["batch.mine_from_step=2", "batch.boxed_share=0.5", 'data.faces=[{path="labelled", defines_points=true}]']
    whole = train(recipes / "tiny", faces, tmp_path / "whole", *changes, workers=1)
    as_labelled, mirrored = read_tensors(tmp_path / "whole/checkpoint.safetensors")[0]["offsets/table"]
    assert (as_labelled.any(), mirrored.any()) == (False, True)
    save = Checkpoint.save

    def save_and_stop(self, step, mined):
        save(self, step, mined)
        assert len(mined) > 0
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                train(recipes / "tiny", faces, tmp_path / "parts", *changes)
    assert same_weights(whole, train(recipes / "tiny", faces, tmp_path / "parts", *changes))
    with pytest.raises(InputError, match=r"another recipe.*batch"):
        train(recipes / "tiny", faces, tmp_path / "parts")

    earlier = tmp_path / "whole/checkpoint.safetensors"
    onward = [f"start_from={earlier}", "carry_over=true", "schedule.steps=1", "schedule.learning_rate=1e-9"]
    train(recipes / "tiny", faces, tmp_path / "next", *changes, *onward)
    before, after = read_tensors(earlier)[0], read_tensors(tmp_path / "next/checkpoint.safetensors")[0]
    for name in ("offsets/table", "mining/negatives"):
        torch.testing.assert_close(after[name], before[name])
    with pytest.raises(InputError, match="same sources"):
        train(recipes / "tiny", faces, tmp_path / "other", *onward)


def test_a_killed_run_resumes_and_logs_curves_and_pictures(recipes, faces, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    out, changes = tmp_path / "killed", ["schedule.steps=40", "schedule.checkpoint_every=5"]
    arguments = train_command(recipes / "tiny", faces, out, *changes)
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "checkpoint.safetensors").exists():
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert int(read_tensors(out / "checkpoint.safetensors")[1]["step"]) < 40
    result = python(*arguments)
    assert (result.returncode, "40/40" in result.stdout) == (0, True), result.stderr
    assert workers
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            assert worker.status() == psutil.STATUS_ZOMBIE, "it outlived the killed run"
    assert same_weights(out / "tiny.safetensors", train(recipes / "tiny", faces, tmp_path / "whole", *changes))
    assert log_of(out)[-1]["landmark"] < log_of(tmp_path / "whole")[0]["landmark"]
    tags = EventAccumulator(str(out / "tensorboard")).Reload().Tags()
    assert {"loss/landmark", "validation_nme"} <= set(tags["scalars"])
    assert tags["images"] == ["samples"]
    assert load_network(out / "checkpoint.safetensors")[1] == load_network(out / "tiny.safetensors")[1]


def test_two_processes_under_torchrun(recipes, faces, tmp_path):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    environment = (
        os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}) | {"CUDA_VISIBLE_DEVICES": ""}
    )
    result = python(
        *launcher, *train_command(recipes / "tiny", faces, tmp_path / "two"), "--workers=0", env=environment
    )
    assert result.returncode == 0, result.stderr
    assert [entry["step"] for entry in log_of(tmp_path / "two")] == [2, 4, 6]
    assert not same_weights(tmp_path / "two/tiny.safetensors", train(recipes / "tiny", faces, tmp_path / "one"))


def test_mining_finds_the_detectors_false_alarms_and_shows_them_again(recipes, faces, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "FRESH_STARTS", 40)
    shutil.copytree(faces, tmp_path / "data")
    shutil.copy(faces / "labelled/1.jpg", tmp_path / "data/empty/unmarked.jpg")
    recipe = load_recipe(recipes / "detector", ["mined_share=1"])
    corpus = load_corpus(recipe, tmp_path / "data", tmp_path)
    detector, task = load_network("detector")[0], make_task(recipe, corpus)
    mined = task.mine(detector, 2, mining.NO_NEGATIVES)
    number, x, y = mined[0, :3]
    assert corpus.backgrounds[int(number)].image.name == "unmarked.jpg"
    assert abs(complex(x, y) - (100 + 100j)) < 15
    batch = task.make_batch(np.random.default_rng(0), mined[:1])
    with torch.no_grad():
        scores = detector(torch.from_numpy(batch["tiles"]))[:, 0].numpy()
    assert scores[batch["negative"]].max() > 0.5


def test_unusual_shapes_are_drawn_more_often(recipes, faces, tmp_path):
    shutil.copytree(faces, tmp_path / "data")
    points = np.loadtxt(faces / "labelled/1.pts", skiprows=3, max_rows=68) - 1
    points[48:, 1] += 12
    put(tmp_path / "data/labelled/1.pts", pts_text(points))
    recipe = load_recipe(recipes / "tiny", ['data.faces=[{path="labelled"}]', "data.favour_unusual=1"])
    corpus, rng = load_corpus(recipe, tmp_path / "data", tmp_path), np.random.default_rng(0)
    share = np.mean([corpus.draw_face(rng) is corpus.faces[1] for _ in range(2000)])
    assert share == pytest.approx(3 / 10, abs=0.04)


def test_a_detector_trains_from_scratch_and_is_used(recipes, faces, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "FRESH_STARTS", 30)
    weights = train(recipes / "detector", faces, tmp_path, "schedule.precision=bf16")
    assert load_network(weights)[1].terms == "Ours."
    assert command("export", weights, "--out", tmp_path, "--no-engine").returncode == 0
    own = (tmp_path / "detector.onnx").read_bytes()
    assert Landmarker(detector=tmp_path / "detector.onnx")._engine.backend.detector_card.terms == "Ours."
    assert (
        command("export", ROOT / "mmdn_rt/models/weights/fast.onnx", "--out", tmp_path, "--no-engine").returncode == 0
    )
    assert (tmp_path / "detector.onnx").read_bytes() == own


def test_fine_tuning_to_a_schema_of_ones_own(faces, astronaut, tmp_path):
    kept = [0, 8, 16, 30, 36, 45, 48, 54]
    shutil.copytree(faces / "labelled", tmp_path / "data")
    for path in (tmp_path / "data").glob("*.pts"):
        put(path, pts_text(np.loadtxt(path, skiprows=3, max_rows=68)[kept] - 1))
    schema = put(tmp_path / "eight.toml", "points = 8\nmirror_pairs = [[0, 2], [4, 5], [6, 7]]")
    changes = [
        f"data.landmark_schema={schema}",
        "schedule.steps=120",
        "schedule.warmup_steps=5",
        "batch.labelled=5",
        "batch.negatives=1",
        "schedule.precision=fp32",
    ]
    weights = train(ROOT / "train/fine_tune", tmp_path / "data", tmp_path, *changes)
    assert "Non-commercial" in load_network(weights)[1].terms
    assert command("export", weights, "--out", tmp_path, "--no-engine").returncode == 0
    with Tracker(model=tmp_path / "tuned.onnx") as tracker:
        (face,) = tracker.update(portrait())
    assert np.abs(as_complex(face.landmarks) - astronaut.shape[kept]).mean() < 5
    assert (face.pose, face.mouth_openness) == (None, None)
    assert (
        command(
            "track", faces / "labelled/1.jpg", "--model", tmp_path / "tuned.onnx", "--out", tmp_path / "a.csv"
        ).returncode
        == 0
    )
    assert len({line.count(",") for line in (tmp_path / "a.csv").read_text().splitlines()}) == 1

    put(schema, "points = 8\nmirror_pairs = [[0, 2], [4, 7], [5, 6]]")
    with pytest.raises(InputError, match=r"points \[4, 5, 6, 7\].*mirror"):
        train(ROOT / "train/fine_tune", tmp_path / "data", tmp_path / "again", *changes)


def test_a_teacher_labels_pictures_and_passes_on_its_terms(recipes, faces, tmp_path):
    recipe = load_recipe(recipes / "tiny", ['data.faces=[{path="unlabelled", teacher="fast"}]'])
    corpus = load_corpus(recipe, faces, tmp_path)
    assert len(corpus.faces) == 8
    truth = as_complex(np.loadtxt(faces / "labelled/3.pts", skiprows=3, max_rows=68) - 1)
    labels = corpus.faces[3].face.shape
    scale, shift = fit_similarity(labels, truth, np.ones(68))  # its patch is shrunk, and has an origin of its own
    assert np.abs(labels * scale + shift - truth).mean() < 2
    assert abs(np.angle(scale)) < 0.03
    assert "From fast: Non-commercial" in load_network(loop.train(recipe, faces, tmp_path / "run", 0))[1].terms


def test_augmented_labels_stay_on_the_face(faces, landmarker, tmp_path):
    changes = ['data.faces=[{path="labelled"}]', "augmentation.occlusion=0", "augmentation.rough_placement=0"]
    recipe = load_recipe(ROOT / "train/fine_tune", changes)
    corpus = load_corpus(recipe, faces, tmp_path)
    assert max(read_image(corpus.faces[0].face.image).shape) < 400
    batch = make_task(recipe, corpus).make_batch(np.random.default_rng(0), mining.NO_NEGATIVES)
    with torch.no_grad():
        points, _, scores, *_ = load_network("fast")[0](torch.from_numpy(batch["crops"]))
    assert np.median(np.linalg.norm(points[:14].numpy() - batch["points"], axis=2).mean(1)) < 1.5
    assert scores[:14].min() > 0.5 > scores[14:].max()


@pytest.mark.parametrize("name", ["tiny", "detector"])
def test_preview_draws_a_sheet(recipes, faces, tmp_path, name):
    assert (
        command("preview", recipes / name, "--data", faces, "--out", tmp_path / "sheet.png", "--count=12").returncode
        == 0
    )
    sheet = read_image(tmp_path / "sheet.png")
    assert sheet.shape[1] == 3 * sheet.shape[0]
    assert (sheet == (90, 255, 120)).all(2).sum() > 100


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_is_not_resumed_on_other_labels(recipes, faces, tmp_path, version):
    data, out = shutil.copytree(faces, tmp_path / "data"), tmp_path / "run"
    model = train(recipes / "tiny", faces, out, "schedule.steps=2")
    if version == 1:  # it had no fingerprint
        tensors, metadata = read_tensors(out / "checkpoint.safetensors")
        write_tensors(
            out / "checkpoint.safetensors", tensors, {key: metadata[key] for key in metadata.keys() - {"data"}}
        )
    assert train(out / "checkpoint.safetensors", data, out) == model  # moved, and with the checkpoint as the recipe
    for path in (data / "labelled").glob("*.pts"):
        points = np.loadtxt(path, skiprows=3, max_rows=68) - 1
        points[30, 1] += 2
        put(path, pts_text(points))
    with pytest.raises(InputError, match="other labels"):
        train(recipes / "tiny", data, out, "schedule.steps=2")


def test_a_run_resumes_where_arithmetic_differs_in_its_last_bits(recipes, faces, tmp_path):
    data, out = shutil.copytree(faces, tmp_path / "data"), tmp_path / "run"
    model = train(recipes / "tiny", data, out, "schedule.steps=2")
    for path in (data / "labelled").glob("*.pts"):
        points = np.loadtxt(path, skiprows=3, max_rows=68) * (1 + 1e-15)
        put(path, "\n".join(f"{x!r} {y!r}" for x, y in points.tolist()))
    assert train(recipes / "tiny", data, out, "schedule.steps=2") == model


def test_a_run_of_0_4_1_resumes(recipes, faces, tmp_path):
    changes = ["schedule.steps=2", "data={faces=[{path='labelled'}], unlabelled=[], scenes=[], no_face=[], cutouts=[]}"]
    changes += ["batch.unlabelled_pairs=0"]
    model = train(recipes / "tiny", faces, tmp_path, *changes)
    labels = [(face.image.name, None, face.shape.tobytes()) for face in read_faces(faces / "labelled", 68, "all")]
    tensors, metadata = read_tensors(tmp_path / "checkpoint.safetensors")
    write_tensors(tmp_path / "checkpoint.safetensors", tensors, metadata | {"data": digest(*sum(labels, ()))})
    assert train(recipes / "tiny", faces, tmp_path, *changes) == model


def test_a_model_that_no_tracker_would_use_is_no_success(recipes, faces, tmp_path):
    with pytest.raises(MmdnError, match=r"is saved.*only 0% of its own faces"):
        train(recipes / "tiny", faces, tmp_path, "schedule.steps=2", "thresholds.accept_score=0.9")
    assert load_network(tmp_path / "tiny.safetensors")[1].thresholds.accept_score == 0.9


def test_repeated_batches_are_the_same_wherever_a_run_resumes(recipes):
    schedule = load_recipe(recipes / "tiny", ["schedule.repeats=3"]).schedule
    loader = Loader(lambda rng, _: {"number": rng.integers(1 << 30, size=1)}, schedule, 0, 0)
    whole, *parts = (
        [int(batch["number"]) for _, batch, _ in loader.batches(steps, None)]
        for steps in (range(300), range(13), range(13, 300))
    )
    assert whole == parts[0] + parts[1]
    assert {whole.count(number) for number in whole[100:200]} == {3}
    assert len(set(whole[100:140])) == 40


def test_a_model_is_never_overwritten_by_a_new_run(recipes, faces, tmp_path):
    put(tmp_path / "tiny.safetensors", "months of work")
    with pytest.raises(InputError, match="overwritten"):
        train(recipes / "tiny", faces, tmp_path)


def test_a_damaged_picture_is_named(recipes, faces, tmp_path):
    shutil.copytree(faces, tmp_path / "data")
    for path in (tmp_path / "data/empty").iterdir():
        path.write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"^Cannot read .*empty.*jpg"):
        train(recipes / "tiny", tmp_path / "data", tmp_path / "run", workers=1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("schedule.stpes=3", "schedule.stpes"),
        ("network.input_size=100", "multiple of 32"),
        ("batch.labelled=0", "batch.labelled"),
        ("gone.toml", "gone.toml"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe(ROOT / "train/fast", [override])


def test_the_papers_schedule():
    schedule = load_recipe(ROOT / "train/paper_wflw").schedule
    rates = [learning_rate(schedule, step) for step in (0, 4999, 5000, 20000, 50000, 99999)]
    assert rates == pytest.approx([2.5e-4, 2.5e-4, 5e-5, 2.5e-5, 1.25e-5, 1.25e-5])


def test_the_rate_falls_linearly_to_its_final_share(recipes):
    changes = ["schedule={steps=100, learning_rate=1.0, warmup_steps=0, final_share=0.2}"]
    schedule = load_recipe(recipes / "tiny", changes).schedule
    assert [learning_rate(schedule, step) for step in (0, 50, 100)] == pytest.approx([1, 0.6, 0.2])


def test_a_resnet_trunk_is_loaded_layer_for_layer(tmp_path):
    from mmdn_rt.core.schemas import load_schema
    from mmdn_rt.network.mmdn import MMDN
    from mmdn_rt.train.fine_tuning import load_trunk

    resnet = {
        "conv1.weight": torch.rand(64, 3, 7, 7),
        "layer3.0.downsample.0.weight": torch.rand(256, 128, 1, 1),
        "fc.bias": torch.rand(9),
    }
    write_tensors(tmp_path / "resnet.safetensors", resnet, {})
    network = MMDN(load_recipe(ROOT / "train/accurate").network, load_schema("ibug68"))
    load_trunk(str(tmp_path / "resnet.safetensors"), network)
    assert torch.equal(network.stem[0][0].weight[:, 0], resnet["conv1.weight"][:, 2])
    assert torch.equal(network.stacks[0].inner.down.shortcut[0].weight, resnet["layer3.0.downsample.0.weight"])
