"""What `capture` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sencap.body.model import open_body
from sencap.export.folder import FORMAT_VERSION, person_file, write_folder, write_person, write_report
from sencap.records import Floor, Person, SensorReport
from sencap.settings import Settings


@dataclass(frozen=True)
class Result:
    people: list[Person]
    sensors: list[SensorReport]  # the reference first
    floor: Floor | None
    rate: float  # frames a second
    settings: Settings
    points: Sequence[Sequence[np.ndarray]] = field(repr=False)  # the LiDAR points (N, 3) on each person in each frame

    @property
    def report(self) -> dict[str, Any]:
        """What report.json holds."""
        reference = self.sensors[0]
        by_lidar = reference.kind == "lidar"
        return {
            "format_version": FORMAT_VERSION,
            "sencap_version": version("sencap"),
            "reference": reference.name,
            "axes": "the reference LiDAR's" if by_lidar else "the reference camera's: x right, y down, z forward",
            "scale": "measured by LiDAR"
            if by_lidar
            else "from the given height"
            if self.settings.height
            else "from the body's size",
            "people": [
                {
                    "id": person.id,
                    "file": person_file(person),
                    "start": float(person.times[0]),
                    "end": float(person.times[-1]),
                    "frames": len(person.times),
                    "observed": int(person.observed.sum()),
                    "height": round(open_body().height(person.betas), 3),
                    "joint_error": round(float(person.joint_error.mean()), 4),
                    "sensors": list(person.sensors),
                }
                for person in self.people
            ],
            "floor": self.floor and asdict(self.floor),
            "sensors": [asdict(sensor) for sensor in self.sensors],
            "settings": asdict(self.settings),
        }

    def save(self, folder: str | PathLike[str], *, formats: Sequence[str] = (), overwrite: bool = False) -> None:
        """Write report.json, view.html and an .npz for each person. An earlier result is replaced only if asked."""
        from sencap.export.page import write_page

        with write_folder(Path(folder), overwrite) as staging:
            for person in self.people:
                write_person(staging / person_file(person), person, self.rate, open_body())
            write_page(staging / "view.html", open_body(), self.people, self.points, self.sensors, self.floor)
            write_report(staging / "report.json", self.report)
