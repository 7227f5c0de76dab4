"""Labelling and training the mesh, blendshapes, gaze and appearance."""

import cmath
import math
import shutil

import numpy as np
import pytest
import torch

from mmdn_rt import InputError, Landmarker
from mmdn_rt.core.geometry import Square, as_complex, as_points
from mmdn_rt.core.images import write_image
from mmdn_rt.labelling.face_sets import LABELS, FaceSet
from mmdn_rt.labelling.gaze import fit_gaze, gaze_of_angles
from mmdn_rt.labelling.rig import MIRROR_ORDER, Rig, fit_rig, rule_skeleton, turn_matrix
from mmdn_rt.models.portrait import portrait
from mmdn_rt.network.storage import load_network
from mmdn_rt.tracking.fitting import STILL_TOLERANCE, fit
from mmdn_rt.train import loop, turning
from mmdn_rt.train.mining import NO_NEGATIVES
from mmdn_rt.train.recipe import load_recipe
from mmdn_rt.train.samples import Sample
from mmdn_rt.train.tasks import load_corpus, make_task
from tests.data.test_readers import put
from tests.scenes import ROOT, backdrop, command


@pytest.fixture(scope="module")
def rig():
    return Rig(load_network("open")[1].mesh, np.eye(70))


@pytest.fixture(scope="module")
def finder():
    with Landmarker(model="open", backend="onnxruntime", threads=1) as opened:
        yield opened


@pytest.fixture(scope="module")
def sample(finder):
    (face,) = finder.detect(portrait())
    skeleton = as_complex(np.vstack([face.landmarks, face.outputs["irises"]]))
    blendshapes = np.tile(face.outputs["blendshapes"], (2, 1))
    return Sample(portrait(), skeleton, np.zeros(70, bool), face.outputs["mesh_coefficients"], blendshapes, 0.3 + 0j)


@pytest.fixture(scope="module")
def labelled(sample, rig, tmp_path_factory):
    """A data folder with a set of four faces. The last has only a guess at its place."""
    root, square = tmp_path_factory.mktemp("labelled"), Square.around(sample.skeleton)
    rows = {name: np.stack([getattr(sample, name)] * 4) for name in ("skeleton", "coefficients", "blendshapes")}
    for values in rows.values():
        values[3] = np.nan
    FaceSet(
        image=np.array([f"{index}.png" for index in range(4)]),
        square=np.tile([square.centre.real + 4, square.centre.imag, square.size], (4, 1)),
        person=np.array([0, 0, -1, -1]),
        by_rule=np.ones(4, bool),
        covered=np.full((4, 70), -1, np.int8),
        gaze=np.tile([0.3, 0], (4, 1)),
        **rows,
    ).save(root / "set" / LABELS)
    for index in range(4):
        write_image(root / f"set/{index}.png", portrait())
    rig.save(root / "mesh.npz")
    return root


def recipe_for(*changes):
    data = "data={mesh='mesh.npz', faces=[{path='set'}], sets=[], scenes=[], no_face=[], cutouts=[]}"
    batch = "batch={labelled=8, twins=2, unlabelled_pairs=1, negatives=1, mine_from_step=0}"
    return load_recipe(ROOT / "train/shipped/open_1", [data, batch, "start_from=open", *changes])


def mesh_of(rig, sample):
    return rig.model.vertices(as_points(sample.skeleton), sample.coefficients)


def test_coefficients_do_not_change_as_a_face_moves_and_mirror_as_it_does(rig, sample):
    rng, points = np.random.default_rng(0), as_points(sample.skeleton)
    # A rig as labelling makes it. A shipped mesh is then fitted to its network, and so is not quite symmetric.
    rig = fit_rig(rig.topology, np.array([rig.model.vertices(points, rng.normal(size=64)) for _ in range(150)]), rng)
    for _ in range(10):
        coefficients, move = rng.normal(size=64), cmath.rect(rng.uniform(0.3, 4), rng.uniform(-3, 3))
        skeleton = sample.skeleton * move + complex(*rng.uniform(-900, 900, 2))
        mesh = rig.model.vertices(as_points(skeleton), coefficients)
        assert rig.coefficients(mesh, skeleton) == pytest.approx(coefficients, abs=0.02)
        mirrored = rig.coefficients(rig.topology.mirrored(mesh, 1), -skeleton[MIRROR_ORDER].conj())
        assert mirrored == pytest.approx(coefficients @ rig.mirroring, abs=0.05)


def test_a_fitted_rig_gives_meshes_back_and_keeps_them_in_another_convention(rig, sample):
    rng, points = np.random.default_rng(0), as_points(sample.skeleton)
    meshes = [rig.model.vertices(points, sample.coefficients + rng.normal(0, 0.2, 64)) for _ in range(150)]
    fitted = fit_rig(rig.topology, np.array(meshes[1:]), rng)
    by_rule = np.array([rule_skeleton(rig.topology, mesh) for mesh in meshes])
    by_people = by_rule.copy()
    by_people[:, 30] += 0.3 * (by_rule[:, 33] - by_rule[:, 30])
    following = fitted.following(by_rule, by_people)
    assert abs(following.skeleton(meshes[0])[30] - by_people[0, 30]) < 0.5 * abs(by_rule[0, 30] - by_people[0, 30])
    coefficients = fitted.coefficients(meshes[0], by_rule[0])
    for own in (fitted, following):
        mesh = own.model.vertices(as_points(own.skeleton(meshes[0])), coefficients)
        assert np.abs(mesh - meshes[0]).mean() < 0.003 * Square.around(by_rule[0]).size


@pytest.mark.parametrize("habit", [0.02, 0.02j])
def test_the_mesh_stays_on_the_face_when_people_label_beside_it(rig, sample, habit):
    either_way = [sample.skeleton, -sample.skeleton[MIRROR_ORDER].conj()]
    rng, size = np.random.default_rng(0), Square.around(sample.skeleton).size
    skeletons = [skeleton * cmath.rect(rng.uniform(0.5, 2), rng.normal(0, 0.5)) for skeleton in either_way * 50]
    by_rule = np.array(skeletons) + rng.normal(0, 0.002 * size, (100, 70))
    by_people = by_rule.copy()
    by_people[:, :68] += habit * (by_rule[:, [45]] - by_rule[:, [36]])
    following = rig.following(by_rule, by_people)
    for ruled, labelled in zip(by_rule[:5], by_people, strict=False):
        eyes = abs(ruled[45] - ruled[36])
        mesh = following.model.vertices(as_points(labelled), sample.coefficients)
        assert np.abs(mesh - rig.model.vertices(as_points(ruled), sample.coefficients)).max() < 0.002 * eyes
        assert np.abs(following.from_rule @ ruled - labelled).max() < 0.002 * eyes


def test_a_corrected_mesh_discounts_a_point_that_the_network_places_badly(rig, sample):
    rng, size = np.random.default_rng(0), Square.around(sample.skeleton).size
    skeletons = np.array([sample.skeleton * cmath.rect(rng.uniform(1, 2), rng.normal(0, 0.5)) for _ in range(600)])
    coefficients = np.tile(sample.coefficients, (600, 1))
    meshes = np.array([as_complex(rig.model.vertices(as_points(one), sample.coefficients)[:, :2]) for one in skeletons])
    skeletons[:, 3] += rng.normal(0, 0.05 * size, 600)
    corrected = rig.corrected(skeletons[20:], coefficients[20:], meshes[20:])
    for skeleton, truth in zip(skeletons[:20], meshes, strict=False):
        before, after = (model.vertices(as_points(skeleton), sample.coefficients) for model in (rig.model, corrected))
        assert (
            np.abs(as_complex(after[:, :2]) - truth).max() < 0.1 * np.abs(as_complex(before[:, :2]) - truth).max() + 0.1
        )
        assert np.array_equal(after[468:], before[468:])


def test_the_jaw_keeps_to_the_outline_of_a_turned_face(rig, sample):
    mesh = mesh_of(rig, sample) @ turn_matrix(math.radians(35)).T
    point = rig.skeleton(mesh)[13]
    level = mesh[np.abs(mesh[:, 1] - point.imag) < 3]
    assert point.real == pytest.approx(level[:, 0].max(), abs=2.5)
    assert point.real > mesh[288, 0] + 2  # the rim, which is now behind the cheek


def test_the_labels_of_a_turned_head_are_where_the_network_sees_it(rig, sample, finder):
    rng, square, errors, yaws = np.random.default_rng(0), Square.around(sample.skeleton), [], []
    upright = sample.skeleton - sample.skeleton.mean()
    for _ in range(20):
        turned = turning.turn(sample, square, rig, backdrop(256, 256), rng)
        # Not `refine`: these pictures are upside down, and there it asks more confidence than a profile has.
        engine, guess = finder._engine, Square.of_face(turned.skeleton, upright)
        (found,) = engine.run(fit(engine.template, engine.picture(turned.image), [guess], 4, STILL_TOLERANCE))
        assert found.score > engine.template.card.thresholds.accept_score
        errors.append(np.abs(found.shape - turned.skeleton[:68]).mean() / 128)
        yaws.append(math.asin(abs(rig.model.rotation(mesh_of(rig, turned))[0, 2])))
        assert turned.covered.any() or yaws[-1] < math.radians(60)
    assert max(errors) < 0.04
    assert math.degrees(max(yaws)) > 65


def test_gaze_is_fitted_through_people_who_look_elsewhere():
    rng = np.random.default_rng(0)
    terms, weights = rng.normal(size=(200, 3, 2)), np.array([0.5, -2, 1])
    gaze = weights @ terms
    gaze[:20] += 3
    assert fit_gaze(terms, gaze) == pytest.approx(weights, abs=0.02)
    assert gaze_of_angles(30, 0) == pytest.approx((0.5, 0))
    assert gaze_of_angles(0, 30) == pytest.approx((0, -0.5))


def test_a_teacher_fills_in_only_what_has_no_label(labelled, sample, tmp_path):
    assert len(load_corpus(recipe_for(), labelled, tmp_path).faces) == 3
    *known, filled = load_corpus(recipe_for("data.faces=[{path='set', teacher='open'}]"), labelled, tmp_path).faces
    assert np.abs(known[0].face.shape - sample.skeleton[:68]).max() < 0.03
    assert 0 < np.abs(filled.face.shape - sample.skeleton[:68]).mean() < 1
    assert np.isnan(filled.whole.coefficients).all()


def test_a_teachers_labels_are_not_kept_for_another_convention(labelled, rig, tmp_path):
    recipe, data = recipe_for("data.faces=[{path='set', teacher='open'}]"), shutil.copytree(labelled, tmp_path / "data")
    before = load_corpus(recipe, data, tmp_path).faces[0].face.shape
    Rig(rig.model, np.eye(70)[[1, 0, *range(2, 70)]]).save(data / "mesh.npz")
    assert load_corpus(recipe, data, tmp_path).faces[0].face.shape[0] == pytest.approx(before[1], abs=0.05)


def test_every_label_follows_the_crop_and_the_mirror(labelled, rig, tmp_path):
    off = "turn bend lowered_lids occlusion accessories frame_edge stretch degradation rough_placement"
    recipe = recipe_for("batch.labelled=16", *(f"augmentation.{name}=0" for name in off.split()))
    task = make_task(recipe, load_corpus(recipe, labelled, tmp_path))
    batch = task.make_batch(np.random.default_rng(0), NO_NEGATIVES)
    with torch.no_grad():
        points, _, _, irises, *_ = task.network.eval()(torch.from_numpy(batch["crops"][:16]))
    assert np.abs(np.hstack([points, irises]) - batch["points"]).mean() < 0.8
    mirrored = batch["convention"] % 2 == 1
    assert 0 < mirrored.sum() < 16
    along_face = as_complex(batch["gaze"]) / np.exp(1j * np.angle(as_complex(batch["face_axis"])))
    plain = along_face[~mirrored][0]
    assert along_face == pytest.approx(np.where(mirrored, -plain.conj(), plain), abs=0.01)
    assert batch["mesh"][mirrored][0] == pytest.approx(batch["mesh"][~mirrored][0] @ rig.mirroring, abs=1e-5)


def test_a_whole_face_model_trains_and_keeps_its_mesh(labelled, rig, sample, tmp_path):
    schedule = "schedule={steps=2, precision='fp32', learning_rate=1e-3, compile=false}"
    network, card = load_network(loop.train(recipe_for(schedule, "loss.ramp_from=-0.2"), labelled, tmp_path, 0))
    assert card.terms == "Apache-2.0"
    assert card.mesh != rig.model  # it has been fitted to this network
    assert np.abs(mesh_of(Rig(card.mesh, rig.from_rule), sample) - mesh_of(rig, sample)).mean() < 0.3
    before = load_network("open")[0].whole_face.layers[-1].bias.split(network.whole_face.sizes)
    after = network.whole_face.layers[-1].bias.split(network.whole_face.sizes)
    assert all(0 < (one - other).abs().max() < 0.01 for one, other in zip(before, after, strict=True))
    recipe = recipe_for(schedule)
    without_mesh = recipe.model_copy(update={"data": recipe.data.model_copy(update={"mesh": None})})
    with pytest.raises(InputError, match="whole_face needs"):
        loop.train(without_mesh, labelled, tmp_path / "other", 0)


def test_training_the_quality_head_alone_changes_no_other_weight(labelled, tmp_path):
    schedule = "schedule={steps=2, precision='fp32', compile=false}"
    after = load_network(loop.train(recipe_for(schedule, "quality_only=true"), labelled, tmp_path, 0))[0].state_dict()
    before = load_network("open")[0].state_dict()
    assert {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"quality"}


def test_labelling_photographs_with_googles_model(peers, sample, tmp_path):
    shutil.copy(peers / "face_landmarker.task", tmp_path)
    shutil.copy(peers / "blaze_face_short_range.tflite", tmp_path / "unused.tflite")
    square, (height, width) = Square.around(sample.skeleton), portrait().shape[:2]
    for index in range(3):
        write_image(tmp_path / f"photos/{index}.png", portrait() if index else backdrop(width, height))
    guess = [square.centre.real / width, square.centre.imag / height - 0.03, 1.2 * square.size / max(width, height)]
    recipe = put(
        tmp_path / "labels.toml",
        "face_landmarker = 'face_landmarker.task'\nblaze_face = 'unused.tflite'\n"
        f"photos.mine = {{ path = 'photos', guess = {guess}, gaze = 'lens', context = 9, face_size = 999 }}",
    )
    result = command("label", recipe, "--data", tmp_path, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    labels = FaceSet.load(tmp_path / "out/mine" / LABELS)
    assert np.isnan(labels.skeleton[0]).all()
    assert np.abs(labels.skeleton[1] - sample.skeleton).mean() < 0.02 * square.size
    assert labels.blendshapes[1, 0] == pytest.approx(sample.blendshapes[0], abs=0.4)
