"""What a capture finds, as plain data. Units are metres, seconds and radians."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

Kind = Literal["lidar", "camera"]


@dataclass(frozen=True)
class Person:
    """One person's motion in the reference sensor's frame and on its clock."""

    id: int
    times: np.ndarray  # (T,); a long absence leaves a hole
    poses: np.ndarray  # (T, 72), axis-angle in SMPL's joint order
    trans: np.ndarray  # (T, 3)
    betas: np.ndarray  # (10,)
    joints: np.ndarray  # (T, 24, 3), exactly what the body gives for the three above
    keypoints: np.ndarray  # (T, 17, 3), COCO's
    joint_error: np.ndarray  # (T, 24), expected
    observed: np.ndarray  # (T,), false where a gap was bridged
    sensors: tuple[str, ...] = ()  # the names of those that saw this person

    def at(self, frames: slice | np.ndarray) -> "Person":
        framewise = ("times", "poses", "trans", "joints", "keypoints", "joint_error", "observed")
        return replace(self, **{name: getattr(self, name)[frames] for name in framewise})


@dataclass(frozen=True)
class Moment:
    """One frame of a `Person`."""

    id: int
    time: float
    pose: np.ndarray  # (72,)
    trans: np.ndarray  # (3,)
    betas: np.ndarray  # (10,)
    joints: np.ndarray  # (24, 3)
    keypoints: np.ndarray  # (17, 3)
    joint_error: np.ndarray  # (24,)
    sensors: tuple[str, ...]

    @classmethod
    def last_of(cls, person: Person) -> "Moment":
        arrays = person.poses[-1], person.trans[-1], person.betas, person.joints[-1], person.keypoints[-1]
        return cls(person.id, float(person.times[-1]), *arrays, person.joint_error[-1], person.sensors)


@dataclass(frozen=True)
class SensorReport:
    name: str
    kind: Kind
    frames: int
    used: bool
    reason: str | None = None  # why it was not used
    time_offset: float | None = None  # add it to the sensor's times to get the reference's
    moving: bool | None = None
    reference_from_sensor: list[list[float]] | None = None  # 4x4, at its first frame if it moves
    confidence: float | None = None  # 0 to 1: how well its people agree with the other sensors'
    residual: float | None = None  # median: metres from a LiDAR's points to the bodies, or a camera's pixels
    focal_length: float | None = None  # pixels
    image_size: list[int] | None = None
    skipped: list[str] = field(default_factory=list)  # damaged frames, each with its cause
    notes: list[str] = field(default_factory=list)  # guesses that were made, and inputs that were passed over


@dataclass(frozen=True)
class Floor:
    """The plane on which `normal . point + offset` is zero; elsewhere that is the height above it."""

    normal: list[float]
    offset: float
    source: Literal["scan", "feet"]
