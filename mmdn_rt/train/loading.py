"""Preparing batches beside the training step."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.geometry import Array
from mmdn_rt.train.recipe import Schedule

# From a source of randomness and the mined negatives to a batch.
MakeBatch = Callable[[Generator, Array], dict[str, Array]]
# A batch that is used again comes back after this many new ones, by when the optimiser's momentum has forgotten it.
REPEAT_GAP = 16


class _BatchOfStep(Dataset[dict[str, Array] | str]):
    """A batch's randomness depends only on the seed, the process and the step, so there is no loader state to save."""

    def __init__(self, make_batch: MakeBatch, seed: int, rank: int) -> None:
        self.make_batch, self.seed, self.rank = make_batch, seed, rank

    def __getitem__(self, order: tuple[int, Array]) -> dict[str, Array] | str:
        step, mined = order
        try:
            return self.make_batch(np.random.default_rng([self.seed, self.rank, step]), mined)
        except InputError as error:
            return str(error)  # raised here, torch would bury the message in the worker's traceback


def _end_with_parent(worker: int) -> None:
    """torch watches only the process that forked a worker, and a fork server outlives a killed run."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Loader:
    def __init__(self, make_batch: MakeBatch, schedule: Schedule, rank: int, workers: int) -> None:
        cv2.setNumThreads(0)  # its pool would fight torch's, and does not survive a fork
        self._orders: list[tuple[int, Array]] = []
        self._repeats = schedule.repeats
        # The workers live on between checkpoints, and with them their caches of decoded pictures.
        self._loader = DataLoader(
            _BatchOfStep(make_batch, schedule.seed, rank),
            None,
            sampler=self._orders,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=_end_with_parent,
            pin_memory=torch.cuda.is_available(),
        )

    def batches(self, steps: range, mined: Array) -> Iterator[tuple[int, dict[str, Tensor], float]]:
        """Each step, its batch, and the seconds that it was waited for."""
        numbers = [step // self._repeats + step % self._repeats * REPEAT_GAP for step in steps]
        last_use = dict(zip(numbers, steps, strict=True))
        self._orders[:] = [(number, mined) for number in last_use]
        asked, fresh, held = time.perf_counter(), iter(self._loader), dict[int, Any]()
        for step, number in zip(steps, numbers, strict=True):
            if isinstance(batch := held.pop(number) if number in held else next(fresh), str):
                raise InputError(batch)
            if step < last_use[number]:
                held[number] = batch
            yield step, batch, time.perf_counter() - asked
            asked = time.perf_counter()
