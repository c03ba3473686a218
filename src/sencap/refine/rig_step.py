"""One Gauss-Newton step of a sensor's pose, focal length and clock offset, against bodies that are held still.

A *change* (T, 8) holds, for each frame, a turn about the sensor, its shift, the log focal length and the offset.
"""

from dataclasses import replace

import numba
import numpy as np

from sencap.body.rotations import apply, matrix_to_rotvec, rotvec_to_matrix
from sencap.estimate.lens import TYPICAL_FOCAL
from sencap.refine.banded import back_substitute, difference_bands, eliminate, times_bands
from sencap.refine.rows import Rows
from sencap.track.placement import Placement

FOCAL_STIFFNESS = 300.0  # on its log. Far more than the spread of lenses calls for, because keypoints' errors persist
OFFSET_STIFFNESS = 1 / 0.02**2  # damping, which holds an offset that the motion says nothing about
TURNING, SURGING = 0.06, 0.3  # a moving sensor's usual acceleration, in radians and metres a second squared
LOCKED = 1e15


def sensor_jacobian(
    rows: Rows, frames: np.ndarray, places: np.ndarray, velocities: np.ndarray, placement: Placement
) -> np.ndarray:
    """The rows' derivatives (N, 8) by a change. `frames` maps the rows' frames to the output's."""
    return _jacobian(
        rows.frames, rows.sites, rows.normals, rows.by_focal, places, velocities, placement.positions[frames]
    )


def add_normal_equations(sums: np.ndarray, frames: np.ndarray, rows: Rows, jacobian: np.ndarray) -> None:
    """Add to `sums` (T, 8, 9), which hold each output frame's Hessian and then its gradient."""
    _accumulate(sums, frames[rows.frames], jacobian, rows.residuals, rows.weights)


def solve_change(sums: np.ndarray, placement: Placement, times: np.ndarray) -> np.ndarray:
    lens, total = placement.lens, sums.sum(0)
    total[:, :8] += placement.held
    total[6, 6] += LOCKED if lens is None or placement.known_lens else FOCAL_STIFFNESS
    total[6, 8] += 0 if lens is None else FOCAL_STIFFNESS * np.log(lens.focal / (TYPICAL_FOCAL * max(lens.size)))
    total[7, 7] += LOCKED if placement.known_offset else OFFSET_STIFFNESS
    if not placement.moving:
        total[:6, :6] += np.eye(6) * (LOCKED if placement.known_pose else 1.0)
        values = np.tile(-np.linalg.solve(total[:, :8], total[:, 8]), (len(times), 1))
    else:
        per_second = np.median(np.diff(times)) / 0.1
        weights = np.repeat([1 / TURNING**2, 1 / SURGING**2], 3) * per_second
        bands = difference_bands(
            times, np.tile(weights * 0.02, (len(times) - 1, 1)), np.tile(weights, (len(times) - 2, 1))
        )
        turning = matrix_to_rotvec(placement.rotations[1:] @ placement.rotations[:-1].mT)
        path = np.column_stack([np.vstack([np.zeros(3), turning.cumsum(0)]), placement.positions])
        blocks, border = bands[..., None] * np.eye(6), sums[:, :6, 6:].copy()
        blocks[0] += sums[:, :6, :6] + 0.1 * np.eye(6)
        border[:, :, 2] += times_bands(bands, path)
        steps, shared, _ = back_substitute(eliminate(blocks, border), border, total[6:, 6:8], total[6:, 8])
        values = np.column_stack([steps, np.tile(shared, (len(times), 1))])
    largest = np.abs(values).max(0) / (0.3, 0.3, 0.3, np.inf, np.inf, np.inf, 0.2, 0.05)
    return values / max(largest.max(), 1)


def changed(placement: Placement, change: np.ndarray, pivot: np.ndarray) -> Placement:
    """Apply a change, turning about `pivot` (3,) or (T, 3) near the people, where its linear model is to hold best."""
    turn, shift, (zoom, offset) = change[:, :3], change[:, 3:6], change[0, 6:]
    rotation, lever = rotvec_to_matrix(turn), placement.positions - pivot
    positions = pivot + apply(rotation, lever) + shift - np.cross(turn, lever)
    lens = placement.lens and replace(placement.lens, focal=placement.lens.focal * float(np.clip(1 + zoom, 0.7, 1.4)))
    return replace(
        placement,
        rotations=rotation @ placement.rotations,
        positions=positions,
        lens=lens,
        offset=placement.offset + offset,
    )


@numba.njit(cache=True, nogil=True, fastmath=True)
def _jacobian(
    frames: np.ndarray,
    sites: np.ndarray,
    normals: np.ndarray,
    by_focal: np.ndarray,
    places: np.ndarray,
    velocities: np.ndarray,
    origins: np.ndarray,
) -> np.ndarray:
    jacobian = np.zeros((len(frames), 8))
    for r in range(len(frames)):
        t, site = frames[r], sites[r]
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            jacobian[r, a] = (places[t, site, c] - origins[t, c]) * normals[r, b] - (
                places[t, site, b] - origins[t, b]
            ) * normals[r, c]
            jacobian[r, 3 + a] = -normals[r, a]
            jacobian[r, 7] += normals[r, a] * velocities[t, site, a]
        jacobian[r, 6] = by_focal[r]
    return jacobian


@numba.njit(cache=True, nogil=True, fastmath=True)
def _accumulate(
    sums: np.ndarray, frames: np.ndarray, jacobian: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> None:
    for r in range(len(frames)):
        for a in range(8):
            scaled = weights[r] * jacobian[r, a]
            for b in range(8):
                sums[frames[r], a, b] += scaled * jacobian[r, b]
            sums[frames[r], a, 8] += scaled * residuals[r]
