"""The optimisers and the learning rate of each step."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from mmdn_rt.train.precision import WithoutBf16, has_bf16
from mmdn_rt.train.recipe import Schedule


def learning_rate(schedule: Schedule, step: int) -> float:
    rate = schedule.learning_rate * min(1.0, (step + 1) / (schedule.warmup_steps + 1))
    if schedule.staircase:
        return rate / math.prod(divisor for start, divisor in schedule.staircase if step >= start)
    return rate * (1 - (1 - schedule.final_share) * step / schedule.steps)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel if kernel.ndim == 2 else kernel.permute(0, 2, 3, 1).flatten(1)


class Optimizers:
    """AdamW, with Muon for the inner convolutions if the schedule asks. The network must be channels-last."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
        inner = [layer.weight for layer in convolutions[1:] if layer.bias is None and schedule.optimizer == "muon"]
        if schedule.muon_for_heads:
            heads = [module for name, module in network.named_modules() if name.endswith(("quality", ".layers"))]
            inner += [
                layer.weight for head in heads for layer in [*head.children()][:-1] if isinstance(layer, nn.Linear)
            ]
        rest = [weight for weight in network.parameters() if not any(weight is kernel for kernel in inner)]
        groups = [
            {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": schedule.weight_decay},
            {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self.schedule, self._has_bf16 = schedule, has_bf16(rest[0].device)
        self.all: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        # torch's Muon takes only matrices, so it is given views that share the kernels' memory.
        self._views = [(kernel, _as_matrix(kernel.detach())) for kernel in inner]
        if inner:
            matrices = [matrix for _, matrix in self._views]
            self.all.append(
                torch.optim.Muon(matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw")
            )

    def step(self, step: int) -> None:
        for kernel, matrix in self._views:
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for optimizer in self.all:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(self.schedule, step)
            with nullcontext() if self._has_bf16 else WithoutBf16():
                optimizer.step()
