"""`mmdn-rt evaluate`."""

from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from mmdn_rt import __version__
from mmdn_rt.core.errors import InputError
from mmdn_rt.models.registry import find_model
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.settings import Settings


class Protocol(StrEnum):
    accuracy = "accuracy"
    convergence = "convergence"
    video = "video"


class Part(StrEnum):
    test = "test"
    train = "train"
    all = "all"


def evaluate(
    data: Annotated[Path, Option(help="The folder of a labelled set, or a COCO file.")],
    out: Annotated[Path, Option(help="The folder for report.json and the pictures.")],
    model: Annotated[str, Option(help="A shipped name, an exported .onnx file, or a trained .safetensors file.")] = str(
        Settings.model
    ),
    protocol: Protocol = Protocol.accuracy,
    end_to_end: Annotated[bool, Option("--end-to-end", help="Start from the detector, not the true box.")] = False,
    normaliser: Annotated[
        str | None, Option(help="inter_ocular, inter_pupil or face_size. Else the schema's first.")
    ] = None,
    split: Annotated[Part, Option(help="For a set that has splits.")] = Part.test,
    data_format: Annotated[
        str, Option("--format", help="300w, 300vw, wflw, cofw, aflw, imm, pts, coco or npz.")
    ] = "auto",
    search: Annotated[bool, Option(help="Turn the boundary search off to measure its gain. That needs torch.")] = True,
    backend: Annotated[str, Option(help="auto, onnxruntime, tensorrt, torch, or onnxruntime-PROVIDER.")] = "auto",
    detector: Annotated[str, Option(help="builtin, mediapipe, a shipped name, or a detector file.")] = "builtin",
) -> None:
    """Measure a model on labelled faces."""
    from mmdn_rt.evaluate.accuracy import measure_accuracy
    from mmdn_rt.evaluate.convergence import measure_convergence
    from mmdn_rt.evaluate.faces import read_test_set
    from mmdn_rt.evaluate.metrics import normaliser_names
    from mmdn_rt.evaluate.report import describe_hardware, publish
    from mmdn_rt.evaluate.steadiness import measure_steadiness

    with TemporaryDirectory() as scratch:
        engine = Engine(Settings(model=_exported(model, search, Path(scratch)), backend=backend, detector=detector))
    with engine:
        names = normaliser_names(engine.schema)
        if (normaliser := normaliser or names[0]) not in names:
            raise InputError(
                f"The schema {engine.schema.name} has no normaliser {normaliser!r}. Choose from: {', '.join(names)}."
            )
        faces = read_test_set(data, engine.schema, split.value, data_format)
        if protocol == Protocol.video:
            report = measure_steadiness(engine, faces, normaliser)
        elif protocol == Protocol.convergence:
            report = measure_convergence(engine, faces)
        else:
            report = measure_accuracy(engine, faces, normaliser, end_to_end)
    context = {
        "version": __version__,
        "model": model,
        "search": search,
        "backend": engine.backend_name,
        "precision": engine.precision,
        "hardware": describe_hardware(),
    }
    publish(report, context | {"data": str(data), "split": split, "protocol": protocol}, engine.schema, out)
    print(f"Wrote report.json and the pictures to {out}.")


def _exported(model: str, search: bool, scratch: Path) -> str | Path:
    """Trained weights are exported afresh: a graph beside them may be from an earlier checkpoint."""
    if search and Path(model).suffix.lower() != ".safetensors":
        return model
    from mmdn_rt.export.files import export_int8, export_weights

    graph = export_weights(find_model(model, ".safetensors"), scratch, search=search)
    export_int8(graph)
    return graph
