"""The samples that use the mesh, blendshapes and gaze."""

import dataclasses
import importlib
import socket
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pythonosc.osc_message import OscMessage
from scipy.spatial.transform import Rotation

from mmdn_rt import Gaze, Landmarker, draw_faces, read_image, read_video
from mmdn_rt.models.portrait import portrait
from tests.scenes import write_clip
from tests.test_samples import SAMPLES, output_of


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    return importlib.import_module


@pytest.fixture(scope="module")
def whole():
    with Landmarker(threads=1) as landmarker:
        yield landmarker


@pytest.fixture(scope="module")
def image():
    """She smiles, and shows her teeth."""
    return cv2.resize(portrait()[20:220, 124:324], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def face(whole, image):
    return whole.detect(image)[0]


@pytest.fixture(scope="module")
def clip(whole, image, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("samples") / "smile.mp4", [image] * 4)


def at(image, points):
    return image[*np.round(points[..., 1::-1]).astype(int).T].astype(int)


def last_frame(path):
    return list(read_video(path))[-1].image


def test_lipstick_colours_the_lips_and_not_the_teeth(clip, image, face, tmp_path):
    output_of(SAMPLES / "lipstick.py", clip, tmp_path / "out.mp4", "--colour=blue")
    change = cv2.absdiff(last_frame(tmp_path / "out.mp4"), last_frame(clip)).max(2)
    assert at(change, face.mesh[[14, 17]].mean(0)) > 40
    teeth = np.array([(x, y) for x in range(184, 220, 4) for y in (253, 255)])
    assert (at(image, teeth).mean() > 170, at(change, teeth).mean() < 12) == (True, True)
    assert at(change, face.mesh[[4, 152, 50, 280]]).max() < 12


def test_the_lips_outline_has_no_corners_between_its_points(sample):
    angles = np.linspace(0, np.pi, 11)
    curve = sample("lipstick").curve(np.c_[np.cos(angles), np.sin(angles)])
    assert np.hypot(*curve[8:-8].T) == pytest.approx(1, abs=1e-3)  # straight lines would be off by 0.012


def test_a_texture_lands_where_its_coordinates_say(clip, face, tmp_path):
    texture = np.zeros((64, 64, 4), np.uint8)
    texture[:32, :32], texture[:32, 32:], texture[32:, :32] = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255)
    cv2.imwrite(str(tmp_path / "mask.png"), texture)
    output_of(SAMPLES / "face_mask.py", clip, tmp_path / "out.mp4", "--texture", tmp_path / "mask.png")
    masked = last_frame(tmp_path / "out.mp4")
    # Above each brow, and the cheek on the image's left.
    assert (at(masked, face.mesh[[105, 334, 214]]) > 90).tolist() == np.eye(3, dtype=bool).tolist()
    # The transparent quarter, and an eye.
    assert at(cv2.absdiff(masked, last_frame(clip)), face.mesh[[434, 468]]).max() < 40


@pytest.mark.parametrize("name", ["lipstick", "face_mask"])
def test_an_effect_fades_where_the_face_is_covered(sample, whole, image, face, name):
    def change(image, face):
        painted, module = image.copy(), sample(name)
        if name == "lipstick":
            module.paint_lips(painted, face, (255, 0, 0))
        else:
            module.paint_mask(painted, face, module.harlequin())
        return cv2.absdiff(painted, image).mean(2)

    covered = image.copy()
    covered[225:320, 130:280] = portrait()[330:425, 100:250]  # a piece of her suit
    before, after = change(image, face), change(covered, whole.detect(covered)[0])
    assert after[240:280, 160:245].sum() < 0.2 * before[240:280, 160:245].sum()
    assert after[:170].sum() >= 0.7 * before[:170].sum()
    for shift in (-190, -1000):  # partly and wholly out of the frame
        change(image, dataclasses.replace(face, landmarks=face.landmarks + shift, _mesh=face.mesh + shift))


def test_the_mesh_irises_and_gaze_are_drawn(image, face):
    plain, drawn = (draw_faces(image, [face], labels=False, mesh=mesh) for mesh in (False, True))
    change = cv2.absdiff(plain, drawn).max(2)
    assert (at(change, face.mesh[[151, 50, 280, 469, 476]]) > 10).all()
    assert not change[:, : int(face.mesh[:, 0].min()) - 3].any()
    aside = dataclasses.replace(face)
    vars(aside)["gaze"] = Gaze(-80, 0)
    assert at(cv2.absdiff(plain, draw_faces(image, [aside], labels=False)), face.mesh[468] - (90, 0, 0)).max() > 40


def test_the_avatar_feed_arrives_on_loopback(clip, face):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(10)
        output_of(SAMPLES / "vmc_avatar.py", clip, "--port", receiver.getsockname()[1])
        first = [OscMessage(receiver.recv(4096))]
        while first[-1].address != "/VMC/Ext/Blend/Apply":
            first.append(OscMessage(receiver.recv(4096)))
    assert (first[0].address, first[0].params) == ("/VMC/Ext/OK", [1])
    bones = {m.params[0]: m.params[4:] for m in first if m.address == "/VMC/Ext/Bone/Pos"}
    assert list(bones) == ["Head", "LeftEye", "RightEye"]
    assert np.linalg.norm(list(bones.values()), axis=1) == pytest.approx(1, abs=1e-5)
    shapes = dict(m.params for m in first if m.address == "/VMC/Ext/Blend/Val")
    assert {name: shapes[name] for name in face.blendshapes} == pytest.approx(face.blendshapes, abs=0.15)
    assert shapes["mouthSmileLeft"] > 0.5 > shapes["Blink_L"]


@pytest.mark.parametrize(
    ("pose", "axis", "expected"),
    [((30, 0, 0), 2, (-0.5, 0, 0.866)), ((0, 30, 0), 2, (0, 0.5, 0.866)), ((0, 0, 30), 1, (-0.5, 0.866, 0))],
)
def test_the_avatar_turns_as_the_person_does(sample, pose, axis, expected):
    """The image's right is the person's left, which is -x in Unity."""
    pose = SimpleNamespace(**dict(zip(("yaw", "pitch", "roll"), pose, strict=True)))
    messages = sample("vmc_avatar").messages(SimpleNamespace(pose=pose, gaze=Gaze(-30, 0)))
    head, eye = (Rotation.from_quat(next(messages)[1][4:]) for _ in range(2))
    assert head.apply(np.eye(3)[axis]) == pytest.approx(expected, abs=1e-3)
    assert (head * eye).apply((0, 0, 1)) == pytest.approx((0.5, 0, 0.866), abs=1e-3)


def driver(openness=0.3, yaw=-30):
    """The camera is to one side, so the road is at a yaw of -30."""
    blink = dict.fromkeys(("eyeBlinkLeft", "eyeBlinkRight"), 0.7 if openness < 0.1 else 0.2)
    eyes = {"left_eye_openness": openness, "right_eye_openness": openness, "blendshapes": blink}
    return SimpleNamespace(**eyes, mouth_openness=0, gaze=Gaze(yaw, 0))


AHEAD, SHUT, SMILING, AWAY = driver(), driver(0.04), driver(0.17), driver(yaw=10)


@pytest.mark.parametrize(
    ("script", "alarms"),
    [
        ([(4, AHEAD), (0.2, SHUT), (3, SMILING), (1, AWAY)] * 8, []),
        ([(5, AHEAD), (2, SHUT), (5, AHEAD)], ["still shut"]),
        ([(2, SHUT), (5, AHEAD)], ["still shut"]),
        ([(2, AHEAD), (0.6, SHUT)] * 15, ["PERCLOS is 2"]),
        ([(10, AHEAD), (1.2, AWAY), (0.2, SHUT), (1.2, AWAY), (3, AHEAD)], ["off the road"]),
        ([(5, None), (10, AHEAD), (3, None)], ["off the road"]),
    ],
)
def test_the_monitors_alarms(sample, script, alarms):
    monitor, faces = (
        sample("drowsiness").Monitor(),
        [face for seconds, face in script for _ in range(int(10 * seconds))],
    )
    raised = [event for tick, face in enumerate(faces) for event in monitor.update(face, tick / 10) if ":" in event]
    assert len(raised) == len(alarms), raised
    assert all(words in event for words, event in zip(alarms, raised, strict=True))


def test_the_monitor_is_silent_for_a_smile(whole, image, tmp_path):
    assert output_of(SAMPLES / "drowsiness.py", write_clip(tmp_path / "a.mp4", [image] * 12, 4)) == ""


def test_the_monitors_one_alarm_on_an_alert_man_is_for_his_two_second_closure(data):
    """He keeps his eyes shut from frame 222 to 267, which is 9.3 to 11.1 s."""
    report = output_of(SAMPLES / "drowsiness.py", data / "video/talking_200s.mp4")
    alarms = [float(line.split()[0]) for line in report.splitlines() if ":" in line]
    assert (alarms, report.count("blink of") > 10) == ([pytest.approx(10.7, abs=0.3)], True), report


def test_the_monitor_catches_really_shut_eyes(sample, whole, data):
    caught = []
    for path in sorted((data / "shut_eyes/test").iterdir()):
        for face in whole.detect(cv2.copyMakeBorder(read_image(path), *[40] * 4, cv2.BORDER_REPLICATE))[:1]:
            monitor = sample("drowsiness").Monitor()
            caught.append(any("DROWSY" in event for tick in range(20) for event in monitor.update(face, tick / 10)))
    assert len(caught) > 180
    assert np.mean(caught) >= 0.9
