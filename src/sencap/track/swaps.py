"""Undoing the exchange of two people by one sensor, which the sensors that were matched to it have had to follow."""

from itertools import combinations

import numpy as np

from sencap.estimate.sighting import Sighting, joined

NEAR, FAR = 0.15, 1.2  # seconds either side of a moment, between which a sensor's tracks are compared
Someone = dict[int, Sighting]  # by sensor


def untangle(people: list[Someone], offsets: dict[int, float]) -> list[Someone]:
    """Exchange the rest of two people's lives wherever more sensors' own tracks cross over than carry on."""
    people = list(people)
    for first, second in combinations(range(len(people)), 2):
        done = -np.inf
        for moment in _crossings(people[first], people[second], offsets):
            if moment > done + NEAR and _votes_to_swap(people[first], people[second], offsets, moment) > 0:
                (a, b), (c, d) = (_cut(people[index], offsets, moment) for index in (first, second))
                people[first], people[second], done = _spliced(a, d), _spliced(c, b), moment
    return [person for person in people if person]


def _crossings(a: Someone, b: Someone, offsets: dict[int, float]) -> list[float]:
    """When tracks pass from one to the other, as the median of those that do so at about the same time."""
    moments = []
    for sensor in a.keys() & b.keys():
        for track in np.intersect1d(a[sensor].tracks, b[sensor].tracks):
            mine, theirs = (seen.times[seen.tracks == track] for seen in (a[sensor], b[sensor]))
            times = np.union1d(mine, theirs)
            changes = np.flatnonzero(np.diff(np.isin(times, mine)))
            moments += list((times[changes] + times[changes + 1]) / 2 + offsets[sensor])
    ordered = np.sort(moments)
    return sorted({float(np.median(ordered[np.abs(ordered - moment) < 2 * NEAR])) for moment in ordered})


def _votes_to_swap(a: Someone, b: Someone, offsets: dict[int, float], moment: float) -> float:
    def tracks(person: Someone, sensor: int, side: int) -> set[int]:
        """The one track that the person mostly had on one side of the moment, if any."""
        if sensor not in person:
            return set()
        waits = side * (person[sensor].times + offsets[sensor] - moment)
        near = person[sensor].tracks[(waits > NEAR) & (waits < FAR)]
        return {int(np.bincount(near).argmax())} if len(near) else set()

    votes = 0.0
    for sensor in a.keys() | b.keys():
        a0, a1, b0, b1 = (tracks(person, sensor, side) for person in (a, b) for side in (-1, 1))
        votes += len(a0 & b1) + len(b0 & a1) - len(a0 & a1) - len(b0 & b1)
        if a0 and a1 and b0 and b1 and len(a0 | a1 | b0 | b1) == 3 and (a0 == a1 or b0 == b1):
            votes += 0.5  # a track that carries on just as its neighbour breaks may have jumped to that one
    return votes


def _cut(person: Someone, offsets: dict[int, float], moment: float) -> tuple[Someone, Someone]:
    early = {sensor: seen.times + offsets[sensor] < moment for sensor, seen in person.items()}
    return (
        {sensor: person[sensor].select(chosen) for sensor, chosen in early.items() if chosen.any()},
        {sensor: person[sensor].select(~chosen) for sensor, chosen in early.items() if not chosen.all()},
    )


def _spliced(head: Someone, tail: Someone) -> Someone:
    return {sensor: joined([part[sensor] for part in (head, tail) if sensor in part]) for sensor in head | tail}
