"""The models that ship with the package, and finding the files of any model."""

from dataclasses import dataclass
from pathlib import Path

from mmdn_rt.core.errors import ModelError
from mmdn_rt.models.card import Card
from mmdn_rt.models.metadata import graph_card
from mmdn_rt.models.pairing import is_export_of

WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class ShippedModel:
    """Its files are `<name>.safetensors`, `<name>.onnx` and `<name>.int8.onnx`, and so are its detector's.

    Each file's card holds its terms.
    """

    name: str
    detector: str

    @property
    def is_installed(self) -> bool:
        """A wheel may be built without the non-commercial weights."""
        return all((WEIGHTS / f"{name}.onnx").is_file() for name in (self.name, self.detector))


# The first that is installed is the default.
SHIPPED = (
    ShippedModel("fast", detector="detector"),
    ShippedModel("open", detector="open_detector"),
    ShippedModel("accurate", detector="detector"),
)
# The digest of every graph that has shipped, and its name, so that a batch folder goes on when the weights change.
RELEASED = {
    "f7c0d18e607a8056942576b7": "fast",  # from 0.2.0
    "d5b8b7cf6ab37861f72cfde4": "accurate",
    "61e0fb498f1a15cbf4e44aaa": "detector",
    "32df4c50ceca2666cb19a679": "fast",  # from 0.3.0
    "bffbce8ce7a669f1e9a58976": "accurate",
    "efcd713916b130ad86c23aa9": "detector",
    "149ea87f63c33f96079ab07c": "open",
    "800531d2e533265001ca1999": "open_detector",
    "6128c7c6c8144fbadcf1782e": "fast",  # from 0.3.1
    "841b6f509041b7181541fa05": "open",  # from 0.4.0
    "cdd234e69741842ad867cbc9": "accurate",
    "7f1891c871e9e4ca1bd0063a": "detector",
    "f5a2fa7668b99d14b2a16111": "open",  # from 0.4.1
    "909371df074aabd4d1840f92": "accurate",
    "c963655334e2e9d4411595fe": "fast",
    "b6491843899c3dac3d35c5da": "detector",
    "51378e46c2d3135d5a8971c2": "accurate",  # from 0.4.2
}


def installed_models() -> list[ShippedModel]:
    return [model for model in SHIPPED if model.is_installed]


def default_model() -> ShippedModel:
    return (installed_models() or SHIPPED)[0]


def shipped_names() -> list[str]:
    """Those of the installed landmark models and their detectors."""
    return sorted({name for model in installed_models() for name in (model.name, model.detector)})


def detector_for(model: str | Path) -> str:
    """The shipped detector that goes with a model. A non-commercial one goes only with a model that is so too."""
    if shipped := next((shipped for shipped in SHIPPED if shipped.name == model), None):
        return shipped.detector
    is_restricted = "non-commercial" in graph_card(model_file(model), Card).terms.lower()
    return default_model().detector if is_restricted else detector_for("open")


def model_file(model: str | Path) -> Path:
    """The file that a path names, or a shipped name's graph."""
    return find_model(model, Path(model).suffix.lower() or ".onnx")


def find_model(model: str | Path, suffix: str) -> Path:
    """The file for a shipped name or a path. Of a model's two files, either leads to the other, if they match."""
    if isinstance(model, str) and model in shipped_names():
        return WEIGHTS / f"{model}{suffix}"
    path = Path(model)
    if path.is_dir():
        raise ModelError(
            f"{path} is a folder. Name the model's file in it: {', '.join(p.name for p in path.glob(f'*{suffix}'))}"
        )
    if not path.is_file():
        names = ", ".join(sorted(shipped.name for shipped in installed_models()))
        if any(model in (shipped.name, shipped.detector) for shipped in SHIPPED):
            raise ModelError(f"This copy of mmdn_rt was built without the model {model!r}. It has: {names}.")
        raise ModelError(f"No model {str(model)!r}: it is not a file, nor a shipped name ({names}).")
    if path.suffix.lower() not in {".onnx", ".safetensors"} - {suffix}:
        return path
    other, wants_graph = path.with_suffix(suffix), suffix == ".onnx"
    export = f"mmdn-rt export {path} --out DIR"
    if not other.is_file():
        fix = f"Make one with: {export}" if wants_graph else "Training writes that file."
        raise ModelError(f"This needs the model's {suffix} file, and there is none beside {path}. {fix}")
    graph, weights = (other, path) if wants_graph else (path, other)
    if not is_export_of(graph, weights):
        fix = f"Export them again: {export}" if wants_graph else "Name the .safetensors file that you mean."
        raise ModelError(f"{graph} was not exported from the weights in {weights}. {fix}")
    return other
