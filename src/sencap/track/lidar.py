"""Finding and following people in one LiDAR."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.special import logit

from sencap.estimate.detector import CROP_TOP, detect, find_seeds, merge_votes
from sencap.estimate.inputs import MIN_POINTS
from sencap.estimate.sighting import NOT_BODY, Estimator, Sighting
from sencap.sensors.recording import Recording
from sencap.track.findings import Findings
from sencap.track.scene import Scene, View, is_cropped, sample_scans

SURE, POSSIBLE, QUIET = 0.7, 0.2, 0.05  # chances that start a track, continue one, and are not worth asking again
LONGEST_GAP = 1.5  # seconds that a track coasts
QUIET_SECONDS = 2.0
SHORTEST_TRACK, TRAVEL, SMALLEST_BODY, USUAL_DOUBT = 0.45, 1.2, 0.45, 0.07  # seconds, and then metres
ENOUGH_ODDS, LIVELY_ODDS, CROP_ODDS = 1.0, 2.0, -8.0  # a cloud that the user cut out is a person unless that is absurd
KEEP_RADIUS, FIRST_RADIUS, JOINT_RADIUS = 1.3, 0.6, 0.33


@dataclass
class _Track:
    spot: np.ndarray  # (2,), of the pelvis when last detected
    time: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    odds: float = 0.0  # the log odds of a person, once the track has ended
    # By frame, for those with a detection:
    chances: dict[int, float] = field(default_factory=dict)
    spots: dict[int, np.ndarray] = field(default_factory=dict)  # (3,), the ground under the pelvis
    clouds: dict[int, np.ndarray] = field(default_factory=dict)

    def expected(self, time: float) -> np.ndarray:
        return self.spot + self.velocity * min(time - self.time, 0.8)

    def update(self, spot: np.ndarray, time: float) -> None:
        if time > self.time:
            gain = max(1 - np.exp((self.time - time) / 0.3), 1 / len(self.spots))
            self.velocity = self.velocity + gain * ((spot - self.spot) / (time - self.time) - self.velocity)
        self.spot, self.time = spot, time

    def is_lively(self) -> bool:
        """Whether it travels, or gains and loses points at once. Furniture only loses some while it is hidden."""
        frames = list(self.spots)
        if np.linalg.norm(np.ptp([spot[:2] for spot in self.spots.values()], axis=0)) > TRAVEL:
            return True
        changes = []
        for first, second in pairwise(dict.fromkeys(frames[:: max(len(frames) // 6, 4)])):
            spot = self.spots[first][:2]
            a, b = (
                cloud[np.linalg.norm(cloud[:, :2] - spot, axis=1) < FIRST_RADIUS]
                for cloud in (self.clouds[first], self.clouds[second])
            )
            if min(len(a), len(b)) >= MIN_POINTS:
                trees = cKDTree(a), cKDTree(b)
                tolerance = max(0.06, 1.3 * np.median(trees[0].query(a, 2)[0][:, 1]))
                changes.append(
                    min((trees[1].query(a)[0] > tolerance).mean(), (trees[0].query(b)[0] > tolerance).mean())
                )
        return len(changes) > 1 and bool(np.median(changes) > 0.1)

    def log_odds(self, frames: int, interval: float) -> float:
        """That this is a person, by the detector's say over the whole track and by whether it moves."""
        chances = np.array(list(self.chances.values()))
        if np.count_nonzero(chances > SURE) < min(SHORTEST_TRACK / interval, frames / 2):
            return -np.inf
        if self.is_lively():
            return float(logit(chances.mean())) + LIVELY_ODDS
        # A person can keep still, but the longer that lasts the likelier it is furniture.
        span = max(self.chances) - min(self.chances) + 1
        return float(logit(chances.sum() / max(0.9 * span, len(chances)))) - min((span - 1) * interval / 2, 1)


def watch_lidar(sensor: int, recording: Recording, estimator: Estimator, max_range: float) -> Findings:
    times, samples = recording.times, sample_scans(recording)
    origins = np.zeros((len(times), 3))
    if is_cropped(samples):
        scans = (recording.frame(index) for index in range(len(times)))
        clouds = [np.zeros((0, 3)) if scan is None else _without_strays(scan.points, max_range) for scan in scans]
        if max(map(len, clouds)) < MIN_POINTS:
            return Findings([])
        sighting = estimator.lidar(sensor, recording.interval, times, clouds, np.full(len(times), np.nan), origins)
        return Findings([sighting] if _body_odds(sighting) > CROP_ODDS else [])

    scene = Scene(recording, samples, estimator.weights.detector, max_range)
    follower = _Follower(estimator, recording, scene.moving)
    for view in scene.views():
        origins[view.index] = view.origin
        follower.advance(view)
    tracks = follower.people()

    def look(
        track: _Track, skeletons: dict[int, np.ndarray], radius: float, others: Sequence[dict[int, np.ndarray]]
    ) -> Sighting:
        frames = range(min(track.spots), max(track.spots) + 1)
        clouds = [_own_points(track.clouds, frame, skeletons, radius, others) for frame in frames]
        floors = np.array([track.spots[frame][2] if frame in track.spots else np.nan for frame in frames])
        return estimator.lidar(sensor, recording.interval, times[frames], clouds, floors, origins[frames])

    # First each crop is a column round the detection. Then the network's joints pull it onto the person.
    columns = [{frame: spot[None, :2] for frame, spot in track.spots.items()} for track in tracks]
    rough = [look(track, own, FIRST_RADIUS, columns) for track, own in zip(tracks, columns, strict=True)]
    skeletons = [dict(zip(np.searchsorted(times, seen.times).tolist(), seen.joints, strict=True)) for seen in rough]
    sightings = [look(track, own, JOINT_RADIUS, skeletons) for track, own in zip(tracks, skeletons, strict=True)]
    people = [
        seen for track, seen in zip(tracks, sightings, strict=True) if track.odds + _body_odds(seen) > ENOUGH_ODDS
    ]
    return Findings(people, scene.ground.level_from_sensor, -scene.ground.depth, scene.moving)


class _Follower:
    """Joins each scan's detections into tracks, and keeps the points round them."""

    def __init__(self, estimator: Estimator, recording: Recording, moving: bool) -> None:
        self.detector, self.recording, self.moving = estimator.weights.detector, recording, moving
        self.live: list[_Track] = []
        self.ended: list[_Track] = []
        self.quiet, self.quiet_since = cKDTree(np.zeros((0, 2))), -np.inf

    def advance(self, view: View) -> None:
        time = self.recording.times[view.index]
        self._end([track for track in self.live if time - track.time > max(LONGEST_GAP, 1.5 * self.recording.interval)])
        expected = np.reshape([track.expected(time) for track in self.live], (-1, 2))
        chances, levelled = self._detect(view, (expected - view.origin[:2]) @ view.turn[:2, :2], time)
        spots = np.column_stack([levelled, view.ground.z_at(levelled)]) @ view.turn.T + view.origin
        gates = np.array(
            [0.45 + (4.0 if len(track.spots) < 3 else 1.2) * min(time - track.time, 0.8) for track in self.live]
        )
        apart = cdist(expected, spots[:, :2])
        stale = np.array([min(time - track.time, 0.4) + 0.2 / len(track.spots) for track in self.live])
        costs = np.where(apart < gates[:, None], apart + stale[:, None] + 0.5 * (1 - chances), 10)
        pairs = {
            found: self.live[live]
            for live, found in zip(*linear_sum_assignment(costs), strict=True)
            if costs[live, found] < 10
        }
        for found, (chance, spot) in enumerate(zip(chances, spots, strict=True)):
            if found not in pairs:
                if chance < SURE or any(np.linalg.norm(spots[other, :2] - spot[:2]) < 0.42 for other in pairs):
                    continue
                pairs[found] = _Track(spot[:2], time)
                self.live.append(pairs[found])
            track = pairs[found]
            track.update(spot[:2], time)
            strip = view.points[np.abs(view.points[:, 0] - levelled[found, 0]) < KEEP_RADIUS]
            near = strip[(np.abs(strip[:, 1] - levelled[found, 1]) < KEEP_RADIUS) & (strip[:, 3] < CROP_TOP), :3]
            track.clouds[view.index] = (near[:: 1 + len(near) // 4000] @ view.turn.T + view.origin).astype(np.float32)
            track.chances[view.index], track.spots[view.index] = chance, spot

    def people(self) -> list[_Track]:
        self._end(self.live)
        return self.ended

    def _end(self, tracks: list[_Track]) -> None:
        for track in tracks:
            track.odds = track.log_odds(len(self.recording.times), self.recording.interval)
        self.ended += [track for track in tracks if track.odds > ENOUGH_ODDS - 0.5]
        self.live = [track for track in self.live if not any(track is other for other in tracks)]

    def _detect(self, view: View, expected: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray]:
        """Detections in the levelled frame. A fixed sensor skips unchanged spots that lately held nobody."""
        points, height = view.points[:, [0, 1, 3]], max(view.ground.depth, 0.5)
        seeds = find_seeds(points)
        afresh = self.moving or time - self.quiet_since > QUIET_SECONDS
        if not afresh:
            seeds = seeds[self.quiet.query(seeds)[0] > 0.06]
        chances, spots = detect(self.detector, points, np.vstack([seeds, expected]), height)
        if afresh:
            self.quiet, self.quiet_since = cKDTree(seeds[chances[: len(seeds)] < QUIET]), time
        chances, spots = merge_votes(chances[chances > POSSIBLE], spots[chances > POSSIBLE])
        centred, spots = detect(
            self.detector, points, spots, height
        )  # a second opinion, from crops centred on the votes
        chances = (chances + centred) / 2
        return merge_votes(chances[centred > POSSIBLE], spots[centred > POSSIBLE])


def _own_points(
    clouds: dict[int, np.ndarray],
    frame: int,
    own: dict[int, np.ndarray],
    radius: float,
    everyone: Sequence[dict[int, np.ndarray]],
) -> np.ndarray:
    """The points within `radius` of a person's anchors (N, 2 or 3), unless somebody else's are nearer."""
    if frame not in own:
        return np.zeros((0, 3))
    anchors = own[frame]
    places = clouds[frame][:, : anchors.shape[1]]
    nearest = cdist(places, anchors).min(1, initial=np.inf)
    keep = nearest < radius
    for other in everyone:
        if other is not own and frame in other and np.abs(other[frame][0] - anchors[0]).max() < 2:
            keep &= nearest <= cdist(places, other[frame]).min(1, initial=np.inf)
    return clouds[frame][keep]


def _without_strays(points: np.ndarray, max_range: float) -> np.ndarray:
    if not len(points) or np.linalg.norm(middle := np.median(points, 0)) > max_range:
        return points[:0]
    return points[np.abs(points - middle).max(1) < 2]


def _body_odds(sighting: Sighting) -> float:
    """Log odds that these are a person's points, by how sure the network is and how many it gives to the body."""
    body = sighting.measured[..., 3:] < NOT_BODY
    low = sighting.measured[..., :3].min(1, where=body, initial=1e9)
    if (
        not len(body)
        or np.median((sighting.measured[..., :3].max(1, where=body, initial=-1e9) - low).max(1)) < SMALLEST_BODY
    ):
        return -np.inf
    doubt = np.median(sighting.errors.mean((1, 2)))
    share = np.median(body.sum((1, 2)) / (sighting.measured[..., 3] <= NOT_BODY).sum(1))
    return float(-3.5 * np.log(doubt / USUAL_DOUBT) + 5 * min(share - 0.75, 0))
