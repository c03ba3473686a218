"""A rig that is already known, as report.json writes it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sencap.errors import InputError
from sencap.sensors.keypoints import read_json


@dataclass(frozen=True)
class KnownSensor:
    pose: np.ndarray  # (4, 4), the rig's frame from the sensor's
    focal_length: float | None
    image_size: tuple[int, int] | None


def read_rig(path: Path, reference: str | None) -> dict[str, KnownSensor]:
    """The fixed sensors that have a pose, by name. Clock offsets differ between recordings, and are not read."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    content, known = read_json(path), {}
    try:
        for sensor in content["sensors"]:
            if sensor.get("reference_from_sensor") is not None and not sensor.get("moving"):
                pose = np.array(sensor["reference_from_sensor"], float).reshape(4, 4)
                if not (np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01) and np.linalg.det(pose) > 0):
                    raise ValueError(f"the pose of {sensor['name']!r} is not a rotation and a shift")
                focal, size = sensor.get("focal_length"), sensor.get("image_size")
                known[str(sensor["name"])] = KnownSensor(
                    pose, focal and float(focal), size and (int(size[0]), int(size[1]))
                )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path}: not a rig with 'sensors', each with a name and a 4x4 reference_from_sensor ({error})"
        ) from error
    if not known or reference not in (*known, None):
        raise InputError(f"{path}: has no fixed pose for the reference sensor{f', {reference!r}' if reference else ''}")
    return known
