"""Which of a scan's points are one person's, and whether they are a person's at all."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist

from sencap.estimate.sighting import NOT_BODY, Sighting

JOINT_RADIUS, SMALLEST_BODY, USUAL_DOUBT = 0.33, 0.45, 0.07  # metres
ENOUGH_ODDS, CROP_ODDS = 1.0, -8.0  # a cloud that the user cut out is a person unless that is absurd
FEW_POINTS = 30  # with fewer, a tripod or a sapling looks as much like a person


def own_points(cloud: np.ndarray, anchors: np.ndarray, radius: float, everyone: Iterable[np.ndarray]) -> np.ndarray:
    """The points within `radius` of a person's anchors (N, 2 or 3), unless somebody else's are nearer."""
    places = cloud[:, : anchors.shape[1]]
    nearest = cdist(places, anchors).min(1, initial=np.inf)
    keep = nearest < radius
    for other in everyone:
        if other is not anchors and np.abs(other[0] - anchors[0]).max() < 2:
            keep &= nearest <= cdist(places, other).min(1, initial=np.inf)
    return cloud[keep]


def without_strays(points: np.ndarray, max_range: float) -> np.ndarray:
    if not len(points) or np.linalg.norm(middle := np.median(points, 0)) > max_range:
        return points[:0]
    return points[np.abs(points - middle).max(1) < 2]


def body_odds(sighting: Sighting) -> float:
    """Log odds that these are a person's points, by how sure the network is and how many it gives to the body."""
    body = sighting.measured[..., 3:] < NOT_BODY
    low = sighting.measured[..., :3].min(1, where=body, initial=1e9)
    if (
        not len(body)
        or np.median((sighting.measured[..., :3].max(1, where=body, initial=-1e9) - low).max(1)) < SMALLEST_BODY
    ):
        return -np.inf
    doubt = np.median(sighting.errors.mean((1, 2)))
    points = max(np.median(body.sum((1, 2))), 1)
    share = np.median(body.sum((1, 2)) / (sighting.measured[..., 3] <= NOT_BODY).sum(1))
    return float(
        -3.5 * np.log(doubt / USUAL_DOUBT) + 5 * min(share - 0.75, 0) + 4 * min(np.log(points / FEW_POINTS), 0)
    )
