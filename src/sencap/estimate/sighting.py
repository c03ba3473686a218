"""One sensor's own estimate of one person over time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sencap.body.rotations import look_along
from sencap.estimate.inputs import MIN_CONFIDENCE, boxes, camera_input, lidar_input
from sencap.estimate.lens import Lens
from sencap.estimate.network import MAX_TRACKER_STEPS, Weights

NOT_BODY, REPEAT = 24, 25  # parts besides the joints: clutter, and the padding of a cloud with few points
DEPTH_SECONDS = 0.2
LIMB_JOINTS = [16, 17, 18, 19, 20, 21, 1, 2, 4, 5, 7, 8]  # those at COCO's keypoints 5 to 16


@dataclass(frozen=True)
class Sighting:
    """Arrays over the T frames in which the person was seen, in the sensor's own fixed frame and on its clock."""

    sensor: int
    interval: float  # seconds between the sensor's frames
    times: np.ndarray
    joints: np.ndarray  # (T, 24, 3)
    human: np.ndarray  # (T, 24, 3), the same in the human-centric frame
    views: np.ndarray  # (T, 3, 3), sensor from view: the first column is the line of sight
    errors: np.ndarray  # (T, 24, 3), expected along the view's axes
    tokens: np.ndarray  # (T, width)
    measured: np.ndarray  # a LiDAR's sampled points and each one's part (T, P, 4), or a camera's keypoints (T, 17, 3)

    @property
    def by_lidar(self) -> bool:
        return self.measured.shape[-1] == 4

    def select(self, frames: np.ndarray) -> "Sighting":
        return replace(self, **{name: getattr(self, name)[frames] for name in _ARRAYS})

    def at(self, times: np.ndarray) -> tuple[np.ndarray, "Sighting"]:
        """Which of `times` (rising) the sighting covers, as indices, and the sighting resampled to those."""
        first, last = np.searchsorted(times, [self.times[0] - self.interval, self.times[-1] + self.interval])
        wanted = times[first:last]
        after = np.searchsorted(self.times, wanted).clip(max=len(self.times) - 1)
        before = (after - 1).clip(0)
        span = self.times[after] - self.times[before]
        blend = ((wanted - self.times[before]) / span.clip(1e-9)).clip(0, 1)
        between = (span < 1.6 * self.interval) & (wanted >= self.times[before]) & (wanted <= self.times[after])
        nearest = np.where(blend < 0.5, before, after)
        covered = between | (np.abs(self.times[nearest] - wanted) < 0.3 * self.interval)
        other = np.where(between, before + after - nearest, nearest)[covered]
        nearest, share = nearest[covered], np.minimum(blend, 1 - blend)[covered]
        near = self.select(nearest)

        def mixed(name: str) -> np.ndarray:
            values = getattr(near, name)
            return values + (getattr(self, name)[other] - values) * share.reshape(-1, *[1] * (values.ndim - 1))

        joints, measured = mixed("joints"), near.measured
        if self.by_lidar:  # points go with the joints that they belong to
            parts = measured[..., 3:].astype(int).clip(max=23)
            measured[..., :3] += np.take_along_axis(joints - near.joints, parts, 1)
        else:
            measured = np.where(measured[..., 2:] * self.measured[other, :, 2:] > 0, mixed("measured"), measured)
        resampled = replace(
            near, times=wanted[covered], joints=joints, human=mixed("human"), tokens=mixed("tokens"), measured=measured
        )
        return first + np.flatnonzero(covered), resampled

    def through(self, lens: Lens) -> "Sighting":
        """A camera's sighting, put where its joints project onto its keypoints through this lens."""
        views = look_along(lens.rays(boxes(self.measured)[0]))
        local = (self.joints - self.joints[:, :1]) @ self.views @ views.mT
        rays, limbs = lens.rays(self.measured[..., :2]), local[:, [15] * 5 + LIMB_JOINTS]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        weights = (self.measured[..., 2] >= MIN_CONFIDENCE) * np.array([0.02] * 5 + [1] * 12)
        # Match the keypoints' middle and spread. A least-squares fit would send a badly estimated pose far away.
        share = (weights / weights.sum(1, keepdims=True))[..., None]
        line = (share * rays).sum(1)
        line /= np.linalg.norm(line, axis=-1, keepdims=True)
        middle = (share * limbs).sum(1)
        across = np.cross(limbs - middle[:, None], line[:, None]), np.cross(rays, line[:, None])
        body, image = (np.sqrt((share * x**2).sum((1, 2))) for x in across)
        distances = np.log((body / image.clip(1e-4)).clip(0.5, 150))
        span = DEPTH_SECONDS / self.interval  # distance comes from apparent size, which flickers with the pose's errors
        for run in np.split(distances, np.flatnonzero(np.diff(self.times) > 2 * DEPTH_SECONDS) + 1):
            run[:] = gaussian_filter1d(run, span, mode="nearest")
        pelvis = line * np.exp(distances)[:, None] - middle
        return replace(self, views=views, joints=local + pelvis[:, None])


_ARRAYS = [field.name for field in fields(Sighting) if field.name not in ("sensor", "interval")]


def joined(sightings: Sequence[Sighting]) -> Sighting:
    """One sighting from several by the same sensor. Where they overlap in time, the first is kept."""
    arrays = (np.concatenate([getattr(sighting, name) for sighting in sightings]) for name in _ARRAYS)
    whole = Sighting(sightings[0].sensor, sightings[0].interval, *arrays)
    return whole.select(np.unique(whole.times, return_index=True)[1])


@dataclass(frozen=True)
class Estimator:
    """Runs the network's branch for a sensor over one track."""

    weights: Weights
    lookahead: float | None = None
    tracker_steps: int | None = None

    def lidar(
        self,
        sensor: int,
        interval: float,
        times: np.ndarray,
        clouds: Sequence[np.ndarray],
        floors: np.ndarray,
        origins: np.ndarray,
    ) -> Sighting:
        """Clouds (N, 3), which may be empty; the floor's z under each, or NaN; and the sensor's positions (T, 3)."""
        relative = [cloud - origin for cloud, origin in zip(clouds, origins, strict=True)]
        shown = lidar_input(relative, times, self.weights.points, floors - origins[:, 2], origins)
        gates = np.arange(MAX_TRACKER_STEPS) < (self.tracker_steps or self.weights.tracker_steps)
        found = self.weights.lidar.sequence(
            {"points": shown.points, "cues": shown.cues}, {"gates": gates}, times, self.lookahead
        )
        views, centres = shown.sensor_from_view, (shown.centres + origins)[:, None]
        repeats = np.arange(self.weights.points) >= np.array([len(cloud) for cloud in clouds])[:, None]
        parts = np.where(
            repeats, REPEAT, found["parts"] if "parts" in found else _nearest_parts(shown.points, found["joints"])
        )
        measured = np.concatenate([shown.points[..., :3] @ views.mT + centres, parts[..., None]], -1).astype(np.float32)
        sighting = _sighting(sensor, interval, times, found, found["joints"] @ views.mT + centres, views, measured)
        return sighting.select(shown.cues[:, 0] > 0)

    def camera(self, sensor: int, interval: float, times: np.ndarray, keypoints: np.ndarray, lens: Lens) -> Sighting:
        """Keypoints (T, 17, 3), zero in frames without the person."""
        shown = camera_input(keypoints, times)
        found = self.weights.camera.sequence({"keypoints": shown}, {}, times, self.lookahead)
        views = np.tile(np.eye(3), (len(times), 1, 1))
        return (
            _sighting(sensor, interval, times, found, found["joints"], views, keypoints)
            .select(shown[:, 0] > 0)
            .through(lens)
        )


def _sighting(
    sensor: int,
    interval: float,
    times: np.ndarray,
    found: dict[str, np.ndarray],
    joints: np.ndarray,
    views: np.ndarray,
    measured: np.ndarray,
) -> Sighting:
    human = (found["joints"] - found["joints"][:, :1]) @ found["orientation"]
    return Sighting(sensor, interval, times, joints, human, views, found["errors"], found["token"], measured)


def _nearest_parts(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """For weights that do not label points: the nearest joint, if one is near."""
    squared = (
        np.square(points[..., :3]).sum(-1)[..., None]
        + np.square(joints).sum(-1)[:, None]
        - 2 * points[..., :3] @ joints.mT
    )
    return np.where(squared.min(-1) < 0.3**2, squared.argmin(-1), NOT_BODY)
