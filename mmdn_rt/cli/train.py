"""`mmdn-rt train`, `label` and `preview`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdn_rt.core.errors import InputError

RecipePath = Annotated[Path, Argument(help="A recipe, such as train/fast.toml.")]
DataFolder = Annotated[Path, Option(help="The folder in which the recipe's paths start.")]
Overrides = Annotated[list[str] | None, Option("--set", help="A change such as schedule.steps=100, or a file of them.")]


def train(
    recipe: RecipePath,
    data: DataFolder,
    out: Annotated[Path, Option(help="The run's folder. If it holds a checkpoint, the run resumes.")],
    overrides: Overrides = None,
    workers: Annotated[
        int | None, Option(min=0, help="Processes that prepare batches: 1 on a CPU, more on a GPU.")
    ] = None,
) -> None:
    """Train a landmark network or a detector from a recipe."""
    from mmdn_rt.train import loop
    from mmdn_rt.train.recipe import load_recipe

    model = loop.train(load_recipe(recipe, overrides or ()), data, out, workers)
    print(f"Wrote {model}. To track with it, export it: mmdn-rt export {model} --out {out}")


def label(
    recipe: Annotated[Path, Argument(help="A labelling recipe, such as train/labels/open.toml.")],
    data: DataFolder,
    out: Annotated[Path, Option(help="The folder for the labelled sets. A run that was stopped resumes.")],
) -> None:
    """Label photographs with Google's Face Landmarker, for a model with a mesh, blendshapes and gaze."""
    from mmdn_rt.labelling.preparing import prepare
    from mmdn_rt.labelling.recipe import load_labelling_recipe

    prepare(load_labelling_recipe(recipe), data, out)
    print(f"Wrote the labelled sets in {out}.")


def preview(
    recipe: RecipePath,
    data: DataFolder,
    out: Annotated[Path, Option(help="The picture to write.")] = Path("preview.png"),
    overrides: Overrides = None,
    count: Annotated[int, Option(min=1, max=600, help="The number of samples.")] = 24,
) -> None:
    """Draw a recipe's labels and augmentations, so that a mistake shows before hours are spent."""
    from tempfile import TemporaryDirectory

    from mmdn_rt.core.images import write_image
    from mmdn_rt.train.recipe import load_recipe
    from mmdn_rt.train.sheets import sheet
    from mmdn_rt.train.tasks import load_corpus, make_task

    if out.suffix.lower() not in (".png", ".jpg"):
        raise InputError(f"--out {out} must end in .png or .jpg.")
    settings = load_recipe(recipe, overrides or ())
    with TemporaryDirectory() as workspace:
        corpus = load_corpus(settings, data, Path(workspace))
        write_image(out, sheet(make_task(settings, corpus), count))
    print(f"Wrote {out}: {len(corpus.faces)} faces to train on, {len(corpus.validation_faces)} held out.")
    if corpus.asymmetric_points:
        print(f"Check the schema's mirror_pairs: the points {corpus.asymmetric_points} do not land on their partners.")
