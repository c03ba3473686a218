"""Joining the detections in one LiDAR's scans into tracks, and keeping the points round them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.special import logit

from sencap.estimate.detector import CROP_TOP, detect, find_seeds, merge_votes
from sencap.estimate.inputs import MIN_POINTS
from sencap.estimate.network import Graph
from sencap.track.scene import View

SURE, POSSIBLE, QUIET = 0.7, 0.2, 0.05  # chances that start a track, continue one, and are not worth asking again
LONGEST_GAP, QUIET_SECONDS, SHORTEST_TRACK = 1.5, 2.0, 0.45  # seconds; the first is how long a track coasts
TRAVEL, KEEP_RADIUS, COLUMN_RADIUS = 1.2, 1.3, 0.6  # metres
LOW, LYING_RADIUS = 0.65, 1.1  # metres
HOP = 0.5  # metres. A longer step is no travel: the track has jumped, as from one bush to the next
LIVELY_ODDS = 2.0


@dataclass(frozen=True)
class Detection:
    chance: float
    spot: np.ndarray  # (3,), the ground under the pelvis
    cloud: np.ndarray  # (N, 3), the points round it
    origin: np.ndarray  # (3,), of the sensor

    @cached_property
    def low(self) -> bool:
        column = self.cloud[np.linalg.norm(self.cloud[:, :2] - self.spot[:2], axis=1) < COLUMN_RADIUS]
        return bool(np.count_nonzero(column[:, 2] > self.spot[2] + LOW) < 0.1 * len(column))

    @property
    def radius(self) -> float:
        """Of a column that holds the person. One who keeps low is lying, and so reaches further."""
        return LYING_RADIUS if self.low else COLUMN_RADIUS


@dataclass(eq=False)
class Track:
    id: int
    spot: np.ndarray  # (2,), of the pelvis when last detected
    time: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    seen: dict[float, Detection] = field(default_factory=dict)  # by time
    lively: bool = False  # once it has proved so

    def expected(self, time: float) -> np.ndarray:
        return self.spot + self.velocity * min(time - self.time, 0.8)

    def update(self, found: Detection, time: float) -> None:
        spot = found.spot[:2]
        if self.seen:
            gain = max(1 - np.exp((self.time - time) / 0.3), 1 / len(self.seen))
            self.velocity = self.velocity + gain * ((spot - self.spot) / (time - self.time) - self.velocity)
        self.spot, self.time, self.seen[time] = spot, time, found

    def log_odds(self, frames: int, interval: float) -> float:
        """That this is a person, by the detector's say and by whether it moves, after so many `frames` in all."""
        chances = np.array([found.chance for found in self.seen.values()])
        if np.count_nonzero(chances > SURE) < min(SHORTEST_TRACK / interval, frames / 2):
            return -np.inf
        self.lively = self.lively or self._is_lively()
        # The pose network is less sure of anyone lying down, but a low thing that keeps still is mostly a kerb.
        low = float(np.mean([found.low for found in self.seen.values()]))
        if self.lively:
            return float(logit(chances.mean())) + LIVELY_ODDS + low
        # A person can keep still, but the longer that lasts the likelier it is furniture.
        seconds = self.time - min(self.seen)
        chance = chances.sum() / max(0.9 * (seconds / interval + 1), len(chances))
        return float(logit(chance)) - min(seconds / 2, 1) - low

    def _is_lively(self) -> bool:
        """Whether it travels, or gains and loses points at once. Furniture only loses some while it is hidden."""
        seen = list(self.seen.values())
        steps = np.diff([found.spot[:2] for found in seen], axis=0, prepend=seen[0].spot[None, :2])
        steps[np.linalg.norm(steps, axis=1) > HOP] = 0
        if np.linalg.norm(np.ptp(steps.cumsum(0), axis=0)) > TRAVEL:
            return True
        changes = []
        for pair in pairwise(seen[:: max(len(seen) // 6, 4)]):
            a, b = (
                found.cloud[np.linalg.norm(found.cloud[:, :2] - pair[0].spot[:2], axis=1) < COLUMN_RADIUS]
                for found in pair
            )
            if min(len(a), len(b)) >= MIN_POINTS:
                trees = cKDTree(a), cKDTree(b)
                tolerance = max(0.06, 1.3 * np.median(trees[0].query(a, 2)[0][:, 1]))
                changes.append(
                    min((trees[1].query(a)[0] > tolerance).mean(), (trees[0].query(b)[0] > tolerance).mean())
                )
        return len(changes) > 1 and bool(np.median(changes) > 0.1)


class Follower:
    def __init__(self, detector: Graph) -> None:
        self.detector, self.ids = detector, count()
        self.tracks: list[Track] = []  # ended ones too, until they are forgotten
        self.quiet, self.quiet_since = cKDTree(np.zeros((0, 2))), -np.inf

    def advance(self, view: View, interval: float, moving: bool) -> None:
        time = view.time
        live = [track for track in self.tracks if time - track.time <= max(LONGEST_GAP, 1.5 * interval)]
        expected = np.reshape([track.expected(time) for track in live], (-1, 2))
        chances, levelled = self._detect(view, (expected - view.origin[:2]) @ view.turn[:2, :2], moving)
        spots = np.column_stack([levelled, view.ground.z_at(levelled)]) @ view.turn.T + view.origin
        gates = np.array([0.45 + (4.0 if len(track.seen) < 3 else 1.2) * min(time - track.time, 0.8) for track in live])
        apart = cdist(expected, spots[:, :2])
        stale = np.array([min(time - track.time, 0.4) + 0.2 / len(track.seen) for track in live])
        costs = np.where(apart < gates[:, None], apart + stale[:, None] + 0.5 * (1 - chances), 10)
        pairs = {
            found: live[track]
            for track, found in zip(*linear_sum_assignment(costs), strict=True)
            if costs[track, found] < 10
        }
        for found, (chance, spot) in enumerate(zip(chances, spots, strict=True)):
            if found not in pairs:
                if chance < SURE or any(np.linalg.norm(spots[other, :2] - spot[:2]) < 0.42 for other in pairs):
                    continue
                pairs[found] = Track(next(self.ids), spot[:2], time)
                self.tracks.append(pairs[found])
            strip = view.points[np.abs(view.points[:, 0] - levelled[found, 0]) < KEEP_RADIUS]
            near = strip[(np.abs(strip[:, 1] - levelled[found, 1]) < KEEP_RADIUS) & (strip[:, 3] < CROP_TOP), :3]
            cloud = (near[:: 1 + len(near) // 4000] @ view.turn.T + view.origin).astype(np.float32)
            pairs[found].update(Detection(chance, spot, cloud, view.origin), time)

    def forget(self, before: float) -> None:
        self.tracks = [track for track in self.tracks if track.time >= before]
        for track in self.tracks:
            track.seen = {time: found for time, found in track.seen.items() if time >= before}

    def _detect(self, view: View, expected: np.ndarray, moving: bool) -> tuple[np.ndarray, np.ndarray]:
        """Detections in the levelled frame. A fixed sensor skips unchanged spots that lately held nobody."""
        points, height = view.points[:, [0, 1, 3]], max(view.ground.depth, 0.5)
        seeds = find_seeds(points)
        afresh = moving or view.time - self.quiet_since > QUIET_SECONDS
        if not afresh:
            seeds = seeds[self.quiet.query(seeds)[0] > 0.06]
        chances, spots = detect(self.detector, points, np.vstack([seeds, expected]), height)
        if afresh:
            self.quiet, self.quiet_since = cKDTree(seeds[chances[: len(seeds)] < QUIET]), view.time
        chances, spots = merge_votes(chances[chances > POSSIBLE], spots[chances > POSSIBLE])
        # A second opinion, from crops centred on the votes.
        centred, spots = detect(self.detector, points, spots, height)
        chances = (chances + centred) / 2
        return merge_votes(chances[centred > POSSIBLE], spots[centred > POSSIBLE])
