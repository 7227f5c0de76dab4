import gc
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mmdn_rt import InputError, LiveTracker, MmdnError, MultiTracker, Tracker
from tests.scenes import backdrop, error, frame_of, python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def clips(astronaut):
    return [
        [frame_of((astronaut, 150 + 100 * n + 5 * index + 180j, 90 + 10 * n))[0] for index in range(8)]
        for n in range(4)
    ]


def points_of(tracker, clip):
    return np.array([[(face.id, *face.landmarks.ravel()) for face in tracker.update(image)] for image in clip])


def alone(clip):
    with Tracker(backend="onnxruntime", threads=1) as tracker:
        return points_of(tracker, clip)


def test_reset_equals_a_new_tracker_and_leaves_others_alone(tracker, clips):
    with Tracker(backend="onnxruntime", threads=1) as other:
        start = points_of(other, clips[2][:4])
        points_of(tracker, clips[0])
        tracker.reset()
        assert np.array_equal(points_of(tracker, clips[1]), alone(clips[1]))
        assert np.array_equal(np.vstack([start, points_of(other, clips[2][4:])]), alone(clips[2]))


def test_four_streams_on_four_threads_equal_serial(clips):
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(alone, clips)), [alone(clip) for clip in clips])


def test_two_threads_give_the_same_faces_as_one(astronaut):
    clip = [frame_of(*((astronaut, 110 + 200 * n + 4 * index + 180j, 80) for n in range(3)))[0] for index in range(4)]
    with Tracker(backend="onnxruntime", threads=2) as tracker:
        points = points_of(tracker, clip)
    assert points.shape[:2] == (4, 3)
    assert np.array_equal(points, alone(clip))


@on_linux
def test_a_used_landmarker_works_in_a_forked_process():
    code = """
import multiprocessing
from mmdn_rt import Landmarker
from mmdn_rt.models.portrait import portrait
landmarker = Landmarker(backend="onnxruntime", threads=2)
def count():
    return len(landmarker.detect(portrait()))
count()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(count).get(30))
"""
    assert python("-c", code).stdout == "1\n"


def test_a_thread_may_go_on_tracking_after_the_main_one_ends():
    code = """
import threading
from mmdn_rt import Tracker
from mmdn_rt.models.portrait import portrait
tracker = Tracker(backend="onnxruntime", threads=2)
def work():
    threading.main_thread().join()
    print(len(tracker.update(portrait())))
threading.Thread(target=work).start()
"""
    assert python("-c", code).stdout == "1\n"


def test_create_run_and_close_on_three_threads():
    code = """
from concurrent.futures import ThreadPoolExecutor as Pool
from mmdn_rt import Tracker, LiveTracker
from mmdn_rt.models.portrait import portrait
tracker = Pool(1).submit(Tracker).result()
print(len(Pool(1).submit(tracker.update, portrait()).result()))
Pool(1).submit(tracker.close).result()
left_open = LiveTracker()
left_open.submit(portrait())
"""
    result = python("-c", code)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")


def test_many_streams_equal_one_tracker_each_and_a_bad_one_stops_no_other(clips):
    with MultiTracker(backend="onnxruntime", threads=1) as streams:
        results = [streams.update({**dict(enumerate(frames)), "broken": None}) for frames in zip(*clips, strict=True)]
        for number, clip in enumerate(clips):
            together = [[(face.id, *face.landmarks.ravel()) for face in result[number]] for result in results]
            assert together == pytest.approx(alone(clip), abs=0.01)
        assert list(results[-1].errors) == ["broken"]
        with pytest.raises(InputError, match="None"):
            results[-1]["broken"]
        streams.remove(0)
        (face,) = streams.update({0: clips[3][0]}, 5.0)[0]
        assert face.id == 0


def test_the_crops_of_all_streams_form_one_batch(clips, monkeypatch):
    with MultiTracker(backend="onnxruntime") as streams:
        streams.update({n: clip[0] for n, clip in enumerate(clips)})
        backend, batches = streams._engine.backend, []
        landmarks = backend.landmarks
        monkeypatch.setattr(backend, "landmarks", lambda crops: batches.append(len(crops)) or landmarks(crops))
        streams.update({n: clip[1] for n, clip in enumerate(clips)})
    assert batches[0] == 4


def test_live_frames_past_capacity_from_one_buffer(astronaut):
    scenes = [frame_of((astronaut, 200 + 2 * index + 180j, 100)) for index in range(100)]
    buffer, results = np.empty_like(scenes[0][0]), {}
    with LiveTracker(threads=1) as live:
        assert live.latest() is None
        for index, (image, _) in enumerate(scenes):
            buffer[:] = image
            live.submit(buffer, index / 30)
            buffer[:] = 0
            if result := live.wait() if index % 10 == 9 else live.latest():
                assert result.index >= max(results, default=0)
                assert results.setdefault(result.index, result) is result
        assert 0 < live.dropped <= 100 - len(results)
    assert max(results) == 99
    assert all(error(result.faces[0], scenes[index][1][0]) < 0.05 for index, result in results.items())
    with pytest.raises(MmdnError, match="closed"):
        live.submit(buffer)


def test_a_failure_on_the_live_thread_reaches_the_caller():
    with LiveTracker(detector=lambda image: 1 / 0) as live:
        with pytest.raises(InputError):
            live.submit(None)
        live.submit(backdrop())
        with pytest.raises(ZeroDivisionError):
            live.wait()


def test_one_nan_from_the_back_end_is_survived(tracker, clips, monkeypatch):
    tracker.update(clips[0][0])
    backend = tracker._engine.backend
    landmarks = backend.landmarks
    with monkeypatch.context() as patch:
        patch.setattr(
            backend, "landmarks", lambda crops: landmarks(crops) | {"points": landmarks(crops)["points"] * np.nan}
        )
        assert tracker.update(clips[0][1]) == []
    assert points_of(tracker, clips[0][2:])[-1] == pytest.approx(alone(clips[0])[-1], abs=1.5)


def status(field):
    return int(
        next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field)).split()[1]
    )


@on_linux
def test_200_open_and_close_cycles_level_off(clips):
    def cycle(count):
        for index in range(count):
            with (Tracker if index % 4 else LiveTracker)(backend="onnxruntime") as tracker:
                (tracker.update if index % 4 else tracker.submit)(clips[0][0][90:270, 60:240])
        return status("VmRSS"), status("Threads")

    (memory, threads), (later_memory, later_threads) = cycle(60), cycle(140)
    assert later_threads <= threads
    assert later_memory - memory < 30_000


def test_state_does_not_grow_as_faces_come_and_go(tracker, astronaut):
    """benchmarks/soak.py does this for 100,000 frames."""
    frames = [frame_of((astronaut, 80 + 60j, 60), width=160, height=120)[0], backdrop(160, 120)]

    def visits(start, count):
        for index in range(start, start + count):
            faces = tracker.update(frames[index // 3 % 2], index)
        sys._clear_internal_caches()  # they keep thousands of the attribute names that onnxruntime looks up
        gc.collect()
        return tracemalloc.get_traced_memory()[0], faces

    tracemalloc.start()
    (before, _), (after, faces) = visits(0, 61), visits(61, 600)
    tracemalloc.stop()
    assert faces[0].id == 110
    assert after - before < 5_000


@on_linux
@pytest.mark.parametrize(("threads", "faces"), [(1, 1), (1, 3), (2, 3)])
def test_threads_is_honoured_and_they_sleep_between_frames(threads, faces):
    """It counts CPU time and waits for states, never for a time, so other work on the machine cannot fail it."""
    code = f"""
import threading, time, cv2, numpy
from pathlib import Path
from mmdn_rt import Tracker
from mmdn_rt.models.portrait import portrait
image = cv2.resize(numpy.hstack([portrait()] * {faces}), None, fx=3, fy=3)
def others():
    return [task for task in Path("/proc/self/task").iterdir() if int(task.name) != threading.get_native_id()]
def spent():
    return {{task: int((task / "schedstat").read_text().split()[0]) for task in others()}}
def wait_until_asleep():
    while any((task / "stat").read_text().rpartition(") ")[2][0] == "R" for task in others()):
        time.sleep(0.002)
tracker = Tracker(backend="onnxruntime", threads={threads})
assert len(tracker.update(image)) == {faces}
wait_until_asleep()
start, after_frames = spent(), 0
for _ in range(10):
    [face.to_dict() for face in tracker.update(image)]
    before = spent()
    wait_until_asleep()
    after_frames += sum(now - before.get(task, 0) for task, now in spent().items())
print(1 + sum(now - start.get(task, 0) > 1e6 for task, now in spent().items()), after_frames < 3e7)
"""
    result = python("-c", code, env={name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"})
    assert result.returncode == 0, result.stderr
    working, sleeps = result.stdout.split()
    assert (int(working) <= threads, sleeps) == (True, "True")
