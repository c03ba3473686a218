"""The network's fusion of every sensor's sighting of one person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sencap.body.model import Body
from sencap.estimate.sighting import Estimator, Sighting


@dataclass(frozen=True)
class FusedPose:
    """Over T frames, in the human-centric frame."""

    rotations: np.ndarray  # (T, 24, 3, 3), each relative to its parent; the root's is the identity
    betas: np.ndarray  # (10,)
    joints: np.ndarray  # (T, 24, 3)
    errors: np.ndarray  # (T, 24), expected


def fuse(
    estimator: Estimator, body: Body, times: np.ndarray, sightings: Sequence[tuple[np.ndarray, Sighting]]
) -> FusedPose:
    """Fuse one sighting from each sensor, given with the indices in `times` that it has been resampled to."""
    size = len(times), len(sightings)
    frames = {
        "tokens": np.zeros((*size, sightings[0][1].tokens.shape[1]), np.float32),
        "human": np.zeros((*size, 24, 3), np.float32),
        "spread": np.ones((*size, 24, 3), np.float32),
        "present": np.zeros(size, np.float32),
    }
    for slot, (at, sighting) in enumerate(sightings):
        for name, values in zip(frames, (sighting.tokens, sighting.human, sighting.errors, np.ones(1)), strict=True):
            frames[name][at, slot] = values
    is_lidar = np.array([[sighting.by_lidar for _, sighting in sightings]])
    found = estimator.weights.fusion.sequence(frames, {"is_lidar": is_lidar}, times, estimator.lookahead)
    rotations, betas = found["rotations"].astype(float), found["betas"][frames["present"].any(1)].mean(0).astype(float)
    rotations[:, [0, 10, 11, 22, 23]] = np.eye(3)  # toes and hands are at rest in all training motion
    if "joints" in found:
        return FusedPose(rotations, betas, found["joints"].astype(float), found["errors"].astype(float))
    errors = np.linalg.norm(frames["spread"], axis=-1).min(1).clip(0.02, 0.5)
    return FusedPose(rotations, betas, body.posture(rotations, np.zeros((len(times), 3)), betas).joints, errors)
