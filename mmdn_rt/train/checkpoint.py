"""The state of a run, in one safetensors file, so that it resumes exactly where it was."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array
from mmdn_rt.models.card import Card, read_card
from mmdn_rt.network.storage import read_tensors, write_tensors
from mmdn_rt.train.mining import NO_NEGATIVES
from mmdn_rt.train.recipe import Recipe

# These change how a run proceeds, not what it learns, so a resumed run may change them.
_FREE_SETTINGS: dict[str, Any] = {"thresholds": True, "schedule": {"compile", "cuda_graph", "checkpoint_every"}}


def _by_owner(tensors: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    by_owner: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        owner, _, name = key.rpartition("/")
        by_owner[owner][name] = tensor
    return by_owner


def _sources(recipe: Recipe) -> object:
    """What the numbering of label offsets and of mined pictures depends on."""
    return (
        [(source.path, source.defines_points) for source in recipe.data.faces],
        recipe.data.no_face,
        recipe.data.scenes,
    )


@dataclass(frozen=True)
class Checkpoint:
    """It holds the averaged weights and the card as a model file does, so it can be exported as one."""

    path: Path
    recipe: Recipe
    fingerprints: tuple[str, ...]  # of the data: the first is saved, and any is taken on resuming
    card: Card
    average: nn.Module
    learner: nn.Module
    optimizers: list[torch.optim.Optimizer]

    def save(self, step: int, mined: Array) -> None:
        tensors = self.average.state_dict()
        for owner, module in self.learner.named_children():
            tensors |= module.state_dict(prefix=f"{owner}/")
        tensors["mining/negatives"] = torch.from_numpy(mined)
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in state.items()}
        run = {"step": str(step), "recipe": self.recipe.model_dump_json(), "data": self.fingerprints[0]}
        write_tensors(self.path, tensors, self.card.to_metadata() | run)

    def restore(self) -> tuple[int, Array]:
        """Load the saved state, if there is one, and return the number of steps done and the mined negatives."""
        if not self.path.exists():
            return 0, self._carry_over() if self.recipe.carry_over else NO_NEGATIVES
        tensors, metadata = read_tensors(self.path)
        card = read_card(metadata, self.path, type(self.card))
        self._check_recipe(metadata["recipe"])
        self._check_data(metadata.get("data"), card)
        by_owner = _by_owner(tensors)
        self.average.load_state_dict(by_owner[""])
        for owner, module in self.learner.named_children():
            module.load_state_dict(by_owner[owner])
        for number, optimizer in enumerate(self.optimizers):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            state = {
                # Fused optimisers pair a weight with its state by memory order, which the file does not keep.
                index: {name: torch.empty_like(weight).copy_(t) if t.ndim else t for name, t in saved.items()}
                for index, weight in enumerate(weights)
                if (saved := by_owner[f"optimizer{number}/{index}"])
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return int(metadata["step"]), tensors["mining/negatives"].numpy()

    def _carry_over(self) -> Array:
        """Load what an earlier run learnt of the data, and return its mined negatives."""
        path = Path(self.recipe.start_from or "")
        tensors, metadata = read_tensors(path) if path.is_file() else ({}, {})
        if "recipe" not in metadata or _sources(self._recipe_in(metadata["recipe"])) != _sources(self.recipe):
            raise InputError("With carry_over, start_from must be the checkpoint of a run on the same sources.")
        for owner, module in self.learner.named_children():
            if owner != "network":
                module.load_state_dict(_by_owner(tensors)[owner])
        return tensors["mining/negatives"].numpy()

    def _recipe_in(self, saved: str) -> Recipe:
        return type(self.recipe).model_validate_json(saved)

    def _check_data(self, fingerprint: str | None, card: Card) -> None:
        """A version 1 checkpoint has no fingerprint, but its mean shape follows from its labels."""
        if fingerprint is not None:
            is_same = fingerprint in self.fingerprints
        else:
            is_same = np.allclose(getattr(card, "mean_shape", 0), getattr(self.card, "mean_shape", 0), 0, 2e-5)
        if not is_same:
            raise InputError(
                f"{self.path.parent} holds a run on other labels or pictures. Choose another --out. "
                f"To go on from its weights, add --set start_from={self.path}."
            )

    def _check_recipe(self, saved: str) -> None:
        before = self._recipe_in(saved).model_dump(exclude=_FREE_SETTINGS)
        if changed := [
            key for key, value in self.recipe.model_dump(exclude=_FREE_SETTINGS).items() if before[key] != value
        ]:
            raise InputError(
                f"{self.path.parent} holds a run of another recipe (it differs in: {', '.join(changed)}). "
                f"Choose another --out, or resume it by giving {self.path} as the recipe."
            )
