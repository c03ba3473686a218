"""Who is who across gaps, and from one stretch of a recording to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from sencap.track.skeletons import Skeletons, mismatch

SAME_PERSON = 0.42  # metres of mismatch at which a link is as likely wrong as right
LONGEST_ABSENCE = 10.0  # seconds after which somebody who appears is somebody else


@dataclass(frozen=True)
class Path:
    """One person's skeletons, and the time of each."""

    times: np.ndarray
    skeletons: Skeletons


def join_cost(first: Path, second: Path) -> float:
    """Below 1 if these could be one person."""
    a, b = first.skeletons, second.skeletons
    _, rows_a, rows_b = np.intersect1d(first.times, second.times, return_indices=True)
    if len(rows_a):
        return float(np.median(mismatch(a, b, rows_a, rows_b)) / (0.7 * SAME_PERSON))
    after = np.searchsorted(second.times, first.times)
    rows_a, rows_b = np.tile(np.arange(len(after)), 2), np.append(after - 1, after).clip(0, len(second.times) - 1)
    waits = np.abs(first.times[rows_a] - second.times[rows_b])
    row_a, row_b, wait = rows_a[waits.argmin()], rows_b[waits.argmin()], waits.min()
    gap = a.centres[row_a] - b.centres[row_b]
    spread = 4 * (a.spread[row_a] + b.spread[row_b]) + (0.5 + 1.6 * min(wait, 2.5)) ** 2 * np.eye(3)
    sizes = [
        np.median(np.linalg.norm(path.local[:, [4, 7, 15, 3]] - path.local[:, [1, 4, 3, 0]], axis=-1).sum(1))
        for path in (a, b)
    ]
    unlike = (np.log(sizes[0] / sizes[1]) / 0.15) ** 2
    return float(gap @ np.linalg.solve(spread, gap) + unlike + 0.5 * wait / LONGEST_ABSENCE)


class Identities:
    def __init__(self) -> None:
        self.known: dict[int, Path] = {}
        self.ids = count()

    def name(self, paths: Sequence[Path], now: float) -> list[int]:
        """An id for each path of the stretch that starts `now`: that of whoever it continues, or else a new one."""
        self.known = {who: path for who, path in self.known.items() if now - path.times[-1] <= LONGEST_ABSENCE}
        costs = np.reshape(
            [[join_cost(old, new) for old in self.known.values()] for new in paths], (len(paths), len(self.known))
        )
        earlier, pairs = list(self.known), zip(*linear_sum_assignment(costs.clip(max=1)), strict=True)
        same = {new: earlier[old] for new, old in pairs if costs[new, old] < 1}
        ids = [same[index] if index in same else next(self.ids) for index in range(len(paths))]
        self.known.update(zip(ids, paths, strict=True))
        return ids
