"""Folders of videos: in parallel, on Ray, again after a stop, and with workers that die."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from mmdn_rt.jobs.plan import Job
from mmdn_rt.jobs.pool import run_jobs
from tests.scenes import command
from tests.video.test_reading import encode
from tests.video.test_track_command import moving

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and process groups")
AS_IN_A_TERMINAL = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for index, length in enumerate((700, 30, 40, 50)):
        encode(folder / f"{index}.avi", moving(length)[index:], codec="mpeg4")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def serial(videos, tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    assert command("track", videos, "--out", out, "--workers=1").returncode == 0
    assert len(contents(out)) == 5
    return contents(out)


def start(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "mmdn_rt", "track", *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
    )


def has_begun_importing(child):
    return any("spawn_main" in word for word in child.cmdline()) and any("numpy" in m.path for m in child.memory_maps())


def wait_for_rows(process, partial):
    while not (partial.exists() and partial.stat().st_size > 20_000):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def writer_of(partial):
    """Among the processes that this test started, the one that has the file open."""
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if any(file.path == str(partial) for file in child.open_files()):
                return child
    raise AssertionError("no worker has the file open")


def kill_a_worker_midway(videos, out, *arguments, **options):
    with start(videos, "--out", out, *arguments, **options) as process:
        wait_for_rows(process, out / "0.partial.csv")
        writer_of(out / "0.partial.csv").kill()
        report = process.stderr.read()
    assert (process.returncode, "4 done" in report) == (0, True), report


@on_linux
def test_workers_equal_a_serial_run_though_one_is_killed(videos, serial, tmp_path):
    kill_a_worker_midway(videos, tmp_path, "--workers=2")
    assert contents(tmp_path) == serial


@pytest.fixture
def ray_cluster(tmp_path_factory):
    pytest.importorskip("ray")
    home = tmp_path_factory.mktemp("home")
    # Without this file, a Ray head asks the clouds' metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    on_loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    environment = os.environ | on_loopback | {"HOME": str(home)}
    code = (
        "import ray, sys; "
        "head = ray.init('local', num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8); "
        "print(head.address_info['gcs_address'], flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as head:
        yield head.stdout.readline().strip(), environment


@on_linux
def test_ray_equals_a_serial_run_though_a_worker_is_killed(videos, serial, ray_cluster, tmp_path):
    address, environment = ray_cluster
    assert address.startswith("127.0.0.1:")
    kill_a_worker_midway(videos, tmp_path, "--ray", address, env=environment)
    assert contents(tmp_path) == serial


def test_ray_workers_share_the_gpus():
    pytest.importorskip("ray")
    from mmdn_rt.jobs.ray_cluster import plan_workers

    cluster = {"CPU": 32.0, "GPU": 2.0}
    assert [plan_workers(cluster, "auto"), plan_workers(cluster, "onnxruntime")] == [(8, 0.25), (32, 0)]


@on_linux
def test_after_ctrl_c_the_same_command_goes_on(videos, serial, tmp_path):
    with start(videos, "--out", tmp_path, "--workers=2", **AS_IN_A_TERMINAL) as process:
        wait_for_rows(process, tmp_path / "0.partial.csv")
        os.killpg(process.pid, signal.SIGINT)
        report = process.stderr.read()
    assert (process.returncode, "Traceback" in report, (tmp_path / "0.csv").exists()) == (130, False, False), report
    assert command("track", videos, "--out", tmp_path).returncode == 0
    assert {name: content for name, content in contents(tmp_path).items() if "partial" not in name} == serial


@on_linux
def test_ctrl_c_while_the_workers_start_prints_no_traceback(videos, tmp_path):
    with start(videos, "--out", tmp_path, "--workers=2", **AS_IN_A_TERMINAL) as process:
        while process.poll() is None and not any(map(has_begun_importing, psutil.Process(process.pid).children())):
            time.sleep(0.002)
        os.killpg(process.pid, signal.SIGINT)
        report = process.stderr.read()
    assert (process.returncode, "Traceback" in report) == (130, False), report


def test_finished_files_are_skipped_unless_their_source_or_the_settings_change(videos, tmp_path):
    shutil.copytree(videos, tmp_path / "in", ignore=shutil.ignore_patterns("0.avi"))

    def again(*options):
        return command("track", tmp_path / "in", "--out", tmp_path / "out", "--workers=1", *options).stderr

    assert "3 done" in again()
    assert "3 already finished" in again()
    (tmp_path / "in/2.avi").touch()
    assert "1 done" in again()
    before = contents(tmp_path / "out")
    assert "--overwrite" in again("--smoothing=0")
    assert contents(tmp_path / "out") == before
    assert "3 done" in again("--smoothing=0", "--overwrite")
    assert "3 already finished" in again("--smoothing=0")


def test_a_bad_setting_stops_the_batch_once(videos, tmp_path):
    result = command("track", videos, "--out", tmp_path, "--workers=2", "--model=nothing")
    assert (result.returncode, result.stderr.count("No model 'nothing'")) == (1, 1)


def test_a_file_that_keeps_killing_its_worker_fails_alone(tmp_path):
    from mmdn_rt.jobs.worker import Outcome

    class Fragile:
        def run(self, job):
            return None if job.source.name == "poison" else Outcome(job)

        stop = close = lambda self: None

    outcomes = list(run_jobs([Job(tmp_path / name, None, None) for name in ("poison", "fine")], [Fragile()]))
    assert ("crashed" in outcomes[0].error, outcomes[1].error) == (True, None)


@pytest.mark.parametrize("name", ["fast", "detector"])
def test_a_folder_never_mixes_results_from_two_releases_of_a_model(tmp_path, monkeypatch, name):
    from mmdn_rt import InputError
    from mmdn_rt.jobs import ledger
    from mmdn_rt.jobs.plan import Job

    monkeypatch.setattr(ledger, "WEIGHTS", tmp_path)
    job, settings = Job(tmp_path / "a.mp4", tmp_path / "out/a.csv", None), {"model": "fast", "detector": "builtin"}
    for path in (job.source, tmp_path / "fast.onnx", tmp_path / "detector.onnx"):
        path.write_text("first")
    assert ledger.unfinished([job], [job.out.parent], settings, False) == [job]
    job.out.write_text("done")
    assert ledger.unfinished([job], [job.out.parent], settings, False) == []
    (tmp_path / f"{name}.onnx").write_text("second")
    with pytest.raises(InputError, match="--overwrite"):
        ledger.unfinished([job], [job.out.parent], settings, False)
