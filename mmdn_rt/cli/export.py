"""`mmdn-rt export`."""

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdn_rt.core.errors import BackendError
from mmdn_rt.models.card import Card, LandmarkCard
from mmdn_rt.models.metadata import graph_card
from mmdn_rt.models.registry import WEIGHTS, default_model, detector_for, find_model

DEFAULT_MODEL = default_model().name


def export(
    model: Annotated[
        str, Argument(help="A shipped name, a trained .safetensors file, or an exported .onnx file.")
    ] = DEFAULT_MODEL,
    out: Annotated[Path, Option(help="The folder for the files.")] = Path("exported"),
    detector: Annotated[
        str | None, Option(help="Your own detector. Else the one in --out, or the shipped one.")
    ] = None,
    engine: Annotated[
        bool | None, Option(help="Require or skip the engines. Else they are built if they can be.")
    ] = None,
    profile: Annotated[Path | None, Option(help="The engines' batch sizes, as in export/profiles/.")] = None,
    device: Annotated[int, Option(min=0, help="The GPU to build for.")] = 0,
    compact: Annotated[bool, Option("--compact", help="Store the weights in FP16, as the shipped files do.")] = False,
) -> None:
    """Write a model and the detector as checked ONNX graphs, FP32, FP16 and int8, and as TensorRT engines."""
    from mmdn_rt.backends.profile import Profile, load_profile
    from mmdn_rt.backends.selection import require
    from mmdn_rt.export.files import export_engines, export_half, export_int8

    settings, obstacle = load_profile(profile) if profile else Profile(), None
    try:
        if engine is not False:
            require("tensorrt")
    except BackendError as error:
        if engine:
            raise
        obstacle = error

    graphs = [_graph_of(model, out, compact)]
    if isinstance(graph_card(graphs[0], Card), LandmarkCard):
        name = detector_for(graphs[0])
        places = [out / f"{name}.onnx", Path(model).with_name(f"{name}.onnx"), WEIGHTS / f"{name}.onnx"]
        graphs.append(_graph_of(detector or str(next(path for path in places if path.is_file())), out, compact))
    for graph in graphs:
        export_half(graph)
        export_int8(graph)
        if engine is not False and obstacle is None:
            export_engines(graph, settings, device)
    if obstacle is not None:
        command = shlex.join(["mmdn-rt", "export", str(graphs[0]), "--out", str(out), "--engine"])
        print(
            f"The ONNX files are ready, but no engine was built. {obstacle}\n"
            f"Copy {out} to the GPU host, which needs no torch, and run: {command}"
        )


def _graph_of(model: str, out: Path, compact: bool) -> Path:
    from mmdn_rt.export.files import copy_graph, export_weights

    if Path(model).suffix.lower() == ".onnx":
        return copy_graph(find_model(model, ".onnx"), out)
    weights = find_model(model, ".safetensors")
    # A shipped model's graph is already checked against its weights, so it can be exported without torch.
    if weights.parent == WEIGHTS and find_spec("torch") is None:
        return copy_graph(find_model(model, ".onnx"), out)
    return export_weights(weights, out, compact=compact)
