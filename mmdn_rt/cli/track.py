"""`mmdn-rt track`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from rich.console import Console

    from mmdn_rt.jobs.worker import Outcome

INTERRUPTED = 130


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    npz = "npz"


def track(
    inputs: Annotated[list[str], Argument(help="Videos, images, folders, a camera's number or a stream's URL.")],
    out: Annotated[Path | None, Option(help="A .csv, .jsonl or .npz file; a folder for several inputs.")] = None,
    render: Annotated[Path | None, Option(help="An annotated .mp4 (.png for an image); a folder for several.")] = None,
    result_format: Annotated[Format, Option("--format", help="The kind of result written into a folder.")] = Format.csv,
    model: Annotated[str, Option(help="A shipped name, or the path of an exported model.")] = "fast",
    backend: Annotated[str, Option(help="auto, onnxruntime, tensorrt or torch.")] = "auto",
    detector: Annotated[str, Option(help="builtin, mediapipe, or the path of your own detector.")] = "builtin",
    max_faces: Annotated[int, Option(help="The most faces followed at once.")] = 16,
    min_face: Annotated[float | None, Option(help="The smallest face sought, in pixels; 32 up to 1080p.")] = None,
    smoothing: Annotated[float, Option(help="Higher is calmer; 0 turns it off.")] = 1.0,
    threads: Annotated[int | None, Option(help="CPU threads for the networks.")] = None,
) -> None:
    """Track the faces in videos or images, into result files and annotated copies."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from mmdn_rt.jobs.plan import parse_source, plan_jobs
    from mmdn_rt.jobs.worker import Worker

    jobs = plan_jobs([parse_source(text) for text in inputs], out, render, f".{result_format}")
    worker = Worker(
        {"model": model, "backend": backend, "detector": detector, "max_faces": max_faces}
        | {"min_face": min_face, "smoothing": smoothing, "threads": threads}
    )
    console, failed = Console(stderr=True, markup=False, highlight=False, soft_wrap=True), 0
    for job in jobs:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
            bar = progress.add_task("Tracking", total=None)
            outcome = worker.run(
                job, lambda done, expected, bar=bar: progress.update(bar, completed=done, total=expected)
            )
        _report(console, outcome)
        if outcome.interrupted:
            raise typer.Exit(INTERRUPTED)
        failed += outcome.error is not None
    worker.close()
    raise typer.Exit(1 if failed else 0)


def _report(console: "Console", outcome: "Outcome") -> None:
    if outcome.error is not None:
        console.print(f"Error: {outcome.error}")
        if outcome.partial_files:
            console.print(f"The first {outcome.frames} frames are in {' and '.join(map(str, outcome.partial_files))}.")
        return
    saved = " and ".join(map(str, outcome.job.outputs))
    faces = f"{outcome.faces} face{'s' * (outcome.faces != 1)}"
    frames = f"{outcome.frames} frame{'s' * (outcome.frames != 1)}"
    ending = f"Wrote {saved}." if saved else "Add --out or --render to save the result."
    console.print(f"{outcome.job.label}: {faces} in {frames}, at {outcome.frames / outcome.seconds:.0f} fps. {ending}")
