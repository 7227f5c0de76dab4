import itertools
import math
from importlib.util import find_spec

import numpy as np
import pytest

from mmdn_rt import InputError, Landmarker, MediaPipeDetector, ModelError, Tracker
from mmdn_rt.core.geometry import Window
from mmdn_rt.detectors.builtin import pyramid, read_cells
from mmdn_rt.detectors.protocol import SearchPlan
from mmdn_rt.models.card import TILE_SIZE
from mmdn_rt.models.portrait import portrait
from mmdn_rt.models.registry import WEIGHTS
from tests.scenes import error


@pytest.mark.parametrize("size", [(176, 144), (640, 480), (1280, 720), (1080, 1920), (3840, 2160), (5000, 200)])
def test_every_level_covers_the_frame_and_the_levels_cover_every_size(size):
    levels = pyramid(*size, 32, 17, 80)
    steps = [abs(level[0].step) for level in levels]
    assert steps[-1] * 16 == pytest.approx(32)
    assert steps[0] * 80 >= min(size)
    assert all(coarse * 17 <= fine * 80 for coarse, fine in itertools.pairwise(steps))
    for level in levels:
        for x in range(0, size[0], 37):
            for y in (0, size[1] // 2, size[1] - 1):
                inside = [tile.from_image(complex(x, y)) for tile in level]
                assert any(-5 < at.real < TILE_SIZE + 4 and -5 < at.imag < TILE_SIZE + 4 for at in inside)


def test_cells_that_see_one_face_are_averaged_and_others_are_kept_apart():
    cells = np.zeros((1, 6, 24, 24), np.float32)
    cells[0, :, 10, 10] = cells[0, :, 10, 11] = 0.9, 0.5, 0.5, 40, 1, 0
    cells[0, :, 11, 10] = 0.8, 0.5, 0.5, 20, 1, 0
    cells[0, :, 10, 15] = 0.7, 0.5, 0.5, 40, 0, 1
    cells[0, :, 3, 3] = 0.99, np.nan, 0.5, 40, 1, 0
    found = [one.square for one in read_cells(cells, [Window(100 + 0j, 2, TILE_SIZE, TILE_SIZE)])]
    assert [square.centre for square in found] == pytest.approx([276 + 168j, 268 + 184j, 348 + 168j])
    assert [square.size for square in found] == pytest.approx([80, 40, 80])
    assert [square.roll for square in found] == pytest.approx([0, 0, math.pi / 2])


def proposals(scanner, picture, plan, cell):
    """What the scanner proposes if the detector sees `cell` in the coarsest tile, and the tiles that it asked for."""
    steps = scanner.propose(picture, None, plan)
    request = next(steps, None)
    if request is None:
        return [], []
    cells = np.zeros((len(request.crops), 6, 24, 24), np.float32)
    cells[[abs(crop.window.step) > 6 for crop in request.crops], :, 12, 12] = cell
    with pytest.raises(StopIteration) as finished:
        steps.send(cells)
    return finished.value.value, request.crops


@pytest.fixture
def scan(engine):
    picture = engine.picture(np.zeros((480, 640, 3), np.uint8))
    return engine.new_scanner(), picture


@pytest.mark.parametrize(("score", "idle", "times"), [(0.9, False, 8), (0.6, False, 2), (0.6, True, 64)])
def test_a_doubtful_proposal_is_rationed_only_while_faces_are_followed(scan, score, idle, times):
    found = [proposals(*scan, SearchPlan(1 / 8, idle), (score, 0, 0, 30, 1, 0))[0] for _ in range(64)]
    assert sum(map(len, found)) == times


@pytest.mark.parametrize(
    ("score", "sizes", "tries"), [(0.2, "large", 1), (0.2, "all", 0), (0.1, "large", 0), (0.9, "large", 0)]
)
def test_the_last_resort_of_a_still_has_what_was_too_faint_to_propose(scan, score, sizes, tries):
    scanner, picture = scan
    proposed, _ = proposals(scanner, picture, SearchPlan(sizes=sizes), (score, 0, 0, 30, 1, 0))
    close_up, *faint = scanner.last_resort(picture)
    assert (len(proposed), len(faint)) == (score > 0.5, tries)
    assert close_up.size > picture.height


@pytest.mark.parametrize(("cosine", "rolls"), [(1.0, [0]), (0.4, [0, 120, -120])])
def test_an_unsure_roll_is_tried_three_ways(scan, cosine, rolls):
    squares, _ = proposals(*scan, SearchPlan(), (0.9, 0, 0, 30, cosine, 0))
    assert [math.degrees(square.roll) for square in squares] == pytest.approx(rolls)


@pytest.mark.parametrize("share", [1 / 30, 0.07, 0.5, 1])
def test_the_tiles_of_one_interval_cover_the_frame(scan, share):
    seen = set()
    for _ in range(math.ceil(1 / share) + 1):
        seen.update(proposals(*scan, SearchPlan(share), 0)[1])
    assert len(seen) == 5


def test_a_function_proposes_and_the_network_confirms(astronaut):
    image, calls = portrait(), []

    def boxes(frame):
        calls.append(frame is image)
        return [(175, 60, 275, 180, 0.9), (380, 380, 480, 500, 0.8)]

    with Tracker(detector=boxes) as tracker:
        faces = [tracker.update(image) for _ in range(40)]
    assert all(len(found) == 1 and error(found[0], astronaut.shape) < 0.02 for found in faces)
    assert calls == [True, True]


@pytest.mark.parametrize("nothing", [None, [], ()])
def test_a_function_may_find_nothing(nothing):
    assert Landmarker(detector=lambda image: nothing).detect(portrait()) == []


def test_a_function_that_returns_no_boxes_is_named():
    with pytest.raises(InputError, match="x0, y0, x1, y1"):
        Landmarker(detector=lambda image: [(1, 2)]).detect(portrait())


def test_a_detector_file_of_ones_own():
    assert len(Landmarker(detector=WEIGHTS / "detector.onnx").detect(portrait())) == 1


def test_mediapipe_downloads_nothing_unless_asked(monkeypatch):
    monkeypatch.delenv("MMDN_RT_MEDIAPIPE_MODEL", raising=False)
    monkeypatch.setattr("urllib.request.urlopen", lambda *arguments, **options: pytest.fail("it used the network"))
    with pytest.raises(ModelError, match="download=True"):
        Tracker(detector="mediapipe")


def test_a_requested_download_is_kept(monkeypatch, tmp_path):
    from mmdn_rt.detectors import mediapipe

    (tmp_path / "served.tflite").write_bytes(b"model")
    monkeypatch.setenv("MMDN_RT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(mediapipe, "MODEL_URL", (tmp_path / "served.tflite").as_uri())
    assert mediapipe._find_model(None, download=True).read_bytes() == b"model"
    assert mediapipe._find_model(None, download=False).parent == tmp_path / "cache"


@pytest.mark.skipif(not find_spec("mediapipe"), reason="needs the mediapipe extra")
def test_mediapipe_as_the_detector(peers, astronaut, monkeypatch):
    model = peers / "blaze_face_short_range.tflite"
    monkeypatch.setenv("MMDN_RT_MEDIAPIPE_MODEL", str(model))
    for detector, color, image in (
        ("mediapipe", "bgr", portrait()),
        (MediaPipeDetector(model, color="rgb"), "rgb", portrait()[..., ::-1]),
    ):
        with Tracker(detector=detector, color=color) as tracker:
            (face,) = tracker.update(image)
        assert error(face, astronaut.shape) < 0.02
