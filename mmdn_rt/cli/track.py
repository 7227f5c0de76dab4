"""`mmdn-rt track`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mmdn_rt.tracking.settings import Settings


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    npz = "npz"


def track(
    inputs: Annotated[list[str], Argument(help="Videos, images, folders, a camera's number or a stream's URL.")],
    out: Annotated[Path | None, Option(help="A .csv, .jsonl or .npz file, or a folder for one file each.")] = None,
    render: Annotated[Path | None, Option(help="An annotated .mp4 (.png for an image); a folder for several.")] = None,
    result_format: Annotated[Format, Option("--format", help="The kind of result written into a folder.")] = Format.csv,
    mesh: Annotated[bool, Option("--mesh", help="Add the 478 points of the 3D mesh to the results.")] = False,
    model: Annotated[str, Option(help="A shipped name, or the path of an exported model.")] = str(Settings.model),
    backend: Annotated[str, Option(help="auto, onnxruntime, tensorrt, torch, or onnxruntime-PROVIDER.")] = "auto",
    detector: Annotated[str, Option(help="builtin, mediapipe, a shipped name, or a detector file.")] = "builtin",
    max_faces: Annotated[int, Option(help="The most faces followed at once.")] = Settings.max_faces,
    min_face: Annotated[float | None, Option(help="The smallest face sought, in pixels; 32 up to 1080p.")] = None,
    min_score: Annotated[float | None, Option(help="The score that a new face needs. Lower it to miss fewer.")] = None,
    smoothing: Annotated[float, Option(help="Higher is calmer; 0 turns it off.")] = 1.0,
    threads: Annotated[int | None, Option(help="CPU threads for the networks.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for several inputs. Else one for each core.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Make a folder's finished results again.")] = False,
    ray: Annotated[str | None, Option(help="Run several inputs on the Ray cluster at this address, or `auto`.")] = None,
) -> None:
    """Track the faces in videos or images, into result files and annotated copies."""
    from mmdn_rt.jobs.inputs import is_batch, parse_source
    from mmdn_rt.jobs.job import Options
    from mmdn_rt.jobs.plan import plan_jobs
    from mmdn_rt.jobs.running import run_batch, run_one

    settings = Settings(
        model=model,
        backend=backend,
        detector=detector,
        max_faces=max_faces,
        min_face=min_face,
        min_score=min_score,
        smoothing=smoothing,
        threads=threads,
    )
    sources, options = [parse_source(text) for text in inputs], Options(settings, mesh)
    plan = plan_jobs(sources, out, render, f".{result_format}", options, overwrite)
    raise typer.Exit(run_batch(plan, options, workers, ray) if is_batch(sources) or ray else run_one(plan, options))
