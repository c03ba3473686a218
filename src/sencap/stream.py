"""The method frame by frame: the same stages as a whole recording goes through, on a window that ends now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sencap.body.rotations import matrix_to_rotvec, rotvec_to_matrix
from sencap.estimate.estimator import Estimator
from sencap.estimate.fusion import StreamFusion
from sencap.records import Floor, Person, SensorReport
from sencap.refine.answers import Answers
from sencap.refine.assemble import assemble
from sencap.refine.body_step import Pose, Shape, Sites
from sencap.refine.fit import Round, fit
from sencap.refine.stillness import reconsidered
from sencap.refine.subject import Subject
from sencap.settings import Settings
from sencap.track.bank import Bank
from sencap.track.identities import Identities
from sencap.track.placement import Placement
from sencap.track.streams import HISTORY, CameraStream, LidarStream, SensorStream
from sencap.track.witness import Rig, Source, Witness, first_lens, first_witness

QUICK_FRAMES, RIG_FRAMES = 3, 10  # in the fit of everyone, and in that of the rig
QUICK = (Round(2, smooth=True, rig=False), Round(1.2, rig=False))
RIG, NEW_RIG = (
    [Round(smooth=True, reconsider=True, stiffen=False)],
    [Round(2.5, smooth=True), Round(2), Round(1.5), Round()],
)
RIG_PEOPLE = 2
LONGEST_DELAY = 1.0  # seconds for which a frame is still improved; more gains nothing
LINK_SECONDS, LINK_EVERY, SEARCH_EVERY = 1.5, 0.5, 2.0  # how much history says who is who, and how often that is asked
PROOF_SECONDS = 2.5  # of shared motion, after which a placed sensor's clock is searched for once
RIG_MEMORY, SHAPE_MEMORY = 0.93, 0.995  # the share of their certainty that is left after each frame
FIRST_CLOCK_STIFFNESS = 1e7  # holds a new sensor's offset, which its first few frames would send astray
MARGIN = 0.25  # seconds of a sensor's frames either side of a window
POINTS = 256  # kept for each person and frame, to show


@dataclass(frozen=True)
class Snapshot:
    time: float
    people: list[Person]  # those seen at that time, over the frames that may still change
    points: list[list[np.ndarray]]
    sensors: list[SensorReport]
    floor: Floor | None
    thorough: bool = False  # whether this is the second answer for its time


@dataclass(eq=False)
class Sensor:
    source: Source
    stream: SensorStream
    placement: Placement | None = None  # over the stream's times, once it is placed
    reason: str | None = "nobody was found in it"
    sums: np.ndarray = field(default_factory=lambda: np.zeros((0, 8, 9)))  # its normal equations at each of those times
    placed_at: float = np.inf
    proven: bool = False
    search_at: float = -np.inf  # when it may next be looked for, if it has no place

    @property
    def offset(self) -> float:
        return self.placement.offset if self.placement else self.source.offset


@dataclass
class _Someone:
    fusion: StreamFusion
    tracks: dict[int, int] = field(default_factory=dict)  # by sensor
    past: tuple[np.ndarray, Pose] | None = None  # the latest frames' times and poses
    shape: Shape | None = None


class Stream:
    def __init__(self, estimator: Estimator, sites: Sites, settings: Settings, rig: Rig) -> None:
        self.estimator, self.sites, self.settings, self.rig = estimator, sites, settings, rig
        self.delay = min(settings.lookahead or 0, LONGEST_DELAY)
        self.sensors: list[Sensor] = []  # the reference first
        self.people: dict[int, _Someone] = {}
        self.identities, self.times, self.linked_at = Identities(), np.zeros(0), -np.inf
        self.linked: set[tuple[int, int]] = set()  # the tracks that there were then, each with its sensor
        self.floor: Floor | None = None
        self.reports: list[SensorReport] = []

    def add(self, source: Source, image_size: tuple[int, int] | None = None) -> Sensor:
        """Take on a sensor; the first is the reference. Its frames go to its own `stream`."""
        lens_for = partial(first_lens, source.name, size=image_size, settings=self.settings, rig=self.rig)
        stream = (
            LidarStream(source.sensor, self.estimator, self.settings.max_range)
            if source.kind == "lidar"
            else CameraStream(source.sensor, self.estimator, lens_for)
        )
        self.sensors.append(Sensor(source, stream))
        return self.sensors[-1]

    def answer(self, time: float) -> Iterator[Snapshot]:
        """Everyone at a time later than the last. First comes a quick answer, if anybody is known; then a better one.

        The second takes in new people and sensors and adjusts the rig, and may be passed over now and then.
        """
        self._advance(time)
        answers = self._fit(list(self.people), QUICK_FRAMES, QUICK)
        if answers:
            yield self._snapshot(answers)
        placed = self._link()
        answers = {who: answer for who, answer in answers.items() if who in self.people}
        guides = sorted(self.people, key=lambda who: -len(self.people[who].tracks))[:RIG_PEOPLE]
        guides = [who for who in guides if len(self.people[who].tracks) > 1]
        answers |= self._fit(guides, RIG_FRAMES, NEW_RIG if placed else RIG)
        answers |= self._fit([who for who in self.people if who not in answers], QUICK_FRAMES, QUICK)
        report = Answers(self._bank(len(self.times)), self._witnesses(0))
        self.reports = [report.sensor(sensor.source.sensor, sensor.reason) for sensor in self.sensors]
        yield replace(self._snapshot(answers), thorough=True)

    def _snapshot(self, answers: dict[int, tuple[Person, list[np.ndarray]]]) -> Snapshot:
        people, points = ([answers[who][part] for who in sorted(answers)] for part in (0, 1))
        return Snapshot(self.times[-1], people, points, self.reports, self.floor)  # type: ignore[arg-type]

    def _advance(self, time: float) -> None:
        """Add a frame, forget old ones, and expect moving sensors to go on as they were going."""
        old = self.times
        kept = np.flatnonzero(old > time - HISTORY)
        self.times = np.append(old[kept], time)
        for sensor in self.sensors:
            if (placement := sensor.placement) is None:
                continue
            sensor.placement = new = placement.at(np.append(kept, -1))
            sensor.sums = np.vstack([sensor.sums[kept], np.zeros((1, 8, 9))])
            if sensor.source.sensor and not new.known_pose and time < sensor.placed_at + PROOF_SECONDS:
                sensor.placement = replace(new, moving=len(self.times) > 2)  # until it has had time to prove still
            if placement.moving and len(old) > 3:
                share = min((time - old[-1]) / (old[-1] - old[-3]), 2)
                turn = matrix_to_rotvec(placement.rotations[-1] @ placement.rotations[-3].T)
                new.rotations[-1] = rotvec_to_matrix(share * turn) @ placement.rotations[-1]
                new.positions[-1] += share * (placement.positions[-1] - placement.positions[-3])

    def _bank(self, frames: int) -> Bank:
        """An empty one over the latest frames."""
        placements = {s.source.sensor: s.placement.at(np.s_[-frames:]) for s in self.sensors if s.placement}
        return Bank(self.times[-frames:], placements, ahead=True)

    def _keep(self, bank: Bank) -> None:
        """Take over its placements."""
        earlier = len(self.times) - len(bank.times)
        for index, new in bank.placements.items():
            old = self.sensors[index].placement
            placement = new.at(np.arange(-earlier, len(bank.times)).clip(0))
            if old and old.moving and new.moving:
                placement.rotations[:earlier], placement.positions[:earlier] = (
                    old.rotations[:earlier],
                    old.positions[:earlier],
                )
            if old is None or not new.settled:
                self.sensors[index].sums = np.zeros((len(self.times), 8, 9))
                placement = replace(placement, held=np.diag([0] * 7 + [FIRST_CLOCK_STIFFNESS]))
            self.sensors[index].placement = replace(placement, settled=self.settings.refine or not new.moving)

    def _witnesses(self, frames: int) -> list[Witness]:
        """What each sensor found in the latest frames, and what the user says of its place."""
        witnesses: list[Witness] = []
        start, end = (self.times[-frames] - MARGIN, self.times[-1] + MARGIN) if frames else (np.inf, np.inf)
        for sensor in self.sensors:
            found, reference = (
                sensor.stream.findings(
                    start - sensor.offset, np.inf if sensor.placement is None else end - sensor.offset
                ),
                next(iter(witnesses), None),
            )
            witnesses.append(first_witness(sensor.source, found, reference, frames, self.settings, self.rig))
        return witnesses

    def _link(self) -> bool:
        """If it is due, work out afresh who is who and place what sensors can be. True if any got a new place."""
        now = self.times[-1]
        tracks = {
            (s.source.sensor, track)
            for s in self.sensors
            for track, trail in s.stream.trails.items()
            if trail.is_person
        }
        if tracks <= self.linked and now < self.linked_at + LINK_EVERY - 1e-6:
            return False
        seeing, fresh = ({sensor for sensor, _ in some} for some in (tracks, tracks - self.linked))
        self.linked, self.linked_at = tracks, now
        others = [sensor for sensor in self.sensors[1:] if sensor.source.sensor in seeing]
        sought = [s for s in others if s.placement is None and (now >= s.search_at or s.source.sensor in fresh)]
        doubted = [s for s in others if s.placement and not s.proven and now >= s.placed_at + PROOF_SECONDS][:1]
        frames = len(self.times) if sought or doubted else int((self.times > now - LINK_SECONDS).sum())
        witnesses = []
        for sensor, witness in zip(self.sensors, self._witnesses(frames), strict=True):
            lens = witness.findings.lens
            if sensor.placement and lens and sensor.placement.lens and sensor.placement.lens.size != lens.size:
                sensor.placement, sensor.search_at = None, now  # its image has proved larger than was thought
            if sensor.placement:
                witnesses.append(
                    replace(witness, start=replace(sensor.placement.at(np.s_[-frames:]), doubted=sensor in doubted))
                )
            elif sensor in sought or witness.start.known_pose or not witnesses:
                witnesses.append(witness)
        bank, reasons = assemble(self.times[-frames:], witnesses, ahead=True)
        placed = any(not placement.settled for placement in bank.placements.values())
        self._keep(bank)
        for index in (witness.source.sensor for witness in witnesses):
            sensor = self.sensors[index]
            sensor.reason = reasons.get(index)
            if sensor.reason:
                sensor.placement, sensor.placed_at, sensor.proven = None, np.inf, False
                sensor.search_at = now + (SEARCH_EVERY if sensor in sought and sensor.stream.frames > 10 else 0)
            else:
                sensor.placed_at, sensor.proven = min(sensor.placed_at, now), sensor.proven or sensor in doubted
        paths = bank.paths()
        for sensor in others if paths else ():
            if sensor.placement and sensor.placement.moving and now >= sensor.placed_at + PROOF_SECONDS:
                pivot = paths[0].skeletons.centres[-1]
                sensor.placement = reconsidered(sensor.placement, sensor.sums, self.times, pivot) or sensor.placement
        self._name(bank, self.identities.name(paths, bank.times[-1]))
        if self.floor is None or self.floor.source == "feet":
            self.floor = Answers(bank, witnesses).floor([path.skeletons.joints for path in paths]) or self.floor
        return placed

    def _name(self, bank: Bank, ids: Sequence[int]) -> None:
        for someone in self.people.values():
            someone.tracks = {}
        for who, person in zip(ids, bank.people, strict=True):
            fusion = StreamFusion(self.estimator.weights, self.sites.body, 2 * RIG_FRAMES + 40)
            someone = self.people.setdefault(who, _Someone(fusion))
            for sensor, seen in person.items():  # a track that has gone on as somebody else's is no longer theirs
                trail = self.sensors[sensor].stream.trails[int(seen.tracks[-1])]
                if (
                    trail.sightings[-1].times[0] <= seen.times[-1]
                    or seen.times[-1] + bank.placements[sensor].offset >= bank.times[-1] - seen.interval
                ):
                    someone.tracks[sensor] = int(seen.tracks[-1])
        self.people = {who: someone for who, someone in self.people.items() if who in self.identities.known}

    def _fit(
        self, chosen: Sequence[int], frames: int, rounds: Sequence[Round]
    ) -> dict[int, tuple[Person, list[np.ndarray]]]:
        """The bodies and points of those of the `chosen` who are seen now, from a fit over the latest frames."""
        now = self.times[-1]
        bank = self._bank(max(frames, QUICK_FRAMES - 1 + int((self.times >= now - self.delay - 1e-6).sum())))
        subjects = {who: subject for who in chosen if (subject := self._subject(self.people[who], bank))}
        if not subjects:
            return {}
        if self.settings.refine:
            evidence = fit(bank, list(subjects.values()), rounds)
            if rounds[-1].rig:
                for index, placement in bank.placements.items():
                    held = RIG_MEMORY * placement.held + evidence.sums[index][0, :, :8]
                    bank.placements[index] = replace(placement, held=held)
                    self.sensors[index].sums[-len(bank.times) :, :, :8] = evidence.sums[index][..., :8]
                self._keep(bank)
        answers, found = Answers(bank, self._witnesses(0)), {}
        for who, subject in subjects.items():
            someone, known = self.people[who], subject.known
            someone.past = subject.times, subject.pose
            # A frame is in several windows, and should count only once.
            before = SHAPE_MEMORY * known.stiffness if known else 0
            gained = (subject.shape.stiffness - (known.stiffness if known else 0)) / (2 * len(subject.times))
            someone.shape = Shape(subject.pose.betas, before + gained)
            recent = np.flatnonzero(subject.times >= now - self.delay - 1e-6)
            found[who] = answers.person(who, subject, recent), answers.points(subject, recent, POINTS)
        return found

    def _subject(self, someone: _Someone, bank: Bank) -> Subject | None:
        person = {}
        for index, track in someone.tracks.items():
            placement, trail = bank.placements.get(index), self.sensors[index].stream.trails.get(track)
            if (
                placement
                and trail
                and (seen := trail.between(*(bank.times[[0, -1]] - placement.offset + (-MARGIN, MARGIN))))
            ):
                person[index] = seen.through(placement.lens) if placement.lens else seen
        views = bank.resampled(person)
        if not any(frames[-1] == len(bank.times) - 1 for frames, _ in views):
            return None
        subject = Subject(bank, person, self.sites, someone.fusion, views)
        known = someone.shape
        if (
            known is None
            and self.settings.height
            and self.sensors[0].source.kind == "camera"
            and someone is next(iter(self.people.values()))
        ):
            known = subject.of_height(self.settings.height)
        subject.settle(known, someone.past if self.settings.refine else None)
        return subject
