"""The distance of somebody whom a single camera sees, from their footsteps and the floor as well as their size."""

import numpy as np

from sencap.body.skeleton import FLESH
from sencap.refine.banded import eliminate, times_bands
from sencap.refine.floor import floor_from_feet
from sencap.refine.steadiness import steadiness

SIZE_ERROR = 0.05  # as a share of the distance; more than one frame's, because it lasts
HOVER = 0.03  # metres by which a resting joint may miss the floor
SHORTEST = 1.0  # seconds, in which there are footsteps to go by


def slide_along(times: np.ndarray, joints: np.ndarray, rays: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The shifts (T, 3) along `rays` (T, 3), from the camera to the body, that best put `joints` (T, 24, 3) right.

    Apparent size follows every error in the pose, so the fit, which believes it, lets the distance waver.
    """
    ranges = np.linalg.norm(rays, axis=1)
    lines, slides, trust = rays / ranges[:, None], np.zeros(len(times)), 1 / (SIZE_ERROR * ranges) ** 2
    spread, along = 0.01 * rays[:, :, None] * rays[:, None], np.tile(lines, 24)
    for _ in range(3 if np.ptp(times) > SHORTEST and len(times) > 2 else 0):
        moved = joints + (slides[:, None] * lines)[:, None]
        floor = floor_from_feet([moved], floor[:3])
        bands, resting = steadiness(times, moved, floor[:3], spread)
        heights, rise = moved @ floor[:3] + floor[3] - FLESH, lines @ floor[:3]
        resting = resting / resting.sum(1, keepdims=True).clip(1) / (HOVER**2 + 0.25 * heights**2)
        blocks = (bands * along**2).sum(-1)
        blocks[0] += trust + resting.sum(1) * rise**2
        gradient = (times_bands(bands, moved.reshape(-1, 72)) * along).sum(1)
        gradient += trust * slides + (resting * heights).sum(1) * rise
        slides -= eliminate(blocks[..., None, None], gradient[:, None, None])[:, 0, 0]
    return slides[:, None] * lines
