"""Fitting every body and every sensor's placement to all the measurements, by turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sencap.refine.rig_step import add_normal_equations, changed, sensor_jacobian, solve_change
from sencap.refine.rows import Rows
from sencap.refine.stillness import reconsidered
from sencap.refine.subject import Subject
from sencap.track.bank import Bank

REFERENCE, ROUNDS = 0, 6
SMOOTHING_ROUNDS, STILLNESS_ROUNDS = (0, 2), (1, 3)  # when those are decided afresh


def fit(bank: Bank, subjects: Sequence[Subject]) -> None:
    """Update the subjects' poses and the bank's placements."""
    has_rig = any(len(subject.views) > 1 for subject in subjects)
    for turn in range(ROUNDS):
        slack = max(1.0, 2.5 - 0.5 * turn)
        if turn in SMOOTHING_ROUNDS:
            for subject in subjects:
                subject.smooth_like_the_motion()
        evidence = _Evidence.gather(bank, subjects, slack)
        if has_rig:
            if turn in STILLNESS_ROUNDS and evidence.reconsider():
                evidence = _Evidence.gather(bank, subjects, slack)
            evidence.adjust_rig()
        for subject, rows in zip(subjects, evidence.rows, strict=True):
            subject.step([*rows.values(), subject.pose_rows()], surface=turn < ROUNDS - 1)
            if has_rig:
                subject.resample()
    if has_rig:
        _back_to_the_reference(bank, subjects)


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
class _Evidence:
    bank: Bank
    rows: list[dict[int, Rows]]  # for each subject, by sensor
    sums: dict[int, np.ndarray]  # each sensor's normal equations
    jacobians: list[
        tuple[int, np.ndarray, Rows, np.ndarray]
    ]  # a sensor, and its rows with their frames and derivatives
    pivot: np.ndarray

    @classmethod
    def gather(cls, bank: Bank, subjects: Sequence[Subject], slack: float) -> "_Evidence":
        evidence = [subject.evidence(slack) for subject in subjects]
        sums, jacobians = {sensor: np.zeros((len(bank.times), 8, 9)) for sensor in bank.placements}, []
        for subject, found in zip(subjects, evidence, strict=True):
            if len(found) > 1:  # somebody whom one sensor saw says nothing of the rig
                velocities = subject.velocities()
                for sensor, rows in found.items():
                    jacobian = sensor_jacobian(
                        rows, subject.frames, subject.places, velocities, bank.placements[sensor]
                    )
                    add_normal_equations(sums[sensor], subject.frames, rows, jacobian)
                    jacobians.append((sensor, subject.frames[rows.frames], rows, jacobian))
        return cls(
            bank, evidence, sums, jacobians, np.concatenate([subject.pose.trans for subject in subjects]).mean(0)
        )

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
