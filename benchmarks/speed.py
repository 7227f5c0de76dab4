"""Each interface beside the peers, with default settings: python benchmarks/speed.py [--runs N] [WORKLOAD ...]

The contenders take turns in each run, so that a busy moment falls on all alike, and gains are ratios within a run.
"""

import argparse
import compileall
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from arena import FACE_LANDMARKER, FACE_MESH, MODELS, Contender, Entrant, folder, markdown
from matplotlib.figure import Figure

import mmdn_rt
from mmdn_rt import VideoWriter, read_image, read_video
from mmdn_rt.core.images import contact_sheet, list_images

RUNS = 5
OURS = Entrant("mmdn_rt")
FP32 = Entrant("FP32", environment={"MMDN_RT_INT8": "0"})
EVERYONE = (OURS, FACE_MESH, FACE_LANDMARKER)
# Whole seconds after the first frame, which is not timed, so that each run pays for whole searches of the frame.
SECOND = 30
Result = dict[str, Any]
Runs = list[dict[Entrant, Result]]


@dataclass(frozen=True)
class Row:
    name: str
    ours: list[float]  # one for each run
    peers: dict[Entrant, list[float]]
    found: str = ""
    rival: Entrant = FACE_MESH

    @property
    def gains(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.peers[self.rival], strict=True)]


def mean_ms(result: Result) -> float:
    return 1000 * statistics.mean(result["seconds"])


def row(
    name: str, runs: Runs, figure: Callable[[Result], float] = mean_ms, ours: Entrant = OURS, rival: Entrant = FACE_MESH
) -> Row:
    peers = [entrant for entrant in runs[0] if not entrant.is_ours]
    values = {entrant: [figure(run[entrant]) for run in runs] for entrant in (ours, *peers)}
    found = [f"{statistics.mean(counts):.1f}" for entrant in values if (counts := runs[0][entrant].get("found"))]
    return Row(name, values.pop(ours), values, " / ".join(found), rival)


def talking(number: int, count: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """A test clip, played to and fro. It is nearly square, so it is set on a blur of itself, as on television."""
    path = sorted((folder("MMDN_RT_DATA") / "talking/test").glob("*.mp4"))[number]
    images = [frame.image for frame in itertools.islice(read_video(path), count)]
    scale = min(size[0] / images[0].shape[1], size[1] / images[0].shape[0])
    canvas = cv2.resize(cv2.resize(images[0], (4, 4), interpolation=cv2.INTER_AREA), size)
    for image in itertools.islice(itertools.cycle(images + images[-2:0:-1]), count):
        fitted = cv2.resize(image, None, fx=scale, fy=scale)
        top, left = (size[1] - fitted.shape[0]) // 2, (size[0] - fitted.shape[1]) // 2
        canvas[top : top + fitted.shape[0], left : left + fitted.shape[1]] = fitted
        yield canvas.copy()


def group(faces: int, columns: int, count: int) -> Iterator[np.ndarray]:
    clips = [talking(number, count, (320, 360)) for number in range(faces)]
    return (contact_sheet(cells, columns) for cells in zip(*clips, strict=True))


@dataclass
class Race:
    runs: int
    scratch: Path
    processes: ExitStack
    _waiting: dict[tuple[Entrant, bool], Contender] = field(default_factory=dict)

    def store(self, frames: Iterable[np.ndarray]) -> dict[str, Any]:
        """Write frames of one size for the contenders to read, in place of the last ones."""
        path, count = self.scratch / "frames", 0
        with path.open("wb") as file:
            for frame in frames:
                file.write(frame.tobytes())
                count += 1
            os.fsync(file.fileno())  # or the kernel would write it out during the timing
        return {"path": str(path), "count": count, "shape": frame.shape}

    def in_turns(self, entrants: Sequence[Entrant], once: Callable[[Entrant], Result]) -> Runs:
        """Every other run goes in the opposite order."""
        runs = [{entrant: once(entrant) for entrant in entrants[:: (-1) ** run]} for run in range(self.runs)]
        return [{entrant: run[entrant] for entrant in entrants} for run in runs]

    def over(
        self, frames: dict[str, Any], entrants: Sequence[Entrant] = EVERYONE, one_core: bool = False, **options: Any
    ) -> Runs:
        """Each run has a new tracker, in a process that stays."""

        def once(entrant: Entrant) -> Result:
            if (entrant, one_core) not in self._waiting:
                self._waiting[entrant, one_core] = self.processes.enter_context(Contender(entrant, one_core=one_core))
            contender = self._waiting[entrant, one_core]
            contender.call("start", **options, **entrant.settings)
            return contender.call("time_frames", **frames)

        return self.in_turns(entrants, once)


def one_face(race: Race) -> Iterator[Row]:
    sizes = (("480p", (640, 480), 4), ("1080p", (1920, 1080), 3), ("4K", (3840, 2160), 2))
    for number, (name, size, seconds) in enumerate(sizes):
        yield row(f"One face, {name} (ms)", race.over(race.store(talking(number, seconds * SECOND + 1, size))))


def at_720p(race: Race) -> Iterator[Row]:
    frames = race.store(talking(3, 4 * SECOND + 1, (1280, 720)))
    others = [Entrant(name, settings={"model": name}) for name in MODELS[1:]]
    runs = race.over(frames, [*EVERYONE, FP32, *others])
    yield row("One face, 720p (ms)", runs)
    yield row("The same, slowest frame in 100 (ms)", runs, lambda result: 1000 * np.percentile(result["seconds"], 99))
    yield row("The same in FP32 (ms)", runs, ours=FP32)
    for other in others:
        rival = FACE_LANDMARKER if other.title == "accurate" else FACE_MESH
        yield row(f"The same with `{other.title}` (ms)", runs, ours=other, rival=rival)
    yield row("The same on one core (ms)", race.over(frames, (OURS, FACE_MESH), one_core=True))
    paced = race.over(frames | {"paced": True, "count": 2 * SECOND + 1}, (OURS, FACE_MESH))
    yield row("The same, paced at 30 fps (CPU ms)", paced, lambda result: 1000 * result["cpu_seconds"])


def whole_face(race: Race) -> Iterator[Row]:
    runs = race.over(race.store(talking(4, 4 * SECOND + 1, (1280, 720))), (OURS, FACE_LANDMARKER), whole_face=True)
    yield row("Mesh, blendshapes, gaze and pose, 720p (ms)", runs, rival=FACE_LANDMARKER)


def several_faces(race: Race) -> Iterator[Row]:
    yield row("Three faces (ms)", race.over(race.store(group(3, 3, 3 * SECOND + 1)), faces=3))
    yield row("Eight faces (ms)", race.over(race.store(group(8, 4, 2 * SECOND + 1)), (OURS, FACE_MESH), faces=8))


def no_face(race: Race) -> Iterator[Row]:
    frames = itertools.islice(read_video(folder("MMDN_RT_DATA") / "video/no_face_bottles.mp4"), 4 * SECOND + 1)
    stored = race.store(cv2.resize(frame.image, (1280, 720)) for frame in frames)
    yield row("No face, 720p (ms)", race.over(stored, (OURS, FACE_MESH)))


def stills(race: Race) -> Iterator[Row]:
    paths = list_images(folder("MMDN_RT_DATA") / "imm")[-60:]
    yield row("A still, 640x480 (ms)", race.over(race.store(map(read_image, paths)), stills=True))


def many_streams(race: Race) -> Iterator[Row]:
    runs = race.over(race.store(talking(5, SECOND + 1, (1280, 720))), (OURS, FACE_MESH), streams=16)
    yield row("16 streams, 720p (ms a round)", runs)


def start_up(race: Race) -> Iterator[Row]:
    frames = race.store(talking(6, 2 * SECOND + 1, (1280, 720)))

    def once(entrant: Entrant) -> Result:
        started = time.time()
        with Contender(entrant) as contender:
            contender.call("start")
            return contender.call("time_frames", **frames) | {"started_at": started}

    runs = race.in_turns(EVERYONE, once)
    yield row("Process start to first result (s)", runs, lambda one: one["first_result_at"] - one["started_at"])
    yield row("Peak memory (MB)", runs, lambda result: result["peak_bytes"] / 1e6)


def command_line(race: Race) -> Iterator[Row]:
    video, count = race.scratch / "clip.mp4", 30 * SECOND
    with VideoWriter(video) as writer:
        for index, image in enumerate(talking(7, count, (1280, 720))):
            writer.write(image, index / SECOND)

    def once(entrant: Entrant) -> Result:
        started = time.perf_counter()
        if entrant.is_ours:
            command = ["-m", "mmdn_rt", "track", video, "--out", video.with_suffix(".csv"), "--overwrite"]
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            return {"seconds": time.perf_counter() - started}
        with Contender(entrant) as contender:
            contender.call("start")
            contender.call("track_file", path=str(video))
            return {"seconds": time.perf_counter() - started}

    runs = race.in_turns((OURS, FACE_MESH), once)
    yield row(f"A 720p file of {count} frames to CSV (s)", runs, lambda result: result["seconds"])


WORKLOADS = {
    work.__name__: work
    for work in (at_720p, one_face, whole_face, several_faces, no_face, stills, many_streams, command_line, start_up)
}


def measure(chosen: Sequence[str] = (), runs: int = RUNS) -> list[Row]:
    compileall.compile_dir(mmdn_rt.__path__[0], quiet=1)  # as pip does for the peers, but not for a checkout
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        race = Race(runs, Path(scratch), processes)
        return [row for name in chosen or WORKLOADS for row in WORKLOADS[name](race)]


def _spread(values: Sequence[float], digits: str = ".3g", unit: str = "") -> str:
    return f"{statistics.median(values):{digits}}{unit} ({min(values):{digits}} to {max(values):{digits}})"


def table(rows: list[Row]) -> str:
    """Each cell is the median of the runs, with their range."""
    cells = (
        [
            row.name,
            _spread(row.ours),
            *(_spread(row.peers[peer]) if peer in row.peers else "" for peer in EVERYONE[1:]),
            _spread(row.gains, ".1f", "x") + f" over {row.rival.title}" * (row.rival != FACE_MESH),
            row.found,
        ]
        for row in rows
    )
    return markdown(
        ["Work", *(entrant.title for entrant in EVERYONE), "Gain over Face Mesh", "Faces found a frame"], cells
    )


def plot(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(rows)), [row.name.partition(" (")[0].replace("`", "") for row in rows])
    for rival in EVERYONE[1:]:
        if own := {place: row.gains for place, row in enumerate(rows) if row.rival == rival}:
            low, middle, high = np.percentile([*own.values()], (0, 50, 100), axis=1)
            axes.barh([*own], middle, xerr=(middle - low, high - middle), label=f"against {rival.title}")
    axes.axvline(1, color="black")
    axes.invert_yaxis()
    axes.legend()
    axes.set_xlabel("The peer's figure over ours (above 1 is better): median and range")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"all by default; or some of: {', '.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}. Choose from: {', '.join(WORKLOADS)}")
    measured = measure(arguments.workloads, arguments.runs)
    print(table(measured))
    if arguments.plot:
        plot(measured, arguments.plot)
