"""Normal equations with a block of unknowns for each frame, coupled to two frames either side, and a few shared."""

import numba
import numpy as np
from scipy.linalg import solveh_banded


def eliminate(blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve H x = `right` (T, n, k), where `blocks` (3, T, n, n) holds H[t, t], H[t + 1, t] and H[t + 2, t]."""
    solved = solveh_banded(
        _as_bands(blocks).T, right.reshape(-1, right.shape[2]), overwrite_ab=True, lower=True, check_finite=False
    )
    return solved.reshape(right.shape)


def back_substitute(
    solved: np.ndarray, border: np.ndarray, corner: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps for the frames (T, n) and for the m shared unknowns, and the inverse of the latter's covariance.

    `border` (T, n, m + 1) couples the frames to the shared unknowns and ends with the frames' gradient; `solved` is its
    elimination. `corner` (m, m) and `gradient` (m,) are the shared unknowns' own.
    """
    carried = np.tensordot(border[..., :-1], solved, ((0, 1), (0, 1)))
    stiffness = corner - carried[:, :-1]
    shared = np.linalg.solve(stiffness, carried[:, -1] - gradient)
    return -solved[..., -1] - solved[..., :-1] @ shared, shared, stiffness


def difference_bands(times: np.ndarray, velocity: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
    """The quadratic form (3, T, n) that penalises velocity and acceleration with weights (T - 1, n) and (T - 2, n)."""
    bands, rate = np.zeros((3, len(times), velocity.shape[1])), 1 / np.diff(times)[:, None]
    bend = 2 / (times[2:] - times[:-2])[:, None]
    stencils = [
        ((-rate, rate), velocity),
        ((bend * rate[:-1], -bend * (rate[:-1] + rate[1:]), bend * rate[1:]), acceleration),
    ]
    for stencil, weights in stencils:
        for i, first in enumerate(stencil):
            for band, second in enumerate(stencil[i:]):
                bands[band, i : i + len(weights)] += weights * first * second
    return bands


def times_bands(bands: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The product of a form from `difference_bands` and values (T, n)."""
    product = bands[0] * values
    for band in (1, 2):
        product[:-band] += bands[band, :-band] * values[band:]
        product[band:] += bands[band, :-band] * values[:-band]
    return product


@numba.njit(cache=True, nogil=True)
def _as_bands(blocks: np.ndarray) -> np.ndarray:
    depth, frames, size = blocks.shape[:3]
    bands = np.zeros((frames * size, min(depth, frames) * size))
    for t in range(frames):
        for band in range(min(depth, frames - t)):
            for column in range(size):
                for row in range(column if band == 0 else 0, size):
                    bands[t * size + column, band * size + row - column] = blocks[band, t, row, column]
    return bands
