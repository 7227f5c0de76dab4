"""Recipes: everything that a training run depends on, as one TOML file. Paths start at `--data`."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from mmdn_rt.core.errors import InputError
from mmdn_rt.datasets.records import Split
from mmdn_rt.datasets.text import read_text
from mmdn_rt.models.card import NAME_PATTERN, DetectorThresholds, Thresholds
from mmdn_rt.network.config import DetectorConfig, MMDNConfig, Settings
from mmdn_rt.network.storage import read_tensors

Share = Annotated[float, Field(ge=0, le=1)]


class Schedule(Settings):
    steps: PositiveInt
    optimizer: Literal["adamw", "muon"] = "adamw"
    # Muon also takes the heads' hidden linear layers. AdamW at its rate switches most of their units off for good.
    muon_for_heads: bool = False
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 0
    # The rate falls linearly to this share of itself, unless there is a staircase of [step, divisor] pairs.
    final_share: Share = 0.0
    staircase: tuple[tuple[PositiveInt, PositiveFloat], ...] = ()
    # The saved weights are a moving average over about this many steps.
    averaged_steps: PositiveInt = 1
    precision: Literal["fp32", "bf16"] = "bf16"
    # torch.compile needs a C++ compiler and a minute or two to start.
    compile: bool = False
    # On one GPU, replay each step as a CUDA graph. It takes the place of `compile`.
    cuda_graph: bool = False
    # Each batch is used this many times, some steps apart, where a GPU would otherwise wait for data.
    repeats: PositiveInt = 1
    checkpoint_every: PositiveInt = 500
    seed: NonNegativeInt = 0


class FaceSource(Settings):
    """Labelled faces; or with a `teacher`, a folder of pictures that the teacher labels."""

    path: str
    format: str = "auto"
    split: Split = "train"
    teacher: str | None = None
    teacher_detector: str = "builtin"
    # In a set that `mmdn-rt label` wrote, a teacher gives the points that have no label, or all of them.
    relabel: Literal["missing", "all"] = "missing"
    # Faces with a smaller share of their points labelled are left out.
    least_labelled: Share = 0.0
    first_rows: PositiveInt | None = None
    held_out: Share = 0.0
    # How often each face is drawn, and how much its labels count, beside those of other sources.
    frequency: PositiveFloat = 1.0
    weight: PositiveFloat = 1.0
    # The shapes are right but sit a little off: shift and scale them onto the network's own points.
    misplaced: bool = False
    # These labels say where the points lie. Other sources, and all mirror images, then get a learnt offset a point.
    defines_points: bool = False
    # Sources that give the same name here share those offsets.
    labelled_by: str | None = None


class UnlabelledSource(Settings):
    """Pictures of one centred face, which spans about `face_share` of the longer side."""

    path: str
    face_share: Share
    held_out: Share = 0.0
    frequency: PositiveInt = 1


class SceneSource(Settings):
    """Face boxes in WIDER FACE's list format."""

    labels: str
    images: str
    held_out: Share = 0.0


class DataSet(Settings):
    """Whose data, or whose teacher, the sources under these paths come from."""

    paths: tuple[str, ...]
    credit: str
    licence: str
    commercial: bool


class Data(Settings):
    credits: tuple[str, ...] = ()
    # One that is not commercial makes the model non-commercial, whatever `terms` says.
    sets: tuple[DataSet, ...] = ()
    # The `mesh.npz` that `mmdn-rt label` wrote. A network with `whole_face` needs it.
    mesh: str | None = None
    landmark_schema: str = "ibug68"
    faces: tuple[FaceSource, ...] = Field(min_length=1)
    # From 0 to 1: how much more often than the others of their source turned and grimacing faces are drawn.
    favour_unusual: Share = 0.0
    unlabelled: tuple[UnlabelledSource, ...] = ()
    scenes: tuple[SceneSource, ...] = ()
    # Folders of pictures with no face: negatives, and the texture of pasted occluders.
    no_face: tuple[str, ...] = ()
    # Folders of things on a grey or white backdrop, such as hands, pasted in their own outline.
    cutouts: tuple[str, ...] = ()


class Augmentation(Settings):
    """Standard deviations of the crop's placement, and the chance of each other change."""

    roll_degrees: NonNegativeFloat = 12.0
    log_scale: NonNegativeFloat = 0.09
    shift: NonNegativeFloat = 0.04
    # Each crop scales those deviations by a number from this to 1, and cuts them off at `furthest`.
    calmest: Share = 0.3
    furthest: PositiveFloat = 5.0
    # These crops stray two and a half times as far, as they do after a detection or a fast move.
    rough_placement: Share = 0.25
    mirror: Share = 0.5
    stretch: Share = 0.5
    bend: Share = 0.0
    # Of the faces that have a mesh: turned with it, as far as profile.
    turn: Share = 0.0
    # What lies outside the picture is made up, not black. In a tight crop, a black edge would give the face away.
    padding: Share = 0.0
    # The edge of the frame cuts the face.
    frame_edge: Share = 0.0
    lowered_lids: Share = 0.0
    occlusion: Share = 0.35
    # Drawn hair, or sunglasses if the schema has eyes.
    accessories: Share = 0.0
    colour: Share = 0.8
    degradation: Share = 0.4


class Batch(Settings):
    labelled: PositiveInt
    # This many of the labelled faces are a second view, or another photograph, of an earlier one.
    twins: NonNegativeInt = 0
    unlabelled_pairs: NonNegativeInt = 0
    # This share of the pairs are a labelled crop twice, with fresh noise and barely moved, as in the next frame.
    near_share: Share = 0.0
    # This share of the pairs show a face from the scenes. They are the small and hard ones that the score must pass.
    boxed_share: Share = 0.0
    negatives: NonNegativeInt = 0
    # From this step on, half of the negatives are the network's own false alarms, mined at each
    # checkpoint. 0 is never.
    mine_from_step: NonNegativeInt = 0


class Loss(Settings):
    """Lengths are in heatmap pixels."""

    heatmap: Literal["js", "mse"] = "js"
    landmark_sigma: PositiveFloat
    boundary_sigma: PositiveFloat
    boundary: NonNegativeFloat = 1.0
    eta: NonNegativeFloat
    # The terms that lean on the network's own points fade in from this share of the run, over a fifth of it.
    # At -0.2 they count in full from the start.
    ramp_from: float = Field(0.05, ge=-0.2, le=1)
    distance: NonNegativeFloat = 0.0
    consistency: NonNegativeFloat = 0.0
    quality: NonNegativeFloat = 0.2
    # In the confidence term: what a covered point counts, and one from a set that does not say what is covered.
    covered: NonNegativeFloat = 1.0
    unmarked: NonNegativeFloat = 1.0
    # Confidence is trained towards one half at an error of this share of the crop's side.
    half_confidence_error: PositiveFloat = 0.035
    # What an iris counts, beside any other point.
    irises: NonNegativeFloat = 1.0
    mesh: NonNegativeFloat = 0.4
    blendshapes: NonNegativeFloat = 6.0
    gaze: NonNegativeFloat = 0.6
    appearance: NonNegativeFloat = 0.03


class _Recipe(Settings):
    name: str = Field(pattern=NAME_PATTERN)
    terms: str
    # A shipped name or a model file to fine-tune. With none, training starts from random weights.
    start_from: str | None = None
    # `start_from` is the checkpoint of a run on the same sources: keep its label offsets and mined negatives.
    carry_over: bool = False
    data: Data
    schedule: Schedule


class LandmarkRecipe(_Recipe):
    kind: Literal["landmarks"]
    network: MMDNConfig
    # A ResNet-18 in timm's layout for the way down: a safetensors file, or a Hugging Face name, which is downloaded.
    pretrained_trunk: str | None = None
    # Only the head that gives the confidence and the face score learns, so the points stay as `start_from` has them.
    quality_only: bool = False
    crop_scale: PositiveFloat = 1.25
    batch: Batch
    augmentation: Augmentation = Augmentation()
    loss: Loss
    thresholds: Thresholds = Thresholds()


class DetectorRecipe(_Recipe):
    kind: Literal["detector"]
    network: DetectorConfig
    batch: PositiveInt
    # This share of the tiles are real scenes. The others are collages.
    scene_share: Share = 0.45
    # This share of the tiles show the detector's own false alarms, mined at each checkpoint.
    mined_share: Share = 0.0
    # This share of the faces are turned any way up, and their roll counts this much.
    any_roll: Share = 0.45
    roll_weight: NonNegativeFloat = 1.0
    # This share of the pasted faces come from `data.unlabelled`.
    unlabelled_share: Share = 0.65
    # What the place and roll of such a face, or of a box, count, beside their usual part.
    rough_weight: Share = 1.0
    tile_size: PositiveInt = Field(multiple_of=32)
    smallest_face: PositiveFloat
    largest_face: PositiveFloat
    thresholds: DetectorThresholds = DetectorThresholds()


Recipe = LandmarkRecipe | DetectorRecipe
_RECIPE: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="kind")])


def _read_fields(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's settings, laid over those of the file or files that it `extends`. A checkpoint holds its run's."""
    if not path.is_file() and Path(f"{path}.toml").is_file():
        path = Path(f"{path}.toml")
    if path.suffix == ".safetensors" and path.is_file():
        if "recipe" not in (metadata := read_tensors(path)[1]):
            raise InputError(f"{path} is a model, and holds no recipe. A run's checkpoint does.")
        return json.loads(metadata["recipe"])
    if path.resolve() in extended_by:
        raise InputError(f"The recipe {path} extends itself.")
    try:
        own = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"Cannot read the recipe {path}: {error}") from error
    schema = own["data"].get("landmark_schema") if isinstance(own.get("data"), dict) else None
    if isinstance(schema, str) and (path.parent / schema).is_file():
        own["data"]["landmark_schema"] = str((path.parent / schema).resolve())
    fields, parents = dict[str, Any](), own.pop("extends", [])
    for parent in parents if isinstance(parents, list) else [parents]:
        _merge(fields, _read_fields(path.parent / str(parent), (*extended_by, path.resolve())))
    _merge(fields, own)
    return fields


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe, then apply overrides: `schedule.steps=100`, or a file of them."""
    fields = _read_fields(path)
    for override in overrides:
        _merge(fields, _parse_override(override) if "=" in override else _read_fields(Path(override)))
    try:
        return _RECIPE.validate_python(fields)
    except ValidationError as error:
        faults = [f"  {'.'.join(map(str, fault['loc'][1:])) or 'kind'}: {fault['msg']}" for fault in error.errors()]
        raise InputError("\n".join([f"The recipe {path} is not valid:", *faults])) from error


def _parse_override(override: str) -> dict[str, Any]:
    key, _, value = override.partition("=")
    # The shell has usually eaten the quotes around a word.
    for line in (override, f"{key}='{value}'"):
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    raise InputError(f"Cannot read the override {override!r}. Write it as in schedule.steps=100.")


def _merge(fields: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(fields.get(key), dict):
            _merge(fields[key], value)
        else:
            fields[key] = value
