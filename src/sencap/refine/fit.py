"""Fitting every body and every sensor's placement to all the measurements, by turns."""

from collections.abc import Sequence

import numpy as np

from sencap.refine.evidence import T
from sencap.refine.rig_step import Change, add_normal_equations, changed, sensor_jacobian, solve_change
from sencap.refine.rows import Rows
from sencap.refine.subject import Subject
from sencap.track.bank import Bank


def fit(bank: Bank, subjects: Sequence[Subject]) -> None:
    """Update the subjects' poses and the bank's placements."""
    rounds = T["it"]
    for turn in range(rounds):
        slack = max(1.0, 2.5 - 0.5 * turn)
        if turn in (0, 2):
            for subject in subjects:
                subject.smooth_like_the_motion()
        evidence = [subject.evidence(slack) for subject in subjects]
        if len(bank.placements) > 1:
            _adjust_rig(bank, subjects, evidence)
        for subject, rows in zip(subjects, evidence, strict=True):
            subject.step([*rows.values(), subject.pose_rows()], surface=turn < rounds - 1)
            if len(bank.placements) > 1:
                subject.resample()


def _adjust_rig(bank: Bank, subjects: Sequence[Subject], evidence: Sequence[dict[int, Rows]]) -> None:
    """Step the sensors, and bring the rows up to date with that."""
    sums = {sensor: np.zeros((len(bank.times), 8, 9)) for sensor in bank.placements}
    jacobians = []
    for subject, found in zip(subjects, evidence, strict=True):
        velocities = subject.velocities()
        for sensor, rows in found.items() if len(found) > 1 else ():  # somebody seen by one sensor says nothing of the rig
            jacobian = sensor_jacobian(rows, subject.frames, subject.places, velocities, bank.placements[sensor])
            add_normal_equations(sums[sensor], subject.frames, rows, jacobian)
            jacobians.append((sensor, subject.frames[rows.frames], rows, jacobian))
    changes = {sensor: solve_change(sums[sensor], placement, bank.times) for sensor, placement in bank.placements.items()}
    # The reference has its say like the others, and then everything is seen from it again. Otherwise the bodies and
    # the other sensors would hold each other in place, and the reference would take many rounds to drag them along.
    (reference, anchor), *_ = bank.placements.items()
    gauge = changes[reference].values.copy()
    gauge[:, :6] *= not any(placement.known_pose for placement in bank.placements.values())
    gauge[:, 7] *= not any(placement.known_offset for placement in bank.placements.values())
    pivot = np.concatenate([subject.pose.trans for subject in subjects]).mean(0)
    changes[reference].values[:, [0, 1, 2, 3, 4, 5, 7]] = gauge[:, [0, 1, 2, 3, 4, 5, 7]]
    for sensor, placement in bank.placements.items():
        changes[sensor] = changes[sensor].less(Change(gauge), placement.positions - anchor.positions)
        bank.placements[sensor] = changed(placement, changes[sensor], pivot)
    for sensor, frames, rows, jacobian in jacobians:
        rows.residuals[:] += np.einsum("nk,nk->n", jacobian, changes[sensor].values[frames])
