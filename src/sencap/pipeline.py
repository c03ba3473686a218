"""The method, from paths to people."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sencap.body.model import open_body
from sencap.body.rotations import matrix_to_rotvec, rotvec_to_matrix
from sencap.errors import InputError
from sencap.estimate.lens import FORWARD_FROM_OPTICAL, guess_lens
from sencap.estimate.network import load_weights
from sencap.estimate.sighting import Estimator
from sencap.export.folder import check_destination
from sencap.records import Floor, Person, SensorReport
from sencap.refine.assemble import Candidate, assemble
from sencap.refine.body_step import Sites
from sencap.refine.fit import fit
from sencap.refine.floor import floor_from_feet
from sencap.refine.subject import LONGEST_BRIDGE, Subject
from sencap.result import Result
from sencap.sensors.discover import open_recordings
from sencap.sensors.recording import Recording
from sencap.sensors.rig import KnownSensor, read_rig
from sencap.settings import Settings, for_sensor
from sencap.track.bank import Bank
from sencap.track.camera import watch_camera
from sencap.track.clocks import WIDEST
from sencap.track.findings import Findings
from sencap.track.lidar import watch_lidar
from sencap.track.placement import Placement

AnyPath = str | PathLike[str]
MOST_FRAMES = 1_000_000


def capture(
    inputs: AnyPath | Sequence[AnyPath], *, out: AnyPath | None = None, overwrite: bool = False, **options: Any
) -> Result:
    """Everyone's motion in the recordings at `inputs`; saved in the folder `out` too, if that is given.

    The options are the fields of `sencap.Settings`. Raises `InputError` for a file or an option that cannot be used.
    """
    settings = Settings(**options)
    if out is not None:
        check_destination(Path(out), overwrite)
    recordings = open_recordings(
        [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)], settings
    )
    rig = read_rig(Path(settings.rig), recordings[0].name) if settings.rig else {}
    weights = load_weights(Path(settings.weights) if settings.weights else None)
    estimator = Estimator(weights, settings.lookahead, settings.tracker_steps)
    recordings, offsets, times = _clocks(recordings, settings)

    findings = [
        _watch(index, recording, estimator, settings, rig.get(recording.name))
        for index, recording in enumerate(recordings)
    ]
    starts = _starts(recordings, findings, offsets, rig, settings, len(times))
    reference, *others = (Candidate(index, found.sightings, starts[index]) for index, found in enumerate(findings))
    bank, reasons = assemble(times, reference, others)

    has_lidar = recordings[0].kind == "lidar"
    main = max(bank.people, key=lambda person: sum(len(seen.times) for seen in person.values()), default=None)
    subjects = [
        Subject(bank, person, estimator, _sites(), None if has_lidar or person is not main else settings.height)
        for person in bank.people
    ]
    if settings.refine and subjects:
        fit(bank, subjects)

    subjects.sort(key=lambda subject: (subject.times[0], -len(subject.times)))
    reference_from_base = findings[0].base_from_sensor.T
    people = [_person(index, subject, reference_from_base, recordings) for index, subject in enumerate(subjects)]
    sensors = [
        _report(index, recordings[index], findings, bank, reasons.get(index)) for index in range(len(recordings))
    ]
    points = [_points(subject, reference_from_base) for subject in subjects]
    rate = settings.rate or 1 / recordings[0].interval
    result = Result(people, sensors, _floor(findings, bank, people, has_lidar), rate, settings, points)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


@cache
def _sites() -> Sites:
    return Sites(open_body())


def _clocks(recordings: list[Recording], settings: Settings) -> tuple[list[Recording], list[float], np.ndarray]:
    """The recordings cut to the stretch that is wanted, the offsets that their clocks state, and the output's times."""
    whole = recordings[0]
    if (settings.offset or {}).get(whole.name):
        raise InputError(f"offset names {whole.name!r}, which is the reference: results are on its clock")
    first, last = whole.times[0], whole.times[-1]
    reference = whole.between(first + (settings.start or 0), np.inf if settings.end is None else first + settings.end)
    if not len(reference.times):
        raise InputError(
            f"{whole.path}: no frames between start and end, which count from its first frame; it lasts {last - first:g} s"
        )
    start, end = reference.times[0], reference.times[-1]
    offsets, cut = [0.0], [reference]
    for recording in recordings[1:]:
        apart = recording.times[0] > last or recording.times[-1] < first
        given = for_sensor(settings.offset, recording.name)
        offsets.append(float(first - recording.times[0] if apart else 0) if given is None else given)
        cut.append(recording.between(start - offsets[-1] - WIDEST, end - offsets[-1] + WIDEST))
    rate = settings.rate or 1 / reference.interval
    if (end - start) * rate > MOST_FRAMES:
        raise InputError(
            f"{whole.path}: spans {end - start:g} s, over the limit of {MOST_FRAMES:,} frames; narrow it with --start and --end"
        )
    if settings.rate is None:
        return cut, offsets, reference.even_times(np.inf if len(recordings) > 1 else LONGEST_BRIDGE)
    return cut, offsets, start + np.arange(int((end - start) * rate + 1e-6) + 1) / rate


def _watch(
    index: int, recording: Recording, estimator: Estimator, settings: Settings, known: KnownSensor | None
) -> Findings:
    if not len(recording.times):
        return Findings([])
    if recording.kind == "lidar":
        return watch_lidar(index, recording, estimator, settings.max_range)
    size = for_sensor(settings.image_size, recording.name) or (known and known.image_size)
    lens = guess_lens(np.concatenate(recording.frames).reshape(-1, 3), size)
    lens = replace(lens, focal=known.focal_length) if known and known.focal_length else lens
    return Findings(watch_camera(index, recording, estimator, lens), FORWARD_FROM_OPTICAL, lens=lens)


def _starts(
    recordings: Sequence[Recording],
    findings: Sequence[Findings],
    offsets: Sequence[float],
    rig: dict[str, KnownSensor],
    settings: Settings,
    frames: int,
) -> list[Placement]:
    """What is known of each sensor's placement before anybody is matched."""
    starts = []
    for index, (recording, found) in enumerate(zip(recordings, findings, strict=True)):
        known, start = rig.get(recording.name), Placement.fixed(frames)
        if known is not None and index:
            pose = findings[0].base_from_sensor @ (np.linalg.inv(rig[recordings[0].name].pose) @ known.pose)[:3]
            start = replace(
                Placement.fixed(frames, pose[:, :3] @ found.base_from_sensor.T, pose[:, 3]), known_pose=True
            )
        given = index > 0 and for_sensor(settings.offset, recording.name) is not None
        starts.append(
            replace(
                start,
                offset=offsets[index],
                lens=found.lens,
                known_offset=given,
                known_lens=bool(known and known.focal_length),
            )
        )
    return starts


def _person(index: int, subject: Subject, reference_from_base: np.ndarray, recordings: Sequence[Recording]) -> Person:
    body, rotations, betas = subject.sites.body, subject.pose.rotations.copy(), subject.pose.betas
    rotations[:, 0] = reference_from_base @ rotations[:, 0]
    pelvis = body.joints.at(betas)[0]
    poses, trans = matrix_to_rotvec(rotations), (subject.pose.trans + pelvis) @ reference_from_base.T - pelvis
    posture = body.posture(rotvec_to_matrix(poses), trans, betas)
    return Person(
        index, subject.times, poses.reshape(-1, 72), trans, betas, posture.joints,
        body.keypoints.posed(betas, posture).astype(float), subject.joint_error(), subject.observed,
        tuple(recordings[sensor].name for sensor in sorted(subject.person)),
    )  # fmt: skip


def _points(subject: Subject, reference_from_base: np.ndarray) -> list[np.ndarray]:
    """The LiDAR points on a person in each of their frames."""
    clouds = [np.zeros((0, 3), np.float32)] * len(subject.times)
    for at, frames, view in subject.views:
        if view.by_lidar:
            points = subject.bank.placements[view.sensor].carry(frames, view.measured[..., :3]) @ reference_from_base.T
            for frame, cloud, parts in zip(at, points.astype(np.float32), view.measured[..., 3], strict=True):
                clouds[frame] = np.concatenate([clouds[frame], cloud[parts < 24]])
    return clouds


def _report(
    index: int, recording: Recording, findings: Sequence[Findings], bank: Bank, reason: str | None
) -> SensorReport:
    report = SensorReport(
        recording.name,
        recording.kind,
        len(recording.times),
        reason is None,
        reason,
        skipped=list(recording.skipped.values()),
    )
    if reason is not None:
        return report
    placement, pose, base = bank.placements[index], np.eye(4), findings[0].base_from_sensor
    first = min(np.searchsorted(bank.times, recording.times[0] + placement.offset - 0.01), len(bank.times) - 1)
    pose[:3, :3], pose[:3, 3] = (
        base.T @ placement.rotations[first] @ findings[index].base_from_sensor,
        base.T @ placement.positions[first],
    )
    return replace(
        report,
        time_offset=round(placement.offset, 4),
        moving=placement.moving or findings[index].moving,
        reference_from_sensor=(pose.round(9) + 0).tolist(),
        confidence=round(placement.confidence, 2),
        focal_length=placement.lens and round(placement.lens.focal, 1),
        image_size=placement.lens and list(placement.lens.size),
    )


def _floor(findings: Sequence[Findings], bank: Bank, people: Sequence[Person], has_lidar: bool) -> Floor | None:
    reference_from_base = findings[0].base_from_sensor.T
    for index, placement in bank.placements.items():
        if (depth := findings[index].floor) is not None:
            normal = placement.rotations[0, :, 2]
            return Floor(
                (reference_from_base @ normal).tolist(), float(-depth - normal @ placement.positions[0]), "scan"
            )
    if not people:
        return None
    plane = floor_from_feet([person.joints for person in people], np.array([0, 0, 1.0]) if has_lidar else None)
    return Floor(plane[:3].tolist(), float(plane[3]), "feet")
