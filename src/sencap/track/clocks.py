"""Candidate clock offsets between a sensor and the people already known, from human-centric pose over time."""

from collections.abc import Sequence

import numba
import numpy as np

from sencap.estimate.sighting import Sighting
from sencap.sensors.timeline import WIDEST_OFFSET

STEP = 0.1  # seconds
TELLING_JOINTS = [4, 5, 7, 8, 15, 16, 17, 18, 19, 20, 21]


def likely_offsets(
    tracks: Sequence[Sighting], known: Sequence[tuple[Sighting, float]], around: float, count: int = 3
) -> dict[float, float]:
    """The offsets near `around` at which the tracks move most like the `known` sightings, each with its likeness as a
    share of the best one's.

    Each known sighting comes with its own sensor's offset.
    """
    reach = round(WIDEST_OFFSET / STEP)
    others = [_on_grid(sighting, offset) for sighting, offset in known]
    total = np.zeros(2 * reach + 1)
    for track in tracks:
        ticks, poses = _on_grid(track, around)
        total += np.max([np.zeros_like(total), *(_likeness(ticks, poses, *other, reach) for other in others)], axis=0)
    before, middle, after = total[:-2], total[1:-1], total[2:]
    peaks = np.flatnonzero((middle > before) & (middle >= after) & (middle > 0.5 * total.max()))
    peaks = peaks[np.argsort(-middle[peaks])[:count]]
    between = 0.5 * (after - before)[peaks] / (2 * middle - before - after)[peaks]  # the top of a parabola
    return dict(zip(around + (peaks + 1 + between - reach) * STEP, middle[peaks] / total.max(), strict=True))


def _on_grid(sighting: Sighting, offset: float) -> tuple[np.ndarray, np.ndarray]:
    ticks = np.unique(np.round((sighting.times + offset) / STEP)).astype(np.int64)
    poses = sighting.human[:, TELLING_JOINTS].reshape(len(sighting.times), -1)
    return ticks, np.column_stack([np.interp(ticks * STEP - offset, sighting.times, column) for column in poses.T])


@numba.njit(cache=True, nogil=True, fastmath=True)
def _likeness(
    ticks: np.ndarray, poses: np.ndarray, other_ticks: np.ndarray, other_poses: np.ndarray, reach: int
) -> np.ndarray:
    """For each shift, the sum over frames of how much nearer the other's pose is than it is at a typical shift."""
    sums, logs = np.zeros(2 * reach + 1), np.empty(2 * reach + 1)
    for t in range(len(ticks)):
        first, last = np.searchsorted(other_ticks, ticks[t] - reach), np.searchsorted(other_ticks, ticks[t] + reach + 1)
        for s in range(first, last):
            squared = 0.0
            for k in range(poses.shape[1]):
                squared += (poses[t, k] - other_poses[s, k]) ** 2
            logs[s - first] = np.log(squared + 0.02)
        typical = logs[: last - first].sum() / max(last - first, 1)
        for s in range(first, last):
            sums[other_ticks[s] - ticks[t] + reach] += typical - logs[s - first]
    return sums
