"""The training loop, for either kind of network."""

import copy
import os
from contextlib import nullcontext
from pathlib import Path

import torch
from lightning_fabric import Fabric
from torch import Tensor

from mmdn_rt.core.cpu import keep_freed_memory, usable_cores
from mmdn_rt.core.errors import InputError, MmdnError
from mmdn_rt.models.card import LandmarkCard
from mmdn_rt.network.storage import save_network
from mmdn_rt.train.checkpoint import Checkpoint
from mmdn_rt.train.gradients import gradients_for
from mmdn_rt.train.journal import Journal
from mmdn_rt.train.loading import Loader
from mmdn_rt.train.mesh_fitting import with_fitted_mesh
from mmdn_rt.train.optimizers import Optimizers
from mmdn_rt.train.recipe import Recipe
from mmdn_rt.train.sheets import sheet
from mmdn_rt.train.tasks import load_corpus, make_task
from mmdn_rt.train.validation import check_accepted

CHECK_EVERY = 20
SAMPLE_PICTURES = 12


def _launch() -> Fabric:
    """One device; or under torchrun, one of its processes."""
    processes, local = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    fabric = Fabric(
        accelerator=accelerator,
        strategy="ddp" if processes > 1 else "auto",
        devices=local,
        num_nodes=processes // local,
    )
    fabric.launch()
    return fabric


def train(recipe: Recipe, data: Path, out: Path, workers: int | None = None) -> Path:
    """Train, or resume the run in `out`. Returns the model file, which each checkpoint rewrites."""
    keep_freed_memory(megabytes=1024)
    torch.set_flush_denormal(True)  # a sharp attention map is full of them, and a CPU crawls on each
    fabric, schedule, model_path = _launch(), recipe.schedule, out / f"{recipe.name}.safetensors"
    checkpoint_path = out / "checkpoint.safetensors"
    if model_path.exists() and not checkpoint_path.exists():
        raise InputError(
            f"{model_path} would be overwritten, and has no checkpoint to resume from. Choose another --out."
        )
    with fabric.rank_zero_first(local=True):
        corpus = load_corpus(recipe, data, out / "cache")
    if corpus.asymmetric_points:
        raise InputError(
            f"The points {corpus.asymmetric_points} do not land on their partners in a mirror. Check the schema's "
            "mirror_pairs, and look at the labels with `mmdn-rt preview`."
        )
    torch.manual_seed(schedule.seed)
    torch.backends.cudnn.benchmark = schedule.cuda_graph
    task = make_task(recipe, corpus)
    network = task.network.to(fabric.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    learner = task.loss.to(fabric.device)  # it holds the network, and may have weights of its own
    average, optimizers = copy.deepcopy(network).eval(), Optimizers(learner, schedule)
    checkpoint = Checkpoint(checkpoint_path, recipe, corpus.fingerprints, task.card, average, learner, optimizers.all)
    done, mined = checkpoint.restore()
    if (first := fabric.broadcast(done)) != done:
        raise InputError(f"The first machine is at step {first}, this one at {done}. They must all see the same --out.")
    gradients = gradients_for(fabric, learner, network, schedule)
    if workers is None:
        workers = 1 if fabric.device.type == "cpu" else min(max(usable_cores() // torch.cuda.device_count() - 1, 1), 12)
    loader = Loader(task.make_batch, schedule, fabric.global_rank, workers)
    means, values = ([t for t in both.state_dict().values() if t.is_floating_point()] for both in (average, network))
    norms = torch.zeros((), device=fabric.device)

    def take_step(step: int, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        terms, norm = gradients(batch, step / schedule.steps)
        # Reading it makes a GPU wait, so it is looked at only now and then, and before anything is saved.
        norms.add_(norm)
        if (step % CHECK_EVERY == 0 or step + 1 == steps.stop) and not norms.isfinite():
            raise MmdnError(f"The gradient is not finite at step {step}. Lower schedule.learning_rate.")
        optimizers.step(step)
        # Early on the average is short, so that it soon forgets the random start.
        torch._foreach_lerp_(means, values, 1 / min(step // 8 + 1, schedule.averaged_steps))
        return terms

    with Journal(out, recipe.name, done, schedule.steps) if fabric.is_global_zero else nullcontext() as journal:
        if journal is not None and done:  # the run may have been killed between a checkpoint and its model
            save_network(model_path, average, task.card)
        while done < schedule.steps:
            steps = range(
                done, min((done // schedule.checkpoint_every + 1) * schedule.checkpoint_every, schedule.steps)
            )
            for step, batch, waited in loader.batches(steps, mined):
                terms = take_step(step, batch)
                if journal is not None:
                    journal.step(step + 1, terms, waited)
            done = steps.stop
            if journal is not None:
                torch.backends.cudnn.benchmark = False  # these batches differ in size, and each is run once
                mined = task.mine(average, done, mined)
                checkpoint.save(done, mined)
                save_network(model_path, average, task.card)
                with torch.no_grad():
                    journal.checkpoint(done, task.validate(average), sheet(task, SAMPLE_PICTURES, average))
            mined = fabric.broadcast(mined)
    if isinstance(task.card, LandmarkCard):
        if fabric.is_global_zero:
            save_network(model_path, average, with_fitted_mesh(average, task.card, corpus))
        check_accepted(
            average, task.card, corpus.validation_faces or [entry.face for entry in corpus.faces], model_path
        )
    return model_path
