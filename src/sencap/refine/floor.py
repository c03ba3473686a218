"""The floor, from the people who stand on it."""

from collections.abc import Sequence

import numpy as np

from sencap.body.skeleton import FLESH
from sencap.refine.rows import softened


def floor_from_feet(joints: Sequence[np.ndarray], up: np.ndarray | None) -> np.ndarray:
    """The plane (4,) under people's joints, each (T, 24, 3). Without a rough `up`, it is how they mostly stand."""
    everyone = np.concatenate(joints)
    if up is None:
        spines = everyone[:, 12] - everyone[:, [7, 8]].mean(1)
        up = (spines * np.square(spines).sum(1, keepdims=True) ** 2).sum(0)
    normal = up / np.linalg.norm(up)
    across = np.linalg.svd(normal[None])[2][1:]
    everyone = everyone - FLESH[:, None] * normal
    lowest = everyone[np.arange(len(everyone)), (everyone @ normal).argmin(1)]
    middle = lowest.mean(0)
    design, heights = np.column_stack([(lowest - middle) @ across.T, np.ones(len(lowest))]), (lowest - middle) @ normal
    plane = np.array([0, 0, np.percentile(heights, 40)])
    for scale in (0.1, 0.05, 0.03, 0.02):  # the slope follows the feet only as far as they spread
        weights = softened((design @ plane - heights) ** 2, scale) / len(heights)
        plane = np.linalg.solve(
            (design.T * weights) @ design + np.diag([0.04, 0.04, 1e-9]), design.T @ (weights * heights)
        )
    tilted = normal - plane[:2] @ across
    tilted /= np.linalg.norm(tilted)
    return np.append(tilted, -tilted @ (middle + plane[2] * normal))
