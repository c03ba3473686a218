"""A training run: a time budget, simulation in the background, validation, checkpoints and export."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from sencap.body.model import open_body
from sencap.errors import InputError
from sencap.learn.detector import DetectorTask
from sencap.learn.export import import_weights
from sencap.learn.pose import PoseTask
from sencap.learn.recipe import Recipe
from sencap.learn.trainer import Errors, Task, Trainer
from sencap.simulate.library import Library, hold_out, load_clips

CHECKPOINT_SECONDS = 180
MOST_WORKERS = 8  # more would make a batch larger than helps


class Steps(Dataset):
    """Item n is a batch for each worker at step n, and the processor seconds that simulating them took."""

    def __init__(self, task: Task, library: Library | None, workers: int, seed: int) -> None:
        self.task, self.library, self.workers, self.seed = task, library, workers, seed

    def __getitem__(self, step: int) -> tuple[list[Any], float]:
        start, rng = time.thread_time(), np.random.default_rng([self.seed, step, 1])
        plans = [np.random.default_rng([self.seed, step, 2]) for _ in range(self.workers)]
        return [self.task.batch(self.library, rng, plan) for plan in plans], time.thread_time() - start


def train(
    recipe: Recipe,
    out: Path,
    *,
    minutes: float,
    motions: Path | None = None,
    detector: bool = False,
    weights: Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Train the pose network, or the `detector`, until the run in `out` has had `minutes` in all.

    A new run starts from `weights` if they are given. Returns the last line of the run's log.
    """
    if device not in (None, "cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise InputError(f"device {device!r} is not available; use cpu, or cuda with a GPU and PyTorch's CUDA build")
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    cores = torch.get_num_threads()
    workers = workers or min(cores, MOST_WORKERS)
    library, held_out = (
        Library(clips) if clips else None for clips in hold_out(load_clips(motions) if motions else [])
    )
    torch.manual_seed(seed)
    task: Task = DetectorTask(open_body()) if detector else PoseTask(recipe, open_body())
    trainer, name = Trainer(task, recipe, place), "detector" if detector else "pose"
    checkpoint, log = out / f"{name}.pt", out / f"{name}.jsonl"
    if checkpoint.exists():
        trainer.resume(checkpoint)
    elif (out / task.files[0]).exists():
        raise InputError(
            f"{out}: holds weights but no checkpoint; give a new folder, and --weights to start from these"
        )
    elif weights is not None:
        import_weights(task.network, [weights / file for file in task.files])
    if trainer.seconds >= 60 * minutes:
        raise InputError(f"{out}: this run has had {trainer.seconds / 60:.1f} minutes; give more --minutes to go on")
    out.mkdir(parents=True, exist_ok=True)
    validation = task.validation(held_out, np.random.default_rng(0))

    def record(recent: list[Errors]) -> dict[str, Any]:
        trainer.save(checkpoint)
        task.export(out)
        line = {
            "steps": trainer.steps,
            "minutes": round(trainer.seconds / 60, 2),
            "simulation_share": round(trainer.simulating / trainer.seconds, 3),
            "training": _mean(recent),
            "validation": _mean([trainer.validate(batch) for batch in validation]),
        }
        with log.open("a") as file:
            print(json.dumps(line), file=file)
        return line

    loaders = max(1, cores // 3 if place.type == "cpu" else cores - 1)
    steps = DataLoader(
        Steps(task, library, workers, seed), None, sampler=range(trainer.steps, 10**9), num_workers=loaders
    )
    bar = tqdm(total=round(60 * minutes), initial=round(trainer.seconds), unit="s", desc="Training", disable=None)
    with threadpool_limits(1), ThreadPoolExecutor(workers, initializer=_one_core) as pool, bar:
        start, saved, recent = time.perf_counter() - trainer.seconds, trainer.seconds, []
        for batches, simulating in steps:
            recent += trainer.step(pool, batches, trainer.seconds / (60 * minutes))
            trainer.seconds, trainer.simulating = time.perf_counter() - start, trainer.simulating + simulating / workers
            bar.set_postfix(_mean(recent[-50:]), refresh=False)
            bar.update(round(min(trainer.seconds, 60 * minutes)) - bar.n)
            if trainer.seconds >= 60 * minutes:
                break
            if trainer.seconds >= saved + CHECKPOINT_SECONDS:
                record(recent)
                saved, recent = trainer.seconds, []
        line = record(recent)
    torch.set_num_threads(cores)
    return line


def _mean(errors: Sequence[Errors]) -> Errors:
    names = dict.fromkeys(name for each in errors for name in each)
    return {name: round(float(np.mean([each[name] for each in errors if name in each])), 4) for name in names}


def _one_core() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
