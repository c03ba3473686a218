"""From the pipeline's working state to records, in the reference sensor's own axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sencap.body.rotations import matrix_to_rotvec, rotvec_to_matrix
from sencap.estimate.sighting import NOT_BODY
from sencap.records import Floor, Person, SensorReport
from sencap.refine.floor import floor_from_feet
from sencap.refine.subject import Subject
from sencap.track.bank import Bank
from sencap.track.watch import Witness


class Answers:
    def __init__(self, bank: Bank, witnesses: Sequence[Witness]) -> None:
        self.bank, self.witnesses = bank, witnesses
        self.reference_from_base = witnesses[0].findings.base_from_sensor.T

    def person(self, index: int, subject: Subject) -> Person:
        body = subject.sites.body
        pose = subject.pose.moved(body, self.reference_from_base)
        poses, trans, betas = matrix_to_rotvec(pose.rotations), pose.trans, pose.betas
        posture = body.posture(rotvec_to_matrix(poses), trans, betas)
        return Person(
            id=index,
            times=subject.times,
            poses=poses.reshape(-1, 72),
            trans=trans,
            betas=betas,
            joints=posture.joints,
            keypoints=body.keypoints.posed(betas, posture).astype(float),
            joint_error=subject.joint_error(),
            observed=subject.observed,
            sensors=tuple(self.witnesses[sensor].recording.name for sensor in sorted(subject.person)),
        )

    def points(self, subject: Subject) -> list[np.ndarray]:
        """The LiDAR points on a person in each of their frames."""
        clouds = [np.zeros((0, 3), np.float32)] * len(subject.times)
        for at, frames, view in subject.views:
            if view.by_lidar:
                points = self.bank.placements[view.sensor].carry(frames, view.measured[..., :3])
                points = (points @ self.reference_from_base.T).astype(np.float32)
                for frame, cloud, parts in zip(at, points, view.measured[..., 3], strict=True):
                    clouds[frame] = np.concatenate([clouds[frame], cloud[parts < NOT_BODY]])
        return clouds

    def sensor(self, witness: Witness, reason: str | None) -> SensorReport:
        recording, skipped = witness.recording, list(witness.recording.skipped.values())
        report = SensorReport(recording.name, recording.kind, len(recording.times), not reason, reason, skipped=skipped)
        if reason:
            return report
        placement, pose = self.bank.placements[witness.sensor], np.eye(4)
        first = np.abs(self.bank.times - placement.offset - recording.times[0]).argmin()
        pose[:3, :3] = self.reference_from_base @ placement.rotations[first] @ witness.findings.base_from_sensor
        pose[:3, 3] = self.reference_from_base @ placement.positions[first]
        if lens := placement.lens:
            report = replace(report, focal_length=round(float(lens.focal), 1), image_size=list(lens.size))
        return replace(
            report,
            time_offset=round(float(placement.offset), 4) + 0,
            moving=placement.moving or witness.findings.moving,
            reference_from_sensor=(pose.round(9) + 0).tolist(),
            confidence=round(float(placement.confidence), 2),
        )

    def floor(self, people: Sequence[Person]) -> Floor | None:
        """From the first LiDAR whose scans show it, or else from the people's feet."""
        for sensor, placement in self.bank.placements.items():
            if (level := self.witnesses[sensor].findings.floor) is not None:
                normal = placement.rotations[0, :, 2]
                offset = float(-level - normal @ placement.positions[0])
                return Floor((self.reference_from_base @ normal).tolist(), offset, "scan")
        if not people:
            return None
        up = np.array([0, 0, 1.0]) if self.witnesses[0].recording.kind == "lidar" else None
        plane = floor_from_feet([person.joints for person in people], up)
        return Floor(plane[:3].tolist(), float(plane[3]), "feet")
