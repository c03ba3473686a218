"""Errors against a known truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from sencap.records import Person

GATE = 1.0  # metres: a pelvis further than this from the truth is somebody else


@dataclass(frozen=True)
class Score:
    found: float  # the share of true person-frames that have a result
    ghosts: float  # other results, for each true person-frame
    switches: float  # changes of identity, for each true person
    pose_error: float  # mean over joints in metres, with both pelvises centred: the field's PS
    world_error: float  # the same with nothing aligned: PST


def score(people: Sequence[Person], times: np.ndarray, truth: np.ndarray) -> Score:
    """Compare with true joints (people, T, 24, 3) at `times`, in the same frame and on the same clock."""
    errors, results = [], 0
    identities: list[list[int]] = [[] for _ in truth]
    for time, true in zip(times, truth.swapaxes(0, 1), strict=True):
        present = {
            p.id: p.joints[at] for p in people if abs(p.times[at := np.abs(p.times - time).argmin()] - time) < 0.005
        }
        results += len(present)
        joints = np.reshape(list(present.values()), (-1, 24, 3))
        apart = np.linalg.norm(true[:, None, 0] - joints[:, 0], axis=-1).clip(max=GATE)
        for who, index in zip(*linear_sum_assignment(apart), strict=True):
            if apart[who, index] < GATE:
                errors.append(joints[index] - true[who])
                identities[who].append(list(present)[index])
    misses, total = np.array(errors) if errors else np.full((1, 24, 3), np.nan), max(len(truth) * len(times), 1)
    return Score(
        len(errors) / total,
        (results - len(errors)) / total,
        sum(np.count_nonzero(np.diff(ids)) for ids in identities) / max(len(truth), 1),
        float(np.linalg.norm(misses - misses[:, :1], axis=-1).mean()),
        float(np.linalg.norm(misses, axis=-1).mean()),
    )
