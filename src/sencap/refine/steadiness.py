"""How a body is expected to move from frame to frame: smoothly, with planted feet, and as far as its steps carry it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from sencap.body.rotations import apply
from sencap.estimate.fusion import FusedPose
from sencap.refine.banded import difference_bands, times_bands
from sencap.refine.rows import softened
from sencap.sensors.timeline import LONGEST_BRIDGE

CALM = 1.5  # metres a second squared that a joint may accelerate by even when it seems still
T = dict(k=0.6, q=10.0, v=1.0, gate=0.25, floor=0.01, sp=3.0)


@dataclass(frozen=True)
class Steadiness:
    """A quadratic cost on the joints' positions."""

    bands: np.ndarray  # (3, T, 72), from `difference_bands`
    drift: np.ndarray  # (T, 72), the part of the gradient that does not depend on them

    def gradient(self, joints: np.ndarray) -> np.ndarray:
        return times_bands(self.bands, joints.reshape(-1, 72)) - self.drift


def steadiness(
    times: np.ndarray, joints: np.ndarray, roots: np.ndarray, spread: np.ndarray, motion: FusedPose
) -> Steadiness | None:
    """Hold each of `joints` (T, 24, 3) as steady as its motion suggests: firmly when still, loosely when lively.

    `roots` (T, 3, 3) turn the human-centric frame into theirs, and `spread` (T, 3, 3) is their place's covariance.
    """
    if len(times) < 3:
        return None
    steps = np.diff(times)
    step, joined = np.median(steps), (steps < 1.01 * LONGEST_BRIDGE)[:, None]
    span = max(1, round(0.1 / step))
    velocity = np.diff(uniform_filter1d(joints, span, axis=0, mode="nearest"), axis=0) / steps[:, None, None]
    speed = np.linalg.norm(uniform_filter1d(velocity, 3 * span, axis=0, mode="nearest"), axis=-1)
    surge = np.linalg.norm(np.diff(velocity, axis=0), axis=-1) / step
    surge = np.sqrt(uniform_filter1d(surge**2, 5 * span, axis=0, mode="nearest").clip(0))
    slack = CALM + 2 * np.minimum(0.5 * surge, 6 * maximum_filter1d(speed, 3 * span, axis=0)[1:])
    holds, drift = 1 / (0.15 + 30 * speed**2) ** 2, np.zeros(joints.shape)
    if True:
        wanted = np.zeros(velocity.shape)
        wanted[:, 0] = apply(roots[1:], motion.velocity[1:])
        play = T["floor"] + T["k"] * motion.speeds[1:, :24] * (1 + T["q"] * motion.speeds[1:, :24])
        play[:, 0] = T["floor"] + T["v"] * motion.speeds[1:, 24]
        # What was measured overrules it, as on a treadmill or from a moving sensor, but not a camera's guess of depth.
        doubt = np.linalg.inv(T["sp"] * spread[1:] + T["gate"] ** 2 * np.eye(3))
        surprise = (((velocity - wanted) @ doubt) * (velocity - wanted)).sum(-1) / (1 + (play / T["gate"]) ** 2)
        told = softened(surprise, 1) ** 2 / play**2 * joined
        pull = told[..., None] * wanted / steps[:, None, None]
        holds, drift = holds + told, -np.diff(pull, axis=0, prepend=0, append=0)
    weights = holds * joined, (joined[1:] & joined[:-1]) / slack**2
    return Steadiness(difference_bands(times, *(np.repeat(w, 3, 1) for w in weights)), drift.reshape(-1, 72))
