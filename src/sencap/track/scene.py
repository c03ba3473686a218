"""A LiDAR's whole scans, levelled, without their ground, and in one frame even if the sensor moves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from sencap.errors import InputError
from sencap.estimate.cells import thinned
from sencap.estimate.detector import detect, find_seeds
from sencap.estimate.network import Graph
from sencap.sensors.recording import Recording
from sencap.sensors.scans import Scan
from sencap.track.ground import Ground, find_ground
from sencap.track.odometry import Odometry

SAMPLES = 7  # scans that are read first, to see what kind of recording this is
CROP_SIZE = 3.2  # metres: a cloud no wider than this is one person, already cut out
LANDMARK_VOXEL, FEWEST_LANDMARKS = 0.25, 300


@dataclass(frozen=True)
class View:
    """One scan. The *levelled* frame is the sensor's, with z up; the *base* frame is the first scan's levelled one."""

    index: int
    points: np.ndarray  # (N, 4): levelled position, and height above the ground
    ground: Ground
    turn: np.ndarray  # (3, 3), base from levelled
    origin: np.ndarray  # (3,), of the sensor in the base frame


def sample_scans(recording: Recording) -> list[np.ndarray]:
    """The points of a few scans spread through the recording."""
    spread = np.unique(np.linspace(0, len(recording.times) - 1, SAMPLES).astype(int))
    samples = [scan.points for index in spread if (scan := recording.frame(index)) and len(scan.points)]
    if not samples:
        scans = (recording.frame(index) for index in range(len(recording.times)))
        samples = [next((scan.points for scan in scans if scan and len(scan.points)), np.zeros((0, 3)))]
    if not len(samples[0]):
        raise InputError(f"{recording.path}: its scans hold no points")
    if (distance := np.median(np.linalg.norm(samples[0], axis=1))) > 500:
        raise InputError(
            f"{recording.path}: its points are {distance:,.0f} from the origin; scans must be in metres from the sensor"
        )
    return samples


def is_cropped(samples: list[np.ndarray]) -> bool:
    return bool(
        np.median([np.ptp(np.percentile(points, [2, 98], axis=0), axis=0).max() for points in samples]) < CROP_SIZE
    )


class Scene:
    def __init__(self, recording: Recording, samples: list[np.ndarray], detector: Graph, max_range: float) -> None:
        self.recording, self.max_range = recording, max_range
        samples = [points[self._in_range(points)] for points in samples]
        self.ground = find_ground(samples[0])
        self.moving = len(samples) > 1 and self._moves(samples, detector)
        if not self.moving and len(samples) > 1:
            self.ground = find_ground(np.concatenate(samples))

    def views(self) -> Iterator[View]:
        odometry = Odometry(self.max_range) if self.moving else None
        for index in range(len(self.recording.times)):
            scan: Scan | None = self.recording.frame(index)
            if scan is None or not (near := self._in_range(scan.points)).any():
                continue
            points = scan.points if near.all() else scan.points[near]
            if odometry is None:
                yield View(index, self.ground.standing(points)[1], self.ground, np.eye(3), np.zeros(3))
                continue
            ground = find_ground(points)
            above, points = ground.standing(points)
            moments = None if scan.moments is None else scan.moments[near][above]
            turn, origin = odometry.advance(points, moments)
            yield View(index, points, ground, turn, np.append(origin, ground.depth - self.ground.depth))

    def _in_range(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", points, points) < self.max_range**2

    def _moves(self, samples: list[np.ndarray], detector: Graph) -> bool:
        """Whether the scene shifts from scan to scan, and has enough in it besides people to say so."""
        first = self.ground.standing(samples[0])[1]
        if len(first) < FEWEST_LANDMARKS:
            return False
        chances, spots = detect(detector, first[:, [0, 1, 3]], find_seeds(first[:, [0, 1, 3]]), self.ground.depth)
        landmarks = thinned(first, LANDMARK_VOXEL)[:, :3]
        landmarks = landmarks[cKDTree(spots[chances > 0.5]).query(landmarks[:, :2])[0] > 0.9]
        if len(landmarks) < FEWEST_LANDMARKS:
            return False
        # Walls slide along themselves unnoticed, so ask how far the worst-matched third of the landmarks has gone.
        slack = 0.05 + 0.003 * np.linalg.norm(landmarks, axis=1)
        later = (cKDTree(self.ground.standing(points)[1][:, :3], balanced_tree=False) for points in samples[1:])
        return any(
            np.percentile(tree.query(landmarks, distance_upper_bound=2)[0].clip(max=2) / slack, 65) > 1
            for tree in later
        )
