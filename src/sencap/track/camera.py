"""Following people in one camera, whose detections carry no identities."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from sencap.estimate.inputs import MIN_CONFIDENCE, boxes
from sencap.estimate.lens import Lens
from sencap.estimate.sighting import LIMB_JOINTS, Estimator, Sighting
from sencap.sensors.recording import Recording

LONGEST_GAP = 1.0  # seconds that a track coasts; the memory bank joins the pieces of longer ones
WORST_MISFIT = 0.12  # keypoints that no body explains better than this are not a person
FEWEST_KEYPOINTS, SHORTEST_TRACK = 6, 0.25


@dataclass
class _Track:
    keypoints: np.ndarray  # (17, 3), each as last seen
    centre: np.ndarray
    size: float
    time: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    seen: dict[int, np.ndarray] = field(default_factory=dict)

    def update(self, keypoints: np.ndarray, centre: np.ndarray, size: float, time: float) -> None:
        if time > self.time:
            gain = max(1 - np.exp((self.time - time) / 0.25), 1 / len(self.seen))
            self.velocity = self.velocity + gain * ((centre - self.centre) / (time - self.time) - self.velocity)
        self.keypoints, self.centre, self.size, self.time = keypoints, centre, max(size, 0.9 * self.size), time

    def distances(self, people: np.ndarray, time: float) -> np.ndarray:
        """From where the track should be by now to each of `people` (N, 17, 3), in box sizes."""
        expected = self.keypoints[:, :2] + self.velocity * min(time - self.time, 0.5)
        shared = (people[..., 2] >= MIN_CONFIDENCE) & (self.keypoints[:, 2] >= MIN_CONFIDENCE)
        apart = (np.linalg.norm(people[..., :2] - expected, axis=-1) / self.size).clip(max=2)
        return ((apart * shared).sum(1) + 0.2) / (shared.sum(1) + 0.2)


def watch_camera(sensor: int, recording: Recording, estimator: Estimator, lens: Lens) -> list[Sighting]:
    live: list[_Track] = []
    tracks: list[_Track] = []
    times = recording.even_times(LONGEST_GAP)
    for index, people in zip(np.searchsorted(times, recording.times - 1e-6), recording.frames, strict=True):
        time, people = times[index], _distinct(people)
        centres, sizes, _ = boxes(people)
        live = [track for track in live if time - track.time <= max(LONGEST_GAP, 1.5 * recording.interval)]
        apart = np.reshape([track.distances(people, time) for track in live], (len(live), len(people)))
        waits = np.array([time - track.time for track in live])[:, None]
        costs = np.where(apart < 0.3 + np.minimum(2.5 * waits, 0.5), apart + 0.3 * waits, 10)
        pairs = {
            found: live[track]
            for track, found in zip(*linear_sum_assignment(costs), strict=True)
            if costs[track, found] < 10
        }
        for found, keypoints in enumerate(people):
            if found not in pairs:
                pairs[found] = _Track(keypoints, centres[found], sizes[found], time)
                live.append(pairs[found])
                tracks.append(pairs[found])
            pairs[found].update(keypoints, centres[found], sizes[found], time)
            pairs[found].seen[int(index)] = keypoints

    sightings = []
    for track in tracks:
        if len(track.seen) >= min(SHORTEST_TRACK / recording.interval, len(recording.times) / 2):
            frames = range(min(track.seen), max(track.seen) + 1)
            keypoints = np.array([track.seen.get(frame, np.zeros((17, 3))) for frame in frames])
            sightings.append(estimator.camera(sensor, recording.interval, times[frames], keypoints, lens))
    return [sighting for sighting in sightings if _misfit(sighting, lens) < WORST_MISFIT]


def _misfit(sighting: Sighting, lens: Lens) -> float:
    """Metres by which the limbs that the network made of the keypoints usually miss them."""
    limbs, measured = sighting.joints[:, LIMB_JOINTS], sighting.measured[:, 5:]
    misses = np.linalg.norm(limbs - limbs[..., :1] * lens.rays(measured[..., :2]), axis=-1)
    found = measured[..., 2] >= MIN_CONFIDENCE
    return float(np.median(misses[found])) if found.any() else np.inf


def _distinct(people: np.ndarray) -> np.ndarray:
    """Without fragments, and without weaker second detections of one person."""
    found = people[..., 2] >= MIN_CONFIDENCE
    _, sizes, seen = boxes(people)
    kept: list[int] = []
    for index in np.argsort(-people[..., 2].sum(1)):
        if seen[index] and found[index].sum() >= FEWEST_KEYPOINTS:
            close = np.linalg.norm(people[kept, :, :2] - people[index, :, :2], axis=-1) < 0.02 * sizes[index]
            if not ((close & found[index]).sum(1) > 0.8 * found[index].sum()).any():
                kept.append(index)
    return people[kept]
