"""Random windows of recorded takes, to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from sencap.datasets.take import Take
from sencap.simulate.library import hold_out
from sencap.simulate.meshes import OTHER

REACH = 0.3  # metres from every joint, past which a point is not on the body


@dataclass(frozen=True)
class Recorded:
    """Each dataset is drawn from equally often, and within it each frame."""

    datasets: Sequence[Sequence[Take]]
    held_out: Sequence[Sequence[Take]]
    share: float  # of the people in a batch; the rest are simulated

    @classmethod
    def split(cls, datasets: Sequence[Sequence[Take]], share: float) -> "Recorded":
        """Set some training sequences aside for validation, so that training never reads a test split."""
        training, held_out = zip(*map(hold_out, datasets), strict=True)
        return cls(training, [takes for takes in held_out if takes], share)

    def validation(self) -> "Recorded | None":
        return replace(self, datasets=self.held_out) if self.held_out else None

    @cached_property
    def _ends(self) -> list[np.ndarray]:
        return [np.cumsum([len(take.poses) for take in takes]) for takes in self.datasets]

    def draw(self, rng: np.random.Generator, frames: int, lidars: int, cameras: int) -> Take:
        """A window with up to so many of its take's sensors. If only cameras are wanted and it has none, a LiDAR."""
        ends = self._ends[dataset := int(rng.integers(len(self.datasets)))]
        take = self.datasets[dataset][np.searchsorted(ends, rng.integers(ends[-1]), "right")]
        numbers = rng.permutation(list(take.cameras))[:cameras].tolist()
        views = rng.permutation(len(take.lidars))[: max(lidars, not numbers)]
        take = replace(take, lidars=[take.lidars[n] for n in views], cameras={n: take.cameras[n] for n in numbers})
        return take.window(int(rng.integers(max(len(take.poses) - frames, 0) + 1)), frames)


def nearest_parts(cloud: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """The joint (N,) that each recorded point belongs to, going by the labelled skeleton."""
    apart = cdist(cloud, joints)
    return np.where(apart.min(1) < REACH, apart.argmin(1), OTHER)
