"""Bringing the sensors, one by one, into the reference's frame and onto its clock."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sencap.estimate.sighting import LIMB_JOINTS, Sighting
from sencap.refine.evidence import keypoint_rows
from sencap.refine.rig_step import changed, normal_equations, sensor_jacobian, solve_change
from sencap.refine.rows import KEYPOINT_SITES, VERTEX_SITES
from sencap.track.bank import Bank
from sencap.track.clocks import likely_offsets
from sencap.track.placement import Placement
from sencap.track.register import Registration, agreement, register
from sencap.track.skeletons import Skeletons
from sencap.track.witness import Witness

POOREST_QUALITY, BEST_QUALITY = 0.95, 3.0
BUMPED_QUALITY = 1.7  # that it takes to move a sensor which had settled, and may now only see other people
SHORTEST_OVERLAP = 1.0  # seconds, for an offset that the clocks do not state
STATED_CLOCK_BONUS = 1.07  # by which another offset must beat the one that the clocks state
SAME_OFFSET = 0.08  # seconds, within which the fit finds the rest
AMBIGUOUS = 0.985  # a second offset this nearly as good leaves the clock unsettled


def assemble(
    times: np.ndarray, witnesses: Sequence[Witness], ahead: bool = False, wanted: Mapping[int, float] | None = None
) -> tuple[Bank, dict[int, str]]:
    """The people and the placed sensors, and why each of the rest was left out.

    Some sensors may be `wanted` to reach a higher confidence than usual.
    """
    reference, *others = witnesses
    bank, reasons = Bank(times, ahead=ahead), {}
    bank.add(reference.source.sensor, reference.start, _through(reference.findings.sightings, reference.start))
    # One whose clock is in doubt comes first, or others that were misled by it would bear it out.
    waiting = sorted(others, key=lambda w: (not w.start.doubted, not _stays(w.start), w.source.kind == "camera"))
    while waiting:  # a sensor that shares nobody with the reference may share somebody with one placed later
        placed = len(bank.placements)
        for witness in waiting:
            outcome, sensor = _place(bank, witness), witness.source.sensor
            if isinstance(outcome, Placement) and wanted and outcome.confidence < wanted.get(sensor, 0):
                outcome = "it has yet to agree well enough with the others"
            if isinstance(outcome, str) and not _stays(witness.start):
                reasons[sensor] = outcome
            else:
                reasons.pop(sensor, None)
                placement = witness.start if isinstance(outcome, str) else outcome
                bank.add(sensor, placement, _through(witness.findings.sightings, placement))
        waiting = [witness for witness in waiting if witness.source.sensor in reasons and len(bank.placements) > placed]
    bank.finish()
    return bank, reasons


def _stays(start: Placement) -> bool:
    """Whether the sensor is known to be there even when it shares nobody with the others."""
    return start.known_pose or (start.settled and not start.moving and not start.doubted)


def _place(bank: Bank, witness: Witness) -> Placement | str:
    start, times, tracks = witness.start, bank.times, _through(witness.findings.sightings, witness.start)
    if not tracks:
        return "nobody was found in it"
    if not bank.people:
        # In a stream, a moving sensor's path is known up to now.
        return (
            replace(start, doubted=False)
            if start.settled and bank.ahead
            else "the reference saw nobody to match its people with"
        )
    known, offsets = bank.skeletons(), {start.offset: STATED_CLOCK_BONUS}
    quality = agreement(start, _skeletons(tracks, times - start.offset)[0], known).quality if start.settled else 0
    kept = (
        replace(start, confidence=min(quality / BEST_QUALITY, 1), doubted=False) if quality >= POOREST_QUALITY else None
    )
    if kept and not start.doubted:
        return kept
    if kept and abs(start.offset - witness.source.offset) < SAME_OFFSET:  # both stated, and borne out so far
        offsets[start.offset] *= STATED_CLOCK_BONUS
    if not start.known_offset:
        sightings = [
            (seen, bank.placements[sensor].offset)
            for person in bank.people
            for sensor, seen in list(person.items())[:2]
        ]
        likely = likely_offsets(tracks, sightings, start.offset)
        offsets |= {offset: likeness**0.7 for offset, likeness in likely.items() if abs(offset - start.offset) > 0.035}
    options: list[tuple[float, float, Registration]] = []
    for offset, bonus in offsets.items():
        own = _skeletons(tracks, times - offset)[0]
        found = agreement(start, own, known) if start.known_pose and len(own.frames) else register(own, known, times)
        if found is not None and len(found.rows):
            seconds = np.ptp(times[own.frames[found.rows]])
            if offset == start.offset or seconds >= SHORTEST_OVERLAP:
                options.append((found.quality * found.chances**0.15 * found.coverage**0.3 * bonus, offset, found))
    options.sort(key=lambda option: -option[0])
    if kept and (not options or abs(options[0][1] - start.offset) < SAME_OFFSET):
        return kept
    if not options or options[0][2].quality < (BUMPED_QUALITY if _stays(start) and start.settled else POOREST_QUALITY):
        return "none of its people moves like anyone that the other sensors saw"
    score, offset, found = options[0]
    for rival, other, _ in options[1:] if offset != start.offset else ():
        if rival > AMBIGUOUS * score and abs(other - offset) > 0.3:
            return f"the motion fits clock offsets of {offset:.2f} s and {other:.2f} s equally; give one with --offset"
    placement = replace(
        start, rotations=found.placement.rotations, positions=found.placement.positions, moving=found.placement.moving
    )
    placement = replace(
        placement,
        offset=float(offset),
        held=0 * start.held,
        settled=False,
        doubted=False,
        confidence=min(found.quality / BEST_QUALITY, 1),
    )
    return placement if placement.lens is None or start.known_pose else _resect(placement, tracks, known, found, times)


def _resect(
    placement: Placement, tracks: Sequence[Sighting], known: Skeletons, found: Registration, times: np.ndarray
) -> Placement:
    """Settle a camera's pose and focal length by reprojecting the known people's limbs, taking in more as they fit."""
    held = placement.known_offset
    placement = replace(placement, known_offset=True)
    own, measured = _skeletons(tracks, times - placement.offset)
    measured[:, :5] = measured[:, 17:] = 0
    for slack in (4, 2):
        frames, at = own.frames[found.rows], np.arange(len(found.rows))
        places = np.zeros((len(at), VERTEX_SITES, 3), np.float32)
        places[:, KEYPOINT_SITES:] = known.joints[found.partners][:, [15] * 5 + LIMB_JOINTS + [0] * 6]
        for _ in range(3):
            assert placement.lens is not None
            rows = keypoint_rows(
                at, frames, places[:, KEYPOINT_SITES:], measured[found.rows], placement, placement.lens, slack
            )
            rows = replace(rows, weights=0.1 * rows.weights)  # the joints are rougher than a fitted body's keypoints
            jacobian = sensor_jacobian(rows, frames, places, 0 * places, placement)
            sums = normal_equations(len(times), frames[rows.frames], rows, jacobian)
            placement = changed(placement, solve_change(sums, placement, times), known.centres[found.partners].mean(0))
        found = agreement(placement, _skeletons(_through(tracks, placement), times - placement.offset)[0], known)
        if not len(found.rows):
            break
    return replace(placement, known_offset=held)


def _skeletons(tracks: Sequence[Sighting], times: np.ndarray) -> tuple[Skeletons, np.ndarray]:
    """All tracks at `times` on their own clock, and the measurements of each row."""
    views = [track.at(times) for track in tracks]
    skeletons = Skeletons.stack([Skeletons.of(frames, view, owner) for owner, (frames, view) in enumerate(views)])
    return skeletons, np.concatenate([view.measured for _, view in views])


def _through(tracks: Sequence[Sighting], placement: Placement) -> Sequence[Sighting]:
    return tracks if placement.lens is None else [track.through(placement.lens) for track in tracks]
