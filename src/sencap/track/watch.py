"""What each sensor finds by itself, and what is known of its placement before anybody is matched."""

from dataclasses import dataclass, replace

import numpy as np

from sencap.estimate.lens import FORWARD_FROM_OPTICAL, guess_lens
from sencap.estimate.sighting import Estimator
from sencap.sensors.recording import Recording
from sencap.sensors.rig import KnownSensor
from sencap.sensors.timeline import Timeline
from sencap.settings import EVERY_SENSOR, Settings, for_sensor
from sencap.track.camera import watch_camera
from sencap.track.findings import Findings
from sencap.track.lidar import watch_lidar
from sencap.track.placement import Placement


@dataclass(frozen=True)
class Witness:
    sensor: int  # 0 for the reference
    recording: Recording
    findings: Findings
    start: Placement  # its lens, the offset that its clock states, and whatever the user gave


def watch(timeline: Timeline, estimator: Estimator, settings: Settings, rig: dict[str, KnownSensor]) -> list[Witness]:
    witnesses: list[Witness] = []
    given = set(settings.offset or ())  # one known offset pins the reference's clock too
    for sensor, (recording, offset) in enumerate(zip(timeline.recordings, timeline.offsets, strict=True)):
        known, start = rig.get(recording.name), Placement.fixed(len(timeline.times))
        found = _findings(sensor, recording, estimator, settings, known)
        if known and sensor:
            reference = witnesses[0]
            pose = np.linalg.inv(rig[reference.recording.name].pose) @ known.pose
            pose = reference.findings.base_from_sensor @ pose[:3]
            start = Placement.fixed(len(timeline.times), pose[:, :3] @ found.base_from_sensor.T, pose[:, 3])
        start = replace(
            start,
            offset=offset,
            lens=found.lens,
            known_pose=known is not None,
            known_offset=bool(given & {recording.name, EVERY_SENSOR} if sensor else given),
            known_lens=bool(known and known.focal_length),
        )
        witnesses.append(Witness(sensor, recording, found, start))
    return witnesses


def _findings(
    sensor: int, recording: Recording, estimator: Estimator, settings: Settings, known: KnownSensor | None
) -> Findings:
    if not len(recording.times):
        return Findings([])
    if recording.kind == "lidar":
        return watch_lidar(sensor, recording, estimator, settings.max_range)
    size = for_sensor(settings.image_size, recording.name) or (known.image_size if known else None)
    lens = guess_lens(np.concatenate(recording.frames).reshape(-1, 3), size)
    lens = replace(lens, focal=known.focal_length) if known and known.focal_length else lens
    return Findings(watch_camera(sensor, recording, estimator, lens), FORWARD_FROM_OPTICAL, lens=lens)
