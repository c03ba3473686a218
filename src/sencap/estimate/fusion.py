"""The network's fusion of every sensor's sighting of one person."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from sencap.body.model import Body
from sencap.estimate.network import Memory, Weights
from sencap.estimate.sighting import Sighting

RECALLED = 64  # frames of a stream


@dataclass(frozen=True)
class FusedPose:
    """Over T frames, in the human-centric frame."""

    rotations: np.ndarray  # (T, 24, 3, 3), each relative to its parent; the root's is the identity
    betas: np.ndarray  # (T, 10)
    joints: np.ndarray  # (T, 24, 3)
    errors: np.ndarray  # (T, 24), expected


Views = Sequence[tuple[np.ndarray, Sighting]]  # one for each sensor, with the frames that it has been resampled to
Fusion = Callable[[np.ndarray, Views], FusedPose]  # over these times


def fuse(weights: Weights, body: Body, times: np.ndarray, sightings: Views, memory: Memory | None = None) -> FusedPose:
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
    found = weights.fusion.sequence(frames, {"is_lidar": is_lidar}, times, memory)
    found["rotations"][:, [0, 10, 11, 22, 23]] = np.eye(3)  # toes and hands are at rest in all training motion
    if "joints" not in found:
        found["joints"] = body.posture(found["rotations"], np.zeros((len(times), 3)), found["betas"].mean(0)).joints
        found["errors"] = np.linalg.norm(frames["spread"], axis=-1).min(1).clip(0.02, 0.5)
    return FusedPose(*(found[field.name].astype(float) for field in fields(FusedPose)))


class StreamFusion:
    """Fuses each frame of one person once, as it comes, and recalls its answer when the frame is asked for again."""

    def __init__(self, weights: Weights, body: Body) -> None:
        self.weights, self.body, self.memory = weights, body, Memory()
        self.known: deque[tuple[float, FusedPose]] = deque(maxlen=RECALLED)

    def __call__(self, times: np.ndarray, sightings: Views) -> FusedPose:
        for frame in np.flatnonzero(times > (self.known[-1][0] if self.known else -np.inf)):
            if now := [(np.zeros(1, int), seen.select(at == frame)) for at, seen in sightings if frame in at]:
                self.known.append((times[frame], fuse(self.weights, self.body, times[[frame]], now, self.memory)))
        nearest = np.abs(times[:, None] - [time for time, _ in self.known]).argmin(1)
        answers = [self.known[index][1] for index in nearest]
        return FusedPose(*(np.concatenate([getattr(each, f.name) for each in answers]) for f in fields(FusedPose)))
