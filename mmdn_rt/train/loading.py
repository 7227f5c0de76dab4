"""Preparing batches beside the training step."""

import time
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mmdn_rt.errors import InputError
from mmdn_rt.geometry import Array

MakeBatch = Callable[[Generator], dict[str, Array]]


class _BatchOfStep(Dataset[dict[str, Array] | str]):
    """Each batch depends only on the seed, the process and the step, so there is no loader state to save."""

    def __init__(self, make_batch: MakeBatch, seed: int, rank: int) -> None:
        self.make_batch, self.seed, self.rank = make_batch, seed, rank

    def __getitem__(self, step: int) -> dict[str, Array] | str:
        try:
            return self.make_batch(np.random.default_rng([self.seed, self.rank, step]))
        except InputError as error:
            return str(error)  # raised here, torch would bury the message in the worker's traceback


def batches(
    make_batch: MakeBatch, steps: range, seed: int, rank: int, workers: int
) -> Iterator[tuple[dict[str, Tensor], float]]:
    """Each step's batch, and the seconds that it was waited for."""
    cv2.setNumThreads(0)  # its pool would fight torch's, and does not survive a fork
    loader = DataLoader(_BatchOfStep(make_batch, seed, rank), batch_size=None, sampler=steps, num_workers=workers)
    asked = time.perf_counter()
    for batch in loader:
        if isinstance(batch, str):
            raise InputError(batch)
        yield batch, time.perf_counter() - asked
        asked = time.perf_counter()
