"""The network's fusion of every sensor's sighting of one person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sencap.body.model import Body
from sencap.estimate.sighting import Estimator, Sighting


@dataclass(frozen=True)
class Motion:
    """The step into each of T frames, in metres a second."""

    velocity: np.ndarray  # (T, 3), of the pelvis in the human-centric frame
    speeds: np.ndarray  # (T, 25), expected of each joint, and last of that velocity's error


@dataclass(frozen=True)
class FusedPose:
    """Over T frames, in the human-centric frame."""

    rotations: np.ndarray  # (T, 24, 3, 3), each relative to its parent; the root's is the identity
    betas: np.ndarray  # (10,)
    joints: np.ndarray  # (T, 24, 3)
    errors: np.ndarray  # (T, 24), expected
    motion: Motion | None = None  # the published design does not tell it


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
        joints, errors, velocity, speeds = (found[x].astype(float) for x in ("joints", "errors", "velocity", "speeds"))
        return FusedPose(rotations, betas, joints, errors, Motion(velocity, speeds))
    errors = np.linalg.norm(frames["spread"], axis=-1).min(1).clip(0.02, 0.5)
    return FusedPose(rotations, betas, body.posture(rotations, np.zeros((len(times), 3)), betas).joints, errors)
