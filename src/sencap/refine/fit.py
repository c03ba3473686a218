"""Fitting every body and every sensor's placement to all the measurements, by turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sencap.refine.evidence import CLOTHING
from sencap.refine.rig_step import add_normal_equations, changed, sensor_jacobian, solve_change
from sencap.refine.rows import VERTEX_SITES, Rows
from sencap.refine.stillness import reconsidered
from sencap.refine.subject import Subject
from sencap.track.bank import Bank

REFERENCE = 0


@dataclass(frozen=True)
class Round:
    slack: float = 1.0  # by how much the limit for outliers is widened
    smooth: bool = False  # whether to decide afresh how steady each joint is
    reconsider: bool = False  # and which sensors move
    rig: bool = True  # whether the sensors are stepped too


THOROUGH = (Round(2.5, smooth=True), Round(2, reconsider=True), Round(1.5, smooth=True), Round(reconsider=True), Round(smooth=True), Round())  # fmt: skip


def fit(bank: Bank, subjects: Sequence[Subject], rounds: Sequence[Round] = THOROUGH) -> "Evidence":
    """Update the subjects' poses and the bank's placements. Returns the last round's evidence."""
    has_rig = any(len(subject.views) > 1 for subject in subjects) and any(turn.rig for turn in rounds)
    for subject in subjects:
        subject.set_pose(subject.pose, surface=True)
        subject.fitted = True
    for turn, later in zip(rounds, range(len(rounds))[::-1], strict=True):
        if turn.smooth:
            for subject in subjects:
                subject.smooth_like_the_motion()
        evidence = Evidence.gather(bank, subjects, turn.slack, has_rig and turn.rig)
        if has_rig and turn.rig:
            if turn.reconsider and evidence.reconsider():
                evidence = Evidence.gather(bank, subjects, turn.slack, True)
            evidence.adjust_rig()
        for subject, rows in zip(subjects, evidence.rows, strict=True):
            subject.step([*rows.values(), subject.pose_rows()], surface=later > 0)
            if has_rig and later:
                subject.resample()
    if has_rig:
        _back_to_the_reference(bank, subjects)
    return evidence


def _back_to_the_reference(bank: Bank, subjects: Sequence[Subject]) -> None:
    """The reference moves in the fit as the others do, or they and the bodies would hold each other in place."""
    turn, origin = bank.placements[REFERENCE].rotations[0].T, bank.placements[REFERENCE].positions[0]
    for sensor, old in bank.placements.items():
        bank.placements[sensor] = replace(
            old, rotations=turn @ old.rotations, positions=(old.positions - origin) @ turn.T
        )
    for subject in subjects:
        subject.set_pose(subject.pose.moved(subject.sites.body, turn, -turn @ origin), surface=False)


@dataclass(frozen=True)
class Evidence:
    bank: Bank
    subjects: Sequence[Subject]
    rows: list[dict[int, Rows]]  # for each subject, by sensor
    sums: dict[int, np.ndarray]  # each sensor's normal equations
    jacobians: list[
        tuple[int, np.ndarray, Rows, np.ndarray]
    ]  # a sensor, and its rows with their frames and derivatives
    pivot: np.ndarray

    @classmethod
    def gather(cls, bank: Bank, subjects: Sequence[Subject], slack: float, of_rig: bool) -> "Evidence":
        evidence = [subject.evidence(slack) for subject in subjects]
        sums, jacobians = {sensor: np.zeros((len(bank.times), 8, 9)) for sensor in bank.placements}, []
        for subject, found in zip(subjects, evidence, strict=True):
            if of_rig and len(found) > 1:  # somebody whom one sensor saw says nothing of the rig
                velocities = subject.velocities()
                for sensor, rows in found.items():
                    jacobian = sensor_jacobian(
                        rows, subject.frames, subject.places, velocities, bank.placements[sensor]
                    )
                    add_normal_equations(sums[sensor], subject.frames, rows, jacobian)
                    jacobians.append((sensor, subject.frames[rows.frames], rows, jacobian))
        return cls(
            bank,
            subjects,
            evidence,
            sums,
            jacobians,
            np.concatenate([subject.pose.trans for subject in subjects]).mean(0),
        )

    def residual(self, sensor: int) -> float | None:
        """The median misfit: metres from a LiDAR's points to the bodies' skin, or pixels from a camera's keypoints."""
        placement, misses = self.bank.placements[sensor], [np.zeros(0)]
        for subject, rows in (
            (s, found[sensor]) for s, found in zip(self.subjects, self.rows, strict=True) if sensor in found
        ):
            if placement.lens is None:
                misses.append(np.abs(rows.residuals[rows.sites >= VERTEX_SITES] - CLOTHING))
            else:  # its rows come in pairs, across and down the image
                distances = np.linalg.norm(subject.pose.trans - placement.positions[subject.frames], axis=1)
                misses.append(
                    np.hypot(*rows.residuals.reshape(-1, 2).T) * placement.lens.focal / distances[rows.frames[::2]]
                )
        return round(float(np.median(everything)), 4) if len(everything := np.concatenate(misses)) else None

    def reconsider(self) -> bool:
        """Free the sensors that prove to move and stiffen those that prove still; true if there were any."""
        others = list(self.bank.placements.items())[1:]
        switched = {
            s: new for s, old in others if (new := reconsidered(old, self.sums[s], self.bank.times, self.pivot))
        }
        self.bank.placements.update(switched)
        return bool(switched)

    def adjust_rig(self) -> None:
        """Step the sensors, and bring the rows up to date with that."""
        placements = self.bank.placements
        changes = {
            sensor: solve_change(self.sums[sensor], placement, self.bank.times)
            for sensor, placement in placements.items()
        }
        if not placements[REFERENCE].known_offset:
            lag = changes[REFERENCE][:, 7].copy()  # results stay on the reference's clock
            for change in changes.values():
                change[:, 7] -= lag
        placements.update(
            {sensor: changed(placements[sensor], change, self.pivot) for sensor, change in changes.items()}
        )
        for sensor, frames, rows, jacobian in self.jacobians:
            rows.residuals[:] += np.einsum("nk,nk->n", jacobian, changes[sensor][frames])
