"""What training needs to know of the pose network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sencap.body.model import Body
from sencap.datasets.origin import Origin
from sencap.datasets.recorded import Recorded
from sencap.learn import losses
from sencap.learn.batches import Batch, Simulator, Tensors
from sencap.learn.export import export_network
from sencap.learn.network import Network
from sencap.learn.recipe import Recipe
from sencap.simulate.library import Library


class PoseTask:
    name = "pose"
    files = ("lidar.onnx", "camera.onnx", "fusion.onnx")

    def __init__(
        self, recipe: Recipe, body: Body, recorded: Recorded | None = None, origin: Origin | None = None
    ) -> None:
        self.recipe, self.body, self.network = recipe, body, Network(recipe.network)
        self.recorded, self.origin = recorded, origin or Origin()

    def batch(self, library: Library | None, rng: np.random.Generator, plan: np.random.Generator) -> Batch:
        return Simulator(self.recipe, self.body, library, self.recorded).training_batch(rng, plan)

    def validation(self, library: Library | None, rng: np.random.Generator) -> list[Batch]:
        simulator = Simulator(self.recipe, self.body, library, self.recorded and self.recorded.validation())
        return [simulator.batch(rng, self.recipe.training.rigs, 16, generated=0) for _ in range(3)]

    def loss(self, batch: Batch, device: torch.device) -> tuple[Tensor, Tensors]:
        return losses.run(self.network, batch.to(device), self.recipe.loss)

    def export(self, folder: Path) -> None:
        export_network(self.network, folder, self.origin)
