"""Running the network's branch for a sensor over one track."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sencap.estimate.inputs import camera_input, lidar_input
from sencap.estimate.network import MAX_TRACKER_STEPS, Arrays, Memory, Weights
from sencap.estimate.sighting import NOT_BODY, REPEAT, Sighting


@dataclass(frozen=True)
class Stretch:
    """T frames of one track. With a `memory`, only the last is new, and the rest only tell how fast it moves."""

    sensor: int
    track: int
    interval: float  # seconds between the sensor's frames
    times: np.ndarray
    memory: Memory | None = None

    @property
    def new(self) -> slice:
        return slice(None) if self.memory is None else slice(-1, None)

    def sighting(self, found: Arrays, joints: np.ndarray, views: np.ndarray, measured: np.ndarray) -> Sighting:
        human, times = (found["joints"] - found["joints"][:, :1]) @ found["orientation"], self.times[self.new]
        arrays = times, np.full(len(times), self.track), joints, human, views, found["errors"], found["token"], measured
        return Sighting(self.sensor, self.interval, *arrays)


@dataclass(frozen=True)
class Estimator:
    weights: Weights
    tracker_steps: int | None = None

    def lidar(
        self, stretch: Stretch, clouds: Sequence[np.ndarray], floors: np.ndarray, origins: np.ndarray
    ) -> Sighting:
        """Clouds (N, 3), which may be empty; the floor's z under each, or NaN; and the sensor's positions (T, 3)."""
        relative, new = [cloud - origin for cloud, origin in zip(clouds, origins, strict=True)], stretch.new
        shown = lidar_input(relative, stretch.times, self.weights.points, floors - origins[:, 2], origins)
        points, cues, views = shown.points[new], shown.cues[new], shown.sensor_from_view[new]
        gates = np.arange(MAX_TRACKER_STEPS) < (self.tracker_steps or self.weights.tracker_steps)
        frames = {"points": points, "cues": cues}
        found = self.weights.lidar.sequence(frames, {"gates": gates}, stretch.times, stretch.memory)
        centres = (shown.centres + origins)[new, None]
        measured = np.empty((*points.shape[:2], 4), np.float32)
        measured[..., :3] = points[..., :3] @ views.mT + centres
        measured[..., 3] = found["parts"] if "parts" in found else _nearest_parts(points, found["joints"])
        measured[np.arange(self.weights.points) >= np.array([len(cloud) for cloud in clouds])[new, None], 3] = REPEAT
        return stretch.sighting(found, found["joints"] @ views.mT + centres, views, measured).select(cues[:, 0] > 0)

    def camera(self, stretch: Stretch, keypoints: np.ndarray) -> Sighting:
        """Keypoints (T, 23, 3), zero in frames without the person. The sighting is yet to be put `through` a lens."""
        shown = camera_input(keypoints[:, :17], stretch.times)[stretch.new]
        found = self.weights.camera.sequence({"keypoints": shown}, {}, stretch.times, stretch.memory)
        sighting = stretch.sighting(
            found, found["joints"], np.tile(np.eye(3), (len(shown), 1, 1)), keypoints[stretch.new]
        )
        return sighting.select(shown[:, 0] > 0)


def _nearest_parts(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """For weights that do not label points: the nearest joint, if one is near."""
    squared = (
        np.square(points[..., :3]).sum(-1)[..., None]
        + np.square(joints).sum(-1)[:, None]
        - 2 * points[..., :3] @ joints.mT
    )
    return np.where(squared.min(-1) < 0.3**2, squared.argmin(-1), NOT_BODY)
