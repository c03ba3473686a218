"""How a body is expected to move from frame to frame: smoothly, and not at all where it rests on the floor."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from sencap.body.skeleton import FLESH
from sencap.refine.banded import difference_bands
from sencap.sensors.timeline import LONGEST_BRIDGE

CALM = 1.5  # metres a second squared that a joint may accelerate by even when it seems still
RESTING_HEIGHT, RESTING_SPEED = 0.06, 0.21  # above the body's lowest part, and measured: more makes contact unlikely
SLIP = 0.03  # metres a second that a planted joint may still move by


def steadiness(
    times: np.ndarray, joints: np.ndarray, up: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A quadratic form (3, T, 72) that holds `joints` (T, 24, 3) as steady as their own motion suggests, and how surely
    each rests on the floor (T, 24).

    It takes three frames or more. `spread` (T, 3, 3) is the covariance of the body's place. Contact is judged from the
    measured motion, so nothing is planted on a treadmill, or in the frame of a sensor that moves.
    """
    steps = np.diff(times)
    step, joined = np.median(steps), (steps < 1.01 * LONGEST_BRIDGE)[:, None]
    span = max(1, round(0.1 / step))
    velocity = np.diff(uniform_filter1d(joints, span, axis=0, mode="nearest"), axis=0) / steps[:, None, None]
    speed = np.linalg.norm(uniform_filter1d(velocity, 3 * span, axis=0, mode="nearest"), axis=-1)
    surge = np.linalg.norm(np.diff(velocity, axis=0), axis=-1) / step
    surge = np.sqrt(uniform_filter1d(surge**2, 5 * span, axis=0, mode="nearest").clip(0))
    slack = CALM + 2 * np.minimum(0.5 * surge, 6 * maximum_filter1d(speed, 3 * span, axis=0)[1:])

    heights = joints @ up - FLESH
    heights -= heights.min(1, keepdims=True)
    doubt = np.linalg.inv(1.5 * spread[1:] + RESTING_SPEED**2 * np.eye(3))  # a camera's depth says little of speed
    unrest = ((velocity @ doubt) * velocity).sum(-1) + (np.maximum(heights[1:], heights[:-1]) / RESTING_HEIGHT) ** 2
    resting, slip = np.exp(-unrest), SLIP + 0.1 * np.sqrt(np.einsum("nii->n", spread[1:]))[:, None]
    holds = 1 / (0.15 + 30 * speed**2) ** 2 + resting / slip**2
    weights = holds * joined, (joined[1:] & joined[:-1]) / slack**2
    return difference_bands(times, *(np.repeat(w, 3, 1) for w in weights)), np.vstack([resting[:1], resting])
