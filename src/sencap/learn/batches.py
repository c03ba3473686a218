"""Training batches, simulated as they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sencap.body.model import Body
from sencap.body.rotations import look_along
from sencap.estimate.inputs import boxes, camera_input, lidar_input
from sencap.learn.recipe import Recipe
from sencap.simulate.library import Library
from sencap.simulate.meshes import OTHER
from sencap.simulate.people import Actor, random_actor
from sencap.simulate.views import camera_view, lidar_view

RATES = (10, 10, 10, 10, 10, 10, 15, 20, 25, 30)
Arrays = dict[str, np.ndarray]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """Tensors whose first axes are (views or people, frames)."""

    lidars: Tensors  # points, cues, parts, joints, orientation, person, slot; empty if there are none
    cameras: Tensors  # keypoints, joints, orientation, person, slot; empty if there are none
    people: Tensors  # rotations, betas, joints in the human-centric frame, and `kept` (B, T, S) after sensor dropout
    chunk: int | None  # frames of lookahead, plus one

    def to(self, device: torch.device) -> "Batch":
        lidars, cameras, people = (
            {key: x.to(device) for key, x in group.items()} for group in (self.lidars, self.cameras, self.people)
        )
        return Batch(lidars, cameras, people, self.chunk)


class Simulator:
    def __init__(self, recipe: Recipe, body: Body, library: Library | None) -> None:
        self.recipe, self.body, self.library = recipe, body, library

    def training_batch(self, rng: np.random.Generator, plan: np.random.Generator) -> Batch:
        """`plan` draws the batch's size and layout. Workers that share it have equal work, so none waits long."""
        training = self.recipe.training
        frames, start = int(plan.choice(training.windows)), plan.integers(len(training.rigs))
        rigs = [training.rigs[(start + i) % len(training.rigs)] for i in range(max(1, training.frames // frames))]
        chunk = int(rng.choice([1, 1, 2, 4])) if rng.random() < training.causal else None
        batch = self.batch(rng, rigs, frames, training.generated, chunk, dropout=True)
        return _one_frame_at_a_time(batch) if rng.random() < training.single else batch

    def batch(
        self,
        rng: np.random.Generator,
        rigs: Sequence[Sequence[int]],
        frames: int,
        generated: float,
        chunk: int | None = None,
        dropout: bool = False,
    ) -> Batch:
        """One person for each rig of (LiDARs, cameras); a share of them, `generated`, have generated motion."""
        lidars, cameras, people, neighbour = [], [], [], None
        slots = max(sum(rig) for rig in rigs)
        for person, (lidar_count, camera_count) in enumerate(rigs):
            times = np.arange(frames) / RATES[rng.integers(len(RATES))]
            actor = random_actor(rng, self.body, self.library, times, generated)
            for slot in range(lidar_count + camera_count):
                place = {"person": np.array(person), "slot": np.array(slot)}
                if slot < lidar_count:
                    lidars.append(self._lidar(rng, actor, times, neighbour) | place)
                else:
                    cameras.append(self._camera(rng, actor, times) | place)
            kept = np.zeros((frames, slots))
            kept[:, : lidar_count + camera_count] = self._dropout(rng, lidar_count, camera_count) if dropout else 1
            joints = (actor.joints - actor.joints[:, :1]) @ actor.rotations[:, 0]
            betas = np.tile(actor.betas, (frames, 1))
            people.append({"rotations": actor.rotations, "betas": betas, "joints": joints, "kept": kept})
            neighbour = actor
        return Batch(_stack(lidars), _stack(cameras), _stack(people), chunk)

    def _lidar(self, rng: np.random.Generator, actor: Actor, times: np.ndarray, neighbour: Actor | None) -> Arrays:
        view = lidar_view(rng, actor, times, neighbour)
        shown = lidar_input(view.clouds, times, self.recipe.training.points, view.floors)
        return {
            "points": shown.points,
            "cues": shown.cues,
            "parts": np.array(
                [np.append(part, OTHER)[chosen] for part, chosen in zip(view.parts, shown.chosen, strict=True)]
            ),
            "joints": (view.path.points(actor.joints) - shown.centres[:, None]) @ shown.sensor_from_view,
            "orientation": (view.path.rotations @ shown.sensor_from_view).mT @ actor.rotations[:, 0],
        }

    def _camera(self, rng: np.random.Generator, actor: Actor, times: np.ndarray) -> Arrays:
        view = camera_view(rng, actor, times)
        sideways = np.array(view.camera.size) / 2 - boxes(view.keypoints)[0]
        world_from_view = view.path.rotations @ look_along(
            np.column_stack([np.full(len(times), view.camera.focal), sideways])
        )
        return {
            "keypoints": camera_input(view.keypoints, times),
            "joints": (actor.joints - actor.joints[:, :1]) @ world_from_view,
            "orientation": world_from_view.mT @ actor.rotations[:, 0],
        }

    def _dropout(self, rng: np.random.Generator, lidars: int, cameras: int) -> np.ndarray:
        """Which sensors reach fusion: single ones are dropped, or a whole modality, but never all."""
        kept = rng.random(lidars + cameras) >= self.recipe.training.sensor_dropout
        if rng.random() < self.recipe.training.modality_dropout:
            kept &= (np.arange(lidars + cameras) < lidars) == (rng.random() < 0.5)
        return kept if kept.any() else ~kept


def _stack(items: list[Arrays]) -> Tensors:
    stacked = {key: torch.from_numpy(np.stack([item[key] for item in items])) for key in (items[0] if items else ())}
    return {key: x.float() if x.is_floating_point() else x for key, x in stacked.items()}


def _one_frame_at_a_time(batch: Batch) -> Batch:
    """The same frames as separate people, with no past or future, as a single scan or photograph is."""
    frames = batch.people["kept"].shape[1]

    def cut(tensors: Tensors) -> Tensors:
        single = {key: x.flatten(0, 1).unsqueeze(1) for key, x in tensors.items() if x.dim() > 1}
        if "person" in tensors:
            single["person"] = (
                tensors["person"][:, None] * frames + torch.arange(frames).to(tensors["person"])
            ).flatten()
            single["slot"] = tensors["slot"].repeat_interleave(frames)
            single["cues" if "cues" in single else "keypoints"][..., 1:5] = 0  # the motion since the last frame
        return single

    return Batch(cut(batch.lidars), cut(batch.cameras), cut(batch.people), None)
