"""Finding and posing the people in a LiDAR's recording, one stretch after another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sencap.estimate.estimator import Estimator, Stretch
from sencap.estimate.inputs import MIN_POINTS
from sencap.estimate.sighting import Sighting
from sencap.sensors.recording import Recording
from sencap.track.crops import CROP_ODDS, ENOUGH_ODDS, JOINT_RADIUS, body_odds, own_points, without_strays
from sencap.track.findings import Findings
from sencap.track.follower import Follower, Track
from sencap.track.scene import Scene, is_cropped, sample_scans

NO_POINTS = np.zeros((0, 3))
Anchors = dict[float, np.ndarray]  # by time


class LidarWatcher:
    def __init__(self, sensor: int, recording: Recording, estimator: Estimator, max_range: float) -> None:
        self.sensor, self.recording, self.estimator, self.max_range = sensor, recording, estimator, max_range
        self.interval, self.read_until = recording.interval, -np.inf
        samples = sample_scans(recording)
        self.scene = None if is_cropped(samples) else Scene(samples, estimator.weights.detector, max_range)
        self.follower = Follower(estimator.weights.detector) if self.scene else None

    def watch(self, start: float, end: float) -> Findings:
        """The people between two times on the sensor's clock. Stretches may overlap, but come in order."""
        part = self.recording.between(start, end)
        if self.scene is None or self.follower is None:
            return Findings(self._cropped(part))
        self.follower.forget(start - 1e-6)
        for index in np.flatnonzero(part.times > self.read_until).tolist():
            self.read_until = part.times[index]
            if (scan := part.frame(index)) and (view := self.scene.view(self.read_until, scan)):
                self.follower.advance(view, self.interval, self.scene.moving)
        odds = {track: track.log_odds(len(self.recording.times), self.interval) for track in self.follower.tracks}
        tracks = [track for track in odds if odds[track] > ENOUGH_ODDS - 0.5]
        # First each crop is a column round the detection. Then the network's joints pull it onto the person.
        columns = {track: {time: found.spot[None, :2] for time, found in track.seen.items()} for track in tracks}
        rough = map(self._looker(columns), tracks)
        skeletons = {t: dict(zip(seen.times, seen.joints, strict=True)) for t, seen in zip(tracks, rough, strict=True)}
        sightings = zip(tracks, map(self._looker(skeletons, JOINT_RADIUS), tracks), strict=True)
        people = [seen for track, seen in sightings if odds[track] + body_odds(seen) > ENOUGH_ODDS]
        return replace(self.scene.findings(people), landmarks=self.scene.landmarks)

    def _cropped(self, part: Recording) -> list[Sighting]:
        scans = (part.frame(index) for index in range(len(part.times)))
        clouds = [without_strays(scan.points, self.max_range) if scan else NO_POINTS for scan in scans]
        if max(map(len, clouds), default=0) < MIN_POINTS:
            return []
        stretch, frames = Stretch(self.sensor, 0, self.interval, part.times), len(clouds)
        sighting = self.estimator.lidar(stretch, clouds, np.full(frames, np.nan), np.zeros((frames, 3)))
        return [sighting] if body_odds(sighting) > CROP_ODDS else []

    def _looker(self, anchors: dict[Track, Anchors], radius: float | None = None) -> Callable[[Track], Sighting]:
        def look(track: Track) -> Sighting:
            times = self.recording.between(min(track.seen), track.time).times
            clouds, floors, origins = [NO_POINTS] * len(times), np.full(len(times), np.nan), np.zeros((len(times), 3))
            for frame, time in enumerate(times.tolist()):
                if time in anchors[track]:
                    found, everyone = track.seen[time], (own[time] for own in anchors.values() if time in own)
                    clouds[frame] = own_points(found.cloud, anchors[track][time], radius or found.radius, everyone)
                    floors[frame], origins[frame] = found.spot[2], found.origin
            return self.estimator.lidar(Stretch(self.sensor, track.id, self.interval, times), clouds, floors, origins)

        return look
