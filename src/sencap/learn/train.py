"""Training to a time budget, with checkpoints."""

import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

from sencap.body.model import open_body
from sencap.errors import InputError
from sencap.learn import losses
from sencap.learn.batches import Batch, Simulator, Steps
from sencap.learn.network import Network
from sencap.learn.recipe import Recipe
from sencap.learn.soap import Soap
from sencap.simulate.library import Library, hold_out, load_clips

CHECKPOINT_SECONDS = 180
WARM_UP_STEPS = 60


class Trainer:
    """A network and its optimiser. Each worker thread simulates its own batch and takes its gradient.

    The operations are too small for PyTorch to spread over cores well, so each worker runs on one core.
    """

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.network = Network(recipe.network).to(device)
        self.parameters = list(self.network.parameters())
        self.optimiser = [Soap.start(parameter) for parameter in self.parameters]
        self.steps, self.seconds, self.simulating, self.typical_norm = 0, 0.0, 0.0, float("inf")
        cpu = device.type == "cpu"
        self.bfloat16 = torch.cpu._is_avx512_bf16_supported() if cpu else torch.cuda.is_bf16_supported()

    def step(self, pool: ThreadPoolExecutor, batches: list[Batch], progress: float) -> dict[str, float]:
        """One update, `progress` of the way through the run; returns the errors on its batches."""
        training = self.recipe.training
        rate = training.learning_rate * min((self.steps + 1) / WARM_UP_STEPS, 1, (1 - progress) / 0.8)
        shares, errors = zip(*pool.map(self._gradients, batches), strict=True)
        gradients = shares[0]
        for share in shares[1:]:
            torch._foreach_add_(gradients, share)
        norm = float(torch.nn.utils.get_total_norm(gradients))
        if not np.isfinite(norm):
            print("nan", self.steps, flush=True)
        else:
            clipped = min(norm, 1.5 * self.typical_norm)
            self.typical_norm = clipped + 0.95 * (min(self.typical_norm, 100 * norm) - clipped) * (self.steps > 0)

            def update(index: int) -> None:
                gradient = gradients[index] * (clipped / norm)
                self.optimiser[index].step(self.parameters[index], gradient, rate, training.weight_decay)

            list(pool.map(update, range(len(self.parameters))))
        self.steps += 1
        return {name: float(error) for share in errors for name, error in share.items()}

    def _gradients(self, batch: Batch) -> tuple[list[Tensor], dict[str, Tensor]]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            loss, errors = losses.run(self.network, batch.to(self.device), self.recipe.loss)
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return [gradient.contiguous() for gradient in gradients], errors

    @torch.no_grad()
    def validate(self, batch: Batch) -> dict[str, float]:
        return {name: float(error) for name, error in losses.run(self.network, batch.to(self.device), self.recipe.loss)[1].items()}

    def save(self, path: Path) -> None:
        state = {
            "recipe": asdict(self.recipe),
            "network": self.network.state_dict(),
            "optimiser": [vars(soap) for soap in self.optimiser],
            "counters": [self.steps, self.seconds, self.simulating, self.typical_norm],
        }
        torch.save(state, path.with_suffix(".tmp"))
        path.with_suffix(".tmp").replace(path)

    def resume(self, path: Path) -> None:
        state = torch.load(path, self.device, weights_only=True)
        if state["recipe"]["network"] != asdict(self.recipe.network):
            raise InputError(f"{path}: this run has another network than the recipe; give its recipe, or a new folder")
        self.network.load_state_dict(state["network"])
        self.optimiser = [Soap(**soap) for soap in state["optimiser"]]
        self.steps, self.seconds, self.simulating, self.typical_norm = state["counters"]


def train(recipe: Recipe, motions: Path | None, out: Path, minutes: float, workers: int = 2, seed: int = 0) -> None:
    training, held_out = hold_out(load_clips(motions))
    device, body = torch.device("cpu"), open_body()
    trainer = Trainer(recipe, device)
    checkpoint = out / "checkpoint.pt"
    out.mkdir(parents=True, exist_ok=True)
    if checkpoint.exists():
        trainer.resume(checkpoint)
    validator = Simulator(recipe, body, Library(held_out))
    validation = validator.batch(np.random.default_rng(0), recipe.training.rigs * 3, 16, generated=0)
    budget, saved, recent = 60 * minutes, trainer.seconds - CHECKPOINT_SECONDS + 60, []
    steps = torch.utils.data.DataLoader(Steps(Simulator(recipe, body, Library(training)), workers, seed), None, sampler=range(trainer.steps, 10**9), num_workers=1)
    with threadpool_limits(1), ThreadPoolExecutor(workers, initializer=_one_core) as pool:
        start = time.perf_counter() - trainer.seconds
        for batches, simulating in steps:
            if trainer.seconds >= budget:
                break
            recent.append(trainer.step(pool, batches, trainer.seconds / budget))
            trainer.seconds = time.perf_counter() - start
            trainer.simulating += simulating / workers
            if trainer.seconds >= min(saved + CHECKPOINT_SECONDS, budget):
                trainer.save(checkpoint)
                v = trainer.validate(validation)
                print(trainer.steps, round(trainer.seconds), round(trainer.simulating / trainer.seconds, 2), {k: (round(1000*np.nanmean([r[k] for r in recent if k in r])), round(1000*x, 1)) for k, x in v.items()}, flush=True)
                saved, recent = trainer.seconds, []


def _one_core() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
