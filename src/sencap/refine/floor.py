"""The floor, from a LiDAR's scans or from the people who stand on it, and what it says of their bodies."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sencap.body.skeleton import FLESH
from sencap.refine.rows import Rows, softened
from sencap.track.bank import Bank

STANDING = 1.35  # metres from the ankles to the neck
GIVE, SINKING = 0.012, 0.006  # metres that a joint may be nearer the floor than its flesh is thick, and then the error


def find_floor(bank: Bank, joints: Sequence[np.ndarray]) -> tuple[np.ndarray, Literal["scan", "feet"]] | None:
    """The plane (4,) in the first scans that show it, or else under people's joints, each (T, 24, 3)."""
    for placement in bank.placements.values():
        if placement.floor is not None:
            normal = placement.rotations[0, :, 2]
            return np.append(normal, -placement.floor - normal @ placement.positions[0]), "scan"
    if not joints:
        return None
    up = np.array([0, 0, 1.0])
    return floor_from_feet(joints, upright(joints, up) if bank.placements[0].lens else up), "feet"


def upright(joints: Sequence[np.ndarray], up: np.ndarray) -> np.ndarray:
    """A tilted sensor's `up` (3,), put right by those people who stand, if any do."""
    spines = np.concatenate([each[:, 12] - each[:, [7, 8]].mean(1) for each in joints]) / STANDING
    return 0.03 * up + (spines * (spines @ up).clip(0, 1)[:, None] ** 6).mean(0)


def floor_rows(joints: np.ndarray, floor: np.ndarray) -> Rows:
    """Push `joints` (T, 24, 3) out of the floor, but let go within a few centimetres: the ground may not be flat."""
    heights = joints @ floor[:3] + floor[3] - FLESH + GIVE
    weights = (heights < 0) * (softened(heights**2, 0.04) / SINKING) ** 2
    return Rows.of(np.arange(len(joints))[:, None], np.arange(24), floor[:3], heights, weights)


def floor_from_feet(joints: Sequence[np.ndarray], up: np.ndarray) -> np.ndarray:
    """The plane (4,) under people's joints, each (T, 24, 3), given roughly which way is `up`."""
    everyone = np.concatenate(joints)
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
